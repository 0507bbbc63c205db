/**
 * A block, the unit of damage. Numbers are little-endian.
 *
 *    0 sync marker | 4 CRC-32 of bytes 8 to the header's end | 8 format version (u16) | 10 flags (u16)
 *   12 the block's own offset in its lane (f64) | 20 header length | 24 body length
 *   28 CRC-32 of the body | 32 header (JSON) | body
 *
 * The offset keeps a block that lies in some Record's payload from passing for one of the log.
 * The header has its own checksum, so that a torn body can still be counted.
 * With flag 1, the header is deflated. The body is that of body.ts in format 1, and of packed-body.ts since.
 *
 * The header has each Destination's running count before and after the block, by which Records in a
 * damaged part are counted. It also repeats its whole commit: the number, the count of its blocks in
 * all lanes, the boot and its clocks, and the totals and positions that changed.
 */
import { crc32, deflateRawSync, inflateRawSync } from "node:zlib";
import type { Counts, OriginStatus, SourceCounts } from "../../record/ledger.js";
import type { JsonValue } from "../../record/record.js";
import {
  isCount,
  isCounts,
  isObject,
  isSourceCounts,
  isText,
  listOf,
  namedOf,
  objectOf,
  optional,
  parseShaped,
  type Shape,
} from "../shape.js";

export const SYNC_MARKER: Buffer = Buffer.from([0xdc, 0x4c, 0x4f, 0x47]);
export const PREFIX_BYTES = 32;

const BLOCK_VERSION = 2;
const DEFLATED = 1;

/** A header that claims more is not inflated. */
const HEADER_BYTES_MAX: number = 64 * 1024 * 1024;

const CHUNK_BYTES_MAX: number = 128 * 1024;

/** The preset dictionary of a deflated header. It is part of format 2, so it must never change. */
const HEADER_DICTIONARY: Buffer = Buffer.from(
  String.raw`"defines":{"0":"{\"topic\":\"/\",\"encoding\":\"cdr\",\"origin\":\"\",\"idPrefix\":\"\",` +
    String.raw`\"attrs\":{\"ros2.\"},\"attrNames\":[\"ros2.seq\",\"ros2.source_time\"],\"lane\":\"default\",` +
    String.raw`\"routes\":[{\"destination\":\"\",\"plain\":true,\"datasets\":[]}],\"kept\":true,` +
    String.raw`\"schema\":{\"id\":\"\",\"name\":\"sensor_msgs/msg/\",\"encoding\":\"ros2msg\"}}"},` +
    '{"commit":{"number":1,"blocks":1,"repeatable":false,"boot":"","monotonicMs":1,"ageMs":1,' +
    '"startedMs":1,"clockMs":1,"routed":{"default":{},"history@small-1":{},"history@large-":{}},' +
    '"sources":{"":{"accepted":1,"filtered":{},"overflow":0,"dead":{},"gaps":0}},' +
    '"positions":{"":{"v1 /":[]}},"requeued":{},"ticket":0,"origins":{"":{"":{"accepted":1,' +
    '"last_time":"1"}}}},"before":{},"after":{},"records":1,"times":["1"],' +
    '"channels":[0,1,2,3,4,5,6,7,8,9,10,11,12]}',
);

export type ByName<Value> = Readonly<Record<string, Value>>;

export interface Moment {
  readonly boot: string;
  readonly monotonicMs: number;
  /** The data folder's age. */
  readonly ageMs: number;
  /** When the writer opened the folder, on the monotonic clock. Format 1 has neither of these. */
  readonly startedMs?: number;
  /** The wall clock less the monotonic clock. It changes when the time is set. */
  readonly clockMs?: number;
}

/** Every block of a commit repeats this. Counts are totals, so a lost commit hides none. */
export interface Commit extends Moment {
  readonly number: number;
  /** How many blocks it has, in all lanes. */
  readonly blocks: number;
  /** If it is torn, it is taken back: its Records will be read again, or were promised to nobody. */
  readonly repeatable: boolean;
  /** By lane, then by Destination. */
  readonly routed: ByName<Counts>;
  readonly sources: ByName<SourceCounts>;
  /** By Source: the keys that changed. */
  readonly positions: ByName<ByName<JsonValue>>;
  /** By Source: the origins that changed. */
  readonly origins: ByName<ByName<OriginStatus>>;
  /** Dead letters put back into the log: by Destination, then by cause. */
  readonly requeued: ByName<Counts>;
  /** Live Records that passed a full backlog by: by Destination, then by cause. */
  readonly skipped?: ByName<Counts>;
  /** The last batch of dead letters that was put back. */
  readonly ticket: number;
}

