/** A time this far before the last admitted one is of a clock that was set back, not of jitter. */
const SET_BACK_MS = 1000;

/** Holds the average rate at the limit. A topic at just that rate passes whole, despite jitter. */
export class RateLimit {
  readonly #periodMs: number;
  #dueMs: number = Number.NEGATIVE_INFINITY;

  constructor(rateHz: number) {
    this.#periodMs = 1000 / rateHz;
  }

  admits(nowMs: number): boolean {
    if (nowMs < this.#dueMs - 1.5 * this.#periodMs - SET_BACK_MS) this.#dueMs = nowMs;
    if (nowMs < this.#dueMs - this.#periodMs / 2) return false;
    this.#dueMs = Math.max(this.#dueMs, nowMs) + this.#periodMs;
    return true;
  }
}
