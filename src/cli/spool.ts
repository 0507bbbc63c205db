/** Prints a query's result so that a paused reader, such as `less`, keeps no snapshot open. */
import { randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { systemDisk } from "../storage/disk.js";
import { within } from "../support/deadline.js";
import { print } from "./output.js";

/** Once the output has blocked for this long in all, the rest goes through a temporary file. */
const BLOCKED_MS_MAX = 500;

/** The temporary file takes at most this, and at most this part of its disk's free space. */
const SPOOL_BYTES_MAX: number = 2 ** 30;
const SPOOL_SHARE: number = 1 / 8;

/** Output that has not moved for this long is paused, and not merely slow. */
const PAUSED_MS = 3000;
const PIECE_BYTES: number = 64 * 1024;

type Write = (text: string | Uint8Array) => Promise<void>;

/** Node writes to a terminal synchronously, so Ctrl-S would stop the whole process. */
function outputWriter(): Write {
  if (!process.stdout.isTTY) return print;
  const terminal = createWriteStream("", { fd: 1, autoClose: false }).on("error", () => {});
  return (text) =>
    new Promise((resolve, reject) => terminal.write(text, (e) => (e ? reject(e) : resolve())));
}

/** A file without a name, which goes when it is closed or the process ends. */
class Spool {
  /** The text that did not fit. Undefined when the file has all the rest. */
  overflow: string | undefined;
  #file: FileHandle | undefined;
  #bytes = 0;

  async fill(texts: Iterator<string>): Promise<void> {
    let bytesMax: number | undefined;
    for (let next = texts.next(); !next.done; next = texts.next()) {
      const bytes = Buffer.from(next.value);
      try {
        bytesMax ??= Math.min(SPOOL_BYTES_MAX, systemDisk.freeBytes(tmpdir()) * SPOOL_SHARE);
        if (this.#bytes + bytes.length <= bytesMax) {
          await (await this.#open()).appendFile(bytes);
          this.#bytes += bytes.length;
          continue;
        }
      } catch {
        // A folder that is missing, read-only or full is a spool without room.
      }
      this.overflow = next.value;
      return;
    }
  }

  async *pieces(): AsyncGenerator<string | Uint8Array> {
    if (this.#file && this.#bytes > 0) {
      yield* this.#file.createReadStream({ start: 0, end: this.#bytes - 1, autoClose: false });
    }
    if (this.overflow !== undefined) yield this.overflow;
  }

  async close(): Promise<void> {
    await this.#file?.close();
  }

  async #open(): Promise<FileHandle> {
    if (this.#file) return this.#file;
    const path = join(tmpdir(), `dc-engine-query-${randomUUID()}`);
    this.#file = await open(path, "ax+", 0o600);
    await unlink(path);
    return this.#file;
  }
}

/**
 * `texts` holds a snapshot until it ends. If the rest fits no spool, the output is paused and the
 * WAL grows meanwhile, it is ended early: this then prints what was read, and throws.
 */
export async function printSpooled(
  texts: Generator<string>,
  walBytes: () => number,
): Promise<void> {
  const output = outputWriter();
  // In small pieces, so that each shows that a slow reader is still reading.
  const write: Write = async (text) => {
    const bytes = typeof text === "string" ? Buffer.from(text) : text;
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
      await output(bytes.subarray(at, at + PIECE_BYTES));
      writes++;
    }
  };
  let writes = 0;
  let isCut = false;
  const awaitOutput = async (writing: Promise<void>, isHolding: boolean): Promise<void> => {
    let [writesBefore, walBefore] = [writes, walBytes()];
    const check = setInterval(() => {
      if (isHolding && writes === writesBefore && walBytes() > walBefore) {
        isCut = true;
        texts.return(undefined);
      }
      [writesBefore, walBefore] = [writes, walBytes()];
    }, PAUSED_MS);
    await writing.finally(() => clearInterval(check));
  };
  let blockedMs = 0;
  for (let next = texts.next(); !next.done; next = texts.next()) {
    const beganMs = performance.now();
    const writing = write(next.value);
    const deadline = AbortSignal.timeout(Math.max(0, Math.ceil(BLOCKED_MS_MAX - blockedMs)));
    const isWritten = await within(
      deadline,
      writing.then(() => true),
    );
    blockedMs += performance.now() - beganMs;
    if (isWritten) continue;
    const spool = new Spool();
    try {
      await spool.fill(texts);
      const isHolding = spool.overflow !== undefined;
      await awaitOutput(writing, isHolding);
      for await (const piece of spool.pieces()) await awaitOutput(write(piece), isHolding);
    } finally {
      await spool.close();
    }
  }
  if (isCut) {
    throw new Error(
      `the result is incomplete: its reader paused, the rest did not fit into ${tmpdir()}, and ` +
        "the engine needed the store; select fewer rows, or redirect the output to a file",
    );
  }
}
