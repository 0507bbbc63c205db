import type { DatasetLayout } from "../../../record/dataset.js";
import type { Sqlite } from "../../../storage/sqlite.js";
import { columnsOf, quoteName, RECORDS_TABLE } from "../sql-layout.js";

export type SqlValue = null | number | bigint | string | Uint8Array;

export interface DatasetRow {
  readonly dataset: string;
  readonly values: readonly SqlValue[];
}

/** Part of a batch, in a form that is cheap to copy to another thread. */
export interface Rows {
  /** In order. Of a plain Record there is only the time here. */
  readonly rows: readonly (bigint | DatasetRow)[];
  /** The id, origin, topic, attrs and data of each plain Record, as UTF-8. */
  readonly texts: Uint8Array;
  /** Where each of those ends. */
  readonly ends: readonly number[];
}

/** Stores rows in one table, each id once. */
export interface Insert {
  readonly table: string;
  /** About how many bytes the row takes; 0 when its id was already there. */
  run(values: readonly SqlValue[]): number;
}

const TEXTS_PER_ROW = 5;

/** A row's numbers, its header and its entries in two indexes. */
const ROW_OVERHEAD_BYTES = 128;

/** The values for `recordsInsert` of the part's plain Record with this index. */
export function plainValues({ texts, ends }: Rows, index: number, time: bigint): SqlValue[] {
  const { buffer, byteOffset } = texts;
  const text = (column: number): Uint8Array => {
    const at = index * TEXTS_PER_ROW + column;
    const start = at === 0 ? 0 : (ends[at - 1] as number);
    return new Uint8Array(buffer, byteOffset + start, (ends[at] as number) - start);
  };
  const attrs = text(3);
  return [text(0), text(1), text(2), time, attrs.length > 0 ? attrs : null, text(4)];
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
  return prepareInsert(database, RECORDS_TABLE, columns, places);
}

export function datasetInsert(database: Sqlite, dataset: DatasetLayout): Insert {
  const columns = columnsOf(dataset).map(({ name }) => name);
  const places = columns.map(() => "?");
  return prepareInsert(database, dataset.id, columns, places);
}
