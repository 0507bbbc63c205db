/**
 * The tables that dc-engine makes. Format 2 is format 1 with the partitions of `partitions.ts`. The bookkeeping is in comments, which a role that may
 * only insert can read, and which are dumped, renamed and dropped with their table:
 *
 *   on a table    dc-engine format <1 or 2>
 *   on a column   dc-engine field <id> <type>, and for a number: unit <JSON text>
 */
import { createHash } from "node:crypto";
import pg from "pg";
import { stringifyJson } from "../../../formats/json/json.js";
import type { DatasetLayout, FieldType } from "../../../record/dataset.js";
import type { DcRecord } from "../../../record/record.js";
import { isFloat, isNumeric, partsOf } from "../../datasets/field-type.js";
import {
  type Column,
  columnsOf,
  ID_COLUMN,
  planTable,
  quoteName,
  RECORDS_TABLE,
  TIME_COLUMN,
} from "../sql-layout.js";
import { describeTable, type Table, type TableColumn } from "./catalog.js";
import { exactly } from "./exact-values.js";
import { byteaJson, conflictClause, type Filled, type Target } from "./insert.js";
import type { LocalState } from "./local-state.js";
import type { PostgresSession } from "./session.js";

const PLAIN_FORMAT = 1;
const PARTITIONED_FORMAT = 2;

/** "dc-engin" in ASCII. Engines take turns under this advisory lock to make or change tables. */
export const LOCK_LAYOUT = "SELECT pg_advisory_xact_lock(7233675265432447342)";

const FIELD_NOTE = /dc-engine field (-?\d+) ([\w<>]+)(?: unit ("(?:[^"\\]|\\.)*"))?/;

const NAME_BYTES_MAX = 63;
const SYSTEM_COLUMNS = /^(tableoid|xmin|xmax|cmin|cmax|ctid)$/;

/** The values of the four columns that every table starts with, in the order of `columnsOf`. */
const RECORD_VALUES: readonly Filled["json"][] = [
  ({ id }) => JSON.stringify(id),
  ({ origin }) => JSON.stringify(origin),
  ({ topic }) => JSON.stringify(topic),
  ({ time }) => String(time),
];

const RECORDS_COLUMNS = Object.entries({
  id: "text",
  origin: "text",
  topic: "text",
  time: "bigint",
  attrs: "jsonb",
  data: "jsonb",
});

function formatOf(table: Table | undefined): number {
  return Number(/dc-engine format (\d+)/.exec(table?.comment ?? "")?.[1] ?? PLAIN_FORMAT);
}

/** Whether its partitions are dc-engine's to make and to drop. */
export function hasOwnPartitions(table: Table): boolean {
  return formatOf(table) === PARTITIONED_FORMAT;
}

function createTable(name: string, columns: string, partitionKey: string | undefined): string[] {
  const [partitioning, format] =
    partitionKey === undefined
      ? ["", PLAIN_FORMAT]
      : [`PARTITION BY RANGE (${partitionKey})`, PARTITIONED_FORMAT];
  return [
    `CREATE TABLE ${name} (${columns}) ${partitioning}`,
    `COMMENT ON TABLE ${name} IS 'dc-engine format ${format}'`,
  ];
}

function createRecords(retains: boolean): string[] {
  const columns = `
    id text COLLATE "C" NOT NULL, origin text NOT NULL, topic text NOT NULL, time bigint NOT NULL,
    attrs jsonb, data jsonb NOT NULL DEFAULT 'null', received_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (id, time)`;
  return [
    ...createTable(RECORDS_TABLE, columns, retains ? "time" : undefined),
    "CREATE INDEX ON records (topic, time)",
  ];
}

/** PostgreSQL would cut a long name short, and two could then be the same. */
export function fitted(name: string): string {
  if (Buffer.byteLength(name) <= NAME_BYTES_MAX) return name;
  const { read } = new TextEncoder().encodeInto(name, new Uint8Array(NAME_BYTES_MAX - 9));
  return `${name.slice(0, read)}_${createHash("sha256").update(name).digest("hex").slice(0, 8)}`;
}

