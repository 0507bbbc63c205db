import { stringifyJson } from "../../formats/json/json.js";
import { quoteName } from "../../plugins/destinations/sql-layout.js";
import { rowsTableOf, storedColumns } from "../../plugins/destinations/sqlite/tables.js";
import { millisOf } from "../../record/record.js";
import type { Sqlite } from "../../storage/sqlite.js";
import { DECODED_BYTES_MAX, type Sample, tooLarge } from "./sample.js";

/** Inclusive, in nanoseconds. */
export type Range = readonly [from: bigint, to: bigint];

export const ALL_TIME: Range = [-(2n ** 63n), 2n ** 63n - 1n];

interface RowSelection {
  readonly range: Range;
  readonly origin?: string;
  /** How many rows it may look at, and how many it gives. */
  readonly scan: number;
  readonly limit: number;
  readonly newestFirst?: boolean;
}

type Row = [id: string, origin: string, time: bigint, ...values: unknown[]];

/** A topic's rows in `records`, or a Dataset's table. Every query follows the index on time. */
export class StoredTopic {
  readonly name: string;
  readonly #database: Sqlite;
  readonly #sql: Readonly<Record<"table" | "where" | "id" | "origin" | "time" | "values", string>>;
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
    // Its length is in the row's header, so a large value is never read.
    const small = (column: string): string =>
      `iif(octet_length(${column}) > ${DECODED_BYTES_MAX}, octet_length(${column}), ${column})`;
    this.#sql = {
      table: columns ? quoteName(name) : (rowsTableOf(database) as string),
      where: `${columns ? "" : "topic = @name AND "}${time} BETWEEN @from AND @to`,
      id: own(-1, "id"),
      origin: own(-2, "origin"),
      time,
      values: (this.#fields ?? ["data"]).map((field) => small(quoteName(field))).join(", "),
    };
  }

  /** The time of the first or the last row in the range. */
  edge([from, to]: Range, order: "ASC" | "DESC"): bigint | undefined {
    const { table, where, time } = this.#sql;
    const sql = `SELECT ${time} FROM ${table} WHERE ${where} ORDER BY ${time} ${order} LIMIT 1`;
    const statement = this.#database.prepare<object, bigint>(sql).pluck().safeIntegers();
    return statement.get({ name: this.name, from, to });
  }

  hasMoreThan(count: number, [from, to]: Range): boolean {
    const { table, where } = this.#sql;
    const sql = `SELECT 1 FROM ${table} WHERE ${where} LIMIT 1 OFFSET ${count}`;
    return this.#database.prepare(sql).get({ name: this.name, from, to }) !== undefined;
  }

  /** Makes a reader, to be used for many ranges. */
  reader(selecting: Omit<RowSelection, "range">): (range: Range) => Generator<Sample> {
    const { table, where, id, origin, time, values } = this.#sql;
    const order = `ORDER BY ${time} ${selecting.newestFirst ? "DESC" : "ASC"}`;
    // CROSS JOIN keeps the order of the scan, and lets it stop at the limit.
    const sql = `
      SELECT ${id}, ${origin}, ${time}, ${values}
      FROM (SELECT rowid AS _dc_row FROM ${table} WHERE ${where} ${order} LIMIT ${selecting.scan})
      CROSS JOIN ${table} ON ${table}.rowid = _dc_row
      WHERE @origin IS NULL OR ${origin} = @origin LIMIT ${selecting.limit}`;
    const statement = this.#database.prepare<object, Row>(sql).raw().safeIntegers();
    const sampleOf = (row: Row): Sample => this.#sampleOf(row);
    const given = { name: this.name, origin: selecting.origin ?? null };
    return function* ([from, to]) {
      for (const row of statement.iterate({ ...given, from, to })) yield sampleOf(row);
    };
  }

  /** Newest first. */
  latest(limit: number): Generator<Sample> {
    return this.reader({ scan: limit, limit, newestFirst: true })(ALL_TIME);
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
