import { crc32 } from "node:zlib";
import {
  addCounts,
  type Counts,
  type OriginStatus,
  plus,
  type SourceCounts,
} from "../../record/ledger.js";
import type { JsonValue } from "../../record/record.js";
import {
  forEachStretch,
  type Hop,
  type RoutedChannel,
  type RoutedRecord,
  weightOf,
} from "../../record/routed.js";
import { byName, HOPS, type LedgerState } from "../ledger/ledger-state.js";
import { type BlockHeader, type ByName, type Commit, encodeHead, type Moment } from "./block.js";
import type { SegmentChannels } from "./channels.js";
import type { Lane } from "./lane.js";
import { type ChannelShare, type Compressor, type PackedBody, packBody } from "./packed-body.js";
import type { Extent } from "./scan.js";

/** Damage costs a block, so blocks are small; each has a header, so not tiny. */
const BLOCK_BYTES: number = 64 * 1024;

/** Records that no Destination waits for are kept for long, and larger blocks compress better. */
const UNROUTED_WEIGHT = 1 / 4;

/** About what a block's prefix and header take. */
export const HEAD_BYTES = 512;

/** Beside a larger body, to deflate the header would gain nothing. */
const DEFLATED_BODY_BYTES_MAX: number = 64 * 1024;

/** A piece of this size is written from where it is. To copy it would cost more than the call. */
const UNCOPIED_BYTES_MIN: number = 64 * 1024;

/** Senders choose their origins, so those of one Source past this many are counted as one. */
const ORIGINS_MAX = 10_000;
const OTHER_ORIGINS = "(others)";

/** Past this many, a commit's origins would outweigh the Records of the blocks that repeat them. */
const REPEATED_ORIGINS_MAX = 32;

/** One of the things that a commit makes durable together. */
export interface Change {
  readonly repeatable: boolean;
  readonly live?: boolean;
  /** The sender waits for the acknowledgement. */
  readonly retained?: boolean;
  readonly records: readonly RoutedRecord[];
  /** For the history alone. Their Records are counted among `records`, or as dead letters. */
  readonly copies?: readonly RoutedRecord[];
  readonly source?: string;
  readonly counts?: Partial<SourceCounts>;
  readonly positions?: ByName<JsonValue>;
  readonly hop?: Hop;
  /** Live Records that pass a full backlog by: by Destination, then by cause. */
  readonly skipped?: ReadonlyMap<string, Counts>;
  /** For dead letters that go back into the log. */
  readonly requeue?: {
    readonly ticket: number;
    readonly destination?: string;
    readonly causes?: Counts;
  };
}

/** How a commit is written. */
export interface CommitPolicy {
  /** A lane's segment takes no commit that would make it larger than this. */
  segmentBytes(lane: string): number;
  /** Whether the lane's next commit starts a segment, whatever its size. */
  startsSegment?(lane: string): boolean;
  /** Whether the Destination with this key is taking Records. By default, none is. */
  isDelivering?(destination: string): boolean;
}

export interface WrittenBlock extends Extent {
  readonly header: BlockHeader;
  readonly shares: readonly ChannelShare[];
}

/** What follows the end of one lane. */
export interface LaneWrite {
  readonly lane: Lane;
  /** The channels of the segment that the write goes into. */
  readonly channels: SegmentChannels;
  readonly pieces: readonly Uint8Array[];
  readonly size: number;
  readonly blocks: readonly WrittenBlock[];
}

interface Encoding extends Pick<CommitPolicy, "segmentBytes"> {
  readonly moment: Moment;
  readonly compressor: Compressor | undefined;
  /** Holds the small pieces, as far as it has room. */
  readonly memory: Buffer;
}

type BlockPlan = Omit<BlockHeader, "commit"> & { readonly body: PackedBody };

/** All that the change writes to the log. */
export function listsOf({ records, copies }: Change): (readonly RoutedRecord[])[] {
  return [records, copies ?? []].filter((list) => list.length > 0);
}

/**
 * Input that can wait, and only passes through to Destinations that are working, is not compressed:
 * its segment is freed soon, so the time would gain nothing.
 */
export function isWorthCompressing({ live, records }: Change, policy: CommitPolicy): boolean {
  if (live || !policy.isDelivering) return true;
  const passesThrough = ({ routes, kept }: RoutedChannel): boolean =>
    !kept && routes.length > 0 && routes.every((route) => policy.isDelivering?.(route.destination));
  const channels = new Set<RoutedChannel>();
  forEachStretch(records, (channel) => channels.add(channel));
  return ![...channels].every(passesThrough);
}

