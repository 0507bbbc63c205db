import type { RuleEntry } from "../../config/rule-engine.js";
import type { Reading } from "../../record/reading.js";
import { type DcRecord, millisOf } from "../../record/record.js";
import type { RoutedChannel } from "../../record/routed.js";
import type { Clock } from "../../support/clock.js";
import {
  AlertTracker,
  type RobotDeps,
  type RuleInstance,
  type TrackedRobot,
} from "./alert-tracker.js";
import { hasPose } from "./channels.js";
import type { Timeline } from "./timeline.js";

/** A live reading whose time is this close to the engine's clock is current. */
const FRESH_MS = 5000;

/** Two correct clocks are never this far apart. */
const SKEW_MS_MAX = 60_000;

/** One robot, and its instances of the Rules. */
export class Robot implements TrackedRobot {
  readonly id: string;
  readonly trackers: readonly AlertTracker[];
  readonly isGated: boolean;
  latest: Reading | undefined;
  timeline: Timeline | undefined;
  readonly #robotInstances: readonly RuleInstance[];
  readonly #tracks: OdometryStreams;
  readonly #clock: Clock;
  #lastSeenMs = 0;

  constructor(id: string, rules: readonly RuleEntry[], deps: RobotDeps) {
    this.id = id;
    this.#clock = deps.runtime.clock;
    const enabled = rules.filter(({ settings }) => settings.enabled);
    this.trackers = enabled.map((entry) => new AlertTracker(entry, this, deps));
    this.isGated = this.trackers.some(({ gate }) => gate);
    this.#robotInstances = this.trackers.flatMap(({ robotInstance }) => robotInstance ?? []);
    this.#tracks = new OdometryStreams(this.trackers.filter(({ robotInstance }) => !robotInstance));
  }

  /** Puts the robot on the timeline, and counts its silence from now. */
  expectIn(timeline: Timeline): void {
    if (this.timeline !== timeline) {
      this.timeline?.robots.delete(this);
      timeline.robots.add(this);
      this.timeline = timeline;
    }
    this.#lastSeenMs = timeline.elapsedMs;
  }

