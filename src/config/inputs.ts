/** A Destination's `inputs` and `exclude`: what it takes, how often, and without which fields. */
import { z } from "zod";
import { PATH_TEXT } from "../formats/payload-value.js";
import { topicPattern } from "../plugins/api/options.js";
import { isGlob, matchesTopic } from "../record/record.js";
import type { InputOptions, Inputs, KeyPath } from "./entry-types.js";
import type { Fault } from "./faults.js";

const inputName = z.string().min(1).max(1024);

const thinnedInput = z.strictObject({
  topic: inputName.describe("A topic, a glob or a Dataset's id."),
  max_rate_hz: z
    .number()
    .positive()
    .optional()
    .describe("At most so many Records a second of each topic and robot, by the Records' times."),
  drop: z
    .array(z.string().max(1024).regex(PATH_TEXT, "a field is written as in pose.covariance"))
    .default([])
    .describe("Fields that this Destination never gets, such as `altitude` or `header.frame_id`."),
});

export const inputKeys = {
  inputs: z
    .array(z.union([inputName, thinnedInput], "expected a topic, or { topic, max_rate_hz, drop }"))
    .min(1, 'a Destination needs at least one input; "/**" is every topic')
    .describe("Topics, globs and Datasets' ids. Nothing else routes."),
  exclude: z
    .array(topicPattern)
    .default([])
    .describe("Topics and globs that it does not take, whatever its inputs say."),
};

type Given = { readonly [Key in keyof typeof inputKeys]: z.output<(typeof inputKeys)[Key]> };

export function inputNames({ inputs }: Pick<Given, "inputs">): string[] {
  return inputs.map((input) => (typeof input === "string" ? input : input.topic));
}

/** `path` is that of the Destination's entry. */
export function parseInputs(given: Given, path: KeyPath, faults: Fault[]): Inputs {
  const options = given.inputs.map((input, index) => ({
    ...(typeof input === "string" ? { topic: input, drop: [] } : input),
    path: [...path, "inputs", index],
  }));
  for (const { topic, drop, path } of options) {
    if (topic.startsWith("/") || drop.length === 0) continue;
    const message =
      "drop is for a topic; leave the field out of the Dataset, or list its topic too";
    faults.push({ path: [...path, "drop"], message });
  }
  const hasAny = options.some(({ max_rate_hz, drop }) => max_rate_hz || drop.length > 0);
  return { inputs: inputNames(given), exclude: given.exclude, inputOptions: hasAny ? options : [] };
}

/** Whether the Destination gets less than all of what its inputs name. */
export function isThinned({ exclude, inputOptions }: Inputs): boolean {
  return exclude.length + inputOptions.length > 0;
}

export function isExcluded({ exclude }: Pick<Inputs, "exclude">, topic: string): boolean {
  return exclude.some((pattern) => matchesTopic(pattern, topic));
}

/** The inputs with options that name the topic. */
export function optionsFor({ inputOptions }: Inputs, topic: string): InputOptions[] {
  return inputOptions.filter((one) => one.topic.startsWith("/") && matchesTopic(one.topic, topic));
}

/** The fields of the topic that the Destination must never get: those that any input drops. */
export function droppedFields(entry: Inputs, topic: string): string[] {
  return [...new Set(optionsFor(entry, topic).flatMap(({ drop }) => drop))];
}

function specificity({ topic }: InputOptions): number {
  return isGlob(topic) ? topic.replaceAll("*", "").length : Number.MAX_SAFE_INTEGER;
}

/** The input whose `max_rate_hz` holds for the topic: its own, or else the longest glob. */
export function closestInput(entry: Inputs, topic: string): InputOptions | undefined {
  return optionsFor(entry, topic).toSorted((a, b) => specificity(b) - specificity(a))[0];
}
