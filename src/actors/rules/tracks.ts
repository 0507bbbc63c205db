import type { Reading } from "../../record/reading.js";
import type { RoutedChannel } from "../../record/routed.js";
import type { AlertTracker, RuleInstance } from "./alert-tracker.js";

/** A topic that has been silent this long, while another of the robot's was not, is forgotten. */
const IDLE_MS = 60_000;
const TRACKS_MAX = 16;

/** A file that starts this soon after another's last reading, and this near, is its next part. */
const SPLIT_MS_MAX = 5000;
const SPLIT_M_MAX = 0.1;

interface Track {
  /** Undefined for the readings that a Source hands over. */
  channel: RoutedChannel | undefined;
  last: Reading;
  readonly instances: readonly RuleInstance[];
}

function continues({ last }: Track, next: Reading): boolean {
  const pauseMs = next.timeMs - last.timeMs;
  const reach = SPLIT_M_MAX + (Math.max(last.speed, next.speed) * pauseMs) / 1000;
  return pauseMs <= SPLIT_MS_MAX && Math.hypot(next.x - last.x, next.y - last.y) <= reach;
}

/** The streams of one robot's odometry. Two of them never agree, so each is judged alone. */
export class OdometryStreams {
  readonly #trackers: readonly AlertTracker[];
  #tracks: Track[] = [];
  /** Only a file's first reading can continue another file. */
  #begun: WeakSet<RoutedChannel> | undefined;

  /** Each track has an instance of these Alarms' Rules. */
  constructor(trackers: readonly AlertTracker[]) {
    this.#trackers = trackers;
  }

  /** The track that the reading goes on. */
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
    const alike = this.#tracks.filter(
      (track) =>
        track.channel?.topic === channel?.topic && track.channel?.origin === channel?.origin,
    );
    if (!isRecorded || !channel) return alike[0] ?? this.#add(reading);
    this.#begun ??= new WeakSet();
    const isFirst = !this.#begun.has(channel);
    this.#begun.add(channel);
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
      instances: this.#trackers.map((tracker) => tracker.join()),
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
    for (const instance of idle.instances) instance.tracker.leave(instance);
  }
}
