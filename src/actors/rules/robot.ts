import type { RuleEntry } from "../../config/rule-engine.js";
import { ALERTS_TOPIC, isOfType } from "../../record/alert.js";
import { HEALTH_TOPIC, type Health } from "../../record/health.js";
import type { Reading } from "../../record/reading.js";
import { type DcRecord, millisOf } from "../../record/record.js";
import type { RoutedChannel } from "../../record/routed.js";
import type { Opening } from "../../storage/alerts/types.js";
import { Odometer } from "./activity.js";
import {
  AlertTracker,
  type RobotDeps,
  type RuleInstance,
  type TrackedRobot,
} from "./alert-tracker.js";
import { FRESH_MS, Lag } from "./lag.js";
import { OdometryStreams, unusableCause } from "./odometry-streams.js";
import type { Timeline } from "./timeline.js";

/** Two correct clocks are never this far apart. */
const SKEW_MS_MAX = 60_000;

/** A computer without a battery for its clock starts in 1970. No set clock is before 2001. */
const UNSET_CLOCK_MS = 1e12;

/** The least time between two calls of a Rule's timer. */
const TICK_MS = 200;

/** A backlog or a partition's lag that is older than this may still hold an Alert's end. */
const BEHIND_MS = 10_000;

/** A sender's batch can be this late, and as much later as its batches are long, up to a limit. */
const BATCH_DELAY_MS = 2000;
const BATCH_MS_MAX = 30_000;

/** What a server knows of a robot's link. */
export interface LinkState {
  readonly health: Health;
  readonly sinceReportMs: number;
  /** 0 while it is up. */
  readonly downMs: number;
  /** An operator has cut the robot off, so nobody needs to be told that its link is down. */
  readonly isRevoked: boolean;
}

/** How a Source brings its Records. */
export interface Delivery {
  /** The Source cannot wait, and so never repeats a Record. */
  readonly live: boolean;
  /** The Source gets its Records in another program's batches. */
  readonly isRelayed: boolean;
}

/** One robot, and its instances of the Rules. */
export class Robot implements TrackedRobot {
  readonly id: string;
  readonly trackers: readonly AlertTracker[];
  readonly isGated: boolean;
  latest: Reading | undefined;
  timeline: Timeline | undefined;
  /** Whether its readings are missed when they stay away. */
  isExpected = false;
  hasReported = false;
  link: LinkState | undefined;
  readonly #robotInstances: readonly RuleInstance[];
  readonly #timed: readonly RuleInstance[];
  readonly #tracks: OdometryStreams;
  readonly #deps: RobotDeps;
  readonly #lag = new Lag();
  readonly #odometer: Odometer;
  #delivery: Delivery | undefined;
  /** The engine that has sent its last reading, on a server. */
  #sender: RoutedChannel["sender"];
  /** On the timeline: when its last reading came, and its last Record of any kind. */
  #lastSeenMs = 0;
  #lastHeardMs = 0;
  /** By the robot's clock: the time of that Record, and of the timer's last call. */
  #recordMs = Number.NaN;
  #tickedMs = Number.NaN;
  /** How much of a pause is explained by the way in which its Records travel. */
  #allowedMs = 0;
  #burst = { startMs: 0, arrivedMs: Number.NEGATIVE_INFINITY, spanMs: 0, spanBeforeMs: 0 };

  constructor(id: string, rules: readonly RuleEntry[], deps: RobotDeps) {
    this.id = id;
    this.#deps = deps;
    this.#odometer = new Odometer(id, deps.activity);
    const enabled = rules.filter(({ settings }) => settings.enabled);
    this.trackers = enabled.map((entry) => new AlertTracker(entry, this, deps));
    this.isGated = this.trackers.some(({ gate }) => gate);
    this.#robotInstances = this.trackers.flatMap(({ robotInstance }) => robotInstance ?? []);
    this.#timed = this.#robotInstances.filter(({ tracker }) => tracker.methods.tick);
    this.#tracks = new OdometryStreams(this.trackers.filter(({ robotInstance }) => !robotInstance));
  }

  /** A robot's first readings can come before `link` is set, but never before its first health. */
  get ownRules(): readonly string[] | undefined {
    return this.#sender?.rules ?? this.link?.health.rules;
  }

  /** Puts the robot on the timeline, and counts its silence from now. */
  expectIn(timeline: Timeline): void {
    this.#join(timeline);
    this.isExpected = true;
    this.#lastSeenMs = timeline.elapsedMs;
  }

  /** Until its first Record, so much of its silence does not count. */
  allowSilence(ms: number): void {
    if (!this.hasReported) this.#allowedMs = ms;
  }

  /** Lets time pass for the Rules: their silence, their timers, and the recoveries that wait. */
  evaluateTime(): void {
    const { elapsedMs, wallMs, kind } = this.timeline as Timeline;
    if (this.isExpected) this.#evaluateSilence();
    const sinceRecordMs = elapsedMs - this.#lastHeardMs;
    const isOwnTime = this.hasReported && kind !== "recorded";
    this.#tick(isOwnTime ? this.#recordMs + this.#unexplained(sinceRecordMs) : wallMs);
    for (const tracker of this.trackers) {
      tracker.settleIfDue(
        isOwnTime && !tracker.isByArrival ? this.#recordMs + sinceRecordMs : wallMs,
      );
    }
  }

