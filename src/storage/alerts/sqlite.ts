import { existsSync } from "node:fs";
import { dirname } from "node:path";
import Database, { type Statement } from "better-sqlite3";
import type { Clock } from "../../support/clock.js";
import { ConfigError, codeOf, messageOf } from "../../support/errors.js";
import { retry } from "../../support/retry.js";
import { makeDirDurably, systemDisk } from "../disk.js";
import {
  hasTable,
  inodeAt,
  openDurableSqlite,
  openSqliteToRead,
  type Sqlite,
  STORE_PAGE_BYTES,
} from "../sqlite.js";
import {
  alertColumns,
  checkFormat,
  createIndexes,
  createOwnTables,
  createTable,
  type Dialect,
  type EventRow,
  type FleetDatabase,
  robotColumns,
  rows,
  type Types,
  type Work,
} from "./sql.js";

/**
 * The fleet shares a file with the `sqlite` Destination. Where a Dataset is named `robots` or
 * `alerts`, it has that table, and the fleet's gets a leading `_`, which no Dataset's id has.
 */

type FleetTable = "robots" | "alerts";

function hasFleet(database: Sqlite): boolean {
  return hasTable(database, "_dc_fleet");
}

/** The name that the table has, or is to get. */
function fleetTableName(database: Sqlite, table: FleetTable): string {
  return hasTable(database, hasFleet(database) ? `_${table}` : table) ? `_${table}` : table;
}

export function isFleetTable(database: Sqlite, name: string): boolean {
  const table = name.toLowerCase();
  if (table !== "robots" && table !== "alerts") return false;
  return hasFleet(database) && fleetTableName(database, table) === table;
}

/** Frees the name for a Dataset, if the fleet has it. The caller holds a transaction. */
export function yieldFleetTable(database: Sqlite, name: string): void {
  if (!isFleetTable(database, name) || !hasTable(database, name)) return;
  database.exec(`ALTER TABLE ${name} RENAME TO _${name.toLowerCase()}`);
}

/** Bounds the file: a resolved Alert is deleted once this many have been opened after it. */
export const ALERTS_KEPT = 100_000;

/** Another process holds the lock for one batch at a time. We wait for it without blocking. */
const BUSY_MS_MAX = 10_000;
const BUSY_BACKOFF = { min_backoff: 5, max_backoff: 5 };

const TYPES: Types = {
  serial: "INTEGER PRIMARY KEY AUTOINCREMENT",
  now: "(strftime('%Y-%m-%dT%H:%M:%f000Z'))",
};

function dialectOf(database: Sqlite): Dialect {
  const alerts = fleetTableName(database, "alerts");
  return {
    robots: fleetTableName(database, "robots"),
    alerts,
    timeType: "TEXT",
    timeText: (column) => column,
    elements: "json_each($1)",
    *hasTable(name): Work<boolean> {
      return (yield* rows("SELECT 1 FROM sqlite_schema WHERE name = $1", name)).length > 0;
    },
    // One engine holds a data folder, and one transaction its database.
    *lockAlerts(): Work<void> {},
    claimEvents: (_, limit) =>
      rows<EventRow>("SELECT * FROM _dc_alert_events, _dc_fleet ORDER BY serial LIMIT $1", limit),
    trimAlerts: (newest) =>
      rows(`DELETE FROM ${alerts} WHERE id <= $1 AND status = 'resolved'`, newest - ALERTS_KEPT),
  };
}

function* createTables(sql: Dialect): Work<void> {
  yield* createTable(sql.robots, robotColumns(sql, TYPES));
  yield* createTable(sql.alerts, alertColumns(sql, TYPES));
  yield* createOwnTables(sql, TYPES);
  yield* createIndexes(sql);
}

class SqliteFleetConnection {
  readonly database: Sqlite;
  readonly inode: bigint | undefined;
  readonly #statements = new Map<string, Statement>();
  /** The Destination can rename our tables, which changes the schema's version. */
  #known: { readonly version: unknown; readonly dialect: Dialect } | undefined;

  constructor(database: Sqlite) {
    this.database = database;
    this.inode = inodeAt(database.name);
  }

