/**
 * The fleet shares a file with the `sqlite` Destination. Where a Dataset is named `robots` or
 * `alerts`, it has that table, and the fleet's gets a leading `_`, which no Dataset's id has.
 */
import { hasTable, type Sqlite } from "../sqlite.js";

type FleetTable = "robots" | "alerts";

export function hasFleet(database: Sqlite): boolean {
  return hasTable(database, "_dc_fleet");
}

/** The name that the table has, or is to get. */
export function fleetTableName(database: Sqlite, table: FleetTable): string {
  return hasTable(database, hasFleet(database) ? `_${table}` : table) ? `_${table}` : table;
}

export function isFleetTable(database: Sqlite, name: string): boolean {
  const table = name.toLowerCase();
  if (table !== "robots" && table !== "alerts") return false;
  return hasFleet(database) && fleetTableName(database, table) === table;
}

/** Frees the name for a Dataset, if the fleet has it. The caller holds a transaction. */
export function yieldFleetTable(database: Sqlite, name: string): void {
  if (!isFleetTable(database, name) || !hasTable(database, name)) return;
  database.exec(`ALTER TABLE ${name} RENAME TO _${name.toLowerCase()}`);
}
