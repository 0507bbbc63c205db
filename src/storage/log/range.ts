/** Reads the log by Record time, from its files alone: it needs no lock, and no Ledger. */
import { join } from "node:path";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import { type Disk, unlessMissing } from "../disk.js";
import type { LogMark } from "../ledger/holds.js";
import { SchemaStore } from "../schemas.js";
import { ChannelReader } from "./channels.js";
import { Lane } from "./lane.js";
import { LogIndex } from "./log-index.js";
import { AS_STORED, type ClockSteps, type RealTime } from "./real-time.js";
import { BlockReader, type Extent, RECORDS_ONLY, type SegmentFile, scanSegment } from "./scan.js";

export interface LogFiles {
  readonly disk: Disk;
  readonly dir: string;
  readonly schemas: SchemaStore;
  readonly channels: ChannelReader;
  readonly blocks: BlockReader;
}

export function logFilesIn(disk: Disk, dir: string): LogFiles {
  const schemas = new SchemaStore(disk, dir);
  const channels = new ChannelReader(schemas);
  return { disk, dir, schemas, channels, blocks: new BlockReader(disk, channels) };
}

export interface Range {
  /** Record times, both inclusive. */
  readonly start: bigint;
  readonly end: bigint;
  /** The part of the log to look in. By default, all that is there. */
  readonly part?: { readonly from: LogMark; readonly to: LogMark };
  /** What the caller has read of the folder already. */
  readonly known?: {
    readonly index: LogIndex;
    readonly lanes: readonly Pick<Lane, "id" | "segments">[];
  };
  /** With these, times are real times, in the range and in the Records. */
  readonly steps?: ClockSteps;
  isWanted(names: Pick<RoutedChannel, "topic" | "origin">): boolean;
}

/** A stretch of a lane that cannot be read, and may have had Records of the range. */
interface Gap {
  readonly lane: string;
  /** The segment that is damaged. Without it, the stretch has been freed. */
  readonly file?: string;
}

/** Where some blocks lie: before the range, partly in it, or where nothing is wanted. */
type Place = "early" | "within" | "elsewhere";

/** The Records of one lane, a block's worth at a time. */
export class LaneRange {
  readonly lane: string;
  /** Whole once `blocks` has ended. */
  gaps: Gap[] = [];
  /** Whether the lane had any Record that is wanted, of whatever time. */
  hasWanted = false;
  readonly #files: LogFiles;
  readonly #range: Range;
  readonly #index: LogIndex;
  #isPast = false;

  constructor(files: LogFiles, range: Range, lane: string, index: LogIndex) {
    this.#index = index;
    this.#files = files;
    this.#range = range;
    this.lane = lane;
  }

  async *blocks(): AsyncGenerator<RoutedRecord[]> {
    const { part } = this.#range;
    const offsetIn = (mark: LogMark): number => new Map(Object.entries(mark)).get(this.lane) ?? 0;
    const segments = await this.#segments();
    const to = part ? offsetIn(part.to) : Number.POSITIVE_INFINITY;
    let reached = part ? offsetIn(part.from) : 0;
    for (const whole of segments) {
      const segment = { ...whole, end: Math.min(whole.end, to) };
      if (segment.end <= Math.max(reached, segment.start)) continue;
      if (segment.start > reached) this.#missing();
      const realTime = this.#range.steps?.of(this.#index.of(whole)) ?? AS_STORED;
      for (const { start, end, place } of this.#stretchesOf(whole, realTime)) {
        const extent = { start: Math.max(start, reached), end: Math.min(end, segment.end) };
        if (extent.end <= extent.start) continue;
        const isOpen = !part && whole === segments.at(-1) && end === whole.end;
        if (place === "early") this.gaps = [];
        if (place === "within") yield* this.#read(segment, extent, isOpen, realTime);
      }
      reached = segment.end;
    }
    if (part && reached < to) this.#missing();
  }

  async #segments(): Promise<readonly SegmentFile[]> {
    const known = this.#range.known?.lanes.find(({ id }) => id === this.lane);
    if (known) return known.segments;
    const lane = new Lane(this.#files.disk, this.#files.dir, this.lane);
    await lane.findSegments();
    return lane.segments;
  }

  #placeOf(first: bigint, last: bigint, realTime: RealTime): Place {
    const { start, end } = this.#range;
    const times = [realTime(first), realTime(last)];
    // Times of two clocks say nothing of those between them.
    if (times[0] !== first && times[1] === last) return "within";
    if (times.every((time) => time < start)) return "early";
    return times.every((time) => time > end) ? "elsewhere" : "within";
  }

  /** The segment in parts, of which only those `within` have to be read. */
  #stretchesOf(segment: SegmentFile, realTime: RealTime): (Extent & { place: Place })[] {
    const summary = this.#index.of(segment);
    const hasWanted = summary?.topics.some(this.#range.isWanted);
    const stretches: (Extent & { place: Place })[] = [];
    const extend = (end: number, place: Place): void => {
      const joined = stretches.at(-1)?.place === place ? stretches.pop() : undefined;
      stretches.push({
        start: joined?.start ?? stretches.at(-1)?.end ?? segment.start,
        end,
        place,
      });
    };
    let lastPlace: Place = "within";
    for (const { first, last, end } of summary?.stretches ?? []) {
      lastPlace = this.#placeOf(first, last, realTime);
      extend(end, lastPlace === "within" && !hasWanted ? "elsewhere" : lastPlace);
    }
    // What follows the last intact block is damaged, and its Records came just after that block's.
    if (summary) extend(summary.end, lastPlace);
    extend(segment.end, "within");
    return stretches;
  }

  /** The tail of an open segment may be in the middle of its write. */
  async *#read(
    segment: SegmentFile,
    extent: Extent,
    isOpen: boolean,
    realTime: RealTime,
  ): AsyncGenerator<RoutedRecord[]> {
    const { disk, blocks } = this.#files;
    let reached = extent.start;
    const { isWanted } = this.#range;
    const part = { ...segment, end: extent.end };
    for await (const block of scanSegment(disk, part, extent.start, RECORDS_ONLY)) {
      const { header, start, end } = block;
      const place = this.#placeOf(BigInt(header.times[0]), BigInt(header.times[1]), realTime);
      const all = place === "within" ? (await blocks.read(segment, block, isWanted))?.records : [];
      if (!all) continue;
      if (start > reached) this.#missing(segment.path);
      reached = end;
      if (place === "early") this.gaps = [];
      const timed = (record: RoutedRecord): RoutedRecord => ({
        ...record,
        time: realTime(record.time),
      });
      const records = this.#select(realTime === AS_STORED ? all : all.map(timed));
      if (records.length > 0) yield records;
    }
    if (reached >= extent.end || isOpen) return;
    const file = await unlessMissing(disk.open(segment.path, "r"));
    await file?.close();
    this.#missing(file && segment.path);
  }

  #select(records: readonly RoutedRecord[]): RoutedRecord[] {
    const { start, end } = this.#range;
    return records.filter(({ time }) => {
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
  const { disk, dir, blocks } = files;
  const { part, known } = range;
  const index = known?.index ?? (await new LogIndex(disk, dir, blocks).load());
  const lanes = part
    ? Object.keys(part.to)
    : (known?.lanes.map(({ id }) => id) ??
      (await unlessMissing(disk.list(join(dir, "log")))) ??
      []);
  return lanes.sort().map((lane) => new LaneRange(files, range, lane, index));
}
