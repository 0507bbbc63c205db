# Two Measurements, merged by a Group and printed.
measurement_server:
  ros__parameters:
    measurement_plugins: [uptime, memory]
    uptime: { plugin: dc_measurements/Uptime, group_key: uptime, polling_interval: 200 }
    memory: { plugin: dc_measurements/Memory, group_key: memory, polling_interval: 100 }
group_server:
  ros__parameters:
    groups: [host]
    host:
      inputs: [/dc/measurement/uptime, /dc/measurement/memory]
      output: /dc/group/host
      group_key: host
      sync_delay: 2.0
dc_bridge:
  ros__parameters:
    destinations: [screen]
    screen: { type: console, inputs: [/dc/group/host], time_key: date, time_format: double }
