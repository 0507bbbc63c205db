/**
 * The store's tables, format 2. Beside the view `records` and a table for each Dataset:
 *
 *   _dc_records  the rows of `records`, without the attributes that they share
 *   _dc_attrs    those attributes, which `SharedAttributes` keeps
 *   _dc_ordered  a view: `records` with the column `rowid`, which grows as rows are stored
 *   _dc_format   one row, with the version
 *   _dc_columns  the field id and type behind each column of a Dataset's table
 *   _dc_units    the unit of each such column, where it has been saved
 *   _dc_runs     runs of rows in the order of insertion, for retention
 *   _dc_clocks   the store's age minus that of each data folder that has written to it
 *   _dc_expired  how many rows each Destination has removed, since a crash can take that from its Ledger
 *   _dc_topics, _dc_measured   the size of each topic, which `TopicSizes` keeps
 */
import type { DatasetLayout, FieldType } from "../../../record/dataset.js";
import { isFleetTable, yieldFleetTable } from "../../../storage/alerts/sqlite.js";
import { hasTable, type Sqlite } from "../../../storage/sqlite.js";
import { ConfigError } from "../../../support/errors.js";
import { isFloat, partsOf } from "../../datasets/field-type.js";
import {
  type Column,
  ID_COLUMN,
  planTable,
  quoteName,
  RECORDS_TABLE,
  type TablePlan,
  TIME_COLUMN,
} from "../sql-layout.js";

export type SqlValue = null | number | bigint | string | Uint8Array;

const FORMAT = 2;

/** In format 1, `records` was itself the table. */
export const ROWS_TABLE = "_dc_records";

const CREATE_STORE: string = `
  CREATE TABLE _dc_format (version INTEGER NOT NULL);
  INSERT INTO _dc_format VALUES (${FORMAT});
  CREATE TABLE _dc_columns (
    table_name TEXT NOT NULL COLLATE NOCASE, id INTEGER NOT NULL, name TEXT NOT NULL, type TEXT NOT NULL,
    PRIMARY KEY (table_name, id)) WITHOUT ROWID;
  CREATE TABLE _dc_runs (
    run INTEGER NOT NULL, table_name TEXT NOT NULL COLLATE NOCASE, first_row INTEGER NOT NULL,
    from_ms INTEGER NOT NULL, until_ms INTEGER NOT NULL, PRIMARY KEY (run, table_name)) WITHOUT ROWID;
  CREATE INDEX _dc_runs_by_table ON _dc_runs (table_name, first_row);
  CREATE TABLE _dc_clocks (data_dir TEXT PRIMARY KEY, offset_ms INTEGER NOT NULL) WITHOUT ROWID;`;

/** An earlier store of this format lacks it. */
const CREATE_UNITS: string = `
  CREATE TABLE IF NOT EXISTS _dc_units (
    table_name TEXT NOT NULL COLLATE NOCASE, id INTEGER NOT NULL, unit TEXT NOT NULL,
    PRIMARY KEY (table_name, id)) WITHOUT ROWID`;

const CREATE_EXPIRED = `
  CREATE TABLE IF NOT EXISTS _dc_expired (
    data_dir TEXT NOT NULL, id TEXT NOT NULL, total INTEGER NOT NULL,
    PRIMARY KEY (data_dir, id)) WITHOUT ROWID`;

const CREATE_ROWS: string = `
  CREATE TABLE ${ROWS_TABLE} (
    id TEXT NOT NULL UNIQUE, origin TEXT NOT NULL, topic TEXT NOT NULL, time INTEGER NOT NULL,
    attrs TEXT, data TEXT NOT NULL, _dc_shared INTEGER)`;

const CREATE_ATTRS = `
  CREATE TABLE IF NOT EXISTS _dc_attrs (
    id INTEGER PRIMARY KEY, attrs TEXT NOT NULL UNIQUE, last_row INTEGER NOT NULL)`;

/**
 * A subquery gives its first row, and runs only for a statement that reads `attrs`. Its last SELECT
 * also tells a driver that the column is `attrs`, under any alias.
 */
const WHOLE_ATTRS = `(
  SELECT CASE WHEN own.attrs IS NULL THEN shared.attrs
    ELSE substr(shared.attrs, 1, length(shared.attrs) - 1) || ',' || substr(own.attrs, 2) END
  FROM _dc_attrs AS shared WHERE shared.id = own._dc_shared
  UNION ALL SELECT own.attrs)`;

function formatOf(database: Sqlite): unknown {
  return database.prepare("SELECT version FROM _dc_format").pluck().get();
}

/** The table that has the rows of `records`, also in a store that is not yet migrated. */
export function rowsTableOf(database: Sqlite): string | undefined {
  return [ROWS_TABLE, RECORDS_TABLE].find((name) => hasTable(database, name));
}

