import type { PartitionAssignment } from "../../plugins/api/source.js";
import type { Robot as RegisteredRobot } from "../../record/alert.js";
import type { Clock } from "../../support/clock.js";
import type { RobotRegistry } from "./robot-registry.js";
import { Timeline } from "./timeline.js";

/** A robot that reported this shortly before a takeover is missed afterwards, listed or not. */
const RECENT_MS = 60_000;

/** The timelines of one engine, and in which of them each listed robot is expected. */
export class Timelines {
  readonly #registry: RobotRegistry;
  readonly #clock: Clock;
  readonly #live = new Timeline("live");
  /** By the prefix of their Records' ids. Each ends with its file, so that end is no silence. */
  readonly #files = new Map<string, Timeline>();
  readonly #partitions = new Map<string, Timeline>();
  #expectsInFile = false;

  constructor(registry: RobotRegistry, clock: Clock) {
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
