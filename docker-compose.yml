# The servers of config/fleet-servers.yaml, and Grafana. See docs/stack.md.
# Every port is on loopback: Kafka and QuestDB's HTTP port ask for no password.
name: dc-engine

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 12
  start_period: 60s

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:9092:9092"
    environment:
      CLUSTER_ID: ZGMtZW5naW5lLWZsZWV0MQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      # The host reaches it at 127.0.0.1:9092, and other containers at kafka:9094.
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:9094,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      # For a topic that another client causes to be made.
      KAFKA_NUM_PARTITIONS: "6"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9094"]

  questdb:
    image: questdb/questdb:9.3.4
    restart: unless-stopped
    ports:
      - "127.0.0.1:${QUESTDB_HTTP_PORT:-9000}:9000"
      - "127.0.0.1:${QUESTDB_ILP_PORT:-9009}:9009"
      - "127.0.0.1:8812:8812"
    environment:
      QDB_TELEMETRY_ENABLED: "false"
      QDB_PG_READONLY_USER_ENABLED: "true"
      QDB_PG_READONLY_USER: grafana
      QDB_PG_READONLY_PASSWORD: grafana
    volumes:
      - questdb:/var/lib/questdb
    healthcheck:
      <<: *health
      # Not every release of the image has curl, and each has bash.
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/9000 &&
          printf 'GET /exec?query=select+1 HTTP/1.1\r\nHost: localhost\r\n\r\n' >&3 &&
          read -r _ status _ <&3 && test "$$status" = 200

  postgres:
    image: postgres:16
    restart: unless-stopped
    ports:
      - "127.0.0.1:${PG_PORT:-5432}:5432"
    environment:
      POSTGRES_USER: ${PG_USER:-fleet}
      POSTGRES_PASSWORD: ${PG_PASSWORD:-fleet}
      POSTGRES_DB: ${PG_DATABASE:-fleet}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./docker/postgres:/docker-entrypoint-initdb.d:ro
    healthcheck:
      <<: *health
      # Over TCP, since the server that fills a new volume listens only on its Unix socket.
      test:
        [
          CMD,
          pg_isready,
          --host=127.0.0.1,
          "--username=${PG_USER:-fleet}",
          "--dbname=${PG_DATABASE:-fleet}",
        ]

  grafana:
    image: grafana/grafana:11.2.0
    restart: unless-stopped
    depends_on:
      questdb: { condition: service_healthy }
      postgres: { condition: service_healthy }
    ports:
      - "127.0.0.1:${GRAFANA_PORT:-3000}:3000"
    environment:
      PG_DATABASE: ${PG_DATABASE:-fleet}
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/fleet-overview.json
    volumes:
      - grafana:/var/lib/grafana
      - ./docker/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./docker/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  questdb:
  postgres:
  grafana:
