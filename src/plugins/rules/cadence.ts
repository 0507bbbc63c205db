/** Enough intervals that a few dropouts do not move the median. */
const INTERVALS_KEPT = 9;

/** A pause is a gap when it is longer than both of these. */
const GAP_MS_MIN = 1000;
const GAP_PERIODS_MIN = 5;

export function median(values: readonly number[]): number {
  return values.toSorted((left, right) => left - right)[(values.length - 1) >> 1] ?? 0;
}

export function isGap(pauseMs: number, usualMs: number): boolean {
  return pauseMs > GAP_MS_MIN && pauseMs > GAP_PERIODS_MIN * usualMs;
}

/** Where the twist is never filled in, the speed may have changed by this much, in m/s². */
export const ACCELERATION_MAX = 2;

/** How often a robot reports. */
export class Cadence {
  readonly #intervals: number[] = [];
  #next = 0;
  #lastMs = Number.NaN;

  /** The median of the latest intervals, or 0 before the first. */
  get usualMs(): number {
    return median(this.#intervals);
  }

  /** Gives the time observed since the last call: 0 across a gap, and below 0 if time went back. */
  step(timeMs: number): number {
    const intervalMs = timeMs - this.#lastMs || 0;
    this.#lastMs = timeMs;
    if (intervalMs <= 0) return intervalMs;
    // Finding the median takes a sort, which a short interval does not need.
    const followsGap = intervalMs > GAP_MS_MIN && isGap(intervalMs, this.usualMs);
    this.#intervals[this.#next] = intervalMs;
    this.#next = (this.#next + 1) % INTERVALS_KEPT;
    return followsGap ? 0 : intervalMs;
  }
}

/** Stamps are doubles, so a sum of intervals can fall short of the whole by this much. */
const ROUNDING_MS = 0.01;

export function hasLasted(elapsedMs: number, limitMs: number): boolean {
  return elapsedMs + ROUNDING_MS >= limitMs;
}

/** Such as "10 s". */
export function secondsText(ms: number): string {
  return `${Number((ms / 1000).toFixed(1))} s`;
}
