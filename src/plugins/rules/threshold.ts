import { z } from "zod";
import { stepsOf, valueAt } from "../../formats/payload-value.js";
import type { Reading } from "../../record/reading.js";
import { BadRecordError } from "../../support/errors.js";
import { duration } from "../api/options.js";
import { defineRule, type Rule, type RuleAlert } from "../api/rule.js";
import { fieldPath } from "../datasets/config.js";
import { topicName } from "../measurements/options.js";
import { fieldReader } from "../measurements/robot/messages.js";
import { checkPath } from "../measurements/robot/topic.js";
import { Cadence, hasLasted } from "./cadence.js";

/** What every reading has, whichever form its message is in. */
const READING_FIELDS: readonly string[] = ["x", "y", "z", "yaw", "speed"];

const config = z
  .strictObject({
    topic: topicName.optional().describe("A topic or a glob. By default, the robot's odometry."),
    type: z
      .string()
      .min(1)
      .optional()
      .describe("Its message type, for the ROS graph. By default, the publisher's."),
    field: fieldPath.describe(
      "A path such as `percentage`. Odometry also has `x`, `y`, `z`, `yaw` and `speed`.",
    ),
    below: z.number().optional().describe("It opens when the field is below this."),
    above: z.number().optional().describe("It opens when the field is above this."),
    sustain: duration.prefault(0).describe("How long the field must stay past the limit first."),
    hysteresis: z
      .number()
      .min(0)
      .default(0)
      .describe("It resolves when the field is back within the limit by this much."),
  })
  .superRefine(({ below, above, hysteresis }, context) => {
    if (below === undefined && above === undefined) {
      context.addIssue({ code: "custom", message: "give below, above or both" });
    } else if ((below ?? -Infinity) + hysteresis > (above ?? Infinity) - hysteresis) {
      const message = "no value is between below and above by the hysteresis, so none resolves it";
      context.addIssue({ code: "custom", path: ["above"], message });
    }
  });

/** JSON has no type to check a field against, so this many messages without it are the sign. */
const LACKING_MAX = 3;

type Keys = z.output<typeof config>;
type Evaluate = (value: unknown, timeMs: number, alert: RuleAlert) => void;

function evaluatorOf({
  field,
  below = -Infinity,
  above = Infinity,
  sustain,
  hysteresis,
}: Keys): Evaluate {
  const cadence = new Cadence();
  let pastMs: number | undefined;
  let lacking = 0;
  return (given, timeMs, alert) => {
    if (given !== undefined) lacking = Number.NEGATIVE_INFINITY;
    else if (++lacking >= LACKING_MAX) {
      throw new BadRecordError(`no message so far has had the field "${field}"`);
    }
    // A message may well leave a field out, and ROS writes NaN for what was not measured.
    if (given === undefined || given === null || Number.isNaN(given)) return;
    if (!["number", "bigint", "boolean"].includes(typeof given)) {
      throw new BadRecordError(`the field "${field}" is not a number`);
    }
    const value = Number(given);
    const stepMs = cadence.step(timeMs);
    if (value >= below && value <= above) {
      pastMs = undefined;
      if (value >= below + hysteresis && value <= above - hysteresis) alert.resolve();
      return;
    }
    pastMs = pastMs === undefined || stepMs < 0 ? 0 : pastMs + stepMs;
    if (alert.isOpen || !hasLasted(pastMs, sustain)) return;
    const limit = value < below ? `below ${below}` : `above ${above}`;
    alert.open(`${field} is ${Number(value.toPrecision(6))}, ${limit}`);
  };
}

/** Robots with the same keys share a reader, because making one compiles code. */
const readers = new WeakMap<Keys, ReturnType<typeof fieldReader>>();

export const threshold = defineRule({
  kind: "threshold",
  description: "Opens when a field of any topic stays past a limit, as a low battery's does.",
  config,
  inputs: ({ topic, type, field }) =>
    topic === undefined
      ? []
      : [{ topic, type, field: { path: stepsOf(field), key: "field", isNumber: true } }],
  odometryField: ({ topic, field }) =>
    topic !== undefined || READING_FIELDS.includes(field)
      ? undefined
      : { path: stepsOf(field), key: "field", isNumber: true },
  create(keys): Rule {
    const evaluate = evaluatorOf(keys);
    const path = stepsOf(keys.field);
    if (keys.topic === undefined) {
      const own = READING_FIELDS.includes(keys.field) ? (keys.field as keyof Reading) : undefined;
      return {
        read: (reading, alert) =>
          evaluate(own ? reading[own] : valueAt(reading.data, path), reading.timeMs, alert),
      };
    }
    const read = readers.get(keys) ?? fieldReader([path]);
    readers.set(keys, read);
    return {
      receive(record, alert) {
        const [value] = read(record);
        if (value === undefined) checkPath(record, path);
        evaluate(value, Number(record.time) / 1e6, alert);
      },
    };
  },
});
