# DC 1.x had a node of this name in the place of the Bridge.
destination_server:
  ros__parameters:
    destination_plugins: [screen]
    screen: { plugin: dc_destinations/FlbStdout, inputs: [/dc/measurement/memory] }
measurement_server:
  ros__parameters:
    measurement_plugins: [memory]
    memory: { plugin: dc_measurements/Memory, tags: [screen] }
