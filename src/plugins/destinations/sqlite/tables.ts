/**
 * The store's tables, format 1. Beside `records` and a table for each Dataset:
 *
 *   _dc_format   one row, with the version
 *   _dc_columns  the field id and type behind each column of a Dataset's table
 *   _dc_units    the unit of each such column, where it has been saved
 *   _dc_runs     runs of rows in the order of insertion, for retention
 *   _dc_clocks   the store's age minus that of each data folder that has written to it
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

const FORMAT = 1;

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

const CREATE_RECORDS: string = `
  CREATE TABLE records (
    id TEXT NOT NULL UNIQUE, origin TEXT NOT NULL, topic TEXT NOT NULL, time INTEGER NOT NULL,
    attrs TEXT, data TEXT NOT NULL)`;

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
    const version = database.prepare("SELECT version FROM _dc_format").pluck().get();
    if (version !== FORMAT) {
      throw new ConfigError(
        `${database.name} has format ${version}, and this dc-engine writes format ${FORMAT}: ` +
          "use a newer dc-engine, or another path",
      );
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
  const found = new Map(database.prepare<[string], [string, number]>(sql).raw().all(RECORDS_TABLE));
  const own = ["id", "origin", "topic", "time", "attrs", "data"];
  const missing = own.filter((name) => !found.has(name));
  const renamed = [...found].find(([name, isRequired]) => isRequired && !own.includes(name));
  // Every new row would lack a value for it, and be parked.
  if (renamed && missing.length > 0) {
    throw new Error(`rename the column "${renamed[0]}" of records back to ${missing.join(" or ")}`);
  }
  for (const name of missing) {
    const type = name === "time" ? "INTEGER" : "TEXT";
    const rest = name === "topic" ? " NOT NULL DEFAULT ''" : "";
    database.exec(`ALTER TABLE ${RECORDS_TABLE} ADD ${name} ${type}${rest}`);
  }
  if (missing.includes("topic") || missing.includes("time")) {
    createIndex(database, RECORDS_TABLE, ["topic", "time"]);
  }
}

/** Makes or changes the tables. The caller holds a transaction. */
export function prepareTables(database: Sqlite, datasets: readonly DatasetLayout[]): void {
  const plans = planStore(database, datasets);
  if (!isStore(database)) database.exec(CREATE_STORE);
  database.exec(CREATE_UNITS);
  // Forgets the tables that the user has dropped.
  for (const notes of ["_dc_columns", "_dc_units", "_dc_runs"]) {
    database.exec(`DELETE FROM ${notes} WHERE table_name NOT IN (SELECT name FROM sqlite_schema)`);
  }
  if (!hasTable(database, RECORDS_TABLE)) {
    database.exec(CREATE_RECORDS);
    createIndex(database, RECORDS_TABLE, ["topic", "time"]);
  }
  restoreRecords(database);
  for (const [name, plan] of plans) applyPlan(database, name, plan);
}
