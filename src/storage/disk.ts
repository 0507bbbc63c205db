import { createHash } from "node:crypto";
import {
  chmodSync,
  closeSync,
  existsSync,
  fdatasync,
  fstatSync,
  ftruncate,
  openSync,
  read,
  statfsSync,
  statSync,
  writeSync,
} from "node:fs";
import { mkdir, open, readdir, rename, rm } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "../support/errors.js";

export interface DiskFile {
  size(): Promise<number>;
  /** Shorter than asked only where the file ends. */
  read(position: number, length: number): Promise<Buffer>;
  write(position: number, bytes: Uint8Array): Promise<void>;
  truncate(size: number): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

/** All that the log asks of a file system, so that a test can cut the power. */
export interface Disk {
  /** `w` makes the file, or empties it. */
  open(path: string, mode: "r" | "r+" | "w"): Promise<DiskFile>;
  list(dir: string): Promise<string[]>;
  /** Makes the missing folders, and returns the first of them. `mode` is for `dir` itself. */
  makeDir(dir: string, mode?: number): Promise<string | undefined>;
  syncDir(dir: string): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  remove(path: string): Promise<void>;
  freeBytes(dir: string): number;
  /** Undefined where there is nothing at the path. */
  stat(path: string): { readonly ino: bigint; readonly mtimeNs: bigint } | undefined;
}

const readAsync = promisify(read);
const syncAsync = promisify(fdatasync);
const truncateAsync = promisify(ftruncate);

/** What only touches the page cache is done at once: a trip through the thread pool costs more. */
function diskFile(descriptor: number): DiskFile {
  return {
    size: async (): Promise<number> => fstatSync(descriptor).size,
    async read(position: number, length: number): Promise<Buffer> {
      const bytes = Buffer.allocUnsafe(length);
      let filled = 0;
      while (filled < length) {
        const { bytesRead } = await readAsync(
          descriptor,
          bytes,
          filled,
          length - filled,
          position + filled,
        );
        if (bytesRead === 0) break;
        filled += bytesRead;
      }
      return bytes.subarray(0, filled);
    },
    async write(position: number, bytes: Uint8Array): Promise<void> {
      // A nearly full disk takes a part, and reports the error only at the next call.
      for (let done = 0; done < bytes.length; ) {
        done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
      }
    },
    truncate: (size: number): Promise<void> => truncateAsync(descriptor, size),
    sync: (): Promise<void> => syncAsync(descriptor),
    close: async (): Promise<void> => closeSync(descriptor),
  };
}

/** A folder for its owner alone. */
export const PRIVATE_MODE = 0o700;
/** A folder that its group may read. The setgid bit gives that group to what is made in it. */
export const SHARED_MODE = 0o2750;

/** `PRIVATE_MODE` or `SHARED_MODE`, and undefined for any other folder. */
export function closedModeOf(dir: string): number | undefined {
  const { mode } = statSync(dir);
  if ((mode & 0o777) === PRIVATE_MODE) return PRIVATE_MODE;
  return (mode & 0o7777) === SHARED_MODE ? SHARED_MODE : undefined;
}

/**
 * Gives what was made in a private or a shared folder that folder's permissions. Elsewhere the
 * umask decides. The folder has kept others out meanwhile, and still does if this fails.
 */
export function inheritMode(path: string): void {
  try {
    const mode = closedModeOf(dirname(path));
    if (mode !== undefined) chmodSync(path, statSync(path).isDirectory() ? mode : mode & 0o666);
  } catch {
    // The path is another user's, or on a file system without permissions, such as FAT.
  }
}

async function makeDir(dir: string, mode?: number): Promise<string | undefined> {
  const above = mode === undefined ? undefined : await makeDir(dirname(dir));
  const first = await mkdir(dir, { recursive: true, mode });
  if (first === undefined || mode !== undefined) return above ?? first;
  const made: string[] = [];
  for (let path = resolve(dir); path.length >= resolve(first).length; path = dirname(path)) {
    made.unshift(path);
  }
  made.forEach(inheritMode);
  return first;
}

export const systemDisk: Disk = {
  async open(path, mode): Promise<DiskFile> {
    const descriptor = openSync(path, mode);
    if (mode === "w") inheritMode(path);
    return diskFile(descriptor);
  },
  list: (dir): Promise<string[]> => readdir(dir),
  makeDir,
  async syncDir(dir): Promise<void> {
    const handle = await open(dir, "r");
    await handle.sync().finally(() => handle.close());
  },
  rename,
  remove: (path): Promise<void> => rm(path, { force: true }),
  freeBytes(dir): number {
    // A folder that has been deleted is made anew, on the disk of the folder above it.
    if (!existsSync(dir) && dir !== dirname(dir)) return systemDisk.freeBytes(dirname(dir));
    const { bavail, bsize } = statfsSync(dir);
    return bavail * bsize;
  },
  stat: (path) => statSync(path, { bigint: true, throwIfNoEntry: false }),
};

export async function unlessMissing<Value>(work: Promise<Value>): Promise<Value | undefined> {
  try {
    return await work;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

export async function withFile<Value>(
  opening: Promise<DiskFile>,
  work: (file: DiskFile) => Promise<Value>,
): Promise<Value> {
  const file = await opening;
  try {
    return await work(file);
  } finally {
    await file.close();
  }
}

export function readIfPresent(disk: Disk, path: string): Promise<Buffer | undefined> {
  return unlessMissing(
    withFile(disk.open(path, "r"), async (file) => file.read(0, await file.size())),
  );
}

const HASHED_BYTES: number = 1024 * 1024;

/** In hexadecimal. */
export function sha256Of(disk: Disk, path: string): Promise<string> {
  return withFile(disk.open(path, "r"), async (file) => {
    const [hash, size] = [createHash("sha256"), await file.size()];
    for (let at = 0; at < size; at += HASHED_BYTES) hash.update(await file.read(at, HASHED_BYTES));
    return hash.digest("hex");
  });
}

/** A folder that was there already may lie in one that is shut, or on a read-only file system. */
const CANNOT_SYNC: readonly unknown[] = ["EACCES", "EPERM", "EINVAL", "EROFS", "ENOTSUP"];

/** The folders that this process has made durable since it last made a new one. */
const durableDirs = new WeakMap<Disk, Set<string>>();

/**
 * A folder survives a power cut only once every folder above it has been synced. That it is there
 * shows nothing: whoever made it may have been killed, or have failed, before that.
 */
export async function makeDirDurably(disk: Disk, dir: string, mode?: number): Promise<void> {
  const first = await disk.makeDir(dir, mode);
  const durable = (first === undefined && durableDirs.get(disk)) || new Set<string>();
  durableDirs.set(disk, durable);
  const synced: string[] = [];
  for (let path = dir; path !== dirname(path) && !durable.has(path); path = dirname(path)) {
    const isNew = first !== undefined && path.length >= first.length;
    await disk.syncDir(dirname(path)).catch((error) => {
      if (isNew || !CANNOT_SYNC.includes(codeOf(error))) throw error;
    });
    synced.push(path);
  }
  for (const path of synced) durable.add(path);
}

/** After a power cut the file is whole, or as it was before. A failure can leave `aside`. */
export async function replaceDurably(
  disk: Disk,
  path: string,
  content: string | Uint8Array,
  aside: string = `${path}.new`,
): Promise<void> {
  await withFile(disk.open(aside, "w"), async (file) => {
    await file.write(0, typeof content === "string" ? Buffer.from(content) : content);
    await file.sync();
  });
  await disk.rename(aside, path);
  await disk.syncDir(dirname(path));
}
