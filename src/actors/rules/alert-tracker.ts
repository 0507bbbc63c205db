/** Turns what a Rule says at each reading into the few events that change its Alert's actor. */
import { isDeepStrictEqual } from "node:util";
import type { RuleEntry } from "../../config/rule-engine.js";
import { stringifyJson } from "../../formats/json/json.js";
import { stepsOf, valueAt } from "../../formats/payload-value.js";
import type { AlertMachineEvent, StoredAlert } from "../../machines/alert.js";
import type { Rule, RuleAlert, RuleObserver } from "../../plugins/api/rule.js";
import { type Alert, isOfType, nanosOf, partType } from "../../record/alert.js";
import type { Health } from "../../record/health.js";
import type { Reading } from "../../record/reading.js";
import { type DcRecord, nanosOfMs, topicTest } from "../../record/record.js";
import type { Opening, Position } from "../../storage/alerts/types.js";
import { messageOf } from "../../support/errors.js";
import type { ActivityLog } from "./activity.js";
import type { AlertActor, AlertActors } from "./alert-actors.js";
import type { AlertWriter } from "./alert-writer.js";
import { Gate, type GateDeps, withNamespace } from "./gate.js";
import type { Now } from "./lag.js";

const MESSAGE_LENGTH_MAX = 1000;

/** What all robots share. */
export interface RobotDeps extends GateDeps {
  readonly writer: AlertWriter;
  readonly actors: AlertActors;
  readonly activity: ActivityLog;
  /** As of the last `readClocks`, which is called for each batch. */
  readonly now: Now;
  readClocks(): Now;
  /** Whether a recording or the ROS graph has such a topic for the robot. */
  hasTopic(robot: string, patterns: readonly string[]): boolean;
  /** Set where recordings of earlier runs may be of other robots under the same name. */
  readonly keepsRecordingsApart: boolean;
}

interface LinkReport {
  readonly health: Health;
  readonly downMs: number;
}

/** What an AlertTracker knows of its robot. */
export interface TrackedRobot {
  readonly id: string;
  /** The latest reading with a pose. */
  readonly latest: Reading | undefined;
  /** The ids of the Rules that the robot runs itself. */
  readonly ownRules: readonly string[] | undefined;
  /** What the store needs to know of the input that has caused a transition. */
  circumstances(
    tracker: AlertTracker,
    timeMs: number,
  ): Pick<Opening, "timing" | "recording" | "isFirstRead">;
  takeOverIfReached(tracker: AlertTracker, timeMs: number): void;
}

/** What a Rule can be given, by the call that gives it. */
interface RuleInputs {
  read: Reading;
  lost: Reading;
  not_finite: Reading;
  receive: DcRecord;
  silence: number;
  tick: number;
  link: LinkReport;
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

  part(name: string): RuleAlert {
    return this.tracker.partAlert(String(name));
  }

  /** A Rule that throws stops no other. */
  evaluate<Call extends keyof RuleInputs>(
    timeMs: number,
    call: Call,
    input: RuleInputs[Call],
  ): void {
    const { tracker } = this;
    tracker.timeMs = timeMs;
    // A closed gate resets the Rule, unless the Rule is needed to resolve an open Alert.
    if (tracker.gate?.isOpen === false && !this.isOpen && !tracker.hasParts) {
      this.#rule = undefined;
      return;
    }
    tracker.input = input;
    try {
      this.#rule ??= tracker.createRule();
      this.#call(this.#rule, call, input);
    } catch (error) {
      tracker.countFault(error);
    }
    tracker.input = undefined;
    tracker.afterEvaluation();
  }

  #call(rule: Rule, call: keyof RuleInputs, input: RuleInputs[keyof RuleInputs]): void {
    if (call === "read") rule.read?.(input as Reading, this);
    else if (call === "receive") rule.receive?.(input as DcRecord, this);
    else if (call === "silence") rule.silence?.(input as number, this);
    else if (call === "tick") rule.tick?.(input as number, this);
    else if (call !== "link") rule.unusable?.(input as Reading, this, call);
    else
      rule.link?.(
        (input as LinkReport).downMs,
        (input as LinkReport).health.interval_s * 1000,
        this,
      );
  }
}

