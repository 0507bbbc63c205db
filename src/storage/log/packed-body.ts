/**
 * The Records of a block of format 2. Numbers are little-endian.
 *
 *   the number of parts (u32) | for each part, its stored length and its length (u32 each) | the parts
 *
 * A part whose two lengths differ is a zstd frame, and any other is stored as it is. The first part is
 * the table. The others have the payloads, by channel and then in order; none is split between two.
 *
 *   the table: the number of Records (u32) | the rows | JSON: each payload's attribute values or 0
 *   a row:     channel index (u32), payload length (u32), time (i64), serial (f64)
 *
 * The rows are in the Records' order, and are stored as 24 planes: byte 0 of every row, then byte 1.
 * Each byte is stored less the same byte of the row before, so most planes are zeros.
 * A table whose Records have no attribute values has no JSON.
 */
import { decompressZstd, sampleShrinks, ZSTD_LEVEL, type Zstd } from "../../formats/zstd.js";
import { RECORD_BYTES_MAX } from "../../record/record.js";
import { forEachStretch, type RoutedChannel, type RoutedRecord } from "../../record/routed.js";
import { dataViewOf } from "../../support/bytes.js";
import { listOf, parseShaped, type Shape } from "../shape.js";

const ROW_BYTES = 24;

/** A channel with less than this shares a part with its like, since a part has a fixed cost. */
const OWN_PART_BYTES = 4096;

/** No writer makes a larger body, so a larger claim is refused before it is allocated. */
const BODY_BYTES_MAX: number = 2 * RECORD_BYTES_MAX;

/** A frame's own bytes would outweigh the gain on less. */
const PART_BYTES_MIN = 128;

/** Payloads of this size are images or clouds, of which a sample tells as much as the whole. */
const SAMPLED_BYTES_MIN: number = 32 * 1024;
const SLICES = 4;

/**
 * A commit is larger than this only when the log is behind. Its other large payloads are then
 * stored as they are, so that compression never costs a message.
 */
const COMMIT_BYTES_MAX: number = 8 * 1024 * 1024;

/** A channel's Records in one block. */
export interface ChannelShare {
  readonly channel: RoutedChannel;
  readonly records: RoutedRecord[];
  payloadBytes: number;
  /** About what they take in the body. */
  storedBytes: number;
}

interface Part {
  readonly pieces: readonly Uint8Array[];
  readonly storedBytes: number;
  readonly bytes: number;
}

export interface PackedBody {
  /** In the order of the channel indexes. */
  readonly shares: readonly ChannelShare[];
  /** The body is these, one after another. A payload that is not compressed is not copied. */
  readonly pieces: readonly Uint8Array[];
  readonly size: number;
}

export function sharesOf(records: readonly RoutedRecord[]): ChannelShare[] {
  const shares = new Map<RoutedChannel, ChannelShare>();
  forEachStretch(records, (channel, start, end) => {
    let share = shares.get(channel);
    if (!share) {
      share = { channel, records: [], payloadBytes: 0, storedBytes: 0 };
      shares.set(channel, share);
    }
    for (let at = start; at < end; at++) {
      const record = records[at] as RoutedRecord;
      share.records.push(record);
      share.payloadBytes += record.payload.length;
    }
    share.storedBytes = share.payloadBytes;
  });
  return [...shares.values()];
}

function toPlanes(rows: Uint8Array, planes: Uint8Array): void {
  for (let column = 0, to = 0; column < ROW_BYTES; column++) {
    for (let from = column, before = 0; from < rows.length; from += ROW_BYTES) {
      const byte = rows[from] as number;
      planes[to++] = byte - before;
      before = byte;
    }
  }
}

/** Four planes at a time, since the scattered writes are what takes the time. */
function fromPlanes(planes: Uint8Array): DataView {
  const rows = dataViewOf(Buffer.allocUnsafe(planes.length));
  const count = planes.length / ROW_BYTES;
  for (let column = 0; column < ROW_BYTES; column += 4) {
    let [a, b, c, d] = [0, 0, 0, 0];
    for (let from = column * count, to = column; to < planes.length; from++, to += ROW_BYTES) {
      a = (a + (planes[from] as number)) & 0xff;
      b = (b + (planes[from + count] as number)) & 0xff;
      c = (c + (planes[from + 2 * count] as number)) & 0xff;
      d = (d + (planes[from + 3 * count] as number)) & 0xff;
      rows.setInt32(to, a | (b << 8) | (c << 16) | (d << 24), true);
    }
  }
  return rows;
}

