# A fleet whose Alerts go to a chat. Set CHAT_WEBHOOK_URL to an incoming webhook that reads `text`.
robots:
  - id: tb1
  - id: tb2

conditions:
  # A backlog's Alerts are history, and should page nobody.
  - { id: late, kind: compare, config: { key: late, comparison: eq, value: true } }

measurements:
  - id: news
    kind: topic
    config: { topic: /dc/alerts, fields: [text, late], timer_based: false, if_none: [late] }

destinations:
  - id: chat
    kind: http
    inputs: [/dc/measurement/news]
    config:
      url: "${CHAT_WEBHOOK_URL:-http://127.0.0.1:8065/hooks/example}"
      body: object
      format: flat
