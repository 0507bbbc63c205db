# Raw mode alone: the base's topics are printed, but for the large ones.
dc_bridge:
  ros__parameters:
    destinations: [screen]
    screen: { type: console, time_format: iso8601 }
    raw:
      enabled: true
      destination: screen
      include: [^/base/]
      exclude: [/debug$]
      exclude_types: [^sensor_msgs/msg/.*Image$]
      max_rate_hz: 2.0
      max_message_size_bytes: 65536
      tag_prefix: base.
