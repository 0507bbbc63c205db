import { z } from "zod";
import type { Reading } from "../../record/reading.js";
import { defineRule, type Rule, type RuleAlert } from "../api/rule.js";
import { median } from "./cadence.js";
import { QuietPeriod, resolveAfter } from "./quiet-period.js";

/** Odd, so that the median is one of them. */
const SAMPLES = 5;

const config = z.strictObject({
  deviation: z
    .number()
    .positive()
    .default(1.5)
    .describe("It opens this far from the median of the 5 speeds before, in m/s."),
  max_speed: z.number().positive().optional().describe("It also opens above this speed, in m/s."),
  resolve_after: resolveAfter,
});

type Limits = z.output<typeof config>;

class VelocitySpike implements Rule {
  readonly #limits: Limits;
  readonly #quietPeriod: QuietPeriod;
  readonly #speeds: number[] = [];
  #count = 0;
  #stampMs = Number.NEGATIVE_INFINITY;

  constructor(limits: Limits) {
    this.#limits = limits;
    this.#quietPeriod = new QuietPeriod(limits.resolve_after);
  }

  read({ speed, stampMs }: Reading, alert: RuleAlert): void {
    if (stampMs < this.#stampMs) this.#count = 0;
    this.#stampMs = stampMs;
    this.#quietPeriod.judge(stampMs, this.#faultOf(speed), alert);
    this.#speeds[this.#count++ % SAMPLES] = speed;
  }

  #faultOf(speed: number): string | undefined {
    const { deviation, max_speed } = this.#limits;
    if (max_speed !== undefined && speed > max_speed) {
      return `${speed.toFixed(2)} m/s is above its maximum of ${max_speed} m/s`;
    }
    if (this.#count < SAMPLES) return undefined;
    // The median is out of reach only if most of them are, which is known without sorting.
    let far = 0;
    for (const earlier of this.#speeds) if (Math.abs(speed - earlier) > deviation) far++;
    if (far <= SAMPLES / 2) return undefined;
    const usual = median(this.#speeds);
    if (Math.abs(speed - usual) <= deviation) return undefined;
    return `${speed.toFixed(2)} m/s after ${usual.toFixed(2)} m/s`;
  }
}

export const velocitySpike = defineRule({
  kind: "velocity_spike",
  description: "Opens when the reported speed is far from what it has just been, or too high.",
  config,
  create: (limits): Rule => new VelocitySpike(limits),
});
