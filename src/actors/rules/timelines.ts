import type { Share } from "../../plugins/api/source.js";
import type { Robot as RegisteredRobot } from "../../record/alert.js";
import type { Clock } from "../../support/clock.js";
import type { Roster } from "./robot-registry.js";
import { Timeline } from "./timeline.js";

/** A robot that reported this shortly before a takeover is missed afterwards, listed or not. */
const RECENT_MS = 60_000;

/** The timelines of one engine, and in which of them each listed robot is expected. */
export class Timelines {
  readonly #roster: Roster;
  readonly #clock: Clock;
  readonly #live = new Timeline("live");
  /** By the prefix of their Records' ids. Each ends with its file, so that end is no silence. */
  readonly #files = new Map<string, Timeline>();
  readonly #shares = new Map<string, Timeline>();
  #expectsInFile = false;

  constructor(roster: Roster, clock: Clock) {
    this.#roster = roster;
    this.#clock = clock;
  }

  /** Whether a recording's time matters even where it has no odometry. */
  get followsRecordings(): boolean {
    return this.#expectsInFile || this.#files.size > 0;
  }

  /** `kinds` are those of the Sources that feed the Rules. */
  begin(kinds: readonly Timeline["kind"][]): void {
    this.#live.skip();
    if (kinds.includes("shared")) return;
    const isLive = kinds.length === 0 || kinds.includes("live");
    if (isLive) this.#roster.expect(this.#roster.listed, this.live());
    else this.#expectsInFile = [...this.#roster.listed].length > 0;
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
      if (this.#expectsInFile) this.#roster.expect(this.#roster.listed, timeline);
    }
    timeline.advance(Number(time) / 1e6);
    return timeline;
  }

  holds(source: string, share: Share): boolean {
    return this.#shares.has(`${source}/${share.id}`);
  }

  takeOver(source: string, share: Share, registered: readonly RegisteredRobot[]): void {
    const timeline = new Timeline("shared");
    this.#shares.set(`${source}/${share.id}`, timeline);
    const sinceMs = Number(this.#clock.wallNs()) / 1e6 - RECENT_MS;
    const recent = registered.filter(({ last_seen }) => Date.parse(last_seen ?? "") > sinceMs);
    const ids = [...this.#roster.listed, ...recent.map((robot) => robot.robot_id)];
    const own = ids.filter((id) => share.has(id));
    this.#roster.expect(own, timeline);
  }

  /** Undefined for a share that is not held. */
  ofShare(source: string, { id, readUpTo }: Share): Timeline | undefined {
    const timeline = this.#shares.get(`${source}/${id}`);
    if (readUpTo !== undefined) timeline?.advance(Number(readUpTo) / 1e6);
    return timeline;
  }

  release(source: string, share: Share): void {
    const key = `${source}/${share.id}`;
    this.#roster.release(this.#shares.get(key) as Timeline);
    this.#shares.delete(key);
  }
}
