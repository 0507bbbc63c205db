import type { KafkaClient } from "./client.js";
import type { Broker, Cluster, Member, StoredOffset } from "./internals.js";
import {
  epochEndRequest,
  type FetchedPartition,
  type FetchPlan,
  fetchRequest,
  LEADER_MOVED,
  OFFSET_OUT_OF_RANGE,
  TOPIC_ID_API,
  topicIdRequest,
} from "./requests.js";

export interface GroupOffset {
  /** The next offset to read. */
  readonly offset: number;
  readonly note?: string;
}

/** By partition. */
export type GroupOffsets = ReadonlyMap<number, GroupOffset>;

/** What a reader asks the cluster about one topic. Every failure is a `KafkaFault`. */
export class Topic {
  readonly name: string;
  readonly client: KafkaClient;
  readonly #cluster: Cluster;
  readonly #subject: string;
  readonly #coordinators = new Map<string, Broker>();
  /** The broker of each partition. */
  #leaders: ReadonlyMap<number, number> = new Map();

  constructor(name: string, client: KafkaClient, cluster: Cluster) {
    this.name = name;
    this.client = client;
    this.#cluster = cluster;
    this.#subject = `the topic ${name}`;
  }

  get partitionCount(): number {
    return this.#leaders.size;
  }

  refresh(signal: AbortSignal): Promise<void> {
    return this.client.callWithRetries(this.#subject, signal, () => this.#refresh());
  }

  /** Differs once the topic has been deleted and made again. Before Kafka 2.8 it is the name. */
  identity(signal: AbortSignal): Promise<string> {
    return this.client.callWithRetries(this.#subject, signal, async () => {
      const broker = await this.#cluster.findBroker({ nodeId: this.#leaders.get(0) as number });
      const { apiKey, apiVersion } = TOPIC_ID_API;
      if ((broker.versions[apiKey]?.maxVersion ?? 0) < apiVersion) return this.name;
      return broker.connectionPool.send(topicIdRequest(this.name));
    });
  }