  evaluateLink(link: LinkState, wallMs: number): void {
    this.link = link;
    for (const instance of this.#robotInstances) {
      if (!instance.tracker.methods.link) continue;
      if (instance.tracker.stored) instance.tracker.takeOver();
      instance.evaluate(wallMs, "link", link.isRevoked ? { ...link, downMs: 0 } : link);
    }
  }

  /** Must be called before `read` if the robot `isGated`. */
  async askGates(reading: Reading): Promise<void> {
    for (const { gate, entry } of this.trackers) {
      if (entry.inputs.length === 0) await gate?.ask(reading, reading.timeMs);
    }
  }

  read(reading: Reading, timeline: Timeline, delivery: Delivery, channel?: RoutedChannel): void {
    const { timeMs } = reading;
    const isRecorded = timeline.kind === "recorded";
    // Silence is checked at each reading, so that a recording's Alerts do not depend on batch
    // sizes.
    if (isRecorded && this.timeline === timeline && this.isExpected) this.#evaluateSilence();
    this.expectIn(timeline);
    this.#sender = channel?.origin === this.id ? channel.sender : undefined;
    this.#hear(timeMs, timeline, delivery);
    for (const tracker of this.trackers) this.takeOverIfReached(tracker, timeMs);
    const track = this.#tracks.follow(reading, channel, isRecorded);
    const cause = unusableCause(track, reading);
    if (!cause) {
      this.latest = reading;
      this.#odometer.read(reading, track, timeline.recording);
    }
    for (const instance of track.instances) instance.evaluate(timeMs, cause ?? "read", reading);
    for (const instance of this.#robotInstances) {
      if (!instance.tracker.methods.read) continue;
      if (instance.tracker.isByArrival)
        instance.evaluate(timeline.wallMs || timeMs, "read", reading);
      else if (!cause) instance.evaluate(timeMs, "read", reading);
    }
  }

  /** Takes a Record that a Rule's observer may want, such as a command. */
  observe(record: DcRecord): void {
    for (const tracker of this.trackers) tracker.observe(record);
  }

  /** Takes a Record that a Rule or a Condition may listen to. */
  async receive(record: DcRecord, timeline: Timeline, delivery: Delivery): Promise<void> {
    const timeMs = Number(record.time) / 1e6;
    // The engine makes these itself, so they say nothing of the robot's time.
    const isOwn = record.topic === ALERTS_TOPIC || record.topic === HEALTH_TOPIC;
    if (!this.timeline || !(this.isExpected || isOwn)) this.#join(timeline);
    if (!isOwn) this.#hear(timeMs, this.timeline as Timeline, delivery);
    for (const tracker of this.trackers) {
      const { gate } = tracker;
      if (gate) await gate.receive(record);
      // The gate is asked here too, because a robot that docks may send no more readings.
      if (gate && tracker.isByArrival && this.latest) await gate.ask(this.latest, timeMs);
      if (!tracker.listensTo(record.topic)) continue;
      this.#deps.faults.noteInput(tracker.entry.id);
      this.takeOverIfReached(tracker, timeMs);
      try {
        if (gate) await gate.ask(record.data, timeMs);
      } catch (error) {
        tracker.countFault(error);
      }
      tracker.robotInstance?.evaluate(timeMs, "receive", record);
    }
  }

