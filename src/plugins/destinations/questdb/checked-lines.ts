import type { DcRecord } from "../../../record/record.js";
import type { Layout } from "./layout.js";

/** Keeps the line that checking a Record has made, until the next write. */
export class CheckedLines {
  /** A table that is adopted meanwhile has a new layout, and its lines are made again. */
  readonly #made = new Map<Layout, { records: DcRecord[]; lines: string[] }>();

  /** Throws `BadRecordError`. */
  check(layout: Layout, record: DcRecord): void {
    const line = layout.line(record);
    let made = this.#made.get(layout);
    if (!made) {
      made = { records: [], lines: [] };
      this.#made.set(layout, made);
    }
    made.records.push(record);
    made.lines.push(line);
  }

  take(tables: readonly (readonly [Layout, readonly DcRecord[]])[]): string {
    const texts = tables.map(([layout, rows]) => {
      const { records = [], lines = [] } = this.#made.get(layout) ?? {};
      return rows.map((row, at) => (records[at] === row ? lines[at] : layout.line(row))).join("");
    });
    this.clear();
    return texts.join("");
  }

  clear(): void {
    this.#made.clear();
  }
}
