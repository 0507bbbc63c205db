/** A path in a Record is untrusted. Nothing is read or deleted that has not passed `locate`. */
import type { BigIntStats } from "node:fs";
import { lstat, realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import type { FilesDestination } from "../../config/files.js";
import { codeOf, messageOf } from "../../record/errors.js";
import type { FileFault } from "../../storage/intents/intent.js";
import type { FilesPlan } from "./plan.js";

const CAPTURES = { topic: "/dc/captures", folder: "captures" };

/** What the engine keeps in its data folder is no File, even where a root holds that folder. */
const ENGINES_OWN =
  /^((log|schemas|uploads)\/|(format|lock|lock\.pid|run_id|state\.\d|[^/]*\.sqlite[^/]*)$)/;

/** The path's own fault. Any other error may pass, so it is tried again. */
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
  /** With no link in it. */
  readonly real: string;
  /** The part of it below the root. */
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
  /** If not, `real` only says where it would be, and may hold links. */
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

export interface Locating {
  readonly plan: FilesPlan;
  readonly destination: FilesDestination;
  /** Of the Record that names the File. */
  readonly topic: string;
}

async function locateReal(
  { real, exists }: Resolved,
  { plan, destination, topic }: Locating,
): Promise<Located> {
  const captures = topic === CAPTURES.topic ? [join(plan.dataDir, CAPTURES.folder)] : [];
  const [dataDir = "", ...roots] = await Promise.all(
    [plan.dataDir, ...destination.roots, ...captures].map(realFolder),
  );
  const below = roots.map((root) => partBelow(root, real)).find((part) => part !== undefined);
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
  // Not `resolve`, which would take a `..` back over a link that the system follows first.
  const absolute = path.startsWith(sep) ? path : `${resolve(locating.plan.baseDir)}${sep}${path}`;
  try {
    return await locateReal(await resolved(absolute), locating);
  } catch (error) {
    throw refusalFor(error);
  }
}

/** Changes with the content. */
export function fingerprintOf({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return `${ino}-${size}-${mtimeNs}-${ctimeNs}`;
}
