import { z } from "zod";
import type { Reading } from "../../record/reading.js";
import { duration } from "../api/options.js";
import { defineRule, type Rule, type RuleAlert } from "../api/rule.js";
import { ACCELERATION_MAX, Cadence, hasLasted, isGap, median } from "./cadence.js";

const resolveAfter: z.ZodType<number, string | number | undefined> = duration
  .prefault("5s")
  .describe("It resolves when the readings have been ordinary for this long.");

/** Resolves the Alert of a brief fault, once the readings have been normal for a while. */
class QuietPeriod {
  readonly #limitMs: number;
  readonly #cadence = new Cadence();
  #normalMs = 0;

  constructor(limitMs: number) {
    this.#limitMs = limitMs;
  }

  /** `fault` says what is wrong with this reading, if anything is. */
  evaluate(stampMs: number, fault: string | undefined, alert: RuleAlert): void {
    const stepMs = this.#cadence.step(stampMs);
    if (fault !== undefined) alert.open(fault);
    if (fault !== undefined || !alert.isOpen) this.#normalMs = 0;
    else {
      this.#normalMs += Math.max(0, stepMs);
      if (hasLasted(this.#normalMs, this.#limitMs)) alert.resolve();
    }
  }
}

const poseJumpKeys = z.strictObject({
  distance: z
    .number()
    .positive()
    .default(0.25)
    .describe("It opens when a step is this much longer than the speed explains, in m."),
  resolve_after: resolveAfter,
});

type PoseJumpKeys = z.output<typeof poseJumpKeys>;

/** A few steps must show how fast and how noisy a topic is. Until then, only this is a jump. */
const FIRST_STEPS = 5;
const FIRST_JUMP_M = 5;

/** The noise is the mean over about this many steps. */
const NOISE_STEPS = 30;

/** The metres of a step that neither speed explains. `pace` is the speed that the poses show. */
function residualOf(from: Reading, to: Reading, pace: number): number {
  const distance = Math.sqrt((to.x - from.x) ** 2 + (to.y - from.y) ** 2);
  return distance - (Math.max(from.speed, to.speed, pace) * (to.stampMs - from.stampMs)) / 1000;
}

class PoseJump implements Rule {
  readonly #limitM: number;
  readonly #quietPeriod: QuietPeriod;
  #previous: Reading | undefined;
  /**
   * The first of several readings that share the previous stamp. Either pose may be the true one.
   */
  #sameStamp: Reading | undefined;
  #hasTwist = false;
  #steps = 0;
  /** The previous step, in m and s. */
  #stepX = 0;
  #stepY = 0;
  #stepS = 0;
  /** How far a step usually is from the one before it, in m. */
  #noiseM = 0;

  constructor({ distance, resolve_after }: PoseJumpKeys) {
    this.#limitM = distance;
    this.#quietPeriod = new QuietPeriod(resolve_after);
  }

  read(reading: Reading, alert: RuleAlert): void {
    const previous = this.#previous?.frame === reading.frame ? this.#previous : undefined;
    this.#hasTwist ||= reading.speed > 0;
    const jumpM =
      previous && reading.stampMs > previous.stampMs ? this.#jumpOf(previous, reading) : 0;
    this.#sameStamp =
      reading.stampMs === previous?.stampMs ? (this.#sameStamp ?? previous) : undefined;
    this.#previous = reading;
    const fault = jumpM > 0 ? `its pose jumped by ${jumpM.toFixed(2)} m` : undefined;
    this.#quietPeriod.evaluate(reading.stampMs, fault, alert);
  }

  /** Odometry that has found itself again may be anywhere. */
  unusable(): void {
    this.#previous = undefined;
    this.#steps = 0;
  }

  /** 0 for an ordinary step. */
  #jumpOf(from: Reading, to: Reading): number {
    const [x, y, seconds] = [to.x - from.x, to.y - from.y, (to.stampMs - from.stampMs) / 1000];
    // The robot may have driven at any speed during a gap.
    if (this.#steps > 0 && isGap(1000 * seconds, 1000 * this.#stepS)) {
      this.#stepS = seconds;
      return 0;
    }
    const pace = this.#hasTwist
      ? 0
      : (Math.hypot(this.#stepX, this.#stepY) / this.#stepS || 0) + ACCELERATION_MAX * seconds;
    let residual = residualOf(from, to, pace);
    if (this.#sameStamp) residual = Math.min(residual, residualOf(this.#sameStamp, to, pace));
    const steps = Math.min(this.#steps++, NOISE_STEPS);
    // The fewer steps the noise is known from, the wider the margin is.
    const noiseLimitM = steps < FIRST_STEPS ? FIRST_JUMP_M : this.#noiseM * (2.5 + 15 / steps);
    const limitM = Math.max(this.#limitM, noiseLimitM);
    if (steps > 0) {
      const scale = Math.min(seconds / this.#stepS, 2);
      const change = Math.sqrt((x - this.#stepX * scale) ** 2 + (y - this.#stepY * scale) ** 2);
      this.#noiseM += (Math.min(change, limitM) - this.#noiseM) / steps;
    }
    this.#stepX = x;
    this.#stepY = y;
    this.#stepS = seconds;
    return residual > limitM ? residual : 0;
  }
}

export const poseJump = defineRule({
  kind: "pose_jump",
  description: "Opens when the pose moves further than the reported speed explains.",
  config: poseJumpKeys,
  create: (limits): Rule => new PoseJump(limits),
});

/** An odd number, so that the median is one of the samples. */
const SAMPLES = 5;

const velocitySpikeKeys = z.strictObject({
  deviation: z
    .number()
    .positive()
    .default(1.5)
    .describe("It opens this far from the median of the 5 speeds before, in m/s."),
  max_speed: z.number().positive().optional().describe("It also opens above this speed, in m/s."),
  resolve_after: resolveAfter,
});

type VelocitySpikeKeys = z.output<typeof velocitySpikeKeys>;

class VelocitySpike implements Rule {
  readonly #limits: VelocitySpikeKeys;
  readonly #quietPeriod: QuietPeriod;
  readonly #speeds: number[] = [];
  #count = 0;
  #stampMs = Number.NEGATIVE_INFINITY;

  constructor(limits: VelocitySpikeKeys) {
    this.#limits = limits;
    this.#quietPeriod = new QuietPeriod(limits.resolve_after);
  }

  read({ speed, stampMs }: Reading, alert: RuleAlert): void {
    if (stampMs < this.#stampMs) this.#count = 0;
    this.#stampMs = stampMs;
    this.#quietPeriod.evaluate(stampMs, this.#faultOf(speed), alert);
    this.#speeds[this.#count++ % SAMPLES] = speed;
  }

  unusable(): void {
    this.#count = 0;
  }

  #faultOf(speed: number): string | undefined {
    const { deviation, max_speed } = this.#limits;
    if (max_speed !== undefined && speed > max_speed) {
      return `${speed.toFixed(2)} m/s is above its maximum of ${max_speed} m/s`;
    }
    if (this.#count < SAMPLES) return undefined;
    // The median is too far only if most samples are, and counting them needs no sort.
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
  config: velocitySpikeKeys,
  create: (limits): Rule => new VelocitySpike(limits),
});
