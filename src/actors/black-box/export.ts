import { dirname } from "node:path";
import { TIME_MAX } from "../../formats/recordings/recording.js";
import { type Selection, topicFilter } from "../../formats/recordings/selection.js";
import type { RoutedChannel } from "../../record/routed.js";
import { DataFolder, type Platform } from "../../storage/data-folder.js";
import { Latched } from "../../storage/latched.js";
import type { LogMark } from "../../storage/ledger/holds.js";
import { logFilesIn } from "../../storage/log/range.js";
import { type AvailableRange, coverageOf, type Shortfall } from "./coverage.js";
import { type Contents, Extract, writeMcap } from "./extract.js";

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

/** What is latched opens the file at this time. It takes a pass: the log is in order of arrival. */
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
  // Where the lanes end before the file is written: what comes meanwhile may not be in it.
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
  // Afterwards, so that a segment that was freed meanwhile counts as missing.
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
