import type { ListedRobot, RuleEngineSettings, RuleEntry } from "../../config/rule-engine.js";
import { quoted } from "../../formats/payload-value.js";
import { type Reading, ROBOT_ID_LENGTH_MAX } from "../../record/reading.js";
import { nanosOfMs } from "../../record/record.js";
import type { Heartbeat } from "../../storage/alerts/types.js";
import type { Clock } from "../../support/clock.js";
import type { RobotDeps, UnresolvedAlert } from "./alert-tracker.js";
import { hasPose } from "./channels.js";
import type { Faults } from "./faults.js";
import { Robot } from "./robot.js";
import type { Timeline } from "./timeline.js";

/** Bounds memory: senders choose the ids, and each robot costs some kilobytes. */
export const ROBOTS_MAX = 20_000;

/** Whether a robot can be tracked beside `others` robots. A refusal is counted as a fault. */
function admits(id: string, others: number, faults: Faults | undefined): boolean {
  const isId =
    id.length > 0 && id.length <= ROBOT_ID_LENGTH_MAX && !id.includes("\0") && id.isWellFormed();
  if (isId && others < ROBOTS_MAX) return true;
  const reason = isId
    ? `an engine watches at most ${ROBOTS_MAX} robots`
    : `an id has 1 to ${ROBOT_ID_LENGTH_MAX} characters, and no NUL`;
  faults?.fault("robot", `cannot watch ${quoted(id)}: ${reason}`);
  return false;
}

/** The robots whose Rules this engine evaluates. */
export class RobotRegistry {
  readonly robots: Map<string, Robot> = new Map();
  readonly #deps: RobotDeps;
  readonly #rules: readonly RuleEntry[];
  readonly #listed: ReadonlyMap<string, readonly RuleEntry[]>;
  /** The rows of the last `refresh`, for robots that appear later, by robot. */
  #unresolved: Map<string, UnresolvedAlert[]> | undefined;

  constructor({ rules, robots }: RuleEngineSettings, deps: RobotDeps) {
    this.#deps = deps;
    this.#rules = rules;
    this.#listed = new Map(robots.map((robot) => [robot.id, robot.rules]));
  }

  get isLoaded(): boolean {
    return this.#unresolved !== undefined;
  }

  get listed(): Iterable<string> {
    return this.#listed.keys();
  }

  /** Undefined for a robot that is refused. */
  robotOf(id: string): Robot | undefined {
    return this.robots.get(id) ?? this.#admit(id);
  }

  /** Counts silence from now for each of these robots that is on no timeline yet. */
  expect(ids: Iterable<string>, timeline: Timeline): void {
    for (const id of ids) {
      const robot = this.robotOf(id);
      if (robot && !robot.isExpected) robot.expectIn(timeline);
    }
  }

  /** Forgets the timeline's robots: another process evaluates them from now on. */
  release(timeline: Timeline): void {
    for (const { id } of timeline.robots) {
      for (const tracker of this.robots.get(id)?.trackers ?? []) tracker.release();
      this.robots.delete(id);
    }
  }

  /** Input that has ended cannot show a cause to return, so nothing waits for that. */
  settle(kind?: Timeline["kind"]): void {
    for (const { timeline, trackers } of this.robots.values()) {
      if (kind !== undefined && timeline?.kind !== kind) continue;
      for (const tracker of trackers) tracker.settleIfDue(Number.POSITIVE_INFINITY);
    }
  }

  /** Reads the unresolved Alerts, to learn what operators and other processes have done. */
  async refresh(signal?: AbortSignal): Promise<void> {
    const { writer } = this.#deps;
    const lastChange = writer.count;
    await writer.flush(signal);
    const rows = await writer.retry((store) => store.alerts({ status: "unresolved" }), signal);
    const recordings =
      rows.length > 0
        ? await writer.retry((store) => store.recordingsOf("unresolved"), signal)
        : undefined;
    this.#unresolved = new Map();
    for (const row of rows) {
      const own = this.#unresolved.get(row.robot_id) ?? [];
      own.push({ ...row, recording: recordings?.get(row.id) });
      this.#unresolved.set(row.robot_id, own);
    }
    for (const robot of this.robots.values()) this.#reconcile(robot, lastChange);
  }

  #reconcile({ id, trackers }: Robot, lastChange: number): void {
    for (const tracker of trackers) {
      tracker.reconcile(this.#unresolved?.get(id) ?? [], lastChange);
    }
  }

  #admit(id: string): Robot | undefined {
    const others = this.#listed.has(id) ? 0 : this.robots.size;
    if (!admits(id, others, this.#deps.faults)) return undefined;
    const robot = new Robot(id, this.#listed.get(id) ?? this.#rules, this.#deps);
    this.robots.set(id, robot);
    this.#reconcile(robot, 0);
    return robot;
  }
}

const INTERVAL_MS = 5000;

interface PendingHeartbeat {
  /** The newest reading that the store does not have yet. */
  reading: Reading | undefined;
  /** When the reading arrived. Undefined where the reading's own time counts. */
  arrivedMs: number | undefined;
  writtenMs: number;
}

/** Reduces the readings to one heartbeat for each robot every five seconds. */
export class Heartbeats {
  readonly #clock: Clock;
  readonly #pending = new Map<string, PendingHeartbeat>();
  readonly #models: ReadonlyMap<string, string | undefined>;

  constructor(listed: readonly ListedRobot[], clock: Clock) {
    this.#clock = clock;
    this.#models = new Map(listed.map(({ id, model }) => [id, model]));
  }

  /** A live robot's heartbeat has the time of arrival, because the robot's clock may be wrong. */
  note(readings: readonly (Reading | undefined)[], isLive: boolean, faults?: Faults): void {
    const arrivedMs = isLive ? this.#wallMs() : undefined;
    for (const reading of readings) {
      const pending =
        reading && (this.#pending.get(reading.robot) ?? this.#admit(reading.robot, faults));
      if (!pending) continue;
      pending.reading = reading;
      pending.arrivedMs = arrivedMs;
    }
  }

  /** Returns the heartbeats that are due, or all if `isFinal`, and marks them as written. */
  take(isFinal = false): Heartbeat[] {
    const [nowMs, wallMs] = [this.#clock.monotonicMs(), this.#wallMs()];
    const beats: Heartbeat[] = [];
    for (const [robot, pending] of this.#pending) {
      const { reading, arrivedMs, writtenMs } = pending;
      if (!isFinal && nowMs - writtenMs < INTERVAL_MS) continue;
      if (!reading) {
        this.#pending.delete(robot);
        continue;
      }
      pending.reading = undefined;
      pending.writtenMs = nowMs;
      // A time in the future would keep the robot online, and hide every later heartbeat.
      const time = nanosOfMs(arrivedMs ?? Math.min(reading.timeMs, wallMs));
      const { x, y, speed } = reading;
      const pose = hasPose(reading) && { position: { x, y }, speed };
      beats.push({ robot, model: this.#models.get(robot), time, ...pose });
    }
    return beats;
  }

  #admit(robot: string, faults: Faults | undefined): PendingHeartbeat | undefined {
    const others = this.#models.has(robot) ? 0 : this.#pending.size;
    if (!admits(robot, others, faults)) return undefined;
    const pending: PendingHeartbeat = {
      reading: undefined,
      arrivedMs: undefined,
      writtenMs: -Infinity,
    };
    this.#pending.set(robot, pending);
    return pending;
  }

  #wallMs(): number {
    return Number(this.#clock.wallNs()) / 1e6;
  }
}
