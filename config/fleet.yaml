# The one description of a fleet. It names no server, so `dc-engine run config/fleet.yaml` does
# everything in one process, on SQLite; fleet-servers.yaml shows the same with servers.
# After a change to the robots, run `dc-engine fleet generate`.
robots:
  - id: tb1
    model: turtlebot3_burger
    color: "0.9 0.5 0.0 1"
    spawn: { x: 0.0, y: 1.0, yaw: 0.0 }
    drive: { linear: 0.15, angular: 0.3 }
  - id: tb2
    model: turtlebot3_burger
    color: "0.1 0.45 0.9 1"
    spawn: { x: 0.0, y: -1.0, yaw: 0.0 }
    drive: null # It stands still, so that there is an Alert to look at.
  - id: tb3
    model: turtlebot3_burger
    color: "0.15 0.7 0.35 1"
    spawn: { x: 0.0, y: 3.0, yaw: 1.57 }
    drive: { linear: 0.1, angular: -0.5 }

drive_rate_hz: 10
