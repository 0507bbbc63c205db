import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { z } from "zod";
import type { DatasetLayout } from "../../record/dataset.js";
import { BadRecordError, ConfigError, codeOf, messageOf } from "../../record/errors.js";
import { makeDirDurably, systemDisk } from "../../storage/disk.js";
import { openDurableSqlite, type Sqlite, STORE_PAGE_BYTES } from "../../storage/sqlite.js";
import {
  type Destination,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "../destination.js";
import { type Retention, retention } from "../options.js";
import { checkTableNames } from "./sql-layout.js";
import { SQLITE_FILE_NAME } from "./sqlite/file-name.js";
import { Store } from "./sqlite/store.js";
import { planStore } from "./sqlite/tables.js";

/** A page that changes in many commits is copied into the database once for each checkpoint. */
const WAL_BYTES_MAX: number = 16 * 1024 * 1024;

/** Rows are appended, so few pages are needed again. The default would hold 16 MB of the rest. */
const CACHE_KIB: number = 2 * 1024;

const config = z.strictObject({
  path: z
    .string()
    .min(1)
    .optional()
    .describe("The database file. By default, `dc.sqlite` in the data folder."),
  retention: retention("30d", "4GiB").describe("How much is kept. The rows stored first go first."),
});

type Config = z.output<typeof config>;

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

function openStore(path: string, caps: Retention, context: DestinationContext): Store {
  const database = openDurableSqlite(path, STORE_PAGE_BYTES);
  try {
    const walBytes = Math.ceil(Math.min(WAL_BYTES_MAX, caps.max_size / 8));
    database.pragma(`wal_autocheckpoint = ${Math.ceil(walBytes / STORE_PAGE_BYTES)}`);
    database.pragma(`journal_size_limit = ${2 * walBytes}`);
    database.pragma(`cache_size = -${CACHE_KIB}`);
    return new Store(database, caps, context);
  } catch (error) {
    database.close();
    throw error;
  }
}

/** SQLite's own messages, such as "database is locked", do not say which. */
function naming<Result>(path: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    if (error instanceof BadRecordError || error instanceof ConfigError) throw error;
    throw new Error(`${path}: ${messageOf(error)}`, { cause: error });
  }
}

function create(options: Config, context: DestinationContext): Destination {
  const path = options.path
    ? context.resolvePath(options.path)
    : join(context.dataDir, SQLITE_FILE_NAME);
  checkStore(path, context.datasets);
  let store: Store | undefined;
  return {
    async connect(): Promise<void> {
      await makeDirDurably(systemDisk, dirname(path));
      store = naming(path, () => openStore(path, options.retention, context));
    },
    write({ records }): void {
      naming(path, () => {
        if (!store) throw new Error("not connected");
        store.write(records);
      });
    },
    close(): void {
      store?.close();
      store = undefined;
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
