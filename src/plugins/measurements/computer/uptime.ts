import { uptime as secondsSinceBoot } from "node:os";
import { z } from "zod";
import { defineMeasurement } from "../../api/measurement.js";
import { COUNT, objectOf } from "../sample-schema.js";

export const uptime = defineMeasurement({
  kind: "uptime",
  description: "Seconds since the computer booted.",
  config: z.strictObject({}),
  sampleSchema: objectOf({ time: COUNT }),
  create: () => ({ sample: () => ({ time: Math.floor(secondsSinceBoot()) }) }),
});
