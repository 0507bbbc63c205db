import type { Reading } from "../../record/reading.js";

/** A minute of driving. */
const POINTS_MAX = 120;
const STEP_MS_MIN = 500;
const STEP_M_MIN = 0.02;

/** Where a robot has been lately. One that stands adds nothing, so its way there stays. */
export class Trail {
  readonly #points: [x: number, y: number][] = [];
  #timeMs = Number.NEGATIVE_INFINITY;

  /** The oldest first. */
  get points(): readonly (readonly [x: number, y: number])[] {
    return this.#points;
  }

  add({ x, y, timeMs }: Reading): void {
    if (Math.abs(timeMs - this.#timeMs) < STEP_MS_MIN) return;
    this.#timeMs = timeMs;
    const last = this.#points.at(-1);
    if (last && Math.hypot(x - last[0], y - last[1]) < STEP_M_MIN) return;
    if (this.#points.push([x, y]) > POINTS_MAX) this.#points.shift();
  }
}
