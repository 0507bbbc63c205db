/** Runs a user's statement in a read-only transaction, and reads its result through a cursor. */
import pg from "pg";
import { stringifyJson } from "../../../formats/json/json.js";
import type { FieldType } from "../../../record/dataset.js";
import { ConfigError } from "../../../support/errors.js";
import {
  READ_ONLY,
  type ResultColumn,
  type ResultValue,
  type Selection,
  withUniqueNames,
} from "../sql-result.js";
import type { Server } from "./connection.js";
import { PostgresError, PostgresSession, type TextRows } from "./session.js";

/** A page has about this many characters. The rows of one fetch are chosen to fit. */
const PAGE_LENGTH: number = 4 * 1024 * 1024;
const FETCH_ROWS_MAX = 10_000;

const BEGIN = `SET TRANSACTION READ ONLY; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO';
  SET LOCAL bytea_output = 'hex'; SET LOCAL extra_float_digits = 3;
  SET LOCAL idle_in_transaction_session_timeout = 0`;

/** No cursor can hold these, and their results are small. */
const WITHOUT_CURSOR = /^\s*(explain|show)\b/i;
const WRITING = /^\s*(insert|update|delete|merge|truncate|create|alter|drop|copy|grant|set)\b/i;

interface Reader extends Omit<ResultColumn, "name"> {
  read(text: string): ResultValue;
}

const scalar = (type: FieldType, read: Reader["read"]): Reader => ({
  type,
  holdsJson: false,
  read,
});

const TEXT: Reader = scalar("str", (text) => text);
const JSON_TEXT: Reader = { ...TEXT, holdsJson: true };
const [INTEGER, FLOAT] = [scalar("i64", BigInt), scalar("f64", Number)];
const TIME: Reader = scalar("ts", (text) =>
  text.replace(/^(\d{4}-\d\d-\d\d) ([\d:.]+)(\+00)?$/, "$1T$2Z"),
);

const { builtins } = pg.types;

const SCALARS: Readonly<Record<number, Reader>> = {
  [builtins.BOOL]: scalar("bool", (text) => text === "t"),
  [builtins.BYTEA]: scalar("bytes", (text) => Buffer.from(text.slice(2), "hex")),
  [builtins.INT2]: INTEGER,
  [builtins.INT4]: INTEGER,
  [builtins.INT8]: INTEGER,
  [builtins.FLOAT4]: FLOAT,
  [builtins.FLOAT8]: FLOAT,
  // As text it keeps every digit, and is a number in JSON.
  [builtins.NUMERIC]: { ...JSON_TEXT, type: "f64" },
  [builtins.JSON]: JSON_TEXT,
  [builtins.JSONB]: JSON_TEXT,
  [builtins.TIMESTAMP]: TIME,
  [builtins.TIMESTAMPTZ]: TIME,
};

const TEXT_ARRAY = 1009;

/** The type of the items, by that of the array. */
const ITEMS: Readonly<Record<number, number>> = {
  1000: builtins.BOOL,
  1001: builtins.BYTEA,
  1005: builtins.INT2,
  1007: builtins.INT4,
  [TEXT_ARRAY]: builtins.TEXT,
  1015: builtins.VARCHAR,
  1016: builtins.INT8,
  1021: builtins.FLOAT4,
  1022: builtins.FLOAT8,
  1185: builtins.TIMESTAMPTZ,
};

function readerOf(oid: number): Reader {
  const itemOid = ITEMS[oid];
  if (itemOid === undefined) return SCALARS[oid] ?? TEXT;
  const { type, read } = readerOf(itemOid);
  const split = pg.types.getTypeParser(TEXT_ARRAY as never) as (text: string) => unknown;
  const typed = (item: unknown): unknown =>
    Array.isArray(item) ? item.map(typed) : item === null ? null : read(item as string);
  const json = (text: string): string => stringifyJson(typed(split(text)));
  return { type: `list<${type}>`, holdsJson: true, read: json };
}

function selectionOf({ fields, rows }: TextRows): Selection {
  const readers = fields.map(({ dataTypeID }) => readerOf(dataTypeID));
  return {
    columns: withUniqueNames(fields.map(({ name }, at) => ({ ...(readers[at] as Reader), name }))),
    rows: rows.map((row) =>
      row.map((text, at) => (text === null ? null : (readers[at] as Reader).read(text))),
    ),
  };
}

async function* pagesOf(session: PostgresSession, sql: string): AsyncGenerator<Selection> {
  if (WITHOUT_CURSOR.test(sql)) return yield selectionOf(await session.textRows(sql));
  await session.textRows(`DECLARE dc_result NO SCROLL CURSOR FOR ${sql}`);
  let [rows, length, count, isFirst]: [TextRows["rows"], number, number, boolean] = [
    [],
    0,
    16,
    true,
  ];
  for (;;) {
    const fetched = await session.textRows(`FETCH ${count} FROM dc_result`);
    const added = fetched.rows.flat().reduce((sum, text) => sum + (text?.length ?? 0) + 16, 0);
    rows.push(...fetched.rows);
    length += added;
    const isLast = fetched.rows.length < count;
    if (length >= PAGE_LENGTH || (isLast && (isFirst || rows.length > 0))) {
      yield selectionOf({ fields: fetched.fields, rows });
      [rows, length, isFirst] = [[], 0, false];
    }
    if (isLast) return;
    count = Math.min(FETCH_ROWS_MAX, 8 * count, Math.ceil((count * PAGE_LENGTH) / (added || 1)));
  }
}

/** A fault of the statement, unlike one of the server, is the user's to correct. */
function explained(error: unknown): unknown {
  if (!(error instanceof PostgresError)) return error;
  const { code = "", message = "", hint } = error.cause;
  if (code === "25006" || /multiple commands|data-modifying/.test(message)) {
    return new ConfigError(READ_ONLY);
  }
  if (!/^(42|0A|22)/.test(code) || code === "42501") return error;
  return new ConfigError(`bad SQL: ${message}${hint ? `; ${hint}` : ""}`);
}

/** The result in pages. There is at least one, so that an empty result has its columns. */
export async function* selectFromPostgres(
  server: Server,
  sql: string,
  signal: AbortSignal,
): AsyncGenerator<Selection> {
  if (WRITING.test(sql)) throw new ConfigError(READ_ONLY);
  const session = await PostgresSession.open(server, signal);
  try {
    await session.begin(BEGIN);
    yield* pagesOf(session, sql);
  } catch (error) {
    signal.throwIfAborted();
    throw explained(error);
  } finally {
    await session.close();
  }
}
