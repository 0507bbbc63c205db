/**
 * The contents of a folder tree. While nothing changes, a scan costs one `stat` for each folder.
 */
import { createHash } from "node:crypto";
import type { BigIntStats } from "node:fs";
import { lstat, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { systemDisk, unlessMissing } from "../../../storage/disk.js";
import { isDataFolder } from "../../../storage/folder.js";
import type { Clock } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import { type Bag, bagOf } from "./bag.js";
import type { Selection } from "./selection.js";

/** Bounds the memory and the positions, which have one entry for each file or folder. */
export const ENTRIES_MAX = 100_000;

/** FAT's times have steps of 2 s, so a second change within one does not show in them. */
const TIME_STEP_MS = 2500;

/** All file access shares four threads, the log's included. */
const STATS_AT_ONCE = 16;

export interface FoundFile {
  /** Below the root. */
  readonly path: string;
  readonly size: number;
  /** Differs for another path, size, time of change or inode. */
  readonly fingerprint: string;
  /** When the file was first seen in its present state, by the monotonic clock. */
  readonly sinceMs: number;
}

export interface Folder {
  readonly version: string;
  readonly sinceMs: number;
  /** False while the folder could change without a change of `version`. */
  readonly isSettled: boolean;
  readonly files: Map<string, FoundFile>;
  readonly folders: readonly string[];
  readonly bag: Bag;
}

function fingerprintOf(path: string, { size, mtimeNs, ino }: BigIntStats): string {
  const hash = createHash("sha256").update(`${path}\0${size} ${mtimeNs} ${ino}`);
  return hash.digest().toString("base64url", 0, 12);
}

export class Tree {
  /** By path below the root. An object is replaced when the folder is listed again. */
  folders = new Map<string, Folder>();
  /** Why the last scan was incomplete, by cause. */
  readonly faults = new Map<string, string>();
  readonly #root: string;
  readonly #selection: Selection;
  readonly #clock: Clock;

  constructor(root: string, selection: Selection, clock: Clock) {
    this.#root = root;
    this.#selection = selection;
    this.#clock = clock;
  }

  /**
   * Only a thorough scan finds a file that was rewritten in place. True if a folder was listed
   * again.
   */
  async scan(isThorough: boolean, signal: AbortSignal): Promise<boolean> {
    const found = new Map<string, Folder>();
    const paths = [""];
    let [entriesLeft, hasListed] = [ENTRIES_MAX, false];
    this.faults.clear();
    for (const path of paths) {
      if (signal.aborted) return false;
      const folder = await this.#folderAt(path, isThorough, entriesLeft).catch((error) => {
        this.faults.set("unreadable", messageOf(error));
        return undefined;
      });
      if (!folder) continue;
      hasListed ||= folder !== this.folders.get(path);
      found.set(path, folder);
      entriesLeft -= folder.files.size + folder.folders.length;
      for (const inner of folder.folders) paths.push(inner);
    }
    if (entriesLeft <= 0) {
      const remedy = "others may wait until some are deleted or excluded";
      this.faults.set("too_many_files", `${this.#root} has ${ENTRIES_MAX} entries; ${remedy}`);
    }
    hasListed ||= found.size !== this.folders.size;
    this.folders = found;
    return hasListed;
  }

  /** The file's present state: `known` itself if unchanged, and undefined if the file is gone. */
  async look(path: string, known: FoundFile | undefined): Promise<FoundFile | undefined> {
    const stats = await unlessMissing(lstat(join(this.#root, path), { bigint: true }));
    if (!stats && path.includes("\ufffd")) {
      this.faults.set("unreadable", `the name of ${join(this.#root, path)} is not UTF-8`);
    }
    if (!stats?.isFile()) return undefined;
    const fingerprint = fingerprintOf(path, stats);
    if (fingerprint === known?.fingerprint) return known;
    return { path, size: Number(stats.size), fingerprint, sinceMs: this.#clock.monotonicMs() };
  }

  async #folderAt(
    path: string,
    isThorough: boolean,
    entriesLeft: number,
  ): Promise<Folder | undefined> {
    const looking = stat(join(this.#root, path), { bigint: true });
    const stats = await (path === "" ? looking : unlessMissing(looking));
    if (!stats) return undefined;
    const version = `${stats.ino} ${stats.mtimeNs} ${stats.ctimeNs}`;
    const known = this.folders.get(path);
    if (known?.version === version && known.isSettled && !isThorough) return known;
    const nowMs = this.#clock.monotonicMs();
    const sinceMs = known?.version === version ? known.sinceMs : nowMs;
    const content = await this.#list(path, known, entriesLeft);
    return { version, sinceMs, isSettled: nowMs - sinceMs >= TIME_STEP_MS, ...content };
  }

  async #list(
    path: string,
    known: Folder | undefined,
    entriesLeft: number,
  ): Promise<Pick<Folder, "files" | "folders" | "bag">> {
    const dir = join(this.#root, path);
    const entries = await readdir(dir, { withFileTypes: true });
    const names = entries.map(({ name }) => name);
    // Shipping the log would make Records without end.
    if (names.includes("format") && (await isDataFolder(systemDisk, dir).catch(() => false))) {
      if (path === "") throw new Error(`${dir} is a data folder, which cannot be shipped`);
      entries.length = 0;
    }
    const paths: string[] = [];
    const folders: string[] = [];
    for (const entry of entries) {
      if (paths.length + folders.length >= entriesLeft) break;
      const inner = path === "" ? entry.name : `${path}/${entry.name}`;
      const isFile =
        entry.isFile() && (known?.files.has(inner) || this.#selection.takesFile(inner));
      if (isFile) paths.push(inner);
      else if (entry.isDirectory() && this.#selection.takesFolder(inner)) folders.push(inner);
    }
    const files = new Map<string, FoundFile>();
    for (let at = 0; at < paths.length; at += STATS_AT_ONCE) {
      const some = paths.slice(at, at + STATS_AT_ONCE);
      const found = await Promise.all(some.map((one) => this.look(one, known?.files.get(one))));
      for (const file of found) if (file) files.set(file.path, file);
    }
    return { files, folders, bag: bagOf(names) };
  }
}
