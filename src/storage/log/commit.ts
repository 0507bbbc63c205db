import {
  addCounts,
  type Counts,
  type OriginStatus,
  plus,
  type SourceCounts,
} from "../../record/ledger.js";
import type { JsonValue } from "../../record/record.js";
import { forEachStretch, type Hop, type RoutedRecord, weightOf } from "../../record/routed.js";
import { byName, HOPS, type LedgerState } from "../ledger/ledger-state.js";
import { type BlockHeader, type ByName, type Commit, type Moment, NewBlock } from "./block.js";
import { Body } from "./body.js";
import type { Lane } from "./lane.js";

/** Damage costs a block, so blocks are small; each repeats its channels, so not tiny. */
const BLOCK_BYTES: number = 64 * 1024;

/** Senders choose their origins, so those of one Source past this many are counted as one. */
const ORIGINS_MAX = 10_000;
const OTHER_ORIGINS = "(others)";

/** Past this many, a commit's origins would outweigh the Records of the blocks that repeat them. */
const REPEATED_ORIGINS_MAX = 32;

/** One of the things that a commit makes durable together. */
export interface Change {
  readonly repeatable: boolean;
  readonly records: readonly RoutedRecord[];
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

interface EncodedCommit {
  readonly commit: Commit;
  readonly writes: readonly { readonly lane: Lane; readonly bytes: Buffer }[];
}

type BlockPlan = Omit<BlockHeader, "commit"> & { readonly body: Body };

function splitIntoBlocks(changes: readonly Change[]): Map<string, RoutedRecord[][]> {
  const lanes = new Map<string, { blocks: RoutedRecord[][]; room: number }>();
  for (const { records } of changes) {
    forEachStretch(records, (channel, start, end) => {
      const lane = lanes.get(channel.lane) ?? { blocks: [], room: 0 };
      if (lane.blocks.length === 0) lanes.set(channel.lane, lane);
      for (let at = start; at < end; at++) {
        const record = records[at] as RoutedRecord;
        const bytes = weightOf(record);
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

function planBlock(records: readonly RoutedRecord[], before: Counts): BlockPlan {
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
  const body = new Body(records);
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

/** The blocks, one after another from the lane's end, at the start of `room` if they fit there. */
function laidOut(blocks: readonly NewBlock[], lane: Lane, room: Buffer): Buffer {
  const size = blocks.reduce((sum, block) => sum + block.size, 0);
  const bytes = size <= room.length ? room.subarray(0, size) : Buffer.allocUnsafe(size);
  let at = 0;
  for (const block of blocks) {
    block.write(bytes.subarray(at, at + block.size), lane.end + at);
    at += block.size;
  }
  return bytes;
}

/** The bytes that follow the end of each lane, in `memory` where it has room. The books stay. */
export function encodeCommit(
  ledger: LedgerState,
  changes: readonly Change[],
  moment: Moment,
  memory: Buffer,
): EncodedCommit {
  const lanes = [...splitIntoBlocks(changes)].map(([id, blocks]) => {
    const lane = ledger.lane(id);
    let { routed } = lane;
    const plans = blocks.map((records) => {
      const plan = planBlock(records, routed);
      routed = plan.after;
      return plan;
    });
    return { lane, plans, routed };
  });
  const commit: Commit = {
    number: ledger.commit + 1,
    blocks: lanes.reduce((count, { plans }) => count + plans.length, 0),
    repeatable: changes.every(({ repeatable, hop }) => repeatable || hop !== undefined),
    ...moment,
    routed: Object.fromEntries(lanes.map(({ lane, routed }) => [lane.id, routed])),
    ...ledgerAfter(ledger, changes),
    origins: originsAfter(ledger, changes),
  };
  const origins = Object.values(commit.origins).flatMap((seen) => Object.keys(seen));
  const repeated = origins.length > REPEATED_ORIGINS_MAX ? { ...commit, origins: {} } : commit;
  let room = memory;
  const writes = lanes.map(({ lane, plans }) => {
    const blocks = plans.map(
      ({ body, ...header }, index) =>
        new NewBlock({ commit: index === 0 ? commit : repeated, ...header }, body),
    );
    const bytes = laidOut(blocks, lane, room);
    room = room.subarray(bytes.length);
    return { lane, bytes };
  });
  return { commit, writes };
}
