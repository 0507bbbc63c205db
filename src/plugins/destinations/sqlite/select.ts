import { existsSync } from "node:fs";
import type { ColumnDefinition, Statement } from "better-sqlite3";
import { openSqliteToRead, type Sqlite } from "../../../storage/sqlite.js";
import { didYouMean } from "../../../support/did-you-mean.js";
import { ConfigError, codeOf, messageOf } from "../../../support/errors.js";
import { RECORDS_TABLE } from "../sql-layout.js";
import type { SqlValue } from "./inserts.js";
import { isStore, storedColumns } from "./tables.js";

interface ResultColumn {
  /** Unique in the result: a repeated name ends in `:1`, `:2` and so on. */
  readonly name: string;
  /** It comes straight from a column whose text is JSON: `data`, `attrs`, a list or a large u64. */
  readonly holdsJson: boolean;
}

export interface Selection {
  readonly columns: readonly ResultColumn[];
  /** Read one by one. Integers are bigints. */
  readonly rows: Iterable<readonly SqlValue[]>;
}

const READ_ONLY = "query is read-only: it runs one statement that returns rows, such as SELECT";

function holdsJson(database: Sqlite, { table, column }: ColumnDefinition): boolean {
  if (table === null || !isStore(database)) return false;
  if (table === RECORDS_TABLE) return column === "data" || column === "attrs";
  const type = storedColumns(database, table).find(({ name }) => name === column)?.type ?? "";
  return type === "u64" || type.startsWith("list<");
}

function resultColumns(database: Sqlite, statement: Statement): ResultColumn[] {
  const names = new Set<string>();
  return statement.columns().map((column) => {
    let { name } = column;
    for (let repeat = 1; names.has(name); repeat++) name = `${column.name}:${repeat}`;
    names.add(name);
    return { name, holdsJson: holdsJson(database, column) };
  });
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
export function* select(
  path: string,
  sql: string,
  render: (selection: Selection) => Iterable<string>,
): Generator<string> {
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
    const columns = resultColumns(database, statement);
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
