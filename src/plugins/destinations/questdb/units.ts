/** QuestDB has no comments, so a table of ours has the unit of each Dataset's column. */

import { lineWriter } from "../../../formats/ilp.js";
import { JsonText } from "../../../formats/json/text.js";
import type { DatasetField } from "../../../record/dataset.js";
import { mergedUnit, unitChange, unitNote } from "../sql-layout.js";
import { layoutOf, type TableDataset } from "./layout.js";
import { type Call, type QuestdbServer, sqlText } from "./server.js";

/** A table's id outlasts a rename, and is new after a drop. All rows have the time 0. */
export const UNITS: TableDataset = {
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
export async function keepUnits(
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
