/** Turns the paths that a user gives into files. */
import type { Stats } from "node:fs";
import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { didYouMean } from "../../support/did-you-mean.js";
import { codeOf, messageOf } from "../../support/errors.js";
import { RefusedFileError } from "./recording.js";

/** A ROS 1 bag is `.bag.active` until it is closed. */
const RECORDING_NAME = /\.(mcap|db3|bag|bag\.active)(\.zstd?)?$/i;
const COMPRESSED_ENDING = /(?<=\.(mcap|db3|bag))\.zstd?$/i;
const METADATA_BYTES_MAX: number = 16 * 1024 * 1024;

export interface FoundFile {
  readonly path: string;
  readonly size: number;
  /** Given by its own name, not met in a folder. */
  readonly isNamed: boolean;
}

interface Findings {
  readonly files: FoundFile[];
  /** Parts of recordings that cannot be read. */
  readonly faults: string[];
  readonly warnings: string[];
}

/** `run_10.mcap` comes after `run_9.mcap`. */
function naturalOrder(left: string, right: string): number {
  const padded = (name: string): string =>
    name.replace(/\d+/g, (digits) => digits.padStart(20, "0"));
  return padded(left) < padded(right) ? -1 : 1;
}

interface BagMetadata {
  readonly path: string;
  readonly names: readonly string[];
}

/** The files are complete without the metadata, so unreadable metadata only causes a warning. */
async function readMetadata(folder: string, into: Findings): Promise<BagMetadata | undefined> {
  const path = join(folder, "metadata.yaml");
  try {
    if ((await stat(path)).size > METADATA_BYTES_MAX) throw new Error("it is too large");
    const { parse } = await import("yaml");
    const bag = parse(await readFile(path, "utf8"), {
      logLevel: "error",
    })?.rosbag2_bagfile_information;
    const paths: unknown[] = bag?.relative_file_paths ?? [];
    // Early versions put the folder's name in front.
    const names = paths.map((listed) => basename(String(listed)).replace(COMPRESSED_ENDING, ""));
    return { path, names };
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    into.warnings.push(`${path} is ignored: ${messageOf(error).split("\n")[0]}`);
    return undefined;
  }
}

/** `ros2 bag play` unpacks a file beside itself, and a recorder that is killed leaves both too. */
function hasUnpackedTwin(name: string, names: ReadonlySet<string>): boolean {
  return COMPRESSED_ENDING.test(name) && names.has(name.replace(COMPRESSED_ENDING, ""));
}

async function searchFolder(folder: string, into: Findings, visited: Set<string>): Promise<void> {
  const real = await realpath(folder);
  if (visited.has(real)) return;
  visited.add(real);
  const names = new Set(
    (await readdir(folder)).filter((name) => !name.startsWith(".")).sort(naturalOrder),
  );
  const metadata = await readMetadata(folder, into);
  for (const name of names) {
    const path = join(folder, name);
    try {
      const stats = await stat(path);
      if (stats.isDirectory()) await searchFolder(path, into, visited);
      else if (stats.isFile() && RECORDING_NAME.test(name) && !hasUnpackedTwin(name, names)) {
        into.files.push({ path, size: stats.size, isNamed: false });
      }
    } catch (error) {
      if (codeOf(error) === undefined) throw error;
      const notes = RECORDING_NAME.test(name) ? into.faults : into.warnings;
      notes.push(`${path} cannot be opened: ${messageOf(error)}`);
    }
  }
  const present = new Set(Array.from(names, (name) => name.replace(COMPRESSED_ENDING, "")));
  for (const name of metadata?.names.filter((listed) => !present.has(listed)) ?? []) {
    into.faults.push(`${join(folder, name)}: the file is missing, and ${metadata?.path} lists it`);
  }
}

async function statNamed(path: string): Promise<Stats> {
  try {
    return await stat(path);
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
    const beside = await readdir(dirname(path)).catch(() => []);
    const recordings = beside.filter((name) => RECORDING_NAME.test(name));
    throw new RefusedFileError(`${path} does not exist${didYouMean(basename(path), recordings)}`);
  }
}

/** A folder gives every recording in and below it, whether or not it is listed. */
export async function findFiles(path: string): Promise<Findings> {
  const found: Findings = { files: [], faults: [], warnings: [] };
  const stats = await statNamed(path);
  if (stats.isFile()) return { ...found, files: [{ path, size: stats.size, isNamed: true }] };
  if (!stats.isDirectory()) {
    throw new RefusedFileError(`${path} is a pipe or a device; save the recording as a file first`);
  }
  await searchFolder(path, found, new Set());
  if (found.files.length > 0) return found;
  const [hint] = [...found.faults, ...found.warnings];
  throw new RefusedFileError(`${path} holds no .mcap, .db3 or .bag file${hint ? `; ${hint}` : ""}`);
}
