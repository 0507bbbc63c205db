import type { Holding } from "./partitions.js";
import type { Position } from "./position.js";

/** What may be read and not confirmed. A crash repeats no more, and an outage piles up no more. */
const UNCONFIRMED_BYTES_MAX: number = 32 * 1024 * 1024;
const UNCONFIRMED_BATCHES_MAX = 16_384;

/** What has been given to the engine, and may not be committed yet. */
export class Window {
  readonly #changed: () => void;
  /** Since the last `seal`. */
  #moved = new Map<Holding, Position>();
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

  advance(holding: Holding, next: Position, bytes: number): void {
    if (next !== holding.fetched) this.#moved.set(holding, next);
    holding.fetched = next;
    this.#movedBytes += bytes;
  }

  /** Returns the confirmation of all that has been given so far. They are called in order. */
  seal(): () => void {
    const [moved, bytes] = [this.#moved, this.#movedBytes];
    [this.#moved, this.#movedBytes] = [new Map(), 0];
    this.#bytes += bytes;
    this.#batches++;
    return () => {
      for (const [holding, next] of moved) holding.safe = next;
      this.#bytes -= bytes;
      this.#batches--;
      this.#changed();
    };
  }
}
