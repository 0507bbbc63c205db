import {
  closeSync,
  fdatasync,
  fstatSync,
  ftruncate,
  openSync,
  read,
  statfsSync,
  writeSync,
} from "node:fs";
import { mkdir, open, readdir, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "../record/errors.js";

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
  /** Makes the missing folders, and returns the first of them. */
  makeDir(dir: string): Promise<string | undefined>;
  syncDir(dir: string): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  remove(path: string): Promise<void>;
  freeBytes(dir: string): number;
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

export const systemDisk: Disk = {
  open: async (path, mode): Promise<DiskFile> => diskFile(openSync(path, mode)),
  list: (dir): Promise<string[]> => readdir(dir),
  makeDir: (dir): Promise<string | undefined> => mkdir(dir, { recursive: true }),
  async syncDir(dir): Promise<void> {
    const handle = await open(dir, "r");
    await handle.sync().finally(() => handle.close());
  },
  rename,
  remove: (path): Promise<void> => rm(path, { force: true }),
  freeBytes(dir): number {
    const { bavail, bsize } = statfsSync(dir);
    return bavail * bsize;
  },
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

/** A folder survives a power cut only once its parent has been synced. */
export async function makeDirDurably(disk: Disk, dir: string): Promise<void> {
  const first = await disk.makeDir(dir);
  // One that is there may be from a process that was killed before this; its parent may be shut.
  if (first === undefined) {
    return disk.syncDir(dirname(dir)).catch((error) => {
      if (codeOf(error) !== "EACCES") throw error;
    });
  }
  for (let made = dir; made.length >= first.length; made = dirname(made)) {
    await disk.syncDir(dirname(made));
  }
}

/** After a power cut the file is whole, or as it was before. */
export async function replaceDurably(
  disk: Disk,
  path: string,
  content: string | Buffer,
): Promise<void> {
  await withFile(disk.open(`${path}.new`, "w"), async (file) => {
    await file.write(0, Buffer.from(content));
    await file.sync();
  });
  await disk.rename(`${path}.new`, path);
  await disk.syncDir(dirname(path));
}
