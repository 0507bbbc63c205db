/** Turns what a Rule says at each reading into the few events that change its Alert's actor. */
import { isDeepStrictEqual } from "node:util";
import type { Actor } from "xstate";
import type { RuleEntry } from "../../config/rule-engine.js";
import {
  type AlertMachineEvent,
  alertGroupMachine,
  alertMachine,
  type StoredAlert,
} from "../../machines/alert.js";
import type { Rule, RuleAlert } from "../../plugins/api/rule.js";
import { type Alert, nanosOf } from "../../record/alert.js";
import type { Reading } from "../../record/reading.js";
import { type DcRecord, nanosOfMs, topicTest } from "../../record/record.js";
import type { Position } from "../../storage/alerts/types.js";
import { messageOf } from "../../support/errors.js";
import type { Runtime } from "../runtime.js";
import { spawn } from "../spawn.js";
import type { AlertWriter } from "./alert-writer.js";
import { Gate, type GateDeps, withNamespace } from "./gate.js";

const MESSAGE_LENGTH_MAX = 1000;

/** XState copies a parent's children at each spawn, so one parent for all would be quadratic. */
export const GROUP_SIZE_MAX = 100;

/** Later groups are hidden from the inspector, so that a storm of Alerts cannot flood it. */
const INSPECTED_GROUPS_MAX = 2;

type AlertActor = Actor<typeof alertMachine>;

interface AlertGroup {
  readonly actor: Actor<typeof alertGroupMachine>;
  readonly runtime: Runtime;
  size: number;
}

/** The Alerts' actors, in groups under the `rules` node. */
export class AlertActors {
  readonly #runtime: Runtime;
  readonly #groups: AlertGroup[] = [];
  /** The groups before this index are full. */
  #firstFree = 0;
  #isStopped = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  spawn(name: string): AlertActor {
    const { clock, parent } = this.#runtime;
    // A batch can still be in the Rules when a stop reaches its deadline.
    if (this.#isStopped || parent?.actor.getSnapshot().status !== "active") {
      return spawn(alertMachine, { name }, { clock }).actor;
    }
    while (this.#groups[this.#firstFree]?.size === GROUP_SIZE_MAX) this.#firstFree++;
    const index = this.#firstFree;
    const group = this.#groups[index] ?? this.#addGroup();
    const { actor } = spawn(alertMachine, { name }, group.runtime);
    group.size++;
    actor.subscribe({
      complete: () => {
        group.size--;
        this.#firstFree = Math.min(this.#firstFree, index);
      },
    });
    return actor;
  }

  stop(): void {
    this.#isStopped = true;
    for (const { actor } of this.#groups.splice(0)) actor.send({ type: "stop" });
  }

  #addGroup(): AlertGroup {
    const count = this.#groups.length;
    const name = count === 0 ? "alerts" : `alerts (${count + 1})`;
    const registry = count < INSPECTED_GROUPS_MAX ? this.#runtime.registry : undefined;
    const runtime: Runtime = { ...this.#runtime, registry };
    const group = { ...spawn(alertGroupMachine, { name }, runtime), size: 0 };
    this.#groups.push(group);
    return group;
  }
}

/** What all robots share. */
export interface RobotDeps extends GateDeps {
  readonly writer: AlertWriter;
  readonly actors: AlertActors;
}

/** What an AlertTracker knows of its robot. */
export interface TrackedRobot {
  readonly id: string;
  /** The latest reading with a pose. */
  readonly latest: Reading | undefined;
}

/** One instance of a Rule, and the `alert` that its methods are given. */
export class RuleInstance implements RuleAlert {
  /** Whether this instance sees the cause. The Alert recovers when no instance does. */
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
    this.tracker.open(message, agoMs);
  }

