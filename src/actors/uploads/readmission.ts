/** A File that was refused for a wrong root is offered again once the roots have been mended. */
import { join } from "node:path";
import { z } from "zod";
import { type Disk, replaceDurably } from "../../storage/disk.js";
import type { Intent } from "../../storage/intents/intent.js";
import { type IntentQueue, readChecked } from "../../storage/intents/queue.js";
import type { FilesPlan } from "./plan.js";
import { locate } from "./roots.js";

/** Of the last start. */
const rootsSchema = z.object({
  version: z.literal(1),
  destinations: z.array(
    z.object({ id: z.string(), renamed_from: z.string().optional(), roots: z.array(z.string()) }),
  ),
});

type Rooted = z.output<typeof rootsSchema>["destinations"];

/** Undefined unless each File is on disk, under the roots of each Destination that wants it. */
async function admittedBytes(
  { files, record }: Intent,
  plan: FilesPlan,
  destinations: Rooted,
): Promise<number | undefined> {
  const sizes = new Map<string, number>();
  for (const { path, targets } of files) {
    for (const target of targets) {
      const destination = destinations.find(({ id, renamed_from }) =>
        [id, renamed_from].includes(target.destination),
      );
      if (!destination) return undefined;
      const locating = { plan, destination, topic: record.topic };
      const found = await locate(path, locating).catch(() => undefined);
      if (!found?.stats) return undefined;
      sizes.set(path, Number(found.stats.size));
    }
  }
  return [...sizes.values()].reduce((bytes, size) => bytes + size, 0);
}

/** Resolves to how many intents are back in the queue. With unchanged roots it reads none. */
export async function readmit(queue: IntentQueue, plan: FilesPlan, disk: Disk): Promise<number> {
  const path = join(queue.dir, "roots.json");
  const now = rootsSchema.parse({ version: 1, destinations: plan.destinations });
  const last = await readChecked(disk, path, rootsSchema);
  if (JSON.stringify(last) === JSON.stringify(now)) return 0;
  const count = await queue.requeueFailed(async (intent) => {
    const wasRefused = last && (await admittedBytes(intent, plan, last.destinations)) === undefined;
    return wasRefused ? admittedBytes(intent, plan, now.destinations) : undefined;
  });
  await replaceDurably(disk, path, JSON.stringify(now));
  return count;
}
