import type { Destination } from "../../../plugins/api/destination.js";
import type { Clock } from "../../../support/clock.js";
import { Throttle } from "../../../support/throttle.js";

/** Large enough that a write's fixed cost is small, and small enough not to stall the process. */
const BATCH_BYTES: number = 1024 * 1024;

/** The objects of a larger batch outlive the young generation, which costs memory and time. */
const BATCH_RECORDS = 1024;

/**
 * A draft is mostly bytes, so more fit. The Destinations share this, since their
 * batches are in memory at the same time.
 */
const ENCODED_RECORDS = 4096;

/** What a batch becomes may be far larger than it is in the log, as with long attributes. */
const ENCODED_BYTES: number = 4 * 1024 * 1024;

/** The least time between two small writes, since each costs the store an fsync. */
const LINGER_MS = 100;

/** How large a Destination's batches are, and when the next is due. */
export class BatchPolicy {
  /** As it lies in the log. Reading stops with the block that reaches either. */
  readonly size: { readonly bytes: number; readonly records: number };
  /** How many Records make its largest batch. */
  readonly fullRecords: number;
  readonly #clock: Clock;
  readonly #ageMs: number | undefined;
  readonly #throttle: Throttle;
  #wroteMs = Number.NEGATIVE_INFINITY;

  constructor(
    clock: Clock,
    destination: Destination,
    bytesPerSecond: number | undefined,
    destinations: number,
  ) {
    const { batching, beginBatch } = destination;
    this.#clock = clock;
    this.#ageMs = batching?.ageMs;
    this.#throttle = new Throttle(clock, bytesPerSecond);
    // JSON is a few times the size of what the log holds, so this is about a second's worth.
    const metered = this.#throttle.bytesPerSecond / 4;
    this.size = batching
      ? { bytes: batching.bytes, records: Number.POSITIVE_INFINITY }
      : { bytes: Math.min(BATCH_BYTES, metered), records: BATCH_RECORDS };
    const share = beginBatch ? Math.floor(ENCODED_RECORDS / destinations) : 0;
    this.fullRecords = Math.max(share, this.size.records);
  }

  fillsEncodedBatch(records: number, loggedBytes: number, draftSize: number): boolean {
    return (
      records >= this.fullRecords || loggedBytes >= this.size.bytes || draftSize >= ENCODED_BYTES
    );
  }

  get metered(): boolean {
    return this.#throttle.isLimited;
  }

  /** How long a batch that has just begun may gather more Records. */
  gatherMs(urgent: boolean): number {
    const lingerMs = this.#wroteMs + LINGER_MS - this.#clock.monotonicMs();
    return urgent ? lingerMs : (this.#ageMs ?? lingerMs);
  }

  /** How long until `max_rate` allows the next write. */
  owedMs(): number {
    return this.#throttle.owedMs();
  }

  began(): void {
    this.#throttle.begin();
  }

  sent(bytes: number): void {
    this.#throttle.charge(bytes);
  }

  wrote(): void {
    this.#wroteMs = this.#clock.monotonicMs();
  }
}
