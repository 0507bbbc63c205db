import { type Counts, plus, totalOf } from "../../../record/ledger.js";
import {
  forEachStretch,
  type RoutedBatch,
  type RoutedChannel,
  type RoutedRecord,
  routedChannel,
  weightOf,
} from "../../../record/routed.js";
import { type Change, HEAD_BYTES, listsOf } from "../../../storage/log/commit.js";

/** A batch's Records in one lane. */
interface LanePart {
  bytes: number;
  readonly destinations: Set<string>;
}

function lanePartsOf(change: Change): Map<string, LanePart> {
  const parts = new Map<string, LanePart>();
  for (const records of listsOf(change))
    forEachStretch(records, ({ lane, routes }, start, end) => {
      const part = parts.get(lane) ?? { bytes: HEAD_BYTES, destinations: new Set() };
      for (let at = start; at < end; at++) part.bytes += weightOf(records[at] as RoutedRecord);
      for (const { destination } of routes) part.destinations.add(destination);
      parts.set(lane, part);
    });
  return parts;
}

/** A batch that waits for its commit. */
export class PendingBatch {
  readonly serial: number;
  readonly acknowledge: (stored: boolean) => void;
  lanes: ReadonlyMap<string, LanePart>;
  batch: RoutedBatch & Pick<Change, "skipped" | "copies">;
  isDropped = false;
  /** Whether the history's Records have their lanes. */
  isPlaced = false;

  constructor(serial: number, batch: RoutedBatch, acknowledge: (stored: boolean) => void) {
    this.serial = serial;
    this.batch = batch;
    this.acknowledge = acknowledge;
    this.lanes = lanePartsOf(batch);
  }

  place(records: readonly RoutedRecord[], copies: readonly RoutedRecord[]): void {
    this.batch = { ...this.batch, records, copies };
    this.lanes = lanePartsOf(this.batch);
    this.isPlaced = true;
  }

  /**
   * Takes the Destination out of the routes of the lane's Records, and counts them for it. A
   * Record with no route left is written only if the history or the black box may want it.
   */
  skip(lane: string, destination: string, cause: string, isLaneHeld: boolean): void {
    const channels = new Map<RoutedChannel, RoutedChannel>();
    let count = 0;
    const records = this.batch.records.flatMap((record) => {
      const { channel: given } = record;
      const routes = given.routes.filter((route) => route.destination !== destination);
      if (given.lane !== lane || routes.length === given.routes.length) return record;
      count++;
      const channel = channels.get(given) ?? routedChannel({ ...given, routes });
      channels.set(given, channel);
      return routes.length > 0 || isLaneHeld || channel.kept ? { ...record, channel } : [];
    });
    const skipped = new Map<string, Counts>(this.batch.skipped);
    skipped.set(destination, plus(skipped.get(destination) ?? {}, { [cause]: count }));
    this.batch = { ...this.batch, records, skipped };
    this.lanes = lanePartsOf(this.batch);
  }

  /**
   * Gives up the Records, since there is no space for them. A Source that reads them again must
   * not see its position move; for any other they are overflow.
   */
  giveUp(): void {
    const { counts, repeatable, positions } = this.batch;
    const overflow = (counts.overflow ?? 0) + (counts.accepted ?? 0) + totalOf(counts.dead ?? {});
    this.batch = {
      ...this.batch,
      records: [],
      copies: [],
      parked: [],
      skipped: undefined,
      counts: repeatable ? {} : { ...counts, accepted: 0, dead: {}, overflow },
      positions: repeatable ? undefined : positions,
    };
    this.lanes = new Map();
    this.isDropped = true;
  }
}

/** The batches that wait, oldest first. Each Source's credits bound it. */
export class CommitQueue {
  #entries: PendingBatch[] = [];
  /** Streams that gave up a batch. What follows it must not move their position either. */
  readonly #cutOff = new Set<string>();
  #serial = 0;
  #dueUpTo = 0;
  #undueBytes = 0;

  get entries(): readonly PendingBatch[] {
    return this.#entries;
  }

  /** What has come since the last `makeDue`. */
  get undueBytes(): number {
    return this.#undueBytes;
  }

  /** Resolves to whether its Records were stored. */
  add(batch: RoutedBatch): Promise<boolean> {
    return new Promise((acknowledge) => {
      const entry = new PendingBatch(++this.#serial, batch, acknowledge);
      if (this.#cutOff.has(batch.stream)) entry.giveUp();
      this.#entries.push(entry);
      this.#undueBytes += batch.bytes;
    });
  }

  makeDue(): void {
    this.#dueUpTo = this.#serial;
    this.#undueBytes = 0;
  }

  isDue(entry: PendingBatch | undefined): boolean {
    return entry !== undefined && entry.serial <= this.#dueUpTo;
  }

  giveUpStream(stream: string): void {
    if (this.#cutOff.has(stream)) return;
    this.#cutOff.add(stream);
    for (const entry of this.#entries) if (entry.batch.stream === stream) entry.giveUp();
  }

  remove(entries: readonly PendingBatch[]): void {
    const gone = new Set(entries);
    this.#entries = this.#entries.filter((entry) => !gone.has(entry));
    if (this.#entries.length === 0) this.#undueBytes = 0;
  }
}
