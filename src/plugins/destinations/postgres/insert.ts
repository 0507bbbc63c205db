/** A batch goes to a table as one statement with one parameter: a JSON array of rows. */

import type { DcRecord } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import { quoteName } from "../sql-layout.js";
import type { Table, TableColumn } from "./catalog.js";

/** One of the table's columns, and where its values come from. */
export interface Filled {
  readonly column: TableColumn;
  /** The value as JSON, or undefined for the column's default. */
  json(record: DcRecord): string | undefined;
}

export interface Target {
  readonly table: Table;
  readonly filled: readonly Filled[];
  /** The clause that skips a Record which is there already, if the table has a key for that. */
  readonly onConflict: string | undefined;
}

interface Insert {
  readonly text: string;
  readonly rows: string;
}

/** A surrogate pair, then what `jsonb` refuses, then any other escape. */
const ESCAPES = /\\(?:ud[89ab]..\\ud[c-f]..|(u0000)|(ud[89a-f]..)|.)/gi;

/** Throws for the text in this JSON that PostgreSQL cannot hold. */
export function checkJson(json: string, what: string): void {
  if (!json.includes("\\u")) return;
  for (const [, nul, surrogate] of json.matchAll(ESCAPES)) {
    if (!nul && !surrogate) continue;
    const found = nul ? "a NUL" : "a lone surrogate";
    throw new BadRecordError(`${what} has ${found}, which PostgreSQL's text cannot hold`);
  }
}

/** Throws for a Record that dc-engine's own tables cannot hold. */
export function checkRecord(record: DcRecord): void {
  checkJson(record.dataJson(), "the payload");
  checkJson(JSON.stringify([record.id, record.origin, record.topic]), "the id, origin or topic");
  if (record.dataset === undefined) checkJson(record.attrsJson() ?? "", "an attribute");
}

/** `identity` names the columns that are the same whenever a Record comes again. */
export function conflictClause(table: Table, id: string, identity: string[]): string | undefined {
  const key = table.uniqueKeys.find(
    (names) => names.includes(id) && names.every((name) => identity.includes(name)),
  );
  if (!key) return undefined;
  // To name the key takes the SELECT privilege. It is needed only to tell it from other keys.
  const named = table.uniqueKeys.length > 1 ? `(${key.map(quoteName).join(", ")}) ` : "";
  return `ON CONFLICT ${named}DO NOTHING`;
}

export function insertOf(
  { table, filled, onConflict }: Target,
  records: readonly DcRecord[],
): Insert {
  const given = filled.map(() => 0);
  const rows = records.map((record) => {
    let members = "";
    for (const [at, { column, json }] of filled.entries()) {
      const value = json(record);
      if (value !== undefined) given[at] = (given[at] as number) + 1;
      if (value !== undefined) members += `,"c${at}":${value}`;
      else if (column.fallback !== null) members += `,"d${at}":true`;
    }
    return `{${members.slice(1)}}`;
  });
  // A column that no Record fills is left out, so that it needs no privilege.
  const used = [...filled.entries()].filter(([at]) => given[at] !== 0);
  const parts = used.map(([at, { column }]) => {
    const { name, type, fallback } = column;
    if (fallback === null || given[at] === records.length) {
      return { name: quoteName(name), read: `c${at} ${type}`, value: `c${at}` };
    }
    const value = `CASE WHEN d${at} THEN (${fallback})::${type} ELSE c${at} END`;
    return { name: quoteName(name), read: `c${at} ${type}, d${at} boolean`, value };
  });
  const list = (key: "name" | "read" | "value"): string => parts.map((p) => p[key]).join(", ");
  return {
    text: `INSERT INTO ${table.name} (${list("name")}) SELECT ${list("value")}
           FROM jsonb_to_recordset($1) AS r (${list("read")}) ${onConflict ?? ""}`,
    rows: `[${rows.join(",")}]`,
  };
}

export function copyStatement({ table, filled }: Target): string {
  const names = filled.map(({ column }) => quoteName(column.name));
  return `COPY ${table.name} (${names.join(", ")}) FROM STDIN (FORMAT binary)`;
}

/** Bytes as the JSON that a `bytea` column reads. */
export function byteaJson(bytes: Uint8Array): string {
  return `"\\\\x${Buffer.from(bytes).toString("hex")}"`;
}
