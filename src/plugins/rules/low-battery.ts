import { z } from "zod";
import { duration } from "../api/options.js";
import { defineRule, type Rule } from "../api/rule.js";
import { topicName } from "../measurements/options.js";
import { isOnCharger } from "../measurements/robot/battery-state.js";
import { fieldReader, unexpected } from "../measurements/robot/messages.js";
import { hasLasted } from "./cadence.js";
import { BATTERY_TOPICS } from "./intent.js";

const share = z.number().min(0).max(1, "it is a share from 0 to 1, such as 0.2");

const config = z.strictObject({
  topic: topicName
    .optional()
    .describe("A topic of BatteryState. By default, `/battery_state` and `/battery`."),
  below: share.gt(0).default(0.2).describe("It opens below this charge, from 0 to 1."),
  sustain: duration
    .prefault("5s")
    .describe("How long the charge must stay that low first, since it sags under load."),
  hysteresis: share
    .default(0.05)
    .describe("It resolves this much above the limit, or on the charger."),
});

/** A driver that keeps to the message's 0 to 1 can overshoot a little when the battery is full. */
const SHARE_MAX = 1.5;

const readCharge = fieldReader(
  ["percentage", "charge", "capacity", "present", "voltage"].map((name) => [name]),
);

export const lowBattery = defineRule({
  kind: "low_battery",
  description: "Opens when the battery is low and is not charging.",
  config,
  inputs: ({ topic }) =>
    topic === undefined
      ? BATTERY_TOPICS.map((topic) => ({ topic, optional: true, subscribes: true }))
      : [
          {
            topic,
            optional: true,
            subscribes: true,
            field: { path: ["percentage"], key: "topic" },
          },
        ],
  create({ below, sustain, hysteresis }): Rule {
    /** Some drivers count to 100. */
    let scale = 1;
    let lowSinceMs: number | undefined;
    return {
      receive(record, alert) {
        const [percentage, charge, capacity, present] = readCharge(record);
        if (percentage === undefined) throw unexpected(record, "a BatteryState");
        if (Number(percentage) > SHARE_MAX) scale = 100;
        const isMeasured = Number.isFinite(percentage);
        const level = isMeasured
          ? Number(percentage) / scale
          : Number(charge ?? Number.NaN) / Number(capacity);
        const timeMs = Number(record.time) / 1e6;
        // Many drivers leave `present` false, so it only tells an unset 0 from an empty battery.
        if (!Number.isFinite(level) || level < 0 || (level === 0 && present === false)) return;
        const isCharging = isOnCharger(record);
        if (isCharging || level >= below) {
          lowSinceMs = undefined;
          if (isCharging || level >= below + hysteresis) alert.resolve();
          return;
        }
        lowSinceMs = Math.min(lowSinceMs ?? timeMs, timeMs);
        if (!hasLasted(timeMs - lowSinceMs, sustain)) return;
        alert.open(`its battery is at ${Math.round(level * 100)} %, and is not charging`);
      },
    };
  },
});
