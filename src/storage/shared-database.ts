/** A small SQLite file in the data folder, which commands change whether or not an engine runs. */
import { chownSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../support/errors.js";
import { makeDirDurably, systemDisk } from "./disk.js";
import { isDataFolder, makeDataFolder } from "./folder.js";
import { inodeAt, openDurableSqlite, openSqliteToRead, type Sqlite, Statements } from "./sqlite.js";

/** Another process holds the lock for one small transaction. */
const BUSY_MS = 2000;

/** By default the write-ahead log would grow to 4 MB, many times the file. */
const CHECKPOINT_PAGES = 64;

interface Opened {
  readonly database: Sqlite;
  readonly statements: Statements;
  readonly inode: bigint | undefined;
}

/** Until `create` is called, a missing file reads as an empty one. */
export class SharedDatabase {
  readonly #dataDir: string;
  readonly #path: string;
  readonly #schema: string;
  readonly #folderMode: number | undefined;
  #opened: Opened | undefined;

  constructor(dataDir: string, path: string, schema: string, folderMode?: number) {
    this.#dataDir = dataDir;
    this.#path = path;
    this.#schema = schema;
    this.#folderMode = folderMode;
  }

  async create(): Promise<void> {
    if (this.#current()) return;
    // This refuses a folder of a newer format.
    await isDataFolder(systemDisk, this.#dataDir);
    await makeDataFolder(systemDisk, this.#dataDir);
    await makeDirDurably(systemDisk, dirname(this.#path), this.#folderMode);
    this.#open();
    if (process.getuid?.() !== 0) return;
    // After `sudo dc-engine …`, the engine's own user must still be able to open it.
    const { uid, gid } = statSync(this.#dataDir);
    for (const end of ["", "-wal", "-shm"]) chownSync(this.#path + end, uid, gid);
    chownSync(dirname(this.#path), uid, gid);
  }

  rows<Row>(sql: string, ...values: unknown[]): Row[] {
    const statement = this.#current()?.statements.of(sql);
    if (statement?.reader) return statement.all(...values) as Row[];
    statement?.run(...values);
    return [];
  }

  transaction<Result>(work: () => Result): Result {
    return this.#current()?.database.transaction(work).immediate() as Result;
  }

  /** Changes when another connection has written, or the file is replaced. */
  version(): string {
    const [row] = this.rows<{ data_version: number }>("PRAGMA data_version");
    return `${this.#opened?.inode} ${row?.data_version}`;
  }

  close(): void {
    this.#opened?.database.close();
    this.#opened = undefined;
  }

  #current(): Opened | undefined {
    const inode = inodeAt(this.#path);
    if (inode !== this.#opened?.inode) this.close();
    if (inode !== undefined && !this.#opened) this.#open();
    return this.#opened;
  }

  #open(): void {
    this.close();
    let database: Sqlite | undefined;
    try {
      database = openDurableSqlite(this.#path);
      database.pragma(`busy_timeout = ${BUSY_MS}`);
      database.pragma(`wal_autocheckpoint = ${CHECKPOINT_PAGES}`);
      database.exec(this.#schema);
    } catch (error) {
      database?.close();
      // A member of the folder's group may only read, and so may anyone on a full disk.
      if (!/^SQLITE_(READONLY|CANTOPEN|IOERR_SHM)/.test(codeOf(error) ?? "")) throw error;
      database = openSqliteToRead(this.#path);
    }
    this.#opened = { database, statements: new Statements(database), inode: inodeAt(this.#path) };
  }
}
