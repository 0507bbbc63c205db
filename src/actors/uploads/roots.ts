/** A path in a Record is untrusted. Nothing is read or deleted that has not passed `locate`. */
import type { BigIntStats } from "node:fs";
import { lstat, realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { z } from "zod";
import type { FilesDestination } from "../../config/files.js";
import { CAPTURES_FOLDER, CAPTURES_TOPIC } from "../../record/capture.js";
import { FETCHES_FOLDER, FETCHES_TOPIC } from "../../record/fetch.js";
import { FILES_FOLDER } from "../../record/files.js";
import { type Disk, replaceDurably } from "../../storage/disk.js";
import type { FileFault, Intent } from "../../storage/intents/intent.js";
import { type IntentQueue, readChecked } from "../../storage/intents/queue.js";
import { codeOf, messageOf } from "../../support/errors.js";
import type { FilesPlan } from "./plan.js";

/** The engine's own files are never uploaded, even if a root contains the data folder. */
const ENGINES_OWN =
  /^((log|schemas|uploads|vector)\/|(format|lock|lock\.pid|run_id|state\.\d|latched|fleet-store\.json|vector\.toml|[^/]*\.sqlite[^/]*)(\.new)?$)/;

/** The path is at fault for these errors. Any other error may be temporary, and is retried. */
const PATH_FAULTS = new Map([
  ["ELOOP", "invalid_path"],
  ["ENAMETOOLONG", "invalid_path"],
  ["ERR_INVALID_ARG_VALUE", "invalid_path"],
  ["EACCES", "unreadable"],
  ["EPERM", "unreadable"],
]);

export class FileRefusal extends Error {
  readonly fault: FileFault;

  constructor(cause: string, error: string) {
    super(error);
    this.fault = { cause, error };
  }
}

export function refusalFor(error: unknown): unknown {
  const cause = PATH_FAULTS.get(codeOf(error) ?? "");
  return cause ? new FileRefusal(cause, messageOf(error).slice(0, 500)) : error;
}

export interface Located {
  /** The path with all links resolved. */
  readonly real: string;
  /** The part of the path below the folder that all roots share. */
  readonly below: string;
  /** Undefined for a File that is missing. */
  readonly stats: BigIntStats | undefined;
}

function isAbsent(error: unknown): boolean {
  return codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR";
}

export function unlessAbsent(error: unknown): undefined {
  if (!isAbsent(error)) throw error;
}

interface Resolved {
  readonly real: string;
  /** If false, `real` only says where the file would be, and may contain links. */
  readonly exists: boolean;
}

async function resolved(path: string): Promise<Resolved> {
  try {
    return { real: await realpath(path), exists: true };
  } catch (error) {
    if (!isAbsent(error) || dirname(path) === path) throw error;
    return { real: join((await resolved(dirname(path))).real, basename(path)), exists: false };
  }
}

async function realFolder(dir: string): Promise<string> {
  return (await resolved(dir).catch(() => undefined))?.real ?? dir;
}

function partBelow(root: string, path: string): string | undefined {
  const part = relative(root, path);
  return part === ".." || part.startsWith(`..${sep}`) ? undefined : part;
}

/** Keys start below this folder, so two Files of one name under two roots never get one key. */
function sharedFolder(roots: readonly string[]): string {
  let shared = roots[0] ?? sep;
  while (roots.some((root) => partBelow(shared, root) === undefined)) shared = dirname(shared);
  return shared;
}

interface Locating {
  readonly plan: FilesPlan;
  readonly destination: Pick<FilesDestination, "id" | "roots">;
  /** The topic of the Record that names the File. */
  readonly topic: string;
}

async function locateReal(
  { real, exists }: Resolved,
  { plan, destination, topic }: Locating,
): Promise<Located> {
  const files = join(plan.dataDir, FILES_FOLDER);
  const own = destination.roots.filter((root) => root === files);
  if (topic === CAPTURES_TOPIC) own.push(join(plan.dataDir, CAPTURES_FOLDER));
  if (topic === FETCHES_TOPIC) own.push(join(plan.dataDir, FETCHES_FOLDER));
  const [dataDir, ownRoots, roots] = await Promise.all([
    realFolder(plan.dataDir),
    Promise.all(own.map(realFolder)),
    Promise.all(destination.roots.filter((root) => root !== files).map(realFolder)),
  ]);
  const holds = (root: string): boolean => partBelow(root, real) !== undefined;
  const base = roots.some(holds) ? sharedFolder(roots) : ownRoots.find(holds);
  const below = base === undefined ? undefined : partBelow(base, real);
  if (below === undefined) {
    const remedy = `the roots of "${destination.id}" are ${destination.roots.join(", ")}`;
    throw new FileRefusal("outside_roots", `its real path lies outside the roots: ${remedy}`);
  }
  if (ENGINES_OWN.test(partBelow(dataDir, real) ?? "")) {
    throw new FileRefusal("outside_roots", "it is a part of the data folder");
  }
  const stats = exists ? await lstat(real, { bigint: true }).catch(unlessAbsent) : undefined;
  if (!stats) return { real, below, stats };
  if (stats.isFile()) return { real, below, stats };
  const kind = stats.isDirectory() ? "a folder" : stats.isFIFO() ? "a FIFO" : "a special file";
  throw new FileRefusal("not_a_file", `it is ${kind}, not a regular file`);
}

/** Throws `FileRefusal` unless the path leads to a regular file under a root, or to nothing there. */
export async function locate(path: string, locating: Locating): Promise<Located> {
  // `resolve` would apply a `..` before a link, whereas the system follows the link first.
  const absolute = path.startsWith(sep) ? path : `${resolve(locating.plan.baseDir)}${sep}${path}`;
  try {
    return await locateReal(await resolved(absolute), locating);
  } catch (error) {
    throw refusalFor(error);
  }
}

/** A fingerprint changes whenever the content does. */
export function fingerprintOf({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return `${ino}-${size}-${mtimeNs}-${ctimeNs}`;
}

/**
 * Unlike a fingerprint, a version survives a `chmod`, a new link, and a copy that keeps the times.
 */
export function versionOf({ size, mtimeNs }: BigIntStats): string {
  return `${size}-${mtimeNs}`;
}

/** The roots at the last start. */
const rootsSchema = z.object({
  version: z.literal(1),
  destinations: z.array(
    z.object({ id: z.string(), renamed_from: z.string().optional(), roots: z.array(z.string()) }),
  ),
});

type Rooted = z.output<typeof rootsSchema>["destinations"];

/**
 * The size of the intent's Files. Undefined unless each File is on disk, under the roots of each of
 * its Destinations.
 */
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

/**
 * Queues refused intents again if changed roots admit their Files, and resolves to their number.
 * With unchanged roots, no intent is read.
 */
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