function tableOf(records: readonly RoutedRecord[], shares: readonly ChannelShare[]): Buffer {
  const indexes = new Map(shares.map(({ channel }, index) => [channel, index]));
  const rows = Buffer.allocUnsafe(records.length * ROW_BYTES);
  const view = dataViewOf(rows);
  forEachStretch(records, (channel, start, end) => {
    const index = indexes.get(channel) as number;
    for (let at = start, row = start * ROW_BYTES; at < end; at++, row += ROW_BYTES) {
      const { payload, time, serial } = records[at] as RoutedRecord;
      view.setUint32(row, index, true);
      view.setUint32(row + 4, payload.length, true);
      view.setBigInt64(row + 8, time, true);
      view.setFloat64(row + 16, serial, true);
    }
  });
  const values: unknown[] = [];
  if (records.some((record) => record.attrValues)) {
    for (const share of shares) for (const one of share.records) values.push(one.attrValues ?? 0);
  }
  const json = values.length > 0 ? JSON.stringify(values) : "";
  const table = Buffer.allocUnsafe(4 + rows.length + Buffer.byteLength(json));
  table.writeUInt32LE(records.length);
  toPlanes(rows, table.subarray(4));
  table.write(json, 4 + rows.length);
  return table;
}

/** Compresses the parts of one commit. */
export class Compressor {
  readonly #zstd: Zstd;
  #leftBytes: number = COMMIT_BYTES_MAX;

  constructor(zstd: Zstd) {
    this.#zstd = zstd;
  }

