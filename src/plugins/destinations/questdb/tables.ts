import { type IlpColumn, type IlpType, lineWriter } from "../../../formats/ilp.js";
import { JsonText } from "../../../formats/json/text.js";
import type { DatasetField } from "../../../record/dataset.js";
import { RECORD_SHAPE } from "../../../record/shape.js";
import { sleep } from "../../../support/clock.js";
import type { DestinationContext } from "../../api/destination.js";
import { isNumeric } from "../../datasets/field-type.js";
import { mergedUnit, quoteName, unitChange, unitNote } from "../sql-layout.js";
import { type Layout, layoutOf, type TableDataset } from "./layout.js";
import { type Call, type QuestdbServer, sqlText } from "./server.js";

/**
 * QuestDB has no comments, so this table has the unit of each Dataset's column. A table's id
 * outlasts a rename, and is new after a drop. All rows have the time 0.
 */
const UNITS: TableDataset = {
  id: "_dc_units",
  fields: ["table_id", "column_name", "field_id", "unit"].map((name, id) => {
    return { id, name, type: "str", required: true };
  }),
  keys: ["table_id", "column_name"],
};

interface Numbers {
  readonly tableId: number;
  /** Quoted for SQL. */
  readonly table: string;
  readonly filled: readonly { field: DatasetField; column: string }[];
  /** The columns that the table has, in lower case. */
  readonly present: ReadonlySet<string>;
}

type Row = [column: string, field: string, unit: string];

/** Throws when a column has had another unit. Call it before the missing columns are added. */
async function keepUnits(
  {
    server,
    units,
  }: { server: QuestdbServer; units: Record<"prepare" | "confirm", (call: Call) => Promise<void>> },
  { tableId, table, filled, present }: Numbers,
  call: Call,
): Promise<void> {
  await units.prepare(call);
  const rows = await server.query<Row>(
    `SELECT column_name, field_id, unit FROM ${UNITS.id} WHERE table_id = ${sqlText(`${tableId}`)}`,
    call,
  );
  const write = lineWriter(UNITS.id, layoutOf(UNITS.id, "time", UNITS).columns);
  const out = new JsonText(4096);
  for (const { field, column } of filled) {
    const [name, id, wanted] = [column.toLowerCase(), `${field.id}`, unitNote(field)];
    const saved = rows.find(([other]) => other === name);
    // The user may have renamed the column along with its field.
    const before = saved ?? rows.find(([other, owner]) => owner === id && !present.has(other));
    const stored = present.has(name) ? before?.[2] : undefined;
    const unit = mergedUnit(stored, wanted);
    if (unit === undefined) {
      throw new Error(
        `the column "${column}" of the table ${table} ${unitChange(stored, wanted)}: ` +
          "rename the column or the field",
      );
    }
    if (saved?.[1] !== id || saved[2] !== unit) write([`${tableId}`, name, id, unit], 0n, out);
  }
  if (out.length === 0) return;
  const rejection = await server.post(out.bytes.subarray(0, out.length), call);
  if (rejection) throw new Error(`cannot write to the table ${UNITS.id}: ${rejection}`);
  await units.confirm(call);
}

const POLL_MS_FIRST = 2;
const POLL_MS_MAX = 250;

/** The types of an existing column that take each of ours, as far as the values fit. */
const TAKES: Readonly<Record<IlpType, RegExp>> = {
  BOOLEAN: /^(BOOLEAN|BYTE|SHORT|INT|LONG|FLOAT|DOUBLE)$/,
  LONG: /^(BYTE|SHORT|INT|LONG|FLOAT|DOUBLE|DECIMAL.*|SYMBOL)$/,
  "DECIMAL(20,0)": /^DECIMAL/,
  DOUBLE: /^(FLOAT|DOUBLE|DECIMAL.*)$/,
  TIMESTAMP_NS: /^(TIMESTAMP.*|DATE)$/,
  VARCHAR: /^(VARCHAR|STRING|SYMBOL|CHAR|UUID|IPv4|GEOHASH.*)$/,
};

interface State {
  /** Differs once the table has been dropped and made again. */
  readonly id: number;
  /** The last transaction that has been applied, and the last that has been accepted. */
  readonly applied: number;
  readonly accepted: number;
}

type ColumnRow = [name: string, type: string, designated: boolean, isKey: boolean];

interface TableDeps extends Pick<DestinationContext, "clock" | "log" | "shape"> {
  readonly server: QuestdbServer;
  readonly timeoutMs: number;
}