  run<Result>(mode: "read" | "write", work: (sql: Dialect) => Work<Result>): Result {
    const { database } = this;
    if (!this.#known && !hasFleet(database)) {
      const create = (): unknown =>
        hasFleet(database) || this.#drive(createTables(dialectOf(database)));
      database.transaction(create).immediate();
    }
    const transaction = database.transaction(() => this.#drive(work(this.#dialect())));
    return mode === "write" ? transaction.immediate() : transaction();
  }

  #dialect(): Dialect {
    const version = this.#prepared("PRAGMA schema_version").pluck().get();
    if (!this.#known || this.#known.version !== version) {
      this.#drive(checkFormat(this.database.name));
      this.#known = { version, dialect: dialectOf(this.database) };
    }
    return this.#known.dialect;
  }

  #drive<Result>(work: Work<Result>): Result {
    let step = work.next();
    while (!step.done) {
      const statement = this.#prepared(step.value.text);
      const named = Object.fromEntries(step.value.values.map((value, at) => [at + 1, value]));
      if (!statement.reader) statement.run(named);
      step = work.next(statement.reader ? statement.all(named) : []);
    }
    return step.value;
  }

  #prepared(text: string): Statement {
    const statement = this.#statements.get(text) ?? this.database.prepare(text);
    this.#statements.set(text, statement);
    return statement;
  }
}

function openToWrite(path: string): Sqlite {
  const database = openDurableSqlite(path, STORE_PAGE_BYTES);
  database.pragma("busy_timeout = 0");
  return database;
}

/** Opens the file for one call only, because on a full disk a reader locks the engine out. */
function visit<Result>(
  path: string,
  mode: "read" | "write",
  work: (sql: Dialect) => Work<Result>,
): Result {
  let database: Sqlite | undefined;
  try {
    if (existsSync(path))
      database = mode === "read" ? openSqliteToRead(path, 0) : openToWrite(path);
    if (!database || !hasFleet(database)) {
      database?.close();
      database = new Database(":memory:");
    }
    return new SqliteFleetConnection(database).run(mode, work);
  } finally {
    database?.close();
  }
}

interface SqliteOptions {
  readonly path: string;
  readonly clock: Clock;
  /** If false, a store that is missing reads as an empty one. */
  readonly create: boolean;
}

export class SqliteFleetDatabase implements FleetDatabase {
  readonly name: string;
  readonly #options: SqliteOptions;
  readonly #closed = new AbortController();
  #connection: SqliteFleetConnection | undefined;

  constructor(options: SqliteOptions) {
    this.name = options.path;
    this.#options = options;
  }

  async run<Result>(mode: "read" | "write", work: (sql: Dialect) => Work<Result>): Promise<Result> {
    const { path, clock, create } = this.#options;
    // SQLite would go on writing to a file that no longer has a name.
    if (this.#connection?.inode !== inodeAt(path)) this.#disconnect();
    if (create && !this.#connection) await makeDirDurably(systemDisk, dirname(path));
    const deadlineMs = clock.monotonicMs() + BUSY_MS_MAX;
    const { signal } = this.#closed;
    const attempt = (): Result => {
      if (signal.aborted) throw new Error(`${path}: the fleet store is closed`);
      return this.#attempt(mode, work);
    };
    const isFinal = (error: unknown): boolean =>
      !codeOf(error)?.startsWith("SQLITE_BUSY") || clock.monotonicMs() > deadlineMs;
    try {
      return await retry(attempt, {
        clock,
        signal,
        attemptAfterAbort: true,
        backoff: BUSY_BACKOFF,
        isFinal,
      });
    } catch (error) {
      const code = codeOf(error) ?? "";
      if (code === "SQLITE_NOTADB") throw new ConfigError(`${path} is not a SQLite database`);
      if (!code.startsWith("SQLITE_")) throw error;
      this.#disconnect();
      throw new Error(`${path}: ${messageOf(error)}`, { cause: error });
    }
  }

  async close(): Promise<void> {
    this.#closed.abort();
    this.#disconnect();
  }

  #attempt<Result>(mode: "read" | "write", work: (sql: Dialect) => Work<Result>): Result {
    const { path, create } = this.#options;
    if (!create) return visit(path, mode, work);
    this.#connection ??= new SqliteFleetConnection(openToWrite(path));
    return this.#connection.run(mode, work);
  }

  #disconnect(): void {
    this.#connection?.database.close();
    this.#connection = undefined;
  }
}
