import type { RuleDefinition } from "../api/rule.js";

/** Each module is loaded only when a configuration names its kind. */
export const builtInRules = {
  stuck_robot: async () => (await import("./stuck.js")).stuckRobot,
  stuck_variance: async () => (await import("./stuck.js")).stuckVariance,
  silent_robot: async () => (await import("./silent-robot.js")).silentRobot,
  velocity_spike: async () => (await import("./anomalies.js")).velocitySpike,
  pose_jump: async () => (await import("./anomalies.js")).poseJump,
  frozen_odometry: async () => (await import("./frozen-odometry.js")).frozenOdometry,
  offline_robot: async () => (await import("./offline-robot.js")).offlineRobot,
  diagnostics: async () => (await import("./diagnostics.js")).diagnosticsRule,
  topic_rate: async () => (await import("./topic-rate.js")).topicRate,
  low_battery: async () => (await import("./low-battery.js")).lowBattery,
  threshold: async () => (await import("./threshold.js")).threshold,
} satisfies Record<string, () => Promise<RuleDefinition>>;
