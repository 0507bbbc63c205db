import { existsSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Status } from "../record/ledger.js";
import { idOf, type ParkedRecord, type RoutedRecord } from "../record/routed.js";
import { codeOf, messageOf } from "../support/errors.js";
import { FORMAT_VERSION } from "./folder.js";
import type { LedgerState } from "./ledger/ledger-state.js";
import { type ChannelReader, channelText } from "./log/channels.js";
import { BUSY_TIMEOUT_MS, openDurableSqlite, openSqliteToRead, type Sqlite } from "./sqlite.js";
import { type SpaceLimits, SqliteSpace } from "./sqlite-space.js";
import { TopicSizes } from "./topic-sizes.js";

const LAYOUT = `
  CREATE TABLE IF NOT EXISTS letters (
    number INTEGER PRIMARY KEY, role TEXT NOT NULL, owner TEXT NOT NULL, id TEXT NOT NULL,
    topic TEXT NOT NULL, time INTEGER NOT NULL, cause TEXT NOT NULL, reason TEXT NOT NULL,
    lane TEXT NOT NULL, sequence REAL NOT NULL, age_ms REAL NOT NULL, ticket REAL,
    channel TEXT NOT NULL, serial REAL NOT NULL, attr_values TEXT, payload BLOB NOT NULL,
    UNIQUE (role, owner, id));
  CREATE INDEX IF NOT EXISTS letters_by_ticket ON letters (ticket) WHERE ticket IS NOT NULL;
  CREATE TABLE IF NOT EXISTS expired (count INTEGER NOT NULL);
  INSERT INTO expired SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM expired);
  PRAGMA user_version = ${FORMAT_VERSION};`;

/** The most letters that one step removes by age. */
const STEP_LETTERS = 256;

/** A Source's id, or a Destination's key. */
interface Owner {
  readonly role: "source" | "destination";
  readonly owner: string;
}

export interface NewLetter extends ParkedRecord, Owner {
  /** What counts it as dead: a Source's commit, or a Destination's Record number in the lane. */
  readonly sequence: number;
}

export interface Letter extends Owner {
  readonly number: bigint;
  readonly id: string;
  readonly topic: string;
  readonly time: bigint;
  readonly cause: string;
  readonly reason: string;
  readonly lane: string;
  readonly sequence: number;
  readonly channel: string;
  readonly serial: number;
  readonly attr_values: string | null;
  readonly payload: Buffer;
}

interface TopicLetters {
  readonly topic: string;
  readonly count: number;
  readonly reason: string;
}

export async function recordOf(letter: Letter, channels: ChannelReader): Promise<RoutedRecord> {
  const { time, payload, serial, attr_values } = letter;
  const attrValues = attr_values === null ? undefined : JSON.parse(attr_values);
  return { channel: await channels.read(letter.channel), time, payload, serial, attrValues };
}

/** Where the Ledger stood when the writer took the folder. */
interface Start {
  readonly ticket: number;
  readonly commit: number;
  readonly cursors: readonly (readonly [owner: string, lane: string, consumed: number])[];
}

/** Deletes outside the retention, which then has to measure the topics again. */
function remove(database: Sqlite, condition: string, ...values: unknown[]): void {
  const { changes } = database.prepare(`DELETE FROM letters WHERE ${condition}`).run(...values);
  if (changes > 0) new TopicSizes(database, "letters").reset("letters");
}

/** Removes the letters whose ticket has been committed, and frees the others. */
function redeem(database: Sqlite, ticket: number): void {
  remove(database, "ticket <= ?", ticket);
  database.prepare("UPDATE letters SET ticket = NULL WHERE ticket IS NOT NULL").run();
}

function recover(database: Sqlite, { ticket, commit, cursors }: Start): void {
  redeem(database, ticket);
  // A Source's letters whose commit never came were not received.
  remove(database, "role = 'source' AND sequence > ?", commit);
  // A Destination's Records from its cursor on come again, and may arrive this time.
  for (const cursor of cursors) {
    remove(
      database,
      "role = 'destination' AND owner = ? AND lane = ? AND sequence >= ?",
      ...cursor,
    );
  }
}

