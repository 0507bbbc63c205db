import { freemem, totalmem } from "node:os";
import { z } from "zod";
import { defineMeasurement } from "../../api/measurement.js";
import { objectOf, PERCENT } from "../sample-schema.js";
import { percentOf } from "./kernel-files.js";

/** On Linux `freemem` is MemAvailable, so the cache that the kernel would give up is not used. */
function sample(): object {
  const total = totalmem();
  return { used: percentOf(total - freemem(), total) };
}

export const memory = defineMeasurement({
  kind: "memory",
  description: "The share of memory in use.",
  config: z.strictObject({}),
  sampleSchema: objectOf({ used: PERCENT }),
  create: () => ({ sample }),
});
