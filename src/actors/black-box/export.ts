/** Writes a range of the log as MCAP, and says which of the requested times and topics it lacks. */
import { dirname } from "node:path";
import { TIME_MAX } from "../../formats/recordings/recording.js";
import { type Selection, topicFilter } from "../../formats/recordings/selection.js";
import type { RoutedChannel } from "../../record/routed.js";
import { DataFolder, type Platform } from "../../storage/data-folder.js";
import { Latched } from "../../storage/latched.js";
import type { LogMark } from "../../storage/ledger/holds.js";
import { Lane } from "../../storage/log/lane.js";
import { LaneRange, type LogFiles, logFilesIn } from "../../storage/log/range.js";
import type { Extent } from "../../storage/log/scan.js";
import { type Contents, Extract, writeMcap } from "./extract.js";

/**
 * A Record of another topic this near an end of the range shows that the log reaches that end, so a
 * rare topic does not look incomplete. A Record further away may follow another clock.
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
  /** No segment of the lane has been freed that could have had Records of the range. */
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

/** `available` describes the wanted Records, or all Records if the log has no wanted Record. */
async function coverageOf(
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

interface ExportOptions extends Selection {
  readonly path: string;
  readonly origins?: readonly string[];
}

export interface Exported extends Contents {
  /** The files in which some of the range could not be read. */
  readonly damaged: readonly string[];
  /** Why the file lacks some of what was asked for. */
  readonly truncated: readonly (Shortfall | "no_messages" | "unmatched" | "damaged")[];
  /** The topics and origins that were asked for, and of which the log has nothing. */
  readonly unmatched: readonly string[];
  readonly available: readonly AvailableRange[];
}

/**
 * The time at which latched messages open the file. Finding it takes a pass, since the log is in
 * order of arrival.
 */
async function earliestTime(extract: Extract): Promise<bigint | undefined> {
  let earliest: bigint | undefined;
  for await (const messages of extract.messages()) {
    for (const { time } of messages) if (earliest === undefined || time < earliest) earliest = time;
  }
  return earliest;
}

async function laneEnds(machine: Platform, dir: string): Promise<LogMark> {
  const { ledger } = await DataFolder.read(dir, machine);
  return Object.fromEntries(ledger.lanes.map(({ id, end }) => [id, end]));
}

/** Writes a range of the log as MCAP. An engine may be writing to the folder meanwhile. */
export async function exportLog(
  machine: Platform,
  dir: string,
  options: ExportOptions,
): Promise<Exported> {
  const { disk } = machine;
  const files = logFilesIn(disk, dir);
  const { path, origins, end = TIME_MAX } = options;
  // The lanes' ends are read first, since Records that come later may not be in the file.
  const ends = await laneEnds(machine, dir);
  const hasTopic = topicFilter(options);
  const hasOrigin = (origin: string): boolean => origins?.includes(origin) ?? true;
  const isWanted = ({ topic, origin }: RoutedChannel): boolean =>
    hasTopic(topic) && hasOrigin(origin);
  const all = { start: options.start ?? -TIME_MAX, end, isWanted, latched: [] };
  const store = await Latched.read(files);
  const hasLatched = store.records.some(({ channel }) => isWanted(channel));
  const earliest = hasLatched ? await earliestTime(new Extract(files, all)) : undefined;
  const opening = earliest ?? options.start ?? 0n;
  const latched = store.between(opening, end).filter(({ channel }) => isWanted(channel));
  const extract = new Extract(files, { ...all, latched, opening });
  const topics = new Set(latched.map(({ channel }) => channel.topic));
  const isLatched = (topic: string): boolean => topics.has(topic) || topic.endsWith("/tf_static");
  const partial = `${path}.part`;
  const target = { path: partial, metadata: {}, isLatched };
  const contents = await writeMcap(files, target, extract.messages());
  await disk.rename(partial, path).catch(async (error) => {
    await disk.remove(partial);
    throw error;
  });
  await disk.syncDir(dirname(path));
  const damaged = extract.lanes.flatMap(({ gaps }) => gaps.flatMap(({ file }) => file ?? []));
  if (store.wasDamaged) damaged.push(store.path);
  // Coverage is computed last, so that a segment that was freed meanwhile counts as missing.
  const { available, shortfalls } = await coverageOf(files, ends, {
    ...options,
    hasOrigin,
    isWanted,
  });
  const found = [
    ...contents.topics.map(({ topic }) => topic),
    ...available.flatMap((range) => range.topics),
  ];
  const unmatched = [
    ...(options.topics ?? []).filter((topic) => !found.some(topicFilter({ topics: [topic] }))),
    ...(origins ?? []).filter(
      (origin) => !available.some((range) => range.origins.includes(origin)),
    ),
  ];
  const truncated = [
    ...(contents.messages === contents.latched ? (["no_messages"] as const) : []),
    ...shortfalls,
    ...(unmatched.length > 0 ? (["unmatched"] as const) : []),
    ...(damaged.length > 0 ? (["damaged"] as const) : []),
  ];
  return { ...contents, damaged, truncated, unmatched, available };
}