/** One bounded step of the retention. Gives how many letters went, or undefined if none is due. */
function expireSome(database: Sqlite, beforeAgeMs: number, space: SqliteSpace): number | undefined {
  const oldest = database.prepare<[], [number: number, ageMs: number, bytes: number]>(
    `SELECT number, age_ms, length(payload) FROM letters ORDER BY number LIMIT ${STEP_LETTERS}`,
  );
  let [lastOld, oldBytes] = [0, 0];
  for (const [number, ageMs, bytes] of oldest.raw().iterate()) {
    if (ageMs >= beforeAgeMs || oldBytes >= space.stepBytes) break;
    [lastOld, oldBytes] = [number, oldBytes + bytes];
  }
  if (lastOld === 0 && !space.isOverLimit) return undefined;
  const sizes = new TopicSizes(database, "letters");
  if (lastOld > 0) return sizes.removeBefore("letters", lastOld + 1);
  return sizes.measure({ lazily: false }) ? 0 : sizes.removeFromLargest(space.stepBytes)?.count;
}

function isLaidOut(database: Sqlite): boolean {
  return database.pragma("user_version", { simple: true }) !== 0;
}

/**
 * Parked Records, each with its bytes and the reason. The file is made when the first comes. It is
 * read-only until the folder's writer has called `recover`.
 */
export class DeadLetters {
  readonly #path: string;
  #database: Sqlite | undefined;
  #space: SqliteSpace | undefined;
  #start: Start | undefined;
  #isWriter = false;

  constructor(dataDir: string) {
    this.#path = join(dataDir, "dead-letters.sqlite");
  }

  #openToRead(): Sqlite | undefined {
    const database = openSqliteToRead(this.#path, BUSY_TIMEOUT_MS);
    if (isLaidOut(database)) return database;
    database.close();
    return undefined;
  }

  #openToWrite(): Sqlite {
    const database = openDurableSqlite(this.#path);
    try {
      if (!isLaidOut(database)) database.transaction(() => database.exec(LAYOUT)).immediate();
      if (this.#start) database.transaction(recover)(database, this.#start);
    } catch (error) {
      database.close();
      throw error;
    }
    this.#start = undefined;
    return database;
  }

  /** Undefined while there is no file. SQLite's own errors do not say which file they are about. */
  #read<Value>(work: (database: Sqlite) => Value, create = false): Value | undefined {
    try {
      // SQLite would go on writing to a file that has been deleted.
      if (this.#database && !existsSync(this.#path)) this.close();
      if (!this.#database && (create || existsSync(this.#path))) {
        this.#database = this.#isWriter ? this.#openToWrite() : this.#openToRead();
      }
      return this.#database && work(this.#database);
    } catch (error) {
      throw new Error(`${this.#path}: ${messageOf(error)}`, { cause: error });
    }
  }

  #write(work: (database: Sqlite) => void, create = false): void {
    this.#change((database) => database.transaction(work)(database), create);
  }

