import { createHash, type Hash } from "node:crypto";
import { type FileHandle, open } from "node:fs/promises";

/** Small reads are served from a window of this size. */
const WINDOW_BYTES: number = 64 * 1024;

const MIB: number = 1024 * 1024;
const FINGERPRINT_WINDOWS = 64;

/** A file that is only read, up to the size that it had when it was found. */
export class InputFile {
  readonly path: string;
  readonly size: number;
  /** Once this signal aborts, reads throw its reason, which ends a long scan. */
  signal: AbortSignal | undefined;
  #handle: FileHandle | undefined;
  #window: Buffer = Buffer.alloc(0);
  #windowOffset = 0;

  constructor(path: string, size: number) {
    this.path = path;
    this.size = size;
  }

  /** Gives fewer bytes only at the end of the file. They are never written again. */
  async read(offset: number, length: number): Promise<Buffer> {
    const end = Math.min(offset + length, this.size);
    if (end <= offset) return Buffer.alloc(0);
    if (end - offset > WINDOW_BYTES) return this.#readExactly(offset, end - offset);
    if (offset < this.#windowOffset || end > this.#windowOffset + this.#window.length) {
      this.#window = await this.#readExactly(offset, Math.min(WINDOW_BYTES, this.size - offset));
      this.#windowOffset = offset;
    }
    return this.#window.subarray(offset - this.#windowOffset, end - this.#windowOffset);
  }

  async *pieces(start: number, end: number): AsyncGenerator<Buffer> {
    for (let at = start; at < end; at += MIB) yield await this.read(at, Math.min(MIB, end - at));
  }

  /** Where the zeros at the end begin. A power cut leaves them where data was still to be written. */
  async zerosStart(): Promise<number> {
    for (let end = this.size; end > 0; end -= WINDOW_BYTES) {
      const start = Math.max(0, end - WINDOW_BYTES);
      const { length } = withoutTrailingZeros(await this.read(start, end - start));
      if (length > 0) return start + length;
    }
    return 0;
  }

  /** The next `read` opens the file again. */
  async close(): Promise<void> {
    const handle = this.#handle;
    this.#handle = undefined;
    this.#window = Buffer.alloc(0);
    if (handle) await this.release(handle);
  }

  protected acquire(): Promise<FileHandle> {
    return open(this.path, "r");
  }

  protected release(handle: FileHandle): Promise<void> {
    return handle.close();
  }

  async #readExactly(offset: number, length: number): Promise<Buffer> {
    this.signal?.throwIfAborted();
    this.#handle ??= await this.acquire();
    const bytes = Buffer.allocUnsafeSlow(length);
    for (let filled = 0; filled < length; ) {
      const { bytesRead } = await this.#handle.read(
        bytes,
        filled,
        length - filled,
        offset + filled,
      );
      if (bytesRead === 0) throw new Error(`${this.path} became shorter while it was being read`);
      filled += bytesRead;
    }
    return bytes;
  }
}

export function withoutTrailingZeros(bytes: Buffer): Buffer {
  let end = bytes.length;
  while (end > 0 && bytes[end - 1] === 0) end--;
  return bytes.subarray(0, end);
}

async function hashContent(hash: Hash, file: InputFile, size: number): Promise<void> {
  hash.update(`${size}\n`);
  if (size <= FINGERPRINT_WINDOWS * MIB) {
    for await (const piece of file.pieces(0, size)) hash.update(piece);
    return;
  }
  for (let window = 0; window < FINGERPRINT_WINDOWS; window++) {
    const offset = Math.floor((window * (size - MIB)) / (FINGERPRINT_WINDOWS - 1));
    hash.update(await file.read(offset, MIB));
  }
}

/** The fingerprint that the file's first `size` bytes have. Stored ids hold it: never change it. */
export async function fingerprintOf(
  file: InputFile,
  size: number,
  journal?: InputFile,
): Promise<string> {
  const hash = createHash("sha256");
  await hashContent(hash, file, size);
  if (journal) await hashContent(hash, journal, journal.size);
  return hash.digest("hex").slice(0, 16);
}
