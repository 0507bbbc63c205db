# The service's configuration, /etc/dc-engine/robot.yaml. It keeps a history of every ROS 2 topic
# of this computer, and sends nothing anywhere. After a change: sudo systemctl reload dc-engine
# /usr/share/doc/dc-engine/docs/configuration.md has the keys.

# origin: r17 # which robot this is; by default, the host name

shipper:
  data_dir: /var/lib/dc-engine/dc-data
  group: dc-engine # its members can run `dc-engine status`, `history` and `export` without sudo

ros: {} # DDS and Zenoh on this computer; ROS_DOMAIN_ID is set in /etc/dc-engine/environment

sources:
  - id: robot
    kind: ros2_live
    config:
      topics: [{ name: "/**" }]
      queue: { max_messages: 32768 } # a disk may stall for seconds

# Past max_size, or on a disk that is nearly full, the heaviest topics give up their oldest first.
history: { max_size: 20GiB, max_age: 7d }