  evaluateSilence(): void {
    const { elapsedMs, wallMs } = this.timeline as Timeline;
    for (const instance of this.#robotInstances) {
      if (!instance.tracker.isByArrival) continue;
      instance.evaluate(wallMs, undefined, undefined, elapsedMs - this.#lastSeenMs);
    }
  }

  /** Must be called before `read` if the robot `isGated`. */
  async askGates(reading: Reading): Promise<void> {
    for (const { gate, entry } of this.trackers) {
      if (entry.inputs.length === 0) await gate?.ask(reading, reading.timeMs);
    }
  }

  read(reading: Reading, timeline: Timeline, channel?: RoutedChannel): void {
    const { timeMs } = reading;
    // Silence is checked at each reading, so that a recording's Alerts do not depend on batch
    // sizes.
    if (timeline.kind === "recorded" && this.timeline === timeline) this.evaluateSilence();
    this.expectIn(timeline);
    for (const tracker of this.trackers) {
      if (this.#hasReachedStored(tracker, timeMs, timeline)) tracker.takeOver();
    }
    const isUsable = hasPose(reading);
    if (isUsable) {
      const track = this.#tracks.follow(reading, channel, timeline.kind === "recorded");
      this.latest = reading;
      for (const instance of track.instances) instance.evaluate(timeMs, reading);
    }
    for (const instance of this.#robotInstances) {
      if (instance.tracker.isByArrival) instance.evaluate(timeline.wallMs || timeMs, reading);
      else if (isUsable) instance.evaluate(timeMs, reading);
    }
  }

  /** Takes a Record that a Rule or a Condition may listen to. */
  async receive(record: DcRecord, timeline: Timeline): Promise<void> {
    const timeMs = Number(record.time) / 1e6;
    for (const tracker of this.trackers) {
      await tracker.gate?.receive(record);
      // The gate is asked here too, because a robot that docks may send no more readings.
      if (tracker.isByArrival && this.latest) await tracker.gate?.ask(this.latest, timeMs);
      if (!tracker.listensTo(record.topic)) continue;
      if (this.#hasReachedStored(tracker, timeMs, timeline)) tracker.takeOver();
      try {
        await tracker.gate?.ask(record.data, timeMs);
      } catch (error) {
        tracker.countFault(error);
      }
      tracker.robotInstance?.evaluate(timeMs, undefined, record);
    }
  }

  /**
   * Whether an input comes after the stored Alert's opening, and is not history being read again.
   */
  #hasReachedStored(tracker: AlertTracker, timeMs: number, timeline: Timeline): boolean {
    const storedMs = tracker.stored?.openedMs;
    if (storedMs === undefined) return false;
    if (timeMs >= storedMs) return true;
    const { kind, sinceMs } = timeline;
    if (tracker.isByArrival && (kind === "live" || sinceMs >= storedMs)) return true;
    const nowMs = millisOf(this.#clock.wallNs());
    if (kind === "live") return Math.abs(timeMs - nowMs) < FRESH_MS;
    // The Alert was dated by a clock that was ahead, and that has since been corrected.
    return storedMs > nowMs + SKEW_MS_MAX && Math.abs(timeMs - nowMs) < SKEW_MS_MAX / 2;
  }
}

/**
 * A track is dropped when it has been silent this long while another track of the robot reports.
 */
const IDLE_MS = 60_000;
const TRACKS_MAX = 16;

/**
 * A file continues another if it starts this soon after that file's last reading, and this near.
 */
const SPLIT_MS_MAX = 5000;
const SPLIT_M_MAX = 0.1;

interface Track {
  /** Undefined for the readings that a Source parses itself. */
  channel: RoutedChannel | undefined;
  last: Reading;
  readonly instances: readonly RuleInstance[];
}

function continues({ last }: Track, next: Reading): boolean {
  const pauseMs = next.timeMs - last.timeMs;
  const reach = SPLIT_M_MAX + (Math.max(last.speed, next.speed) * pauseMs) / 1000;
  return pauseMs <= SPLIT_MS_MAX && Math.hypot(next.x - last.x, next.y - last.y) <= reach;
}

/**
 * One robot's odometry tracks. Two tracks never agree on the pose, so each has its own Rule
 * instances.
 */
export class OdometryStreams {
  readonly #trackers: readonly AlertTracker[];
  #tracks: Track[] = [];
  /** The files' channels seen so far. Only a file's first reading can continue another file. */
  #seenChannels: WeakSet<RoutedChannel> | undefined;

  /** Each track gets an instance of these trackers' Rules. */
  constructor(trackers: readonly AlertTracker[]) {
    this.#trackers = trackers;
  }

  /** The track that the reading belongs to. */
  follow(reading: Reading, channel: RoutedChannel | undefined, isRecorded: boolean): Track {
    const only = this.#tracks.length === 1 ? this.#tracks[0] : undefined;
    const track =
      only && only.channel === channel ? only : this.#find(reading, channel, isRecorded);
    track.channel = channel;
    track.last = reading;
    if (this.#tracks.length > 1) this.#forgetIdle(track);
    return track;
  }

  #find(reading: Reading, channel: RoutedChannel | undefined, isRecorded: boolean): Track {
    // Two clones of a robot send the same topic under the same origin, from different engines.
    const alike = this.#tracks.filter(
      ({ channel: other }) =>
        other?.topic === channel?.topic &&
        other?.origin === channel?.origin &&
        other?.sender?.engine === channel?.sender?.engine,
    );
    if (!isRecorded || !channel) return alike[0] ?? this.#add(reading);
    this.#seenChannels ??= new WeakSet();
    const isFirst = !this.#seenChannels.has(channel);
    this.#seenChannels.add(channel);
    return (
      alike.find((track) => track.channel?.idPrefix === channel.idPrefix) ??
      alike.find((track) => isFirst && continues(track, reading)) ??
      this.#add(reading)
    );
  }

  #add(last: Reading): Track {
    const track = {
      channel: undefined,
      last,
      instances: this.#trackers.map((tracker) => tracker.addInstance()),
    };
    this.#tracks.push(track);
    return track;
  }

  #forgetIdle(current: Track): void {
    const isFull = this.#tracks.length > TRACKS_MAX;
    const idle = this.#tracks.find(
      (track) => track !== current && (isFull || current.last.timeMs - track.last.timeMs > IDLE_MS),
    );
    if (!idle) return;
    this.#tracks = this.#tracks.filter((track) => track !== idle);
    for (const instance of idle.instances) instance.tracker.removeInstance(instance);
  }
}
