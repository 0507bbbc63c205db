# The fleet of fleet.yaml on the servers of docker-compose.yml. KAFKA_BOOTSTRAP, QUESTDB_HOST,
# PG_HOST and the other variables in docs/fleet.md come before what is written here.
robots:
  - { id: tb1, color: "0.9 0.5 0.0 1", spawn: { y: 1.0 }, drive: { linear: 0.15, angular: 0.3 } }
  - { id: tb2, color: "0.1 0.45 0.9 1", spawn: { y: -1.0 }, drive: null }
  - id: tb3
    color: "0.15 0.7 0.35 1"
    spawn: { y: 3.0, yaw: 1.57 }
    drive: { linear: 0.1, angular: -0.5 }
    rules:
      stuck_robot: { after: 30s } # This one may wait longer before anyone is called.

kafka: { bootstrap: "127.0.0.1:9092" }
questdb: { host: 127.0.0.1, http_port: 9000 }
postgres: { host: 127.0.0.1, port: 5432, user: fleet, password: fleet, database: fleet }
