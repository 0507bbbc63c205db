import {
  type Counts,
  countOf,
  type DestinationStatus,
  plus,
  totalOf,
} from "../../record/ledger.js";
import type { JsonValue } from "../../record/record.js";
import type { ByName } from "../log/block.js";
import type { Lane } from "../log/lane.js";

/** A Destination's Records in one lane are numbered from 0. This is a run of them. */
export interface Span {
  readonly lane: string;
  readonly first: number;
  readonly count: number;
}

export interface Cursor {
  /** How many of the Destination's Records in the lane are delivered, dead or evicted. */
  readonly consumed: number;
  /** No block before this has a pending one. */
  readonly offset: number;
}

/** A write that has begun, and what the Destination needs to know to repeat it. */
interface Remembered extends Span {
  readonly note: JsonValue;
}

export interface StoredDestinationState {
  readonly id: string;
  readonly standing: "configured" | "removed" | "forgotten";
  readonly delivered: number;
  readonly expired: number;
  readonly dead: Counts;
  readonly requeued: Counts;
  readonly evicted: Counts;
  readonly skipped?: Counts;
  readonly cursors: ByName<Cursor>;
  /** Format 1 has at most one, and no list. */
  readonly remembered?: Remembered | readonly Remembered[];
}

/** A Destination's cursors and counts. They only ever move together, so they always balance. */
export class DestinationState {
  /** Its name in the log. It stays when the Destination is renamed. */
  readonly key: string;
  id: string;
  standing: StoredDestinationState["standing"];
  expired: number;
  /** Dead letters that were routed a second time, by their cause. */
  requeued: Counts;
  /** Live Records that passed it by while its backlog was full, by cause. No lane has them for it. */
  skipped: Counts;
  /** By lane. Only a Destination whose Alerts overtake can have two. */
  readonly remembered = new Map<string, Remembered>();
  /** How many Records this process has evicted or found damaged. */
  givenUp = 0;
  #delivered: number;
  #dead: Counts;
  #evicted: Counts;
  readonly #cursors: Map<string, Cursor>;

  constructor(key: string, stored: Partial<StoredDestinationState> = {}) {
    this.key = key;
    this.id = stored.id ?? key;
    this.standing = stored.standing ?? "configured";
    this.expired = stored.expired ?? 0;
    this.requeued = stored.requeued ?? {};
    this.skipped = stored.skipped ?? {};
    this.#delivered = stored.delivered ?? 0;
    this.#dead = stored.dead ?? {};
    this.#evicted = stored.evicted ?? {};
    this.#cursors = new Map(Object.entries(stored.cursors ?? {}));
    for (const write of [stored.remembered ?? []].flat()) this.remember(write);
  }

  /** A write whose Records were all evicted meanwhile is never repeated, so no later one gets its note. */
  remember(write: Remembered): void {
    const isPending = write.first + write.count > this.cursor(write.lane).consumed;
    if (isPending) this.remembered.set(write.lane, write);
  }

  cursor(lane: string): Cursor {
    return this.#cursors.get(lane) ?? { consumed: 0, offset: 0 };
  }

  pendingIn(lane: Lane): number {
    return countOf(lane.routed, this.key) - this.cursor(lane.id).consumed;
  }

  /** Says that no block before the offset has a pending Record. */
  seek(lane: string, offset: number): void {
    const cursor = this.cursor(lane);
    if (offset > cursor.offset) this.#cursors.set(lane, { ...cursor, offset });
  }

  /** The span was written, but for those that are dead. */
  settle({ lane, first, count }: Span, dead: Counts): void {
    // Records that were evicted during their write have arrived after all.
    let overtaken = Math.min(count, this.cursor(lane).consumed - first);
    for (const [cause, evicted] of Object.entries(this.#evicted)) {
      const taken = Math.min(overtaken, evicted);
      this.#evicted = plus(this.#evicted, { [cause]: -taken });
      overtaken -= taken;
    }
    this.#consume(lane, first + count);
    this.#delivered += count - totalOf(dead);
    this.#dead = plus(this.#dead, dead);
  }

  /** Gives up the Records before `end` as damaged, and returns how many that is. */
  loseUpTo(lane: string, end: number): number {
    const damaged = this.#consume(lane, end);
    this.#dead = plus(this.#dead, { damaged });
    this.givenUp += damaged;
    return damaged;
  }

  evictUpTo(lane: string, end: number, cause: string): number {
    const evicted = this.#consume(lane, end);
    this.#evicted = plus(this.#evicted, { [cause]: evicted });
    this.givenUp += evicted;
    return evicted;
  }

  #consume(lane: string, end: number): number {
    const cursor = this.cursor(lane);
    if (end <= cursor.consumed) return 0;
    this.#cursors.set(lane, { ...cursor, consumed: end });
    const remembered = this.remembered.get(lane);
    if (remembered && remembered.first + remembered.count <= end) this.remembered.delete(lane);
    return end - cursor.consumed;
  }

  status(lanes: readonly Lane[]): DestinationStatus {
    const dead = plus(this.#dead, this.requeued, -1);
    const evicted = plus(this.#evicted, this.skipped);
    const logged = lanes.reduce((total, lane) => total + countOf(lane.routed, this.key), 0);
    return {
      routed: logged + totalOf(this.skipped) - totalOf(this.requeued),
      delivered: this.#delivered,
      pending: lanes.reduce((total, lane) => total + this.pendingIn(lane), 0),
      dead: totalOf(dead),
      evicted: totalOf(evicted),
      expired: this.expired,
      causes: { dead, evicted },
      ...(this.standing !== "configured" && { removed: true }),
    };
  }

  toJSON(): StoredDestinationState {
    const { id, standing, expired, requeued, skipped } = this;
    const remembered = this.remembered.size > 0 ? [...this.remembered.values()] : undefined;
    const counts = { delivered: this.#delivered, dead: this.#dead, evicted: this.#evicted };
    const cursors = Object.fromEntries(this.#cursors);
    return { id, standing, expired, requeued, skipped, ...counts, cursors, remembered };
  }
}
