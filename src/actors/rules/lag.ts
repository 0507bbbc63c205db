/** The engine's clocks, read once for a batch. */
export interface Now {
  wallMs: number;
  monotonicMs: number;
}

/** Input that is this fresh is the present. */
export const FRESH_MS = 5000;

/** The lag must stay level for this long before it is taken for a slow clock, or for the end. */
const LEVEL_MS = 5000;

/** Batches make the lag swing, so it is level between this far below and above its lowest value. */
const FALL_MS = 1000;
const RISE_MS = 10_000;

/**
 * Tells a backlog from a slow clock. The Records of both are old, but a backlog's lag shrinks as it
 * drains, and that of a slow clock stays level.
 */
export class Lag {
  #lagMs = 0;
  #lowestMs = Number.NaN;
  #changedMs = Number.NEGATIVE_INFINITY;

  note(timeMs: number, now: Now): void {
    const lagMs = now.wallMs - timeMs;
    this.#lagMs = lagMs;
    if (lagMs > this.#lowestMs - FALL_MS && lagMs < this.#lowestMs + RISE_MS) return;
    this.#lowestMs = lagMs;
    this.#changedMs = now.monotonicMs;
  }

  get isFresh(): boolean {
    return this.#lagMs <= FRESH_MS;
  }

  isDraining(now: Now): boolean {
    return !this.isFresh && now.monotonicMs - this.#changedMs < LEVEL_MS;
  }
}
