import type { DatasetLayout } from "../../../record/dataset.js";
import type { Sqlite } from "../../../storage/sqlite.js";
import { columnsOf, quoteName } from "../sql-layout.js";
import { ROWS_TABLE } from "./tables.js";

export type SqlValue = null | number | bigint | string | Uint8Array;

export interface DatasetRow {
  readonly dataset: string;
  readonly values: readonly SqlValue[];
}

/** A batch, in a form that is cheap to hand to another thread. */
export interface Rows {
  /** In order. A plain Record is the offset of its row in `plain`. */
  readonly rows: readonly (number | DatasetRow)[];
  /**
   * A row is a head and the id, origin, topic, attrs and data as UTF-8. The head has the time (i64),
   * the place in `shared` of its other attributes or -1 (i32), and where each text ends (u32).
   */
  readonly plain: Uint8Array;
  /** JSON objects of the attributes that rows have in common. */
  readonly shared: readonly string[];
}

export const SHARED_AT = 8;
export const ENDS_AT = 12;
export const HEAD_BYTES: number = ENDS_AT + 5 * 4;

/** Stores rows in one table, each id once. */
export interface Insert {
  readonly table: string;
  /** About how many bytes the row takes; 0 when its id was already there. */
  run(values: readonly SqlValue[]): number;
}

/** A row's numbers, its header and its entries in two indexes. */
const ROW_OVERHEAD_BYTES = 128;

/** As the view `records` joins them. */
function joinedAttrs(shared: string, own: Uint8Array): string {
  return own.length === 0 ? shared : `${shared.slice(0, -1)},${Buffer.from(own.subarray(1))}`;
}

/** Makes the reader of the values for `recordsInsert`. `ids` are those of `shared`, where stored. */
export function plainReader(
  { plain: { buffer, byteOffset }, shared }: Rows,
  ids: readonly (number | null)[],
): (row: number) => SqlValue[] {
  const view = new DataView(buffer, byteOffset);
  const text = (row: number, column: number): Uint8Array => {
    const endAt = row + ENDS_AT + 4 * column;
    const start = column === 0 ? row + HEAD_BYTES : view.getUint32(endAt - 4);
    return new Uint8Array(buffer, byteOffset + start, view.getUint32(endAt) - start);
  };
  return (row) => {
    const [time, place, own] = [
      view.getBigInt64(row),
      view.getInt32(row + SHARED_AT),
      text(row, 3),
    ];
    const id = place < 0 ? null : (ids[place] ?? null);
    const attrs = place >= 0 && id === null ? joinedAttrs(shared[place] as string, own) : own;
    const stored = attrs.length > 0 ? attrs : null;
    return [text(row, 0), text(row, 1), text(row, 2), time, stored, text(row, 4), id];
  };
}

function prepareInsert(
  database: Sqlite,
  table: string,
  columns: readonly string[],
  places: readonly string[],
): Insert {
  const names = columns.map(quoteName);
  const statement = database.prepare(
    `INSERT INTO ${quoteName(table)} (${names.join(", ")}) VALUES (${places.join(", ")})
     ON CONFLICT (${names[0]}) DO NOTHING`,
  );
  return {
    table,
    run(values: readonly SqlValue[]): number {
      if (statement.run(...values).changes === 0) return 0;
      let bytes = ROW_OVERHEAD_BYTES;
      for (const value of values) {
        bytes += typeof value === "string" || value instanceof Uint8Array ? value.length : 8;
      }
      return bytes;
    },
  };
}

export function recordsInsert(database: Sqlite): Insert {
  const columns = ["id", "origin", "topic", "time", "attrs", "data"];
  const places = columns.map((column) => (column === "time" ? "?" : "CAST(? AS TEXT)"));
  return prepareInsert(database, ROWS_TABLE, [...columns, "_dc_shared"], [...places, "?"]);
}

export function datasetInsert(database: Sqlite, dataset: DatasetLayout): Insert {
  const columns = columnsOf(dataset).map(({ name }) => name);
  const places = columns.map(() => "?");
  return prepareInsert(database, dataset.id, columns, places);
}
