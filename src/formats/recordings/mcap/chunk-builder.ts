/**
 * Builds the chunks of an MCAP file. The writer of `@mcap/core` cannot end a chunk on demand, which
 * a durable write needs, and it copies and checksums each byte twice, in JavaScript.
 */
import { crc32 } from "node:zlib";
import type { McapTypes } from "@mcap/core";
import { dataViewOf } from "../../../support/bytes.js";
import { loadZstd, sampleShrinks, WORTHWHILE_RATIO, ZSTD_LEVEL, type Zstd } from "../../zstd.js";
import { FRAME_BYTES, MESSAGE_HEAD_BYTES, Opcode } from "./records.js";

/** A chunk mixes topics, so its sample is of many slices. */
const SAMPLE_SLICES = 16;

/** A sample misses repeats that lie far apart, so one chunk in so many is tried whole. */
const CHUNKS_PER_TRIAL = 32;

/** A message's time and offset in a message index. */
export const INDEX_ENTRY_BYTES = 16;
export const INDEX_HEAD_BYTES: number = FRAME_BYTES + 6;

export interface BuiltChunk {
  /** The chunk and its message indexes. The bytes are reused for the next chunk. */
  readonly pieces: readonly Uint8Array[];
  readonly index: McapTypes.ChunkIndex;
  readonly counts: ReadonlyMap<number, number>;
}

function writeFrame(view: DataView, at: number, opcode: number, bodyBytes: number): void {
  view.setUint8(at, opcode);
  view.setUint32(at + 1, bodyBytes, true);
  view.setUint32(at + 5, 0, true);
}

export class ChunkBuilder {
  /** The bytes of the records so far. */
  length = 0;
  #records = Buffer.allocUnsafe(64 * 1024);
  #view = dataViewOf(this.#records);
  /** By channel: where each of its messages starts. */
  readonly #offsets = new Map<number, number[]>();
  #startTime = 0n;
  #endTime = 0n;
  /** How many chunks in a row were not worth compressing. */
  #plainChunks = 0;

  readonly #zstd: Zstd;

  private constructor(zstd: Zstd) {
    this.#zstd = zstd;
  }

  static async create(): Promise<ChunkBuilder> {
    return new ChunkBuilder(await loadZstd());
  }

  /** Takes a schema or channel record. A message must follow it. */
  addDefinition(record: Uint8Array): void {
    const at = this.#reserve(record.length);
    this.#records.set(record, at);
  }

  addMessage({ channelId, sequence, logTime, publishTime, data }: McapTypes.Message): void {
    const at = this.#reserve(MESSAGE_HEAD_BYTES + data.length);
    const view = this.#view;
    writeFrame(view, at, Opcode.message, this.length - at - FRAME_BYTES);
    view.setUint16(at + 9, channelId, true);
    view.setUint32(at + 11, sequence, true);
    view.setBigUint64(at + 15, logTime, true);
    view.setBigUint64(at + 23, publishTime, true);
    this.#records.set(data, at + MESSAGE_HEAD_BYTES);
    const isFirst = this.#offsets.size === 0;
    if (isFirst || logTime < this.#startTime) this.#startTime = logTime;
    if (isFirst || logTime > this.#endTime) this.#endTime = logTime;
    const offsets = this.#offsets.get(channelId);
    if (offsets) offsets.push(at);
    else this.#offsets.set(channelId, [at]);
  }

  /** Ends the chunk, which will start at `position` in the file, and begins the next one. */
  finish(position: number): BuiltChunk {
    const records = this.#records.subarray(0, this.length);
    const compressed = this.#compress(records);
    const [compression, data] = compressed ? ["zstd", compressed] : ["", records];
    const head = Buffer.allocUnsafe(FRAME_BYTES + 40 + compression.length);
    writeFrame(dataViewOf(head), 0, Opcode.chunk, head.length - FRAME_BYTES + data.length);
    let at = head.writeBigUInt64LE(this.#startTime, FRAME_BYTES);
    at = head.writeBigUInt64LE(this.#endTime, at);
    at = head.writeBigUInt64LE(BigInt(records.length), at);
    at = head.writeUInt32LE(crc32(records), at);
    at = head.writeUInt32LE(compression.length, at);
    head.writeBigUInt64LE(BigInt(data.length), at + head.write(compression, at));
    const chunkLength = head.length + data.length;
    const { indexes, messageIndexOffsets } = this.#messageIndexes(position + chunkLength);
    const index = {
      messageStartTime: this.#startTime,
      messageEndTime: this.#endTime,
      chunkStartOffset: BigInt(position),
      chunkLength: BigInt(chunkLength),
      messageIndexOffsets,
      messageIndexLength: BigInt(indexes.length),
      compression,
      compressedSize: BigInt(data.length),
      uncompressedSize: BigInt(records.length),
    };
    const counts = new Map(Array.from(this.#offsets, ([id, { length }]) => [id, length]));
    this.#offsets.clear();
    this.length = 0;
    return { pieces: [head, data, indexes], index, counts };
  }

  #reserve(bytes: number): number {
    const at = this.length;
    this.length += bytes;
    if (this.length > this.#records.length) {
      const larger = Buffer.allocUnsafe(Math.ceil(this.length * 1.25));
      this.#records.copy(larger, 0, 0, at);
      this.#records = larger;
      this.#view = dataViewOf(larger);
    }
    return at;
  }

  /** After a chunk that did not compress, such as one of JPEG images, a sample decides. */
  #compress(records: Buffer): Uint8Array | undefined {
    const zstd = this.#zstd;
    const isTried =
      this.#plainChunks % CHUNKS_PER_TRIAL === 0 || sampleShrinks(zstd, records, SAMPLE_SLICES);
    const compressed = isTried ? zstd.compress(records, ZSTD_LEVEL) : records;
    const isWorthwhile = compressed.length < records.length * WORTHWHILE_RATIO;
    this.#plainChunks = isWorthwhile ? 0 : this.#plainChunks + 1;
    return compressed.length < records.length ? compressed : undefined;
  }

  #messageIndexes(position: number): { indexes: Buffer; messageIndexOffsets: Map<number, bigint> } {
    let bytes = 0;
    for (const { length } of this.#offsets.values()) {
      bytes += INDEX_HEAD_BYTES + length * INDEX_ENTRY_BYTES;
    }
    const indexes = Buffer.alloc(bytes);
    const view = dataViewOf(indexes);
    const messageIndexOffsets = new Map<number, bigint>();
    let at = 0;
    for (const [id, offsets] of this.#offsets) {
      messageIndexOffsets.set(id, BigInt(position + at));
      const entryBytes = offsets.length * INDEX_ENTRY_BYTES;
      writeFrame(view, at, Opcode.messageIndex, INDEX_HEAD_BYTES - FRAME_BYTES + entryBytes);
      view.setUint16(at + 9, id, true);
      view.setUint32(at + 11, entryBytes, true);
      at += INDEX_HEAD_BYTES;
      for (const offset of offsets) {
        view.setBigUint64(at, this.#view.getBigUint64(offset + 15, true), true);
        view.setUint32(at + 8, offset, true);
        at += INDEX_ENTRY_BYTES;
      }
    }
    return { indexes, messageIndexOffsets };
  }
}
