import { z } from "zod";
import type { Reading } from "../../record/reading.js";
import { defineRule, type Rule, type RuleAlert } from "../api/rule.js";
import { QuietPeriod, resolveAfter } from "./quiet-period.js";

const config = z.strictObject({
  distance: z
    .number()
    .positive()
    .default(0.25)
    .describe("It opens when a step is this much longer than the speed explains, in m."),
  resolve_after: resolveAfter,
});

type Limits = z.output<typeof config>;

/** The metres of a step that neither speed explains. */
function residualOf(from: Reading, to: Reading): number {
  const distance = Math.sqrt((to.x - from.x) ** 2 + (to.y - from.y) ** 2);
  return distance - (Math.max(from.speed, to.speed) * (to.stampMs - from.stampMs)) / 1000;
}

class PoseJump implements Rule {
  readonly #limitM: number;
  readonly #quietPeriod: QuietPeriod;
  #previous: Reading | undefined;
  /** The first of several readings with the previous one's stamp. Either may be the true one. */
  #twin: Reading | undefined;

  constructor({ distance, resolve_after }: Limits) {
    this.#limitM = distance;
    this.#quietPeriod = new QuietPeriod(resolve_after);
  }

  read(reading: Reading, alert: RuleAlert): void {
    const previous = this.#previous?.frame === reading.frame ? this.#previous : undefined;
    let residual = 0;
    if (previous && reading.stampMs > previous.stampMs) {
      residual = residualOf(previous, reading);
      if (this.#twin) residual = Math.min(residual, residualOf(this.#twin, reading));
    }
    this.#twin = reading.stampMs === previous?.stampMs ? (this.#twin ?? previous) : undefined;
    this.#previous = reading;
    const isJump = residual > this.#limitM;
    const fault = isJump ? `its pose jumped by ${residual.toFixed(2)} m` : undefined;
    this.#quietPeriod.judge(reading.stampMs, fault, alert);
  }
}

export const poseJump = defineRule({
  kind: "pose_jump",
  description: "Opens when the pose moves further than the reported speed explains.",
  config,
  create: (limits): Rule => new PoseJump(limits),
});
