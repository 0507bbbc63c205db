/** The frames of Fluent Forward v1: `[tag, time, record, option]` and `[tag, entries, option]`. */
import { gunzipSync, gzipSync } from "node:zlib";
import { MsgpackCursor, Packer } from "../../formats/msgpack/index.js";
import { type ScanLimits, Scanner } from "../../formats/msgpack/scanner.js";
import { RECORD_BYTES_MAX } from "../../record/record.js";
import { codeOf, messageOf } from "../../support/errors.js";
import { FRAME_DEPTH_MAX } from "./splitter.js";

interface FrameOptions {
  /** The id to acknowledge, as it was encoded. */
  chunk?: Uint8Array;
  compressed?: unknown;
  /** Fluent Bit's: 0 for logs, 1 for metrics and 2 for traces. */
  signal?: unknown;
  /** Fluent Bit's, in Message mode. */
  metadata?: Uint8Array;
  /** Ours: see `extension.ts`. */
  dc?: unknown;
}

export interface Frame extends FrameOptions {
  readonly tag: string;
  /** Whole values: entries one after another, or in Message mode a time and a record. */
  readonly entries: Buffer;
  /** Where in `entries` each value ends. Empty for the body that a dc-engine packs. */
  readonly ends: readonly number[];
  readonly isMessage: boolean;
}

type Compression = "none" | "gzip";

const ENTRY_LIMITS: ScanLimits = { bytes: RECORD_BYTES_MAX, depth: FRAME_DEPTH_MAX - 2 };

/** The frames of other senders wait behind a frame, however small its entries are. */
const ENTRIES_MAX = 1_000_000;
const TOO_MANY: string = `it has more than ${ENTRIES_MAX} entries`;

const NOTHING: Buffer = Buffer.alloc(0);

const ACK_HEAD = Buffer.from("\x81\xa3ack", "latin1");

/** Reads every gzip member, and gives up as soon as the limit is passed. */
function inflate(bytes: Buffer, compressed: unknown, bytesMax: number): Buffer {
  if (compressed === undefined || compressed === null || compressed === "text") return bytes;
  if (compressed !== "gzip") throw new Error("its compression is not gzip");
  try {
    return gunzipSync(bytes, { maxOutputLength: bytesMax, chunkSize: 64 * 1024 });
  } catch (error) {
    const isBomb = codeOf(error) === "ERR_BUFFER_TOO_LARGE";
    throw new Error(
      isBomb ? `it inflates past ${bytesMax} bytes` : `its gzip is damaged: ${messageOf(error)}`,
    );
  }
}

export function checkWhole(entries: Buffer): void {
  const scanner = new Scanner();
  for (let at = 0, count = 1; at < entries.length; count++) {
    at = scanner.scan(entries, at, ENTRY_LIMITS);
    if (at < 0) throw new Error("its last entry is cut short");
    if (count > ENTRIES_MAX) throw new Error(TOO_MANY);
  }
}

/** Steps over `count` entries, or all that are left. Mere garbage must not pass for bad Records. */
function entryEnds(cursor: MsgpackCursor, count?: number): number[] {
  const start = cursor.at;
  const ends: number[] = [];
  for (let index = 0; count === undefined ? !cursor.done : index < count; index++) {
    if (index === ENTRIES_MAX) throw new Error(TOO_MANY);
    if (cursor.kind !== "array" || cursor.enter("array") !== 2) {
      throw new Error(`its entry ${index + 1} is not [time, record]`);
    }
    cursor.skip(2);
    ends.push(cursor.at - start);
  }
  return ends;
}

function readOptions(cursor: MsgpackCursor): FrameOptions {
  const options: FrameOptions = {};
  const count = cursor.done || cursor.kind === "nil" ? 0 : cursor.enter("map");
  for (let left = count; left > 0; left--) {
    const key = cursor.kind === "bytes" ? cursor.text() : cursor.skip();
    if (key === "chunk" && cursor.kind !== "nil") options.chunk = cursor.raw();
    else if (key === "compressed" && cursor.kind === "bytes") options.compressed = cursor.text();
    else if (key === "fluent_signal" && cursor.kind === "number") options.signal = cursor.value();
    else if (key === "metadata") options.metadata = cursor.raw();
    else if (key === "dc") options.dc = cursor.value();
    else cursor.skip();
  }
  return options;
}

/**
 * Takes one whole value, as `Splitter` gives it. Throws when that is no frame.
 * What a dc-engine packs is not entries, and `BodyReader` checks it.
 */
export function readFrame(bytes: Buffer, inflatedMax: number, isPeer: boolean = false): Frame {
  const cursor = new MsgpackCursor(bytes);
  const length = cursor.kind === "array" ? cursor.enter("array") : 0;
  if (length < 2 || length > 4 || cursor.kind !== "bytes") {
    throw new Error("it is not an array of two to four values that starts with a Tag");
  }
  const tag = cursor.text();
  if (cursor.kind === "bytes") {
    const packed = cursor.bytes();
    const options = readOptions(cursor);
    const entries = inflate(packed, options.compressed, inflatedMax);
    // Metrics and traces have formats of their own, and are never read.
    if (options.signal) return { tag, entries: NOTHING, ends: [], isMessage: false, ...options };
    checkWhole(entries);
    const ends = isPeer ? [] : entryEnds(new MsgpackCursor(entries));
    return { tag, entries, ends, isMessage: false, ...options };
  }
  const isMessage = (cursor.kind as string) !== "array";
  if (isMessage && length < 3) throw new Error("it has a time and no record");
  const count = isMessage ? 0 : cursor.enter("array");
  const start = cursor.at;
  if (isMessage) cursor.skip(2);
  const ends = isMessage ? [cursor.at - start] : entryEnds(cursor, count);
  const entries = bytes.subarray(start, cursor.at);
  return { tag, entries, ends, isMessage, ...readOptions(cursor) };
}

export interface Outgoing {
  readonly tag: string;
  /** A list goes in Forward mode, unless it is compressed. Bytes go packed. */
  readonly entries: readonly Uint8Array[] | Buffer;
  readonly dc?: object;
}

export function writeFrame(
  { tag, entries, dc }: Outgoing,
  chunk: string,
  compression: Compression = "none",
): Buffer {
  const isPacked = entries instanceof Uint8Array;
  const compressed = compression === "gzip" ? compression : undefined;
  const packer = new Packer();
  packer.arrayOf(3);
  packer.value(tag);
  if (compressed) packer.value(gzipSync(isPacked ? entries : Buffer.concat(entries)));
  else if (isPacked) packer.value(entries);
  else {
    packer.arrayOf(entries.length);
    for (const entry of entries) packer.raw(entry);
  }
  packer.value({ chunk, size: isPacked ? undefined : entries.length, compressed, dc });
  return packer.copy();
}

/** `{"ack": chunk}` for each. */
export function writeAcks(chunks: readonly Uint8Array[]): Buffer {
  const packer = new Packer();
  for (const chunk of chunks) {
    packer.raw(ACK_HEAD);
    packer.raw(chunk);
  }
  return packer.copy();
}
