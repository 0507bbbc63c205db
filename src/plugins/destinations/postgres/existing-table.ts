/** Fills the same-named columns of a table that the user has made, as DC does. */

import { stringifyJson } from "../../../formats/json/json.js";
import { timeJson } from "../../../formats/json/record.js";
import type { DatasetLayout } from "../../../record/dataset.js";
import type { DcRecord } from "../../../record/record.js";
import { type JsonShape, tagOf } from "../../../record/shape.js";
import { messageOf } from "../../../support/errors.js";
import { quoteName } from "../sql-layout.js";
import { describeTable, type Table, type TableColumn } from "./catalog.js";
import { exactly, UnfitRecordError } from "./exact-values.js";
import { byteaJson, checkJson, conflictClause, type Filled, type Target } from "./insert.js";
import type { LocalState } from "./local-state.js";
import type { PostgresSession } from "./session.js";

type Value = Filled["json"];

export interface ExistingTarget extends Target {
  /** The column that takes each key of a payload. */
  readonly byKey: ReadonlyMap<string, TableColumn>;
  /** A column takes the whole payload. */
  readonly takesAll: boolean;
}

/** Any time with all nine decimals, to try the time column with. */
const SAMPLE_TIME = 1_700_000_000_123_456_789n;

/** The name as it is written, else as SQL folds it: `CREATE TABLE Logs` makes `logs`. */
async function findTable(session: PostgresSession, name: string): Promise<Table> {
  const parts = name.match(/"(?:[^"]|"")+"|[^".]+/g) ?? [];
  for (const fold of [String, (part: string) => part.toLowerCase()]) {
    const quoted = parts.map((part) => (part.startsWith('"') ? part : quoteName(fold(part))));
    const table = await describeTable(session, quoted.join("."));
    if (table) return table;
  }
  throw new Error(`the table ${name} does not exist: create it, or leave "table" out`);
}

function payloadOf({ data }: DcRecord): Readonly<Record<string, unknown>> {
  const isObject = typeof data === "object" && data !== null;
  const hasKeys = isObject && !Array.isArray(data) && !(data instanceof Uint8Array);
  return hasKeys ? (data as Record<string, unknown>) : { message: data };
}

function payloadValue(key: string, { base }: TableColumn): Value {
  return (record) => {
    const payload = payloadOf(record);
    if (!Object.hasOwn(payload, key)) return undefined;
    const value = payload[key];
    if (base === "bytea" && value instanceof Uint8Array) return byteaJson(value);
    if (base === "_bytea" && Array.isArray(value)) {
      const items = value.map((item) =>
        item instanceof Uint8Array ? byteaJson(item) : stringifyJson(item),
      );
      return `[${items.join(",")}]`;
    }
    const json = stringifyJson(value);
    checkJson(json, `the key ${JSON.stringify(key)}`);
    return json;
  };
}

function timeFor({ base }: TableColumn, time: bigint, shape: JsonShape): string {
  if (!/^(timestamp|timestamptz|date)$/.test(base)) return timeJson(time, shape.time_format);
  // Cut to microseconds here, since the server would round, perhaps into the next day.
  return `${timeJson(time, "iso8601").slice(0, -4)}Z"`;
}

/** A Record and its rows share an id, and here they share a table too. */
function idOf({ id, dataset }: DcRecord): string {
  return JSON.stringify(dataset === undefined ? id : `${id}:${dataset}`);
}

/** What the Record itself has for the table's columns, by their names. */
function recordValues(table: Table, shape: JsonShape): Map<string, Value> {
  const named = (name: string): TableColumn | undefined =>
    table.columns.find((column) => column.name === name);
  const isJson = (name: string): boolean => /^jsonb?$/.test(named(name)?.base ?? "");
  const values = new Map<string, Value>([
    ["tag", ({ topic }) => JSON.stringify(tagOf(topic))],
    ["origin", ({ origin }) => JSON.stringify(origin)],
    ["topic", ({ topic }) => JSON.stringify(topic)],
    ["id", idOf],
  ]);
  // A serial or a UUID called `id` is the table's own.
  for (const name of values.keys()) if (name !== "tag" && !named(name)?.isText) values.delete(name);
  const isLikeRecords = ["id", "origin", "topic"].every((name) => values.has(name));
  if (isLikeRecords && isJson("data")) values.set("data", (record) => record.dataJson());
  if (isJson("attrs")) values.set("attrs", (record) => record.attrsJson() ?? undefined);
  const time = named(shape.time_key);
  if (time) values.set(time.name, (record) => timeFor(time, record.time, shape));
  return values;
}

