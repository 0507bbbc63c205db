import type { JsonValue } from "../../../record/record.js";
import type { Holder } from "../../../wire/kafka/membership.js";
import type { GroupOffset, GroupOffsets, Topic } from "../../../wire/kafka/topic.js";

/** One partition, for as long as no other member can have had it. Offsets are the next to read. */
export interface Holding {
  readonly partition: number;
  /** What the ids of its Records start with. */
  readonly idPrefix: string;
  fetched: number;
  /** What may be committed. */
  safe: number;
  /** -1 while the group has none. */
  committed: number;
  /** Every malformed message from here on is in the dead-letter topic. */
  parkedFrom: number;
  /** When its last batch was given. */
  givenMs: number;
}

interface HoldingsSite {
  readonly topic: Topic;
  readonly groupId: string;
  readonly start: "earliest" | "latest";
  readonly idPrefix: string;
  readonly signal: AbortSignal;
  positions(): Readonly<Record<string, JsonValue>>;
  changed(): void;
}

/** The partitions that a member has been given, and how far it is in each. */
export class Holdings implements Holder {
  /** Those that have gone, until the reader has said so. */
  readonly released: number[] = [];
  readonly #site: HoldingsSite;
  #held = new Map<number, Holding>();

  constructor(site: HoldingsSite) {
    this.#site = site;
  }

  get all(): Holding[] {
    return [...this.#held.values()];
  }

  holds(holding: Holding): boolean {
    return this.#held.get(holding.partition) === holding;
  }

  positionKey(partition: number): string {
    return `${this.#site.groupId} ${this.#site.idPrefix}.${partition}`;
  }

  async assigned(partitions: readonly number[], isUnbroken: boolean): Promise<void> {
    const { topic, groupId, start, idPrefix, signal, changed } = this.#site;
    this.release(({ partition }) => !isUnbroken || !partitions.includes(partition));
    const gained = partitions.filter((partition) => !this.#held.has(partition));
    if (gained.length === 0) return;
    const offsets = await topic.offsetsOf(groupId, gained, signal);
    const starts = await topic.bounds(gained, start, signal);
    for (const partition of gained) {
      const committed = offsets.get(partition)?.offset ?? -1;
      const first = committed < 0 ? (starts.get(partition) as number) : committed;
      const offset = this.#logged(partition, committed) ?? first;
      this.#held.set(partition, {
        partition,
        idPrefix: `${idPrefix}.${partition}`,
        committed,
        fetched: offset,
        safe: offset,
        parkedFrom: offset,
        givenMs: Number.NEGATIVE_INFINITY,
      });
    }
    changed();
  }

  release(isGone: (holding: Holding) => boolean): void {
    for (const { partition } of this.all.filter(isGone)) {
      this.#held.delete(partition);
      this.released.push(partition);
    }
    this.#site.changed();
  }

  /** A new group's start is committed too, or a restart at `latest` would skip what came since. */
  uncommitted(): GroupOffsets {
    const moved = this.all.filter(({ safe, committed }) => safe !== committed);
    return new Map<number, GroupOffset>(moved.map((one) => [one.partition, { offset: one.safe }]));
  }

  committed(offsets: GroupOffsets): void {
    for (const holding of this.all) {
      holding.committed = offsets.get(holding.partition)?.offset ?? holding.committed;
    }
  }

  confirmed(): void {
    this.#site.changed();
  }

  /**
   * Where the log ends, if a crash came between its fsync and the commit. An offset before the one
   * that the group had at that time was set by an operator, and is followed.
   */
  #logged(partition: number, committed: number): number | undefined {
    const position = this.#site.positions()[this.positionKey(partition)];
    if (!Array.isArray(position)) return undefined;
    const [committedThen, next] = position as [number, number];
    return committed >= committedThen && committed < next ? next : undefined;
  }
}
