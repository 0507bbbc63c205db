import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { z } from "zod";
import type { DatasetLayout } from "../../../record/dataset.js";
import { makeDirDurably, systemDisk } from "../../../storage/disk.js";
import type { Sqlite } from "../../../storage/sqlite.js";
import { BadRecordError, ConfigError, codeOf, messageOf } from "../../../support/errors.js";
import {
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
  type EncodingDestination,
} from "../../api/destination.js";
import { retention } from "../../api/options.js";
import { encodedBatchesOf } from "../encoded-batch.js";
import { checkTableNames } from "../sql-layout.js";
import { SqliteWriter } from "./connection.js";
import { SQLITE_FILE_NAME } from "./file-name.js";
import { RowEncoder } from "./row-encoder.js";
import { planStore } from "./tables.js";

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
