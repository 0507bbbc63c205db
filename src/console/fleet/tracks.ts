import { isOdometry } from "../../actors/rules/channels.js";
import { valueAt } from "../../formats/payload-value.js";
import { frameName } from "../../plugins/measurements/transforms/pose-tracker.js";
import { ROBOT_ID_LENGTH_MAX } from "../../record/reading.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import type { Pose } from "../api.js";
import { dataOf, type Sample, sampleOf } from "../data/sample.js";
import type { StoreSampler } from "../data/store-sampler.js";
import { type Odometry, type OdometryForm, odometryOf } from "./odometry.js";
import type { OwnerOf } from "./owners.js";

/** All trails together have about this many points, so a thousand robots cost what thirty do. */
const TRAIL_POINTS_IN_ALL = 20_000;
const TRAIL_POINTS_MAX = 600;
const TRAIL_POINTS_MIN = 8;
const TRAIL_STEP_M = 0.03;

/**
 * With more robots than this on one topic, a sample of all its time would give each only a few
 * points.
 */
const CROWD = 32;

const ODOMETRY_BYTES_MAX = 4096;
const ROBOTS_MAX = 10_000;

/** A robot may have several Odometry topics, in different frames. The map follows one topic. */
const SWITCH_TOPIC_MS = 5000;

/** Stored topics are read one after the other, so only one from a later recording takes over. */
const SWITCH_STORED_TOPIC_MS = 3_600_000;

/** For an Alert's plots where no store has the readings: three minutes, a reading a second. */
const MOMENTS_MAX = 180;
const MOMENT_MS = 1000;

type Place = readonly [x: number, y: number];

export interface Track {
  /** Where the robot's odometry is found. */
  readonly topic: string;
  readonly origin: string;
  readonly form: OdometryForm;
  /** Of its poses. Empty in a form that has none. */
  readonly frame: string;
  readonly trail: Place[];
  /** Four numbers each: time, speed, x and y. */
  readonly moments: number[];
  /** How many points the trail has ever had. */
  trailCount: number;
  pose: Pose;
  timeMs: number;
  /** When the last reading arrived. For a stored reading, its own time. */
  heardMs: number;
}

export function trailPointsFor(robots: number): number {
  const share = Math.floor(TRAIL_POINTS_IN_ALL / robots);
  return Math.max(TRAIL_POINTS_MIN, Math.min(TRAIL_POINTS_MAX, share));
}

function rounded(value: number): number {
  return Math.abs(value) < 1e12 ? Math.round(value * 1000) / 1000 : value;
}

function advance(track: Track, { x, y, heading, speed }: Odometry, timeMs: number): void {
  const [lastX = x, lastY = y] = track.trail.at(-1) ?? [];
  const hasMoved = Math.hypot(x - lastX, y - lastY) >= TRAIL_STEP_M;
  const course = hasMoved ? Math.atan2(y - lastY, x - lastX) : track.pose.heading;
  const place = [rounded(x), rounded(y)] as const;
  track.pose = {
    x: place[0],
    y: place[1],
    heading: rounded(heading ?? course),
    speed: rounded(speed),
  };
  track.timeMs = timeMs;
  if (hasMoved || track.trail.length === 0) {
    track.trail.push(place);
    track.trailCount++;
  }
  if (Math.abs(timeMs - (track.moments.at(-4) ?? Number.NEGATIVE_INFINITY)) < MOMENT_MS) return;
  if (track.moments.push(timeMs, speed, x, y) > 4 * MOMENTS_MAX) track.moments.splice(0, 4);
}

/** Each robot's pose and trail, from samples of its odometry. */
export class RobotTracks {
  readonly byRobot = new Map<string, Track>();
  readonly #ownerOf: OwnerOf;
  readonly #others = new WeakSet<RoutedChannel>();

  constructor(ownerOf: OwnerOf) {
    this.#ownerOf = ownerOf;
  }

