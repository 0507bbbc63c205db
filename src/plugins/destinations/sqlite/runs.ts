import { type Sqlite, Statements } from "../../../storage/sqlite.js";
import type { SqliteSpace } from "../../../storage/sqlite-space.js";
import { type Removal, TopicSizes } from "../../../storage/topic-sizes.js";
import type { DestinationContext } from "../../api/destination.js";
import { keepsAll, type Retention } from "../../api/options.js";
import { quoteName } from "../sql-layout.js";
import { ROWS_TABLE } from "./tables.js";

/** A run is the unit of removal by age, so these bound how exactly `max_age` is met. */
const RUN_MS_MAX = 60_000;
const RUNS_PER_CAP = 32;

/** Inserting one run may take this many steps of removal, so that a store over its cap shrinks. */
export const STEPS_PER_RUN = 4;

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
 * Retention. Rows carry no age: they are stored in numbered runs, each with a span of the store's
 * age and its first row id in each table. By age the oldest run goes, and by size the oldest rows
 * of the largest topics. A run is noted only when it starts, which spares most commits a page.
 * Whatever changes the store is called inside a transaction, the constructor too.
 */
export class Runs {
  readonly runMs: number;
  readonly #space: SqliteSpace;
  readonly #sizes: TopicSizes;
  readonly #retention: Retention;
  readonly #nowMs: () => number;
  readonly #sql: Statements;
  #open: OpenRun | undefined;
  #dataVersion: number | undefined;

  constructor(database: Sqlite, retention: Retention, space: SqliteSpace, context: Writer) {
    this.#sql = new Statements(database);
    this.#retention = retention;
    this.#space = space;
    const datasets = this.#sql.of("SELECT DISTINCT table_name FROM _dc_columns").pluck().all();
    this.#sizes = new TopicSizes(database, ROWS_TABLE, datasets as string[]);
    this.runMs = Math.ceil(Math.min(RUN_MS_MAX, retention.max_age / RUNS_PER_CAP));
    const offsetMs = this.#ageOffsetMs(context.dataDir, Math.floor(context.ageMs()));
    this.#nowMs = (): number => Math.floor(context.ageMs()) + offsetMs;
    const sql = "UPDATE _dc_runs SET until_ms = $now WHERE until_ms > $now";
    this.#sql.of(sql).run({ now: this.#nowMs() });
  }

  /** Precedes a batch. Ends the run when its time is over, or someone else has written. */
  begin(): void {
    const version = this.#sql.number("PRAGMA data_version");
    const isOver = this.#open && this.#nowMs() > this.#open.fromMs + this.runMs;
    if (isOver || version !== this.#dataVersion) this.end();
    this.#dataVersion = version;
  }

  /** Also follows a rollback, which may have taken the run's note with it. */
  end(): void {
    this.#open = undefined;
  }

  /** Precedes each row, which then belongs to the open run. */
  beforeRow(table: string): void {
    this.#open ??= {
      run: (this.#sql.number("SELECT max(run) FROM _dc_runs") ?? 0) + 1,
      fromMs: this.#nowMs(),
      tables: new Set(),
      bytes: 0,
    };
    if (!this.#open.tables.has(table)) this.#join(this.#open, table);
  }

  /** Follows each row. Returns how many old rows were removed to make room. */
  afterRow(bytes: number): number {
    const open = this.#open as OpenRun;
    open.bytes += bytes;
    if (open.bytes < this.#space.stepBytes) return 0;
    this.end();
    return this.expire(STEPS_PER_RUN).removed;
  }

  /** Takes up to that many bounded steps towards the caps. */
  expire(steps: number): { removed: number; isDone: boolean } {
    let removed = 0;
    for (let step = 0; step < steps; step++) {
      const count = this.#removeByAge() ?? this.#removeBySize();
      if (count === undefined) return { removed, isDone: true };
      removed += count;
    }
    return { removed, isDone: false };
  }

  /** Undefined when nothing is due. */
  #removeByAge(): number | undefined {
    const sql = "SELECT run, until_ms FROM _dc_runs ORDER BY run LIMIT 1";
    const oldest = this.#sql.of(sql).get() as { run: number; until_ms: number } | undefined;
    if (!oldest || this.#nowMs() - oldest.until_ms <= this.#retention.max_age) return undefined;
    this.end();
    let removed = 0;
    const forget = this.#sql.of("DELETE FROM _dc_runs WHERE run = ? RETURNING table_name");
    for (const table of forget.pluck().all(oldest.run) as string[]) {
      const next = this.#sql.number(
        "SELECT min(first_row) FROM _dc_runs WHERE table_name = ?",
        table,
      );
      removed += this.#sizes.removeBefore(table, next ?? Number.MAX_SAFE_INTEGER);
    }
    return removed;
  }

  /** Undefined when nothing is due. No row goes before all are measured. */
  #removeBySize(): number | undefined {
    if (keepsAll(this.#retention)) return undefined;
    const isOver = this.#space.isOverLimit;
    if (this.#sizes.measure({ lazily: !isOver })) return 0;
    const removal = isOver ? this.#sizes.removeFromLargest(this.#space.stepBytes) : undefined;
    if (!removal) return undefined;
    this.end();
    this.#forgetEmptyRuns(removal);
    return removal.count;
  }

  /** A table's last run stays, since the store's age goes on from it. */
  #forgetEmptyRuns({ table, firstRow, lastRow }: Removal): void {
    const sql = `
      DELETE FROM _dc_runs AS own WHERE table_name = $table AND first_row BETWEEN
        (SELECT ifnull(max(first_row), 0) FROM _dc_runs WHERE table_name = $table AND first_row <= $firstRow)
        AND $lastRow
      AND (SELECT min(first_row) FROM _dc_runs WHERE table_name = $table AND first_row > own.first_row)
        <= (SELECT min(_rowid_) FROM ${quoteName(table)} WHERE _rowid_ >= own.first_row)`;
    this.#sql.of(sql).run({ table, firstRow, lastRow });
  }

  #join({ run, fromMs, tables }: OpenRun, table: string): void {
    const row = (this.#sql.number(`SELECT max(_rowid_) FROM ${quoteName(table)}`) ?? 0) + 1;
    this.#sizes.check(table);
    // SQLite reuses the ids of the last rows once they are deleted.
    this.#sql.of("DELETE FROM _dc_runs WHERE table_name = ? AND first_row >= ?").run(table, row);
    const note = this.#sql.of("INSERT INTO _dc_runs VALUES (?, ?, ?, ?, ?)");
    note.run(run, table, row, fromMs, fromMs + this.runMs);
    tables.add(table);
  }

  /** What to add to the data folder's age, so that the store's goes on from its newest run. */
  #ageOffsetMs(dataDir: string, ageMs: number): number {
    const known = this.#sql.number("SELECT offset_ms FROM _dc_clocks WHERE data_dir = ?", dataDir);
    const least = (this.#sql.number("SELECT max(from_ms) FROM _dc_runs") ?? 0) - ageMs;
    if (known !== undefined && known >= least) return known;
    this.#sql.of("INSERT OR REPLACE INTO _dc_clocks VALUES (?, ?)").run(dataDir, least);
    return least;
  }
}
