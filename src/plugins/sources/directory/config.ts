import { z } from "zod";
import { isGlob } from "../../../record/record.js";
import { duration, positiveDuration, topicPattern } from "../../api/options.js";

const globs = z.array(z.string().min(1).max(1024));

export const directoryConfig = z.strictObject({
  path: z.string().min(1).describe("The folder, with all below it. It need not exist yet."),
  topic: topicPattern
    .refine((topic) => !isGlob(topic), "Records are published on one topic, so it has no *")
    .default("/dc/directory")
    .describe("The topic of its Records."),
  include: globs
    .min(1)
    .default(["*"])
    .describe(
      "Globs for a file's name, such as `*.mcap`, or with a `/` for its path in the folder.",
    ),
  exclude: globs.default([]).describe("Globs for the files and folders to leave out."),
  quiet_time: duration
    .prefault("5s")
    .describe("How long a file must stay unchanged, unless it shows that it is finished."),
  abandoned_after: duration
    .prefault("10m")
    .describe("The same for a recording that shows that it was never closed."),
  polling_interval: positiveDuration
    .prefault("1s")
    .describe("The time between two looks at the folder."),
});

export type DirectoryConfig = z.output<typeof directoryConfig>;