/** A time column that can take no time would otherwise reject every Record. */
async function checkTimeColumn(
  session: PostgresSession,
  table: Table,
  shape: JsonShape,
): Promise<void> {
  const column = table.columns.find(({ name }) => name === shape.time_key);
  if (!column || column.generated) return;
  const sample = `{"t":${timeFor(column, SAMPLE_TIME, shape)}}`;
  try {
    await session.query(`SELECT FROM jsonb_to_record($1) AS r (t ${column.type})`, [sample]);
  } catch (error) {
    throw new Error(
      `the column ${quoteName(column.name)} of ${table.name} takes no time in the time_format ` +
        `${shape.time_format}: ${messageOf(error)}`,
    );
  }
}

export async function existingTarget(
  session: PostgresSession,
  name: string,
  configured: JsonShape,
): Promise<ExistingTarget> {
  const table = await findTable(session, name);
  const has = (key: string): boolean => table.columns.some((column) => column.name === key);
  // DC's tables call the time `date`.
  const isDcs = configured.time_key === "time" && !has("time") && has("date");
  const shape = isDcs ? { ...configured, time_key: "date" } : configured;
  await checkTimeColumn(session, table, shape);
  const own = recordValues(table, shape);
  const identity = ["tag", "id", "origin", "topic", shape.time_key].filter((key) => own.has(key));
  const onConflict = own.has("id") ? conflictClause(table, "id", identity) : undefined;
  // DC's flat JSON leaves `id`, `origin` and `topic` to the payload, unless they tell Records apart.
  const isOurs = (key: string): boolean =>
    key === "tag" ||
    key === shape.time_key ||
    (own.has(key) && (shape.format === "record" || onConflict !== undefined));
  const byKey = new Map<string, TableColumn>();
  const sourceOf = (column: TableColumn): Value => {
    const { name } = column;
    const [ours, theirs] = [own.get(name), payloadValue(name, column)];
    if (ours && isOurs(name)) return ours;
    byKey.set(name, column);
    if (ours) return (record) => theirs(record) ?? ours(record);
    if (!name.startsWith("_") || !isOurs(name.slice(1))) return theirs;
    byKey.set(name.slice(1), column);
    const displaced = payloadValue(name.slice(1), column);
    return (record) => theirs(record) ?? displaced(record);
  };
  const writable = table.columns.filter(({ generated }) => !generated);
  const filled = writable.map((column) => {
    const json = sourceOf(column);
    // The type of the time's column is how the user chooses its resolution.
    return { column, json: column.name === shape.time_key ? json : exactly(column, json) };
  });
  const takesAll = own.has("data") && writable.some(({ name }) => name === "data");
  return { table, filled, onConflict, byKey, takesAll };
}

/** Throws when the table would keep nothing of the payload, or of a Record that has none. */
export function checkMatch(target: ExistingTarget, record: DcRecord): void {
  const { table, filled, byKey, takesAll } = target;
  const keys = record.data === null ? [] : Object.keys(payloadOf(record));
  if (takesAll || keys.some((key) => byKey.has(key))) return;
  if (keys.length === 0 && filled.some(({ json }) => json(record) !== undefined)) return;
  const shown = JSON.stringify(keys.slice(0, 10)).slice(0, 200);
  throw new UnfitRecordError(
    `the table ${table.name} has no column for any of the Record's keys: ${shown}`,
  );
}

/** The table is not ours to comment on, so the data folder has the units of its columns. */
export function keepUnits(
  { table, byKey }: ExistingTarget,
  { id, fields }: DatasetLayout,
  local: LocalState,
): Promise<void> {
  const filled = fields.flatMap((field) => {
    const column = byKey.get(field.name);
    return column ? [{ field, column }] : [];
  });
  return local.keepUnits(table, id, filled);
}
