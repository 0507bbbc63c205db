import { statfs } from "node:fs/promises";
import { z } from "zod";
import { defineMeasurement } from "../../api/measurement.js";
import { COUNT, objectOf, PERCENT } from "../sample-schema.js";
import { percentOf } from "./kernel-files.js";
import { oneAtATime } from "./one-at-a-time.js";

async function spaceAt(path: string): Promise<object> {
  const { bsize, blocks, bfree, bavail } = await statfs(path);
  if (blocks === 0) throw new Error(`${path} is on a file system that has no size`);
  return { free_percent: percentOf(bavail, blocks), free: bfree * bsize, capacity: blocks * bsize };
}

export const storage = defineMeasurement({
  kind: "storage",
  description: "The size and the free space of a file system.",
  config: z.strictObject({
    path: z.string().min(1).describe("Any file or folder on the file system."),
  }),
  sampleSchema: objectOf({ free_percent: PERCENT, free: COUNT, capacity: COUNT }),
  create(config, context) {
    const path = context.resolvePath(config.path);
    return { sample: oneAtATime(path, () => spaceAt(path)) };
  },
});
