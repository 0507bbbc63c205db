import pg from "pg";
import type { Server } from "../../../plugins/destinations/postgres/connection.js";
import { columnNameOf, fitted } from "../../../plugins/destinations/postgres/own-tables.js";
import { PostgresError, PostgresSession } from "../../../plugins/destinations/postgres/session.js";
import { columnsOf, quoteName, RECORDS_TABLE } from "../../../plugins/destinations/sql-layout.js";
import type { DatasetLayout } from "../../../record/dataset.js";
import { millisOf } from "../../../record/record.js";
import { systemClock } from "../../../support/clock.js";
import { Mutex } from "../../../support/mutex.js";
import { pathsOf } from "../fields.js";
import { WHOLE_TIME } from "../points.js";
import { DECODED_BYTES_MAX, type Sample, tooLarge } from "../sample.js";
import {
  type Latest,
  nanosOfRange,
  PAGE_ROWS,
  type Reading,
  type RecordStore,
  rangeSince,
  type Scan,
  SEARCHED_ROWS_MAX,
  TOPICS_MAX,
  type TopicPart,
  type Visit,
} from "./store.js";

/** Somebody waits for each answer. */
const TIMEOUT_MS = 5000;
const UNDEFINED_TABLE = "42P01";

type Nanos = readonly [from: bigint, to: bigint];

/** The SQL for the rows of a topic or a Dataset. */
interface Rows {
  readonly table: string;
  readonly isTopic: string;
  readonly id: string;
  readonly origin: string;
  readonly time: string;
  readonly robotId: string;
  readonly json: string;
  numberAt(field: string): string;
}

function topicRows(topic: string): Rows {
  const numberAt = (field: string): string => {
    const tries = pathsOf(field).map(
      (path) => `data #> ARRAY[${path.map(pg.escapeLiteral)}]::text[]`,
    );
    return `CASE WHEN jsonb_typeof(coalesce(${tries})) = 'number' THEN coalesce(${tries}) END`;
  };
  const columns = {
    id: "id",
    origin: "origin",
    time: "time",
    robotId: "data ->> 'robot_id'",
    json: "data::text",
  };
  return {
    table: RECORDS_TABLE,
    isTopic: `topic = ${pg.escapeLiteral(topic)}`,
    ...columns,
    numberAt,
  };
}

function datasetRows(dataset: DatasetLayout): Rows {
  const [id = "", origin = "", , time = ""] = columnsOf(dataset).map(({ name }) => quoteName(name));
  const columns = new Map(dataset.fields.map(({ name }) => [name, quoteName(columnNameOf(name))]));
  const named = [...columns].map(([name, column]) => `${column} AS ${quoteName(name)}`);
  return {
    ...{ table: quoteName(fitted(dataset.id)), isTopic: "true", id, origin, time },
    robotId: `${columns.get("robot_id") ?? "NULL"}::text`,
    json: `(SELECT row_to_json(_dc_fields) FROM (SELECT ${named}) AS _dc_fields)::text`,
    numberAt: (field) => columns.get(field) ?? "NULL",
  };
}

function within({ table, isTopic, time }: Rows, [from, to]: Nanos): string {
  return `FROM ${table} WHERE ${isTopic} AND ${time} BETWEEN ${from} AND ${to}`;
}

function originOf({ origin, robotId }: Rows, { byRobotId }: TopicPart): string {
  return byRobotId ? `coalesce(${robotId}, ${origin})` : origin;
}

function isOf(rows: Rows, part: TopicPart): string {
  if (part.origin === undefined) return "true";
  return `${pg.escapeLiteral(part.origin)} IN (${rows.origin}, ${originOf(rows, part)})`;
}

