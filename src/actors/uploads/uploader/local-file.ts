import { createHash } from "node:crypto";
import { type BigIntStats, constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { extname } from "node:path";
import type { Span } from "../../../protocols/s3/objects.js";
import type { Throttle } from "../../../support/throttle.js";
import { fingerprintOf, refusalFor, versionOf } from "../roots.js";

const PIECE_BYTES: number = 256 * 1024;

/**
 * A socket pauses its source after each piece, so at most two pieces are unsent. A few buffers are
 * reused, since a gigabyte of new buffers would make the process grow.
 */
const RING_LENGTH = 4;

/** Under `max_rate` a piece goes in this many slices a second, so that no request goes silent. */
const SLICES_PER_SECOND = 20;

const spareRings: Buffer[][] = [];

export class FileChanged extends Error {
  constructor(path: string) {
    super(`${path} is still changing, and is sent once it is quiet`);
  }
}

/** Limits the rate of a transfer, and counts its bytes. */
export interface Meter {
  readonly throttle: Throttle;
  sent(bytes: number): void;
}

/** A File that has passed `locate`, read in pieces so that its size costs no memory. */
export class LocalFile {
  readonly size: number;
  readonly fingerprint: string;
  readonly version: string;
  readonly #path: string;
  readonly #handle: FileHandle;

  private constructor(path: string, stats: BigIntStats, handle: FileHandle) {
    this.size = Number(stats.size);
    this.fingerprint = fingerprintOf(stats);
    this.version = versionOf(stats);
    this.#path = path;
    this.#handle = handle;
  }

  /** Throws `FileChanged` unless the path is the file that `stats` describe, and is not a link. */
  static async open(path: string, stats: BigIntStats): Promise<LocalFile> {
    const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
    const handle = await open(path, flags).catch((error) => Promise.reject(refusalFor(error)));
    const file = new LocalFile(path, stats, handle);
    try {
      await file.assertUnchanged();
      return file;
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  async assertUnchanged(): Promise<void> {
    const now = await this.#handle.stat({ bigint: true });
    // When a new File takes the name, the open File gets a new ctime but can still be read whole.
    const isUnlinked = now.nlink === 0n && versionOf(now) === this.version;
    if (fingerprintOf(now) !== this.fingerprint && !isUnlinked) throw new FileChanged(this.#path);
  }

  /** The hash of the whole File, in hex. */
  async hash(algorithm: "md5" | "sha256", signal: AbortSignal): Promise<string> {
    return (await this.#digest(algorithm, 0, this.size, signal)).toString("hex");
  }

  /** Hashes a range. The range is read again when it is sent, from the page cache. */
  async span(start: number, length: number, meter: Meter, signal: AbortSignal): Promise<Span> {
    const md5 = await this.#digest("md5", start, length, signal);
    const pieces = (stop: AbortSignal): AsyncIterable<Buffer> =>
      this.#metered(this.#pieces(start, length, false), meter, stop);
    return { length, md5, pieces };
  }

  close(): Promise<void> {
    return this.#handle.close();
  }

  async #digest(
    algorithm: string,
    start: number,
    length: number,
    signal: AbortSignal,
  ): Promise<Buffer> {
    const hash = createHash(algorithm);
    for await (const piece of this.#pieces(start, length, true)) {
      signal.throwIfAborted();
      hash.update(piece);
    }
    return hash.digest();
  }

  async *#metered(
    pieces: AsyncIterable<Buffer>,
    { throttle, sent }: Meter,
    signal: AbortSignal,
  ): AsyncGenerator<Buffer> {
    const sliceBytes = Math.ceil(throttle.bytesPerSecond / SLICES_PER_SECOND);
    for await (const piece of pieces) {
      for (let at = 0; at < piece.length; at += sliceBytes) {
        // Slices can pile up in the socket, so they are copied out of the ring.
        const isWhole = piece.length <= sliceBytes;
        const part = isWhole ? piece : Buffer.from(piece.subarray(at, at + sliceBytes));
        await throttle.pay(part.length, signal);
        sent(part.length);
        yield part;
      }
    }
  }

  /** `isUsedAtOnce` says that nothing holds a piece once the next is asked for. */
  async *#pieces(start: number, length: number, isUsedAtOnce: boolean): AsyncGenerator<Buffer> {
    const ring = spareRings.pop() ?? [];
    const count = Math.ceil(length / PIECE_BYTES);
    try {
      for (let index = 0; index < count; index++) {
        const bytes = Math.min(PIECE_BYTES, length - index * PIECE_BYTES);
        const slot = isUsedAtOnce ? 0 : index % RING_LENGTH;
        // The last pieces may still wait in the socket when the next range takes the ring.
        const outlives = !isUsedAtOnce && index >= count - 2;
        ring[slot] ??= Buffer.allocUnsafe(PIECE_BYTES);
        const piece = outlives ? Buffer.allocUnsafe(bytes) : ring[slot].subarray(0, bytes);
        await this.#fill(piece, start + index * PIECE_BYTES);
        // Otherwise the first half of a growing File could become an object, and take the key.
        if (!isUsedAtOnce && index === count - 1) await this.assertUnchanged();
        yield piece;
      }
    } finally {
      spareRings.push(ring);
    }
  }

  async #fill(piece: Buffer, position: number): Promise<void> {
    for (let at = 0; at < piece.length; ) {
      const { bytesRead } = await this.#handle.read(piece, at, piece.length - at, position + at);
      if (bytesRead === 0) throw new FileChanged(this.#path);
      at += bytesRead;
    }
  }
}

const TYPES = new Map(
  Object.entries({
    jpg: "image/jpeg",
    jpeg: "image/jpeg",
    png: "image/png",
    gif: "image/gif",
    webp: "image/webp",
    bmp: "image/bmp",
    tif: "image/tiff",
    tiff: "image/tiff",
    pgm: "image/x-portable-graymap",
    ppm: "image/x-portable-pixmap",
    mp4: "video/mp4",
    mkv: "video/x-matroska",
    webm: "video/webm",
    avi: "video/x-msvideo",
    yaml: "application/yaml",
    yml: "application/yaml",
    json: "application/json",
    txt: "text/plain",
    log: "text/plain",
    csv: "text/csv",
    wav: "audio/wav",
    pdf: "application/pdf",
    zip: "application/zip",
    gz: "application/gzip",
  }),
);

/** By the name's extension. The list has no type that a browser would run. */
export function contentTypeOf(name: string): string {
  return TYPES.get(extname(name).slice(1).toLowerCase()) ?? "application/octet-stream";
}
