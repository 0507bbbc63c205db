import type { RuleEntry } from "../../config/rule.js";
import type { Reading } from "../../record/reading.js";
import type { DcRecord } from "../../record/record.js";
import type { RoutedChannel } from "../../record/routed.js";
import { Alarm, type Subject, type Voice } from "./alarm.js";
import { hasPose } from "./odometry.js";
import type { RobotSite } from "./site.js";
import type { Timeline } from "./timeline.js";
import { Trail } from "./trail.js";

/** A topic that has been silent this long, while another of the robot's was not, is forgotten. */
const TRACK_IDLE_MS = 60_000;
const TRACKS_MAX = 16;

/** A file that starts this soon after another's last reading is the next part of one recording. */
const SPLIT_MS_MAX = 5000;

/** A live reading whose time is this near the clock's is of the present. */
const FRESH_MS = 5000;

/** One stream of a robot's odometry. Two of them never agree, so each is judged alone. */
interface Track {
  /** Undefined for the readings that a Source hands over. */
  channel: RoutedChannel | undefined;
  timeMs: number;
  readonly voices: readonly Voice[];
}

/** One robot, and its instances of the Rules. */
export class Robot implements Subject {
  readonly id: string;
  readonly alarms: readonly Alarm[];
  readonly isGated: boolean;
  readonly trail: Trail = new Trail();
  latest: Reading | undefined;
  /** The latest reading of its first topic, which the trail is of. */
  shown: Reading | undefined;
  timeline: Timeline | undefined;
  readonly #soles: readonly Voice[];
  #tracks: Track[] = [];
  #heardMs = 0;

  constructor(id: string, rules: readonly RuleEntry[], site: RobotSite) {
    this.id = id;
    const enabled = rules.filter(({ settings }) => settings.enabled);
    this.alarms = enabled.map((entry) => new Alarm(entry, this, site));
    this.isGated = this.alarms.some(({ gate }) => gate);
    this.#soles = this.alarms.flatMap(({ sole }) => sole ?? []);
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
      if (alarm.storedMs !== Infinity && isPast(alarm, timeMs, timeline)) alarm.inherit();
    }
    const isUsable = hasPose(reading);
    if (isUsable) {
      const track = this.#trackOf(channel, timeMs, timeline);
      this.latest = reading;
      for (const voice of track.voices) voice.tell(timeMs, reading);
      if (track === this.#tracks[0]) {
        this.shown = reading;
        this.trail.add(reading);
      }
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
      if (!alarm.listensTo(record.topic)) continue;
      if (alarm.storedMs !== Infinity && isPast(alarm, timeMs, timeline)) alarm.inherit();
      try {
        await alarm.gate?.ask(record.data, timeMs);
      } catch (error) {
        alarm.failed(error);
      }
      alarm.sole?.tell(timeMs, undefined, record);
    }
  }

  #trackOf(channel: RoutedChannel | undefined, timeMs: number, timeline: Timeline): Track {
    const first = this.#tracks[0];
    if (first && first.channel === channel && this.#tracks.length === 1) {
      first.timeMs = timeMs;
      return first;
    }
    const alike = this.#tracks.filter(
      (track) =>
        track.channel?.topic === channel?.topic && track.channel?.origin === channel?.origin,
    );
    const isNextPart = (track: Track): boolean =>
      timeline.kind !== "recorded" || Math.abs(timeMs - track.timeMs) <= SPLIT_MS_MAX;
    const track =
      alike.find((one) => one.channel?.idPrefix === channel?.idPrefix) ??
      alike.find(isNextPart) ??
      this.#newTrack();
    track.channel = channel;
    track.timeMs = timeMs;
    const isIdle = (other: Track): boolean =>
      timeMs - other.timeMs > TRACK_IDLE_MS ||
      (other !== track && this.#tracks.length > TRACKS_MAX);
    const idle = this.#tracks.find(isIdle);
    if (idle) this.#forget(idle);
    return track;
  }

  #newTrack(): Track {
    const voices = this.alarms.filter(({ sole }) => !sole).map((alarm) => alarm.join());
    const track: Track = { channel: undefined, timeMs: 0, voices };
    this.#tracks.push(track);
    return track;
  }

  #forget(track: Track): void {
    this.#tracks = this.#tracks.filter((other) => other !== track);
    for (const voice of track.voices) voice.alarm.leave(voice);
  }
}

/** Whether this comes after the stored Alert's opening, and is not history being read again. */
function isPast({ storedMs, isByArrival }: Alarm, timeMs: number, timeline: Timeline): boolean {
  if (timeMs >= storedMs) return true;
  if (timeline.kind !== "live") return isByArrival && timeline.sinceMs >= storedMs;
  return isByArrival || Math.abs(timeMs - timeline.wallMs) < FRESH_MS;
}
