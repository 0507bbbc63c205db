import { z } from "zod";
import { type DcRecord, matchesTopic } from "../../../record/record.js";
import {
  type CollectorContext,
  defineMeasurement,
  type TopicInput,
} from "../../api/measurement.js";
import { absoluteTopic, seconds, topicName, word } from "../options.js";
import { AMOUNT, COUNT, FLAG, objectOf, oneOf } from "../sample-schema.js";
import { fieldReader, secondsBetween, unexpected } from "./messages.js";

const MODES = ["autonomous", "manual", "teleop", "unknown"] as const;

const modes = z.array(word(MODES)).default([]);

const config = z
  .strictObject({
    mode_topic: z
      .string()
      .max(1023)
      .default("")
      .describe("A topic whose `data` tells the mode. Give this or `velocity_topics`."),
    value_mapping_from: z
      .array(z.union([z.string(), z.number(), z.boolean()]))
      .default([])
      .describe("Values of `mode_topic`; any other is ignored. By default, the modes' own names."),
    value_mapping_to: modes.describe("The mode for each of `value_mapping_from`."),
    velocity_topics: z
      .array(topicName)
      .default([])
      .describe("Topics of velocity commands. The one that published last tells the mode."),
    velocity_modes: modes.describe("The mode for each of `velocity_topics`."),
    velocity_timeout_s: seconds
      .default(1)
      .describe("After this many seconds without a command, the mode is `unknown`."),
  })
  .refine((keys) => keys.mode_topic === "" || keys.velocity_topics.length === 0, {
    path: ["velocity_topics"],
    error: "give mode_topic or velocity_topics, not both",
  })
  .refine((keys) => keys.value_mapping_from.length === keys.value_mapping_to.length, {
    path: ["value_mapping_to"],
    error: "value_mapping_to needs one mode for each of value_mapping_from",
  })
  .refine((keys) => keys.velocity_topics.length === keys.velocity_modes.length, {
    path: ["velocity_modes"],
    error: "velocity_modes needs one mode for each of velocity_topics",
  });

type Config = z.output<typeof config>;

interface ModeSource {
  receive(record: DcRecord): void;
  sample(): { mode: string };
}

const readData = fieldReader([["data"]]);

function announced({ value_mapping_from: from, value_mapping_to: to }: Config): ModeSource {
  const values = from.length > 0 ? from.map(String) : (MODES as readonly string[]);
  const meanings = from.length > 0 ? to : MODES;
  let mode: string = "unknown";
  return {
    receive(record) {
      const value = readData(record)[0] ?? record.data;
      if (typeof value === "object") throw unexpected(record, 'a message with a mode in "data"');
      mode = meanings[values.indexOf(String(value))] ?? mode;
    },
    sample: () => ({ mode }),
  };
}

function inferred(options: Config, context: CollectorContext): ModeSource {
  let last: { topic: string; time: bigint } | undefined;
  return {
    receive({ topic, time }) {
      last = { topic, time };
    },
    sample() {
      if (!last || secondsBetween(last.time, context.now()) > options.velocity_timeout_s) {
        return { mode: "unknown" };
      }
      const { topic } = last;
      const source = options.velocity_topics.findIndex((pattern) => matchesTopic(pattern, topic));
      return { mode: options.velocity_modes[source] ?? "unknown" };
    },
  };
}

function inputsOf({ mode_topic, velocity_topics }: Config): TopicInput[] {
  return (mode_topic ? [absoluteTopic(mode_topic)] : velocity_topics).map((topic) => ({ topic }));
}

function modeSourceOf(options: Config, context: CollectorContext): ModeSource {
  return options.mode_topic ? announced(options) : inferred(options, context);
}

export const drivingType = defineMeasurement({
  kind: "driving_type",
  description: "Who is driving: the robot itself, a person on board, or a remote operator.",
  config,
  sampleSchema: objectOf({ mode: oneOf(MODES) }),
  inputs: inputsOf,
  create: modeSourceOf,
});

const HUMAN_MODES: readonly string[] = ["manual", "teleop"];

export const intervention = defineMeasurement({
  kind: "intervention",
  description: "The start and the end of each time that a person takes over from the robot.",
  config,
  sampleSchema: objectOf({
    event: oneOf(["start", "end"]),
    from_mode: oneOf(MODES),
    to_mode: oneOf(MODES),
    previous_duration: AMOUNT,
    sequence: COUNT,
    open: FLAG,
  }),
  inputs: inputsOf,
  create(options, context) {
    const source = modeSourceOf(options, context);
    let current: { mode: string; sinceNs: bigint } | undefined;
    let sequence = 0;
    const change = (): object | undefined => {
      const [{ mode: to_mode }, before, now] = [source.sample(), current, context.now()];
      if (to_mode === before?.mode) return undefined;
      current = { mode: to_mode, sinceNs: now };
      const isStart = before?.mode === "autonomous" && HUMAN_MODES.includes(to_mode);
      if (!before || !(isStart || (to_mode === "autonomous" && HUMAN_MODES.includes(before.mode))))
        return undefined;
      return {
        event: isStart ? "start" : "end",
        from_mode: before.mode,
        to_mode,
        previous_duration: Math.max(0, secondsBetween(before.sinceNs, now)),
        sequence: ++sequence,
        open: isStart,
      };
    };
    return {
      receive(record, publish) {
        source.receive(record);
        // Two velocity topics can take turns at each message, so those are judged at the ticks.
        const sample = options.mode_topic ? change() : undefined;
        if (sample) publish(sample);
      },
      sample: change,
    };
  },
});
