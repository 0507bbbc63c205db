import type { AssignedPartition } from "./partitions.js";
import type { Position } from "./position.js";

/** The limit on unconfirmed messages, and so on what a crash repeats or an outage piles up. */
const UNCONFIRMED_BYTES_MAX: number = 32 * 1024 * 1024;
const UNCONFIRMED_BATCHES_MAX = 16_384;

/** The batches that the engine has been given, and whose offsets may not be committed yet. */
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

  get hasSpace(): boolean {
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

  /** Returns a function that confirms all batches so far. Call these functions in order. */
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
