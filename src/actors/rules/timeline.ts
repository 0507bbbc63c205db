import type { PartitionAssignment } from "../../plugins/api/source.js";
import type { Robot as RegisteredRobot } from "../../record/alert.js";
import type { Clock } from "../../support/clock.js";

/** Bounds one step, so that a stall of the engine or of a Source does not count as silence. */
const STEP_MS_MAX = 2000;

/** A longer step of a recording's time is its clock being set, and no silence. */
const RECORDED_STEP_MS_MAX = 86_400_000;

interface TimelineRobot {
  readonly id: string;
  evaluateTime(): void;
}

/** What the timelines need of the robot registry. */
interface ExpectedRobots {
  readonly listed: Iterable<string>;
  expect(ids: Iterable<string>, timeline: Timeline): void;
  release(timeline: Timeline): void;
}

/**
 * The time that silence is measured in: the clock's, a recording's, or how far a partition is read.
 */
export class Timeline {
  readonly kind: "live" | "recorded" | "partitioned";
  /** The robots that last reported on this timeline, or are expected on it. */
  readonly robots: Set<TimelineRobot> = new Set();
  /** How long the engine has been able to receive readings. */
  elapsedMs = 0;
  /** Milliseconds since 1970, or NaN before the first `advance`. */
  wallMs: number = Number.NaN;
  /** The current readings arrived after this time. NaN where that is not known. */
  sinceMs: number = Number.NaN;
  /** The first `wallMs`. */
  startMs: number = Number.NaN;
  /** A recording's id prefix. */
  readonly recording: string | undefined;
  #markMs = Number.NaN;
  #sweptMs = 0;

  constructor(kind: Timeline["kind"], recording?: string) {
    this.recording = recording;
    this.kind = kind;
  }

  /** `markMs` measures how much time has passed, where the wall clock cannot be trusted to. */
  advance(wallMs: number, markMs: number = wallMs): void {
    const stepMs = markMs - this.#markMs;
    if (stepMs < 0) return;
    // A recorder on a simulator's time logs at 0 until that clock begins.
    const isClockSet = this.#markMs === 0 || stepMs > RECORDED_STEP_MS_MAX;
    if (this.kind !== "recorded") this.elapsedMs += Math.min(stepMs, STEP_MS_MAX) || 0;
    else if (!isClockSet) this.elapsedMs += stepMs || 0;
    this.startMs ||= wallMs;
    this.sinceMs = this.wallMs;
    this.wallMs = wallMs;
    this.#markMs = markMs;
  }

  /** The time until the next `advance` does not count. */
  skip(): void {
    this.#markMs = Number.NaN;
  }

  /** Lets time pass for the robots, unless that was done less than `intervalMs` ago. */
  sweep(intervalMs = 0): void {
    if (this.elapsedMs - this.#sweptMs < intervalMs || Number.isNaN(this.wallMs)) return;
    this.#sweptMs = this.elapsedMs;
    for (const robot of this.robots) robot.evaluateTime();
  }
}

/**
 * A robot that reported this shortly before a takeover is expected afterwards, even if not listed.
 */
const RECENT_MS = 60_000;

/** The timelines of one engine, and in which of them each listed robot is expected. */
export class Timelines {
  readonly #registry: ExpectedRobots;
  readonly #clock: Clock;
  readonly #live = new Timeline("live");
  /**
   * By the prefix of the file's Record ids. A timeline ends with its file, so the end is not
   * silence.
   */
  readonly #files = new Map<string, Timeline>();
  readonly #partitions = new Map<string, Timeline>();
  #expectsInFile = false;

  constructor(registry: ExpectedRobots, clock: Clock) {
    this.#registry = registry;
    this.#clock = clock;
  }

  /** Whether a recording's time matters even where it has no odometry. */
  get followsRecordings(): boolean {
    return this.#expectsInFile || this.#files.size > 0;
  }

  /** `kinds` has the kind of each Source that feeds the Rules. */
  begin(kinds: readonly Timeline["kind"][]): void {
    this.#live.skip();
    if (kinds.includes("partitioned")) return;
    const isLive = kinds.length === 0 || kinds.includes("live");
    if (isLive) this.#registry.expect(this.#registry.listed, this.live());
    else this.#expectsInFile = [...this.#registry.listed].length > 0;
  }

  live(): Timeline {
    this.#live.advance(Number(this.#clock.wallNs()) / 1e6, this.#clock.monotonicMs());
    return this.#live;
  }

  /**
   * Skips the time since the last call of `live`, in which the engine could not receive readings.
   */
  skipLive(): void {
    this.#live.skip();
  }

  ofFile(idPrefix: string, time: bigint): Timeline {
    let timeline = this.#files.get(idPrefix);
    if (!timeline) {
      timeline = new Timeline("recorded", idPrefix);
      this.#files.set(idPrefix, timeline);
      if (this.#expectsInFile) this.#registry.expect(this.#registry.listed, timeline);
    }
    timeline.advance(Number(time) / 1e6);
    return timeline;
  }

  holds(source: string, partition: PartitionAssignment): boolean {
    return this.#partitions.has(`${source}/${partition.id}`);
  }

  takeOver(
    source: string,
    partition: PartitionAssignment,
    registered: readonly RegisteredRobot[],
  ): void {
    const timeline = new Timeline("partitioned");
    this.#partitions.set(`${source}/${partition.id}`, timeline);
    const sinceMs = Number(this.#clock.wallNs()) / 1e6 - RECENT_MS;
    const recent = registered.filter(({ last_seen }) => Date.parse(last_seen ?? "") > sinceMs);
    const ids = [...this.#registry.listed, ...recent.map((robot) => robot.robot_id)];
    const own = ids.filter((id) => partition.has(id));
    this.#registry.expect(own, timeline);
  }

  /** Undefined for a partition that this engine does not hold. */
  ofPartition(source: string, { id, readUpTo }: PartitionAssignment): Timeline | undefined {
    const timeline = this.#partitions.get(`${source}/${id}`);
    if (readUpTo !== undefined) timeline?.advance(Number(readUpTo) / 1e6);
    return timeline;
  }

  release(source: string, partition: PartitionAssignment): void {
    const key = `${source}/${partition.id}`;
    this.#registry.release(this.#partitions.get(key) as Timeline);
    this.#partitions.delete(key);
  }
}
