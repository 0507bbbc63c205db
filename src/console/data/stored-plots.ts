import { nanosOfMs } from "../../record/record.js";
import type { Clock } from "../../support/clock.js";
import type { SeriesQuery } from "../api.js";
import type { Point } from "./downsample.js";
import { numberAt } from "./fields.js";
import type { History } from "./history.js";
import { dataOf } from "./sample.js";

export const POINTS = 600;

/** A plot is asked for every second. Its rows are reused, so that it takes a hundredth of the time. */
const KEEP_PER_BUSY_MS = 100;

/** The live Records that a watched topic keeps bridge this long. */
const KEEP_MS_MAX = 10_000;
const PLOTS_MAX = 16;

/** Nanoseconds in 64 bits reach this far from 1970. */
const TIME_MS_MAX = 9.2233e12;

function nanosOf(timeMs: number): bigint {
  return nanosOfMs(Math.max(-TIME_MS_MAX, Math.min(TIME_MS_MAX, timeMs)));
}

interface Plot {
  /** In order of time. */
  readonly points: readonly Point[];
  readonly isAll: boolean;
}

/** The store's part of a series. */
export class StoredPlots {
  readonly #history: History;
  readonly #clock: Clock;
  readonly #kept = new Map<string, Plot & { readonly untilMs: number }>();

  constructor(history: History, clock: Clock) {
    this.#history = history;
    this.#clock = clock;
  }

  async read(query: SeriesQuery, fromMs: number, toMs: number): Promise<Plot> {
    const { topic, field, origin, points: count = POINTS } = query;
    const key = JSON.stringify(query);
    const kept = this.#kept.get(key);
    if (kept && this.#clock.monotonicMs() < kept.untilMs) return kept;
    const range = [nanosOf(fromMs), nanosOf(toMs) + 999n] as const;
    const plot = await this.#history.visit(async (visit) => {
      const points: Point[] = [];
      const isAll = await visit.spread(topic, { range, origin, points: count }, (sample) => {
        const value = numberAt(dataOf(sample), field);
        if (value !== undefined) points.push([sample.timeMs, value]);
      });
      const keepMs = Math.min(KEEP_MS_MAX, visit.busyMs * KEEP_PER_BUSY_MS);
      return { points, isAll, untilMs: this.#clock.monotonicMs() + keepMs };
    });
    this.#kept.delete(key);
    if (plot) this.#kept.set(key, plot);
    const [oldest = key] = this.#kept.keys();
    if (this.#kept.size > PLOTS_MAX) this.#kept.delete(oldest);
    return plot ?? { points: [], isAll: true };
  }
}
