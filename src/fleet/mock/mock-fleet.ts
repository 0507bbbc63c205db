/** A synthetic fleet, as the messages that its producer would send. */

import { readingJson } from "../../formats/json/reading.js";
import { type Clock, sleep } from "../../support/clock.js";
import { type DrivenRobot, poseAfter, rosTimeOf } from "./motion.js";

export const FAULT_KINDS = ["stuck", "silent", "spike", "jump", "battery", "malformed"] as const;

/** How far a moving robot's position is off on each axis, at most. */
const NOISE_M = 0.005;
const SPIKE_M_PER_S = 3;
const JUMP_M = 2;
const [BATTERY_FULL, BATTERY_LOW] = [0.9, 0.05];

export interface MockFault {
  readonly kind: (typeof FAULT_KINDS)[number];
  readonly robot: string;
  readonly startMs: number;
  /** Without it, a spike or a malformed message comes once, and the others last. */
  readonly lastsMs?: number;
}

export interface MockSettings {
  readonly robots: readonly DrivenRobot[];
  readonly rateHz: number;
  /** How many readings each robot has, or Infinity. */
  readonly steps: number;
  readonly faults: readonly MockFault[];
  readonly withStamp: boolean;
}

export interface MockMessage {
  readonly robot: string;
  readonly value: string | Buffer;
  readonly isMalformed?: boolean;
}

/** The listed robots, and as many more as it takes, which drive circles on a grid. */
export function robotsUpTo(listed: readonly DrivenRobot[], count: number): DrivenRobot[] {
  const robots = listed.slice(0, count);
  const ids = new Set(listed.map(({ id }) => id));
  for (let number = robots.length + 1; robots.length < count; number++) {
    const spawn = { x: 3 * (1 + (number % 32)), y: 3 * Math.floor(number / 32), yaw: number % 6 };
    const drive = { linear: 0.2 + 0.02 * (number % 5), angular: number % 2 ? 0.3 : -0.3 };
    if (!ids.has(`robot_${number}`)) robots.push({ id: `robot_${number}`, spawn, drive });
  }
  return robots;
}

/** A different kind each time: cut short, an empty nested key, other key names, not UTF-8. */
function malformedFrom(sound: string, count: number): string | Buffer {
  const { robot_id, position } = JSON.parse(sound);
  return [
    sound.slice(0, sound.length / 2),
    sound.replace(/"position":\{.*?\}/, '"position":{}'),
    JSON.stringify({ robot_id, timestamp: 1_700_000_000.5, position, velocity: { linear: 0 } }),
    Buffer.from([0xff, 0xfe, 0x7b, 0x00]),
  ][count % 4] as string | Buffer;
}

export class MockFleet {
  /** What the reader of `paced` has taken. */
  readonly sent = { readings: 0, malformed: 0 };
  readonly #settings: MockSettings;
  readonly #faults = new Map<string, MockFault[]>();
  /** How many steps each robot has stood still for. */
  readonly #stood = new Map<string, number>();
  #malformedCount = 0;

  constructor(settings: MockSettings) {
    this.#settings = settings;
    for (const fault of settings.faults) {
      this.#faults.set(fault.robot, [...(this.#faults.get(fault.robot) ?? []), fault]);
    }
  }

  /** Each step when it is due. A reader that falls behind misses none, and their times stand. */
  async *paced(clock: Clock, signal: AbortSignal): AsyncGenerator<MockMessage[]> {
    const { steps, rateHz } = this.#settings;
    const [beganNs, beganMs] = [clock.wallNs(), clock.monotonicMs()];
    for (let step = 0; step < steps; step++) {
      const waitMs = beganMs + (1000 * step) / rateHz - clock.monotonicMs();
      // Even one that is late lets a signal in.
      await (waitMs > 0 ? sleep(clock, waitMs, signal) : new Promise(setImmediate));
      if (signal.aborted) return;
      const messages = this.messagesAt(step, beganNs);
      yield messages;
      for (const { isMalformed } of messages) this.sent[isMalformed ? "malformed" : "readings"]++;
    }
  }

  /** The steps are asked for in order. */
  messagesAt(step: number, beganNs: bigint): MockMessage[] {
    const timeNs = beganNs + BigInt(Math.round((1e9 * step) / this.#settings.rateHz));
    const messages: MockMessage[] = [];
    for (const robot of this.#settings.robots) {
      const active = this.#faults.get(robot.id)?.filter((fault) => this.#isActive(fault, step));
      const has = (kind: MockFault["kind"]): boolean => !!active?.some((one) => one.kind === kind);
      const value = this.#readingOf(robot, step, timeNs, has);
      if (!has("silent")) messages.push({ robot: robot.id, value });
      if (!has("malformed")) continue;
      const bad = malformedFrom(value, this.#malformedCount++);
      messages.push({ robot: robot.id, value: bad, isMalformed: true });
    }
    return messages;
  }

  #isActive({ kind, startMs, lastsMs }: MockFault, step: number): boolean {
    const stepAt = (ms: number): number => Math.ceil((ms * this.#settings.rateHz) / 1000);
    const first = stepAt(startMs);
    if (lastsMs !== undefined) return step >= first && step < stepAt(startMs + lastsMs);
    return kind === "spike" || kind === "malformed" ? step === first : step >= first;
  }

  #readingOf(
    robot: DrivenRobot,
    step: number,
    timeNs: bigint,
    has: (kind: MockFault["kind"]) => boolean,
  ): string {
    const { id } = robot;
    const stood = (this.#stood.get(id) ?? 0) + Number(has("stuck"));
    if (stood > 0) this.#stood.set(id, stood);
    const { x, y, yaw } = poseAfter(robot, (step - stood) / this.#settings.rateHz);
    const { linear = 0, angular = 0 } = (!has("stuck") && robot.drive) || {};
    const noise = (): number => (linear || angular ? NOISE_M * (2 * Math.random() - 1) : 0);
    const position = [x + noise() + (has("jump") ? JUMP_M : 0), y + noise(), 0];
    const speed = linear + (has("spike") ? SPIKE_M_PER_S : 0);
    const numbers = [...position, 0, 0, Math.sin(yaw / 2), Math.cos(yaw / 2), speed, 0, angular];
    const stamp = this.#settings.withStamp ? rosTimeOf(timeNs) : undefined;
    const text = readingJson(id, timeNs, numbers, stamp);
    if (!this.#faults.get(id)?.some(({ kind }) => kind === "battery")) return text;
    return `${text.slice(0, -1)},"battery":${has("battery") ? BATTERY_LOW : BATTERY_FULL}}`;
  }
}
