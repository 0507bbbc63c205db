/** The result of a user's statement, from any SQL store. */
import type { FieldType } from "../../record/dataset.js";

export type ResultValue = null | boolean | number | bigint | string | Uint8Array;

export interface ResultColumn {
  /** Unique in the result: a repeated name ends in `:1`, `:2` and so on. */
  readonly name: string;
  /** Set for a stored column whose text is JSON: `data`, `attrs`, a list or a large u64. */
  readonly holdsJson: boolean;
  /** As the store declares it. In SQLite, a compound SELECT can put any value in the column. */
  readonly type?: FieldType;
}

export interface Selection {
  readonly columns: readonly ResultColumn[];
  /** Read one by one. Integers are bigints. */
  readonly rows: Iterable<readonly ResultValue[]>;
}

export const READ_ONLY =
  "query is read-only: it runs one statement that returns rows, such as SELECT";

export function withUniqueNames(columns: readonly ResultColumn[]): ResultColumn[] {
  const names = new Set<string>();
  return columns.map((column) => {
    let { name } = column;
    for (let repeat = 1; names.has(name); repeat++) name = `${column.name}:${repeat}`;
    names.add(name);
    return { ...column, name };
  });
}
