import type { RuleEntry } from "../../config/rule-engine.js";
import type { Rule, RuleAlert } from "../../plugins/api/rule.js";
import { type Alert, nanosOf } from "../../record/alert.js";
import type { Reading } from "../../record/reading.js";
import { type DcRecord, nanosOfMs, topicTest } from "../../record/record.js";
import type { AlertChange, Position } from "../../storage/alerts/types.js";
import { messageOf } from "../../support/errors.js";
import { Gate, type GateDeps, withNamespace } from "./gate.js";

/** What the watched robots share. */
export interface RobotDeps extends GateDeps {
  /** Queues a transition for the store, and gives its number. The numbers grow. */
  record(change: AlertChange): number;
}

const MESSAGE_LENGTH_MAX = 1000;

/** What an Alarm knows of its robot. */
export interface Subject {
  readonly id: string;
  /** The latest reading with a pose. */
  readonly latest: Reading | undefined;
}

/** One instance of a Rule, and what it says of its Alarm. */
export class RuleInstance implements RuleAlert {
  isOpen = false;
  readonly tracker: AlertTracker;
  #rule: Rule | undefined;

  constructor(tracker: AlertTracker) {
    this.tracker = tracker;
  }

  get position(): Position | undefined {
    return this.tracker.position;
  }

  open(message?: string, agoMs = 0): void {
    if (this.isOpen || this.tracker.gate?.isOpen === false) return;
    this.isOpen = true;
    this.tracker.raised(message, agoMs);
  }

  resolve(agoMs = 0): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.tracker.lowered(agoMs);
  }

  /** Gives the Rule one thing that happened at `timeMs`. A Rule that throws stops no other. */
  tell(timeMs: number, reading?: Reading, record?: DcRecord, quietMs = 0): void {
    const { tracker } = this;
    tracker.timeMs = timeMs;
    // Behind a closed gate no time counts, but an open Alert still needs its Rule to resolve it.
    if (tracker.gate?.isOpen === false && !this.isOpen) {
      this.#rule = undefined;
      return;
    }
    try {
      this.#rule ??= tracker.newRule();
      if (reading) this.#rule.read?.(reading, this);
      else if (record) this.#rule.receive?.(record, this);
      else this.#rule.silence?.(quietMs, this);
    } catch (error) {
      tracker.failed(error);
    }
    if (timeMs >= tracker.reopenMs) tracker.reopen();
  }
}

/** One Rule's Alert for one robot: open while any instance of the Rule says so. */
export class AlertTracker {
  readonly entry: RuleEntry;
  readonly gate: Gate | undefined;
  readonly listensTo: (topic: string) => boolean;
  /** The one instance of a Rule that is about the robot, and not about a topic of its odometry. */
  readonly sole: RuleInstance | undefined;
  /** It judges silence, so it goes by when readings arrive and not by their own time. */
  readonly isByArrival: boolean = false;
  /** Of what a Rule is being told. */
  timeMs = 0;
  position: Position | undefined;
  /** When the Alert in the store opened, until the Rule has come that far and taken it over. */
  storedMs: number = Number.POSITIVE_INFINITY;
  /** When an Alert that an operator has resolved opens anew. */
  reopenMs: number = Number.POSITIVE_INFINITY;
  readonly #robot: Subject;
  readonly #deps: RobotDeps;
  readonly #instances = new Set<RuleInstance>();
  #stored: Alert | undefined;
  #isOpen = false;
  #isInherited = false;
  #openedMs = 0;
  #message: string | undefined;
  #lastChange = 0;

  constructor(entry: RuleEntry, robot: Subject, deps: RobotDeps) {
    this.entry = entry;
    this.#robot = robot;
    this.#deps = deps;
    this.gate = entry.conditions.length > 0 ? new Gate(entry, robot.id, deps) : undefined;
    this.listensTo = topicTest(withNamespace(entry.inputs, robot.id));
    try {
      const { silence, receive } = this.newRule();
      this.isByArrival = silence !== undefined;
      if (silence || receive) this.sole = this.join();
    } catch (error) {
      this.failed(error);
    }
  }

  newRule(): Rule {
    const { id, definition, config } = this.entry;
    return definition.create(config, { id, robot: this.#robot.id, log: this.#deps.runtime.log });
  }

  failed(error: unknown): void {
    this.#deps.faults.fault("rule", `the Rule "${this.entry.id}" failed: ${messageOf(error)}`);
  }

  join(): RuleInstance {
    const instance = new RuleInstance(this);
    instance.isOpen = this.#isInherited;
    this.#instances.add(instance);
    return instance;
  }

  /** An Alert that only this one held is left to the others. */
  leave(instance: RuleInstance): void {
    this.#instances.delete(instance);
    if (this.#isOpen && !this.#isHeld()) this.#handToAll();
  }

  raised(message: string | undefined, agoMs: number): void {
    if (this.#isOpen) return;
    const { latest } = this.#robot;
    this.#isOpen = true;
    this.#message = message === undefined ? undefined : String(message);
    this.position = latest && { x: latest.x, y: latest.y };
    this.#recordOpening(this.timeMs - (agoMs || 0));
  }

  lowered(agoMs: number): void {
    if (this.#isHeld()) return;
    const timeMs = this.timeMs - (agoMs || 0);
    const { id: robot, latest } = this.#robot;
    this.#isOpen = false;
    this.#isInherited = false;
    this.reopenMs = Number.POSITIVE_INFINITY;
    this.#lastChange = this.#deps.record({
      action: "recover",
      robot,
      type: this.entry.id,
      time: nanosOfMs(timeMs),
      position: latest && { x: latest.x, y: latest.y },
      clockWentBack: timeMs <= this.#openedMs,
    });
  }

  reopen(): void {
    if (this.gate?.isOpen === false) return;
    this.reopenMs = Number.POSITIVE_INFINITY;
    this.#recordOpening(this.timeMs);
  }

  /** `alert` was the unresolved one when the store had every change up to that number. */
  compare(alert: Alert | undefined, lastChange: number): void {
    if (this.#lastChange > lastChange) return;
    if (alert && !this.#isOpen) {
      this.#stored = alert;
      this.storedMs = Number(nanosOf(alert.created_at)) / 1e6;
    }
    if (alert) return;
    this.storedMs = Number.POSITIVE_INFINITY;
    if (!this.#isOpen) return;
    this.reopenMs = Math.min(this.reopenMs, this.timeMs + this.entry.settings.reopen_after);
  }

  /** Takes over the Alert that the store has. */
  inherit(): void {
    const { pos_x: x, pos_y: y, message } = this.#stored as Alert;
    this.position = x === null || y === null ? undefined : { x, y };
    this.#message = message ?? undefined;
    this.#openedMs = this.storedMs;
    this.storedMs = Number.POSITIVE_INFINITY;
    this.#isOpen = true;
    this.#handToAll();
  }

  #isHeld(): boolean {
    return [...this.#instances].some((instance) => instance.isOpen);
  }

  #handToAll(): void {
    this.#isInherited = true;
    for (const instance of this.#instances) instance.isOpen = true;
  }

  #recordOpening(timeMs: number): void {
    const { id: type, settings } = this.entry;
    this.#openedMs = timeMs;
    this.#lastChange = this.#deps.record({
      action: "open",
      robot: this.#robot.id,
      type,
      time: nanosOfMs(timeMs),
      position: this.position,
      severity: settings.severity,
      message: this.#message?.slice(0, MESSAGE_LENGTH_MAX).replaceAll("\0", "").toWellFormed(),
    });
  }
}
