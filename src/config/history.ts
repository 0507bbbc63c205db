import { z } from "zod";
import { cap, duration, size, topicPattern } from "../plugins/api/options.js";
import { matchesTopic } from "../record/record.js";

/** The history is freed a segment at a time, and needs several. */
const HISTORY_BYTES_MIN: number = 64 * 1024;

export const historyKeys = z.strictObject({
  topics: z
    .array(topicPattern)
    .min(1, 'the history needs at least one topic; "/**" is every topic')
    .default(["/**"])
    .describe("The topics or globs to keep, whether or not a Destination takes them."),
  exclude: z.array(topicPattern).default([]).describe("Topics or globs that are left out."),
  max_size: cap(size, "size", "20GiB")
    .refine((bytes) => bytes >= HISTORY_BYTES_MIN, "the history needs at least 64KiB")
    .describe("Past this size on the disk, the heaviest topics give up their oldest Records."),
  max_age: cap(duration, "duration", "7d").describe(
    "What was stored longer ago is removed. The time between boots does not count.",
  ),
});

/** Milliseconds and bytes; Infinity where there is no cap. */
export type HistorySettings = Readonly<z.output<typeof historyKeys>>;

export function isInHistory(history: HistorySettings | undefined, topic: string): boolean {
  const matches = (pattern: string): boolean => matchesTopic(pattern, topic);
  const { topics = [], exclude = [] } = history ?? {};
  return topics.some(matches) && !exclude.some(matches);
}
