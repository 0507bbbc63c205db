import { z } from "zod";
import type { Reading } from "../../record/reading.js";
import { defineRule, type Rule, type RuleAlert, type RuleContext } from "../api/rule.js";

/** A robot that drives faster than this, in m/s, is not standing. */
const DRIVING_SPEED = 0.05;

/** At their defaults the keys reach 0.055 m/s at 5 Hz, which is the rate that they were made for. */
const MISFIRE_SPEED = 0.06;

/** The sample rate is measured over this long. */
const RATE_SPAN_MS = 2000;

export const varianceKeys = z
  .strictObject({
    window_size: z.int().min(2).max(10_000).default(10).describe("The latest positions it keeps."),
    stuck_variance_threshold: z
      .number()
      .positive()
      .default(0.001)
      .describe("The robot is stuck while var(x) + var(y) is below this, in m²."),
    min_samples: z.int().min(1).default(5).describe("With fewer positions it says nothing."),
  })
  .refine((keys) => keys.min_samples <= keys.window_size, {
    path: ["min_samples"],
    error: "min_samples is above window_size, so the window would never have that many",
  });

type VarianceKeys = z.output<typeof varianceKeys>;

/** Says so if, at this sample rate, a robot that drives at this speed is called stuck. */
export function varianceWarning(
  { window_size, stuck_variance_threshold }: VarianceKeys,
  rateHz: number,
  speed: number = MISFIRE_SPEED,
): string | undefined {
  // n samples that are d apart have a variance of d²(n² − 1)/12.
  const slowest = rateHz * Math.sqrt((12 * stuck_variance_threshold) / (window_size ** 2 - 1));
  if (speed <= DRIVING_SPEED || slowest <= speed) return undefined;
  return (
    `at a sample rate of ${Number(rateHz.toPrecision(2))} Hz the variance detector calls a robot ` +
    `stuck that drives slower than ${Number(slowest.toPrecision(2))} m/s; use a larger ` +
    "window_size, or the default stuck_robot Rule"
  );
}

/** Robots share their keys, and one warning does for a fleet. */
const warned = new WeakSet<VarianceKeys>();

function sumOfSquares(values: readonly number[]): number {
  let sum = 0;
  for (const value of values) sum += value;
  const mean = sum / values.length;
  let squares = 0;
  for (const value of values) squares += (value - mean) ** 2;
  return squares;
}

class StuckVariance implements Rule {
  readonly #keys: VarianceKeys;
  readonly #context: RuleContext;
  readonly #xs: number[] = [];
  readonly #ys: number[] = [];
  #count = 0;
  #spanStartMs = Number.NaN;
  #spanCount = 0;

  constructor(keys: VarianceKeys, context: RuleContext) {
    this.#keys = keys;
    this.#context = context;
  }

  read({ x, y, stampMs }: Reading, alert: RuleAlert): void {
    const { window_size, min_samples, stuck_variance_threshold } = this.#keys;
    const place = this.#count++ % window_size;
    this.#xs[place] = x;
    this.#ys[place] = y;
    this.#checkRate(stampMs);
    if (this.#count < min_samples) return;
    const variance = (sumOfSquares(this.#xs) + sumOfSquares(this.#ys)) / this.#xs.length;
    if (variance >= stuck_variance_threshold) alert.resolve();
    else if (!alert.isOpen) alert.open(`its position varies by ${variance.toPrecision(2)} m²`);
  }

  #checkRate(stampMs: number): void {
    const spanMs = stampMs - this.#spanStartMs;
    this.#spanCount++;
    if (spanMs >= 0 && spanMs < RATE_SPAN_MS) return;
    const warning = spanMs > 0 && varianceWarning(this.#keys, (1000 * this.#spanCount) / spanMs);
    this.#spanStartMs = stampMs;
    this.#spanCount = 0;
    if (!warning || warned.has(this.#keys)) return;
    warned.add(this.#keys);
    this.#context.log.warn({ robot: this.#context.robot }, warning);
  }
}

export const stuckVariance = defineRule({
  kind: "stuck_variance",
  description: "Open while the latest positions hardly vary. What that means depends on the rate.",
  config: varianceKeys,
  create: (keys, context): Rule => new StuckVariance(keys, context),
});
