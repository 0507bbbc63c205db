import type { Reading } from "../../record/reading.js";
import type { RoutedChannel } from "../../record/routed.js";
import type { AlertTracker, RuleInstance } from "./alert-tracker.js";
import { hasPose } from "./channels.js";

/** A variance of this many m² says that the position is not known. */
const LOST_VARIANCE = 1000;

/** A filter's variance can grow that far by itself, but not by this factor in one step. */
const LOST_GROWTH = 100;

/**
 * Odometry that has lost track says so with a null quaternion or a huge covariance. Some drivers
 * always send one of these, so it counts only as a change, or with a position of zero.
 */
export function unusableCause(track: Track, reading: Reading): "not_finite" | "lost" | undefined {
  const { variance = 0, hasNullOrientation = false } = reading;
  const { usable } = track;
  if (hasNullOrientation || variance >= LOST_VARIANCE) {
    const isChange =
      usable !== undefined &&
      ((hasNullOrientation && !usable.hasNullOrientation) ||
        (variance >= LOST_VARIANCE && variance > LOST_GROWTH * (usable.variance ?? 0)));
    const isUnset = !(reading.x || reading.y || reading.z) && !(usable && variance < LOST_VARIANCE);
    if (isChange || isUnset) return "lost";
  }
  if (!hasPose(reading)) return "not_finite";
  track.usable = reading;
  return undefined;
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
  /** The last reading that had a pose. */
  usable?: Reading;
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
