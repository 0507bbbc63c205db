import type { RoutedRecord } from "../../record/routed.js";
import { countOf } from "../../record/tally.js";
import type { Account } from "../account.js";
import type { Disk } from "../disk.js";
import { decodeBody } from "./body.js";
import type { ChannelReader } from "./channel-text.js";
import type { Lane } from "./lane.js";
import { type SegmentFile, scanSegment } from "./scan.js";

/** A Destination's next Records in a lane, with none missing between them. */
export interface Run {
  /** The number of the first. Those from the cursor up to it could not be read. */
  readonly first: number;
  readonly records: readonly RoutedRecord[];
  /** Where the block after the last one starts. */
  readonly nextOffset: number;
}

/** Reading stops with the block that reaches either. */
export interface RunSize {
  readonly bytes: number;
  readonly records: number;
}

interface Reading {
  readonly disk: Disk;
  readonly channels: ChannelReader;
  readonly account: Account;
  readonly size: RunSize;
}

async function readSegment(
  { disk, channels, account, size }: Reading,
  lane: string,
  segment: SegmentFile,
): Promise<Run | undefined> {
  const { key, remembered } = account;
  const { consumed, offset } = account.cursor(lane);
  const repeatedEnd = remembered?.lane === lane ? remembered.first + remembered.count : 0;
  const records: RoutedRecord[] = [];
  let [first, nextOffset, bytes] = [consumed, offset, 0];
  for await (const block of scanSegment(disk, segment, offset)) {
    const before = countOf(block.header.before, key);
    const next = first + records.length;
    if (countOf(block.header.after, key) <= Math.max(before, next)) continue;
    const body = await block.body();
    const all = body && (await decodeBody(body, channels));
    const own = all?.filter(({ channel }) =>
      channel.routes.some((route) => route.destination === key),
    );
    const isSound = body && own && before + own.length <= countOf(block.header.after, key);
    if (records.length > 0 && (!isSound || before > next)) break;
    if (!isSound) continue;
    if (records.length === 0) first = Math.max(first, before);
    records.push(...own.slice(Math.max(0, next - before)));
    nextOffset = block.end;
    bytes += body.length;
    const isFull = bytes >= size.bytes || records.length >= size.records;
    if (isFull && first + records.length >= repeatedEnd) break;
  }
  return records.length > 0 ? { first, records, nextOffset } : undefined;
}

/** A run stays within one segment, so an eviction takes all of it or none. */
export async function readRun(reading: Reading, lane: Lane): Promise<Run> {
  const { key } = reading.account;
  const { consumed } = reading.account.cursor(lane.id);
  // Commits go on meanwhile, and what they add must not look lost.
  const nothing: Run = { first: countOf(lane.routed, key), records: [], nextOffset: lane.end };
  const segments = lane.segments
    .filter((_, index) => lane.holds(index, key, consumed))
    .map((segment) => ({ ...segment }));
  for (const segment of segments) {
    const run = await readSegment(reading, lane.id, segment);
    if (run) return run;
  }
  return nothing;
}