  /** The pieces as one frame, or undefined where they are better stored as they are. */
  compress(pieces: readonly Uint8Array[], bytes: number): Buffer | undefined {
    const [first] = pieces;
    if (!first || bytes < PART_BYTES_MIN) return undefined;
    if (first.length >= SAMPLED_BYTES_MIN) {
      if (this.#leftBytes <= 0 || !sampleShrinks(this.#zstd, first, SLICES)) return undefined;
      this.#leftBytes -= bytes;
    }
    const whole = pieces.length === 1 ? first : Buffer.concat(pieces, bytes);
    const frame = this.#zstd.compress(whole, ZSTD_LEVEL);
    return frame.length < bytes ? frame : undefined;
  }
}

function partOf(pieces: Uint8Array[], bytes: number, compressor: Compressor | undefined): Part {
  const frame = compressor?.compress(pieces, bytes);
  return { pieces: frame ? [frame] : pieces, storedBytes: frame?.length ?? bytes, bytes };
}

function payloadPart(shares: readonly ChannelShare[], compressor: Compressor | undefined): Part {
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  for (const { records, payloadBytes } of shares) {
    for (const { payload } of records) pieces.push(payload);
    bytes += payloadBytes;
  }
  const part = partOf(pieces, bytes, compressor);
  for (const share of shares) share.storedBytes *= part.storedBytes / (bytes || 1);
  return part;
}

/** Without a compressor, every part is stored as it is. */
export function packBody(records: readonly RoutedRecord[], compressor?: Compressor): PackedBody {
  const all = sharesOf(records);
  const hasOwnPart = ({ payloadBytes }: ChannelShare): boolean =>
    compressor !== undefined && payloadBytes >= OWN_PART_BYTES;
  const [small, large] = [all.filter((share) => !hasOwnPart(share)), all.filter(hasOwnPart)];
  const shares = [...small, ...large];
  const table = tableOf(records, shares);
  const groups = [...(small.length > 0 ? [small] : []), ...large.map((share) => [share])];
  const parts = [
    partOf([table], table.length, compressor),
    ...groups.map((group) => payloadPart(group, compressor)),
  ];
  const lengths = Buffer.allocUnsafe(4 + 8 * parts.length);
  const pieces: Uint8Array[] = [lengths];
  let size = lengths.length;
  lengths.writeUInt32LE(parts.length);
  for (const [index, part] of parts.entries()) {
    lengths.writeUInt32LE(part.storedBytes, 4 + 8 * index);
    lengths.writeUInt32LE(part.bytes, 8 + 8 * index);
    for (const piece of part.pieces) pieces.push(piece);
    size += part.storedBytes;
  }
  return { shares, pieces, size };
}

interface StoredPart {
  readonly stored: Buffer;
  readonly length: number;
  /** Once it has been decompressed. */
  bytes?: Buffer | undefined;
}

function partsOf(body: Buffer): StoredPart[] | undefined {
  const partsAt = body.length < 4 ? Number.POSITIVE_INFINITY : 4 + 8 * body.readUInt32LE(0);
  const parts: StoredPart[] = [];
  let [at, total] = [partsAt, 0];
  for (let entry = 4; entry < partsAt && at <= body.length; entry += 8) {
    const [storedBytes, length] = [body.readUInt32LE(entry), body.readUInt32LE(entry + 4)];
    total += length;
    if (at + storedBytes > body.length || total > BODY_BYTES_MAX) return undefined;
    const stored = body.subarray(at, at + storedBytes);
    parts.push({ stored, length, bytes: storedBytes === length ? stored : undefined });
    at += storedBytes;
  }
  return at === body.length ? parts : undefined;
}

async function decompress(part: StoredPart): Promise<Buffer | undefined> {
  const bytes = await decompressZstd(part.stored, part.length);
  if (bytes?.length === part.length) part.bytes = bytes;
  return part.bytes;
}

const areAttrValues: Shape = listOf((values) => values === 0 || Array.isArray(values));

/** The rows' offsets in the order of their payloads. Undefined if one names no channel. */
function payloadOrder(rows: DataView, channels: number): Uint32Array | undefined {
  const [starts, end] = [new Uint32Array(channels + 1), rows.byteLength];
  for (let row = 0; row < end; row += ROW_BYTES) {
    const index = rows.getUint32(row, true);
    if (index >= channels) return undefined;
    (starts[index + 1] as number)++;
  }
  for (let index = 1; index < channels; index++)
    (starts[index] as number) += starts[index - 1] as number;
  const order = new Uint32Array(end / ROW_BYTES);
  for (let row = 0; row < end; row += ROW_BYTES)
    order[(starts[rows.getUint32(row, true)] as number)++] = row;
  return order;
}

export type ChannelFilter = (channel: RoutedChannel) => boolean;

export interface UnpackedBody {
  readonly records: RoutedRecord[];
  readonly shares: readonly ChannelShare[];
  /** The body's size in memory. */
  readonly bytes: number;
}

/**
 * Undefined when its parts do not fit together. The payloads are views of the parts, and a part
 * with none that is wanted is not decompressed.
 */
export async function unpackBody(
  body: Buffer,
  channels: readonly RoutedChannel[],
  isWanted?: ChannelFilter,
): Promise<UnpackedBody | undefined> {
  const [first, ...parts] = partsOf(body) ?? [];
  const table = first && (first.bytes ?? (await decompress(first)));
  if (!table || table.length < 4) return undefined;
  const count = table.readUInt32LE(0);
  const jsonAt = 4 + count * ROW_BYTES;
  if (jsonAt > table.length) return undefined;
  const rows = fromPlanes(table.subarray(4, jsonAt));
  const json = table.toString("utf8", jsonAt) || "[]";
  const values = parseShaped<(readonly (string | null)[] | 0)[]>(json, areAttrValues);
  const order = payloadOrder(rows, channels.length);
  if (!values || !order) return undefined;
  const records = new Array<RoutedRecord>(count);
  const shares: ChannelShare[] = [];
  let share: ChannelShare | undefined;
  let [partIndex, at, index, bytes] = [0, 0, -1, table.length];
  for (let done = 0; done < count; done++) {
    const row = order[done] as number;
    if (rows.getUint32(row, true) !== index) {
      index = rows.getUint32(row, true);
      const channel = channels[index] as RoutedChannel;
      const isRead = isWanted?.(channel) ?? true;
      share = isRead ? { channel, records: [], payloadBytes: 0, storedBytes: 0 } : undefined;
      if (share) shares.push(share);
    }
    const size = rows.getUint32(row + 4, true);
    while (size > 0 && at === parts[partIndex]?.length) [partIndex, at] = [partIndex + 1, 0];
    const part = parts[partIndex];
    if (!part || at + size > part.length) return undefined;
    if (share) {
      const payloads = part.bytes ?? (await decompress(part));
      if (!payloads) return undefined;
      const record = {
        channel: share.channel,
        time: rows.getBigInt64(row + 8, true),
        payload: new Uint8Array(payloads.buffer, payloads.byteOffset + at, size),
        serial: rows.getFloat64(row + 16, true),
        attrValues: values[done] || undefined,
      };
      records[row / ROW_BYTES] = record;
      share.records.push(record);
      share.payloadBytes += size;
      share.storedBytes += (size * part.stored.length) / (part.length || 1);
    }
    at += size;
    bytes += size;
  }
  if (parts.reduce((sum, part) => sum + part.length, table.length) !== bytes) return undefined;
  return { records: isWanted ? records.filter(Boolean) : records, shares, bytes };
}
