import { z } from "zod";
import { duration, size, topicPattern } from "../plugins/api/options.js";
import type { Ros2LiveConfig } from "../plugins/sources/ros2-live/config.js";
import { FLUSH_EVENT, FLUSH_TOPIC } from "../protocols/ros/flush-event.js";
import { CAPTURES_SOURCE, CAPTURES_TOPIC } from "../record/capture.js";
import { isGlob } from "../record/record.js";
import { check } from "./check.js";
import type { SectionInput } from "./entries.js";
import type { ConditionEntry, KeyPath, PlacedInput, StageTopics } from "./entry-types.js";
import { reservedIdFaults, unknownId } from "./id-faults.js";

const room = size
  .refine((bytes) => bytes >= 16 * 1024, "that needs at least 16KiB")
  .meta({ title: "size" });

const conditionKeys = z.strictObject({
  id: z.string().describe("The Condition."),
  topic: topicPattern
    .optional()
    .describe("Each of its Records is a sample to judge. Without it, the Condition's own inputs."),
});

/** A capture's `config`. */
export const capturingKeys = z.strictObject({
  topics: z
    .array(topicPattern)
    .min(1, 'a capture needs at least one topic; "/**" is every topic')
    .describe("The topics or globs to keep, whether or not a Destination takes them."),
  before: duration.prefault("30s").describe("The Record time before a trigger that is written."),
  after: duration.prefault("10s").describe("The Record time after a trigger that is written."),
  keep: z
    .enum(["log", "memory"])
    .default("log")
    .describe("Where the Records wait for a trigger. `memory` spares the flash."),
  memory_size: room.prefault("64MiB").describe("Under `keep: memory`, the size of the ring."),
  latched: z
    .array(topicPattern)
    .default(["/tf_static", "/*/tf_static"])
    .describe(
      "Topics whose last messages go into every File, however old they are. Unless it is set, live topics with `transient_local: true` are added.",
    ),
  conditions: z
    .array(conditionKeys)
    .default([])
    .describe("Each triggers it when it begins to hold."),
  alerts: z
    .array(z.string().min(1))
    .default([])
    .describe("The types of Alert whose opening triggers it. `*` is every type."),
  flush_topics: z
    .array(topicPattern)
    .default([FLUSH_TOPIC])
    .describe("Any Record on one of these triggers it."),
  cooldown: duration
    .optional()
    .describe(
      "A trigger within this Record time of another for the same robot is ignored. Without it, none is, and triggers that are close together share a File.",
    ),
  max_size: room
    .prefault("256MiB")
    .describe("The most that one File holds, before compression. The window is narrowed to fit."),
  folder_size: room
    .prefault("1GiB")
    .describe(
      "Past this size, or its share of the disk, the oldest Files go: uploaded ones first.",
    ),
});

export interface ConditionTrigger {
  readonly entry: ConditionEntry;
  /** The topic of the samples that it judges. */
  readonly topic?: string;
}

/** Durations are in milliseconds, and sizes in bytes. */
export interface CaptureEntry extends Omit<z.output<typeof capturingKeys>, "conditions"> {
  readonly id: string;
  readonly conditions: readonly ConditionTrigger[];
  readonly inputs: readonly PlacedInput[];
}

export interface CaptureSettings extends StageTopics {
  readonly entries: readonly CaptureEntry[];
}

function triggerOf(
  { id, topic }: z.output<typeof conditionKeys>,
  path: KeyPath,
  { keys, conditions, faults }: SectionInput,
): ConditionTrigger[] {
  const ids = keys.conditions.map((condition) => condition.id);
  const entry = conditions.find((condition) => condition.id === id);
  faults.push(...unknownId("Condition", id, ids, [...path, "id"]));
  if (entry?.inputs.length === 0 && topic === undefined) {
    const message = `the Condition "${id}" listens to nothing; name a topic for it to judge`;
    faults.push({ path, message });
  }
  return entry ? [{ entry, topic }] : [];
}

/** A glob is left out: it may take a busy topic, and each latched message rewrites a file. */
async function liveLatchedTopics({ sources }: SectionInput): Promise<string[]> {
  const live = sources.filter(({ definition }) => definition.kind === "ros2_live");
  if (live.length === 0) return [];
  const { storedTopic } = await import("../plugins/sources/ros2-live/config.js");
  return live.flatMap((entry) => {
    const config = entry.config as Ros2LiveConfig;
    const latched = config.topics.filter((one) => one.transient_local && !isGlob(one.name));
    return latched.map(({ name }) => storedTopic(config, name));
  });
}

function entryOf(
  id: string,
  config: unknown,
  base: KeyPath,
  parsing: SectionInput,
): CaptureEntry[] {
  const settings = check(capturingKeys, config ?? {}, { ...parsing, base });
  if (!settings) return [];
  const listed = (key: "topics" | "latched" | "flush_topics", more = {}): PlacedInput[] =>
    settings[key].map((topic, index) => ({ topic, path: [...base, key, index], ...more }));
  const conditions = settings.conditions.flatMap((keys, index) =>
    triggerOf(keys, [...base, "conditions", index], parsing),
  );
  const inputs = [
    ...listed("topics"),
    ...listed("latched", { optional: true }),
    ...listed("flush_topics", { optional: true }).map((input) =>
      input.topic === FLUSH_TOPIC ? { ...input, type: FLUSH_EVENT } : input,
    ),
    ...conditions.flatMap(({ entry }) => entry.inputs),
    ...settings.conditions.flatMap(({ topic }, index) =>
      topic === undefined ? [] : [{ topic, path: [...base, "conditions", index, "topic"] }],
    ),
  ];
  return [{ ...settings, id, conditions, inputs }];
}

/** Undefined when the configuration has no use for it. */
export async function capturesOf(parsing: SectionInput): Promise<CaptureSettings | undefined> {
  if (parsing.keys.captures.length === 0) return undefined;
  parsing.faults.push(...reservedIdFaults(parsing.keys, CAPTURES_SOURCE, "the black box"));
  const live = await liveLatchedTopics(parsing);
  const entries = parsing.keys.captures.flatMap(({ id, config }, index) =>
    entryOf(id, config, ["captures", index, "config"], parsing).map((entry) =>
      (config as { latched?: unknown }).latched == null
        ? { ...entry, latched: [...entry.latched, ...live] }
        : entry,
    ),
  );
  const inputs = entries.flatMap((entry) => entry.inputs);
  return { entries, inputs, outputs: { [CAPTURES_SOURCE]: CAPTURES_TOPIC } };
}