  resolve(agoMs = 0): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.tracker.recover(agoMs);
  }

  /** Gives the Rule a reading, a Record or a period of silence. A Rule that throws stops no other. */
  evaluate(timeMs: number, reading?: Reading, record?: DcRecord, quietMs = 0): void {
    const { tracker } = this;
    tracker.timeMs = timeMs;
    // A closed gate resets the Rule, unless the Rule is needed to resolve an open Alert.
    if (tracker.gate?.isOpen === false && !this.isOpen) {
      this.#rule = undefined;
      return;
    }
    try {
      this.#rule ??= tracker.createRule();
      if (reading) this.#rule.read?.(reading, this);
      else if (record) this.#rule.receive?.(record, this);
      else this.#rule.silence?.(quietMs, this);
    } catch (error) {
      tracker.countFault(error);
    }
    tracker.reopenIfDue();
  }
}

/**
 * Connects one Rule's instances for one robot to their Alert's actor. The actor holds the Alert's
 * state, and exists only while there is an Alert. A Rule's transition that the actor takes is
 * queued for the store.
 */
export class AlertTracker {
  readonly entry: RuleEntry;
  readonly gate: Gate | undefined;
  readonly listensTo: (topic: string) => boolean;
  /** The only instance of a Rule that is about the whole robot, not about one odometry topic. */
  readonly robotInstance: RuleInstance | undefined;
  /** A Rule that detects silence uses the readings' arrival times, not their own times. */
  readonly isByArrival: boolean = false;
  /** The time of the input that the Rule is evaluating. */
  timeMs = 0;
  /** Where the robot was when its latest Alert opened. */
  position: Position | undefined;
  readonly #robot: TrackedRobot;
  readonly #deps: RobotDeps;
  readonly #instances = new Set<RuleInstance>();
  #actor: AlertActor | undefined;
  /** No current instance opened the Alert, so each one, a new one too, must see the cause end. */
  #isShared = false;
  /** The AlertWriter's number for the latest transition. */
  #lastChange = 0;

  constructor(entry: RuleEntry, robot: TrackedRobot, deps: RobotDeps) {
    this.entry = entry;
    this.#robot = robot;
    this.#deps = deps;
    this.gate = entry.conditions.length > 0 ? new Gate(entry, robot.id, deps) : undefined;
    this.listensTo = topicTest(withNamespace(entry.inputs, robot.id));
    try {
      const { silence, receive } = this.createRule();
      this.isByArrival = silence !== undefined;
      if (silence || receive) this.robotInstance = this.addInstance();
    } catch (error) {
      this.countFault(error);
    }
  }

  /** The store's Alert that waits for `takeOver`, if there is one. */
  get stored(): StoredAlert | undefined {
    return this.#actor?.getSnapshot().context.stored;
  }

