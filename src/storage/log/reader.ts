import { countOf } from "../../record/ledger.js";
import type { RoutedRecord } from "../../record/routed.js";
import type { Disk } from "../disk.js";
import type { Cursor } from "../ledger/destination-state.js";
import type { Lane } from "./lane.js";
import { type BlockReader, type SegmentFile, scanSegment } from "./scan.js";

/** A Destination's next Records in a lane, with none missing between them. */
export interface Run {
  /** The number of the first. Those from the cursor up to it could not be read. */
  readonly first: number;
  readonly count: number;
  /** Where the block after the last one starts. */
  readonly nextOffset: number;
}

export interface Wanted {
  /** The Destination's name in the log. */
  readonly key: string;
  readonly from: Cursor;
  /** Takes its Records of one block. `run` and `bytes` include them. True ends the run. */
  take(records: readonly RoutedRecord[], run: Run, bytes: number): boolean;
}

interface Reading extends Wanted {
  readonly disk: Disk;
  readonly blocks: BlockReader;
}

async function readSegment(
  { disk, blocks, key, from, take }: Reading,
  segment: SegmentFile,
): Promise<Run | undefined> {
  let run: Run | undefined;
  let bytes = 0;
  for await (const block of scanSegment(disk, segment, from.offset)) {
    const before = countOf(block.header.before, key);
    const next = run ? run.first + run.count : from.consumed;
    if (countOf(block.header.after, key) <= Math.max(before, next)) continue;
    const body = await blocks.read(segment, block);
    const own = body?.records.filter(({ channel }) =>
      channel.routes.some((route) => route.destination === key),
    );
    const isIntact = body && own && before + own.length <= countOf(block.header.after, key);
    if (run && (!isIntact || before > next)) break;
    const records = isIntact ? own.slice(Math.max(0, next - before)) : [];
    if (!body || records.length === 0) continue;
    const first = run?.first ?? Math.max(next, before);
    run = { first, count: (run?.count ?? 0) + records.length, nextOffset: block.end };
    bytes += body.bytes;
    if (take(records, run, bytes)) break;
  }
  return run;
}

/** A run stays within one segment, so an eviction takes all of it or none. */
export async function readRun(reading: Reading, lane: Lane): Promise<Run> {
  const { key, from } = reading;
  // Commits go on meanwhile, and what they add must not look lost.
  const nothing: Run = { first: countOf(lane.routed, key), count: 0, nextOffset: lane.end };
  const segments = lane.segments
    .filter((_, index) => lane.holds(index, key, from.consumed))
    .map((segment) => ({ ...segment }));
  for (const segment of segments) {
    const run = await readSegment(reading, segment);
    if (run) return run;
  }
  return nothing;
}
