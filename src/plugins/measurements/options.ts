/** Kinds of value that the Measurements and Conditions share, written as DC writes them. */
import { z } from "zod";
import { duration, topicPattern } from "../api/options.js";

/** ROS resolves a name without a slash in the node's namespace, which for DC is the root. */
export function absoluteTopic(name: string): string {
  return name.startsWith("/") ? name : `/${name}`;
}

export const topicName: z.ZodType<string, string> = z
  .string()
  .min(1)
  .transform(absoluteTopic)
  .pipe(topicPattern);

/** A bare number is in DC's unit for the key, and text is a duration. Parses to DC's unit. */
function timeIn(unitMs: number, title: string): z.ZodType<number, string | number> {
  return z
    .union([z.number().min(0), z.string()], { error: `expected ${title}` })
    .transform((input, context) => {
      const bare = typeof input === "number" || /^\d+(\.\d+)?$/.test(input);
      if (bare) return Number(input);
      const { data, error } = duration.safeParse(input);
      if (data !== undefined) return data / unitMs;
      context.addIssue({ code: "custom", message: error?.issues[0]?.message });
      return z.NEVER;
    })
    .meta({ title });
}

export const seconds: z.ZodType<number, string | number> = timeIn(1000, "seconds or a duration");

export const milliseconds: z.ZodType<number, string | number> = timeIn(
  1,
  "milliseconds or a duration",
);

/** One of some words, in any letter case. */
export function word<const Word extends string>(words: readonly Word[]): z.ZodType<Word, Word> {
  const spelled = (input: unknown): unknown =>
    words.find((known) => known.toLowerCase() === String(input).toLowerCase()) ?? input;
  return z.preprocess(spelled, z.enum(words)) as z.ZodType<Word, Word>;
}

export const timerBased: z.ZodDefault<z.ZodBoolean> = z
  .boolean()
  .default(true)
  .describe("Sample the newest message at each tick. With `false`, every message is a sample.");
