import type { Transaction } from "better-sqlite3";
import { BadRecordError, codeOf, messageOf } from "../../../record/errors.js";
import type { DcRecord } from "../../../record/record.js";
import { inodeAt, type Sqlite } from "../../../storage/sqlite.js";
import type { DestinationContext } from "../../destination.js";
import type { Retention } from "../../options.js";
import { datasetInsert, type Insert, recordsInsert } from "./inserts.js";
import { Runs } from "./runs.js";
import { prepareTables } from "./tables.js";

const SWEEP_MS_MIN = 100;

/** An open store. It owns the connection once it is constructed. */
export class Store {
  readonly #database: Sqlite;
  readonly #context: DestinationContext;
  readonly #inode: bigint | undefined;
  readonly #transaction: Transaction<(work: () => unknown) => unknown>;
  readonly #runs: Runs;
  /** By Dataset id; plain topics have none. */
  readonly #inserts = new Map<string | undefined, Insert>();
  #timer: unknown;

  constructor(database: Sqlite, retention: Retention, context: DestinationContext) {
    this.#database = database;
    this.#context = context;
    this.#transaction = database.transaction((work) => work());
    this.#inode = inodeAt(this.#database.name);
    this.#runs = this.#transact(() => {
      prepareTables(database, context.datasets);
      return new Runs(database, retention, context);
    });
    this.#inserts.set(undefined, recordsInsert(database));
    for (const dataset of context.datasets) {
      this.#inserts.set(dataset.id, datasetInsert(database, dataset));
    }
    this.#sweep();
  }

  write(records: readonly DcRecord[]): void {
    // SQLite would go on writing to a file that no longer has a name.
    if (inodeAt(this.#database.name) !== this.#inode)
      throw new Error("the file was moved or deleted");
    try {
      this.#report(this.#transact(() => this.#insertAll(records)));
    } catch (error) {
      this.#runs.end();
      const isRefusal = /^SQLITE_(CONSTRAINT|TOOBIG)/.test(codeOf(error) ?? "");
      throw isRefusal ? new BadRecordError(messageOf(error), { cause: error }) : error;
    }
  }

  close(): void {
    this.#context.clock.clearTimeout(this.#timer);
    this.#database.close();
  }

  /** Returns how many old rows made room. They go run by run, so the file stays near its cap. */
  #insertAll(records: readonly DcRecord[]): number {
    this.#runs.begin();
    let expired = 0;
    for (const record of records) {
      const insert = this.#inserts.get(record.dataset);
      if (!insert) throw new BadRecordError(`the Dataset "${record.dataset}" has no table here`);
      expired += this.#runs.add(insert, record);
    }
    return expired + this.#runs.expire();
  }

  /** Rows also expire while nothing is written. Other work gets a turn between the steps. */
  #sweep(): void {
    let delayMs = Math.max(this.#runs.runMs, SWEEP_MS_MIN);
    try {
      if (this.#runs.due() !== undefined) {
        this.#report(this.#transact(() => this.#runs.expire()));
        delayMs = 0;
      }
    } catch (error) {
      this.#context.log.warn({ cause: messageOf(error) }, "expired rows could not be removed yet");
    }
    this.#timer = this.#context.clock.setTimeout(() => this.#sweep(), delayMs);
  }

  #report(expired: number): void {
    if (expired > 0) this.#context.reportExpired(expired);
  }

  #transact<Result>(work: () => Result): Result {
    return this.#transaction.immediate(work) as Result;
  }
}