  /** A damaged file is set aside, or the next bad Record would hold up all behind it for ever. */
  #change(work: (database: Sqlite) => void, create = false): void {
    try {
      this.#read(work, create);
    } catch (error) {
      if (!/^SQLITE_(CORRUPT|NOTADB)/.test(codeOf((error as Error).cause) ?? "")) throw error;
      this.close();
      const aside = `${this.#path}.damaged`;
      renameSync(this.#path, aside);
      for (const ending of ["-wal", "-shm"]) rmSync(this.#path + ending, { force: true });
      throw new Error(`${messageOf(error)}; it is set aside as ${aside}`, { cause: error });
    }
  }

  /**
   * Undoes what a crash left half done. On a full disk the file cannot be opened, and the backlog
   * must still drain, so that is then done when it next opens.
   */
  recover({ ticket, commit, destinations, lanes }: LedgerState): void {
    const cursors = destinations.flatMap((state) =>
      lanes
        .filter((lane) => state.pendingIn(lane) > 0)
        .map(({ id }) => [state.key, id, state.cursor(id).consumed] as const),
    );
    this.#start = { ticket, commit, cursors };
    this.#isWriter = true;
    this.counts();
  }

  /** A Record that is parked again replaces its letter, unless a Source has counted that. */
  park(letters: readonly NewLetter[], ageMs: number): void {
    if (letters.length === 0) return;
    this.#write((database) => {
      const insert = database.prepare(`
        INSERT INTO letters VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET cause = excluded.cause, reason = excluded.reason, ticket = NULL,
          lane = excluded.lane, sequence = excluded.sequence, channel = excluded.channel
        WHERE role = 'destination'`);
      for (const { role, owner, record, cause, reason, sequence } of letters) {
        const { channel, time, serial, attrValues, payload } = record;
        const about = [idOf(record), channel.topic, time, cause, reason, channel.lane, sequence];
        const content = [channelText(channel), serial, JSON.stringify(attrValues) ?? null, payload];
        insert.run(role, owner, ...about, ageMs, ...content);
      }
    }, true);
  }

  /** Oldest first, up to the newest that there is now. No query stays open between letters. */
  *letters(): Generator<Letter> {
    const sql = "SELECT * FROM letters WHERE number > ? AND number <= ? LIMIT 1";
    const after = this.#read((database) => {
      const last = database.prepare("SELECT max(number) FROM letters").pluck().get();
      const next = database.prepare<unknown[], Letter>(sql).safeIntegers();
      return (number: bigint): Letter | undefined => this.#read(() => next.get(number, last));
    });
    for (let letter = after?.(0n); letter; letter = after?.(letter.number)) yield letter;
  }

  /** Newest first, each with only the start of its payload, and the length of the whole. */
  newest(limit: number, payloadBytes: number): (Letter & { readonly bytes: bigint })[] {
    const sql = `
      SELECT number, role, owner, id, topic, time, cause, reason, lane, sequence, channel, serial,
        attr_values, substr(payload, 1, ?) AS payload, length(payload) AS bytes
      FROM letters ORDER BY number DESC LIMIT ?`;
    const letters = this.#read((database) => {
      const select = database.prepare<number[], Letter & { bytes: bigint }>(sql).safeIntegers();
      return select.all(payloadBytes, limit);
    });
    return letters ?? [];
  }

  byOwner(): (Owner & { readonly count: number })[] {
    const sql = "SELECT role, owner, count(*) AS count FROM letters GROUP BY role, owner";
    return (
      this.#read((database) => database.prepare<[], Owner & { count: number }>(sql).all()) ?? []
    );
  }

  /** How many letters each topic has among the ids that start so, with the first one's reason. */
  byTopic(owner: string, idPrefixes: readonly string[]): TopicLetters[] {
    const sql = `
      SELECT topic, count(*) AS count, reason, min(number) AS first FROM letters
      JOIN json_each(?) AS prefix ON letters.id >= prefix.value || '-' AND letters.id < prefix.value || '.'
      WHERE role = 'destination' AND owner = ? GROUP BY topic`;
    const topics = this.#read((database) =>
      database.prepare<string[], TopicLetters>(sql).all(JSON.stringify(idPrefixes), owner),
    );
    return topics ?? [];
  }

  /** Marks letters as about to go back into the log, in the commit that bears the ticket. */
  issue(ticket: number, letters: readonly Letter[]): void {
    this.#write((database) => {
      const mark = database.prepare("UPDATE letters SET ticket = ? WHERE number = ?");
      for (const { number } of letters) mark.run(ticket, number);
    });
  }

  redeem(ticket: number): void {
    this.#write((database) => redeem(database, ticket));
  }

  /** Above `min_free`, as the last step of the retention saw it. Undefined while there is no file. */
  get spareBytes(): number | undefined {
    return this.#space?.spareBytes;
  }

  /**
   * Takes a step of the retention, and says whether another is due. What was parked before that age
   * of the folder goes, and then the oldest letters of the largest topics, until the rest fit.
   */
  expire(beforeAgeMs: number, limits: SpaceLimits): boolean {
    let hasMore = false;
    this.#change((database) => {
      if (!this.#space) {
        this.#space = new SqliteSpace(database, limits);
        this.#space.convert();
      }
      const space = this.#space;
      space.measure();
      if (!space.trimWal()) return;
      const step = database.transaction((): boolean => {
        const count = expireSome(database, beforeAgeMs, space);
        if (count) database.prepare("UPDATE expired SET count = count + ?").run(count);
        return count !== undefined;
      });
      hasMore = space.shrink(1) || step();
    });
    return hasMore;
  }

  /** It never throws: the Ledger does not depend on this file, and is needed most in a fault. */
  counts(): Status["dead_letters"] {
    const sql = "SELECT (SELECT count(*) FROM letters) AS kept, count AS expired FROM expired";
    const none = { kept: 0, expired: 0 };
    try {
      return this.#read((database) => database.prepare<[], typeof none>(sql).get()) ?? none;
    } catch (error) {
      return { ...none, last_error: messageOf(error) };
    }
  }

  close(): void {
    this.#database?.close();
    this.#database = undefined;
    this.#space = undefined;
  }
}
