/** Reads Kafka's record batches, format 2. kafkajs takes many times as long, and knows only gzip. */

import { createRequire } from "node:module";
import { gunzipSync } from "node:zlib";
import { decodeLz4Start } from "../../formats/recordings/mcap/cut-frames.js";
import { decompressZstd } from "../../formats/zstd.js";
import { RECORD_BYTES_MAX } from "../../record/record.js";
import { dataViewOf } from "../../support/bytes.js";
import { messageOf } from "../../support/errors.js";
import { KafkaCursor } from "./cursor.js";

/** CRC-32C, which Node does not have. Eight tables take eight bytes a step. */
const TABLES = new Int32Array(8 * 256);

for (let byte = 0; byte < 256; byte++) {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1;
  TABLES[byte] = crc;
}
for (let at = 256; at < TABLES.length; at++) {
  const before = TABLES[at - 256] as number;
  TABLES[at] = (before >>> 8) ^ (TABLES[before & 0xff] as number);
}

function entry(table: number, byte: number): number {
  return TABLES[(table << 8) | (byte & 0xff)] as number;
}

export function crc32c(bytes: Uint8Array): number {
  const view = dataViewOf(bytes);
  let crc = -1;
  let at = 0;
  for (const end = bytes.length - 7; at < end; at += 8) {
    const low = crc ^ view.getInt32(at, true);
    const high = view.getInt32(at + 4, true);
    crc = entry(7, low) ^ entry(6, low >> 8) ^ entry(5, low >> 16) ^ entry(4, low >> 24);
    crc ^= entry(3, high) ^ entry(2, high >> 8) ^ entry(1, high >> 16) ^ entry(0, high >> 24);
  }
  for (; at < bytes.length; at++) crc = (crc >>> 8) ^ entry(0, crc ^ (bytes[at] as number));
  return ~crc >>> 0;
}

/**
 * A batch that inflates past this size is refused, so that a small batch cannot fill the memory.
 */
const INFLATED_BYTES_MAX = RECORD_BYTES_MAX;

/** The Java client frames its Snappy blocks, and librdkafka sends a bare one. */
const SNAPPY_FRAME: Buffer = Buffer.from("\x82SNAPPY\0", "latin1");

function unsnappyBlock(block: Buffer, bytesMax: number): Buffer {
  const snappy: { uncompress(block: Buffer, sizeMax: number): Buffer } = createRequire(
    import.meta.url,
  )("snappyjs");
  try {
    return snappy.uncompress(block, bytesMax);
  } catch {
    throw new Error(`its Snappy data is damaged, or inflates past ${INFLATED_BYTES_MAX} bytes`);
  }
}

function unsnappy(data: Buffer): Buffer {
  if (!data.subarray(0, 8).equals(SNAPPY_FRAME)) return unsnappyBlock(data, INFLATED_BYTES_MAX);
  const cursor = new KafkaCursor(data.subarray(16));
  const blocks: Buffer[] = [];
  for (let bytesMax = INFLATED_BYTES_MAX; cursor.at < cursor.bytes.length; ) {
    const block = unsnappyBlock(cursor.take(cursor.int32()), bytesMax);
    blocks.push(block);
    bytesMax -= block.length;
  }
  return Buffer.concat(blocks);
}

/** An LZ4 or zstd frame need not state its size, so the buffer grows until the frame fits. */
async function withGrowingBuffer(
  data: Buffer,
  inflate: (data: Buffer, bytesMax: number) => Promise<Buffer | undefined> | Buffer,
): Promise<Buffer> {
  for (let wanted = 8 * data.length + 1024; ; wanted *= 4) {
    const bytesMax = Math.min(wanted, INFLATED_BYTES_MAX);
    const bytes = await inflate(data, bytesMax);
    if (bytes && bytes.length < bytesMax) return bytes;
    if (bytesMax < wanted)
      throw new Error(`it does not inflate within ${INFLATED_BYTES_MAX} bytes`);
  }
}

/** `codec` is the number in a compressed batch's attributes. */
function inflate(codec: number, data: Buffer): Promise<Buffer> | Buffer {
  if (codec === 1) return gunzipSync(data, { maxOutputLength: INFLATED_BYTES_MAX });
  if (codec === 2) return unsnappy(data);
  if (codec === 3) return withGrowingBuffer(data, decodeLz4Start);
  if (codec === 4) return withGrowingBuffer(data, decompressZstd);
  throw new Error(`its compression, number ${codec}, is unknown`);
}

/** The offset and length, which the length does not count. */
const PREFIX_BYTES = 12;
const HEADER_BYTES = 61;
const CHECKED_FROM = 21;

const [CODEC_BITS, BROKER_TIME, TRANSACTIONAL, CONTROL] = [0x07, 0x08, 0x10, 0x20];

/** The most that is inflated of one answer. The rest is fetched again. */
const INFLATED_BYTES_ENOUGH: number = 2 * 1024 * 1024;

export interface KafkaMessage {
  readonly offset: number;
  readonly timeMs: number;
  readonly hasKey: boolean;
  /** Null for a tombstone. */
  readonly value: Uint8Array | null;
  /** Set only if the caller asks for headers. */
  readonly labels?: Labels;
  /** Set for a batch that cannot be read, whose bytes are then the value. */
  readonly fault?: string;
}

interface Labels {
  readonly key: string | null;
  readonly headers: ReadonlyMap<string, string>;
}

export interface Aborted {
  readonly producer: number;
  readonly firstOffset: number;
}

interface Wanted {
  /** A batch may begin before this offset. */
  readonly offset: number;
  readonly aborted: readonly Aborted[];
  readonly withLabels: boolean;
}

