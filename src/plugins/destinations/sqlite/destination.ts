/** The `sqlite` Destination: its keys, and the connection that writes and sweeps the store. */

import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import Database from "better-sqlite3";
import { z } from "zod";
import type { DatasetLayout } from "../../../record/dataset.js";
import { makeDirDurably, systemDisk } from "../../../storage/disk.js";
import { diskCheckMs } from "../../../storage/disk-share.js";
import { inodeAt, type Sqlite } from "../../../storage/sqlite.js";
import { BadRecordError, ConfigError, codeOf, messageOf } from "../../../support/errors.js";
import {
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
  type EncodingDestination,
} from "../../api/destination.js";
import { type Retention, retention } from "../../api/options.js";
import { encodedBatchesOf } from "../encoded-batch.js";
import { checkTableNames } from "../sql-layout.js";
import { SQLITE_FILE_NAME } from "./file-name.js";
import { RowEncoder } from "./row-encoder.js";
import { type Batches, type Rows, SqliteStore, type StoreSettings } from "./store.js";
import { planStore } from "./tables.js";
import type { StoreThread } from "./thread.js";

const config = z.strictObject({
  path: z
    .string()
    .min(1)
    .optional()
    .describe("The database file. By default, `dc.sqlite` in the data folder."),
  retention: retention("30d", "4GiB").describe(
    "How much is kept. The largest topics lose their oldest rows first.",
  ),
});

type Config = z.output<typeof config>;

const SWEEP_MS_MIN = 100;

/** A thread takes memory, so it is there only while batches are this large, and this long after. */
const LARGE_BATCH_ROWS = 1000;
const THREAD_KEPT_MS = 30_000;

/** So many rows in consecutive large batches are a backlog. A live Source's slow start leaves fewer. */
const BACKLOG_ROWS = 8000;

/** Writes batches to the store, through a thread while there is a backlog, and sweeps it. */
class SqliteWriter {
  readonly #settings: StoreSettings;
  readonly #context: DestinationContext;
  readonly #store: SqliteStore;
  readonly #inode: bigint | undefined;
  /** From its start until it is ended. It resolves to undefined if it could not start. */
  #thread: Promise<StoreThread | undefined> | undefined;
  #threadsEnded: Promise<unknown> = Promise.resolve();
  #batches: Batches;
  #backlogRows = 0;
  #isWriting = false;
  #sweepFault: string | undefined;
  #sweepTimer: unknown;
  #threadTimer: unknown;

  constructor(path: string, retention: Retention, context: DestinationContext) {
    const { dataDir, id, datasets, minFreeBytes } = context;
    this.#settings = { path, retention, minFreeBytes, dataDir, id, datasets };
    this.#context = context;
    this.#store = new SqliteStore(this.#settings, () => context.ageMs());
    this.#batches = this.#store;
    this.#inode = inodeAt(path);
  }

  /** Follows the constructor. `close` is due even if it throws. */
  start(): void {
    const { restoreExpired } = this.#context;
    if (restoreExpired) this.#store.restoreExpired(restoreExpired);
    this.#store.space.convert();
    this.#sweep();
  }

  reusableBytes(): number {
    try {
      const { path, dataDir } = this.#settings;
      const bytes = this.#store.space.reusableBytes;
      return bytes > 0 && statSync(path).dev === statSync(dataDir).dev ? bytes : 0;
    } catch {
      // The next write reports what is wrong with the file.
      return 0;
    }
  }

