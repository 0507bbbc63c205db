# A robot that keeps its data locally, and sends its speed while it moves to server.yaml.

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
        - { name: /battery_state, type: sensor_msgs/msg/BatteryState, max_rate_hz: 1 }

conditions:
  - { id: moving, kind: moving }

measurements:
  - { id: speed, kind: speed, config: { if_all: [moving] } }
  - { id: cpu, kind: cpu, config: { polling_interval: 10s } }

destinations:
  - { id: local, kind: sqlite, inputs: ["/**"] }
  - id: uplink
    kind: forward
    inputs: ["/dc/**", /battery_state]
    config: { address: "${DC_SERVER:-127.0.0.1:24224}", max_rate: 50kB }
