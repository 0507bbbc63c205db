import { z } from "zod";
import { isoTime } from "../../../record/alert.js";
import { BadRecordError } from "../../../support/errors.js";
import { defineMeasurement } from "../../api/measurement.js";
import { topicName } from "../options.js";
import { AMOUNT, COUNT, objectOf, oneOf, TEXT } from "../sample-schema.js";
import { COMPONENTS_MAX, LEVELS, statusesOf } from "./diagnostics.js";
import { secondsBetween } from "./messages.js";

interface Component {
  readonly level: string;
  readonly sinceNs: bigint;
  /** Undefined while it is OK, and for a fault that was there from the first status. */
  readonly faultNs?: bigint | undefined;
}

export const fault = defineMeasurement({
  kind: "fault",
  description: "Each change of a component's level in the robot's diagnostics.",
  config: z.strictObject({
    topic: topicName.default("/diagnostics").describe("A topic of DiagnosticArray."),
    names: z
      .array(z.string())
      .default([])
      .describe("Only the components with these names. By default, all."),
  }),
  sampleSchema: objectOf(
    {
      seq: COUNT,
      component: TEXT,
      event: oneOf(["raise", "change", "clear"]),
      from_level: oneOf(LEVELS),
      to_level: oneOf(LEVELS),
      previous_level_duration_s: AMOUNT,
      reason: TEXT,
      state: oneOf(["open", "closed"]),
    },
    { fault_started_at: TEXT, duration_s: AMOUNT },
  ),
  inputs: ({ topic }) => [{ topic, type: "diagnostic_msgs/msg/DiagnosticArray" }],
  create({ names }) {
    const components = new Map<string, Component>();
    let seq = 0;
    return {
      receive(record, publish) {
        const { time } = record;
        const since = (earlierNs: bigint): number => Math.max(0, secondsBetween(earlierNs, time));
        let leftOut = 0;
        for (const { name, level: number, message = "" } of statusesOf(record)) {
          const level = LEVELS[number] ?? "ERROR";
          const before = components.get(name);
          if (before?.level === level || (names.length > 0 && !names.includes(name))) continue;
          if (!before) {
            if (components.size < COMPONENTS_MAX) components.set(name, { level, sinceNs: time });
            else leftOut++;
            continue;
          }
          const isClear = level === "OK";
          const faultNs = before.level === "OK" ? time : before.faultNs;
          components.set(name, { level, sinceNs: time, faultNs: isClear ? undefined : faultNs });
          publish({
            seq: ++seq,
            component: name,
            event: isClear ? "clear" : before.level === "OK" ? "raise" : "change",
            from_level: before.level,
            to_level: level,
            previous_level_duration_s: since(before.sinceNs),
            reason: message,
            state: isClear ? "closed" : "open",
            ...(faultNs !== undefined && { fault_started_at: isoTime(faultNs) }),
            ...(faultNs !== undefined && isClear && { duration_s: since(faultNs) }),
          });
        }
        if (leftOut === 0) return;
        throw new BadRecordError(
          `${record.topic} has named over ${COMPONENTS_MAX} components; ${leftOut} statuses are left out`,
        );
      },
    };
  },
});
