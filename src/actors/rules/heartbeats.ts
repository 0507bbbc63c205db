import type { ListedRobot } from "../../config/rule-engine.js";
import type { Reading } from "../../record/reading.js";
import { nanosOfMs } from "../../record/record.js";
import type { Heartbeat } from "../../storage/alerts/types.js";
import type { Clock } from "../../support/clock.js";
import { admits } from "./admission.js";
import type { Faults } from "./faults.js";
import { hasPose } from "./odometry.js";

const INTERVAL_MS = 5000;

interface Pulse {
  /** The newest reading that the registry lacks. */
  reading: Reading | undefined;
  /** When it arrived, if that counts and not its own time. */
  arrivedMs: number | undefined;
  writtenMs: number;
}

/** Thins the readings out to what the registry gets: one for each robot every five seconds. */
export class Heartbeats {
  readonly #clock: Clock;
  readonly #pulses = new Map<string, Pulse>();
  readonly #models: ReadonlyMap<string, string | undefined>;

  constructor(listed: readonly ListedRobot[], clock: Clock) {
    this.#clock = clock;
    this.#models = new Map(listed.map(({ id, model }) => [id, model]));
  }

  /** A live robot is online when it is heard, whatever its own clock says. */
  note(readings: readonly (Reading | undefined)[], isLive: boolean, faults?: Faults): void {
    const arrivedMs = isLive ? this.#wallMs() : undefined;
    for (const reading of readings) {
      const pulse =
        reading && (this.#pulses.get(reading.robot) ?? this.#admit(reading.robot, faults));
      if (!pulse) continue;
      pulse.reading = reading;
      pulse.arrivedMs = arrivedMs;
    }
  }

  /** Those that are due, or all. They count as written. */
  take(isFinal = false): Heartbeat[] {
    const [nowMs, wallMs] = [this.#clock.monotonicMs(), this.#wallMs()];
    const beats: Heartbeat[] = [];
    for (const [robot, pulse] of this.#pulses) {
      const { reading, arrivedMs, writtenMs } = pulse;
      if (!isFinal && nowMs - writtenMs < INTERVAL_MS) continue;
      if (!reading) {
        this.#pulses.delete(robot);
        continue;
      }
      pulse.reading = undefined;
      pulse.writtenMs = nowMs;
      // A time in the future would keep the robot online, and hide every later heartbeat.
      const time = nanosOfMs(arrivedMs ?? Math.min(reading.timeMs, wallMs));
      const { x, y, speed } = reading;
      const pose = hasPose(reading) && { position: { x, y }, speed };
      beats.push({ robot, model: this.#models.get(robot), time, ...pose });
    }
    return beats;
  }

  #admit(robot: string, faults: Faults | undefined): Pulse | undefined {
    const others = this.#models.has(robot) ? 0 : this.#pulses.size;
    if (!admits(robot, others, faults)) return undefined;
    const pulse: Pulse = { reading: undefined, arrivedMs: undefined, writtenMs: -Infinity };
    this.#pulses.set(robot, pulse);
    return pulse;
  }

  #wallMs(): number {
    return Number(this.#clock.wallNs()) / 1e6;
  }
}
