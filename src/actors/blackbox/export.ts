import { dirname } from "node:path";
import type { RoutedChannel } from "../../record/routed.js";
import { checkDataFolder } from "../../storage/folder.js";
import { Latched } from "../../storage/latched.js";
import type { LogFiles } from "../../storage/log/range.js";
import { TIME_MAX } from "../../wire/recording/recording.js";
import { type Selection, topicFilter } from "../../wire/recording/selection.js";
import { type Contents, Extract, writeMcap } from "./extract.js";

interface ExportOptions extends Selection {
  readonly path: string;
  readonly origins?: readonly string[];
}

interface Exported extends Contents {
  /** The files in which some of the range could not be read. */
  readonly damaged: readonly string[];
}

/** What is latched opens the file at this time. It takes a pass: the log is in order of arrival. */
async function earliestTime(extract: Extract): Promise<bigint | undefined> {
  let earliest: bigint | undefined;
  for await (const messages of extract.messages()) {
    for (const { time } of messages) if (earliest === undefined || time < earliest) earliest = time;
  }
  return earliest;
}

/** Writes a range of the log as MCAP. An engine may be writing to the folder meanwhile. */
export async function exportLog(files: LogFiles, options: ExportOptions): Promise<Exported> {
  const { disk, dir } = files;
  const { path, origins, end = TIME_MAX } = options;
  await checkDataFolder(disk, dir);
  const hasTopic = topicFilter(options);
  const isWanted = ({ topic, origin }: RoutedChannel): boolean =>
    hasTopic(topic) && (origins?.includes(origin) ?? true);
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
  return { ...contents, damaged: store.wasDamaged ? [...damaged, store.path] : damaged };
}
