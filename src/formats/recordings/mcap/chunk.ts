/** Reads the messages of one chunk, or of a run of records outside chunks. */
import { crc32 } from "node:zlib";
import { dataViewOf } from "../../../support/bytes.js";
import { type InputFile, withoutTrailingZeros } from "../input-file.js";
import { DamageError, damageOf, type Report, type Span, type StoredMessage } from "../recording.js";
import type { Catalog } from "./catalog.js";
import { decompress, decompressStart } from "./compression.js";
import {
  CHUNK_BYTES_MAX,
  endsInUnwritten,
  Fields,
  FRAME_BYTES,
  MESSAGE_HEAD_BYTES,
  Opcode,
  readLength,
  recordLength,
} from "./records.js";

/** Each message read takes some 250 bytes besides its payload. */
export const CHUNK_MESSAGES_MAX = 1_000_000;

/** Enough for the fields before a chunk's data. */
export const CHUNK_HEAD_BYTES = 80;

export interface Extent {
  /** `torn` is a chunk whose end was never written. */
  readonly kind: "chunk" | "torn" | "loose";
  readonly offset: number;
  readonly length: number;
  /** The bytes of its records once they are decompressed. */
  readonly size: number;
  readonly firstSerial: number;
}

export interface McapSpan extends Span, Extent {}

export interface ChunkHead {
  readonly size: number;
  readonly crc: number;
  readonly compression: string;
  readonly dataOffset: number;
  readonly dataLength: number;
}

/** The fields of what may be a chunk, whatever its opcode and length say. */
export function parseChunkHead(bytes: Buffer): ChunkHead | undefined {
  const nameOffset = FRAME_BYTES + 32;
  if (bytes.length < nameOffset) return undefined;
  const dataOffset = nameOffset + bytes.readUInt32LE(nameOffset - 4) + 8;
  if (dataOffset > Math.min(bytes.length, CHUNK_HEAD_BYTES)) return undefined;
  const fields = new Fields(bytes).skip(16);
  const [size, crc, compression] = [fields.length(), fields.u32(), fields.text()];
  return { size, crc, compression, dataOffset, dataLength: readLength(bytes, dataOffset - 8) };
}

/**
 * The serials that are reserved for a chunk: as many as the messages that could fit. So a message's
 * serial follows from the index alone, and is the same when an earlier chunk is skipped or damaged.
 */
export function serialsFor(size: number): number {
  return Math.floor(Math.min(size, CHUNK_BYTES_MAX) / MESSAGE_HEAD_BYTES);
}

export function describeExtent({ kind, offset }: Extent): string {
  return `the ${kind === "loose" ? "records" : "chunk"} at offset ${offset}`;
}

async function chunkRecords(file: InputFile, extent: Extent): Promise<Buffer> {
  const head = parseChunkHead(await file.read(extent.offset, CHUNK_HEAD_BYTES));
  if (!head) throw new DamageError("its header is damaged");
  const { compression, crc, dataOffset } = head;
  const dataLength = Math.min(head.dataLength, extent.length - dataOffset);
  if (Math.max(extent.size, dataLength) > CHUNK_BYTES_MAX) {
    throw new DamageError(`it is larger than the limit of ${CHUNK_BYTES_MAX >> 20} MiB`);
  }
  const data = await file.read(extent.offset + dataOffset, dataLength);
  if (extent.kind === "torn") {
    const isCutCleanly = compression === "" && dataLength < head.dataLength;
    const written = isCutCleanly ? data : withoutTrailingZeros(data);
    return decompressStart(compression, written, extent.size);
  }
  const records = await decompress(compression, data, extent.size);
  if (crc !== 0 && crc32(records) !== crc) throw new DamageError("its checksum is wrong");
  return records;
}

function collect(bytes: Buffer, first: number, into: StoredMessage[], catalog?: Catalog): void {
  const view = dataViewOf(bytes);
  for (let at = 0, end = 0; at < bytes.length; at = end) {
    end = at + recordLength(bytes, at);
    const isMessage = bytes[at] === Opcode.message;
    const isShort = isMessage && end < at + MESSAGE_HEAD_BYTES;
    if (bytes[at] === 0 || end > bytes.length || isShort || endsInUnwritten(bytes, end)) {
      throw new DamageError(`its records break off at byte ${at}`);
    }
    if (!isMessage) {
      catalog?.add(bytes.subarray(at, end));
      continue;
    }
    if (into.length === CHUNK_MESSAGES_MAX) {
      throw new DamageError(`it holds more than the limit of ${CHUNK_MESSAGES_MAX} messages`);
    }
    const payloadOffset = at + MESSAGE_HEAD_BYTES;
    into.push({
      channelId: view.getUint16(at + 9, true),
      sequence: view.getUint32(at + 11, true),
      time: view.getBigUint64(at + 15, true),
      publishTime: view.getBigUint64(at + 23, true),
      serial: first + into.length,
      payload: new Uint8Array(bytes.buffer, bytes.byteOffset + payloadOffset, end - payloadOffset),
    });
  }
}

/** The intact messages. Definitions on the way go into the catalog, if one is given. */
export async function readExtent(
  file: InputFile,
  extent: Extent,
  report: Report,
  catalog?: Catalog,
): Promise<StoredMessage[]> {
  const messages: StoredMessage[] = [];
  try {
    const records =
      extent.kind === "loose"
        ? await file.read(extent.offset, extent.length)
        : await chunkRecords(file, extent);
    collect(records, extent.firstSerial, messages, catalog);
  } catch (error) {
    const cause = damageOf(error);
    // A torn chunk is expected to break off, and the scan has reported the cut.
    if (extent.kind !== "torn") report(`${describeExtent(extent)} cannot be read: ${cause}`);
  }
  return messages;
}
