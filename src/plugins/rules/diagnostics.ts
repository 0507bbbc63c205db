import { z } from "zod";
import { duration } from "../api/options.js";
import { defineRule, type Rule } from "../api/rule.js";
import { topicName, word } from "../measurements/options.js";
import { COMPONENTS_MAX, LEVELS, statusesOf } from "../measurements/robot/diagnostics.js";

const config = z.strictObject({
  topic: topicName.default("/diagnostics").describe("A topic of DiagnosticArray."),
  level: word(["WARN", "ERROR", "STALE"])
    .default("ERROR")
    .describe("The lowest level that opens an Alert."),
  names: z
    .array(z.string())
    .default([])
    .describe("Only the parts with these names. By default, all."),
  ignore: z.array(z.string()).default([]).describe("Parts with these names open nothing."),
  sustain: duration.prefault(0).describe("How long a part must stay at such a level first."),
});

/** Two devices of one kind can have one name, so a part is at fault while any of them is. */
type Devices = Map<string, number>;

export const diagnosticsRule = defineRule({
  kind: "diagnostics",
  description: "Opens one Alert for each part that reports ERROR or STALE.",
  config,
  inputs: ({ topic }) => [
    {
      topic,
      type: "diagnostic_msgs/msg/DiagnosticArray",
      optional: true,
      subscribes: true,
      field: { path: ["status"], key: "topic" },
    },
  ],
  settleMs: () => 5000,
  create({ level: lowest, names, ignore, sustain }): Rule {
    /** By part and hardware id: since when it has been at fault. */
    const faulty = new Map<string, Devices>();
    return {
      receive(record, alert) {
        const timeMs = Number(record.time) / 1e6;
        for (const { name, level, message, hardware_id = "" } of statusesOf(record)) {
          if (ignore.includes(name) || (names.length > 0 && !names.includes(name))) continue;
          const devices: Devices = faulty.get(name) ?? new Map();
          if (level < LEVELS.indexOf(lowest)) {
            devices.delete(hardware_id);
            // A driver may learn its hardware id only when the device answers.
            devices.delete("");
            if (devices.size > 0) continue;
            faulty.delete(name);
            alert.part(name).resolve();
            continue;
          }
          if (faulty.size >= COMPONENTS_MAX) faulty.clear();
          if (devices.size >= COMPONENTS_MAX) devices.clear();
          const sinceMs = Math.min(devices.get(hardware_id) ?? timeMs, timeMs);
          faulty.set(name, devices.set(hardware_id, sinceMs));
          if (timeMs - sinceMs < sustain) continue;
          alert
            .part(name)
            .open(`${name} is at ${LEVELS[level] ?? level}${message ? `: ${message}` : ""}`);
        }
      },
    };
  },
});
