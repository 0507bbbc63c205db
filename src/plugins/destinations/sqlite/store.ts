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
import { datasetInsert, type Insert, plainReader, type Rows, recordsInsert } from "./inserts.js";
import { Runs, STEPS_PER_RUN } from "./runs.js";
import { SharedAttributes } from "./shared-attributes.js";
import { prepareTables } from "./tables.js";

/** Rows are appended, so few pages are needed again. The default would hold 16 MB of the rest. */
const CACHE_KIB: number = 2 * 1024;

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
        expired +=
          typeof row === "number"
            ? runs.add(records, valuesAt(row))
            : runs.add(datasets.get(row.dataset) as Insert, row.values);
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
      throw blamed(error);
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

function blamed(error: unknown): unknown {
  const isRefusal = /^SQLITE_(CONSTRAINT|TOOBIG)/.test(codeOf(error) ?? "");
  return isRefusal ? new BadRecordError(messageOf(error), { cause: error }) : error;
}
