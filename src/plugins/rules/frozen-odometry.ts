import { z } from "zod";
import type { Reading } from "../../record/reading.js";
import { duration } from "../api/options.js";
import { defineRule, type Rule, type RuleAlert } from "../api/rule.js";
import { Cadence, hasLasted, secondsText } from "./cadence.js";

const config = z.strictObject({
  after: duration.prefault("5s").describe("It opens when the fault has lasted this long."),
  speed: z
    .number()
    .min(0)
    .default(0.05)
    .describe("Above this reported speed, in m/s, a pose that does not change at all is frozen."),
});

type Keys = z.output<typeof config>;

/** This Rule goes by the Records' time, since the stamp is what may have stopped. */
class FrozenOdometry implements Rule {
  readonly #keys: Keys;
  readonly #cadence = new Cadence();
  #previous: Reading | undefined;
  /** Some drivers report a speed and never a position. */
  #hasMoved = false;
  #faultyMs = 0;

  constructor(keys: Keys) {
    this.#keys = keys;
  }

  read(reading: Reading, alert: RuleAlert): void {
    const previous = this.#previous;
    this.#previous = reading;
    if (!previous) {
      this.#cadence.step(reading.timeMs);
      return;
    }
    const isSamePose =
      reading.x === previous.x && reading.y === previous.y && reading.yaw === previous.yaw;
    this.#hasMoved ||= !isSamePose;
    let fault: string | undefined;
    if (reading.stampMs === previous.stampMs) {
      fault = isSamePose ? "has repeated one message" : "has had the same stamp";
    } else if (isSamePose && (this.#hasMoved || alert.isOpen) && reading.speed > this.#keys.speed) {
      fault = "has reported a speed and the same pose";
    }
    this.#count(reading, fault, alert);
  }

  unusable(reading: Reading, alert: RuleAlert, cause: "not_finite" | "lost"): void {
    if (cause === "not_finite")
      this.#count(reading, "has had a pose or speed that is no number", alert);
  }

  #count({ timeMs }: Reading, fault: string | undefined, alert: RuleAlert): void {
    const stepMs = this.#cadence.step(timeMs);
    if (fault === undefined) {
      this.#faultyMs = 0;
      alert.resolve();
      return;
    }
    this.#faultyMs += Math.max(stepMs, 0);
    const { after } = this.#keys;
    if (hasLasted(this.#faultyMs, after))
      alert.open(`its odometry ${fault} for ${secondsText(after)}`);
  }
}

export const frozenOdometry = defineRule({
  kind: "frozen_odometry",
  description: "Opens when odometry still comes, but repeats itself or is no number.",
  config,
  settleMs: ({ after }) => 3 * after,
  create: (keys): Rule => new FrozenOdometry(keys),
});
