import type { RuleEntry } from "../../config/rule.js";
import type { Reading } from "../../record/reading.js";
import type { DcRecord } from "../../record/record.js";
import type { RoutedChannel } from "../../record/routed.js";
import { millisOf } from "../../record/time.js";
import type { Clock } from "../../support/clock.js";
import { Alarm, type Subject, type Voice } from "./alert-tracker.js";
import type { RobotSite } from "./deps.js";
import { hasPose } from "./odometry.js";
import type { Timeline } from "./timeline.js";
import { Tracks } from "./tracks.js";

/** A live reading whose time is this near the clock's is of the present. */
const FRESH_MS = 5000;

/** No two sound clocks are this far apart. */
const SKEW_MS_MAX = 60_000;

/** One robot, and its instances of the Rules. */
export class Robot implements Subject {
  readonly id: string;
  readonly alarms: readonly Alarm[];
  readonly isGated: boolean;
  latest: Reading | undefined;
  timeline: Timeline | undefined;
  readonly #soles: readonly Voice[];
  readonly #tracks: Tracks;
  readonly #clock: Clock;
  #heardMs = 0;

  constructor(id: string, rules: readonly RuleEntry[], site: RobotSite) {
    this.id = id;
    this.#clock = site.runtime.clock;
    const enabled = rules.filter(({ settings }) => settings.enabled);
    this.alarms = enabled.map((entry) => new Alarm(entry, this, site));
    this.isGated = this.alarms.some(({ gate }) => gate);
    this.#soles = this.alarms.flatMap(({ sole }) => sole ?? []);
    this.#tracks = new Tracks(this.alarms.filter(({ sole }) => !sole));
  }

  /** Its silence counts from now. */
  expectIn(timeline: Timeline): void {
    if (this.timeline !== timeline) {
      this.timeline?.robots.delete(this);
      timeline.robots.add(this);
      this.timeline = timeline;
    }
    this.#heardMs = timeline.elapsedMs;
  }

  judgeSilence(): void {
    const { elapsedMs, wallMs } = this.timeline as Timeline;
    for (const voice of this.#soles) {
      if (!voice.alarm.isByArrival) continue;
      voice.tell(wallMs, undefined, undefined, elapsedMs - this.#heardMs);
    }
  }

  /** For a robot that `isGated`, this comes before `read`. */
  async askGates(reading: Reading): Promise<void> {
    for (const { gate, entry } of this.alarms) {
      if (entry.inputs.length === 0) await gate?.ask(reading, reading.timeMs);
    }
  }

  read(reading: Reading, timeline: Timeline, channel?: RoutedChannel): void {
    const { timeMs } = reading;
    // So a recording's Alerts do not depend on where its batches end.
    if (timeline.kind === "recorded" && this.timeline === timeline) this.judgeSilence();
    this.expectIn(timeline);
    for (const alarm of this.alarms) {
      if (alarm.storedMs !== Infinity && this.#isPast(alarm, timeMs, timeline)) alarm.inherit();
    }
    const isUsable = hasPose(reading);
    if (isUsable) {
      const track = this.#tracks.follow(reading, channel, timeline.kind === "recorded");
      this.latest = reading;
      for (const voice of track.voices) voice.tell(timeMs, reading);
    }
    for (const voice of this.#soles) {
      if (voice.alarm.isByArrival) voice.tell(timeline.wallMs || timeMs, reading);
      else if (isUsable) voice.tell(timeMs, reading);
    }
  }

  /** Takes a Record that a Rule or a Condition may listen to. */
  async receive(record: DcRecord, timeline: Timeline): Promise<void> {
    const timeMs = Number(record.time) / 1e6;
    for (const alarm of this.alarms) {
      await alarm.gate?.receive(record);
      // No reading may come to ask the gate, as when a robot docks and falls silent.
      if (alarm.isByArrival && this.latest) await alarm.gate?.ask(this.latest, timeMs);
      if (!alarm.listensTo(record.topic)) continue;
      if (alarm.storedMs !== Infinity && this.#isPast(alarm, timeMs, timeline)) alarm.inherit();
      try {
        await alarm.gate?.ask(record.data, timeMs);
      } catch (error) {
        alarm.failed(error);
      }
      alarm.sole?.tell(timeMs, undefined, record);
    }
  }

  /** Whether this comes after the stored Alert's opening, and is not history being read again. */
  #isPast({ storedMs, isByArrival }: Alarm, timeMs: number, timeline: Timeline): boolean {
    if (timeMs >= storedMs) return true;
    const { kind, sinceMs } = timeline;
    if (isByArrival && (kind === "live" || sinceMs >= storedMs)) return true;
    const nowMs = millisOf(this.#clock.wallNs());
    if (kind === "live") return Math.abs(timeMs - nowMs) < FRESH_MS;
    // A clock that was ahead has dated the Alert, and has since been set right.
    return storedMs > nowMs + SKEW_MS_MAX && Math.abs(timeMs - nowMs) < SKEW_MS_MAX / 2;
  }
}
