/** What `status` says of Files. Everything is read from the folder, so no process needs to run. */
import { join } from "node:path";
import { z } from "zod";
import { connectIn } from "../../protocols/local/folder-socket.js";
import type { FileCounts, FileStatus, FilesStatus } from "../../record/files.js";
import { plus } from "../../record/ledger.js";
import { codeOf } from "../../support/errors.js";
import type { Platform } from "../data-folder.js";
import { unlessMissing } from "../disk.js";
import { ageMsOf, isIntentName, readName, stampNow, stampSchema } from "./intent.js";
import { IntentQueue, readChecked } from "./queue.js";

export const COUNTS_FILE = "counts.json";
export const ACTIVITY_FOLDER = "active";

/**
 * A sending Uploader rewrites its activity at least each second. After this time it counts as dead.
 */
const ACTIVITY_STALE_MS = 5000;

/** From this queue length on, a listing is reused for `REST_FACTOR` times as long as it took. */
const LONG_QUEUE = 5000;
const REST_FACTOR = 30;

const countsByCause = z.record(z.string(), z.number());

export const countsSchema = z.object({
  version: z.literal(1),
  uploaded: z.number(),
  uploaded_bytes: z.number(),
  deleted: z.number(),
  missing: z.number(),
  refused: z.number(),
  failed: z.number(),
  shed: z.number(),
  causes: z.object({ refused: countsByCause, failed: countsByCause, shed: countsByCause }),
});

export type StoredCounts = z.output<typeof countsSchema>;

export const NO_FILES: StoredCounts = {
  version: 1,
  uploaded: 0,
  uploaded_bytes: 0,
  deleted: 0,
  missing: 0,
  refused: 0,
  failed: 0,
  shed: 0,
  causes: { refused: {}, failed: {}, shed: {} },
};

export function withOutcome(
  counts: StoredCounts,
  { outcome, cause = "unknown", size = 0 }: Pick<FileStatus, "outcome" | "cause" | "size">,
): StoredCounts {
  const counted = { ...counts, [outcome]: counts[outcome] + 1 };
  if (outcome === "uploaded") return { ...counted, uploaded_bytes: counts.uploaded_bytes + size };
  if (outcome === "deleted" || outcome === "missing") return counted;
  const causes = { ...counts.causes, [outcome]: plus(counts.causes[outcome], { [cause]: 1 }) };
  return { ...counted, causes };
}

const activitySchema = z.object({
  version: z.literal(1),
  written: stampSchema,
  active: z.array(
    z.object({
      destination: z.string(),
      local_path: z.string(),
      remote_path: z.string(),
      size: z.number(),
      sent: z.number(),
    }),
  ),
  errors: z.array(z.tuple([z.string(), z.string()])),
});

/** What one Uploader is doing. */
export type Activity = z.output<typeof activitySchema>;

/** Each Uploader listens on a socket in the activity folder, which the kernel closes when it dies. */
export async function isLiveSocket(dir: string, name: string): Promise<boolean> {
  if (!name.endsWith(".sock")) return false;
  try {
    (await connectIn(dir, name)).destroy();
    return true;
  } catch (error) {
    return codeOf(error) !== "ECONNREFUSED" && codeOf(error) !== "ENOENT";
  }
}

async function activityIn(
  dir: string,
  machine: Platform,
): Promise<Pick<FilesStatus, "uploader_running" | "active" | "errors">> {
  const { disk } = machine;
  const entries = (await unlessMissing(disk.list(dir))) ?? [];
  const sockets = await Promise.all(entries.map((name) => isLiveSocket(dir, name)));
  const names = entries.filter(isIntentName);
  const read = await Promise.all(
    names.map((name) => readChecked(disk, join(dir, name), activitySchema)),
  );
  const now = stampNow(machine);
  const all = read.filter((one): one is Activity => one?.written.boot === now.boot);
  const live = all.filter(({ written }) => ageMsOf(written, now) < ACTIVITY_STALE_MS);
  return {
    uploader_running: sockets.includes(true),
    active: live.flatMap(({ active }) => active),
    errors: Object.fromEntries(all.flatMap(({ errors }) => errors)),
  };
}

type QueueSize = Pick<FilesStatus, "queued" | "queued_bytes" | "oldest_age_s">;

interface Measured {
  readonly dir: string;
  readonly size: QueueSize;
  readonly untilMs: number;
}

/** A long queue is slow to list, and the console asks each second. */
const measured = new WeakMap<Platform, Measured>();

async function sizeOf(queue: IntentQueue, machine: Platform): Promise<QueueSize> {
  const beganMs = machine.clock.monotonicMs();
  const last = measured.get(machine);
  if (last?.dir === queue.dir && beganMs < last.untilMs) return last.size;
  const names = await queue.list();
  // The oldest intent may be damaged, or gone by now. Its name then gives its age.
  const [first] = names;
  const oldest = first === undefined ? undefined : await queue.read(first).catch(() => undefined);
  const now = stampNow(machine);
  const wall_ms = readName(first ?? "").order / 1000 || now.wall_ms;
  const ageMs = ageMsOf(oldest?.queued ?? { boot: "", monotonic_ms: 0, wall_ms }, now);
  const size = {
    queued: names.length,
    queued_bytes: names.reduce((bytes, name) => bytes + readName(name).bytes, 0),
    oldest_age_s: first === undefined ? null : Math.round(ageMs / 1000),
  };
  const untilMs = beganMs + REST_FACTOR * (machine.clock.monotonicMs() - beganMs);
  if (names.length >= LONG_QUEUE) measured.set(machine, { dir: queue.dir, size, untilMs });
  return size;
}

/** Undefined for a data folder that has never had a Files Destination. */
export async function readFilesStatus(
  dataDir: string,
  machine: Platform,
): Promise<FilesStatus | undefined> {
  const { disk } = machine;
  const queue = new IntentQueue(disk, dataDir);
  if (!(await unlessMissing(disk.list(queue.dir)))?.length) return undefined;
  const size = await sizeOf(queue, machine);
  const stored = await readChecked(disk, join(queue.dir, COUNTS_FILE), countsSchema);
  const { version, ...counts } = stored ?? NO_FILES;
  return {
    ...size,
    ...(counts satisfies FileCounts),
    corrupt: await queue.countCorrupt(),
    ...(await activityIn(join(queue.dir, ACTIVITY_FOLDER), machine)),
  };
}
