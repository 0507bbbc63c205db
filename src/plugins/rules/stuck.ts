import { z } from "zod";
import type { Reading } from "../../record/reading.js";
import { duration } from "../api/options.js";
import { defineRule, type Rule, type RuleAlert, type RuleContext } from "../api/rule.js";
import { topicName } from "../measurements/options.js";
import { Cadence, hasLasted, secondsText } from "./cadence.js";
import { COMMAND_TOPICS, Intent, intentTopics } from "./intent.js";

const stuckRobotKeys = z.strictObject({
  after: duration.prefault("10s").describe("It opens after this long without progress."),
  when: z
    .enum(["commanded", "always"])
    .default("commanded")
    .describe(
      "With `always`, any standstill counts, whatever the robot is told. That is a fleet file's default.",
    ),
  command_topics: z
    .array(topicName)
    .default([...COMMAND_TOPICS])
    .describe("The topics or globs of its Twist or TwistStamped commands."),
  command_timeout: duration.prefault("2s").describe("A command counts for this long."),
  distance: z.number().positive().default(0.1).describe("Moving further is progress, in m."),
  angle: z.number().positive().default(0.2).describe("Turning further is progress, in rad."),
  frozen_speed: z
    .number()
    .min(0)
    .default(0.05)
    .describe("A pose that does not change at all is no standstill above this speed, in m/s."),
});

type StuckRobotKeys = z.output<typeof stuckRobotKeys>;
type Pose = Pick<Reading, "x" | "y" | "z" | "yaw">;

/** A smoothed speed takes up to this long to follow a stop. */
const SPEED_LAG_MS = 1000;

const TURN: number = 2 * Math.PI;

class StuckRobot implements Rule {
  readonly #limits: StuckRobotKeys;
  readonly #intent: Intent | undefined;
  readonly #cadence = new Cadence();
  /** How long the robot has not been told to move. */
  #idleMs = 0;
  #knowsIntent = false;
  #previous: Reading | undefined;
  #anchor: Pose | undefined;
  #stillMs = 0;
  /** How long the robot has reported a speed since its position last changed. */
  #drivingMs = 0;
  /** The previous reading, if it was out of bounds. One such reading alone is an outlier. */
  #outlier: Reading | undefined;
  /** Whether the anchor is where the open Alert's robot stood. */
  #isHolding = false;

  constructor(limits: StuckRobotKeys, intent: Intent | undefined) {
    this.#limits = limits;
    this.#intent = intent;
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
    if (this.#intent?.hasTopic && !this.#knowsIntent) {
      // What was counted until now was the wait for a first command.
      this.#knowsIntent = true;
      this.#anchorAt(previous);
    }
    if (this.#intent?.shouldMove(reading.timeMs) === false) {
      this.#idleMs += stepMs;
      // A controller that tries again sends a few zeros in between.
      if (this.#stillMs === 0 || this.#idleMs > this.#limits.command_timeout)
        this.#anchorAt(reading);
      return;
    }
    this.#idleMs = 0;
    if (this.#outlier && this.#isBeyond(reading, 1)) this.#anchorAt(this.#outlier);
    this.#outlier = this.#isBeyond(reading, 1) ? reading : undefined;
    if (this.#outlier) return;
    const isFrozen = reading.x === previous.x && reading.y === previous.y;
    const isDriving = isFrozen && reading.speed > this.#limits.frozen_speed;
    this.#drivingMs = isFrozen ? this.#drivingMs + (isDriving ? stepMs : 0) : 0;
    this.#stillMs = isDriving && this.#drivingMs > SPEED_LAG_MS ? 0 : this.#stillMs + stepMs;
    if (isDriving || !hasLasted(this.#stillMs, this.#limits.after)) return;
    const isCommanded = this.#intent?.isKnown(reading.timeMs);
    // The robot may only now have turned out to have a topic of commands.
    if (this.#intent?.shouldMove(reading.timeMs) === false) {
      this.#anchorAt(reading);
      return;
    }
    this.#isHolding = true;
    const fault = `no progress for ${secondsText(this.#limits.after)}`;
    if (isCommanded === undefined) alert.open(fault);
    else if (isCommanded) alert.open(`told to move, and ${fault}`);
    else alert.open(`${fault}; judged by standstill, as it has no topic of commands or goals`);
  }

  #awaitMotion(reading: Reading, alert: RuleAlert): void {
    if (!this.#isHolding) {
      // An earlier run opened the Alert, and the robot may have moved since.
      const { x, y } = alert.position ?? reading;
      this.#anchorAt({ x, y, z: reading.z, yaw: reading.yaw });
      this.#isHolding = true;
    }
    const first = this.#outlier;
    this.#outlier = this.#isBeyond(reading, 2) ? reading : undefined;
    if (!first || !this.#outlier) return;
    alert.resolve(reading.timeMs - first.timeMs);
    this.#anchorAt(reading);
  }

  #anchorAt(pose: Pose): void {
    this.#anchor = pose;
    this.#outlier = undefined;
    this.#stillMs = 0;
  }

  #isBeyond({ x, y, z, yaw }: Pose, factor: number): boolean {
    const anchor = this.#anchor as Pose;
    const turned = yaw - anchor.yaw;
    return (
      (x - anchor.x) ** 2 + (y - anchor.y) ** 2 + ((z - anchor.z) ** 2 || 0) >
        (factor * this.#limits.distance) ** 2 ||
      Math.abs(turned - TURN * Math.round(turned / TURN)) > factor * this.#limits.angle
    );
  }
}

export const stuckRobot = defineRule({
  kind: "stuck_robot",
  description:
    "Opens when a robot is told to move and makes no progress, and resolves when it is seen to move.",
  config: stuckRobotKeys,
  observes: ({ when, command_topics }) => (when === "always" ? [] : intentTopics(command_topics)),
  observer(
    { when, command_topics: topics, command_timeout: timeoutMs, after, distance, angle },
    facts,
  ) {
    if (when === "always") return undefined;
    const perSecond = 2000 / Math.max(after, 10_000);
    const [speedMin, turnRateMin] = [distance * perSecond, angle * perSecond];
    return new Intent({ topics, timeoutMs, speedMin, turnRateMin }, facts);
  },
  create: (limits, { observer }): Rule => new StuckRobot(limits, observer as Intent | undefined),
});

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

/** Returns a warning if, at this sample rate, a robot that drives at this speed counts as stuck. */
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

/** Robots share their keys, so the warning is logged once for a fleet. */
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
