import { z } from "zod";
import type { Reading } from "../../record/reading.js";
import { duration } from "../api/options.js";
import { defineRule, type Rule, type RuleAlert } from "../api/rule.js";
import { Cadence, hasLasted, secondsText } from "./cadence.js";

const config = z.strictObject({
  after: duration.prefault("10s").describe("It opens after this long without progress."),
  distance: z.number().positive().default(0.1).describe("Moving further is progress, in m."),
  angle: z.number().positive().default(0.2).describe("Turning further is progress, in rad."),
  frozen_speed: z
    .number()
    .min(0)
    .default(0.05)
    .describe("A pose that does not change at all is no standstill above this speed, in m/s."),
});

type Limits = z.output<typeof config>;
type Pose = Pick<Reading, "x" | "y" | "yaw">;

/** A smoothed speed takes up to this long to follow a stop. */
const SPEED_LAG_MS = 1000;

const TURN: number = 2 * Math.PI;

class StuckRobot implements Rule {
  readonly #limits: Limits;
  readonly #cadence = new Cadence();
  #previous: Reading | undefined;
  #anchor: Pose | undefined;
  #stillMs = 0;
  /** How long it has reported a speed since its position last changed. */
  #drivingMs = 0;
  /** The previous reading, if it was out of bounds. It is an outlier unless the next is too. */
  #stray: Reading | undefined;
  /** Whether the anchor is where the open Alert's robot stood. */
  #isHolding = false;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  read(reading: Reading, alert: RuleAlert): void {
    const previous = this.#previous;
    const stepMs = this.#cadence.step(reading.stampMs);
    this.#previous = reading;
    if (!previous || stepMs < 0 || reading.frame !== previous.frame) this.#anchorAt(reading);
    this.#isHolding &&= alert.isOpen;
    if (alert.isOpen) this.#awaitMotion(reading, alert);
    else if (previous && this.#anchor !== reading) this.#count(reading, previous, stepMs, alert);
  }

  #count(reading: Reading, previous: Reading, stepMs: number, alert: RuleAlert): void {
    if (this.#stray && this.#isBeyond(reading, 1)) this.#anchorAt(this.#stray);
    this.#stray = this.#isBeyond(reading, 1) ? reading : undefined;
    if (this.#stray) return;
    const isFrozen = reading.x === previous.x && reading.y === previous.y;
    const isDriving = isFrozen && reading.speed > this.#limits.frozen_speed;
    this.#drivingMs = isFrozen ? this.#drivingMs + (isDriving ? stepMs : 0) : 0;
    this.#stillMs = isDriving && this.#drivingMs > SPEED_LAG_MS ? 0 : this.#stillMs + stepMs;
    if (isDriving || !hasLasted(this.#stillMs, this.#limits.after)) return;
    this.#isHolding = true;
    alert.open(`no progress for ${secondsText(this.#limits.after)}`);
  }

  #awaitMotion(reading: Reading, alert: RuleAlert): void {
    if (!this.#isHolding) {
      // An earlier run opened it, and the robot may have moved since.
      const { x, y } = alert.position ?? reading;
      this.#anchorAt({ x, y, yaw: reading.yaw });
      this.#isHolding = true;
    }
    const first = this.#stray;
    this.#stray = this.#isBeyond(reading, 2) ? reading : undefined;
    if (!first || !this.#stray) return;
    alert.resolve(reading.timeMs - first.timeMs);
    this.#anchorAt(reading);
  }

  #anchorAt(pose: Pose): void {
    this.#anchor = pose;
    this.#stray = undefined;
    this.#stillMs = 0;
  }

  #isBeyond({ x, y, yaw }: Pose, factor: number): boolean {
    const anchor = this.#anchor as Pose;
    const turned = yaw - anchor.yaw;
    return (
      (x - anchor.x) ** 2 + (y - anchor.y) ** 2 > (factor * this.#limits.distance) ** 2 ||
      Math.abs(turned - TURN * Math.round(turned / TURN)) > factor * this.#limits.angle
    );
  }
}

export const stuckRobot = defineRule({
  kind: "stuck_robot",
  description: "Opens when a robot makes no progress, and resolves when it is seen to move.",
  config,
  create: (limits): Rule => new StuckRobot(limits),
});
