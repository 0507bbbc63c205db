import { existsSync } from "node:fs";
import type { ColumnDefinition, Statement } from "better-sqlite3";
import { openSqliteToRead, type Sqlite } from "../../../storage/sqlite.js";
import { didYouMean } from "../../../support/did-you-mean.js";
import { ConfigError, codeOf, messageOf } from "../../../support/errors.js";
import { RECORDS_TABLE } from "../sql-layout.js";
import { READ_ONLY, type ResultColumn, type Selection, withUniqueNames } from "../sql-result.js";
import type { SqlValue } from "./tables.js";
import { isStore, ROWS_TABLE, storedColumns } from "./tables.js";

/** Through the view `records`, a column's origin is in the table of its rows. */
function resultColumn(database: Sqlite, { name, table, column }: ColumnDefinition): ResultColumn {
  if (table === null || !isStore(database)) return { name, holdsJson: false };
  if (table === ROWS_TABLE || table === RECORDS_TABLE) {
    const holdsJson = column === "data" || column === "attrs";
    return { name, holdsJson, type: column === "time" ? "ts" : undefined };
  }
  const type = storedColumns(database, table).find((stored) => stored.name === column)?.type;
  return { name, type, holdsJson: type === "u64" || type?.startsWith("list<") === true };
}

function hintFor(database: Sqlite, message: string): string {
  const names = (column: string): string[] =>
    database
      .prepare<[], string>(
        `SELECT DISTINCT ${column} FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
         WHERE tables.type IN ('table', 'view') AND tables.name NOT GLOB '_dc_*' ORDER BY 1`,
      )
      .pluck()
      .all();
  if (message.startsWith("no such table")) {
    return `; the tables are: ${names("tables.name").join(", ") || "none yet"}`;
  }
  const column = /^no such column: ([^"].*)$/s.exec(message)?.[1];
  if (column === undefined) return "";
  if (/(^|\.)_?rowid_?$/i.test(column)) {
    return "; records is a view, and _dc_ordered has its rows with their rowid";
  }
  const known = names("columns.name");
  if (column.includes(".") && known.includes(column))
    return `; write it in double quotes: "${column}"`;
  return known.includes(column) ? "" : didYouMean(column, known);
}

function prepare(database: Sqlite, sql: string): Statement {
  try {
    return database.prepare(sql);
  } catch (error) {
    // The driver's own refusal of no statement, or of several.
    if (error instanceof RangeError) throw new ConfigError(`${error.message}; ${READ_ONLY}`);
    if (codeOf(error) !== "SQLITE_ERROR") throw error;
    throw new ConfigError(`bad SQL: ${messageOf(error)}${hintFor(database, messageOf(error))}`);
  }
}

/** Runs one statement on a read-only connection, which stays open until the generator ends. */
export function* select<Part>(
  path: string,
  sql: string,
  render: (selection: Selection) => Iterable<Part>,
): Generator<Part> {
  if (!existsSync(path)) {
    throw new Error(
      `there is no store at ${path}: fill one with "replay" or "run", or name it with --data-dir or --config`,
    );
  }
  let database: Sqlite | undefined;
  try {
    database = openSqliteToRead(path);
    const statement = prepare(database, sql);
    const mayWrite = !database.readonly && !statement.readonly;
    if (!statement.reader || mayWrite) throw new ConfigError(READ_ONLY);
    const columns = withUniqueNames(
      statement.columns().map((column) => resultColumn(database as Sqlite, column)),
    );
    const rows = statement.raw().safeIntegers().iterate() as IterableIterator<SqlValue[]>;
    try {
      yield* render({ columns, rows });
    } finally {
      rows.return?.();
    }
  } catch (error) {
    if (codeOf(error) === "SQLITE_READONLY") throw new ConfigError(READ_ONLY);
    if (codeOf(error)?.startsWith("SQLITE_"))
      throw new Error(`${path}: ${messageOf(error)}`, { cause: error });
    throw error;
  } finally {
    database?.close();
  }
}