/** The column of a Dataset's field. */
export function columnNameOf(field: string): string {
  return fitted(field.replace(SYSTEM_COLUMNS, "_$1"));
}

function sqlType(type: FieldType): string {
  const { scalar, depth } = partsOf(type);
  // An array must be rectangular, and lists of lists need not be.
  if (depth > 1 || (depth > 0 && scalar === "bytes")) return "jsonb";
  const named: Partial<Record<FieldType, string>> = {
    bool: "boolean",
    str: "text",
    bytes: "bytea",
    u64: "numeric(20,0)",
  };
  return (named[scalar] ?? (isFloat(scalar) ? "double precision" : "bigint")) + "[]".repeat(depth);
}

function foreign(table: Table, lack: string): Error {
  return new Error(
    `the table ${table.name} is not laid out for dc-engine, as it lacks ${lack}: ` +
      'rename it, or name it in "table" to fill the columns that it has',
  );
}

function columnOf(table: Table, name: string, type: string): TableColumn {
  const column = table.columns.find((found) => found.name === name && found.type === type);
  if (!column) throw foreign(table, `a column ${quoteName(name)} of type ${type}`);
  return column;
}

/** Describes the table once `changes` have been made to it. */
function layOut(
  session: PostgresSession,
  name: string,
  changes: (table: Table | undefined) => string[],
): Promise<Table> {
  return session.transaction(async () => {
    await session.query(LOCK_LAYOUT);
    const table = await describeTable(session, name);
    const format = formatOf(table);
    if (format !== PLAIN_FORMAT && format !== PARTITIONED_FORMAT) {
      throw new Error(
        `the table ${name} has format ${format}, and this dc-engine writes up to format ${PARTITIONED_FORMAT}: ` +
          "use a newer dc-engine, or another schema",
      );
    }
    const statements = changes(table);
    if (table && statements.length === 0) return table;
    await session.query(statements.join(";")).catch((error: Error) => {
      throw new Error(`cannot ${table ? "change" : "create"} the table ${name}: ${error.message}`);
    });
    return (await describeTable(session, name)) as Table;
  });
}

function targetOf(table: Table, filled: readonly Filled[]): Target {
  const identity = filled.slice(0, RECORD_VALUES.length).map(({ column }) => column.name);
  const onConflict = conflictClause(table, identity[0] as string, identity);
  if (!onConflict) throw foreign(table, "a unique key on the id and the time");
  return { table, filled, onConflict };
}

export async function recordsTarget(session: PostgresSession, retains: boolean): Promise<Target> {
  const table = await layOut(session, RECORDS_TABLE, (found) =>
    found ? [] : createRecords(retains),
  );
  const values: Filled["json"][] = [
    ...RECORD_VALUES,
    (record) => record.attrsJson() ?? "null",
    // `jsonb_to_recordset` would make a payload of `null` SQL's NULL.
    (record) => (record.dataJson() === "null" ? undefined : record.dataJson()),
  ];
  const filled = RECORDS_COLUMNS.map(([name, type], at) => ({
    column: columnOf(table, name, type),
    json: values[at] as Filled["json"],
  }));
  return targetOf(table, filled);
}

/** What our comment on the column says, if it has one. */
function notedColumn({ name, comment }: TableColumn): Column | undefined {
  const [, id, type, unit] = FIELD_NOTE.exec(comment ?? "") ?? [];
  if (!type) return undefined;
  return { id: Number(id), name, type: type as FieldType, unit: unit && JSON.parse(unit) };
}

/** A column without our comment, as in a table that the user has made, is known by its name. */
function storedColumns(table: Table, wanted: readonly Column[]): Column[] {
  const noted = table.columns.flatMap((column) => notedColumn(column) ?? []);
  const adopted = wanted.filter(
    ({ id, name }) =>
      !noted.some((column) => column.id === id || column.name === name) &&
      table.columns.some((column) => column.name === name),
  );
  for (const { name, type } of adopted) columnOf(table, name, sqlType(type));
  return [...noted, ...adopted];
}

