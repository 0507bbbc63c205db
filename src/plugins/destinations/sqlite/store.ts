import type { Statement } from "better-sqlite3";
import type { DatasetLayout } from "../../../record/dataset.js";
import { BadRecordError, codeOf, messageOf } from "../../../record/errors.js";
import { openDurableSqlite, type Sqlite, STORE_PAGE_BYTES } from "../../../storage/sqlite.js";
import type { Retention } from "../../options.js";
import { datasetInsert, type Insert, plainReader, type Rows, recordsInsert } from "./inserts.js";
import { Runs } from "./runs.js";
import { prepareTables } from "./tables.js";

/** A page that changes in many commits is copied into the database once for each checkpoint. */
const WAL_BYTES_MAX: number = 16 * 1024 * 1024;

/** Rows are appended, so few pages are needed again. The default would hold 16 MB of the rest. */
const CACHE_KIB: number = 2 * 1024;

export interface StoreSettings {
  readonly path: string;
  readonly retention: Retention;
  readonly dataDir: string;
  readonly datasets: readonly DatasetLayout[];
}

export interface Batches {
  /** In one transaction. Gives how many old rows made room, once the new ones are durable. */
  write(batch: Rows): number | Promise<number>;
}

/** An open store, on whichever thread writes to it. */
export class Store implements Batches {
  readonly runs: Runs;
  readonly #database: Sqlite;
  readonly #begin: Statement;
  readonly #commit: Statement;
  readonly #records: Insert;
  readonly #datasets: ReadonlyMap<string, Insert>;

  constructor({ path, retention, dataDir, datasets }: StoreSettings, ageMs: () => number) {
    const database = openDurableSqlite(path, STORE_PAGE_BYTES);
    try {
      const walBytes = Math.ceil(Math.min(WAL_BYTES_MAX, retention.max_size / 8));
      database.pragma(`wal_autocheckpoint = ${Math.ceil(walBytes / STORE_PAGE_BYTES)}`);
      database.pragma(`journal_size_limit = ${2 * walBytes}`);
      database.pragma(`cache_size = -${CACHE_KIB}`);
      this.#database = database;
      this.#begin = database.prepare("BEGIN IMMEDIATE");
      this.#commit = database.prepare("COMMIT");
      this.#begin.run();
      prepareTables(database, datasets);
      this.runs = new Runs(database, retention, { dataDir, ageMs });
      this.#commit.run();
      this.#records = recordsInsert(database);
      this.#datasets = new Map(datasets.map((one) => [one.id, datasetInsert(database, one)]));
    } catch (error) {
      database.close();
      throw error;
    }
  }

  /** Old rows go run by run, so the file stays near its cap. */
  write({ rows, plain }: Rows): number {
    const valuesAt = plainReader(plain);
    let expired = 0;
    try {
      this.#begin.run();
      this.runs.begin();
      for (const row of rows) {
        expired +=
          typeof row === "number"
            ? this.runs.add(this.#records, valuesAt(row))
            : this.runs.add(this.#datasets.get(row.dataset) as Insert, row.values);
      }
      expired += this.runs.expire();
      this.#commit.run();
      return expired;
    } catch (error) {
      this.runs.end();
      if (this.#database.inTransaction) this.#database.exec("ROLLBACK");
      throw blamed(error);
    }
  }

  /** Between batches: takes a step towards the caps, and gives how many rows that removed. */
  expire(): number {
    return this.#database.transaction(() => this.runs.expire()).immediate();
  }

  close(): void {
    this.#database.close();
  }
}

function blamed(error: unknown): unknown {
  const isRefusal = /^SQLITE_(CONSTRAINT|TOOBIG)/.test(codeOf(error) ?? "");
  return isRefusal ? new BadRecordError(messageOf(error), { cause: error }) : error;
}
