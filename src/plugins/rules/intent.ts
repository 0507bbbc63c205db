/** Whether a robot has been told to move: by velocity commands, or by a goal of Nav2. */
import type { DcRecord } from "../../record/record.js";
import type { RobotFacts, RuleObserver } from "../api/rule.js";
import { isOnCharger } from "../measurements/robot/battery-state.js";
import { goalsOf, isActive } from "../measurements/robot/goal-status.js";
import { twistOf } from "../measurements/robot/twist.js";

export const COMMAND_TOPICS: readonly string[] = ["/**/cmd_vel", "/**/cmd_vel_*"];

/** `follow_waypoints` is left out: it waits at each waypoint, and drives through these two. */
const GOAL_TOPICS: readonly string[] = ["navigate_to_pose", "navigate_through_poses"].map(
  (action) => `/**/${action}/_action/status`,
);

export const BATTERY_TOPICS: readonly string[] = ["/battery_state", "/battery"];

/** A battery that has not reported for this long may have left its charger. */
const CHARGING_MS_MAX = 15_000;

/** Looking through the ROS graph is slow, and a standing robot asks at each reading. */
const LOOK_UP_MS = 1000;

/** Publishers choose their topics, so what is kept of them is bounded. */
const TOPICS_MAX = 64;

export interface IntentLimits {
  readonly topics: readonly string[];
  readonly timeoutMs: number;
  /** A slower command would not count as progress even if it were obeyed. In m/s and rad/s. */
  readonly speedMin: number;
  readonly turnRateMin: number;
}

export function intentTopics(commands: readonly string[]): string[] {
  return [...commands, ...GOAL_TOPICS, ...BATTERY_TOPICS.map((topic) => `/**${topic}`)];
}

export class Intent implements RuleObserver {
  readonly #limits: IntentLimits;
  readonly #facts: RobotFacts;
  /** By topic: the time of its last command, if that was to move. */
  readonly #commands = new Map<string, number>();
  /** The status topics that have an active goal. */
  readonly #goals = new Set<string>();
  #chargingMs = Number.NaN;
  #hasTopic = false;
  #lookedUpMs = Number.NaN;

  constructor(limits: IntentLimits, facts: RobotFacts) {
    this.#limits = limits;
    this.#facts = facts;
  }

  receive(record: DcRecord): void {
    const { topic } = record;
    const timeMs = Number(record.time) / 1e6;
    if (topic.endsWith("/_action/status")) this.#receiveGoals(record);
    else if (BATTERY_TOPICS.some((name) => topic.endsWith(name))) {
      this.#chargingMs = isOnCharger(record) ? timeMs : Number.NaN;
    } else this.#receiveCommand(record, timeMs);
  }

  /** As `isKnown`, without a look at the graph. */
  get hasTopic(): boolean {
    return this.#hasTopic;
  }

  /** False for a robot that gives no sign of its intent, and so is judged by standstill. */
  isKnown(timeMs: number): boolean {
    if (this.#hasTopic || Math.abs(timeMs - this.#lookedUpMs) < LOOK_UP_MS) return this.#hasTopic;
    this.#lookedUpMs = timeMs;
    this.#hasTopic = this.#facts.hasTopic([...this.#limits.topics, ...GOAL_TOPICS]);
    return this.#hasTopic;
  }

  /** Whether standing still at this time counts toward being stuck. */
  shouldMove(timeMs: number): boolean {
    if (Math.abs(timeMs - this.#chargingMs) < CHARGING_MS_MAX) return false;
    if (!this.#hasTopic) return !this.#facts.runsRuleItself();
    if (this.#goals.size > 0) return true;
    for (const commandMs of this.#commands.values()) {
      if (Math.abs(timeMs - commandMs) <= this.#limits.timeoutMs) return true;
    }
    return false;
  }

  #receiveGoals(record: DcRecord): void {
    const hasGoal = goalsOf(record).some(isActive);
    this.#hasTopic = true;
    if (!hasGoal) this.#goals.delete(record.topic);
    else if (this.#goals.size < TOPICS_MAX) this.#goals.add(record.topic);
  }

  #receiveCommand(record: DcRecord, timeMs: number): void {
    // A name such as `cmd_vel_timeout` matches the glob, and is no command.
    const twist = twistOf(record);
    if (!twist) return;
    const { linear, angular } = twist;
    const { speedMin, turnRateMin } = this.#limits;
    const isToMove =
      Math.hypot(linear.x, linear.y, linear.z) >= speedMin || Math.abs(angular.z) >= turnRateMin;
    this.#hasTopic = true;
    if (this.#commands.size >= TOPICS_MAX) this.#commands.clear();
    if (isToMove) this.#commands.set(record.topic, timeMs);
    else this.#commands.delete(record.topic);
  }
}
