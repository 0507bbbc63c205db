import { z } from "zod";
import { duration, topicPattern } from "../plugins/api/options.js";
import { isGlob } from "../record/record.js";
import { outputTopic, publishingKeys } from "./measurement.js";

const INPUTS_MAX = 64;

/** Matching looks through the queues for each Record. */
const QUEUE_SIZE_MAX = 1000;

const inputs = z
  .array(topicPattern.refine((topic) => !isGlob(topic), "a Group's input is one topic, not a glob"))
  .min(1, "a Group needs at least one input")
  .max(INPUTS_MAX, `a Group has at most ${INPUTS_MAX} inputs`)
  .superRefine((topics, context) => {
    for (const [index, topic] of topics.entries()) {
      if (topics.indexOf(topic) === index) continue;
      context.addIssue({ code: "custom", path: [index], message: `${topic} is listed twice` });
    }
  });

/** A Group's `config`. */
export const groupingKeys = z.strictObject({
  inputs: inputs.describe("The topics to merge."),
  output: outputTopic.optional().describe("By default, `/dc/group/<id>`."),
  ...publishingKeys.shape,
  sync_delay: duration.prefault("5s").describe("The most that the times in one set may differ."),
  sync_timeout: duration
    .prefault(0)
    .describe("How long a set may stay incomplete after its first Record. 0 is for ever."),
  on_sync_timeout: z
    .enum(["drop", "emit_partial"])
    .default("drop")
    .describe("`emit_partial` merges what there is, and adds `partial` and `missing_inputs`."),
  sync_timeout_log_throttle: duration
    .prefault("60s")
    .describe("The least time between two warnings of a timeout."),
  queue_size: z
    .int()
    .min(1)
    .max(QUEUE_SIZE_MAX)
    .default(10)
    .describe("The Records of each input that can wait for a match."),
  exclude_keys: z
    .array(z.string().min(1).max(1024))
    .default([])
    .describe("Dotted keys to leave out, such as `cpu.sorted`: prefixes, or globs with `*?[`."),
  nested_data: z.boolean().default(true).describe("False gives one level, with dotted keys."),
  include_group_name: z.boolean().default(false).describe("Adds `name`."),
  group_name: z.string().min(1).optional().describe("The value of `name`. By default, its id."),
  group_measurement_plugins: z
    .boolean()
    .default(true)
    .describe("Adds `plugins`, if any member has a `plugin`."),
});

export type GroupingKeys = z.output<typeof groupingKeys>;
