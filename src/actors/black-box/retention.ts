/** The two ways to keep Records until a trigger needs them: pinned in the log, or in memory. */
import { CAPTURES_SOURCE } from "../../record/capture.js";
import { type RoutedRecord, weightOf } from "../../record/routed.js";
import type { LogMark } from "../../storage/ledger/holds.js";
import { Mutex } from "../../support/mutex.js";
import type { StageDeps } from "../bridge/stage.js";
import type { ShipperPort } from "../shipper/port.js";
import { hasOrigin, type Kept, type Span, type Stream } from "./progress.js";

/**
 * Keeps the Records of `keep: log` in the log. The Bridge knows Record times and the Shipper knows
 * offsets, so epochs connect the two: each Record of an epoch lies after that epoch's mark.
 */
export class RetentionPin {
  /** Where the pin starts. A lane that needed the space keeps less. */
  from: LogMark;
  readonly #shipper: ShipperPort;
  readonly #marks = new Map<number, LogMark>();
  /** Epoch 0 has what earlier runs pinned. */
  #epoch = 0;
  #isEmpty = false;

  private constructor(shipper: ShipperPort, held: LogMark) {
    this.#shipper = shipper;
    this.from = held;
    this.#marks.set(0, held);
  }

  static async open(shipper: ShipperPort): Promise<RetentionPin> {
    return new RetentionPin(
      shipper,
      (await shipper.ask("holdLog", { source: CAPTURES_SOURCE, mark: {} })).held,
    );
  }

  /** The epoch of a Record that is seen now. */
  enter(): number {
    this.#isEmpty = false;
    return this.#epoch;
  }

  async ends(): Promise<LogMark> {
    return (await this.#shipper.ask("holdLog", { source: CAPTURES_SOURCE, mark: {} })).ends;
  }

  /** Releases the log before the epoch `needed`, and begins a new epoch. Calls must not overlap. */
  async keepFrom(needed: number): Promise<void> {
    const oldest = Math.min(needed, this.#epoch);
    this.from = this.#marks.get(oldest) ?? this.from;
    for (const epoch of this.#marks.keys()) if (epoch < oldest) this.#marks.delete(epoch);
    const { ends } = await this.#shipper.ask("holdLog", {
      source: CAPTURES_SOURCE,
      mark: this.from,
    });
    // An empty epoch is used again, so that a pause adds no marks.
    if (!this.#isEmpty) this.#epoch++;
    this.#isEmpty = true;
    this.#marks.set(this.#epoch, ends);
  }
}

/** The approximate size of the objects around a payload. */
const ITEM_BYTES = 256;

/** This many batches share an fsync on their way from memory to the log. */
const SPILL_BATCHES = 16;

interface Item extends Kept {
  readonly record: RoutedRecord;
  readonly stream: Stream;
}

export function isWithin(span: Span, { channel, time }: RoutedRecord): boolean {
  return time >= span.start && time <= span.end && hasOrigin(span, channel.origin);
}

/** Copies a payload that is a view, since the view would keep its whole chunk in memory. */
function owned(record: RoutedRecord): RoutedRecord {
  const { payload } = record;
  const isView = payload.buffer.byteLength > payload.length + ITEM_BYTES;
  return isView ? { ...record, payload: new Uint8Array(payload) } : record;
}

/**
 * Keeps the Records of `keep: memory`. A trigger moves its window to the log, where the window
 * survives a crash. The rest of the window goes straight to the log, and evicts nothing from the
 * ring.
 */
export class Ring {
  /** Resolves when all that has been spilled so far is on disk. */
  spilled: Promise<unknown> = Promise.resolve();
  readonly #deps: Pick<StageDeps, "shipper" | "batchBytes">;
  readonly #bytesMax: number;
  readonly #dropped: (record: RoutedRecord) => void;
  readonly #mutex = new Mutex();
  /** The oldest first, from `#head` on. */
  #items: (Item | undefined)[] = [];
  #head = 0;
  #bytes = 0;
  #spilling: RoutedRecord[] = [];
  #spillingBytes = 0;

  /** `dropped` is called for each Record that the log did not take. */
  constructor(
    deps: Pick<StageDeps, "shipper" | "batchBytes">,
    bytesMax: number,
    dropped: (record: RoutedRecord) => void,
  ) {
    this.#dropped = dropped;
    this.#deps = deps;
    this.#bytesMax = bytesMax;
  }

  /** The disk is behind, so the Source has to wait for `spilled`. */
  get isBehind(): boolean {
    return this.#spillingBytes > this.#bytesMax + SPILL_BATCHES * this.#deps.batchBytes;
  }

  push(record: RoutedRecord, stream: Stream, seenMs: number): void {
    this.#items.push({ record: owned(record), stream, latest: record.time, seenMs });
    this.#bytes += weightOf(record) + ITEM_BYTES;
  }

  /** Called after a batch's triggers have taken their windows. */
  trimToSize(): void {
    this.#dropWhile(() => this.#bytes > this.#bytesMax, "overflowed");
  }

  trimStale(isStale: (stream: Stream, kept: Kept) => boolean): void {
    this.#dropWhile((item) => isStale(item.stream, item), "released");
  }

  /** Moves the ring's Records of the span to the log. */
  take(span: Span): void {
    const items = this.#items.filter((item) => item !== undefined);
    const taken = items.flatMap(({ record }) => (isWithin(span, record) ? [record] : []));
    this.#items = items.filter(({ record }) => !isWithin(span, record));
    this.#head = 0;
    for (const record of taken) this.#bytes -= weightOf(record) + ITEM_BYTES;
    for (const record of taken) this.spill(record);
  }

  spill(record: RoutedRecord): void {
    if (this.#spilling.length === 0) this.spilled = this.#mutex.runExclusive(() => this.#store());
    this.#spilling.push(record);
    this.#spillingBytes += weightOf(record);
  }

  #dropWhile(isDropped: (item: Item) => boolean, mark: "overflowed" | "released"): void {
    for (let item = this.#items[this.#head]; item && isDropped(item); ) {
      item.stream[mark] = item.latest;
      this.#bytes -= weightOf(item.record) + ITEM_BYTES;
      this.#items[this.#head++] = undefined;
      item = this.#items[this.#head];
    }
    if (this.#head <= this.#items.length / 2) return;
    this.#items = this.#items.slice(this.#head);
    this.#head = 0;
  }

  async #store(): Promise<void> {
    const { shipper, batchBytes } = this.#deps;
    const left = this.#spilling.reverse();
    this.#spilling = [];
    const names = { source: CAPTURES_SOURCE, stream: `${CAPTURES_SOURCE}/memory` };
    const append = async (): Promise<void> => {
      const records: RoutedRecord[] = [];
      let bytes = 0;
      while (left.length > 0 && bytes < batchBytes) {
        bytes += weightOf(left.at(-1) as RoutedRecord);
        records.push(left.pop() as RoutedRecord);
      }
      const batch = { ...names, records, bytes, parked: [], counts: {}, repeatable: false };
      if (!(await shipper.append(batch))) records.forEach(this.#dropped);
      this.#spillingBytes -= bytes;
    };
    while (left.length > 0) {
      const appends: Promise<void>[] = [];
      while (left.length > 0 && appends.length < SPILL_BATCHES) appends.push(append());
      shipper.flush();
      await Promise.all(appends);
    }
  }
}
