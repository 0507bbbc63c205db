import { z } from "zod";
import { positiveDuration } from "../api/options.js";
import { defineRule, type Rule } from "../api/rule.js";
import { Cadence, secondsText } from "./cadence.js";

const config = z.strictObject({
  after: positiveDuration.prefault("5s").describe("It opens after this long without a reading."),
  periods: z
    .number()
    .min(0)
    .default(10)
    .describe("Or after this many of the robot's usual periods, if that is longer."),
});

export const silentRobot = defineRule({
  kind: "silent_robot",
  description: "Opens when a robot's odometry stays away, and resolves when it is back.",
  config,
  settleMs: ({ after }) => 3 * after,
  create({ after, periods }): Rule {
    const cadence = new Cadence();
    return {
      read({ timeMs }, alert) {
        cadence.step(timeMs);
        alert.resolve();
      },
      silence(quietMs, alert) {
        if (quietMs <= after || alert.isOpen) return;
        const limitMs = Math.max(after, periods * cadence.usualMs);
        if (quietMs <= limitMs) return;
        alert.open(`no message for ${secondsText(limitMs)}`, quietMs - limitMs);
      },
    };
  },
});
