import type { Statement } from "better-sqlite3";
import { type Sqlite, usedBytes } from "../../../storage/sqlite.js";
import type { DestinationContext } from "../../destination.js";
import type { Retention } from "../../options.js";
import { quoteName } from "../sql-layout.js";
import type { Insert, SqlValue } from "./inserts.js";

/** A run is the unit of removal, so these bound a step's work and how exactly the caps are met. */
const RUN_BYTES_MAX: number = 1024 * 1024;
const RUN_MS_MAX = 60_000;
const RUNS_PER_CAP = 32;

/** Inserting one run may remove this many, so that a store over its cap shrinks. */
const RUNS_PER_STEP = 4;

/** The data folder that writes, and its age. */
type Writer = Pick<DestinationContext, "dataDir" | "ageMs">;

/** The run that new rows join. */
interface OpenRun {
  readonly run: number;
  readonly fromMs: number;
  readonly tables: Set<string>;
  bytes: number;
}

/**
 * Retention by order of insertion. Rows carry no age: they are stored in numbered runs, each with
 * a span of the store's age and its first row id in each table, and the oldest run goes first. A
 * run is noted only when it starts, which spares most commits a page. Whatever changes the store
 * is called inside a transaction, the constructor too.
 */
export class Runs {
  readonly runMs: number;
  readonly #runBytes: number;
  readonly #database: Sqlite;
  readonly #retention: Retention;
  readonly #nowMs: () => number;
  readonly #statements = new Map<string, Statement<unknown[], unknown>>();
  #open: OpenRun | undefined;
  #dataVersion: number | undefined;

  constructor(database: Sqlite, retention: Retention, context: Writer) {
    this.#database = database;
    this.#retention = retention;
    this.#runBytes = Math.min(RUN_BYTES_MAX, retention.max_size / RUNS_PER_CAP);
    this.runMs = Math.ceil(Math.min(RUN_MS_MAX, retention.max_age / RUNS_PER_CAP));
    const offsetMs = this.#ageOffsetMs(context.dataDir, Math.floor(context.ageMs()));
    this.#nowMs = (): number => Math.floor(context.ageMs()) + offsetMs;
    const sql = "UPDATE _dc_runs SET until_ms = $now WHERE until_ms > $now";
    this.#statement(sql).run({ now: this.#nowMs() });
  }

  /** Precedes a batch. Ends the run when its time is over, or someone else has written. */
  begin(): void {
    const version = this.#number("PRAGMA data_version");
    const isOver = this.#open && this.#nowMs() > this.#open.fromMs + this.runMs;
    if (isOver || version !== this.#dataVersion) this.end();
    this.#dataVersion = version;
  }

  /** Also follows a rollback, which may have taken the run's note with it. */
  end(): void {
    this.#open = undefined;
  }

  /** Stores a row in the open run. Returns how many old rows were removed to make room. */
  add(insert: Insert, values: readonly SqlValue[]): number {
    this.#open ??= {
      run: (this.#number("SELECT max(run) FROM _dc_runs") ?? 0) + 1,
      fromMs: this.#nowMs(),
      tables: new Set(),
      bytes: 0,
    };
    if (!this.#open.tables.has(insert.table)) this.#join(this.#open, insert.table);
    this.#open.bytes += insert.run(values);
    if (this.#open.bytes < this.#runBytes) return 0;
    this.end();
    return this.expire();
  }

  /** The oldest run, if it has to go. */
  due(): number | undefined {
    const { max_age, max_size } = this.#retention;
    const sql = "SELECT run, until_ms FROM _dc_runs ORDER BY run LIMIT 1";
    const oldest = this.#statement(sql).get() as { run: number; until_ms: number } | undefined;
    if (!oldest) return undefined;
    const isOld = this.#nowMs() - oldest.until_ms > max_age;
    return isOld || usedBytes(this.#database) > max_size ? oldest.run : undefined;
  }

  /** Takes one bounded step towards the caps, and returns how many rows that removed. */
  expire(): number {
    let removed = 0;
    for (let step = 0; step < RUNS_PER_STEP; step++) {
      const run = this.due();
      if (run === undefined) break;
      this.end();
      const sql = "DELETE FROM _dc_runs WHERE run = ? RETURNING table_name";
      for (const table of this.#statement(sql).pluck().all(run) as string[]) {
        const next = this.#number(
          "SELECT min(first_row) FROM _dc_runs WHERE table_name = ?",
          table,
        );
        const removal = this.#statement(`DELETE FROM ${quoteName(table)} WHERE _rowid_ < ?`);
        removed += removal.run(next ?? Number.MAX_SAFE_INTEGER).changes;
      }
    }
    return removed;
  }

  #join({ run, fromMs, tables }: OpenRun, table: string): void {
    const row = (this.#number(`SELECT max(_rowid_) FROM ${quoteName(table)}`) ?? 0) + 1;
    // SQLite reuses the ids of the last rows once they are deleted.
    this.#statement("DELETE FROM _dc_runs WHERE table_name = ? AND first_row >= ?").run(table, row);
    const note = this.#statement("INSERT INTO _dc_runs VALUES (?, ?, ?, ?, ?)");
    note.run(run, table, row, fromMs, fromMs + this.runMs);
    tables.add(table);
  }

  /** What to add to the data folder's age, so that the store's goes on from its newest run. */
  #ageOffsetMs(dataDir: string, ageMs: number): number {
    const known = this.#number("SELECT offset_ms FROM _dc_clocks WHERE data_dir = ?", dataDir);
    const least = (this.#number("SELECT max(from_ms) FROM _dc_runs") ?? 0) - ageMs;
    if (known !== undefined && known >= least) return known;
    this.#statement("INSERT OR REPLACE INTO _dc_clocks VALUES (?, ?)").run(dataDir, least);
    return least;
  }

  #number(sql: string, ...values: string[]): number | undefined {
    const statement = this.#statement(sql).pluck();
    return (statement.get(...values) as number | null | undefined) ?? undefined;
  }

  #statement(sql: string): Statement<unknown[], unknown> {
    const statement = this.#statements.get(sql) ?? this.#database.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}
