# A server that takes the Records of many robots into PostgreSQL. See docs/guides/fleet.md for tokens.

shipper: { data_dir: ./server-data, max_size: 20GiB }

console: { listen: 127.0.0.1:8420 }

sources:
  - { id: robots, kind: forward, config: { listen: 127.0.0.1:24224 } }

destinations:
  - id: warehouse
    kind: postgres
    inputs: ["/**"]
    config: { url: "${DATABASE_URL:-postgres://postgres@127.0.0.1:5432/postgres}" }
