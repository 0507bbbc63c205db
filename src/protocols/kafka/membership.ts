/**
 * A member of a classic consumer group. The consumer of kafkajs sends no heartbeat under
 * backpressure, and retries on timers that nothing can cancel.
 */
import kafkajs from "kafkajs";
import { type Clock, sleep } from "../../support/clock.js";
import type { KafkaFault } from "./fault.js";
import type { Broker, Joined, Member } from "./internals.js";
import type { GroupOffsets, Topic } from "./topic.js";

const { MemberMetadata, MemberAssignment } = kafkajs.AssignerProtocol;

/** Also how soon a member learns of a rebalance, and how often it commits. */
const HEARTBEAT_MS = 500;

const REJOIN_FAULTS: readonly unknown[] = [
  "REBALANCE_IN_PROGRESS",
  "ILLEGAL_GENERATION",
  "UNKNOWN_MEMBER_ID",
];

const NO_DATA: Buffer = Buffer.alloc(0);

/** Outlives a connection, so that the group need not wait for the previous session to time out. */
export interface MemberIdentity {
  readonly groupId: string;
  readonly sessionMs: number;
  memberId: string;
}

export interface RebalanceListener {
  /** `isUnbroken` says that no other member can have had the partitions since the last call. */
  assigned(partitions: readonly number[], isUnbroken: boolean): Promise<void>;
  /** The offsets that have moved since they were last committed. */
  uncommitted(): GroupOffsets;
  committed(offsets: GroupOffsets): void;
  /** The group has answered a heartbeat. */
  confirmed(): void;
}

/** Kafka's `range`, which the other clients offer too: a run of each topic for each member. */
async function assignRanges({ members }: Joined, broker: Broker): Promise<object[]> {
  const shares = members
    .map(({ memberId, memberMetadata }) => {
      const topics = MemberMetadata.decode(memberMetadata)?.topics ?? [];
      return { memberId, topics, assignment: Object.create(null) as Record<string, number[]> };
    })
    .sort((left, right) => (left.memberId < right.memberId ? -1 : 1));
  for (const topic of new Set(shares.flatMap(({ topics }) => topics))) {
    const count = (await broker.metadata([topic])).topicMetadata[0]?.partitionMetadata.length ?? 0;
    const readers = shares.filter(({ topics }) => topics.includes(topic));
    const startOf = (index: number): number => Math.ceil((index * count) / readers.length);
    const all = Array.from({ length: count }, (_, partition) => partition);
    for (const [index, { assignment }] of readers.entries()) {
      assignment[topic] = all.slice(startOf(index), startOf(index + 1));
    }
  }
  return shares.map(({ memberId, assignment }) => ({
    memberId,
    memberAssignment: MemberAssignment.encode({ version: 0, assignment, userData: NO_DATA }),
  }));
}

export class Membership {
  readonly #topic: Topic;
  readonly #identity: MemberIdentity;
  readonly #listener: RebalanceListener;
  readonly #clock: Clock;
  #generation = Number.NaN;
  /** When the last heartbeat that was answered was sent. */
  #confirmedMs = Number.NEGATIVE_INFINITY;

  constructor(topic: Topic, identity: MemberIdentity, listener: RebalanceListener, clock: Clock) {
    this.#topic = topic;
    this.#identity = identity;
    this.#listener = listener;
    this.#clock = clock;
  }

  /** False during a rebalance, and after a pause in which the session may have ended. */
  get isCurrent(): boolean {
    return this.#clock.monotonicMs() - this.#confirmedMs < this.#identity.sessionMs;
  }

  /** Joins, and stays in the group through its rebalances, until the signal or a failure. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.#join(signal);
        while (!signal.aborted) await this.#beat(signal);
      } catch (error) {
        const { type } = error as KafkaFault;
        if (!REJOIN_FAULTS.includes(type)) throw error;
        if (type === "UNKNOWN_MEMBER_ID") this.#identity.memberId = "";
      }
    }
  }

  async commit(signal: AbortSignal): Promise<void> {
    const offsets = this.#listener.uncommitted();
    if (offsets.size === 0) return;
    await this.#topic.commit(this.#member(), offsets, signal);
    this.#listener.committed(offsets);
  }

  /** The other members get the partitions at once, and not when the session times out. */
  async leave(signal: AbortSignal): Promise<void> {
    const member = this.#member();
    this.#identity.memberId = "";
    await this.#topic.inGroup(member.groupId, signal, (broker) => broker.leaveGroup(member));
  }

  #member(): Member {
    const { groupId, memberId } = this.#identity;
    return { groupId, memberId, groupGenerationId: this.#generation };
  }

  async #join(signal: AbortSignal): Promise<void> {
    const { groupId, sessionMs } = this.#identity;
    const { name } = this.#topic;
    this.#confirmedMs = Number.NEGATIVE_INFINITY;
    const metadata = MemberMetadata.encode({ version: 0, topics: [name], userData: NO_DATA });
    const terms = { sessionTimeout: sessionMs, rebalanceTimeout: sessionMs };
    const request = { groupId, ...terms, groupProtocols: [{ name: "range", metadata }] };
    const wasMember = this.#identity.memberId !== "";
    const { generationId, bytes } = await this.#topic.inGroup(groupId, signal, async (broker) => {
      const joined = await broker.joinGroup({ ...request, memberId: this.#identity.memberId });
      const { generationId, memberId } = joined;
      this.#identity.memberId = memberId;
      const groupAssignment = await assignRanges(joined, broker);
      const synced = await broker.syncGroup({ groupId, generationId, memberId, groupAssignment });
      return { generationId, bytes: synced.memberAssignment };
    });
    const isUnbroken = wasMember && generationId <= this.#generation + 1;
    this.#generation = generationId;
    await this.#listener.assigned(
      MemberAssignment.decode(bytes)?.assignment[name] ?? [],
      isUnbroken,
    );
  }

  /** The broker still accepts a commit while it prepares a rebalance, so the commit comes first. */
  async #beat(signal: AbortSignal): Promise<void> {
    await this.commit(signal);
    const [member, sentMs] = [this.#member(), this.#clock.monotonicMs()];
    await this.#topic.inGroup(member.groupId, signal, (broker) => broker.heartbeat(member));
    this.#confirmedMs = sentMs;
    this.#listener.confirmed();
    await sleep(this.#clock, Math.min(HEARTBEAT_MS, this.#identity.sessionMs / 3), signal);
  }
}