/** One table on the server. The table is created, or adopted, when its first Record comes. */
export class QuestdbTable {
  /** Follows the designated timestamp of an adopted table. */
  layout: Layout;
  readonly #deps: TableDeps;
  readonly #dataset: TableDataset | undefined;
  readonly #name: string;
  /** The id of the table that `layout` has been checked against. */
  #checkedId: number | undefined;
  /** The last transaction that the table had accepted before our write. */
  #before = 0;
  /** The columns as they were when the table was adopted. */
  #adopted = "";
  /**
   * The last transaction, if it is known to be ours. Another writer's may have changed the columns.
   */
  #ownLast: number | undefined;

  constructor(deps: TableDeps, name: string, dataset?: TableDataset) {
    this.layout = layoutOf(name, deps.shape.time_key, dataset);
    this.#deps = deps;
    this.#dataset = dataset;
    this.#name = quoteName(name);
  }

  /**
   * Comes before every write. Lines would make a dropped table again without deduplication, and
   * would pile up unapplied in a suspended one.
   */
  async prepare(call: Call): Promise<void> {
    const state = await this.#state(call);
    this.#before = state?.accepted ?? 0;
    const isKnown = state && state.id === this.#checkedId;
    if (isKnown && (state.accepted === this.#ownLast || (await this.#isAsAdopted(call)))) return;
    if (!state) await this.#create(call);
    const { id } = await this.#applied(call);
    await this.#adopt(id, call);
    this.#before = (await this.#applied(call)).accepted;
    this.#adopted = JSON.stringify(await this.#columns(call));
    this.#checkedId = id;
    // A connection that wrote to a dropped table of this name would go on doing so, with a 204.
    this.#deps.server.close();
  }

  /** Resolves once what has been written to the table is applied, and so can be read. */
  async confirm(call: Call): Promise<void> {
    const { id, accepted } = await this.#applied(call);
    if (id !== this.#checkedId) throw new Error(`the table ${this.#name} was dropped meanwhile`);
    this.#ownLast = accepted === this.#before + 1 ? accepted : undefined;
    if (accepted > this.#before) return;
    throw new Error(`QuestDB acknowledged rows that did not reach the table ${this.#name}`);
  }

  forget(): void {
    this.#checkedId = undefined;
  }

  async #state(call: Call): Promise<State | undefined> {
    const [row] = await this.#deps.server.query<[number, boolean, boolean, number, number, string]>(
      `SELECT t.id, t.walEnabled, w.suspended, w.writerTxn, w.sequencerTxn, w.errorMessage
       FROM tables() t LEFT JOIN wal_tables() w ON w.name = t.table_name
       WHERE to_lowercase(t.table_name) = to_lowercase(${sqlText(this.layout.table)})`.replace(
        /\s+/g,
        " ",
      ),
      call,
    );
    if (!row) return undefined;
    const [id, isWal, suspended, applied, accepted, cause] = row;
    if (!isWal) {
      throw new Error(
        `the table ${this.#name} has no write-ahead log, which deduplication needs: ` +
          `run ALTER TABLE ${this.#name} SET TYPE WAL and restart QuestDB`,
      );
    }
    if (suspended) {
      throw new Error(
        `the table ${this.#name} is suspended${cause ? ` (${cause})` : ""}: ` +
          `remove the cause, then run ALTER TABLE ${this.#name} RESUME WAL`,
      );
    }
    return { id, applied, accepted };
  }

  /** Waits for what has been accepted so far. The timeout starts again at each step forward. */
  async #applied(call: Call): Promise<State> {
    const { clock, timeoutMs } = this.#deps;
    let [goal, reached, movedMs] = [Number.POSITIVE_INFINITY, -1, clock.monotonicMs()];
    for (let pollMs = POLL_MS_FIRST; ; pollMs = Math.min(2 * pollMs, POLL_MS_MAX)) {
      const state = await this.#state(call);
      if (!state) throw new Error(`the table ${this.#name} was dropped meanwhile`);
      goal = Math.min(goal, state.accepted);
      if (state.applied >= goal) return state;
      if (state.applied > reached) [reached, movedMs] = [state.applied, clock.monotonicMs()];
      if (clock.monotonicMs() - movedMs > timeoutMs) {
        throw new Error(`the table ${this.#name} has applied no write for ${timeoutMs} ms`);
      }
      await sleep(clock, pollMs, call.signal);
    }
  }

  /** The other columns are added one by one, since a statement must fit a request's header. */
  async #create(call: Call): Promise<void> {
    const time = quoteName(this.#deps.shape.time_key);
    const keys = this.layout.keys.map(quoteName);
    const columns = this.#dataset?.keys
      ? `${keys.map((key) => `${key} SYMBOL`).join(", ")}, ${time} TIMESTAMP`
      : `id VARCHAR, origin SYMBOL, topic SYMBOL, ${time} TIMESTAMP_NS`;
    await this.#deps.server.query(
      `CREATE TABLE IF NOT EXISTS ${this.#name} (${columns}) TIMESTAMP(${time}) ` +
        `PARTITION BY DAY WAL DEDUP UPSERT KEYS(${time}, ${keys.join(", ")})`,
      call,
    );
  }

