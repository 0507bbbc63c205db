/** Reads the messages of one chunk of a ROS 1 bag. */
import { createRequire } from "node:module";
import { dataViewOf } from "../../../support/bytes.js";
import type { InputFile } from "../input-file.js";
import { CHUNK_MESSAGES_MAX } from "../mcap/chunk.js";
import { decompress, decompressStart } from "../mcap/compression.js";
import { CHUNK_BYTES_MAX } from "../mcap/records.js";
import { DamageError, damageOf, type Report, type Span, type StoredMessage } from "../recording.js";
import { type Connections, HeaderFields, Op, readHead, timeAt } from "./records.js";

/**
 * A chunk's serials start at its offset times this. So they are the same with and without an
 * index, and after damage. Writers follow a chunk with 12 bytes of index for each of its messages.
 */
export const SERIALS_PER_BYTE = 16;

export interface Chunk {
  readonly offset: number;
  /** Up to the next chunk, or to the end of what was written. */
  readonly length: number;
  /** The chunk's end was never written. */
  readonly isTorn: boolean;
}

export interface BagSpan extends Span, Chunk {}

interface Bzip2 {
  decompress(data: Uint8Array, size: number): Uint8Array;
}

let bzip2: Promise<Bzip2> | undefined;

/** The package adds handlers that end the process, which are not a library's to add. */
function loadBzip2(): Promise<Bzip2> {
  const emitter: NodeJS.EventEmitter = process;
  const events = ["uncaughtException", "unhandledRejection"];
  const before = events.flatMap((event) => emitter.listeners(event));
  const loading = createRequire(import.meta.url)("@foxglove/wasm-bz2").init();
  for (const event of events) {
    for (const added of emitter.listeners(event).filter((one) => !before.includes(one))) {
      emitter.off(event, added as () => void);
    }
  }
  return loading;
}

async function decompressBz2(data: Buffer, size: number): Promise<Buffer> {
  bzip2 ??= loadBzip2();
  const library = await bzip2;
  try {
    const { buffer, byteOffset, length } = library.decompress(data, size);
    return Buffer.from(buffer, byteOffset, length);
  } catch {
    throw new DamageError("its bz2 data does not decompress");
  }
}

async function chunkRecords(file: InputFile, { offset, length, isTorn }: Chunk): Promise<Buffer> {
  const { op, fields, dataOffset, end } = await readHead(file, offset);
  if (op !== Op.chunk) throw new DamageError("its header is damaged");
  const compression = fields.text("compression") ?? "";
  const size = fields.number("size", 4);
  const dataLength = (isTorn ? offset + length : Math.min(end, offset + length)) - dataOffset;
  if (!isTorn && Math.max(size, dataLength) > CHUNK_BYTES_MAX) {
    throw new DamageError(`it is larger than the limit of ${CHUNK_BYTES_MAX >> 20} MiB`);
  }
  const data = await file.read(dataOffset, Math.min(dataLength, CHUNK_BYTES_MAX));
  const sizeMax = Math.min(size || CHUNK_BYTES_MAX, CHUNK_BYTES_MAX);
  if (compression === "none") return isTorn ? data : decompress("", data, size);
  if (compression === "bz2") return size === 0 ? Buffer.alloc(0) : decompressBz2(data, sizeMax);
  if (compression !== "lz4") {
    throw new DamageError(
      `its compression, ${JSON.stringify(compression.slice(0, 80))}, is not bz2 or lz4`,
    );
  }
  return isTorn ? decompressStart(compression, data, sizeMax) : decompress(compression, data, size);
}

/** The starts of `op=`, `conn=` and `time=` with a value of 2, as little-endian words. */
const OP_MESSAGE: number = Buffer.from("op=\x02").readUInt32LE();
const CONN: number = Buffer.from("conn").readUInt32LE();
const TIME: number = Buffer.from("time").readUInt32LE();

/** Reads a message's header in place, since making `HeaderFields` would take most of the time. */
function collect(
  bytes: Buffer,
  chunk: Chunk,
  into: StoredMessage[],
  connections?: Connections,
): void {
  const view = dataViewOf(bytes);
  const countMax = Math.min(
    CHUNK_MESSAGES_MAX,
    chunk.isTorn ? Infinity : chunk.length * SERIALS_PER_BYTE,
  );
  for (let at = 0, end = 0; at < bytes.length; at = end) {
    const headerEnd = at + 4 > bytes.length ? Infinity : at + 4 + view.getUint32(at, true);
    end = headerEnd + 4 > bytes.length ? Infinity : headerEnd + 4 + view.getUint32(headerEnd, true);
    if (end > bytes.length) throw new DamageError(`its records break off at byte ${at}`);
    let [isMessage, connAt, timeOffset] = [false, 0, 0];
    for (let field = at + 4, size = 0; field + 8 <= headerEnd; field += 4 + size) {
      size = view.getUint32(field, true);
      const name = field + 4 + size > headerEnd ? 0 : view.getUint32(field + 4, true);
      if (name === OP_MESSAGE && size === 4) isMessage = true;
      else if (name === CONN && size === 9) connAt = field + 9;
      else if (name === TIME && size === 13) timeOffset = field + 9;
    }
    if (!isMessage || connAt === 0 || timeOffset === 0) {
      const header = new HeaderFields(bytes.subarray(at + 4, headerEnd));
      if (header.number("op", 1) !== Op.connection)
        throw new DamageError(`its record at byte ${at} is damaged`);
      connections?.add(header, bytes.subarray(headerEnd + 4, end));
      continue;
    }
    if (into.length === countMax)
      throw new DamageError(`it holds more than the limit of ${countMax} messages`);
    const time = timeAt(bytes, timeOffset);
    into.push({
      channelId: view.getUint32(connAt, true),
      sequence: 0,
      time,
      publishTime: time,
      serial: chunk.offset * SERIALS_PER_BYTE + into.length,
      payload: new Uint8Array(bytes.buffer, bytes.byteOffset + headerEnd + 4, end - headerEnd - 4),
    });
  }
}

export function describeChunk({ offset }: Chunk): string {
  return `the chunk at offset ${offset}`;
}

/** The intact messages. Connections on the way are added, if `connections` is given. */
export async function readChunk(
  file: InputFile,
  chunk: Chunk,
  report: Report,
  connections?: Connections,
): Promise<StoredMessage[]> {
  const messages: StoredMessage[] = [];
  try {
    collect(await chunkRecords(file, chunk), chunk, messages, connections);
  } catch (error) {
    const cause = damageOf(error);
    // A torn chunk is expected to break off, and the scan has reported the cut.
    if (!chunk.isTorn) report(`${describeChunk(chunk)} cannot be read: ${cause}`);
  }
  return messages;
}
