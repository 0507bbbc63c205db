# Check it with `dc-engine validate FILE`, and run it with `dc-engine run FILE`.
# `dc-engine status --config FILE` shows where every Record went, and why something is stuck.

# origin: r17                   # which robot this is; by default, the host name
# console: { listen: 127.0.0.1:8420 }   # the web page

shipper:
  data_dir: ./dc-data
  max_size: 1GiB # how much may wait while a Destination is unavailable
  when_full: block # a full backlog keeps its oldest Records; drop_oldest keeps its newest

ros: {} # the ROS 2 nodes of this computer, on DDS or Zenoh; `endpoint: dds` reaches the network too

sources:
  - id: robot
    kind: ros2_live
    config:
      topics:
        - { name: /odom, type: nav_msgs/msg/Odometry }
        - { name: "/**" }
  # - { id: bag, kind: mcap, config: { paths: [run.mcap] } }
# measurements: [{ id: memory, kind: memory }]   # sent on /dc/measurement/memory

# Every topic is kept, compressed. Past max_size the heaviest topics give up their oldest first.
# `dc-engine history` lists it, and `dc-engine export last.mcap --last 5m` gives a part back.
history: { max_size: 20GiB, max_age: 7d }

# A Dataset is a typed table of chosen fields. Keep a field's id when you rename it.
datasets:
  - id: odom
    match: { topic: /odom }
    time: { field: /header.stamp }
    fields:
      - { id: 1000, name: x, from: /pose.pose.position.x, type: f64, required: true }
      - { id: 1001, name: y, from: /pose.pose.position.y, type: f64, required: true }
      - { id: 1002, name: speed, from: /twist.twist.linear.x, type: f64 }

destinations:
  - { id: local, kind: sqlite, inputs: [odom] } # dc-engine query "SELECT * FROM odom"
  # - { id: out, kind: file, inputs: ["/**"], config: { path: out.jsonl } }
  # - { id: cloud, kind: postgres, inputs: [odom], config: { url: "${DATABASE_URL}" } }
