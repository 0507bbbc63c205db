import type { RebalanceListener } from "../../../protocols/kafka/membership.js";
import type { GroupOffset, GroupOffsets, Topic } from "../../../protocols/kafka/topic.js";
import type { JsonValue } from "../../../record/record.js";
import { compare, noteOf, PartitionLog, type Position, positionOf } from "./position.js";

/** One partition, for as long as it cannot have been assigned to another member. */
export interface AssignedPartition {
  readonly partition: number;
  fetched: Position;
  /** The position that may be committed. */
  safe: Position;
  /** The offset is -1 while the group has none. */
  committed: GroupOffset;
  /** False while the log may have changed behind `fetched`. */
  isValidated: boolean;
  /** Every malformed message from here on is in the dead-letter topic. */
  parkedFrom: number;
  /** When the partition's last batch was given to the engine. */
  givenMs: number;
  /** When a fetch last brought messages of the partition. */
  servedMs: number;
}

/** What the data folder keeps of a partition. Version 0.1 kept the first two. */
type Saved = [committed: number, next: number, note?: string, topicName?: string];

interface PartitionDeps {
  readonly topic: Topic;
  readonly groupId: string;
  readonly start: "earliest" | "latest";
  /** Whether reading goes on where the data folder's log ends. */
  readonly resumesFromLog: boolean;
  readonly topicHash: string;
  readonly signal: AbortSignal;
  positions(): Readonly<Record<string, JsonValue>>;
  changed(): void;
}

/** The partitions that are assigned to a member, and the member's position in each. */
export class AssignedPartitions implements RebalanceListener {
  /** The revoked partitions, until the reader has reported them. */
  readonly released: number[] = [];
  readonly #deps: PartitionDeps;
  #held = new Map<number, AssignedPartition>();

  constructor(deps: PartitionDeps) {
    this.#deps = deps;
  }

  get all(): AssignedPartition[] {
    return [...this.#held.values()];
  }

  holds(assigned: AssignedPartition): boolean {
    return this.#held.get(assigned.partition) === assigned;
  }

  /** The entry of a batch's `positions`. */
  saved(
    { partition, committed }: AssignedPartition,
    position: Position,
  ): Record<string, JsonValue> {
    const { resumesFromLog, topic } = this.#deps;
    const from = resumesFromLog ? committed.offset : position.offset;
    const saved = [from, position.offset, noteOf(position), topic.name];
    return { [this.#keyOf(partition)]: saved };
  }

  async assigned(partitions: readonly number[], isUnbroken: boolean): Promise<void> {
    const { topic, groupId, start, signal, changed } = this.#deps;
    this.release(({ partition }) => !isUnbroken || !partitions.includes(partition));
    const gained = partitions.filter((partition) => !this.#held.has(partition));
    if (gained.length === 0) return;
    const offsets = await topic.offsetsOf(groupId, gained, signal);
    const starts = await topic.bounds(gained, this.#wasRecreated() ? "earliest" : start, signal);
    const gain = async (partition: number): Promise<AssignedPartition> => {
      const committed = offsets.get(partition) ?? { offset: -1 };
      const position = await this.#startOf(partition, committed, starts.get(partition) as number);
      return {
        partition,
        committed,
        fetched: position,
        safe: position,
        isValidated: false,
        parkedFrom: position.offset,
        givenMs: Number.NEGATIVE_INFINITY,
        servedMs: 0,
      };
    };
    for (const one of await Promise.all(gained.map(gain))) this.#held.set(one.partition, one);
    changed();
  }

  release(isGone: (assigned: AssignedPartition) => boolean): void {
    for (const { partition } of this.all.filter(isGone)) {
      this.#held.delete(partition);
      this.released.push(partition);
    }
    this.#deps.changed();
  }

  /** A new group's start is committed too, or a restart at `latest` would skip what came since. */
  uncommitted(): GroupOffsets {
    const moved = new Map<number, GroupOffset>();
    for (const { partition, safe, committed } of this.all) {
      const due = { offset: safe.offset, note: noteOf(safe) };
      if (due.offset !== committed.offset || due.note !== committed.note) moved.set(partition, due);
    }
    return moved;
  }

  committed(offsets: GroupOffsets): void {
    for (const assigned of this.all) {
      assigned.committed = offsets.get(assigned.partition) ?? assigned.committed;
    }
  }

  confirmed(): void {
    this.#deps.changed();
  }

  #keyOf(partition: number): string {
    return `${this.#deps.groupId} ${this.#deps.topicHash}.${partition}`;
  }

  /** Deleting a topic deletes its groups' offsets, but all of its successor's messages are new. */
  #wasRecreated(): boolean {
    const { topic, topicHash, positions } = this.#deps;
    return (Object.values(positions()) as Saved[]).some(
      ([, next, note, name]) => name === topic.name && positionOf(next, note)?.topic !== topicHash,
    );
  }

  async #startOf(partition: number, committed: GroupOffset, start: number): Promise<Position> {
    const { topic, topicHash, resumesFromLog, signal, positions } = this.#deps;
    const log = new PartitionLog(topic, partition, signal);
    const saved = positions()[this.#keyOf(partition)] as Saved | undefined;
    const [committedThen, next, note] = saved ?? [0, 0];
    const [own, group] = [positionOf(next, note), positionOf(committed.offset, committed.note)];
    const blank = { offset: 0, topic: topicHash, epoch: -1, baseEpoch: 0, generation: 0 };
    // A member can commit for a deleted topic before it learns of the new one.
    if (group && group.topic !== topicHash) return (resumesFromLog && own) || blank;
    const isOwnLater = own && (!group || compare(own, group) > 0);
    if (group && !isOwnLater) return group;
    // A broker that is restored from a backup has the group's offset of that time too, so only the
    // data folder's position shows the loss.
    const generation = own ? (await log.validated(own)).generation : 0;
    const isReplaced = generation > (own?.generation ?? 0);
    // A crash came between the log's fsync and the commit. An offset before the one that the group
    // had at that time was set by an operator, and is followed.
    const isLogAhead =
      resumesFromLog && !isReplaced && committed.offset >= committedThen && committed.offset < next;
    if (own && isLogAhead) return own;
    if (group && group.generation === generation) return group;
    if (group) return { ...(await log.validated(group)), generation };
    if (isReplaced && committed.offset < 0) return { ...blank, generation };
    const offset = isLogAhead ? next : committed.offset < 0 ? start : committed.offset;
    const found = await log.completed({ ...(own ?? blank), generation, offset });
    const followsOldVersion = !own && (committed.offset >= 0 || saved !== undefined);
    return followsOldVersion ? { ...found, baseEpoch: Math.max(0, found.epoch) } : found;
  }
}
