import { z } from "zod";
import { positiveDuration, topicPattern } from "../plugins/api/options.js";
import { seconds, topicName } from "../plugins/measurements/options.js";
import { FLUSH_TOPIC } from "../protocols/ros/flush-event.js";
import { isGlob } from "../record/record.js";

export const outputTopic: z.ZodType<string, string> = topicPattern.refine(
  (topic) => !isGlob(topic),
  "Records are published on one topic, so it has no *",
);

/** What a Measurement and a Group both have. */
export const publishingKeys = z.strictObject({
  group_key: z
    .string()
    .max(255)
    .optional()
    .describe("The key that its Records go under in a Group. By default, its id."),
  tags: z.array(z.string()).default([]).describe("Unless empty, added as `tags`. None routes."),
  publish_on_graph: z
    .boolean()
    .default(false)
    .describe("Also publishes each Record on the ROS graph, as a StringStamped."),
});

const conditionIds = (description: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  z.array(z.string()).optional().describe(description);

const flag = (description: string): z.ZodDefault<z.ZodBoolean> =>
  z.boolean().default(false).describe(description);

/** The keys of `config` that every Measurement has. The engine applies them, not the plugin. */
export const samplingKeys = z.strictObject({
  polling_interval: positiveDuration.prefault("1s").describe("The time between samples."),
  timeout: positiveDuration.prefault("10s").describe("A sample that takes longer is given up."),
  topic_output: outputTopic.optional().describe("By default, `/dc/measurement/<id>`."),
  ...publishingKeys.shape,
  init_collect: z.boolean().default(true).describe("Takes a sample as soon as it is activated."),
  gate_condition: z.string().optional().describe("Nothing passes until this Condition has held."),
  init_max_measurements: z
    .int()
    .min(-1)
    .optional()
    .describe(
      "The first N samples skip the Conditions: -1 is none, 0 is all. By default -1, or 0 if none is listed.",
    ),
  condition_max_measurements: z
    .int()
    .min(-1)
    .default(0)
    .describe("After those, the samples that pass each time the Conditions hold: 0 all, -1 none."),
  if_all_conditions: conditionIds("Conditions that must all hold."),
  if_any_conditions: conditionIds("Conditions of which one must hold."),
  if_none_conditions: conditionIds("Conditions of which none may hold."),
  if_all: conditionIds("Short for `if_all_conditions`."),
  if_any: conditionIds("Short for `if_any_conditions`."),
  if_none: conditionIds("Short for `if_none_conditions`."),
  buffer_duration_sec: seconds
    .default(0)
    .describe("Above 0, samples are held for this long, and published only at a flush event."),
  post_roll_duration_sec: seconds
    .default(0)
    .describe("After a flush event, samples are published for this long."),
  cooldown_sec: seconds.default(0).describe("After that, flush events are ignored for this long."),
  max_flush_rate_hz: z
    .number()
    .min(0)
    .default(0)
    .describe("The most Records a second that an incident publishes. 0 is no limit."),
  flush_topic: topicName.default(FLUSH_TOPIC).describe("Each Record on it is a flush event."),
  enable_validator: z
    .boolean()
    .default(true)
    .describe("Checks each sample against a JSON Schema. One that fails is still published."),
  json_schema_path: z.string().optional().describe("A draft 7 schema, in place of the plugin's."),
  nested: flag("Puts the sample under the Measurement's name."),
  flatten: flag("Turns the sample into one level, with JSON pointers such as `/a/0` as keys."),
  include_shape: flag("Adds the booleans `nested` and `flattened`."),
  include_measurement_name: flag("Adds `name`."),
  include_measurement_plugin: flag("Adds `plugin`."),
  measurement_name: z
    .string()
    .min(1)
    .optional()
    .describe("Its name in Records. By default, its id."),
  plugin_name: z
    .string()
    .min(1)
    .optional()
    .describe("The value of `plugin`. By default, its kind."),
});

export type SamplingKeys = z.output<typeof samplingKeys>;

export const DC_CONDITION_LISTS = [
  "if_all_conditions",
  "if_any_conditions",
  "if_none_conditions",
] as const;

export const CONDITION_LISTS = [...DC_CONDITION_LISTS, "if_all", "if_any", "if_none"] as const;

/** The ids of all the Conditions that a Measurement asks, each once. */
export function conditionsOf(keys: SamplingKeys): string[] {
  const listed = CONDITION_LISTS.flatMap((list) => keys[list] ?? []);
  return [...new Set(keys.gate_condition ? [keys.gate_condition, ...listed] : listed)];
}
