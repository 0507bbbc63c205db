import { stat } from "node:fs/promises";
import { dirname } from "node:path";
import { diskShareBytes } from "../../../storage/disk-share.js";
import { ageMsOf, readName, stampNow } from "../../../storage/intents/intent.js";
import { sleep } from "../../../support/clock.js";
import type { UploadScheduler } from "./scheduler.js";
import type { UploaderDeps } from "./tasks.js";

const SWEEP_MS = 1000;

/** The pause after a sweep that could not shed all that was due. */
const AGAIN_MS = 50;

/** Applies `max_size` and `max_age`. Resolves to false if some intents are left for later. */
async function sweep(deps: UploaderDeps, scheduler: UploadScheduler): Promise<boolean> {
  const { backlog, plan, queue, runtime } = deps;
  const { max_age, max_size } = plan.retention;
  let excess = backlog.bytes - max_size;
  for (const name of backlog.oldestFirst()) {
    const { bytes } = readName(name);
    const isOverSize = excess > 0;
    if (!isOverSize) {
      if (max_age === Number.POSITIVE_INFINITY) break;
      const intent = await queue.read(name).catch(() => undefined);
      if (!intent) continue;
      if (ageMsOf(intent.queued, stampNow(runtime)) <= max_age) break;
    } else if (bytes === 0) continue;
    if (!scheduler.shed(name, isOverSize ? "max_size" : "max_age")) return false;
    excess -= bytes;
  }
  return true;
}

/** Where an intent's Files lie. */
interface Placement {
  readonly device: bigint;
  readonly dir: string;
}

/** By intent. Null for an intent that has no File on disk. */
type Placements = Map<string, Placement | null>;

/** An intent counts on the disk of its first File. */
async function placementOf(name: string, { queue }: UploaderDeps): Promise<Placement | null> {
  const intent = await queue.read(name).catch(() => undefined);
  for (const { place } of intent?.files ?? []) {
    const stats = await stat(place, { bigint: true }).catch(() => undefined);
    if (stats) return { device: stats.dev, dir: dirname(place) };
  }
  return null;
}

/** Keeps the Files that wait within their share of each disk. Resolves as `sweep` does. */
async function sweepDisks(
  deps: UploaderDeps,
  scheduler: UploadScheduler,
  known: Placements,
): Promise<boolean> {
  const { backlog, plan, runtime, stopped } = deps;
  const disks = new Map<bigint, { dir: string; bytes: number; names: string[] }>();
  const gone = new Set(known.keys());
  for (const name of [...backlog.oldestFirst()]) {
    const { bytes } = readName(name);
    if (bytes === 0 || stopped.aborted) continue;
    if (!gone.delete(name)) known.set(name, await placementOf(name, deps));
    const placement = known.get(name);
    if (!placement) continue;
    const disk = disks.get(placement.device) ?? { dir: "", bytes: 0, names: [] };
    disks.set(placement.device, disk);
    // The newest File's folder is the most likely to still exist.
    disk.dir = placement.dir;
    disk.bytes += bytes;
    disk.names.push(name);
  }
  for (const name of gone) known.delete(name);
  for (const { dir, bytes, names } of disks.values()) {
    let excess: number;
    try {
      excess = bytes - diskShareBytes(bytes, runtime.disk.freeBytes(dir) - plan.minFreeBytes);
    } catch {
      // The folder has gone, so the next sweep looks for these Files again.
      for (const name of names) known.delete(name);
      continue;
    }
    for (const name of names) {
      if (excess <= 0) break;
      if (!scheduler.shed(name, "min_free")) return false;
      excess -= readName(name).bytes;
    }
  }
  return true;
}

/** Keeps the Files that wait within `uploader.retention` and `min_free`, by shedding the oldest. */
export async function enforceRetention(
  deps: UploaderDeps,
  scheduler: UploadScheduler,
): Promise<void> {
  const { stopped } = deps;
  const placements: Placements = new Map();
  for (let waitMs = SWEEP_MS; ; ) {
    await sleep(deps.runtime.clock, waitMs, stopped);
    if (stopped.aborted) return;
    const isDone =
      (await sweep(deps, scheduler)) && (await sweepDisks(deps, scheduler, placements));
    waitMs = isDone ? SWEEP_MS : AGAIN_MS;
  }
}
