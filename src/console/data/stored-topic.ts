import { stringifyJson } from "../../formats/json/json.js";
import { quoteName, RECORDS_TABLE } from "../../plugins/destinations/sql-layout.js";
import { rowsTableOf, storedColumns } from "../../plugins/destinations/sqlite/tables.js";
import { millisOf, nanosOfMs } from "../../record/record.js";
import { hasTable, type Sqlite } from "../../storage/sqlite.js";
import { pathsOf } from "./fields.js";
import { DECODED_BYTES_MAX, type Sample, tooLarge } from "./sample.js";
import {
  type Latest,
  PAGE_ROWS,
  type Scan,
  SEARCHED_ROWS_MAX,
  TOPICS_MAX,
  type TopicPart,
  type Visit,
} from "./stores/store.js";

/** Inclusive, in nanoseconds. */
export type Range = readonly [from: bigint, to: bigint];

export const ALL_TIME: Range = [-(2n ** 63n), 2n ** 63n - 1n];

type Order = "ASC" | "DESC";

/** SQLite's paths tell an index from a key, so a step of digits is tried as both. */
function jsonPathsOf(field: string): string[] {
  const textOf = (path: readonly string[], asIndex: boolean): string =>
    path.reduce(
      (text, step) =>
        text + (asIndex && /^\d{1,9}$/.test(step) ? `[${step}]` : `.${JSON.stringify(step)}`),
      "$",
    );
  return [...new Set(pathsOf(field).flatMap((path) => [textOf(path, true), textOf(path, false)]))];
}

type Row = [id: string, origin: string, time: bigint, ...values: unknown[]];

/** A topic's rows in `records`, or a Dataset's table. Every query follows the index on time. */
export class StoredTopic {
  readonly name: string;
  readonly #database: Sqlite;
  readonly #sql: Readonly<Record<"table" | "where" | "id" | "origin" | "time", string>>;
  /** A Dataset's. */
  readonly #fields: readonly string[] | undefined;

  /** A name that starts with `/` is a topic, as in `inputs`. */
  static find(database: Sqlite, name: string): StoredTopic | undefined {
    const exists = name.startsWith("/")
      ? rowsTableOf(database) !== undefined
      : storedColumns(database, name).length > 0;
    return exists ? new StoredTopic(database, name) : undefined;
  }