  /** Whether input is known to be on its way that is newer than what the Rules have seen. */
  isBehind(): boolean {
    const now = this.#deps.readClocks();
    const { timeline, link } = this;
    if (timeline?.kind === "partitioned" && now.wallMs - timeline.wallMs > BEHIND_MS) return true;
    if (link?.downMs === 0 && link.health.backlog.age_s * 1000 > BEHIND_MS && !this.#lag.isFresh)
      return true;
    return this.#lag.isDraining(now);
  }

  isSettling(type: string): boolean {
    return this.trackers.some(
      (tracker) => isOfType(type, tracker.type) && tracker.isSettling(type),
    );
  }

  circumstances(
    tracker: AlertTracker,
    timeMs: number,
  ): Pick<Opening, "timing" | "recording" | "isFirstRead"> {
    const { kind, recording } = this.timeline ?? {};
    if (tracker.methods.link) return { timing: "current" };
    if (kind === "recorded") return { recording };
    const isOld = this.#deps.readClocks().wallMs - timeMs > FRESH_MS;
    // Times since a boot come again at each boot. A robot's own Alerts tell its boots apart.
    const isUptime = timeMs < UNSET_CLOCK_MS && !this.ownRules;
    const isFirstRead = kind === "live" && (this.#delivery?.live || isUptime);
    return { timing: isOld && this.isBehind() ? "behind" : "current", isFirstRead };
  }

  /** Takes a stored Alert over once the input comes after its opening, and is not history being read again. */
  takeOverIfReached(tracker: AlertTracker, timeMs: number): void {
    const { stored } = tracker;
    if (stored && this.timeline && this.#hasReached(stored, tracker, timeMs, this.timeline))
      tracker.takeOver();
  }

  #hasReached(
    { openedMs, recording }: NonNullable<AlertTracker["stored"]>,
    tracker: AlertTracker,
    timeMs: number,
    timeline: Timeline,
  ): boolean {
    const { kind, sinceMs } = timeline;
    // Only a later file of the same robot can show the end of another recording's Alert.
    const isOfOther =
      kind === "recorded" && recording !== undefined && recording !== timeline.recording;
    if (isOfOther && (this.#deps.keepsRecordingsApart || timeline.startMs < openedMs)) return false;
    if (timeMs >= openedMs) return true;
    if (tracker.isByArrival && (kind === "live" || sinceMs >= openedMs)) return true;
    const nowMs = millisOf(this.#deps.runtime.clock.wallNs());
    if (kind === "live") return timeMs < UNSET_CLOCK_MS || Math.abs(timeMs - nowMs) < FRESH_MS;
    // The Alert was dated by a clock that was ahead, and that has since been corrected.
    return openedMs > nowMs + SKEW_MS_MAX && Math.abs(timeMs - nowMs) < SKEW_MS_MAX / 2;
  }

  #join(timeline: Timeline): void {
    if (this.timeline === timeline) return;
    this.timeline?.robots.delete(this);
    timeline.robots.add(this);
    this.timeline = timeline;
  }

  #hear(timeMs: number, { elapsedMs }: Timeline, delivery: Delivery): void {
    this.hasReported = true;
    this.#delivery = delivery;
    this.#recordMs = timeMs;
    this.#lastHeardMs = elapsedMs;
    this.#lag.note(timeMs, this.#deps.now);
    this.#allowedMs = delivery.isRelayed ? BATCH_DELAY_MS + this.#batchMs(timeMs, elapsedMs) : 0;
    this.#tick(timeMs);
  }

  /** How much more of the robot's time has lately come at once than has passed here. */
  #batchMs(timeMs: number, elapsedMs: number): number {
    if (elapsedMs - this.#burst.arrivedMs > 1000) {
      this.#burst = {
        startMs: timeMs,
        arrivedMs: elapsedMs,
        spanMs: 0,
        spanBeforeMs: this.#burst.spanMs,
      };
    }
    const burst = this.#burst;
    burst.spanMs = Math.max(burst.spanMs, timeMs - burst.startMs - (elapsedMs - burst.arrivedMs));
    return Math.min(Math.max(burst.spanMs, burst.spanBeforeMs), BATCH_MS_MAX);
  }

  #tick(nowMs: number): void {
    const stepMs = nowMs - this.#tickedMs;
    // A step far back is the robot's clock being set. A small one is a Record that came late.
    if (
      this.#timed.length === 0 ||
      Number.isNaN(nowMs) ||
      (stepMs < TICK_MS && stepMs > -SKEW_MS_MAX)
    )
      return;
    this.#tickedMs = nowMs;
    for (const instance of this.#timed) {
      this.takeOverIfReached(instance.tracker, nowMs);
      instance.evaluate(nowMs, "tick", nowMs);
    }
  }

  /** The part of a pause in the robot's Records that neither its link nor its batches explain. */
  #unexplained(pauseMs: number): number {
    const { link } = this;
    if (!link) return Math.max(0, pauseMs - this.#allowedMs);
    if (link.downMs > 0) return 0;
    const { backlog, interval_s } = link.health;
    return Math.max(
      0,
      pauseMs - link.sinceReportMs - 1000 * backlog.age_s - this.#allowedMs - 1000 * interval_s,
    );
  }

  #quietMs(elapsedMs: number): number {
    const { link } = this;
    const pauseMs = elapsedMs - this.#lastSeenMs;
    if (!link) return this.#unexplained(pauseMs);
    const { pose, interval_s } = link.health;
    // The robot's health says how old its odometry is, whatever waits in its backlog.
    if (link.downMs === 0)
      return pose ? Math.min(pauseMs, 1000 * pose.age_s) : this.#unexplained(pauseMs);
    if (link.isRevoked || this.trackers.some(({ methods }) => methods.link)) {
      this.#lastSeenMs = elapsedMs;
      return 0;
    }
    // Without `offline_robot`, nothing else would tell of a link that stays down.
    return link.downMs > 3000 * interval_s ? Math.min(pauseMs, link.downMs) : 0;
  }

  #evaluateSilence(): void {
    const { elapsedMs, wallMs } = this.timeline as Timeline;
    const quietMs = this.#quietMs(elapsedMs);
    for (const instance of this.#robotInstances) {
      if (instance.tracker.methods.silence) instance.evaluate(wallMs, "silence", quietMs);
    }
  }
}
