/**
 * A robot without a battery in its clock boots in 1970, and learns the time later. Each commit notes
 * how far the wall clock is ahead of the monotonic one. So the step can be found, and added to the
 * times from before it in that boot.
 */
import { nanosOfMs } from "../../record/record.js";
import type { Moment } from "./block.js";
import type { SegmentSummary } from "./segment-summary.js";

/** A smaller step may be a suspension, after which the earlier times are still right. */
const STEP_MS_MIN: number = 30 * 24 * 3600 * 1000;

/** How far a Record's time may lie outside the time that the machine has been on. */
const MARGIN_MS = 60_000;

/** Gives the real time of one segment's Records. */
export type RealTime = (time: bigint) => bigint;

export const AS_STORED: RealTime = (time) => time;

export class ClockSteps {
  /** By boot: the wall clock at the boot, as it was believed and as it was learned. */
  readonly #steps = new Map<string, { readonly unsetMs: number; readonly setMs: number }>();

  constructor(moments: readonly Moment[]) {
    const unset = new Map<string, number>();
    for (const { boot, clockMs } of moments.toSorted((a, b) => a.monotonicMs - b.monotonicMs)) {
      if (clockMs === undefined || this.#steps.has(boot)) continue;
      const unsetMs = unset.get(boot) ?? clockMs;
      unset.set(boot, unsetMs);
      if (clockMs - unsetMs > STEP_MS_MIN) this.#steps.set(boot, { unsetMs, setMs: clockMs });
    }
  }

  of(summary: SegmentSummary | undefined): RealTime {
    const last = summary?.moments?.[1];
    const step = last && this.#steps.get(last.boot);
    if (!last || !step) return AS_STORED;
    const from = nanosOfMs(step.unsetMs - MARGIN_MS);
    const to = nanosOfMs(step.unsetMs + last.monotonicMs + MARGIN_MS);
    const shift = nanosOfMs(step.setMs - step.unsetMs);
    // Other times are from other clocks: a recording's, or another robot's.
    return (time) => (time >= from && time <= to ? time + shift : time);
  }
}
