import { z } from "zod";
import { duration } from "../plugins/api/options.js";

const secondsOf = (fallback: number): z.ZodPrefault<z.ZodType<number, number | string>> =>
  z
    .union(
      [
        z.number().min(0),
        z
          .string()
          .regex(/^\d*\.\d+$/)
          .transform(Number),
        duration.transform((ms) => ms / 1000),
      ],
      "expected seconds, such as 0.5, or a duration, such as 2m",
    )
    .prefault(fallback)
    .meta({ title: "seconds" });

export const gateKeys = z.strictObject({
  timeout_s: secondsOf(120).describe("If the Shipper is not ready by then, the start fails."),
  poll_interval_s: secondsOf(0.5).describe("How often `dc-engine ready` asks."),
  service: z
    .string()
    .regex(/^\/?[A-Za-z_]\w*(\/[A-Za-z_]\w*)*$/, "a service's name reads like dc_bridge/ready")
    .default("dc_bridge/ready")
    .describe("The `std_srvs/Trigger` service that answers when `ros` is configured."),
});

export type GateSettings = z.output<typeof gateKeys>;