/** `jsonb` prints a space after each colon and comma. */
function compact(json: string): string {
  return json.replace(/("[^"\\]*(?:\\.[^"\\]*)*")| /g, "$1");
}

/** dc-engine's own tables in PostgreSQL, through one connection. */
export class PostgresRecords implements RecordStore<number> {
  readonly missesLate = true;
  readonly #server: Server;
  readonly #datasets: readonly DatasetLayout[];
  readonly #queries = new Mutex();
  #session: Promise<PostgresSession> | undefined;
  /** Why the last attempt to connect failed, until one succeeds. */
  #outage: unknown;

  constructor(server: Server, datasets: readonly DatasetLayout[]) {
    this.#server = { ...server, timeout: TIMEOUT_MS };
    this.#datasets = datasets;
  }

  async mark(topic: string): Promise<number | undefined> {
    return this.#rowsOf(topic) && millisOf(systemClock.wallNs());
  }

  async scan(scan: Scan, reading: Reading<number>, visit: Visit): Promise<void> {
    const rows = this.#rowsOf(scan.topic);
    if (!rows) return;
    const count = scan.fields.length;
    const cells = [
      ...scan.fields.map(rows.numberAt),
      `${rows.time} / 1000`,
      ...(scan.byOrigin ? [originOf(rows, scan)] : []),
    ];
    for await (const page of this.#pages(rows, nanosOfRange(rangeSince(reading)), "ASC")) {
      const sql = `SELECT json_agg(json_build_array(${cells})) AS list ${within(rows, page)} AND ${isOf(rows, scan)}`;
      const [found] = await this.#query<{ list: unknown[][] | null }>(sql);
      reading.signal.throwIfAborted();
      for (const row of found?.list ?? [])
        visit((row[count] as number) / 1000, row, row[count + 1] as string);
    }
  }

  async latest(part: TopicPart, { toMs, count, bytesMax }: Latest): Promise<Sample[]> {
    const rows = this.#rowsOf(part.topic);
    if (!rows) return [];
    const [range, found] = [nanosOfRange([WHOLE_TIME[0], toMs]), [] as Sample[]];
    const [json, size] = bytesMax > 0 ? [rows.json, `octet_length(${rows.json})`] : ["NULL", "1"];
    for await (const page of part.origin === undefined
      ? [range]
      : this.#pages(rows, range, "DESC")) {
      const sql = `
        SELECT ${rows.id} AS id, ${originOf(rows, part)} AS origin, ${rows.time} AS _dc_time, ${size} AS bytes,
          CASE WHEN ${size} <= ${bytesMax} THEN ${json} END AS text
        FROM (SELECT * ${within(rows, page)} AND ${isOf(rows, part)} ORDER BY ${rows.time} DESC
          LIMIT ${count - found.length}) AS newest ORDER BY _dc_time DESC`;
      type Row = Record<"id" | "origin" | "_dc_time", string> & {
        bytes: number;
        text: string | null;
      };
      for (const { id, origin, _dc_time, bytes, text } of await this.#query<Row>(sql)) {
        const json = (): string => compact(text ?? tooLarge(bytes));
        const about = {
          id,
          origin,
          topic: part.topic,
          timeMs: millisOf(BigInt(_dc_time)),
          bytes: 0,
        };
        found.push({ ...about, json, data: () => JSON.parse(text ?? tooLarge(bytes)) });
      }
      if (found.length === count) break;
    }
    return found;
  }

  async topics(isWanted: (topic: string) => boolean): Promise<Sample[]> {
    // DISTINCT would read the whole index; this seeks once a topic.
    const topics = await this.#query<{ topic: string }>(`
      WITH RECURSIVE found (topic) AS (
        (SELECT topic FROM ${RECORDS_TABLE} ORDER BY topic LIMIT 1) UNION ALL
        SELECT (SELECT topic FROM ${RECORDS_TABLE} WHERE topic > found.topic ORDER BY topic LIMIT 1)
        FROM found WHERE topic IS NOT NULL)
      SELECT topic FROM found WHERE topic IS NOT NULL LIMIT ${TOPICS_MAX}`);
    const lasts: Sample[] = [];
    for (const topic of [
      ...this.#datasets.map(({ id }) => id),
      ...topics.map((row) => row.topic),
    ].filter(isWanted)) {
      lasts.push(
        ...(await this.latest(
          { topic },
          { toMs: WHOLE_TIME[1], count: 1, bytesMax: DECODED_BYTES_MAX },
        )),
      );
    }
    return lasts;
  }

  async *origins(part: TopicPart): AsyncGenerator<string[]> {
    const rows = this.#rowsOf(part.topic);
    if (!rows) return;
    for await (const page of this.#pages(rows, nanosOfRange(WHOLE_TIME), "DESC")) {
      const sql = `SELECT DISTINCT ${originOf(rows, part)} AS origin ${within(rows, page)}`;
      yield (await this.#query<{ origin: string }>(sql)).map(({ origin }) => origin);
    }
  }

  #rowsOf(name: string): Rows | undefined {
    if (name.startsWith("/")) return topicRows(name);
    const dataset = this.#datasets.find(({ id }) => id === name);
    return dataset && datasetRows(dataset);
  }

  /** Parts of the range with about a page of rows each. A search from the newest back has an end. */
  async *#pages(rows: Rows, range: Nanos, order: "ASC" | "DESC"): AsyncGenerator<Nanos> {
    let left = order === "ASC" ? Number.POSITIVE_INFINITY : SEARCHED_ROWS_MAX;
    for (let [from, to] = range; from <= to && left > 0; left -= PAGE_ROWS) {
      const sql = `SELECT ${rows.time} AS bound ${within(rows, [from, to])} ORDER BY 1 ${order} OFFSET ${PAGE_ROWS} LIMIT 1`;
      const [row] = await this.#query<{ bound: string }>(sql);
      if (!row) return yield [from, to];
      const bound = BigInt(row.bound);
      yield order === "ASC" ? [from, bound] : [bound, to];
      [from, to] = order === "ASC" ? [bound + 1n, to] : [from, bound - 1n];
    }
  }

  /** A table that is not there yet has no rows. */
  #query<Row>(sql: string): Promise<Row[]> {
    return this.#queries.runExclusive(async () => {
      const session = await this.#connected();
      try {
        return await session.query<Row>(sql, []);
      } catch (error) {
        if (error instanceof PostgresError && error.cause.code === UNDEFINED_TABLE) return [];
        this.#session = undefined;
        await session.close();
        throw error;
      }
    });
  }

  /** In an outage nobody waits for the next attempt, so the other stores' Records come at once. */
  #connected(): Promise<PostgresSession> {
    if (!this.#session) {
      this.#session = PostgresSession.open(this.#server, new AbortController().signal);
      this.#session.then(
        () => {
          this.#outage = undefined;
        },
        (error) => {
          [this.#outage, this.#session] = [error, undefined];
        },
      );
    }
    return this.#outage ? Promise.reject(this.#outage) : this.#session;
  }
}
