import { interpolate, type Transform } from "./transform.js";

/** As long as tf2 remembers. */
export const HISTORY_NS = 10_000_000_000n;

/** One transform of a message. */
export interface Update {
  readonly parent: string;
  readonly child: string;
  /**
   * The header's time, in nanoseconds. This may be simulated time, so compare it only with other
   * stamps.
   */
  readonly stamp: bigint;
  /** The Record's time. */
  readonly received: bigint;
  readonly isStatic: boolean;
  readonly transform: Transform;
}

type Stamped = Pick<Update, "stamp" | "transform">;

/** The recent poses of one frame in its parent. */
export class Edge {
  /** The update with the highest stamp. */
  newest: Update;
  /** In order of stamp, and never empty. */
  #history: Stamped[];

  constructor(first: Update) {
    this.newest = first;
    this.#history = [first];
  }

  /** Static, or from a publisher that leaves the stamp at 0: it holds at any time. */
  get isTimeless(): boolean {
    return this.newest.isStatic || this.newest.stamp === 0n;
  }

  add(update: Update, lengthMax: number): void {
    const lag = this.newest.stamp - update.stamp;
    // A long step back is a simulation or a recording that has started again.
    const isNewEra = lag > HISTORY_NS || update.isStatic || this.isTimeless;
    const isNewParent = update.parent !== this.newest.parent;
    if (isNewParent && lag > 0n && !isNewEra) return;
    if (isNewParent || isNewEra) this.#history = [];
    const history = this.#history;
    const before = history.findLastIndex(({ stamp }) => stamp <= update.stamp);
    if (history[before]?.stamp === update.stamp) history[before] = update;
    else history.splice(before + 1, 0, update);
    if (history.at(-1) === update) this.newest = update;
    const horizon = this.newest.stamp - HISTORY_NS;
    while (history.length > lengthMax || (history[0] as Stamped).stamp < horizon) history.shift();
  }

  /** Undefined outside the history: a pose is never extrapolated. */
  at(time: bigint): Transform | undefined {
    if (this.isTimeless) return this.newest.transform;
    const index = this.#history.findLastIndex(({ stamp }) => stamp <= time);
    const [before, after] = [this.#history[index], this.#history[index + 1]];
    if (before?.stamp === time) return before.transform;
    if (!before || !after) return undefined;
    const share = Number(time - before.stamp) / Number(after.stamp - before.stamp);
    return interpolate(before.transform, after.transform, share);
  }
}
