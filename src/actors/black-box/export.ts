/** Writes a range of the log as MCAP, and says which of the requested times and topics it lacks. */
import { dirname } from "node:path";
import type { McapMessage } from "../../formats/recordings/mcap/writer.js";
import { TIME_MAX } from "../../formats/recordings/recording.js";
import { type Selection, topicFilter, topicGlob } from "../../formats/recordings/selection.js";
import { earliestOf, latestOf, nanosOfMs } from "../../record/record.js";
import type { RoutedRecord } from "../../record/routed.js";
import { DataFolder, savedHistory } from "../../storage/data-folder.js";
import { LogContents } from "../../storage/history/contents.js";
import { HISTORY_LATCHED_FILE, Latched } from "../../storage/latched.js";
import { slotOf } from "../../storage/log/latched-slot.js";
import type { Range } from "../../storage/log/range.js";
import { sleep } from "../../support/clock.js";
import type { Ask } from "../requests.js";
import type { Runtime } from "../runtime.js";
import { type Coverage, coverageOf, type Shortfall } from "./coverage.js";
import { type Contents, Extract, type McapFile, writeMcap } from "./extract.js";

/** A pin ends by itself after this long, in case its export is killed. It is renewed before. */
const PIN_MS = 60_000;

export interface ExportOptions extends Selection, Pick<McapFile, "willWrite"> {
  readonly path: string;
  readonly origins?: readonly string[];
  /** In place of `start` and `end`: so many milliseconds, up to the newest Record. */
  readonly lastMs?: number;
  /** Asks the running Shipper, if there is one, so that it removes nothing of the range meanwhile. */
  readonly ask?: Ask<"pinHistory" | "unpinHistory">;
  readonly signal?: AbortSignal;
  /** The export takes a topic that fails this for one that the log does not have. */
  allows?(topic: string): boolean;
  /** Gives what is written in a message's place: the message with fewer fields, or nothing. */
  redact?(message: McapMessage): McapMessage[];
  /** Writes and names the files, in place of an MCAP file at `path`. */
  write?(messages: AsyncIterable<readonly McapMessage[]>): Promise<Contents>;
  /** Gets the share that is done, from 0 to 1, and how many messages that is. */
  progress?(share: number, messages: number): void;
}

export interface Exported extends Contents, Omit<Coverage, "shortfalls"> {
  /** The files in which some of the range could not be read. */
  readonly damaged: readonly string[];
  /** Why the file lacks some of what was asked for. */
  readonly truncated: readonly (Shortfall | "no_messages" | "unmatched" | "damaged")[];
  /** The topics and origins that were asked for, and of which the log has nothing. */
  readonly unmatched: readonly string[];
}

/** The newest Record's time. An earlier boot's clock may have been ahead of the last one's. */
function newestTime({ segments }: LogContents, hasOrigin: (origin: string) => boolean): bigint {
  const own = segments.filter(({ topics }) => topics.some(({ origin }) => hasOrigin(origin)));
  const [last] = own.toSorted((a, b) => b.summary.agesMs[1] - a.summary.agesMs[1]);
  const entries = own
    .filter(({ summary }) => summary.moments?.[1].boot === last?.summary.moments?.[1].boot)
    .flatMap(({ topics }) => topics.filter(({ origin }) => hasOrigin(origin)));
  const kept = entries.filter((entry) => entry.kept);
  return latestOf((kept.length > 0 ? kept : entries).map((entry) => entry.last)) ?? 0n;
}

/** The latched messages in force at `opening`, and later ones whose segments may have gone. */
async function latchedOf(
  contents: LogContents,
  stores: readonly Latched[],
  { end, isWanted }: Range,
  opening: bigint,
): Promise<RoutedRecord[]> {
  const records = [
    ...stores.flatMap((store) => store.between(opening, end)),
    ...(await contents.latchedAt(opening, isWanted)),
  ].filter(({ channel }) => isWanted(channel));
  records.sort((left, right) => Number(left.time - right.time));
  const inForce = new Map(
    records.filter(({ time }) => time <= opening).map((record) => [slotOf(record), record]),
  );
  return records.filter(
    (record) => record.time > opening || inForce.get(slotOf(record)) === record,
  );
}

async function* redacted(
  batches: AsyncIterable<readonly McapMessage[]>,
  redact: ExportOptions["redact"],
): AsyncGenerator<readonly McapMessage[]> {
  for await (const batch of batches) yield redact ? batch.flatMap(redact) : batch;
}

async function* reporting(
  batches: AsyncIterable<readonly McapMessage[]>,
  [first, last]: readonly [bigint, bigint],
  progress: ExportOptions["progress"],
): AsyncGenerator<readonly McapMessage[]> {
  let [share, messages] = [0, 0];
  for await (const batch of batches) {
    yield batch;
    const { time = first } = batch.at(-1) ?? {};
    share = Math.min(1, Math.max(share, Number(time - first) / Number(last - first || 1n)));
    messages += batch.length;
    progress?.(share, messages);
  }
}

