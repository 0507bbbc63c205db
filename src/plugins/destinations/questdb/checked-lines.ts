import type { DcRecord } from "../../../record/record.js";
import type { Layout } from "./layout.js";

/** Text that is joined bit by bit is a tree of many objects, which should not live long. */
const PENDING_CHARACTERS_MAX: number = 16 * 1024;

interface Made {
  readonly records: DcRecord[];
  readonly chunks: Buffer[];
  pending: string;
}

/** Keeps the lines that checking the Records has made, until the next write. */
export class CheckedLines {
  /** A table that is adopted meanwhile has a new layout, and its lines are made again. */
  readonly #made = new Map<Layout, Made>();

  /** Throws `BadRecordError`. */
  check(layout: Layout, record: DcRecord): void {
    const line = layout.line(record);
    let made = this.#made.get(layout);
    if (!made) {
      made = { records: [], chunks: [], pending: "" };
      this.#made.set(layout, made);
    }
    made.records.push(record);
    made.pending += line;
    if (made.pending.length < PENDING_CHARACTERS_MAX) return;
    made.chunks.push(Buffer.from(made.pending));
    made.pending = "";
  }

  take(tables: readonly (readonly [Layout, readonly DcRecord[]])[]): Buffer {
    const chunks = tables.flatMap(([layout, rows]) => {
      const made = this.#made.get(layout);
      const isSame =
        made?.records.length === rows.length && rows.every((row, at) => made.records[at] === row);
      if (isSame) return [...made.chunks, Buffer.from(made.pending)];
      return Buffer.from(rows.map(layout.line).join(""));
    });
    this.clear();
    return Buffer.concat(chunks);
  }

  clear(): void {
    this.#made.clear();
  }
}
