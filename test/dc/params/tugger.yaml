# A warehouse robot: its state goes to PostgreSQL, and its pictures and maps to S3.
measurement_server:
  ros__parameters:
    robot_name: Tugger
    save_local_base_path: $HOME/tugger/
    all_base_path: =robot_name/%Y/%m/%d/%H
    run_id: { enabled: true, counter: true, counter_path: $HOME/tugger/runs, uuid: false }
    condition_plugins: [in_aisle]
    in_aisle: { plugin: dc_conditions/Compare, key: x, comparison: gt, value: 12.5 }
    measurement_plugins: [load, place, database, camera, map]
    load:
      plugin: dc_measurements/Cpu
      max_processes: 3
      cpu_min: 10.0
      buffer_duration_sec: 30.0
      post_roll_duration_sec: 5.0
      max_flush_rate_hz: 50.0
    place:
      plugin: dc_measurements/Position
      global_frame: warehouse
      robot_base_frame: chassis
      transform_timeout: 0.25
      if_all_conditions: [in_aisle]
      init_max_measurements: -1
    database: { plugin: dc_measurements/TCPHealth, name: Stock, host: 127.0.0.1, port: 5433 }
    camera:
      plugin: dc_measurements/Camera
      cam_name: Mast
      cam_topic: /mast/image
      polling_interval: 3000
      init_collect: false
      save_raw_img: true
      save_raw_path: camera/raw/%Y-%m-%dT%H-%M-%S
      save_detections_img: false
      remote_keys: [bucket]
      remote_prefixes: [""]
      include_measurement_plugin: true
    map:
      plugin: dc_measurements/Map
      save_path: floor/%H-%M-%S
      init_collect: false
      init_max_measurements: 1
      remote_keys: [bucket]
      remote_prefixes: [""]
dc_bridge:
  ros__parameters:
    shipper: { data_dir: $HOME/tugger/log }
    destinations: [stock, bucket]
    stock:
      type: postgres
      inputs: [/dc/measurement/load, /dc/measurement/place, /dc/measurement/database]
      host: 127.0.0.1
      port: 5433
      user: tugger
      password: not-a-secret
      database: stock
      table: robots
    bucket:
      type: s3
      receives: files
      inputs: [/dc/measurement/camera, /dc/measurement/map]
      bucket: pictures
      endpoint: http://127.0.0.1:9100
      access_key_id: tugger
      secret_access_key: not-a-secret
      force_path_style: true
    files: { delete_when_sent: true, metadata_destination: stock }
