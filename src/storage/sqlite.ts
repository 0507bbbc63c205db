import { statSync } from "node:fs";
import { dirname } from "node:path";
import Database, { type Statement } from "better-sqlite3";
import { codeOf } from "../support/errors.js";
import { closedModeOf, inheritMode, SHARED_MODE } from "./disk.js";

export type Sqlite = Database.Database;

/** A blocked call holds up the whole process, so a busy database is soon treated as an outage. */
export const BUSY_TIMEOUT_MS = 250;

/** Larger pages load a little faster, but each small commit writes several whole ones to flash. */
export const STORE_PAGE_BYTES: number = 8 * 1024;

/**
 * A reader needs the `-wal` and `-shm` files, which the last writer deletes, and which a member of
 * a shared folder's group may not create. A read-only connection creates them and leaves them.
 */
class WriterDatabase extends Database {
  override close(): this {
    super.close();
    try {
      if (closedModeOf(dirname(this.name)) === SHARED_MODE) openSqliteToRead(this.name, 0).close();
    } catch {
      // The file is gone, or another connection has it and so keeps the two.
    }
    return this;
  }
}

/** Opens a database whose commits survive a power cut, and which others can read meanwhile. */
export function openDurableSqlite(path: string, pageBytes = 4096): Sqlite {
  const database = new WriterDatabase(path, { timeout: BUSY_TIMEOUT_MS });
  // SQLite gives the `-wal` and `-shm` files the mode of this one.
  inheritMode(path);
  try {
    // It applies only to a new file, and only before the journal mode is set.
    database.pragma(`page_size = ${pageBytes}`);
    // Without it a file never shrinks. In a file that exists, to set it would be a write.
    if (fileBytes(path) === 0) database.pragma("auto_vacuum = INCREMENTAL");
    database.pragma("journal_mode = WAL");
    database.pragma("synchronous = FULL");
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

function touched(database: Sqlite, pragmas: readonly string[]): Sqlite {
  try {
    for (const pragma of pragmas) database.pragma(pragma);
    database.pragma("schema_version");
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

/**
 * Even a reader needs room for the index of the write-ahead log. Where the disk has none, it keeps
 * that in memory, which takes the database to itself, and so a connection that is not `readonly`.
 */
export function openSqliteToRead(path: string, timeout = 5000): Sqlite {
  try {
    return touched(new Database(path, { readonly: true, timeout }), []);
  } catch (error) {
    if (codeOf(error) !== "SQLITE_IOERR_SHMSIZE") throw error;
    const database = new Database(path, { fileMustExist: true, timeout });
    return touched(database, ["locking_mode = EXCLUSIVE", "query_only = ON"]);
  }
}

export function hasTable(database: Sqlite, name: string): boolean {
  const sql = "SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE";
  return database.prepare(sql).get(name) !== undefined;
}

/** It changes when the file is moved, deleted or replaced. */
export function inodeAt(path: string): bigint | undefined {
  return statSync(path, { bigint: true, throwIfNoEntry: false })?.ino;
}

/** 0 where there is no file. */
export function fileBytes(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.size ?? 0;
}

/** Prepares each statement once. */
export class Statements {
  readonly #database: Sqlite;
  readonly #prepared = new Map<string, Statement<unknown[], unknown>>();

  constructor(database: Sqlite) {
    this.#database = database;
  }

  of(sql: string): Statement<unknown[], unknown> {
    const statement = this.#prepared.get(sql) ?? this.#database.prepare(sql);
    this.#prepared.set(sql, statement);
    return statement;
  }

  /** The first column of the first row. */
  number(sql: string, ...values: unknown[]): number | undefined {
    const statement = this.of(sql).pluck();
    return (statement.get(...values) as number | null | undefined) ?? undefined;
  }
}
