import { JsonText } from "../../../formats/json/text.js";
import type { DcRecord } from "../../../record/record.js";
import type { Layout } from "./layout.js";
import type { QuestdbTable } from "./tables.js";

/** Enough for most batches. Only the pages that are written to count as memory. */
const KEPT_BYTES: number = 8 * 1024 * 1024;

/** The lines of one request, for any number of tables. */
export class Lines {
  readonly #tableOf: (record: DcRecord) => QuestdbTable;
  readonly #out = new JsonText(KEPT_BYTES);
  readonly #layouts = new Map<QuestdbTable, Layout>();

  constructor(tableOf: (record: DcRecord) => QuestdbTable) {
    this.#tableOf = tableOf;
  }

  /** Until the next `clear`. */
  get bytes(): Buffer {
    return this.#out.bytes.subarray(0, this.#out.length);
  }

  get tables(): Iterable<QuestdbTable> {
    return this.#layouts.keys();
  }

  /** A table that has been adopted since may have other names or types for its columns. */
  get areOutdated(): boolean {
    return [...this.#layouts].some(([table, layout]) => table.layout !== layout);
  }

  get size(): number {
    return this.#out.length;
  }

  clear(): void {
    this.#out.clear();
    this.#layouts.clear();
  }

  /** After it has thrown, `clear` must follow. */
  add(records: readonly DcRecord[]): void {
    for (const record of records) {
      const table = this.#tableOf(record);
      if (!this.#layouts.has(table)) this.#layouts.set(table, table.layout);
      table.layout.writeLine(record, this.#out);
    }
  }
}
