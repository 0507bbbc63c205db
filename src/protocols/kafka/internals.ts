/**
 * Repairs to kafkajs 2.2.4, which is no longer maintained. They reach into its private parts,
 * which is why the version is pinned, and they touch only the one client that they are given.
 *
 * - An idle connection sets a timer in the past again and again, which wastes CPU.
 * - An answer that is not Kafka's throws inside the socket's listener, which ends the process.
 * - It cannot parse an IPv6 address.
 */
import type { Socket } from "node:net";
import type { Kafka } from "kafkajs";

interface RequestQueue {
  readonly pending: readonly unknown[];
  scheduleCheckPendingRequests(): void;
}

interface Connection {
  readonly requestQueue: RequestQueue;
  readonly socket: Socket;
  processData(bytes: Buffer): void;
}

export interface Seed {
  readonly host: string;
  readonly port: number;
}

export interface RawRequest<Answer> {
  readonly request: {
    readonly apiKey: number;
    readonly apiVersion: number;
    readonly apiName: string;
    /** What kafkajs reads of one of its encoders. */
    encode(): { readonly buf: Buffer; readonly buffer: Buffer };
  };
  readonly response: { decode(bytes: Buffer): Buffer; parse(bytes: Buffer): Answer };
}

interface OfTopic<Partition> {
  readonly topic: string;
  readonly partitions: readonly Partition[];
}

export interface StoredOffset {
  readonly partition: number;
  /** `-1` where the group has none. */
  readonly offset: string;
  readonly metadata?: string | null;
}

export interface Member {
  readonly groupId: string;
  readonly groupGenerationId: number;
  readonly memberId: string;
}

export interface Joined {
  readonly generationId: number;
  readonly memberId: string;
  /** Only the group's leader is given the members. */
  readonly members: readonly { readonly memberId: string; readonly memberMetadata: Buffer }[];
}

/** The connections to one broker. */
export interface Broker {
  readonly versions: Readonly<Record<number, { readonly maxVersion: number }>>;
  readonly connectionPool: { send<Answer>(request: RawRequest<Answer>): Promise<Answer> };
  metadata(topics: readonly string[]): Promise<{
    readonly topicMetadata: readonly { readonly partitionMetadata: readonly unknown[] }[];
  }>;
  joinGroup(request: object): Promise<Joined>;
  syncGroup(request: object): Promise<{ readonly memberAssignment: Buffer }>;
  heartbeat(request: Member): Promise<unknown>;
  leaveGroup(request: Member): Promise<unknown>;
  offsetCommit(request: Member & { topics: readonly OfTopic<StoredOffset>[] }): Promise<unknown>;
  offsetFetch(request: {
    groupId: string;
    topics: readonly OfTopic<{ partition: number }>[];
  }): Promise<{ readonly responses: readonly OfTopic<StoredOffset>[] }>;
  describeGroups(request: { groupIds: readonly string[] }): Promise<{
    readonly groups: readonly { readonly members: readonly unknown[] }[];
  }>;
}

/** What lies under a producer, a consumer or an admin of kafkajs. */
export interface Cluster {
  readonly connectionPoolBuilder: {
    build(broker?: Seed): Promise<{ readonly pool: readonly Connection[] }>;
  };
  connect(): Promise<void>;
  addTargetTopic(topic: string): Promise<void>;
  refreshMetadata(): Promise<void>;
  findTopicPartitionMetadata(topic: string): readonly { partitionId: number; leader: number }[];
  findBroker(node: { nodeId: number }): Promise<Broker>;
  findGroupCoordinator(group: { groupId: string }): Promise<Broker>;
  fetchTopicsOffset(
    topics: readonly (OfTopic<{ partition: number }> & { fromBeginning: boolean })[],
  ): Promise<readonly OfTopic<StoredOffset>[]>;
}

function repairConnection(connection: Connection): void {
  const queue = connection.requestQueue;
  const schedule = queue.scheduleCheckPendingRequests.bind(queue);
  // With nothing queued, the original sets a timer in the past, whose callback calls it again.
  queue.scheduleCheckPendingRequests = (): void => {
    if (queue.pending.length > 0) schedule();
  };
  const processData = connection.processData.bind(connection);
  // The original throws out of the socket's listener, which would end the process.
  connection.processData = (bytes): void => {
    try {
      processData(bytes);
    } catch {
      connection.socket.destroy(new Error("the answer is not Kafka's"));
    }
  };
}

/**
 * Also gives the client its first broker, since kafkajs cannot parse an IPv6 address. Returns the
 * maker of its clusters.
 */
export function repair(kafka: Kafka, seed: Seed): (options: object) => Cluster {
  const parts = kafka as unknown as Record<symbol, (options: unknown) => Cluster>;
  const key = Object.getOwnPropertySymbols(kafka).find(
    ({ description }) => description === "private:Kafka:createCluster",
  );
  const createCluster = key && parts[key];
  if (!key || !createCluster) throw new Error("dc-engine needs kafkajs 2.2.4, not another version");
  parts[key] = (options): Cluster => {
    const cluster = createCluster(options);
    const builder = cluster.connectionPoolBuilder;
    const { build } = builder;
    builder.build = async (broker = seed): ReturnType<typeof build> => {
      const connections = await build(broker);
      connections.pool.forEach(repairConnection);
      return connections;
    };
    return cluster;
  };
  return parts[key];
}
