/** A batch of rows, the statements that insert it, and the store's transaction around them. */

import { dirname } from "node:path";
import type { DatasetLayout } from "../../../record/dataset.js";
import { systemDisk } from "../../../storage/disk.js";
import { checkDiskShare } from "../../../storage/disk-share.js";
import {
  openDurableSqlite,
  type Sqlite,
  STORE_PAGE_BYTES,
  Statements,
} from "../../../storage/sqlite.js";
import { SqliteSpace } from "../../../storage/sqlite-space.js";
import { BadRecordError, codeOf, messageOf } from "../../../support/errors.js";
import { keepsAll, type Retention } from "../../api/options.js";
import { columnsOf, quoteName } from "../sql-layout.js";
import { Runs, STEPS_PER_RUN } from "./runs.js";
import { SharedAttributes } from "./shared-attributes.js";
import { prepareTables, ROWS_TABLE, type SqlValue } from "./tables.js";

/** Rows are appended, so few pages are needed again. The default would hold 16 MB of the rest. */
const CACHE_KIB: number = 2 * 1024;

export interface DatasetRow {
  readonly dataset: string;
  readonly values: readonly SqlValue[];
}

/** A batch, in a form that is cheap to hand to another thread. */
export interface Rows {
  /** In order. A plain Record is the offset of its row in `plain`. */
  readonly rows: readonly (number | DatasetRow)[];
  /**
   * A row is a head and the id, origin, topic, attrs and data as UTF-8. The head has the time (i64),
   * the place in `shared` of its other attributes or -1 (i32), and where each text ends (u32).
   */
  readonly plain: Uint8Array;
  /** JSON objects of the attributes that rows have in common. */
  readonly shared: readonly string[];
}

export const SHARED_AT = 8;
export const ENDS_AT = 12;
export const HEAD_BYTES: number = ENDS_AT + 5 * 4;

/** Stores rows in one table, each id once. */
interface Insert {
  readonly table: string;
  /** About how many bytes the row takes; 0 when its id was already there. */
  run(values: readonly SqlValue[]): number;
}

/** A row's numbers, its header and its entries in two indexes. */
const ROW_OVERHEAD_BYTES = 128;

/** As the view `records` joins them. */
function joinedAttrs(shared: string, own: Uint8Array): string {
  return own.length === 0 ? shared : `${shared.slice(0, -1)},${Buffer.from(own.subarray(1))}`;
}

/** Makes the reader of the values for `recordsInsert`. `ids` are those of `shared`, where stored. */
function plainReader(
  { plain: { buffer, byteOffset }, shared }: Rows,
  ids: readonly (number | null)[],
): (row: number) => SqlValue[] {
  const view = new DataView(buffer, byteOffset);
  const text = (row: number, column: number): Uint8Array => {
    const endAt = row + ENDS_AT + 4 * column;
    const start = column === 0 ? row + HEAD_BYTES : view.getUint32(endAt - 4);
    return new Uint8Array(buffer, byteOffset + start, view.getUint32(endAt) - start);
  };
  return (row) => {
    const [time, place, own] = [
      view.getBigInt64(row),
      view.getInt32(row + SHARED_AT),
      text(row, 3),
    ];
    const id = place < 0 ? null : (ids[place] ?? null);
    const attrs = place >= 0 && id === null ? joinedAttrs(shared[place] as string, own) : own;
    const stored = attrs.length > 0 ? attrs : null;
    return [text(row, 0), text(row, 1), text(row, 2), time, stored, text(row, 4), id];
  };
}

function prepareInsert(
  database: Sqlite,
  table: string,
  columns: readonly string[],
  places: readonly string[],
): Insert {
  const names = columns.map(quoteName);
  const statement = database.prepare(
    `INSERT INTO ${quoteName(table)} (${names.join(", ")}) VALUES (${places.join(", ")})
     ON CONFLICT (${names[0]}) DO NOTHING`,
  );
  return {
    table,
    run(values: readonly SqlValue[]): number {
      if (statement.run(...values).changes === 0) return 0;
      let bytes = ROW_OVERHEAD_BYTES;
      for (const value of values) {
        bytes += typeof value === "string" || value instanceof Uint8Array ? value.length : 8;
      }
      return bytes;
    },
  };
}

function recordsInsert(database: Sqlite): Insert {
  const columns = ["id", "origin", "topic", "time", "attrs", "data"];
  const places = columns.map((column) => (column === "time" ? "?" : "CAST(? AS TEXT)"));
  return prepareInsert(database, ROWS_TABLE, [...columns, "_dc_shared"], [...places, "?"]);
}

function datasetInsert(database: Sqlite, dataset: DatasetLayout): Insert {
  const columns = columnsOf(dataset).map(({ name }) => name);
  const places = columns.map(() => "?");
  return prepareInsert(database, dataset.id, columns, places);
}

export interface StoreSettings {
  readonly path: string;
  readonly retention: Retention;
  readonly minFreeBytes: number;
  readonly dataDir: string;
  /** The Destination's. */
  readonly id: string;
  readonly datasets: readonly DatasetLayout[];
}

export interface Batches {
  /** In one transaction. Gives how many old rows made room, once the new ones are durable. */
  write(batch: Rows): number | Promise<number>;
}

/** What is prepared for one version of the schema. */
interface Tables {
  readonly version: number | undefined;
  readonly runs: Runs;
  readonly records: Insert;
  readonly attributes: SharedAttributes;
  readonly datasets: ReadonlyMap<string, Insert>;
}

