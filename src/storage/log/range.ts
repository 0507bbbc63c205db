/** Reads the log by Record time, from its files alone: it needs no lock, and no books. */
import { join } from "node:path";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import { type Disk, unlessMissing } from "../disk.js";
import type { LogMark } from "../ledger/holds.js";
import { SchemaStore } from "../schemas.js";
import { ChannelReader } from "./channel-text.js";
import { Lane } from "./lane.js";
import { type SegmentFile, scanSegment } from "./scan.js";
import { BlockReader } from "./segment-channels.js";

export interface LogFiles {
  readonly disk: Disk;
  readonly dir: string;
  readonly channels: ChannelReader;
  readonly blocks: BlockReader;
}

export function logFilesIn(disk: Disk, dir: string): LogFiles {
  const channels = new ChannelReader(new SchemaStore(disk, dir));
  return { disk, dir, channels, blocks: new BlockReader(disk, channels) };
}

export interface Range {
  /** Record times, both inclusive. */
  readonly start: bigint;
  readonly end: bigint;
  /** The part of the log to look in. By default, all that is there. */
  readonly part?: { readonly from: LogMark; readonly to: LogMark };
  isWanted(channel: RoutedChannel): boolean;
}

/** A stretch of a lane that cannot be read, and may have had Records of the range. */
interface Gap {
  readonly lane: string;
  /** The segment that is damaged. Without it, the stretch has been freed. */
  readonly file?: string;
}

/** The Records of one lane, a block's worth at a time. */
export class LaneRange {
  readonly lane: string;
  /** Whole once `blocks` has ended. */
  gaps: Gap[] = [];
  /** Whether the lane had any Record that is wanted, of whatever time. */
  hasWanted = false;
  readonly #files: LogFiles;
  readonly #range: Range;
  #isPast = false;

  constructor(files: LogFiles, range: Range, lane: string) {
    this.#files = files;
    this.#range = range;
    this.lane = lane;
  }

  async *blocks(): AsyncGenerator<RoutedRecord[]> {
    const { part } = this.#range;
    const offsetIn = (mark: LogMark): number => new Map(Object.entries(mark)).get(this.lane) ?? 0;
    const lane = new Lane(this.#files.disk, this.#files.dir, this.lane);
    await lane.findSegments();
    const to = part ? offsetIn(part.to) : Number.POSITIVE_INFINITY;
    let reached = part ? offsetIn(part.from) : 0;
    for (const whole of lane.segments) {
      const segment = { ...whole, end: Math.min(whole.end, to) };
      if (segment.end <= Math.max(reached, segment.start)) continue;
      if (segment.start > reached) this.#missing();
      const isOpen = !part && whole === lane.segments.at(-1);
      yield* this.#read(segment, Math.max(reached, segment.start), isOpen);
      reached = segment.end;
    }
    if (part && reached < to) this.#missing();
  }

  /** The tail of an open segment may be in the middle of its write. */
  async *#read(
    segment: SegmentFile,
    from: number,
    isOpen: boolean,
  ): AsyncGenerator<RoutedRecord[]> {
    const { disk, blocks } = this.#files;
    let reached = from;
    for await (const block of scanSegment(disk, segment, from)) {
      const { header, start, end } = block;
      const isEarly = BigInt(header.times[1]) < this.#range.start;
      const isLate = BigInt(header.times[0]) > this.#range.end;
      const all = isEarly || isLate ? undefined : (await blocks.read(segment, block))?.records;
      if (!all && !isEarly && !isLate) continue;
      if (start > reached) this.#missing(segment.path);
      reached = end;
      if (isEarly) this.gaps = [];
      const records = this.#select(all ?? []);
      if (records.length > 0) yield records;
    }
    if (reached >= segment.end || isOpen) return;
    const file = await unlessMissing(disk.open(segment.path, "r"));
    await file?.close();
    this.#missing(file && segment.path);
  }

  #select(records: readonly RoutedRecord[]): RoutedRecord[] {
    const { start, end, isWanted } = this.#range;
    return records.filter(({ channel, time }) => {
      if (!isWanted(channel)) return false;
      this.hasWanted = true;
      // What is missing before an earlier Record, or after a later one, was not of the range.
      if (time < start && this.gaps.length > 0) this.gaps = [];
      this.#isPast = time > end;
      return time >= start && time <= end;
    });
  }

  #missing(file?: string): void {
    if (this.#isPast || this.gaps.some((gap) => gap.file === file)) return;
    this.gaps.push({ lane: this.lane, file });
  }
}

export async function laneRanges(files: LogFiles, range: Range): Promise<LaneRange[]> {
  const lanes = range.part
    ? Object.keys(range.part.to)
    : ((await unlessMissing(files.disk.list(join(files.dir, "log")))) ?? []);
  return lanes.sort().map((lane) => new LaneRange(files, range, lane));
}
