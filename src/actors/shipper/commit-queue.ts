import {
  forEachStretch,
  type RoutedBatch,
  type RoutedRecord,
  weightOf,
} from "../../record/routed.js";
import { totalOf } from "../../record/tally.js";

/** A block's header and channels, which count against a lane's size too. */
const BLOCK_OVERHEAD_BYTES = 512;

/** A batch that waits for its commit. */
export class Waiting {
  readonly serial: number;
  readonly acknowledge: (stored: boolean) => void;
  readonly laneBytes = new Map<string, number>();
  batch: RoutedBatch;
  shed = false;

  constructor(serial: number, batch: RoutedBatch, acknowledge: (stored: boolean) => void) {
    this.serial = serial;
    this.batch = batch;
    this.acknowledge = acknowledge;
    const { records } = batch;
    forEachStretch(records, ({ lane }, start, end) => {
      let bytes = this.laneBytes.get(lane) ?? BLOCK_OVERHEAD_BYTES;
      for (let at = start; at < end; at++) bytes += weightOf(records[at] as RoutedRecord);
      this.laneBytes.set(lane, bytes);
    });
  }

  /**
   * Gives up the Records, as the engine stops with no room for them. A Source that reads them
   * again must not see its position move; for any other they are overflow.
   */
  giveUp(): void {
    const { counts, repeatable, positions } = this.batch;
    const overflow = (counts.overflow ?? 0) + (counts.accepted ?? 0) + totalOf(counts.dead ?? {});
    this.batch = {
      ...this.batch,
      records: [],
      parked: [],
      counts: repeatable ? {} : { ...counts, accepted: 0, dead: {}, overflow },
      positions: repeatable ? undefined : positions,
    };
    this.laneBytes.clear();
    this.shed = true;
  }
}

/** The batches that wait, oldest first. Each Source's credits bound it. */
export class CommitQueue {
  #entries: Waiting[] = [];
  /** Streams that gave up a batch. What follows it must not move their position either. */
  readonly #cutOff = new Set<string>();
  #serial = 0;
  #dueUpTo = 0;
  #undueBytes = 0;

  get entries(): readonly Waiting[] {
    return this.#entries;
  }

  /** What has come since the last `makeDue`. */
  get undueBytes(): number {
    return this.#undueBytes;
  }

  /** Resolves to whether its Records were stored. */
  add(batch: RoutedBatch): Promise<boolean> {
    return new Promise((acknowledge) => {
      const entry = new Waiting(++this.#serial, batch, acknowledge);
      if (this.#cutOff.has(batch.stream)) entry.giveUp();
      this.#entries.push(entry);
      this.#undueBytes += batch.bytes;
    });
  }

  makeDue(): void {
    this.#dueUpTo = this.#serial;
    this.#undueBytes = 0;
  }

  isDue(entry: Waiting | undefined): boolean {
    return entry !== undefined && entry.serial <= this.#dueUpTo;
  }

  giveUpStream(stream: string): void {
    if (this.#cutOff.has(stream)) return;
    this.#cutOff.add(stream);
    for (const entry of this.#entries) if (entry.batch.stream === stream) entry.giveUp();
  }

  remove(entries: readonly Waiting[]): void {
    const gone = new Set(entries);
    this.#entries = this.#entries.filter((entry) => !gone.has(entry));
    if (this.#entries.length === 0) this.#undueBytes = 0;
  }
}
