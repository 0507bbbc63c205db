import type { RoutedRecord } from "../../record/routed.js";

/** The last few of the Records that came since it was emptied. */
export class RecentRecords {
  readonly #size: number;
  #records: RoutedRecord[] = [];
  #came = 0;

  constructor(size: number) {
    this.#size = size;
  }

  add(record: RoutedRecord): void {
    this.#records[this.#came++ % this.#size] = record;
  }

  /** Oldest first. */
  take(): RoutedRecord[] {
    const oldest = this.#came > this.#size ? this.#came % this.#size : 0;
    const records = [...this.#records.slice(oldest), ...this.#records.slice(0, oldest)];
    this.#records = [];
    this.#came = 0;
    return records;
  }
}
