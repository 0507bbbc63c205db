apiVersion: 1

# QuestDB speaks PostgreSQL's protocol, so Grafana needs no plugin. Both logins can only read.
datasources:
  - name: QuestDB
    uid: fleet-questdb
    type: grafana-postgresql-datasource
    url: questdb:8812
    user: grafana
    secureJsonData: { password: grafana }
    jsonData: { database: qdb, sslmode: disable, postgresVersion: 1200 }
  - name: PostgreSQL
    uid: fleet-postgres
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: grafana
    isDefault: true
    secureJsonData: { password: grafana }
    jsonData: { database: $PG_DATABASE, sslmode: disable, postgresVersion: 1500 }