/**
 * Whether a torn commit may be taken back whole. Live Records that only the history or a capture
 * keeps were promised to nobody, and no Destination's count could show which of them are missing.
 */
function isRepeatable({ repeatable, hop, live, retained, records }: Change): boolean {
  if (repeatable || hop !== undefined) return true;
  return !!live && !retained && records.every(({ channel }) => channel.routes.length === 0);
}

function splitIntoBlocks(changes: readonly Change[]): Map<string, RoutedRecord[][]> {
  const lanes = new Map<string, { blocks: RoutedRecord[][]; room: number }>();
  for (const records of changes.flatMap(listsOf)) {
    forEachStretch(records, (channel, start, end) => {
      const lane = lanes.get(channel.lane) ?? { blocks: [], room: 0 };
      if (lane.blocks.length === 0) lanes.set(channel.lane, lane);
      for (let at = start; at < end; at++) {
        const record = records[at] as RoutedRecord;
        const bytes = weightOf(record) * (channel.routes.length > 0 ? 1 : UNROUTED_WEIGHT);
        if (bytes > lane.room) {
          lane.blocks.push([]);
          lane.room = BLOCK_BYTES;
        }
        lane.blocks[lane.blocks.length - 1]?.push(record);
        lane.room -= bytes;
      }
    });
  }
  return new Map([...lanes].map(([id, { blocks }]) => [id, blocks]));
}

function planBlock(
  records: readonly RoutedRecord[],
  before: Counts,
  compressor?: Compressor,
): BlockPlan {
  let earliest = records[0]?.time ?? 0n;
  let latest = earliest;
  for (const { time } of records) {
    if (time > latest) latest = time;
    else if (time < earliest) earliest = time;
  }
  const after = new Map(Object.entries(before));
  forEachStretch(records, ({ routes }, start, end) => {
    for (const { destination } of routes) {
      after.set(destination, (after.get(destination) ?? 0) + end - start);
    }
  });
  const times = [String(earliest), String(latest)] as const;
  const body = packBody(records, compressor);
  return { before, after: Object.fromEntries(after), records: records.length, times, body };
}

function ledgerAfter(
  ledger: LedgerState,
  changes: readonly Change[],
): Pick<Commit, "sources" | "positions" | "requeued" | "skipped" | "ticket"> {
  const sources = new Map<string, SourceCounts>();
  const positions = new Map<string, ByName<JsonValue>>();
  const requeued = new Map<string, Counts>();
  const skipped = new Map<string, Counts>();
  let { ticket } = ledger;
  for (const { source, counts = {}, positions: moved, hop, requeue, skipped: more } of changes) {
    if (source !== undefined) {
      sources.set(source, addCounts(sources.get(source) ?? ledger.source(source).counts, counts));
      if (moved) positions.set(source, { ...positions.get(source), ...moved });
    }
    if (hop)
      positions.set(HOPS, { ...positions.get(HOPS), [hop.stream]: [hop.epoch, hop.sequence] });
    if (requeue?.destination !== undefined && requeue.causes) {
      const key = requeue.destination;
      requeued.set(
        key,
        plus(requeued.get(key) ?? ledger.destination(key).requeued, requeue.causes),
      );
    }
    for (const [key, causes] of more ?? []) {
      skipped.set(key, plus(skipped.get(key) ?? ledger.destination(key).skipped, causes));
    }
    ticket = requeue?.ticket ?? ticket;
  }
  return {
    sources: Object.fromEntries(sources),
    positions: Object.fromEntries(positions),
    requeued: Object.fromEntries(requeued),
    ...(skipped.size > 0 && { skipped: Object.fromEntries(skipped) }),
    ticket,
  };
}

function originsAfter(ledger: LedgerState, changes: readonly Change[]): Commit["origins"] {
  const sources = new Map<string, Map<string, { accepted: number; time: bigint }>>();
  for (const { source, records, counts } of changes) {
    // What the black box brings from memory has been counted, under the Source that it came from.
    if (source === undefined || records.length === 0 || !counts?.accepted) continue;
    const known = ledger.source(source).origins;
    const seen = sources.get(source) ?? new Map();
    sources.set(source, seen);
    let room = ORIGINS_MAX - known.size;
    forEachStretch(records, (channel, start, end) => {
      const { time } = records[end - 1] as RoutedRecord;
      const isListed = seen.has(channel.origin) || known.has(channel.origin) || room-- > 0;
      const origin = isListed ? channel.origin : OTHER_ORIGINS;
      const entry = seen.get(origin) ?? { accepted: known.get(origin)?.accepted ?? 0, time };
      entry.accepted += end - start;
      entry.time = time;
      seen.set(origin, entry);
    });
  }
  return byName(sources, (seen) =>
    byName(seen, ({ accepted, time }): OriginStatus => ({ accepted, last_time: String(time) })),
  );
}

