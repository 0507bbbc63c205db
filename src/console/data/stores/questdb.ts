import type { QuestdbConfig } from "../../../plugins/destinations/questdb/config.js";
import { tableName } from "../../../plugins/destinations/questdb/layout.js";
import { QuestdbServer, sqlText } from "../../../plugins/destinations/questdb/server.js";
import { quoteName } from "../../../plugins/destinations/sql-layout.js";
import { millisOf } from "../../../record/record.js";
import { systemClock } from "../../../support/clock.js";
import type { Sample } from "../sample.js";
import {
  PAGE_ROWS,
  type Reading,
  type RecordStore,
  rangeSince,
  type Scan,
  type Visit,
} from "./store.js";

const TIMEOUT_MS = 3000;

export interface ReadingTable {
  readonly config: QuestdbConfig;
  /** The Dataset's id, and the names of its fields. */
  readonly id: string;
  readonly fields: readonly string[];
  readonly timeKey: string;
}

/** A fleet's table of readings in QuestDB. It is read only for one robot, as an Alert's plots are. */
export class QuestdbReadings implements RecordStore<number> {
  readonly missesLate = true;
  readonly #table: ReadingTable;
  readonly #server: QuestdbServer;

  constructor(table: ReadingTable) {
    this.#table = table;
    this.#server = new QuestdbServer({ ...table.config, timeout: TIMEOUT_MS });
  }

  async mark(topic: string): Promise<number | undefined> {
    return topic === this.#table.id ? millisOf(systemClock.wallNs()) : undefined;
  }

  async scan({ fields, origin }: Scan, reading: Reading<number>, visit: Visit): Promise<void> {
    const { id, timeKey, fields: columns } = this.#table;
    const [fromMs, toMs] = rangeSince(reading);
    if (origin === undefined || toMs < Math.max(0, fromMs)) return;
    const time = quoteName(timeKey);
    const [from, to] = [Math.max(0, fromMs), Math.ceil(toMs)].map((ms) =>
      sqlText(new Date(ms).toISOString()),
    );
    const values = fields.map((field) => (columns.includes(field) ? quoteName(field) : "NULL"));
    for (let [offset, isFull] = [0, true]; isFull; offset += PAGE_ROWS) {
      const sql = `
        SELECT ${values.join(", ")}, ${time}::timestamp::long / 1000.0 FROM ${sqlText(tableName(id))}
        WHERE robot_id = ${sqlText(origin)} AND ${time} BETWEEN ${from} AND ${to}
        LIMIT ${offset}, ${offset + PAGE_ROWS}`;
      const rows = await this.#server.query<number[]>(sql, reading);
      for (const row of rows) visit(row[fields.length] as number, row, origin);
      isFull = rows.length === PAGE_ROWS;
    }
  }

  async latest(): Promise<Sample[]> {
    return [];
  }

  async topics(): Promise<Sample[]> {
    return [];
  }

  async *origins(): AsyncGenerator<string[]> {}
}
