/** Every store at once. A Record that several have counts once, and one that fails hides no other. */
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { codecFor } from "../../../formats/payload.js";
import type { PostgresConfig } from "../../../plugins/destinations/postgres/config.js";
import type { DatasetLayout } from "../../../record/dataset.js";
import { type Channel, RECORD_BYTES_MAX } from "../../../record/record.js";
import { systemClock } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import type { Picture } from "../../api.js";
import { WHOLE_TIME } from "../points.js";
import { copyOf, type Sample, type SampleCopy } from "../sample.js";
import { type LinesQuery, SeriesCache, type StoredLine } from "../series-cache.js";
import { HistoryRecords } from "./history.js";
import type { ReadingTable } from "./questdb.js";
import { SqliteRecords } from "./sqlite.js";
import type { Latest, RecordStore, TopicPart } from "./store.js";

const ORIGINS_MAX = 16_384;
const KEPT_MAX = 32;

/** The search for a topic's origins goes on after this long, and a later call gets the rest. */
const ORIGINS_WAIT_MS = 200;

/** What took longer than this is reused for a while, although the store has changed. */
const SLOW_MS = 200;
const KEEP_PER_READ_MS = 30;

export interface StoreSettings {
  readonly sqlitePath: string;
  readonly dataDir: string;
  readonly expectsHistory: boolean;
  readonly postgres: readonly {
    readonly config: PostgresConfig;
    readonly datasets: readonly DatasetLayout[];
  }[];
  readonly questdb: readonly ReadingTable[];
  /** Where the configuration's relative paths start. */
  readonly baseDir: string;
}

export interface Found<Item> {
  readonly items: Item[];
  /** Why a store could not be read. */
  readonly error?: string | undefined;
}

/** A Record that the engine has in memory. */
export interface LiveRecord extends Pick<Sample, "origin" | "timeMs"> {
  readonly channel: Pick<Channel, "encoding" | "schema">;
  readonly payload: Uint8Array;
}

async function storesOf(settings: StoreSettings): Promise<RecordStore[]> {
  const { sqlitePath, dataDir, expectsHistory, baseDir } = settings;
  const stores: RecordStore[] = [
    new HistoryRecords(dataDir, expectsHistory),
    new SqliteRecords(sqlitePath),
  ];
  const resolvePath = (path: string): string =>
    /^~(\/|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(baseDir, path);
  for (const { config, datasets } of settings.postgres) {
    const { PostgresRecords } = await import("./postgres.js");
    stores.push(new PostgresRecords({ ...config, resolvePath }, datasets));
  }
  for (const table of settings.questdb) {
    stores.push(new (await import("./questdb.js")).QuestdbReadings(table));
  }
  return stores;
}

function newestOf(samples: readonly Sample[], count: number): Sample[] {
  const byId = new Map(samples.toReversed().map((sample) => [sample.id, sample]));
  return [...byId.values()]
    .reverse()
    .sort((a, b) => b.timeMs - a.timeMs)
    .slice(0, count);
}

function keep<Value>(kept: Map<string, Value>, key: string, value: Value): Value {
  kept.delete(key);
  if (kept.set(key, value).size > KEPT_MAX) kept.delete(kept.keys().next().value as string);
  return value;
}

function untilMsOf(beganMs: number): number {
  const nowMs = systemClock.monotonicMs();
  return nowMs - beganMs > SLOW_MS ? nowMs + KEEP_PER_READ_MS * (nowMs - beganMs) : 0;
}

export class AllStores {
  readonly #stores: Promise<RecordStore[]>;
  readonly #cache = new SeriesCache(systemClock);
  readonly #latest = new Map<string, { mark: string; untilMs: number; samples: Sample[] }>();
  readonly #origins = new Map<string, { names: Set<string>; untilMs: number }>();
  #picture: { readonly id: string; readonly picture: Picture } | undefined;

  constructor(settings: StoreSettings) {
    this.#stores = storesOf(settings);
  }

  lines(query: LinesQuery, signal: AbortSignal): Promise<Found<StoredLine>> {
    return this.#each((store) => this.#cache.lines(store, query, signal));
  }

  /** Newest first. */
  async latest(query: TopicPart & Latest): Promise<Found<SampleCopy>> {
    const { items, error } = await this.#each((store, at) => this.#latestIn(store, at, query));
    return {
      items: newestOf(items, query.count).map((sample) => copyOf(sample, Number.POSITIVE_INFINITY)),
      error,
    };
  }

  /** The start of the last Record of each topic, but for those that the caller knows. */
  async topics(query: {
    except: ReadonlySet<string>;
    characters: number;
  }): Promise<Found<SampleCopy>> {
    const { items, error } = await this.#each((store) =>
      store.topics((topic) => !query.except.has(topic)),
    );
    const lasts = new Map(
      items
        .reverse()
        .sort((a, b) => a.timeMs - b.timeMs)
        .map((last) => [last.topic, last]),
    );
    return { items: [...lasts.values()].map((last) => copyOf(last, query.characters)), error };
  }

  async origins(part: TopicPart): Promise<string[]> {
    const key = JSON.stringify(part);
    const search = keep(
      this.#origins,
      key,
      this.#origins.get(key) ?? { names: new Set<string>(), untilMs: 0 },
    );
    const beganMs = systemClock.monotonicMs();
    if (beganMs < search.untilMs) return [...search.names];
    search.untilMs = Number.POSITIVE_INFINITY;
    const searching = this.#each(async (store) => {
      for await (const page of store.origins(part)) {
        for (const name of page) if (search.names.size < ORIGINS_MAX) search.names.add(name);
      }
      return [];
    }).then(() => {
      search.untilMs = untilMsOf(beganMs);
    });
    await Promise.race([searching, delay(ORIGINS_WAIT_MS)]);
    return [...search.names];
  }

  /** Of the live Record if there is one, and else of the last stored one. */
  async picture({
    live,
    ...part
  }: TopicPart & { live?: LiveRecord | undefined }): Promise<Picture | undefined> {
    const { pictureOf } = await import("../picture.js");
    if (live)
      return pictureOf({ ...live, data: () => codecFor(live.channel).decode(live.payload) });
    const latest = { toMs: WHOLE_TIME[1], count: 1, bytesMax: RECORD_BYTES_MAX };
    const { items, error } = await this.#each((store) => store.latest(part, latest));
    const [last] = newestOf(items, 1);
    if (!last && error) throw new Error(error);
    if (last?.id !== this.#picture?.id)
      this.#picture = last && { id: last.id, picture: pictureOf(last) };
    return this.#picture?.picture;
  }

  async #latestIn(store: RecordStore, at: number, query: TopicPart & Latest): Promise<Sample[]> {
    const mark = JSON.stringify(await store.mark(query.topic));
    if (mark === undefined) return [];
    const key = JSON.stringify([at, query]);
    const [kept, beganMs] = [this.#latest.get(key), systemClock.monotonicMs()];
    if (kept && (kept.mark === mark || beganMs < kept.untilMs)) return kept.samples;
    const samples = await store.latest(query, query);
    // Only the search for one origin can be long.
    const untilMs = query.origin === undefined ? 0 : untilMsOf(beganMs);
    return keep(this.#latest, key, { mark, untilMs, samples }).samples;
  }

  async #each<Item>(
    read: (store: RecordStore, at: number) => Promise<Item[]>,
  ): Promise<Found<Item>> {
    const results = await Promise.allSettled((await this.#stores).map(read));
    const failure = results.find((result) => result.status === "rejected");
    const items = results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
    return { items, error: failure && messageOf(failure.reason) };
  }
}
