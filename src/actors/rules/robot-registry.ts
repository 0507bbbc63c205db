import type { RuleEntry } from "../../config/rule.js";
import type { RuleEngineSettings } from "../../config/rule-engine.js";
import type { Alert } from "../../record/alert.js";
import { admits } from "./admission.js";
import type { RobotDeps } from "./deps.js";
import { Robot } from "./robot.js";
import type { Timeline } from "./timeline.js";

/** The robots that this engine watches, and the store's unresolved Alerts as it last saw them. */
export class RobotRegistry {
  readonly robots: Map<string, Robot> = new Map();
  readonly #deps: RobotDeps;
  readonly #rules: readonly RuleEntry[];
  readonly #listed: ReadonlyMap<string, readonly RuleEntry[]>;
  /** By type and robot. A type has no slash. */
  #unresolved = new Map<string, Alert>();

  constructor({ rules, robots }: RuleEngineSettings, deps: RobotDeps) {
    this.#deps = deps;
    this.#rules = rules;
    this.#listed = new Map(robots.map((robot) => [robot.id, robot.rules]));
  }

  get listed(): Iterable<string> {
    return this.#listed.keys();
  }

  /** Undefined for one that cannot be watched, which is counted. */
  robotOf(id: string): Robot | undefined {
    return this.robots.get(id) ?? this.#admit(id);
  }

  /** Those that are not heard elsewhere are silent from now, until they report. */
  expect(ids: Iterable<string>, timeline: Timeline): void {
    for (const id of ids) {
      const robot = this.robotOf(id);
      if (robot && !robot.timeline) robot.expectIn(timeline);
    }
  }

  /** Another process watches its robots from now on. */
  release(timeline: Timeline): void {
    for (const { id } of timeline.robots) this.robots.delete(id);
  }

  /** `alerts` were the unresolved ones when the store had every change up to that number. */
  compare(alerts: readonly Alert[], lastChange: number): void {
    this.#unresolved = new Map(alerts.map((one) => [`${one.alert_type}/${one.robot_id}`, one]));
    for (const robot of this.robots.values()) this.#compare(robot, lastChange);
  }

  #compare({ id, trackers }: Robot, lastChange: number): void {
    for (const tracker of trackers) {
      tracker.compare(this.#unresolved.get(`${tracker.entry.id}/${id}`), lastChange);
    }
  }

  #admit(id: string): Robot | undefined {
    const others = this.#listed.has(id) ? 0 : this.robots.size;
    if (!admits(id, others, this.#deps.faults)) return undefined;
    const robot = new Robot(id, this.#listed.get(id) ?? this.#rules, this.#deps);
    this.robots.set(id, robot);
    this.#compare(robot, 0);
    return robot;
  }
}
