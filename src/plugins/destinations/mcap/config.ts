import { z } from "zod";
import { positiveDuration, retention, size } from "../../api/options.js";

export const mcapDestinationConfig = z.strictObject({
  path: z.string().min(1).describe("The folder of the bag. Missing folders are made."),
  max_duration: positiveDuration
    .prefault("5m")
    .describe("A split is finished when its Records span this time, or it has been open so long."),
  max_size: size
    .refine((bytes) => bytes >= 4096, "max_size is at least 4KiB")
    .meta({ title: "size" })
    .prefault("1GiB")
    .describe("A split is finished at about this size on disk."),
  flush_interval: positiveDuration
    .prefault("5s")
    .describe("How long Records may wait in the log, so that they are compressed together."),
  retention: retention("off", "off").describe(
    "Past these limits the oldest splits are deleted. With either set, they also yield to `shipper.min_free`.",
  ),
});

export type McapDestinationConfig = z.output<typeof mcapDestinationConfig>;
