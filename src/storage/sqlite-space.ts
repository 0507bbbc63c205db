import { codeOf } from "../support/errors.js";
import { retainedBytesMax } from "./disk-share.js";
import { BUSY_TIMEOUT_MS, fileBytes, type Sqlite, Statements } from "./sqlite.js";

const MIB: number = 1024 * 1024;

/** A page that changes in many commits is copied into the database once for each checkpoint. */
const CHECKPOINT_BYTES_MAX: number = 16 * MIB;

/** How far the WAL may grow while a reader's snapshot keeps it from being reused. */
const WAL_BYTES_MAX: number = 256 * MIB;

/** These bound a step's work, and how exactly the limit is met. */
const STEP_BYTES_MAX: number = MIB;
const STEPS_PER_LIMIT = 32;

/** The file keeps the free pages of this many steps, which the next rows will fill. */
const SLACK_STEPS = 2;

/** Much of a smaller file is its empty tables, so to delete its rows would free next to nothing. */
const SHARE_BYTES_MIN: number = MIB;

/** `VACUUM` blocks, for about half a second at this size. */
const CONVERTED_BYTES_MAX: number = 32 * MIB;

export interface SpaceLimits {
  /** Of the pages in use. */
  readonly maxBytes: number;
  readonly minFreeBytes: number;
  /** Of the database's own disk. */
  freeBytes(): number;
}

/** Keeps a database and its WAL within their share of the disk. The caller deletes the rows. */
export class SqliteSpace {
  /** The file and the WAL. This and the next two are as of the last `measure`. */
  ownBytes = 0;
  spareBytes = 0;
  /** How much one step should delete. */
  stepBytes = 0;
  readonly #database: Sqlite;
  readonly #statements: Statements;
  readonly #limits: SpaceLimits;
  readonly #pageBytes: number;
  #usedBytesMax = 0;
  #slackBytes = 0;
  #stepBytesMax = 0;
  #walBytesMax = 0;
  #checkpointBytes = 0;

  constructor(database: Sqlite, limits: SpaceLimits) {
    this.#database = database;
    this.#statements = new Statements(database);
    this.#limits = limits;
    this.#pageBytes = this.#pragma("page_size");
    this.measure();
  }

  get isOverLimit(): boolean {
    return this.#usedBytes > this.#usedBytesMax;
  }

  /** The free pages of a file that cannot give them back to the disk. */
  get reusableBytes(): number {
    return this.#canShrink ? 0 : this.#pragma("freelist_count") * this.#pageBytes;
  }

