import type { AssignedPartition } from "./partitions.js";
import type { Position } from "./position.js";

/** What may be read and not confirmed. A crash repeats no more, and an outage piles up no more. */
const UNCONFIRMED_BYTES_MAX: number = 32 * 1024 * 1024;
const UNCONFIRMED_BATCHES_MAX = 16_384;

/** What has been given to the engine, and may not be committed yet. */
export class InFlightBatches {
  readonly #changed: () => void;
  /** Since the last `seal`. */
  #moved = new Map<AssignedPartition, Position>();
  #movedBytes = 0;
  #bytes = 0;
  #batches = 0;

  constructor(changed: () => void) {
    this.#changed = changed;
  }

  get hasRoom(): boolean {
    return this.#bytes < UNCONFIRMED_BYTES_MAX && this.#batches < UNCONFIRMED_BATCHES_MAX;
  }

  get isConfirmed(): boolean {
    return this.#batches === 0;
  }

  get hasMoved(): boolean {
    return this.#moved.size > 0;
  }

  advance(assigned: AssignedPartition, next: Position, bytes: number): void {
    if (next !== assigned.fetched) this.#moved.set(assigned, next);
    assigned.fetched = next;
    this.#movedBytes += bytes;
  }

  /** Returns the confirmation of all that has been given so far. They are called in order. */
  seal(): () => void {
    const [moved, bytes] = [this.#moved, this.#movedBytes];
    [this.#moved, this.#movedBytes] = [new Map(), 0];
    this.#bytes += bytes;
    this.#batches++;
    return () => {
      for (const [assigned, next] of moved) assigned.safe = next;
      this.#bytes -= bytes;
      this.#batches--;
      this.#changed();
    };
  }
}
