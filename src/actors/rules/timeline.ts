import type { PartitionAssignment } from "../../plugins/api/source.js";
import type { Robot as RegisteredRobot } from "../../record/alert.js";
import type { Clock } from "../../support/clock.js";

/** A stall of the engine, or of what feeds it, is not the robots' silence. */
const STEP_MS_MAX = 2000;

interface TimelineRobot {
  readonly id: string;
  judgeSilence(): void;
}

/** What the timelines need of the robot registry. */
interface ExpectedRobots {
  readonly listed: Iterable<string>;
  expect(ids: Iterable<string>, timeline: Timeline): void;
  release(timeline: Timeline): void;
}

/** The time by which silence is judged: the clock's, a recording's, or how far a share is read. */
export class Timeline {
  readonly kind: "live" | "recorded" | "partitioned";
  /** Those that were last heard in it, or are expected in it. */
  readonly robots: Set<TimelineRobot> = new Set();
  /** How long the engine has been able to hear. */
  elapsedMs = 0;
  /** Milliseconds since 1970. NaN until it is known. */
  wallMs: number = Number.NaN;
  /** What is being read arrived after this. NaN where that is not known. */
  sinceMs: number = Number.NaN;
  #markMs = Number.NaN;
  #sweptMs = 0;

  constructor(kind: Timeline["kind"]) {
    this.kind = kind;
  }

  /** `markMs` measures how much time has passed, where the wall clock cannot be trusted to. */
  advance(wallMs: number, markMs: number = wallMs): void {
    const stepMs = markMs - this.#markMs;
    if (stepMs < 0) return;
    this.elapsedMs += (this.kind === "recorded" ? stepMs : Math.min(stepMs, STEP_MS_MAX)) || 0;
    this.sinceMs = this.wallMs;
    this.wallMs = wallMs;
    this.#markMs = markMs;
  }

  /** The time until the next `advance` does not count. */
  skip(): void {
    this.#markMs = Number.NaN;
  }

  /** Tells the robots' Rules of their silence, if this long has passed since it last did. */
  sweep(intervalMs = 0): void {
    if (this.elapsedMs - this.#sweptMs < intervalMs || Number.isNaN(this.wallMs)) return;
    this.#sweptMs = this.elapsedMs;
    for (const robot of this.robots) robot.judgeSilence();
  }
}

/** A robot that reported this shortly before a takeover is missed afterwards, listed or not. */
const RECENT_MS = 60_000;

/** The timelines of one engine, and in which of them each listed robot is expected. */
export class Timelines {
  readonly #registry: ExpectedRobots;
  readonly #clock: Clock;
  readonly #live = new Timeline("live");
  /** By the prefix of their Records' ids. Each ends with its file, so that end is no silence. */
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

  /** `kinds` are those of the Sources that feed the Rules. */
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

  /** The engine could not hear since it last asked for `live`. */
  skipLive(): void {
    this.#live.skip();
  }

  ofFile(idPrefix: string, time: bigint): Timeline {
    let timeline = this.#files.get(idPrefix);
    if (!timeline) {
      timeline = new Timeline("recorded");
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

  /** Undefined for a share that is not held. */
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
