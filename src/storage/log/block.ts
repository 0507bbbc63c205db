/**
 * A block, the unit of damage. Numbers are little-endian.
 *
 *    0 sync marker | 4 CRC-32 of bytes 8 to the header's end | 8 format version
 *   12 the block's own offset in its lane (f64) | 20 header length | 24 body length
 *   28 CRC-32 of the body | 32 header (JSON) | body
 *
 * The offset keeps a block that lies in some Record's payload from passing for one of the log.
 * The header has its own checksum, so that a torn body can still be counted.
 */
import { crc32 } from "node:zlib";
import type { Counts, OriginStatus, SourceCounts } from "../../record/ledger.js";
import type { JsonValue } from "../../record/record.js";
import { FORMAT_VERSION } from "../folder.js";
import {
  isCount,
  isCounts,
  isObject,
  isSourceCounts,
  namedOf,
  objectOf,
  optional,
  parseShaped,
  type Shape,
} from "../shape.js";
import type { Body } from "./body.js";

export const SYNC_MARKER: Buffer = Buffer.from([0xdc, 0x4c, 0x4f, 0x47]);
export const PREFIX_BYTES = 32;

export type ByName<Value> = Readonly<Record<string, Value>>;

export interface Moment {
  readonly boot: string;
  readonly monotonicMs: number;
  /** The data folder's age. */
  readonly ageMs: number;
}

/** Every block of a commit repeats this. Counts are totals, so a lost commit hides none. */
export interface Commit extends Moment {
  readonly number: number;
  /** How many blocks it has, in all lanes. */
  readonly blocks: number;
  /** Its Records will be read again if it is taken back. */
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
}

const isTime: Shape = (value) => typeof value === "string" && /^-?\d{1,19}$/.test(value);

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
});

interface BlockPrefix {
  readonly headerBytes: number;
  readonly bodyBytes: number;
  readonly bodyCrc: number;
}

/** A block whose size is known, and which is still to be written. */
export class NewBlock {
  readonly size: number;
  readonly #json: string;
  readonly #body: Body;

  constructor(header: BlockHeader, body: Body) {
    this.#json = JSON.stringify(header);
    this.#body = body;
    this.size = PREFIX_BYTES + Buffer.byteLength(this.#json) + body.size;
  }

  /** `block` has this size, and `offset` is its place in the lane. */
  write(block: Buffer, offset: number): void {
    const head = block.subarray(0, this.size - this.#body.size);
    const body = this.#body.write(block.subarray(head.length));
    SYNC_MARKER.copy(head);
    head.writeUInt32LE(FORMAT_VERSION, 8);
    head.writeDoubleLE(offset, 12);
    head.writeUInt32LE(head.length - PREFIX_BYTES, 20);
    head.writeUInt32LE(body.length, 24);
    head.writeUInt32LE(crc32(body), 28);
    head.write(this.#json, PREFIX_BYTES);
    head.writeUInt32LE(crc32(head.subarray(8)), 4);
  }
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

export function parseHeader(head: Buffer): BlockHeader | undefined {
  if (crc32(head.subarray(8)) !== head.readUInt32LE(4)) return undefined;
  return parseShaped(head.toString("utf8", PREFIX_BYTES), isHeader);
}