  private constructor(database: Sqlite, name: string) {
    this.name = name;
    this.#database = database;
    const columns = name.startsWith("/") ? undefined : storedColumns(database, name);
    const own = (id: number, usual: string): string =>
      quoteName(columns?.find((column) => column.id === id)?.name ?? usual);
    const time = own(-4, "time");
    this.#fields = columns?.filter(({ id }) => id >= 0).map((column) => column.name);
    this.#sql = {
      table: columns ? quoteName(name) : (rowsTableOf(database) as string),
      where: `${columns ? "" : "topic = @name AND "}${time} BETWEEN @from AND @to`,
      id: own(-1, "id"),
      origin: own(-2, "origin"),
      time,
    };
  }

  /** The time of the first or the last row. */
  edge(order: Order): bigint | undefined {
    const [from, to] = ALL_TIME;
    const { table, where, time } = this.#sql;
    const sql = `SELECT ${time} FROM ${table} WHERE ${where} ORDER BY ${time} ${order} LIMIT 1`;
    const statement = this.#database.prepare<object, bigint>(sql).pluck().safeIntegers();
    return statement.get({ name: this.name, from, to });
  }

  hasMoreThan(count: number): boolean {
    const [from, to] = ALL_TIME;
    const { table, where } = this.#sql;
    const sql = `SELECT 1 FROM ${table} WHERE ${where} LIMIT 1 OFFSET ${count}`;
    return this.#database.prepare(sql).get({ name: this.name, from, to }) !== undefined;
  }

  /** Makes a reader, to be used for many ranges. */
  reader(order: Order, limit: number): (range: Range) => Generator<Sample> {
    const { table, where, id, origin, time } = this.#sql;
    const sql = `
      SELECT ${id}, ${origin}, ${time}, ${this.#values(DECODED_BYTES_MAX)}
      FROM ${table} WHERE ${where} ORDER BY ${time} ${order} LIMIT ${limit}`;
    const statement = this.#database.prepare<object, Row>(sql).raw().safeIntegers();
    const sampleOf = (row: Row): Sample => this.#sampleOf(row);
    const { name } = this;
    return function* ([from, to]) {
      for (const row of statement.iterate({ name, from, to })) yield sampleOf(row);
    };
  }

  /** Newest first. */
  latest(limit: number): Generator<Sample> {
    return this.reader("DESC", limit)(ALL_TIME);
  }

  /** Newest first. */
  latestOf(part: TopicPart, { toMs, count, bytesMax }: Latest): Sample[] {
    const { table, where, id, time } = this.#sql;
    const sql = `
      SELECT ${id}, ${this.#originOf(part)}, ${time}, ${this.#values(bytesMax)}
      FROM (SELECT rowid AS _dc_row FROM ${table} WHERE ${where} ORDER BY ${time} DESC LIMIT ${SEARCHED_ROWS_MAX})
      CROSS JOIN ${table} ON ${table}.rowid = _dc_row WHERE ${this.#isOf(part)} LIMIT ${count}`;
    const given = {
      name: this.name,
      origin: part.origin,
      from: ALL_TIME[0],
      to: nanosOfMs(toMs) + 999n,
    };
    const rows = this.#database.prepare<object, Row>(sql).raw().safeIntegers().all(given);
    return rows.map((row) => this.#sampleOf(row));
  }

  /** It grows as rows are stored, on any topic. */
  lastRowid(): number {
    return Number(
      this.#database.prepare(`SELECT max(rowid) FROM ${this.#sql.table}`).pluck().get(),
    );
  }

  /** Parts of the range with about a page of rows each. Only the index is read for them. */
  *pages(range: Range, order: Order): Generator<Range> {
    const { table, where, time } = this.#sql;
    const sql = `SELECT ${time} FROM ${table} WHERE ${where} ORDER BY ${time} ${order} LIMIT 1 OFFSET ${PAGE_ROWS}`;
    const statement = this.#database.prepare<object, bigint>(sql).pluck().safeIntegers();
    for (let [from, to] = range; from <= to; ) {
      const bound = statement.get({ name: this.name, from, to });
      if (bound === undefined) return yield [from, to];
      yield order === "ASC" ? [from, bound] : [bound, to];
      [from, to] = order === "ASC" ? [bound + 1n, to] : [from, bound - 1n];
    }
  }

  origins(part: TopicPart, [from, to]: Range): string[] {
    const sql = `SELECT DISTINCT ${this.#originOf(part)} FROM ${this.#sql.table} WHERE ${this.#sql.where}`;
    return this.#database.prepare<object, string>(sql).pluck().all({ name: this.name, from, to });
  }

  /**
   * Makes a reader of the fields in the rows past `afterRowid`. With `byRowid` it walks those rows
   * and not the index, which is less work while they are few.
   */
  scanner(scan: Scan, afterRowid: number, byRowid: boolean, visit: Visit): (range: Range) => void {
    const { table, where, time } = this.#sql;
    const paths: Record<string, string> = {};
    const values = scan.fields.map((field, index) => {
      if (this.#fields) return this.#fields.includes(field) ? quoteName(field) : "NULL";
      const tries = jsonPathsOf(field).map((path, at) => {
        paths[`path${index}_${at}`] = path;
        return `data ->> @path${index}_${at}`;
      });
      return `coalesce(${tries}, NULL)`;
    });
    const sql = `
      SELECT ${values}, ${time} / 1000 / 1000.0${scan.byOrigin ? `, ${this.#originOf(scan)}` : ""}
      FROM ${table} ${byRowid ? "NOT INDEXED WHERE rowid" : "WHERE +rowid"} > @afterRowid
      AND ${where} AND ${this.#isOf(scan)}`;
    const statement = this.#database.prepare<object, unknown[]>(sql).raw();
    const given = { ...paths, afterRowid, name: this.name, origin: scan.origin };
    return ([from, to]) => {
      for (const row of statement.iterate({ ...given, from, to })) {
        visit(row[values.length] as number, row, row[values.length + 1] as string);
      }
    };
  }

  #originOf({ byRobotId }: TopicPart): string {
    const { origin } = this.#sql;
    if (!byRobotId || this.#fields?.includes("robot_id") === false) return origin;
    return `coalesce(CAST(${this.#fields ? "robot_id" : "data ->> 'robot_id'"} AS TEXT), ${origin})`;
  }

  #isOf(part: TopicPart): string {
    if (part.origin === undefined) return "1";
    return `(${this.#sql.origin} = @origin OR ${part.byRobotId ? `${this.#originOf(part)} = @origin` : 0})`;
  }

  /** A value's length is in the row's header, so one that is too large is never read. */
  #values(bytesMax: number): string {
    const small = (column: string): string =>
      `iif(octet_length(${column}) > ${bytesMax}, octet_length(${column}), ${column})`;
    return (this.#fields ?? ["data"]).map((field) => small(quoteName(field))).join(", ");
  }

  #sampleOf([id, origin, time, ...values]: Row): Sample {
    const about = { id, origin, topic: this.name, timeMs: millisOf(time), bytes: 0 };
    if (this.#fields) {
      const data = Object.fromEntries(this.#fields.map((field, at) => [field, values[at]]));
      return { ...about, json: () => stringifyJson(data), data: () => data };
    }
    const [text] = values;
    const json = (): string => (typeof text === "string" ? text : tooLarge(Number(text)));
    return { ...about, json, data: () => JSON.parse(json()) };
  }
}

/** The Datasets, and then the topics. */
export function* storedNames(database: Sqlite): Generator<string> {
  const datasets = database.prepare<[], string>("SELECT DISTINCT table_name FROM _dc_columns");
  yield* datasets.pluck().all();
  if (!hasTable(database, RECORDS_TABLE)) return;
  // DISTINCT would read the whole index; this seeks once a topic.
  const next = database.prepare<[string], string>(
    `SELECT topic FROM ${RECORDS_TABLE} WHERE topic > ? ORDER BY topic LIMIT 1`,
  );
  let topic = next.pluck().get("");
  for (let count = 0; topic !== undefined && count < TOPICS_MAX; count++) {
    yield topic;
    topic = next.get(topic);
  }
}