export interface BlockHeader {
  readonly commit: Commit;
  /** How many Records the lane had for each Destination before this block, and has with it. */
  readonly before: Counts;
  readonly after: Counts;
  readonly records: number;
  /** The earliest and the latest Record time, in decimal nanoseconds. */
  readonly times: readonly [string, string];
  /** By the body's channel index: the channel's number in the segment. Format 1 has none. */
  readonly channels?: readonly number[];
  /** By number: the texts of some of those channels. */
  readonly defines?: ByName<string>;
}

export const isTime: Shape = (value) => typeof value === "string" && /^-?\d{1,19}$/.test(value);

const isHeader: Shape = objectOf({
  commit: objectOf({
    number: isCount,
    blocks: isCount,
    ticket: isCount,
    routed: namedOf(isCounts),
    requeued: namedOf(isObject),
    skipped: optional(namedOf(isCounts)),
    sources: namedOf(isSourceCounts),
    positions: namedOf(isObject),
    origins: namedOf(isObject),
  }),
  before: isCounts,
  after: isCounts,
  records: isCount,
  times: (times) => Array.isArray(times) && isTime(times[0]) && isTime(times[1]),
  channels: optional(listOf(isCount)),
  defines: optional(namedOf(isText)),
});

interface BlockPrefix {
  readonly headerBytes: number;
  readonly bodyBytes: number;
  readonly bodyCrc: number;
}

/** A block's prefix and header. `offset` is its place in the lane. */
export function encodeHead(
  header: BlockHeader,
  offset: number,
  body: { readonly size: number; readonly crc: number },
  isDeflated: boolean,
): Buffer {
  const json = Buffer.from(JSON.stringify(header));
  const stored = isDeflated
    ? deflateRawSync(json, { dictionary: HEADER_DICTIONARY, memLevel: 4, chunkSize: 2048 })
    : json;
  const head = Buffer.allocUnsafe(PREFIX_BYTES + stored.length);
  SYNC_MARKER.copy(head);
  head.writeUInt16LE(BLOCK_VERSION, 8);
  head.writeUInt16LE(isDeflated ? DEFLATED : 0, 10);
  head.writeDoubleLE(offset, 12);
  head.writeUInt32LE(stored.length, 20);
  head.writeUInt32LE(body.size, 24);
  head.writeUInt32LE(body.crc, 28);
  head.set(stored, PREFIX_BYTES);
  head.writeUInt32LE(crc32(head.subarray(8)), 4);
  return head;
}

/** Undefined unless a block that belongs at this offset may start here. */
export function parsePrefix(bytes: Buffer, offset: number): BlockPrefix | undefined {
  if (bytes.length < PREFIX_BYTES || bytes.readDoubleLE(12) !== offset) return undefined;
  if (SYNC_MARKER.compare(bytes, 0, SYNC_MARKER.length) !== 0) return undefined;
  return {
    headerBytes: bytes.readUInt32LE(20),
    bodyBytes: bytes.readUInt32LE(24),
    bodyCrc: bytes.readUInt32LE(28),
  };
}

/** The header's JSON. Undefined when it does not inflate. */
export function headerJson(head: Buffer): Buffer | undefined {
  const stored = head.subarray(PREFIX_BYTES);
  if ((head.readUInt16LE(10) & DEFLATED) === 0) return stored;
  try {
    // Each chunk is a call into zlib, and a fleet's header inflates to about six times its size.
    const chunkSize = Math.min(Math.max(2048, 8 * (stored.length - 512)), CHUNK_BYTES_MAX);
    const limits = { maxOutputLength: HEADER_BYTES_MAX, chunkSize };
    return inflateRawSync(stored, { dictionary: HEADER_DICTIONARY, ...limits });
  } catch {
    return undefined;
  }
}

/** If the cut is at another key of that name, the brackets do not match and the text is no JSON. */
function withoutOrigins(json: Buffer): string {
  const [start, end] = [json.indexOf(',"origins":'), json.lastIndexOf('},"before":')];
  if (start < 0 || end < start) return "";
  return `${json.toString("utf8", 0, start)},"origins":{}${json.toString("utf8", end)}`;
}

/** In a fleet's log the commit's `origins` are most of the text, and only recovery needs them. */
export function parseHeader(head: Buffer, skipsOrigins = false): BlockHeader | undefined {
  const json = crc32(head.subarray(8)) === head.readUInt32LE(4) ? headerJson(head) : undefined;
  if (!json) return undefined;
  const short = skipsOrigins ? parseShaped<BlockHeader>(withoutOrigins(json), isHeader) : undefined;
  return short ?? parseShaped(json.toString(), isHeader);
}
