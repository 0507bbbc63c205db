import type { BigIntStats } from "node:fs";
import { type FileHandle, open, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { makeDirDurably, systemDisk, unlessMissing } from "../../../storage/disk.js";

export const NEWLINE = 0x0a;

export function statIfAny(path: string): Promise<BigIntStats | undefined> {
  return unlessMissing(stat(path, { bigint: true }));
}

export interface FileEnd {
  readonly inode: string;
  readonly size: number;
  /** Milliseconds since 1970, or 0 where the file system does not tell. */
  readonly bornMs: number;
}

/** Appends to whichever file has the path, also after logrotate has moved or emptied it. */
export class LiveFile {
  readonly #path: string;
  #handle: FileHandle | undefined;
  #inode: bigint | undefined;
  /** The size after our last append, where a line is known to end. */
  #size = 0;

  constructor(path: string) {
    this.#path = path;
  }

  /** Opens or makes the file that has the path now, unless that is open already. */
  async open(): Promise<BigIntStats> {
    const stats = await statIfAny(this.#path);
    if (stats && !stats.isFile()) {
      throw new Error(
        `${this.#path} is not a regular file; for standard output, use kind: console`,
      );
    }
    return stats && stats.ino === this.#inode ? stats : this.#reopen();
  }

  /** Says where the next line will start, after ending a line that someone left unfinished. */
  async end(): Promise<FileEnd> {
    const stats = await this.open();
    const size = Number(stats.size);
    const isUnfinished =
      size > 0 && size !== this.#size && (await this.#byteAt(size - 1)) !== NEWLINE;
    this.#size = size;
    if (isUnfinished) await this.append(Buffer.of(NEWLINE));
    return { inode: String(stats.ino), size: this.#size, bornMs: Number(stats.birthtimeMs) };
  }

  /** Follows `end`, and resolves once the bytes are durable. */
  async append(bytes: Uint8Array): Promise<void> {
    const handle = this.#opened();
    // One call, where `appendFile` makes several, so that another writer cannot split a line.
    for (let done = 0; done < bytes.length; ) {
      done += (await handle.write(bytes, done)).bytesWritten;
    }
    await handle.datasync();
    this.#size += bytes.length;
  }

  async close(): Promise<void> {
    const handle = this.#handle;
    this.#handle = undefined;
    this.#inode = undefined;
    this.#size = 0;
    await handle?.close();
  }

  async #reopen(): Promise<BigIntStats> {
    await this.close();
    await makeDirDurably(systemDisk, dirname(this.#path));
    this.#handle = await open(this.#path, "a+");
    await systemDisk.syncDir(dirname(this.#path));
    const stats = await this.#handle.stat({ bigint: true });
    this.#inode = stats.ino;
    return stats;
  }

  async #byteAt(position: number): Promise<number | undefined> {
    return (await this.#opened().read(Buffer.alloc(1), 0, 1, position)).buffer[0];
  }

  #opened(): FileHandle {
    if (!this.#handle) throw new Error(`${this.#path} is not open`);
    return this.#handle;
  }
}
