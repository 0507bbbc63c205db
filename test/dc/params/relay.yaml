# The Shipper is a Vector that someone else runs, and it sends on to a second one.
measurement_server:
  ros__parameters:
    measurement_plugins: [memory]
    memory: { plugin: dc_measurements/Memory }
dc_bridge:
  ros__parameters:
    shipper:
      { managed: false, data_dir: /srv/relay, config_path: /srv/relay.toml, bind_host: 10.1.0.2 }
    uploader: { data_dir: $HOME/relay }
    vector_forward_host: relay
    vector_forward_port: 24300
    destinations: [depot]
    depot: { type: vector, inputs: [/dc/measurement/memory], host: depot.example, port: 6000 }
