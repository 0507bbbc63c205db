import { z } from "zod";
import { duration } from "../api/options.js";
import { defineRule, type Rule } from "../api/rule.js";
import { secondsText } from "./cadence.js";

/** One report may be lost, and the next be late. */
const REPORTS_MISSED = 3;

export const offlineRobot = defineRule({
  kind: "offline_robot",
  description: "On a server: opens when a robot's link is down, and resolves when it is back.",
  config: z.strictObject({
    after: duration
      .prefault("30s")
      .describe(
        "It opens after this long without health, or after three of the robot's intervals.",
      ),
  }),
  settleMs: ({ after }) => after / 2,
  create: ({ after }): Rule => ({
    link(downMs, intervalMs, alert) {
      const limitMs = Math.max(after, REPORTS_MISSED * intervalMs);
      if (downMs === 0) alert.resolve();
      else if (downMs > limitMs) alert.open(`its link has been down for ${secondsText(limitMs)}`);
    },
  }),
});
