/** The `fetches` section of a server. */
import { z } from "zod";
import { duration, retention, size, topicPattern } from "../plugins/api/options.js";
import { FETCH_TOPICS_MAX } from "../record/fetch.js";

const onAlert = z.strictObject({
  alerts: z
    .array(z.string().min(1))
    .min(1)
    .default(["*"])
    .describe("The types of Alert, or `*` for all."),
  before: duration.prefault("30s").describe("The window begins this long before the Alert opened."),
  after: duration
    .refine((ms) => ms <= 300_000, "it is at most 5m")
    .meta({ title: "duration" })
    .prefault("10s")
    .describe("It ends this long after."),
  topics: z
    .array(topicPattern)
    .min(1)
    .max(FETCH_TOPICS_MAX)
    .optional()
    .describe("By default, all that the robot allows."),
});

export const fetchKeys = z.strictObject({
  on_alert: z
    .array(onAlert)
    .default([])
    .describe("Fetches the window around an Alert. The first entry that lists its type applies."),
  max_size: size.prefault("1GiB").describe("A larger file is refused."),
  retention: retention("30d", "10GiB").describe("Bounds the files in the data folder."),
});

export type FetchSettings = z.output<typeof fetchKeys>;
