# A robot that keeps every topic in its history and its battery in SQLite, and
# sends its speed while it moves to server.yaml.

shipper:
  mode: child
  max_size: 2GiB
  when_full: drop_oldest

ros: {}

sources:
  - id: robot
    kind: ros2_live
    config:
      topics:
        - { name: /odom, type: nav_msgs/msg/Odometry }
        - { name: /battery_state, type: sensor_msgs/msg/BatteryState }
        - { name: "/**" }

history: { max_size: 20GiB, max_age: 7d }

conditions:
  - { id: moving, kind: moving }

measurements:
  - { id: speed, kind: speed, config: { if_all: [moving] } }
  - { id: cpu, kind: cpu, config: { polling_interval: 10s } }

datasets:
  - id: battery
    match: { topic: /battery_state }
    fields:
      - { id: 1000, name: percentage, type: f32 }
      - { id: 1001, name: voltage, type: f32 }

destinations:
  - { id: local, kind: sqlite, inputs: [{ topic: battery, max_rate_hz: 1 }] }
  - id: uplink
    kind: forward
    inputs: ["/dc/**", { topic: /battery_state, max_rate_hz: 1 }]
    config: { address: "${DC_SERVER:-127.0.0.1:24224}", max_rate: 50kB }