/** An open store, on whichever thread writes to it. */
export class SqliteStore implements Batches {
  readonly space: SqliteSpace;
  readonly runMs: number;
  readonly #settings: StoreSettings;
  readonly #ageMs: () => number;
  readonly #database: Sqlite;
  readonly #sql: Statements;
  #tables: Tables | undefined;

  constructor(settings: StoreSettings, ageMs: () => number) {
    const { path, retention, minFreeBytes } = settings;
    this.#settings = settings;
    this.#ageMs = ageMs;
    this.#database = openDurableSqlite(path, STORE_PAGE_BYTES);
    this.#sql = new Statements(this.#database);
    try {
      this.#database.pragma(`cache_size = -${CACHE_KIB}`);
      this.space = new SqliteSpace(this.#database, {
        maxBytes: retention.max_size,
        minFreeBytes,
        freeBytes: () => systemDisk.freeBytes(dirname(path)),
      });
      this.#checkWal();
      this.runMs = this.#transaction(({ runs }) => runs.runMs);
    } catch (error) {
      this.#database.close();
      throw error;
    }
  }

  /** Old rows go as new ones come, so the file stays near its limit. */
  write(batch: Rows): number {
    const { rows, plain, shared } = batch;
    this.space.measure();
    this.#checkWal();
    if (keepsAll(this.#settings.retention)) {
      checkDiskShare(this.space.ownBytes, this.space.spareBytes, "give the store a retention");
    }
    // Before the batch, since nothing may fail between its commit and its count.
    this.space.shrink(STEPS_PER_RUN * Math.ceil((plain.length + 1) / this.space.stepBytes));
    return this.#transaction(({ runs, records, datasets, attributes }) => {
      const valuesAt = plainReader(batch, attributes.idsOf(shared, rows.length));
      let expired = 0;
      runs.begin();
      for (const row of rows) {
        const isPlain = typeof row === "number";
        const insert = isPlain ? records : (datasets.get(row.dataset) as Insert);
        runs.beforeRow(insert.table);
        expired += runs.afterRow(insert.run(isPlain ? valuesAt(row) : row.values));
      }
      expired += runs.expire(STEPS_PER_RUN).removed;
      if (expired > 0) attributes.removeUnused();
      this.#addExpired(expired);
      return expired;
    });
  }

  /** Between batches: takes a step towards the limits. Where none is due, it writes nothing. */
  expire(): { removed: number; isDone: boolean } {
    this.space.measure();
    // To delete would only add to the WAL.
    if (!this.space.trimWal()) return { removed: 0, isDone: true };
    const steps = this.space.spareBytes < 0 ? 1 : STEPS_PER_RUN;
    if (this.space.shrink(steps)) return { removed: 0, isDone: false };
    return this.#transaction(({ runs, attributes }) => {
      const outcome = runs.expire(steps);
      if (outcome.removed > 0) attributes.removeUnused();
      this.#addExpired(outcome.removed);
      return outcome;
    });
  }

  /** Gives the saved count of removed rows to the Ledger, and goes on from the Ledger's. */
  restoreExpired(restore: (total: number) => number): void {
    const { dataDir, id } = this.#settings;
    const sql = "SELECT total FROM _dc_expired WHERE data_dir = ? AND id = ?";
    const total = this.#sql.number(sql, dataDir, id) ?? 0;
    this.#addExpired(restore(total) - total);
  }

  close(): void {
    this.#database.close();
  }

  #addExpired(count: number): void {
    if (count === 0) return;
    const sql = `INSERT INTO _dc_expired VALUES (?, ?, ?)
      ON CONFLICT DO UPDATE SET total = total + excluded.total`;
    this.#sql.of(sql).run(this.#settings.dataDir, this.#settings.id, count);
  }

  #checkWal(): void {
    if (this.space.trimWal()) return;
    throw new Error(
      "another program keeps a read transaction open, and the write-ahead log is at its limit: " +
        "Records wait until that program ends its query",
    );
  }

  #transaction<Value>(work: (tables: Tables) => Value): Value {
    const before = this.#tables;
    try {
      this.#sql.of("BEGIN IMMEDIATE").run();
      const isCurrent = before && before.version === this.#sql.number("PRAGMA schema_version");
      const tables = isCurrent ? before : this.#prepare();
      const value = work(tables);
      this.#sql.of("COMMIT").run();
      this.#tables = tables;
      return value;
    } catch (error) {
      before?.runs.end();
      if (this.#database.inTransaction) this.#database.exec("ROLLBACK");
      throw asBadRecordIfRefused(error);
    }
  }

  /** Also puts back the tables and columns that someone has dropped. */
  #prepare(): Tables {
    const { retention, dataDir, datasets } = this.#settings;
    const database = this.#database;
    prepareTables(database, datasets);
    return {
      runs: new Runs(database, retention, this.space, { dataDir, ageMs: this.#ageMs }),
      records: recordsInsert(database),
      attributes: new SharedAttributes(database, retention.max_size),
      datasets: new Map(datasets.map((one) => [one.id, datasetInsert(database, one)])),
      version: this.#sql.number("PRAGMA schema_version"),
    };
  }
}

function asBadRecordIfRefused(error: unknown): unknown {
  const isRefusal = /^SQLITE_(CONSTRAINT|TOOBIG)/.test(codeOf(error) ?? "");
  return isRefusal ? new BadRecordError(messageOf(error), { cause: error }) : error;
}