  /** The first offset of each partition, or the one after its last. */
  bounds(
    wanted: readonly number[],
    which: "earliest" | "latest",
    signal: AbortSignal,
  ): Promise<Map<number, number>> {
    const partitions = wanted.map((partition) => ({ partition }));
    const request = { topic: this.name, partitions, fromBeginning: which === "earliest" };
    return this.client.callWithRetries(this.#subject, signal, async () => {
      await this.#refresh();
      const [found] = await this.#cluster.fetchTopicsOffset([request]);
      return new Map(found?.partitions.map(({ partition, offset }) => [partition, Number(offset)]));
    });
  }

  /**
   * Asks each of the partitions' leaders. A leader that has no messages delays the whole answer.
   */
  fetch(plan: Omit<FetchPlan, "topic">, signal: AbortSignal): Promise<FetchedPartition[]> {
    const leaderOf = ({ partition }: { partition: number }): number =>
      this.#leaders.get(partition) ?? -1;
    const ask = async (nodeId: number): Promise<FetchedPartition[]> => {
      const partitions = plan.partitions.filter((one) => leaderOf(one) === nodeId);
      const { connectionPool } = await this.#cluster.findBroker({ nodeId });
      return connectionPool.send(fetchRequest({ ...plan, topic: this.name, partitions }));
    };
    const leaders = [...new Set(plan.partitions.map(leaderOf))];
    return this.client.call(this.#subject, signal, async () =>
      (await Promise.all(leaders.map(ask))).flat(),
    );
  }

  /** The one batch that holds the offset, however large. */
  fetchBatch(partition: number, offset: number, signal: AbortSignal): Promise<FetchedPartition> {
    const plan = { partitions: [{ partition, offset }], partitionBytes: 1, minBytes: 0, waitMs: 0 };
    return this.#onLeader(partition, signal, async ({ connectionPool }) => {
      const [answer] = await connectionPool.send(fetchRequest({ ...plan, topic: this.name }));
      return answer as FetchedPartition;
    });
  }

  /** Where a leader epoch ends in the log. Undefined if the leader has not reached that epoch. */
  async endOfEpoch(
    partition: number,
    wanted: number,
    signal: AbortSignal,
  ): Promise<{ epoch: number; offset: number } | undefined> {
    const { epoch, offset } = await this.#onLeader(partition, signal, async (leader) => {
      const asking = epochEndRequest(this.name, partition, wanted);
      // Some servers that speak Kafka's protocol have no epochs.
      if (!leader.versions[asking.request.apiKey]) return { errorCode: 0, epoch: -1, offset: -1 };
      return leader.connectionPool.send(asking);
    });
    return offset < 0 ? undefined : { epoch, offset };
  }

  /** Runs requests on the broker that keeps the group. */
  inGroup<Result>(
    groupId: string,
    signal: AbortSignal,
    work: (coordinator: Broker) => Promise<Result>,
  ): Promise<Result> {
    const attempt = async (): Promise<Result> => {
      const known = this.#coordinators.get(groupId);
      const coordinator = known ?? (await this.#cluster.findGroupCoordinator({ groupId }));
      this.#coordinators.set(groupId, coordinator);
      return work(coordinator);
    };
    return this.client.callWithRetries(`the group ${groupId}`, signal, attempt, async () => {
      this.#coordinators.delete(groupId);
    });
  }

  /** Without the partitions for which the group has none. */
  async offsetsOf(
    groupId: string,
    wanted: readonly number[],
    signal: AbortSignal,
  ): Promise<GroupOffsets> {
    const topics = [{ topic: this.name, partitions: wanted.map((partition) => ({ partition })) }];
    const { responses } = await this.inGroup(groupId, signal, (coordinator) =>
      coordinator.offsetFetch({ groupId, topics }),
    );
    const stored = responses.flatMap(({ partitions }) => partitions);
    return new Map(
      stored
        .filter(({ offset }) => Number(offset) >= 0)
        .map((one) => [one.partition, { offset: Number(one.offset), note: one.metadata ?? "" }]),
    );
  }

  async commit(member: Member, offsets: GroupOffsets, signal: AbortSignal): Promise<void> {
    const partitions = Array.from(
      offsets,
      ([partition, { offset, note }]): StoredOffset => ({
        partition,
        offset: String(offset),
        metadata: note,
      }),
    );
    await this.inGroup(member.groupId, signal, (coordinator) =>
      coordinator.offsetCommit({ ...member, topics: [{ topic: this.name, partitions }] }),
    );
  }

  #onLeader<Answer extends { errorCode: number }>(
    partition: number,
    signal: AbortSignal,
    ask: (leader: Broker) => Promise<Answer>,
  ): Promise<Answer> {
    const attempt = async (): Promise<Answer> => {
      const nodeId = this.#leaders.get(partition) ?? -1;
      const answer = await ask(await this.#cluster.findBroker({ nodeId }));
      const { errorCode } = answer;
      if (errorCode === 0 || errorCode === OFFSET_OUT_OF_RANGE) return answer;
      const type = LEADER_MOVED.includes(errorCode) ? "NOT_LEADER_FOR_PARTITION" : undefined;
      throw Object.assign(new Error(`Kafka's error ${errorCode}`), { type });
    };
    const subject = `partition ${partition} of ${this.name}`;
    return this.client.callWithRetries(subject, signal, attempt, () => this.refresh(signal));
  }

  async #refresh(): Promise<void> {
    await this.#cluster.addTargetTopic(this.name);
    await this.#cluster.refreshMetadata();
    const partitions = this.#cluster.findTopicPartitionMetadata(this.name);
    this.#leaders = new Map(partitions.map(({ partitionId, leader }) => [partitionId, leader]));
  }
}
