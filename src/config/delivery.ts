import { z } from "zod";
import { size } from "../plugins/api/options.js";
import { type JsonShape, TIME_FORMATS } from "../record/shape.js";

const RECORD_KEYS = ["id", "origin", "topic", "dataset", "attrs", "data"];

/** The keys of `config` that every Destination has. The Shipper applies them, not the plugin. */
export const deliveryKeys = z.strictObject({
  max_rate: z
    .preprocess(
      (rate: string | number) => (typeof rate === "string" ? rate.replace(/\/s$/, "") : rate),
      size,
    )
    .refine((bytes) => bytes > 0, "max_rate must be above 0")
    .meta({ title: "size" })
    .optional()
    .describe("Bytes a second, for a metered link. By default there is no limit."),
  format: z
    .enum(["record", "flat"], {
      error: ({ input }) =>
        input === "parquet" ? "an s3 Destination writes Parquet with encoding: parquet" : undefined,
    })
    .default("record")
    .describe("`flat` is DC's JSON: the payload's keys, with `tag` and the time beside them."),
  time_key: z
    .string()
    .min(1)
    .max(63)
    .optional()
    .describe("The name of the time. By default `time`, and `date` with `format: flat`."),
  time_format: z
    .enum(TIME_FORMATS)
    .default("epoch_nanos")
    .describe("Integer nanoseconds, seconds with decimals, or UTC text with nine decimals."),
});

export interface DeliverySettings {
  readonly max_rate?: number;
  readonly shape: JsonShape;
}

export const deliverySettings: z.ZodType<DeliverySettings> = deliveryKeys
  .refine(
    ({ format, time_key = "" }) => !(format === "flat" ? ["tag"] : RECORD_KEYS).includes(time_key),
    {
      path: ["time_key"],
      error: "that name is taken by another key of the Record",
    },
  )
  .transform(
    ({ max_rate, format, time_format, time_key = format === "flat" ? "date" : "time" }) => ({
      max_rate,
      shape: { format, time_key, time_format },
    }),
  );