  async write(batch: Rows): Promise<void> {
    // SQLite would go on writing to a file that no longer has a name.
    if (inodeAt(this.#settings.path) !== this.#inode)
      throw new Error("the file was moved or deleted");
    const rows = batch.rows.length;
    this.#backlogRows = rows >= LARGE_BATCH_ROWS ? this.#backlogRows + rows : 0;
    if (this.#backlogRows >= BACKLOG_ROWS) this.#keepThread();
    this.#isWriting = true;
    try {
      // On a full disk the batch would fail, and the outage would end the sweeps that make room.
      while (this.#store.space.spareBytes < 0 && this.#expire()) await nextTurn();
      this.#report(await this.#batches.write(batch));
    } finally {
      this.#isWriting = false;
    }
  }

  async close(): Promise<void> {
    this.#context.clock.clearTimeout(this.#sweepTimer);
    this.#endThread();
    await this.#threadsEnded;
    this.#store.close();
  }

  #keepThread(): void {
    this.#thread ??= this.#startThread();
    this.#endThreadLater();
  }

  #endThreadLater(): void {
    const { clock } = this.#context;
    clock.clearTimeout(this.#threadTimer);
    const end = (): void => (this.#isWriting ? this.#endThreadLater() : this.#endThread());
    this.#threadTimer = clock.setTimeout(end, THREAD_KEPT_MS);
  }

  /** Until it is ready, and if it never is, the batches are written here. */
  async #startThread(): Promise<StoreThread | undefined> {
    try {
      const { StoreThread } = await import("./thread.js");
      const thread = new StoreThread(this.#settings, () => this.#context.ageMs());
      await thread.ready;
      this.#batches = thread;
      return thread;
    } catch (error) {
      this.#context.log.warn({ cause: messageOf(error) }, "the store's thread did not start");
      return undefined;
    }
  }

  #endThread(): void {
    this.#context.clock.clearTimeout(this.#threadTimer);
    const ended = this.#thread?.then((thread) => {
      this.#batches = this.#store;
      return thread?.close();
    });
    this.#thread = undefined;
    this.#threadsEnded = Promise.all([this.#threadsEnded, ended]).then(() => undefined);
  }

  /** Rows also go while nothing is written. Other work gets a turn between the steps. */
  #sweep(): void {
    const hasMore = !this.#isWriting && this.#expire();
    const { runMs, space } = this.#store;
    const pauseMs = Math.min(Math.max(runMs, SWEEP_MS_MIN), diskCheckMs(space.spareBytes));
    this.#sweepTimer = this.#context.clock.setTimeout(() => this.#sweep(), hasMore ? 0 : pauseMs);
  }

  /** Takes one step, and says whether another is due. */
  #expire(): boolean {
    try {
      const { removed, isDone } = this.#store.expire();
      this.#report(removed);
      this.#sweepFault = undefined;
      return !isDone;
    } catch (error) {
      const cause = messageOf(error);
      if (cause !== this.#sweepFault) {
        this.#context.log.warn({ cause }, "expired rows could not be removed yet");
      }
      this.#sweepFault = cause;
      return false;
    }
  }

  #report(expired: number): void {
    if (expired > 0) this.#context.reportExpired(expired);
  }
}

/** Looks without writing, so that a store which can never work fails `validate` and `start`. */
function checkStore(path: string, datasets: readonly DatasetLayout[]): void {
  checkTableNames(datasets);
  const reserved = datasets.find(({ id }) => /^sqlite_/i.test(id));
  if (reserved) {
    throw new ConfigError(
      `SQLite keeps the table name "${reserved.id}" for itself: give the Dataset another id`,
    );
  }
  let database: Sqlite | undefined;
  try {
    database = new Database(path, { readonly: true, timeout: 0 });
    planStore(database, datasets);
  } catch (error) {
    if (error instanceof ConfigError) throw error;
    if (codeOf(error) === "SQLITE_NOTADB") {
      throw new ConfigError(`${path} is not a SQLite database: choose another path`);
    }
    // Missing, locked or unreadable for now. Connecting makes the same checks.
  } finally {
    database?.close();
  }
}

/** SQLite's own messages, such as "database is locked", do not name the file. */
async function withPathInErrors(path: string, work: () => Promise<void> | void): Promise<void> {
  try {
    await work();
  } catch (error) {
    if (error instanceof BadRecordError || error instanceof ConfigError) throw error;
    throw new Error(`${path}: ${messageOf(error)}`, { cause: error });
  }
}

function create(options: Config, context: DestinationContext): EncodingDestination {
  const path = options.path
    ? context.resolvePath(options.path)
    : join(context.dataDir, SQLITE_FILE_NAME);
  checkStore(path, context.datasets);
  let connection: SqliteWriter | undefined;
  const beginBatch = encodedBatchesOf(
    () => new RowEncoder(context.datasets),
    ({ rows }) =>
      withPathInErrors(path, () => {
        if (!connection) throw new Error("not connected");
        return connection.write(rows);
      }),
  );
  return {
    beginBatch,
    reusableBytes: () => connection?.reusableBytes() ?? 0,
    async connect(): Promise<void> {
      await makeDirDurably(systemDisk, dirname(path));
      await withPathInErrors(path, () => {
        connection = new SqliteWriter(path, options.retention, context);
        connection.start();
      });
    },
    async close(): Promise<void> {
      const open = connection;
      connection = undefined;
      await open?.close();
    },
  };
}

export const sqliteDestination: DestinationDefinition<
  "sqlite",
  Config,
  z.input<typeof config>
> = defineDestination({
  kind: "sqlite",
  description: "The embedded store: a table of Records, and a typed table for each Dataset.",
  config,
  create,
});