/** The pin only spares the export a loss that it would report, so it goes on without one. */
async function whilePinned<Result>(
  { clock, random }: Runtime,
  { ask, topics }: ExportOptions,
  { start, end }: Range,
  work: () => Promise<Result>,
): Promise<Result> {
  if (!ask) return work();
  const id = `export-${random.epoch()}`;
  const window = { start: String(start), end: String(end), topics: topics?.map(topicGlob) };
  const pin = (): Promise<unknown> =>
    ask("pinHistory", { id, ...window, forMs: PIN_MS }).catch(() => undefined);
  const done = new AbortController();
  const renew = async (): Promise<void> => {
    for (;;) {
      await sleep(clock, PIN_MS / 3, done.signal);
      if (done.signal.aborted) return;
      await pin();
    }
  };
  await pin();
  const renewing = renew();
  try {
    return await work();
  } finally {
    done.abort();
    await renewing;
    await ask("unpinHistory", { id }).catch(() => undefined);
  }
}

async function writeRange(
  folder: DataFolder,
  log: LogContents,
  range: Range,
  { path, signal, willWrite, progress, redact, start, write }: ExportOptions,
): Promise<Contents & Pick<Exported, "damaged">> {
  const { files } = folder;
  const entries = log.segments
    .flatMap(({ topics }) => topics)
    .filter((one) => range.isWanted(one) && one.first <= range.end && one.last >= range.start);
  const firstRead = await new Extract(files, { ...range, latched: [] }).firstTime();
  // The log is in order of arrival, so the first that is read need not be the earliest.
  const firsts = [firstRead ?? [], entries.map(({ first }) => first)]
    .flat()
    .map((time) => latestOf([time, range.start]) ?? time);
  const opening = earliestOf(firsts) ?? start ?? 0n;
  const closing = earliestOf([range.end, latestOf(entries.map(({ last }) => last)) ?? opening]);
  const stores = [await Latched.read(files), await Latched.read(files, HISTORY_LATCHED_FILE)];
  const latched = await latchedOf(log, stores, range, opening);
  const extract = new Extract(files, { ...range, latched, opening, signal });
  const topics = new Set(latched.map(({ channel }) => channel.topic));
  const isLatched = (topic: string): boolean => topics.has(topic);
  const target = { path: `${path}.part`, metadata: {}, isLatched, willWrite };
  const messages = reporting(redacted(extract.messages(), redact), [opening, closing], progress);
  const contents = await (write?.(messages) ?? writeMcap(files, target, messages));
  if (!write) {
    await files.disk.rename(target.path, path).catch(async (error) => {
      await files.disk.remove(target.path);
      throw error;
    });
  }
  await files.disk.syncDir(dirname(path));
  const damaged = [
    ...extract.lanes.flatMap(({ gaps }) => gaps.flatMap(({ file }) => file ?? [])),
    ...stores.flatMap((store) => (store.wasDamaged ? [store.path] : [])),
  ];
  return { ...contents, damaged };
}

/** Writes a range of the log as MCAP. An engine may be writing to the folder meanwhile. */
export async function exportLog(
  runtime: Runtime,
  dir: string,
  given: ExportOptions,
): Promise<Exported> {
  const folder = await DataFolder.read(dir, runtime);
  const log = await LogContents.read(folder);
  const [isSelected, { allows = () => true }] = [topicFilter(given), given];
  const hasTopic = (topic: string): boolean => isSelected(topic) && allows(topic);
  const hasOrigin = (origin: string): boolean => given.origins?.includes(origin) ?? true;
  const newest = given.lastMs === undefined ? undefined : newestTime(log, hasOrigin);
  const options =
    newest === undefined
      ? given
      : { ...given, start: newest - nanosOfMs(given.lastMs ?? 0), end: newest };
  const range: Range = {
    start: options.start ?? -TIME_MAX,
    end: options.end ?? TIME_MAX,
    isWanted: ({ topic, origin }) => hasTopic(topic) && hasOrigin(origin),
    known: { index: folder.index, lanes: folder.ledger.lanes },
    steps: log.steps,
  };
  const request = { start: options.start, end: options.end, hasTopic, hasOrigin };
  const ask = folder.ledger.history && options.ask;
  const [contents, { shortfalls, ...coverage }] = await whilePinned(
    runtime,
    { ...options, ask },
    range,
    async () => {
      const written = await writeRange(folder, log, range, options);
      // What was freed during the export counts as missing.
      return [
        written,
        coverageOf(log.stillThere(), await savedHistory(runtime.disk, dir), request),
      ] as const;
    },
  );
  const found = [
    ...contents.topics.map(({ topic }) => topic),
    ...coverage.available.flatMap(({ topics }) => topics.filter(allows)),
  ];
  const unmatched = [
    ...(options.topics ?? []).filter((topic) => !found.some(topicFilter({ topics: [topic] }))),
    ...(options.origins ?? []).filter(
      (origin) => !coverage.available.some(({ origins }) => origins.includes(origin)),
    ),
  ];
  const truncated = [
    ...(contents.messages === contents.latched ? (["no_messages"] as const) : []),
    ...shortfalls.filter((cause) => newest === undefined || cause !== "early_end"),
    ...(unmatched.length > 0 ? (["unmatched"] as const) : []),
    ...(contents.damaged.length > 0 ? (["damaged"] as const) : []),
  ];
  return { ...contents, truncated, unmatched, ...coverage };
}