export function isStore(database: Sqlite): boolean {
  return hasTable(database, "_dc_format");
}

/** Empty for a table that is not a Dataset's. A column that the user has dropped is left out. */
export function storedColumns(database: Sqlite, table: string): Column[] {
  if (!hasTable(database, "_dc_columns") || !hasTable(database, table)) return [];
  const source = hasTable(database, "_dc_units")
    ? "unit FROM _dc_columns LEFT JOIN _dc_units USING (table_name, id)"
    : "NULL AS unit FROM _dc_columns";
  const sql = `
    SELECT id, name, type, ${source} WHERE table_name = $table
    AND name COLLATE NOCASE IN (SELECT name FROM pragma_table_info($table))`;
  return database.prepare<object, Column>(sql).all({ table });
}

function refuseForeignTable(database: Sqlite, table: string, remedy: string): void {
  if (!hasTable(database, table) || isFleetTable(database, table)) return;
  throw new ConfigError(
    `${database.name} has a table "${table}" that dc-engine did not make: ${remedy}`,
  );
}

/** Only reads. Throws a `ConfigError` when the database cannot take these Datasets. */
export function planStore(
  database: Sqlite,
  datasets: readonly DatasetLayout[],
): Map<string, TablePlan> {
  if (isStore(database)) {
    const version = formatOf(database);
    if (version !== FORMAT && version !== 1) {
      throw new ConfigError(
        `${database.name} has format ${version}, and this dc-engine writes format ${FORMAT}: ` +
          "use a newer dc-engine, or another path",
      );
    }
    const isTable = "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ? COLLATE NOCASE";
    if (version === FORMAT && database.prepare(isTable).get(RECORDS_TABLE)) {
      refuseForeignTable(database, RECORDS_TABLE, "rename that table");
    }
  } else {
    refuseForeignTable(database, RECORDS_TABLE, "choose another path");
  }
  return new Map(
    datasets.map((dataset) => {
      const stored = storedColumns(database, dataset.id);
      if (stored.length === 0)
        refuseForeignTable(database, dataset.id, "give the Dataset another id");
      return [dataset.id, planTable(dataset, stored)];
    }),
  );
}

function sqlType(type: FieldType): string {
  if (type === "str" || partsOf(type).depth > 0) return "TEXT";
  if (type === "bytes") return "BLOB";
  // An INTEGER column would round the digits of a value past 2^63 to a float.
  if (type === "u64") return "";
  return isFloat(partsOf(type).scalar) ? "REAL" : "INTEGER";
}

function definitionOf({ id, name, type }: Column): string {
  const constraint = id === ID_COLUMN.id ? " NOT NULL UNIQUE" : "";
  return `${quoteName(name)} ${sqlType(type)}${constraint}`;
}

function createIndex(database: Sqlite, table: string, columns: readonly string[]): void {
  // Not named after the table, since one that the user has renamed keeps its index.
  const name = `_dc_index_${database.pragma("schema_version", { simple: true })}`;
  database.exec(
    `CREATE INDEX ${name} ON ${quoteName(table)} (${columns.map(quoteName).join(", ")})`,
  );
}

function applyPlan(database: Sqlite, name: string, { renames, added, columns }: TablePlan): void {
  const table = quoteName(name);
  const time = added.find(({ id }) => id === TIME_COLUMN.id);
  if (time && added.length === columns.length) {
    yieldFleetTable(database, name);
    database.exec(`CREATE TABLE ${table} (${added.map(definitionOf).join(", ")})`);
    createIndex(database, name, [time.name]);
  } else {
    for (const { from, to } of renames) {
      database.exec(`ALTER TABLE ${table} RENAME COLUMN ${quoteName(from)} TO ${quoteName(to)}`);
    }
    for (const column of added) database.exec(`ALTER TABLE ${table} ADD ${definitionOf(column)}`);
    if (time) createIndex(database, name, [time.name]);
  }
  for (const notes of ["_dc_columns", "_dc_units"]) {
    database.prepare(`DELETE FROM ${notes} WHERE table_name = ?`).run(name);
  }
  const save = database.prepare("INSERT INTO _dc_columns VALUES (?, ?, ?, ?)");
  const saveUnit = database.prepare("INSERT INTO _dc_units VALUES (?, ?, ?)");
  for (const column of columns) {
    save.run(name, column.id, column.name, column.type);
    if (typeof column.unit === "string") saveUnit.run(name, column.id, column.unit);
  }
}

