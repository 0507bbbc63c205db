import type { RuleEntry } from "../../config/rule.js";
import type { WatchSettings } from "../../config/rule-engine.js";
import type { Alert } from "../../record/alert.js";
import { admits } from "./admission.js";
import type { RobotSite } from "./deps.js";
import { Robot } from "./robot.js";
import type { Timeline } from "./timeline.js";

/** The robots that this engine watches, and the store's unresolved Alerts as it last saw them. */
export class Roster {
  readonly robots: Map<string, Robot> = new Map();
  readonly #site: RobotSite;
  readonly #rules: readonly RuleEntry[];
  readonly #listed: ReadonlyMap<string, readonly RuleEntry[]>;
  /** By type and robot. A type has no slash. */
  #unresolved = new Map<string, Alert>();

  constructor({ rules, robots }: WatchSettings, site: RobotSite) {
    this.#site = site;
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

  #compare({ id, alarms }: Robot, lastChange: number): void {
    for (const alarm of alarms) {
      alarm.compare(this.#unresolved.get(`${alarm.entry.id}/${id}`), lastChange);
    }
  }

  #admit(id: string): Robot | undefined {
    const others = this.#listed.has(id) ? 0 : this.robots.size;
    if (!admits(id, others, this.#site.faults)) return undefined;
    const robot = new Robot(id, this.#listed.get(id) ?? this.#rules, this.#site);
    this.robots.set(id, robot);
    this.#compare(robot, 0);
    return robot;
  }
}
