/** A server's fetches: the requests in SQLite, and the files in a folder beside it. */
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { FETCHES_FOLDER, type Fetch, isFinished, OPEN_FETCHES_MAX } from "../record/fetch.js";
import { SharedDatabase } from "./shared-database.js";
import { fileBytes } from "./sqlite.js";

/** Of all robots together. */
const OPEN_MAX = 10_000;

/** The row of a fetch that has no file is deleted once this many have been asked for after it. */
const ROWS_KEPT = 10_000;

const IS_OPEN = "finished_at IS NULL";

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS fetches (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, robot_id TEXT NOT NULL,
    start TEXT NOT NULL, end TEXT NOT NULL, topics TEXT, output TEXT,
    alert_id INTEGER, alert_record TEXT UNIQUE,
    state TEXT NOT NULL DEFAULT 'waiting', requested_at TEXT NOT NULL, finished_at TEXT,
    bytes INTEGER, sha256 TEXT, contents TEXT, error TEXT,
    has_file INTEGER NOT NULL DEFAULT 0, is_published INTEGER NOT NULL DEFAULT 0);
  CREATE INDEX IF NOT EXISTS fetches_open ON fetches (robot_id) WHERE ${IS_OPEN};
  CREATE INDEX IF NOT EXISTS fetches_files ON fetches (finished_at) WHERE has_file;
  CREATE INDEX IF NOT EXISTS fetches_unpublished ON fetches (id) WHERE NOT is_published`;

export interface StoredFetch extends Omit<Fetch, "received_bytes" | "path"> {
  /** The fetch's name on the link. Unlike `id`, no other server's fetch has it. */
  readonly key: string;
}

export type NewFetch = Pick<Fetch, "robot_id" | "start" | "end" | "topics" | "output"> & {
  /** The Alert that asks, and the id of its Record, by which a repeat is known. */
  readonly alert?: { readonly id: number; readonly record: string };
};

type Changes = Partial<Pick<Fetch, "state" | "bytes" | "sha256" | "contents" | "error">>;

type Row = Omit<StoredFetch, "topics" | "contents"> & Record<"topics" | "contents", string | null>;

/** A request that cannot be made or changed. Any other error is the store's. */
export class FetchRefusal extends Error {
  override readonly name: string = "FetchRefusal";
  readonly reason: "unknown" | "illegal";

  constructor(reason: FetchRefusal["reason"], message: string) {
    super(message);
    this.reason = reason;
  }
}

export class FetchStore {
  /** Has the files. */
  readonly dir: string;
  readonly #database: SharedDatabase;

  constructor(dataDir: string) {
    this.dir = join(dataDir, FETCHES_FOLDER);
    this.#database = new SharedDatabase(dataDir, join(dataDir, "fetches.sqlite"), SCHEMA);
  }

  /** Resolves when the request is durable. Times are ISO 8601. */
  async add(request: NewFetch, now: string): Promise<StoredFetch> {
    const { robot_id, start, end, topics, output, alert } = request;
    await this.#database.create();
    return this.#database.transaction(() => {
      const [repeated] = alert ? this.#select("alert_record = ?", alert.record) : [];
      if (repeated) return repeated;
      // A storm of Alerts must leave an operator space to ask.
      const share = alert ? 1 / 2 : 1;
      const refuse = (whose: string): never => {
        const message = `${whose} too many unfinished fetches; cancel one, or wait`;
        throw new FetchRefusal("illegal", message);
      };
      if (this.#count("robot_id = ?", robot_id) >= share * OPEN_FETCHES_MAX)
        refuse(`${robot_id} has`);
      if (this.#count("true") >= share * OPEN_MAX) refuse("there are");
      const key = randomBytes(8).toString("hex");
      this.#database.rows(
        `INSERT INTO fetches (key, robot_id, start, end, topics, output, alert_id, alert_record, requested_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
        ...[key, robot_id, start, end, topics && JSON.stringify(topics), output],
        ...[alert?.id ?? null, alert?.record ?? null, now],
      );
      const added = this.#select("key = ?", key)[0] as StoredFetch;
      const isSpent = `NOT has_file AND NOT (${IS_OPEN})`;
      this.#database.rows(`DELETE FROM fetches WHERE id <= ? AND ${isSpent}`, added.id - ROWS_KEPT);
      return added;
    });
  }

  get(id: number): StoredFetch {
    const [fetch] = this.#select("id = ?", id);
    if (!fetch) throw new FetchRefusal("unknown", `there is no fetch ${id}`);
    return fetch;
  }

  /** Newest first. */
  list(limit = -1, robot?: string): StoredFetch[] {
    if (robot !== undefined)
      return this.#select("robot_id = ? ORDER BY id DESC LIMIT ?", robot, limit);
    return this.#select("true ORDER BY id DESC LIMIT ?", limit);
  }

  /** Oldest first, as are `withFiles` and `unpublished`. */
  unfinished(): StoredFetch[] {
    return this.#select(IS_OPEN).sort((a, b) => a.id - b.id);
  }

  withFiles(): StoredFetch[] {
    return this.#select("has_file ORDER BY finished_at, id");
  }

  /** The finished ones whose Record is not in the log yet. */
  unpublished(): StoredFetch[] {
    return this.#select(`NOT is_published AND NOT (${IS_OPEN}) ORDER BY id LIMIT 1000`);
  }

  /** False when it has finished meanwhile, as by a cancellation. */
  update(id: number, changes: Changes, now: string): boolean {
    const { state = "waiting", contents } = changes;
    const columns = {
      ...changes,
      ...(contents && { contents: JSON.stringify(contents) }),
      ...(isFinished({ state }) && { finished_at: now, has_file: Number(state === "done") }),
    };
    const assignments = Object.keys(columns).map((column) => `${column} = ?`);
    const sql = `UPDATE fetches SET ${assignments.join(", ")} WHERE id = ? AND ${IS_OPEN} RETURNING id`;
    return this.#database.rows(sql, ...Object.values(columns), id).length > 0;
  }

  cancel(id: number, now: string): StoredFetch {
    if (this.update(id, { state: "cancelled", error: null }, now)) return this.get(id);
    throw new FetchRefusal("illegal", `cannot cancel fetch ${id}: it is ${this.get(id).state}`);
  }

  markPublished(id: number): void {
    this.#database.rows("UPDATE fetches SET is_published = 1 WHERE id = ?", id);
  }

  markRemoved(id: number): void {
    this.#database.rows("UPDATE fetches SET has_file = 0 WHERE id = ?", id);
  }

  /** Where the file is once it is done. Until then it has `.part` after that. */
  pathOf({ robot_id, id, key }: StoredFetch): string {
    return join(this.dir, `${robot_id.replace(/[^\w-]/g, "_").slice(0, 64)}-${id}-${key}.mcap`);
  }

  /** Adds what the folder says. */
  view(stored: StoredFetch): Fetch {
    const { key: _, ...fetch } = stored;
    const path = this.pathOf(stored);
    const isDone = fetch.state === "done";
    const received_bytes = isDone ? (fetch.bytes ?? 0) : fileBytes(`${path}.part`);
    return { ...fetch, received_bytes, path: isDone && existsSync(path) ? path : null };
  }

  /** Changes when another connection has written. */
  version(): string {
    return this.#database.version();
  }

  close(): void {
    this.#database.close();
  }

  #count(where: string, ...values: unknown[]): number {
    const sql = `SELECT count(*) AS count FROM fetches WHERE ${IS_OPEN} AND ${where}`;
    return this.#database.rows<{ count: number }>(sql, ...values)[0]?.count ?? 0;
  }

  #select(where: string, ...values: unknown[]): StoredFetch[] {
    const columns = `id, key, robot_id, start, end, topics, state, requested_at, finished_at, alert_id,
      bytes, sha256, contents, output, error`;
    return this.#database
      .rows<Row>(`SELECT ${columns} FROM fetches WHERE ${where}`, ...values)
      .map((row) => ({
        ...row,
        topics: JSON.parse(row.topics ?? "null"),
        contents: JSON.parse(row.contents ?? "null"),
      }));
  }
}