  /**
   * Returns whether the Record is odometry that names another robot than its sender. A channel
   * that carries something else is not decoded again.
   */
  onRecord(record: RoutedRecord, nowMs: number): boolean {
    const { channel } = record;
    if (this.#others.has(channel)) return false;
    const sample = sampleOf(record, ODOMETRY_BYTES_MAX);
    const robot = this.#add(sample, trailPointsFor(this.byRobot.size), nowMs);
    if (robot !== undefined) return robot !== this.#ownerOf(channel.topic, channel.origin);
    // One broken reading does not mean that the channel has no odometry.
    if (!isOdometry(channel) && !/odom/i.test(channel.topic)) this.#others.add(channel);
    return false;
  }

  /** Loads each robot's stored trail. For many robots on one topic, loads only the trails' ends. */
  async recall(store: StoreSampler, robots: number): Promise<void> {
    const lasts: Sample[] = [];
    for await (const last of store.lastRecords()) if (odometryOf(dataOf(last))) lasts.push(last);
    const rows = Math.ceil(TRAIL_POINTS_IN_ALL / Math.max(4, lasts.length));
    const add = (sample: Sample): unknown => this.#add(sample, Number.POSITIVE_INFINITY);
    const addLatest = async (topic: string, count: number): Promise<void> => {
      for (const sample of store.latest(topic, count).reverse()) {
        add(sample);
        await store.pause();
      }
    };
    const isCrowded = robots > CROWD * lasts.length;
    // Topics come last, and unlike a Dataset's rows they have the heading.
    for (const { topic } of lasts.reverse()) {
      // A track ignores older readings, so the sample of all time adds only other robots.
      if (isCrowded) await addLatest(topic, Math.ceil(TRAIL_POINTS_IN_ALL / lasts.length));
      await store.spread(
        topic,
        { rows, runs: Math.min(Math.ceil(rows / 2), TRAIL_POINTS_MAX) },
        add,
      );
      if (!isCrowded) await addLatest(topic, Math.ceil(rows / 4));
    }
    const points = trailPointsFor(this.byRobot.size);
    for (const { trail } of this.byRobot.values()) {
      const step = Math.ceil(trail.length / points);
      const kept = trail.filter((_, index) => (trail.length - 1 - index) % step === 0);
      trail.splice(0, trail.length, ...kept);
    }
  }

  /** Returns the reading's robot, or nothing if the data is not odometry. */
  #add(sample: Sample, trailPoints: number, heardMs?: number): string | undefined {
    const isPast = heardMs === undefined;
    const data = dataOf(sample);
    const odometry = odometryOf(data);
    if (!odometry) return undefined;
    const { topic, origin, timeMs } = sample;
    const named = (data as { robot_id?: unknown }).robot_id;
    const robot = typeof named === "string" ? named : this.#ownerOf(topic, origin);
    let track = this.byRobot.get(robot);
    if (!track && (this.byRobot.size >= ROBOTS_MAX || robot.length > ROBOT_ID_LENGTH_MAX))
      return robot;
    if (track && isPast && timeMs < track.timeMs) return robot;
    const switchMs = isPast ? SWITCH_STORED_TOPIC_MS : SWITCH_TOPIC_MS;
    if (track && track.topic !== topic && timeMs - track.timeMs < switchMs) return robot;
    if (track?.topic !== topic) {
      const pose = { x: 0, y: 0, heading: 0, speed: 0 };
      const empty = { trail: [], moments: [], trailCount: 0 };
      const frame = frameName(valueAt(data, ["header", "frame_id"]));
      track = {
        topic,
        origin,
        frame,
        form: odometry.form,
        ...empty,
        pose,
        timeMs,
        heardMs: timeMs,
      };
      this.byRobot.set(robot, track);
    }
    advance(track, odometry, timeMs);
    track.heardMs = heardMs ?? timeMs;
    track.trail.splice(0, Math.max(0, track.trail.length - trailPoints));
    return robot;
  }
}
