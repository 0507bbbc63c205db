/** Samples the SQLite store for the map's trails, on the engine's thread and so a little at a time. */
import { existsSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isStore } from "../../plugins/destinations/sqlite/tables.js";
import { openSqliteToRead, type Sqlite } from "../../storage/sqlite.js";
import type { Clock } from "../../support/clock.js";
import { Mutex } from "../../support/mutex.js";
import { HttpError } from "../http/reply.js";
import type { Sample } from "./sample.js";
import { type Range, StoredTopic, storedNames } from "./stored-topic.js";

const SLICE_MS = 4;
const WAITING_MAX = 32;

/** Up to this many rows in a range are all read. Of more, half as many in evenly spaced runs are. */
const ROWS_MAX = 2400;

/** How far a run looks for one robot's rows among those of a fleet. */
const RUN_SCAN = 2000;
const SHORT_RUN = 16;

interface Spread {
  readonly range: Range;
  readonly origin?: string;
  readonly points: number;
  /** How many rows may be read. */
  readonly rows?: number;
}

/** One look into the store. */
export class StoreReader {
  readonly #database: Sqlite;
  readonly #clock: Clock;
  #sliceBeganMs: number;
  #earlierSlicesMs = 0;

  constructor(database: Sqlite, clock: Clock) {
    this.#database = database;
    this.#clock = clock;
    this.#sliceBeganMs = clock.monotonicMs();
  }

  /** How long it has kept the engine's thread. */
  get busyMs(): number {
    return this.#earlierSlicesMs + this.#clock.monotonicMs() - this.#sliceBeganMs;
  }

  get #isDue(): boolean {
    return this.#clock.monotonicMs() >= this.#sliceBeganMs + SLICE_MS;
  }

  /** Lets the engine run, once the slice is used up. */
  async pause(): Promise<void> {
    if (!this.#isDue) return;
    this.#earlierSlicesMs = this.busyMs;
    await nextTurn();
    this.#sliceBeganMs = this.#clock.monotonicMs();
  }

  topic(name: string): StoredTopic | undefined {
    return StoredTopic.find(this.#database, name);
  }

  /** The Datasets and the topics, each with its last Record. */
  async *lastRecords(): AsyncGenerator<Sample> {
    for (const name of storedNames(this.#database)) {
      yield* [...(this.topic(name)?.latest(1) ?? [])];
      await this.pause();
    }
  }

  /** Shows `visit` the range's Records in order of time, and resolves to whether that was all. */
  async spread(name: string, spread: Spread, visit: (sample: Sample) => void): Promise<boolean> {
    const { range, origin, points, rows = Math.max(ROWS_MAX, points) } = spread;
    const topic = this.topic(name);
    const [first, last] = [topic?.edge(range, "ASC"), topic?.edge(range, "DESC")];
    if (!topic || first === undefined || last === undefined) return true;
    const isAll = !topic.hasMoreThan(rows, range);
    const runs = isAll ? 1 : Math.ceil(points / 2);
    const limit = isAll ? rows : Math.ceil(rows / 2 / runs);
    const scan = origin === undefined ? limit : Math.max(limit, RUN_SCAN);
    const read = topic.reader({ origin, limit, scan });
    const startOf = (run: number): bigint =>
      first + ((last - first + 1n) * BigInt(run)) / BigInt(runs);
    for (let run = 0; run < runs; run++) {
      const samples = read([startOf(run), startOf(run + 1) - 1n]);
      // A query that stays open keeps the writer from starting its WAL afresh.
      for (const sample of limit <= SHORT_RUN ? [...samples] : samples) {
        visit(sample);
        if (this.#isDue) await this.pause();
      }
      await this.pause();
    }
    return isAll;
  }
}

export class StoredTopics {
  readonly #path: string | undefined;
  readonly #clock: Clock;
  readonly #mutex = new Mutex();
  #waiting = 0;

  constructor(path: string | undefined, clock: Clock) {
    this.#path = path;
    this.#clock = clock;
  }

  /** One at a time. Undefined while there is no store. */
  async visit<Value>(
    work: (visit: StoreReader) => Promise<Value> | Value,
  ): Promise<Value | undefined> {
    if (this.#waiting >= WAITING_MAX)
      throw new HttpError(503, "too many requests wait for the store");
    this.#waiting++;
    return this.#mutex.runExclusive(() => this.#open(work)).finally(() => this.#waiting--);
  }

  async #open<Value>(
    work: (visit: StoreReader) => Promise<Value> | Value,
  ): Promise<Value | undefined> {
    if (this.#path === undefined || !existsSync(this.#path)) return undefined;
    const database = openSqliteToRead(this.#path, 50);
    try {
      return isStore(database) ? await work(new StoreReader(database, this.#clock)) : undefined;
    } finally {
      database.close();
    }
  }
}
