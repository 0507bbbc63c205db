import type { MeasurementDefinition } from "../api/measurement.js";

/** Each module is loaded only when a configuration names its kind. */
export const builtInMeasurements = {
  uptime: async () => (await import("./computer/uptime.js")).uptime,
  memory: async () => (await import("./computer/memory.js")).memory,
  os: async () => (await import("./computer/os.js")).os,
  cpu: async () => (await import("./computer/cpu.js")).cpu,
  storage: async () => (await import("./computer/storage.js")).storage,
  network: async () => (await import("./computer/network.js")).network,
  permissions: async () => (await import("./computer/permissions.js")).permissions,
  tcp_health: async () => (await import("./computer/tcp-health.js")).tcpHealth,
  thermal: async () => (await import("./computer/thermal.js")).thermal,
  random: async () => (await import("./computer/random.js")).random,
  dummy: async () => (await import("./computer/dummy.js")).dummy,
  string_stamped: async () => (await import("./robot/string-stamped.js")).stringStamped,
  cmd_vel: async () => (await import("./robot/velocity.js")).cmdVel,
  speed: async () => (await import("./robot/velocity.js")).speed,
  position: async () => (await import("./robot/position.js")).position,
  distance_traveled: async () => (await import("./robot/position.js")).distanceTraveled,
  battery: async () => (await import("./robot/battery.js")).battery,
  diagnostics: async () => (await import("./robot/diagnostics.js")).diagnostics,
  driving_type: async () => (await import("./robot/driving-type.js")).drivingType,
  intervention: async () => (await import("./robot/driving-type.js")).intervention,
  fault: async () => (await import("./robot/fault.js")).fault,
  mission_nav2: async () => (await import("./robot/mission.js")).missionNav2,
  mission_nav2_through_poses: async () =>
    (await import("./robot/mission.js")).missionNav2ThroughPoses,
  mission_nav2_follow_waypoints: async () =>
    (await import("./robot/mission.js")).missionNav2FollowWaypoints,
  topic: async () => (await import("./robot/topic.js")).topic,
  camera: async () => (await import("./files/camera.js")).camera,
  map: async () => (await import("./files/map.js")).map,
  flush_event: async () => (await import("./flush-event.js")).flushEvent,
} satisfies Record<string, () => Promise<MeasurementDefinition>>;