interface Header {
  readonly firstOffset: number;
  readonly lastOffset: number;
  readonly attributes: number;
  readonly firstTimeMs: number;
  readonly lastTimeMs: number;
  readonly producer: number;
  readonly count: number;
}

function headerOf(batch: Buffer): Header {
  const cursor = new KafkaCursor(batch);
  const firstOffset = cursor.int64();
  cursor.at = CHECKED_FROM - 4;
  // The damage may have happened in transit, so this is an outage and nothing is skipped.
  if (cursor.int32() >>> 0 !== crc32c(batch.subarray(CHECKED_FROM))) {
    throw new Error(`the batch at offset ${firstOffset} fails its checksum`);
  }
  const [attributes, lastOffset] = [cursor.int16(), firstOffset + cursor.int32()];
  if (firstOffset < 0 || lastOffset < firstOffset || !Number.isSafeInteger(lastOffset)) {
    throw new Error(`a batch claims the offsets ${firstOffset} to ${lastOffset}`);
  }
  const [firstTimeMs, lastTimeMs, producer] = [cursor.int64(), cursor.int64(), cursor.int64()];
  const count = batch.readInt32BE(HEADER_BYTES - 4);
  return { firstOffset, lastOffset, attributes, firstTimeMs, lastTimeMs, producer, count };
}

function textAt(cursor: KafkaCursor): string | null {
  const length = cursor.varint();
  return length < 0 ? null : cursor.take(length).toString();
}

function labelsAt(cursor: KafkaCursor, keyAt: number): Labels {
  const headers = new Map<string, string>();
  for (let count = cursor.varint(); count > 0; count--) {
    headers.set(textAt(cursor) ?? "", textAt(cursor) ?? "");
  }
  cursor.at = keyAt;
  return { key: textAt(cursor), headers };
}

function readRecords(body: Buffer, header: Header, wanted: Wanted, into: KafkaMessage[]): void {
  const cursor = new KafkaCursor(body);
  const { buffer, byteOffset } = body;
  for (let left = header.count, previous = header.firstOffset - 1; left > 0; left--) {
    const end = cursor.varint() + cursor.at;
    cursor.skip(1);
    const ownTimeMs = header.firstTimeMs + cursor.varint();
    const offset = header.firstOffset + cursor.varint();
    // The offset is the Record's serial and is committed, so a wrong offset would lose other
    // messages.
    if (offset <= previous || offset > header.lastOffset) {
      throw new Error(`a message in it claims the offset ${offset}`);
    }
    previous = offset;
    const keyAt = cursor.at;
    const keyBytes = cursor.varint();
    if (keyBytes > 0) cursor.skip(keyBytes);
    const size = cursor.varint();
    const value = size < 0 ? null : new Uint8Array(buffer, byteOffset + cursor.skip(size), size);
    const labels = wanted.withLabels ? labelsAt(cursor, keyAt) : undefined;
    const timeMs = header.attributes & BROKER_TIME ? header.lastTimeMs : ownTimeMs;
    if (offset >= wanted.offset)
      into.push({ offset, timeMs, hasKey: keyBytes >= 0, value, labels });
    cursor.skip(end - cursor.at);
  }
}

/** Finds the batches that hold no messages: control batches and aborted transactions. */
function skipper(aborted: readonly Aborted[]): (header: Header) => boolean {
  const coming = aborted.toSorted((left, right) => right.firstOffset - left.firstOffset);
  const aborting = new Set<number>();
  return ({ attributes, lastOffset, producer }) => {
    while ((coming.at(-1)?.firstOffset ?? Number.POSITIVE_INFINITY) <= lastOffset) {
      aborting.add((coming.pop() as Aborted).producer);
    }
    if (attributes & CONTROL) aborting.delete(producer);
    return (
      (attributes & CONTROL) > 0 || ((attributes & TRANSACTIONAL) > 0 && aborting.has(producer))
    );
  };
}

export interface Batches {
  readonly messages: KafkaMessage[];
  /** The offset to fetch next. */
  readonly next: number;
  /** The leader epoch of the messages. Undefined if there is no whole batch. */
  readonly epoch: number | undefined;
}

/** Reads a partition's bytes, whose last batch may be cut, as far as they have one leader epoch. */
export async function readBatches(bytes: Buffer, wanted: Wanted): Promise<Batches> {
  let epoch: number | undefined;
  const messages: KafkaMessage[] = [];
  const isSkipped = skipper(wanted.aborted);
  let [at, next, inflated] = [0, wanted.offset, 0];
  while (at + PREFIX_BYTES <= bytes.length && inflated < INFLATED_BYTES_ENOUGH) {
    const end = at + PREFIX_BYTES + bytes.readUInt32BE(at + 8);
    if (end > bytes.length) break;
    const batch = bytes.subarray(at, end);
    if (batch[16] === 2 && batch.length < HEADER_BYTES) throw new Error("a batch has no header");
    if (batch[16] !== 2) throw new Error("its messages have the format of Kafka before 0.11");
    epoch ??= batch.readInt32BE(PREFIX_BYTES);
    if (epoch !== batch.readInt32BE(PREFIX_BYTES)) break;
    const header = headerOf(batch);
    [at, next] = [end, Math.max(next, header.lastOffset + 1)];
    if (isSkipped(header)) continue;
    try {
      const codec = header.attributes & CODEC_BITS;
      const stored = batch.subarray(HEADER_BYTES);
      const body = codec === 0 ? stored : await inflate(codec, stored);
      inflated += body.length;
      readRecords(body, header, wanted, messages);
    } catch (error) {
      const fault = `the batch that ends here cannot be read: ${messageOf(error)}`;
      const { lastOffset: offset, lastTimeMs: timeMs } = header;
      messages.push({ offset, timeMs, hasKey: true, value: batch, fault });
    }
  }
  return { messages, next, epoch };
}
