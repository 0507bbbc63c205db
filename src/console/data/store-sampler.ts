/** Samples the SQLite store for the map's trails, on the engine's thread and so a little at a time. */
import { existsSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isStore } from "../../plugins/destinations/sqlite/tables.js";
import { openSqliteToRead, type Sqlite } from "../../storage/sqlite.js";
import type { Clock } from "../../support/clock.js";
import type { Sample } from "./sample.js";
import { StoredTopic, storedNames } from "./stored-topic.js";

const SLICE_MS = 4;
const SHORT_RUN = 16;

interface Spread {
  /** Up to this many rows are all read. Of more, half as many are, in evenly spaced runs. */
  readonly rows: number;
  readonly runs: number;
}

export class StoreSampler {
  readonly #database: Sqlite;
  readonly #clock: Clock;
  #sliceBeganMs: number;

  /** Does nothing while there is no store. */
  static async use(
    path: string,
    clock: Clock,
    work: (sampler: StoreSampler) => Promise<void>,
  ): Promise<void> {
    if (!existsSync(path)) return;
    const database = openSqliteToRead(path, 50);
    try {
      if (isStore(database)) await work(new StoreSampler(database, clock));
    } finally {
      database.close();
    }
  }

  private constructor(database: Sqlite, clock: Clock) {
    this.#database = database;
    this.#clock = clock;
    this.#sliceBeganMs = clock.monotonicMs();
  }

  get #isDue(): boolean {
    return this.#clock.monotonicMs() >= this.#sliceBeganMs + SLICE_MS;
  }

  /** Lets the engine run, once the slice is used up. */
  async pause(): Promise<void> {
    if (!this.#isDue) return;
    await nextTurn();
    this.#sliceBeganMs = this.#clock.monotonicMs();
  }

  /** Newest first. */
  latest(name: string, count: number): Sample[] {
    return [...(StoredTopic.find(this.#database, name)?.latest(count) ?? [])];
  }

  /** The last Record of each Dataset, and then of each topic. */
  async *lastRecords(): AsyncGenerator<Sample> {
    for (const name of storedNames(this.#database)) {
      yield* this.latest(name, 1);
      await this.pause();
    }
  }

  /** Shows `visit` Records from all of the topic's time, in order. */
  async spread(name: string, spread: Spread, visit: (sample: Sample) => void): Promise<void> {
    const topic = StoredTopic.find(this.#database, name);
    const [first, last] = [topic?.edge("ASC"), topic?.edge("DESC")];
    if (!topic || first === undefined || last === undefined) return;
    const isAll = !topic.hasMoreThan(spread.rows);
    const runs = isAll ? 1 : spread.runs;
    const limit = isAll ? spread.rows : Math.ceil(spread.rows / 2 / runs);
    const read = topic.reader("ASC", limit);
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
  }
}
