/** A map is latched, so it has often come before the console watched. This finds it on the disk. */
import { existsSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Runtime } from "../../actors/runtime.js";
import { isStore, rowsTableOf } from "../../plugins/destinations/sqlite/tables.js";
import { type RoutedRecord, routedChannel } from "../../record/routed.js";
import { DataFolder } from "../../storage/data-folder.js";
import { LogContents } from "../../storage/history/contents.js";
import { HISTORY_LATCHED_FILE, Latched } from "../../storage/latched.js";
import { laneRanges } from "../../storage/log/range.js";
import { openSqliteToRead, type Sqlite } from "../../storage/sqlite.js";
import { keyOf, type Published } from "./topics.js";

/** A cell is two or three characters in the store. */
const JSON_BYTES_MAX: number = 32 * 1024 * 1024;
const TOPICS_MAX = 8192;
const ROWS_SCANNED = 2000;

export interface StoredQuery {
  isTopic(topic: string): boolean;
  /** By default, any. */
  readonly origins?: ReadonlySet<string>;
  /** Of at most so many pairs of origin and topic. */
  readonly count: number;
  /** Each one's Records that are this close to its last. */
  readonly spanNs: bigint;
}

function isWantedBy({ isTopic, origins }: StoredQuery, { topic, origin }: Published): boolean {
  return isTopic(topic) && (origins?.has(origin) ?? true);
}

/** The history, any backlog, and the latched messages whose segments have gone. */
async function* fromLog(
  folder: DataFolder,
  log: LogContents,
  query: StoredQuery,
): AsyncGenerator<RoutedRecord> {
  const entries = log.segments
    .flatMap(({ topics, ...within }) => topics.map((entry) => ({ entry, ...within })))
    .filter(({ entry }) => isWantedBy(query, entry))
    .sort((a, b) => Number(b.entry.last - a.entry.last));
  const read = new Set<string>();
  for (const { entry, lane, segment } of entries) {
    // Static transforms have a slot for each set of frames.
    const key = keyOf(entry) + (entry.topic.endsWith("_static") ? entry.slot : "");
    if (read.has(key) || read.size >= query.count) continue;
    read.add(key);
    const [range] = await laneRanges(folder.files, {
      ...{ start: entry.last - query.spanNs, end: entry.last, steps: log.steps },
      isWanted: ({ topic, origin }) => topic === entry.topic && origin === entry.origin,
      known: { index: folder.index, lanes: [{ id: lane.id, segments: [segment] }] },
    });
    for await (const block of range?.blocks() ?? []) yield* block;
  }
  for (const name of [HISTORY_LATCHED_FILE, "latched"]) {
    const { records } = await Latched.read(folder.files, name);
    yield* records.filter(({ channel }) => isWantedBy(query, channel));
  }
}

async function* fromTable(
  database: Sqlite,
  table: string,
  query: StoredQuery,
): AsyncGenerator<RoutedRecord> {
  // DISTINCT would read the whole index, and this seeks once a topic.
  const topicAfter = database
    .prepare<[string], string>(`SELECT topic FROM ${table} WHERE topic > ? ORDER BY topic LIMIT 1`)
    .pluck();
  const newest = database
    .prepare<[string], { row: bigint; origin: string; time: bigint }>(`
      SELECT rowid AS row, origin, time FROM ${table} WHERE topic = ?
      ORDER BY time DESC LIMIT ${ROWS_SCANNED}`)
    .safeIntegers();
  const dataAt = database
    .prepare<[bigint], Buffer>(`
      SELECT CAST(data AS BLOB) FROM ${table}
      WHERE rowid = ? AND octet_length(data) <= ${JSON_BYTES_MAX}`)
    .pluck();
  const lasts = new Map<string, bigint>();
  let topic = topicAfter.get("");
  for (let count = 1; topic !== undefined && count <= TOPICS_MAX; count++) {
    const isTopic = query.isTopic(topic);
    for (const { row, origin, time } of isTopic ? newest.all(topic) : []) {
      const key = keyOf({ origin, topic });
      const last = lasts.get(key) ?? (lasts.size < query.count ? time : undefined);
      if (last === undefined || !isWantedBy(query, { origin, topic })) continue;
      lasts.set(key, last);
      const payload = last - time <= query.spanNs && dataAt.get(row);
      const names = { topic, origin, idPrefix: "", lane: "", routes: [] };
      const channel = routedChannel({ ...names, encoding: "json" });
      if (payload) yield { channel, time, payload, serial: 0 };
    }
    if (isTopic || count % 256 === 0) await nextTurn();
    topic = topicAfter.get(topic);
  }
}

async function* fromStore(path: string, query: StoredQuery): AsyncGenerator<RoutedRecord> {
  if (!existsSync(path)) return;
  const database = openSqliteToRead(path, 50);
  try {
    const table = isStore(database) && rowsTableOf(database);
    if (table) yield* fromTable(database, table, query);
  } finally {
    database.close();
  }
}

/** One look at the data folder, for several queries. Their Records come in no order. */
export async function openStored(
  { dataDir, storePath }: { readonly dataDir: string; readonly storePath: string },
  runtime: Runtime,
): Promise<(query: StoredQuery) => AsyncGenerator<RoutedRecord>> {
  const folder = await DataFolder.read(dataDir, runtime);
  const log = await LogContents.read(folder);
  return async function* (query) {
    yield* fromLog(folder, log, query);
    yield* fromStore(storePath, query);
  };
}