/** Drivers choose the names of parts, so a robot's unresolved ones are bounded for each Rule. */
const PARTS_MAX = 256;
const PART_NAME_LENGTH_MAX = 200;

/** Each return of a cause doubles the time that it must stay away, up to this. */
const SETTLE_MS_MAX = 300_000;

/** A cause that has ended, and must stay away for a while before its Alert resolves. */
interface Settling {
  readonly timeMs: number;
  readonly position: Position | undefined;
}

/** An unresolved Alert, as the store has it. */
export interface UnresolvedAlert extends Alert {
  readonly recording?: string | undefined;
}

/**
 * Connects one Rule's instances for one robot to their Alert's actor. The actor holds the Alert's
 * state, and exists only while there is an Alert. A Rule's transition that the actor takes is
 * queued for the store. Each part's Alert has a tracker of its own, below that of its Rule.
 */
export class AlertTracker {
  readonly entry: RuleEntry;
  /** The type of its Alerts. */
  readonly type: string;
  readonly gate: Gate | undefined;
  readonly listensTo: (topic: string) => boolean;
  /** The only instance of a Rule that is about the whole robot, not about one odometry topic. */
  readonly robotInstance: RuleInstance | undefined;
  /** Which of these methods the Rule has. */
  readonly methods = { read: false, silence: false, tick: false, link: false };
  /** A Rule that detects silence uses the readings' arrival times, not their own times. */
  readonly isByArrival: boolean = false;
  /** The input that the Rule is evaluating, and its time. */
  input: unknown;
  timeMs = 0;
  /** Where the robot was when its latest Alert opened. */
  position: Position | undefined;
  readonly #robot: TrackedRobot;
  readonly #deps: RobotDeps;
  readonly #instances = new Set<RuleInstance>();
  readonly #observer: RuleObserver | undefined;
  #observes: ((topic: string) => boolean) | undefined;
  /** By type: the parts that have an Alert. */
  #parts: Map<string, AlertTracker> | undefined;
  #actor: AlertActor | undefined;
  /** No current instance opened the Alert, so each one, a new one too, must see the cause end. */
  #isShared = false;
  /** The AlertWriter's number for the latest transition. */
  #lastChange = 0;
  /** The recording that opened the Alert. */
  #recording: string | undefined;
  #settling: Settling | undefined;
  #settleMs: number;
  #recoveredMs = Number.NaN;

