import type { z } from "zod";
import { duration } from "../api/options.js";
import type { RuleAlert } from "../api/rule.js";
import { Cadence, hasLasted } from "./cadence.js";

export const resolveAfter: z.ZodType<number, string | number | undefined> = duration
  .prefault("5s")
  .describe("It resolves when the readings have been ordinary for this long.");

/** Resolves the Alert of a passing fault, once the robot has been seen without it for a while. */
export class QuietPeriod {
  readonly #limitMs: number;
  readonly #cadence = new Cadence();
  #calmMs = 0;

  constructor(limitMs: number) {
    this.#limitMs = limitMs;
  }

  /** `fault` says what is wrong with this reading, if anything is. */
  judge(stampMs: number, fault: string | undefined, alert: RuleAlert): void {
    const stepMs = this.#cadence.step(stampMs);
    if (fault !== undefined) alert.open(fault);
    if (fault !== undefined || !alert.isOpen) this.#calmMs = 0;
    else {
      this.#calmMs += Math.max(0, stepMs);
      if (hasLasted(this.#calmMs, this.#limitMs)) alert.resolve();
    }
  }
}