  #columns(call: Call): Promise<ColumnRow[]> {
    const table = sqlText(this.layout.table);
    const sql = `SELECT "column", type, designated, upsertKey FROM table_columns(${table})`;
    return this.#deps.server.query<ColumnRow>(sql, call);
  }

  async #isAsAdopted(call: Call): Promise<boolean> {
    return JSON.stringify(await this.#columns(call)) === this.#adopted;
  }

  async #adopt(id: number, call: Call): Promise<void> {
    const { server, log } = this.#deps;
    const { table } = this.layout;
    const found = await this.#columns(call);
    const [time, timeType] = found.find(([, , designated]) => designated) as ColumnRow;
    const types = new Map(found.map(([name, type]) => [name.toLowerCase(), type]));
    const layout = layoutOf(table, time, this.#dataset, types);
    if (time !== this.layout.timeColumn || layout.checked !== this.layout.checked)
      this.layout = layout;
    const missing = this.layout.columns.filter((column) => !this.#has(column, types));
    const keys = found.filter(([, , , isKey]) => isKey).map(([name]) => name.toLowerCase());
    const changes = missing.map(
      ({ name, type }) => `ADD COLUMN IF NOT EXISTS ${quoteName(name)} ${type}`,
    );
    const [ours, isById] = [this.layout.keys, !this.#dataset?.keys];
    if (keys.length === 0) {
      changes.push(`DEDUP ENABLE UPSERT KEYS(${[time, ...ours].map(quoteName).join(", ")})`);
      if (isById) await this.#refuseIfInUse(quoteName(time), call);
    } else if (!ours.every((key) => keys.includes(key.toLowerCase()))) {
      log.warn({ table }, `the table keeps only the last Record for each ${keys.join(" and ")}`);
    }
    if (isById && timeType !== "TIMESTAMP_NS") {
      log.warn({ table }, "the table cuts times to microseconds");
    }
    await this.#keepUnits(id, new Set(types.keys()), call);
    for (const change of changes) await server.query(`ALTER TABLE ${this.#name} ${change}`, call);
  }

  async #keepUnits(tableId: number, present: ReadonlySet<string>, call: Call): Promise<void> {
    const filled = (this.#dataset?.fields ?? [])
      .map((field, at) => ({ field, column: this.layout.fieldColumns[at] as string }))
      .filter(({ field }) => isNumeric(field.type));
    if (filled.length === 0) return;
    const deps = { ...this.#deps, shape: RECORD_SHAPE };
    const units = new QuestdbTable(deps, UNITS.id, UNITS);
    await keepUnits({ ...deps, units }, { tableId, table: this.#name, filled, present }, call);
  }

  /** A column of the wrong type would reject every Record. */
  #has({ name, type }: IlpColumn, types: ReadonlyMap<string, string>): boolean {
    const found = types.get(name.toLowerCase());
    if (found === undefined || TAKES[type].test(found)) return found !== undefined;
    throw new Error(
      `the column "${name}" of the table ${this.#name} is ${found}, and its values are ${type}: ` +
        "rename the column or the field",
    );
  }

  /** Deduplication by id would merge the rows of other writers, which have none. */
  async #refuseIfInUse(time: string, call: Call): Promise<void> {
    const rows = await this.#deps.server.query(`SELECT ${time} FROM ${this.#name} LIMIT 1`, call);
    if (rows.length === 0) return;
    throw new Error(
      `the table ${this.#name} has rows and does not deduplicate, so a retry could repeat rows: ` +
        `run ALTER TABLE ${this.#name} DEDUP ENABLE UPSERT KEYS(${time}, …) with the columns ` +
        "that tell its rows apart, such as id",
    );
  }
}
