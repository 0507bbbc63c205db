/** Which times and topics the log still has, held against those that an export asks for. */

import { TIME_MAX } from "../../formats/recordings/recording.js";
import type { Selection } from "../../formats/recordings/selection.js";
import type { RoutedChannel } from "../../record/routed.js";
import type { LogMark } from "../../storage/ledger/holds.js";
import { Lane } from "../../storage/log/lane.js";
import { LaneRange, type LogFiles } from "../../storage/log/range.js";
import type { Extent } from "../../storage/log/scan.js";

/**
 * A Record of another topic this near an end of the range shows that the log reaches that end, so
 * a rare topic does not look incomplete. One further off may go by another clock.
 */
const NEAR_NS = 60_000_000_000n;

/** Records that the log has without a hole between them. Both times are inclusive. */
export interface AvailableRange {
  start: bigint;
  end: bigint;
  readonly topics: string[];
  readonly origins: string[];
}

/** Why an export lacks some of its range. */
export type Shortfall = "late_start" | "early_end" | "evicted";

interface Request extends Pick<Selection, "start" | "end"> {
  hasOrigin(origin: string): boolean;
  isWanted(channel: RoutedChannel): boolean;
}

class Summary {
  #times: { start: bigint; end: bigint } | undefined;
  readonly #topics = new Set<string>();
  readonly #origins = new Set<string>();

  add({ topic, origin }: RoutedChannel, time: bigint): void {
    this.#times ??= { start: time, end: time };
    if (time < this.#times.start) this.#times.start = time;
    if (time > this.#times.end) this.#times.end = time;
    this.#topics.add(topic);
    this.#origins.add(origin);
  }

  get range(): AvailableRange | undefined {
    const names = { topics: [...this.#topics].sort(), origins: [...this.#origins].sort() };
    return this.#times && { ...this.#times, ...names };
  }
}

/** Segments of a lane that follow each other. */
interface Stretch {
  readonly all: AvailableRange | undefined;
  readonly wanted: AvailableRange | undefined;
  readonly reachesStart: boolean;
  readonly reachesEnd: boolean;
  /** No segment of its lane has been freed that could have had Records of the range. */
  readonly isWhole: boolean;
}

function extentsOf(lane: Lane): Extent[] {
  const extents: Extent[] = [];
  for (const segment of lane.segments.filter(({ start }) => start < lane.end)) {
    const [start, end] = [segment.start, Math.min(segment.end, lane.end)];
    const joined = extents.at(-1)?.end === start ? extents.pop() : undefined;
    extents.push({ start: joined?.start ?? start, end });
  }
  return extents;
}

async function stretchOf(
  files: LogFiles,
  lane: Lane,
  extent: Extent,
  { start, end, hasOrigin, isWanted }: Request,
): Promise<Stretch> {
  const part = { from: { [lane.id]: extent.start }, to: { [lane.id]: extent.end } };
  const everything = { start: -TIME_MAX, end: TIME_MAX, part, isWanted: () => true };
  const [all, wanted] = [new Summary(), new Summary()];
  let [reachesStart, reachesEnd] = [start === undefined, end === undefined];
  for await (const records of new LaneRange(files, everything, lane.id).blocks()) {
    for (const { channel, time } of records) {
      all.add(channel, time);
      if (!hasOrigin(channel.origin)) continue;
      const isOwn = isWanted(channel);
      if (isOwn) wanted.add(channel, time);
      reachesStart ||= start !== undefined && time <= start && (isOwn || start - time < NEAR_NS);
      reachesEnd ||= end !== undefined && time >= end && (isOwn || time - end < NEAR_NS);
    }
  }
  const isWhole = (reachesStart || extent.start === 0) && (reachesEnd || extent.end >= lane.end);
  return { all: all.range, wanted: wanted.range, reachesStart, reachesEnd, isWhole };
}

/** `available` is of what is wanted, or of all that there is if none of it is wanted. */
export async function coverageOf(
  files: LogFiles,
  ends: LogMark,
  request: Request,
): Promise<{ available: AvailableRange[]; shortfalls: Shortfall[] }> {
  const byLane: Stretch[][] = [];
  for (const [id, end] of Object.entries(ends)) {
    const lane = Object.assign(new Lane(files.disk, files.dir, id), { end });
    await lane.findSegments();
    const stretches: Stretch[] = [];
    for (const extent of extentsOf(lane)) {
      stretches.push(await stretchOf(files, lane, extent, request));
    }
    byLane.push(stretches);
  }
  const relevant = byLane.filter((stretches) => stretches.some(({ wanted }) => wanted));
  const isAny = relevant.length > 0;
  const available = byLane.flat().flatMap(({ wanted, all }) => (isAny ? wanted : all) ?? []);
  available.sort((left, right) => Number(left.start - right.start));
  const shortfalls: Shortfall[] = [];
  if (!isAny) return { available, shortfalls };
  if (!relevant.flat().some(({ reachesStart }) => reachesStart)) shortfalls.push("late_start");
  if (!relevant.flat().some(({ reachesEnd }) => reachesEnd)) shortfalls.push("early_end");
  // A range that is open at one end goes as far as the log does, so no hole may lie beyond it.
  const isCovered = (stretches: Stretch[]): boolean =>
    stretches.some(({ isWhole }, index) => {
      if (request.start === undefined) return isWhole && (request.end === undefined || index === 0);
      return isWhole && (request.end !== undefined || index === stretches.length - 1);
    });
  if (shortfalls.length === 0 && !relevant.every(isCovered)) shortfalls.push("evicted");
  return { available, shortfalls };
}