  get #canShrink(): boolean {
    return this.#database.pragma("auto_vacuum", { simple: true }) !== 0;
  }

  get #usedBytes(): number {
    return (this.#pragma("page_count") - this.#pragma("freelist_count")) * this.#pageBytes;
  }

  get #walBytes(): number {
    return fileBytes(`${this.#database.name}-wal`);
  }

  /** Looks at the disk, and sets the limits by it. It writes nothing. */
  measure(): void {
    const { maxBytes, minFreeBytes } = this.#limits;
    const [freeBytes, walBytes] = [this.#limits.freeBytes(), this.#walBytes];
    this.ownBytes = fileBytes(this.#database.name) + walBytes;
    this.spareBytes = freeBytes - minFreeBytes;
    // Free pages make up for half of `min_free` at most, so to delete more would gain nothing.
    const counted = this.#canShrink ? freeBytes : Math.max(freeBytes, minFreeBytes / 2);
    const retained = retainedBytesMax(this.ownBytes, counted, minFreeBytes);
    const share = Math.max(retained, SHARE_BYTES_MIN);
    const limit = Math.min(maxBytes, share);
    // To delete takes room in the WAL, for the pages of the table and of each index.
    this.#stepBytesMax = Math.min(STEP_BYTES_MAX, (freeBytes + walBytes) / 16);
    this.stepBytes = this.#stepOf(Math.max(limit, this.#usedBytes));
    this.#slackBytes = SLACK_STEPS * Math.min(STEP_BYTES_MAX, limit / STEPS_PER_LIMIT);
    const pages = Math.min(CHECKPOINT_BYTES_MAX, maxBytes / 8, share / 32) / this.#pageBytes;
    this.#checkpointAfter(Math.max(1, Math.floor(pages)));
    const besideBytes = 2 * this.#checkpointBytes + this.#slackBytes;
    const isBelowMinFreeAnyway = retained === this.ownBytes && this.spareBytes < 0;
    this.#usedBytesMax = Math.min(maxBytes, isBelowMinFreeAnyway ? Infinity : share - besideBytes);
    this.#walBytesMax = Math.max(MIB, Math.min(WAL_BYTES_MAX, maxBytes / 2, share / 8));
  }

  /** Rewrites a small file without `auto_vacuum`, so that it can shrink. Row ids stay. */
  convert(): void {
    const usedBytes = this.#usedBytes;
    if (this.#canShrink || usedBytes > CONVERTED_BYTES_MAX) return;
    // One copy goes into a temporary file, and one into the WAL.
    if (this.#limits.freeBytes() < 3 * usedBytes) return;
    try {
      this.#database.exec("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    } catch (error) {
      // `VACUUM` is atomic, and the file works as it is.
      if (!/^SQLITE_(BUSY|FULL|IOERR|CANTOPEN)/.test(codeOf(error) ?? "")) throw error;
    }
    this.#checkpoint("TRUNCATE");
    this.measure();
  }

  /** Precedes a write. False if the WAL is at its limit, and a reader keeps it from being reused. */
  trimWal(): boolean {
    // A full disk has no other room for the next commit, so there the WAL keeps some of its blocks.
    const keptBytes = this.spareBytes < 0 ? this.#walBytesMax : 2 * this.#checkpointBytes;
    if (this.#walBytes > keptBytes) this.#checkpoint("TRUNCATE");
    else if (this.spareBytes < 0) this.#checkpoint("PASSIVE");
    return this.#walBytes <= this.#walBytesMax;
  }

  /** Gives the free pages of up to that many steps back to the disk. False if there are none. */
  shrink(steps: number): boolean {
    const keptPages = (this.#usedBytesMax + this.#slackBytes) / this.#pageBytes;
    const excess = Math.floor(this.#pragma("page_count") - keptPages);
    if (excess <= 0 || !this.#canShrink) return false;
    const stepPages = Math.ceil(
      (steps * this.#stepOf(fileBytes(this.#database.name))) / this.#pageBytes,
    );
    const pages = Math.min(excess, stepPages, this.#pragma("freelist_count"));
    if (pages === 0) return false;
    this.#database.exec(`PRAGMA incremental_vacuum(${pages})`);
    // The file is cut only by a checkpoint.
    this.#checkpoint("PASSIVE");
    return true;
  }

  /** Waits for no reader. */
  #checkpoint(mode: "PASSIVE" | "TRUNCATE"): void {
    this.#database.pragma("busy_timeout = 0");
    try {
      this.#database.pragma(`wal_checkpoint(${mode})`);
    } catch (error) {
      // The file has no room for the WAL's new pages. A small WAL may still take a deletion.
      if (mode === "TRUNCATE" || codeOf(error) !== "SQLITE_FULL") throw error;
    } finally {
      this.#database.pragma(`busy_timeout = ${BUSY_TIMEOUT_MS}`);
    }
  }

  #stepOf(bytes: number): number {
    return Math.max(1, Math.min(this.#stepBytesMax, bytes / STEPS_PER_LIMIT));
  }

  #checkpointAfter(pages: number): void {
    if (pages * this.#pageBytes === this.#checkpointBytes) return;
    this.#checkpointBytes = pages * this.#pageBytes;
    this.#database.pragma(`wal_autocheckpoint = ${pages}`);
    this.#database.pragma(`journal_size_limit = ${2 * this.#checkpointBytes}`);
  }

  #pragma(name: string): number {
    return this.#statements.number(`PRAGMA ${name}`) ?? 0;
  }
}
