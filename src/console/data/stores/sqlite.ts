import { setImmediate as nextTurn } from "node:timers/promises";
import { isStore } from "../../../plugins/destinations/sqlite/tables.js";
import { inodeAt, openSqliteToRead, type Sqlite } from "../../../storage/sqlite.js";
import type { Sample } from "../sample.js";
import { ALL_TIME, StoredTopic, storedNames } from "../stored-topic.js";
import {
  type Latest,
  nanosOfRange,
  PAGE_ROWS,
  type Reading,
  type RecordStore,
  type Scan,
  SEARCHED_ROWS_MAX,
  type TopicPart,
  type Visit,
} from "./store.js";

/** Up to this many new rows are walked. For more, the index of the range is. */
const WALKED_ROWS_MAX = 50_000;

interface RowMark {
  readonly inode: string;
  readonly rowid: number;
}

/** The SQLite store. Each call opens it anew, since it may be replaced, or not be there yet. */
export class SqliteRecords implements RecordStore<RowMark> {
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
  }

  mark(name: string): Promise<RowMark | undefined> {
    return this.#with(name, (topic) =>
      topic.edge("ASC") === undefined ? undefined : this.#markOf(topic),
    );
  }

  async scan(scan: Scan, { range, since, signal }: Reading<RowMark>, visit: Visit): Promise<void> {
    await this.#with(scan.topic, async (topic) => {
      const { inode, rowid } = this.#markOf(topic);
      const after = since?.inode === inode && since.rowid <= rowid ? since.rowid : undefined;
      const byRowid = after !== undefined && rowid - after <= WALKED_ROWS_MAX;
      const read = topic.scanner(scan, after ?? 0, byRowid, visit);
      for (const page of byRowid
        ? [nanosOfRange(range)]
        : topic.pages(nanosOfRange(range), "ASC")) {
        read(page);
        await nextTurn();
        signal.throwIfAborted();
      }
    });
  }

  async latest(part: TopicPart, latest: Latest): Promise<Sample[]> {
    return (await this.#with(part.topic, (topic) => topic.latestOf(part, latest))) ?? [];
  }

  async topics(isWanted: (topic: string) => boolean): Promise<Sample[]> {
    const database = this.#open();
    try {
      const names = database ? [...storedNames(database)].filter(isWanted) : [];
      return names.flatMap((name) => [
        ...(StoredTopic.find(database as Sqlite, name)?.latest(1) ?? []),
      ]);
    } finally {
      database?.close();
    }
  }

  async *origins(part: TopicPart): AsyncGenerator<string[]> {
    const database = this.#open();
    try {
      const topic = database && StoredTopic.find(database, part.topic);
      let rows = 0;
      for (const page of topic?.pages(ALL_TIME, "DESC") ?? []) {
        yield (topic as StoredTopic).origins(part, page);
        rows += PAGE_ROWS;
        if (rows >= SEARCHED_ROWS_MAX) return;
        await nextTurn();
      }
    } finally {
      database?.close();
    }
  }

  #markOf(topic: StoredTopic): RowMark {
    return { inode: String(inodeAt(this.#path)), rowid: topic.lastRowid() };
  }

  #open(): Sqlite | undefined {
    if (inodeAt(this.#path) === undefined) return undefined;
    const database = openSqliteToRead(this.#path, 1000);
    if (isStore(database)) return database;
    database.close();
    return undefined;
  }

  async #with<Value>(
    name: string,
    work: (topic: StoredTopic) => Promise<Value> | Value,
  ): Promise<Value | undefined> {
    const database = this.#open();
    try {
      const topic = database && StoredTopic.find(database, name);
      return topic && (await work(topic));
    } finally {
      database?.close();
    }
  }
}
