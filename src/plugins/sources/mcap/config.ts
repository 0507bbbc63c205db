import { z } from "zod";
import { parsePace } from "../../../formats/recordings/pace.js";
import { parseTime } from "../../../formats/recordings/selection.js";

export interface McapConfig {
  readonly paths: readonly string[];
  readonly topics?: readonly string[] | undefined;
  readonly start?: bigint | undefined;
  readonly end?: bigint | undefined;
  /** How many times as fast as it was recorded: Infinity for `max`. */
  readonly pace: number;
  readonly msg_dirs: readonly string[];
}

export interface McapConfigInput {
  paths: string[];
  topics?: string[];
  start?: string | number | bigint;
  end?: string | number | bigint;
  pace?: string | number;
  decode?: "raw" | "ros2";
  msg_dirs?: string[];
}

const time: z.ZodType<bigint, string | number | bigint> = z
  // JSON Schema has no word for a bigint.
  .preprocess(
    (input: string | number | bigint) => (typeof input === "bigint" ? String(input) : input),
    z.union([z.string(), z.number()]),
  )
  .transform((input, context) => {
    const parsed = parseTime(input);
    if (typeof parsed === "bigint") return parsed;
    context.addIssue({ code: "custom", message: parsed });
    return z.NEVER;
  })
  .meta({ title: "time" });

const pace: z.ZodType<number, string | number> = z
  .union([z.string(), z.number()])
  .transform((input, context) => {
    const factor = parsePace(input);
    if (factor) return factor;
    const message = `${JSON.stringify(input)} is not a pace: write max, realtime or a factor above 0`;
    context.addIssue({ code: "custom", message });
    return z.NEVER;
  })
  .meta({ title: "max, realtime or a factor" });

export const mcapConfig: z.ZodType<McapConfig, McapConfigInput> = z
  .strictObject({
    paths: z
      .array(z.string().min(1))
      .min(1, "name at least one recording")
      .describe(
        "MCAP files, `.db3` files, rosbag2 folders, ROS 1 bags, or folders of any of these.",
      ),
    topics: z
      .array(z.string().min(1))
      .min(1, "name at least one topic, or leave the key out to read them all")
      .optional()
      .describe("Topics, prefixes that end in `/`, or globs. By default, all."),
    start: time.optional().describe("The first log time to read: RFC 3339, or nanoseconds."),
    end: time.optional().describe("The last log time to read: RFC 3339, or nanoseconds."),
    pace: pace
      .prefault("max")
      .describe("`realtime` keeps the recorded timing, and `2` is twice as fast."),
    decode: z
      .enum(["raw", "ros2"])
      .optional()
      .describe("Has no effect: a payload is decoded when something reads it."),
    msg_dirs: z
      .array(z.string().min(1))
      .default([])
      .describe(
        "Source checkouts, workspaces or `share` folders, for types that a recording does not define.",
      ),
  })
  .refine(({ start, end }) => start === undefined || end === undefined || start <= end, {
    path: ["end"],
    error: "end is before start",
  });