function datasetChanges(
  name: string,
  dataset: DatasetLayout,
  table: Table | undefined,
  retains: boolean,
): string[] {
  const wanted = columnsOf(dataset);
  const stored = table ? storedColumns(table, wanted) : [];
  const { renames, added, columns } = planTable(dataset, stored);
  const quoted = (column: string): string => quoteName(fitted(column));
  const definition = ({ id, name, type }: Column): string =>
    `${quoted(name)} ${sqlType(type)}${id === ID_COLUMN.id ? ' COLLATE "C"' : ""}`;
  const note = ({ id, name: column, type, unit }: Column, around?: string | null): string => {
    const ofUnit = isNumeric(type) && unit !== undefined ? ` unit ${JSON.stringify(unit)}` : "";
    const ours = `dc-engine field ${id} ${type}${ofUnit}`;
    const text = around?.replace(FIELD_NOTE, () => ours) ?? ours;
    return `COMMENT ON COLUMN ${name}.${quoted(column)} IS ${pg.escapeLiteral(text)}`;
  };
  if (!table) {
    const [id, time] = [ID_COLUMN, TIME_COLUMN].map((own) =>
      quoted((added.find((column) => column.id === own.id) as Column).name),
    );
    return [
      ...createTable(
        name,
        `${added.map(definition).join(", ")}, PRIMARY KEY (${id}, ${time})`,
        retains ? time : undefined,
      ),
      `CREATE INDEX ON ${name} (${time})`,
      ...added.map((column) => note(column)),
    ];
  }
  const lacking = added.find(({ id }) => id < 0);
  if (lacking) throw foreign(table, `a column ${quoteName(lacking.name)}`);
  const renewed = stored.flatMap((before) => {
    const after = columns.find(({ id }) => id === before.id) as Column;
    const { comment } = table.columns.find((found) => found.name === before.name) as TableColumn;
    const isOutdated = comment === null || (isNumeric(after.type) && after.unit !== before.unit);
    return isOutdated && table.owned ? [note(after, comment)] : [];
  });
  return [
    ...renames.map(({ from, to }) => `ALTER TABLE ${name} RENAME ${quoted(from)} TO ${quoted(to)}`),
    ...added.map((column) => `ALTER TABLE ${name} ADD ${definition(column)}`),
    ...added.map((column) => note(column)),
    ...renewed,
  ];
}

function fieldValue(name: string): Filled["json"] {
  return (record: DcRecord) => {
    const value = (record.data as Readonly<Record<string, unknown>>)[name];
    return value instanceof Uint8Array ? byteaJson(value) : stringifyJson(value);
  };
}

export async function datasetTarget(
  session: PostgresSession,
  dataset: DatasetLayout,
  local: LocalState,
  retains: boolean,
): Promise<Target> {
  const fields = dataset.fields.map((field) => ({
    ...field,
    name: columnNameOf(field.name),
  }));
  const [name, layout] = [quoteName(fitted(dataset.id)), { ...dataset, fields }];
  const table = await layOut(session, name, (found) =>
    datasetChanges(name, layout, found, retains),
  );
  const values = [...RECORD_VALUES, ...dataset.fields.map((field) => fieldValue(field.name))];
  const filled = columnsOf(layout).map(({ id, name, type }, at): Filled => {
    const json = values[at] as Filled["json"];
    // The user may have given a field's column another type, which then takes what it can hold.
    const retyped = table.columns.find(
      (found) => found.name === name && found.type !== sqlType(type),
    );
    if (retyped && id > 0) return { column: retyped, json: exactly(retyped, json) };
    return { column: columnOf(table, name, sqlType(type)), json };
  });
  const target = targetOf(table, filled);
  const unnoted = dataset.fields
    .map((field, at) => ({ field, column: (filled[RECORD_VALUES.length + at] as Filled).column }))
    .filter(({ column }) => notedColumn(column)?.unit === undefined);
  await local.keepUnits(table, dataset.id, unnoted);
  return target;
}