/** Joins small pieces, so that they take few calls to check and to write. */
class PieceJoiner {
  #free: Buffer;

  constructor(memory: Buffer) {
    this.#free = memory;
  }

  join(pieces: readonly Uint8Array[]): Uint8Array[] {
    const joined: Uint8Array[] = [];
    for (let start = 0, end = 0; start < pieces.length; start = end) {
      let size = 0;
      for (; (pieces[end]?.length ?? UNCOPIED_BYTES_MIN) < UNCOPIED_BYTES_MIN; end++) {
        size += (pieces[end] as Uint8Array).length;
      }
      if (end === start) joined.push(pieces[end++] as Uint8Array);
      else if (size > 0) joined.push(this.#copy(pieces.slice(start, end), size));
    }
    return joined;
  }

  #copy(pieces: readonly Uint8Array[], size: number): Buffer {
    if (size > this.#free.length) return Buffer.concat(pieces, size);
    const bytes = this.#free.subarray(0, size);
    this.#free = this.#free.subarray(size);
    let at = 0;
    for (const piece of pieces) {
      bytes.set(piece, at);
      at += piece.length;
    }
    return bytes;
  }
}

/** The blocks, one after another from the lane's end. `commitOf` gets a block's index. */
function laidOut(
  lane: Lane,
  plans: readonly BlockPlan[],
  commitOf: (index: number) => Commit,
  { segmentBytes, compressor }: Encoding,
  joiner: PieceJoiner,
): LaneWrite {
  const estimate = plans.reduce((sum, { body }) => sum + HEAD_BYTES + body.size, 0);
  const channels = lane.channelsFor(estimate, segmentBytes(lane.id));
  const pieces: Uint8Array[] = [];
  let end = lane.end;
  const blocks = plans.map(({ body: { shares, size, pieces: given }, ...plan }, index) => {
    const start = end;
    const used = shares.map(({ channel }) => channel);
    const header = { commit: commitOf(index), ...plan, ...channels.name(used, start) };
    const body = joiner.join(given);
    const crc = body.reduce((sum, piece) => crc32(piece, sum), 0);
    const isDeflated = compressor !== undefined && size < DEFLATED_BODY_BYTES_MAX;
    const head = encodeHead(header, start, { size, crc }, isDeflated);
    pieces.push(head, ...body);
    end += head.length + size;
    return { header, shares, start, end };
  });
  return { lane, channels, pieces: joiner.join(pieces), size: end - lane.end, blocks };
}

/** The bytes that follow the end of each lane. The Ledger stays as it is. */
export function encodeCommit(
  ledger: LedgerState,
  changes: readonly Change[],
  encoding: Encoding,
): { readonly commit: Commit; readonly writes: readonly LaneWrite[] } {
  const { moment, compressor, memory } = encoding;
  const lanes = [...splitIntoBlocks(changes)].map(([id, blocks]) => {
    const lane = ledger.lane(id);
    let { routed } = lane;
    const plans = blocks.map((records) => {
      const plan = planBlock(records, routed, compressor);
      routed = plan.after;
      return plan;
    });
    return { lane, plans, routed };
  });
  const commit: Commit = {
    number: ledger.commit + 1,
    blocks: lanes.reduce((count, { plans }) => count + plans.length, 0),
    repeatable: changes.every(isRepeatable),
    ...moment,
    routed: Object.fromEntries(lanes.map(({ lane, routed }) => [lane.id, routed])),
    ...ledgerAfter(ledger, changes),
    origins: originsAfter(ledger, changes),
  };
  const origins = Object.values(commit.origins).flatMap((seen) => Object.keys(seen));
  const repeated = origins.length > REPEATED_ORIGINS_MAX ? { ...commit, origins: {} } : commit;
  const commitOf = (index: number): Commit => (index === 0 ? commit : repeated);
  const joiner = new PieceJoiner(memory);
  const writes = lanes.map(({ lane, plans }) => laidOut(lane, plans, commitOf, encoding, joiner));
  return { commit, writes };
}