  createRule(): Rule {
    const { id, definition, config } = this.entry;
    return definition.create(config, { id, robot: this.#robot.id, log: this.#deps.runtime.log });
  }

  countFault(error: unknown): void {
    this.#deps.faults.fault("rule", `the Rule "${this.entry.id}" failed: ${messageOf(error)}`);
  }

  addInstance(): RuleInstance {
    const instance = new RuleInstance(this);
    instance.isOpen = this.#isShared;
    this.#instances.add(instance);
    return instance;
  }

  /** If only this instance saw the cause, the other instances must now see it end. */
  removeInstance(instance: RuleInstance): void {
    this.#instances.delete(instance);
    if (this.#isRaised() && !this.#isCauseSeen()) this.#shareWithInstances();
  }

  open(given: string | undefined, agoMs: number): void {
    const timeMs = this.timeMs - (agoMs || 0);
    const message = given === undefined ? undefined : String(given);
    this.#actor ??= this.#spawn();
    if (!this.#send({ type: "open", timeMs, message })) return;
    this.position = this.#robotPosition();
    this.#queueOpening(timeMs);
  }

  recover(agoMs: number): void {
    const timeMs = this.timeMs - (agoMs || 0);
    const openedMs = this.#actor?.getSnapshot().context.openedMs ?? 0;
    if (this.#isCauseSeen() || !this.#send({ type: "recover", timeMs })) return;
    this.#isShared = false;
    this.#lastChange = this.#deps.writer.queue({
      action: "recover",
      robot: this.#robot.id,
      type: this.entry.id,
      time: nanosOfMs(timeMs),
      position: this.#robotPosition(),
      clockWentBack: timeMs <= openedMs,
    });
  }

  /** Called for every reading, so it sends no event before the time has come. */
  reopenIfDue(): void {
    const reopenMs = this.#actor?.getSnapshot().context.reopenMs;
    if (reopenMs === undefined || this.gate?.isOpen === false) return;
    const { timeMs } = this;
    if (timeMs >= reopenMs && this.#send({ type: "reopen", timeMs })) this.#queueOpening(timeMs);
  }

  /**
   * Sends the actor what operators and other processes have done. `row` was the unresolved Alert
   * when the store had every transition up to the number `lastChange`.
   */
  reconcile(row: Alert | undefined, lastChange: number): void {
    if (this.#lastChange > lastChange) return;
    if (!row) {
      if (!this.#actor) return;
      this.#send({ type: "resolve", reopenMs: this.timeMs + this.entry.settings.reopen_after });
    } else if (!this.#isRaised()) this.#load(row);
    else if (row.status === "acknowledged") this.#send({ type: "acknowledge" });
  }

  /** Makes the stored Alert this Rule's own, so that the Rule can resolve it. */
  takeOver(): void {
    const { stored } = this;
    if (!this.#send({ type: "takeOver" })) return;
    this.position = stored?.position;
    this.#shareWithInstances();
  }

  /** Ends the actor, and leaves the Alert in the store for another process. */
  release(): void {
    this.#send({ type: "release" });
  }

  #spawn(): AlertActor {
    // The inspector joins an actor's path with slashes.
    return this.#deps.actors.spawn(`${this.#robot.id} ${this.entry.id}`.replaceAll("/", "∕"));
  }

  /** Returns whether the chart has a transition for the event. */
  #send(event: AlertMachineEvent): boolean {
    const actor = this.#actor;
    const before = actor?.getSnapshot();
    if (!actor || before?.status !== "active" || !before.can(event)) return false;
    actor.send(event);
    if (actor.getSnapshot().status === "done") this.#actor = undefined;
    return true;
  }

  #load({ id, status, created_at, message, pos_x: x, pos_y: y }: Alert): void {
    const stored: StoredAlert = {
      id,
      isAcknowledged: status === "acknowledged",
      openedMs: Number(nanosOf(created_at)) / 1e6,
      message: message ?? undefined,
      position: x === null || y === null ? undefined : { x, y },
    };
    if (isDeepStrictEqual(stored, this.stored)) return;
    this.#actor ??= this.#spawn();
    this.#send({ type: "load", stored });
  }

  #isRaised(): boolean {
    return this.#actor?.getSnapshot().hasTag("raised") ?? false;
  }

  #isCauseSeen(): boolean {
    return [...this.#instances].some((instance) => instance.isOpen);
  }

  #shareWithInstances(): void {
    this.#isShared = true;
    for (const instance of this.#instances) instance.isOpen = true;
  }

  #robotPosition(): Position | undefined {
    const { latest } = this.#robot;
    return latest && { x: latest.x, y: latest.y };
  }

  #queueOpening(timeMs: number): void {
    const { id: type, settings } = this.entry;
    const message = this.#actor?.getSnapshot().context.message;
    this.#lastChange = this.#deps.writer.queue({
      action: "open",
      robot: this.#robot.id,
      type,
      time: nanosOfMs(timeMs),
      position: this.position,
      severity: settings.severity,
      message: message?.slice(0, MESSAGE_LENGTH_MAX).replaceAll("\0", "").toWellFormed(),
    });
  }
}