  constructor(
    entry: RuleEntry,
    robot: TrackedRobot,
    deps: RobotDeps,
    part?: { type: string; gate: Gate | undefined },
  ) {
    this.entry = entry;
    this.type = part?.type ?? entry.id;
    this.#robot = robot;
    this.#deps = deps;
    this.#settleMs = entry.settleMs;
    this.gate =
      part || entry.conditions.length === 0 ? part?.gate : new Gate(entry, robot.id, deps);
    this.listensTo = topicTest(withNamespace(entry.inputs, robot.id));
    if (part) {
      this.robotInstance = this.addInstance();
      return;
    }
    try {
      this.#observer = entry.definition.observer?.(entry.config, {
        hasTopic: (patterns) => deps.hasTopic(robot.id, patterns),
        runsRuleItself: () => robot.ownRules?.includes(entry.id) ?? false,
      });
      const { read, silence, receive, tick, link } = this.createRule();
      this.methods = { read: !!read, silence: !!silence, tick: !!tick, link: !!link };
      this.isByArrival = !!(silence || link);
      if (silence || receive || tick || link) this.robotInstance = this.addInstance();
    } catch (error) {
      this.countFault(error);
    }
  }

  get hasParts(): boolean {
    return (this.#parts?.size ?? 0) > 0;
  }

  /** The store's Alert that waits for `takeOver`, if there is one. */
  get stored(): StoredAlert | undefined {
    return this.#actor?.getSnapshot().context.stored;
  }

  createRule(): Rule {
    const { id, definition, config } = this.entry;
    return definition.create(config, {
      id,
      robot: this.#robot.id,
      log: this.#deps.runtime.log,
      observer: this.#observer,
    });
  }

  observe(record: DcRecord): void {
    try {
      if (!this.#observer) return;
      this.#observes ??= topicTest(this.entry.observed.map((topic) => ({ topic })));
      if (this.#observes(record.topic)) this.#observer.receive(record);
    } catch (error) {
      this.countFault(error);
    }
  }

  /** Most parts are in order, so one gets a tracker only when it opens an Alert. */
  partAlert(name: string): RuleAlert {
    const type = partType(
      this.entry.id,
      name.slice(0, PART_NAME_LENGTH_MAX).replaceAll("\0", "").toWellFormed(),
    );
    const instance = (isNeeded: boolean): RuleInstance | undefined => {
      const part = isNeeded ? this.#partOf(type) : this.#parts?.get(type);
      if (!part) return undefined;
      [part.timeMs, part.input] = [this.timeMs, this.input];
      this.#robot.takeOverIfReached(part, this.timeMs);
      return part.robotInstance;
    };
    return {
      get isOpen(): boolean {
        return instance(false)?.isOpen ?? false;
      },
      get position(): Position | undefined {
        return instance(false)?.position;
      },
      open: (message, agoMs) => instance(true)?.open(message, agoMs),
      resolve: (agoMs) => instance(false)?.resolve(agoMs),
      part: (inner) => this.partAlert(partType(name, inner)),
    };
  }

  countFault(error: unknown): void {
    const message = `the Rule "${this.entry.id}" failed: ${messageOf(error)}`;
    this.#deps.faults.fault("rule", message);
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
    if (this.#isRaised() && !this.#settling && !this.#isCauseSeen()) this.#shareWithInstances();
  }

  open(given: string | undefined, agoMs: number): void {
    const timeMs = this.timeMs - (agoMs || 0);
    this.settleIfDue(timeMs);
    if (this.#settling) {
      this.#settling = undefined;
      this.#lengthenSettling();
      return;
    }
    this.#actor ??= this.#spawn();
    if (!this.#send({ type: "open", timeMs, message: this.#messageOf(given) })) return;
    if (Math.abs(timeMs - this.#recoveredMs) < SETTLE_MS_MAX) this.#lengthenSettling();
    else this.#settleMs = this.entry.settleMs;
    this.position = this.#robotPosition();
    this.#queueOpening(timeMs);
  }

  recover(agoMs: number): void {
    if (this.#isCauseSeen() || !this.#isRaised()) return;
    this.#isShared = false;
    this.#settling = { timeMs: this.timeMs - (agoMs || 0), position: this.#robotPosition() };
    this.settleIfDue(this.timeMs);
  }

  /** Resolves the Alerts whose causes have stayed away for long enough, with the time of their end. */
  settleIfDue(nowMs: number): void {
    const settling = this.#settling;
    if (settling && Math.abs(nowMs - settling.timeMs) >= this.#settleMs)
      this.#queueRecovery(settling);
    if (this.#parts) for (const part of this.#parts.values()) part.settleIfDue(nowMs);
  }

  isSettling(type: string): boolean {
    const tracker = type === this.type ? this : this.#parts?.get(type);
    return tracker !== undefined && tracker.#settling !== undefined;
  }

  /** Called for every reading, so it sends no event before the time has come. */
  afterEvaluation(): void {
    const { timeMs } = this;
    if (this.#parts) {
      for (const [type, part] of this.#parts) {
        [part.timeMs, part.input] = [timeMs, undefined];
        part.afterEvaluation();
        // A part is kept for a while after its Alert, in case its cause returns.
        const isKept = part.#actor || Math.abs(timeMs - part.#recoveredMs) < SETTLE_MS_MAX;
        if (!isKept) this.#parts.delete(type);
      }
    }
    if (!this.#actor) return;
    if (this.#settling) this.settleIfDue(timeMs);
    const reopenMs = this.#actor?.getSnapshot().context.reopenMs;
    if (reopenMs === undefined || this.#settling || this.gate?.isOpen === false) return;
    if (timeMs >= reopenMs && this.#send({ type: "reopen", timeMs })) this.#queueOpening(timeMs);
  }

  /**
   * Sends the actors what operators and other processes have done. `rows` were the robot's unresolved
   * Alerts when the store had every transition up to the number `lastChange`.
   */
  reconcile(rows: readonly UnresolvedAlert[], lastChange: number): void {
    if (this.type === this.entry.id) {
      for (const { alert_type: type } of rows) {
        if (type !== this.type && isOfType(type, this.type)) this.#partOf(type);
      }
      for (const part of this.#parts?.values() ?? []) part.reconcile(rows, lastChange);
    }
    if (this.#lastChange > lastChange) return;
    const row = rows.find(({ alert_type }) => alert_type === this.type);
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
    this.#recording = undefined;
    this.#shareWithInstances();
  }

  /** Ends the actor, and leaves the Alert in the store for another process. */
  release(): void {
    this.settleIfDue(Number.POSITIVE_INFINITY);
    this.#send({ type: "release" });
    for (const part of this.#parts?.values() ?? []) part.release();
  }

  #partOf(type: string): AlertTracker | undefined {
    this.#parts ??= new Map();
    const known = this.#parts.get(type);
    if (known) return known;
    if (this.#parts.size >= PARTS_MAX) {
      this.countFault(
        new Error(`${this.#robot.id} has Alerts for ${PARTS_MAX} parts, and gets no more`),
      );
      return undefined;
    }
    const part = new AlertTracker(this.entry, this.#robot, this.#deps, { type, gate: this.gate });
    this.#parts.set(type, part);
    return part;
  }

  #messageOf(given: string | undefined): string | undefined {
    const { template } = this.entry;
    const message = given === undefined ? undefined : String(given);
    if (template === undefined) return message;
    const { id: robot, latest } = this.#robot;
    const part = this.type.slice(this.entry.id.length + 1);
    const { data } = (this.input ?? {}) as { data?: unknown };
    const { x, y, z, yaw, speed } = latest ?? {};
    return fillTemplate(template, { robot, message, part }, data, { x, y, z, yaw, speed });
  }

  #lengthenSettling(): void {
    this.#settleMs = Math.max(this.entry.settleMs, Math.min(2 * this.#settleMs, SETTLE_MS_MAX));
  }

  #queueRecovery({ timeMs, position }: Settling): void {
    const openedMs = this.#actor?.getSnapshot().context.openedMs ?? 0;
    this.#settling = undefined;
    if (!this.#send({ type: "recover", timeMs })) return;
    this.#recoveredMs = timeMs;
    this.#lastChange = this.#deps.writer.queue({
      action: "recover",
      robot: this.#robot.id,
      type: this.type,
      time: nanosOfMs(timeMs),
      position,
      clockWentBack: timeMs <= openedMs,
      timing: this.#robot.circumstances(this, timeMs).timing,
      recording: this.#recording,
    });
  }

  #spawn(): AlertActor {
    // The inspector joins an actor's path with slashes.
    return this.#deps.actors.spawn(`${this.#robot.id} ${this.type}`.replaceAll("/", "∕"));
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

  #load({ id, status, created_at, message, pos_x: x, pos_y: y, recording }: UnresolvedAlert): void {
    const stored: StoredAlert = {
      id,
      isAcknowledged: status === "acknowledged",
      openedMs: Number(nanosOf(created_at)) / 1e6,
      message: message ?? undefined,
      position: x === null || y === null ? undefined : { x, y },
      recording,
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
    const {
      type,
      entry: { settings },
    } = this;
    const circumstances = this.#robot.circumstances(this, timeMs);
    this.#recording = circumstances.recording;
    const message = this.#actor?.getSnapshot().context.message;
    this.#lastChange = this.#deps.writer.queue({
      ...circumstances,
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

const PLACEHOLDER = /\{\{\s*([\w./]+)\s*\}\}|\{([\w./]+)\}/g;

function textOf(value: unknown): string {
  if (typeof value === "number")
    return String(Number.isInteger(value) ? value : Number(value.toPrecision(6)));
  return typeof value === "object" ? stringifyJson(value) : String(value);
}

/** Fills each `{name}` from the first of the values that has it. One that none has stays as it is. */
function fillTemplate(template: string, ...values: unknown[]): string {
  return template.replace(PLACEHOLDER, (whole, double?: string, single?: string) => {
    const path = stepsOf(double ?? single ?? "");
    const found = values.map((value) => valueAt(value, path)).find((value) => value !== undefined);
    return found === undefined ? whole : textOf(found);
  });
}