/** Puts back the columns of `records` that the user has dropped. */
function restoreRecords(database: Sqlite): void {
  const sql = `SELECT lower(name), "notnull" AND dflt_value IS NULL FROM pragma_table_info(?)`;
  const found = new Map(database.prepare<[string], [string, number]>(sql).raw().all(ROWS_TABLE));
  const own = ["id", "origin", "topic", "time", "attrs", "data", "_dc_shared"];
  const missing = own.filter((name) => !found.has(name));
  const renamed = [...found].find(([name, isRequired]) => isRequired && !own.includes(name));
  // Every new row would lack a value for it, and be parked.
  const lost = missing.filter((name) => name !== "_dc_shared");
  if (renamed && lost.length > 0) {
    throw new Error(`rename the column "${renamed[0]}" of records back to ${lost.join(" or ")}`);
  }
  for (const name of missing) {
    const type = name === "time" || name === "_dc_shared" ? "INTEGER" : "TEXT";
    const rest = name === "topic" ? " NOT NULL DEFAULT ''" : "";
    database.exec(`ALTER TABLE ${ROWS_TABLE} ADD ${name} ${type}${rest}`);
  }
  if (missing.includes("topic") || missing.includes("time")) {
    createIndex(database, ROWS_TABLE, ["topic", "time"]);
  }
}

/** Rewrites no row, so it takes neither time nor space. The old rows keep all their attributes. */
function migrateFormat1(database: Sqlite): void {
  if (hasTable(database, RECORDS_TABLE)) {
    // Otherwise SQLite would point the user's own views at the new name.
    database.pragma("legacy_alter_table = ON");
    try {
      database.exec(`ALTER TABLE ${RECORDS_TABLE} RENAME TO ${ROWS_TABLE}`);
    } finally {
      database.pragma("legacy_alter_table = OFF");
    }
    for (const notes of ["_dc_runs", "_dc_topics", "_dc_measured"]) {
      if (!hasTable(database, notes)) continue;
      const rename = database.prepare(`UPDATE ${notes} SET table_name = ? WHERE table_name = ?`);
      rename.run(ROWS_TABLE, RECORDS_TABLE);
    }
  }
  database.exec(`UPDATE _dc_format SET version = ${FORMAT}`);
}

/** They have the columns that the user has added too, and `records` takes changes as a table does. */
function prepareViews(database: Sqlite): void {
  const sql = "SELECT name, hidden FROM pragma_table_xinfo(?) WHERE name != '_dc_shared'";
  const all = database.prepare<[string], [string, number]>(sql).raw().all(ROWS_TABLE);
  const shown = all.map(([name]) =>
    name === "attrs" ? `${WHOLE_ATTRS} AS attrs` : quoteName(name),
  );
  const names = all.filter(([, isGenerated]) => !isGenerated).map(([name]) => quoteName(name));
  const values = names.map((name) => `new.${name}`);
  const from = `${shown.join(", ")} FROM ${ROWS_TABLE} AS own`;
  const trigger = (event: string, body: string): [string, string, string] => [
    "TRIGGER",
    `_dc_${event.toLowerCase()}`,
    `INSTEAD OF ${event} ON ${RECORDS_TABLE} BEGIN ${body}; END`,
  ];
  const update = `UPDATE ${ROWS_TABLE} SET (${names}, _dc_shared) = (${values}, NULL)`;
  const stored = database.prepare("SELECT sql FROM sqlite_schema WHERE name = ?").pluck();
  for (const [kind, name, definition] of [
    ["VIEW", RECORDS_TABLE, `AS SELECT ${from}`],
    ["VIEW", "_dc_ordered", `AS SELECT own._rowid_ AS rowid, ${from}`],
    trigger("INSERT", `INSERT INTO ${ROWS_TABLE} (${names}) VALUES (${values})`),
    trigger("UPDATE", `${update} WHERE id = old.id`),
    trigger("DELETE", `DELETE FROM ${ROWS_TABLE} WHERE id = old.id`),
  ]) {
    const create = `CREATE ${kind} ${name} ${definition}`;
    if (stored.get(name) !== create) database.exec(`DROP ${kind} IF EXISTS ${name}; ${create}`);
  }
}

/** Makes or changes the tables. The caller holds a transaction. */
export function prepareTables(database: Sqlite, datasets: readonly DatasetLayout[]): void {
  const plans = planStore(database, datasets);
  if (!isStore(database)) database.exec(CREATE_STORE);
  if (formatOf(database) === 1) migrateFormat1(database);
  database.exec(`${CREATE_UNITS}; ${CREATE_ATTRS}; ${CREATE_EXPIRED}`);
  // Forgets the tables that the user has dropped.
  for (const notes of ["_dc_columns", "_dc_units", "_dc_runs"]) {
    database.exec(`DELETE FROM ${notes} WHERE table_name NOT IN (SELECT name FROM sqlite_schema)`);
  }
  if (!hasTable(database, ROWS_TABLE)) {
    database.exec(CREATE_ROWS);
    createIndex(database, ROWS_TABLE, ["topic", "time"]);
  }
  restoreRecords(database);
  prepareViews(database);
  for (const [name, plan] of plans) applyPlan(database, name, plan);
}
