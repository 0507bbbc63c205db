import kafkajs, {
  type ICustomPartitioner,
  type Producer as KafkajsProducer,
  type TopicMessages,
} from "kafkajs";
import type { KafkaClient } from "../../../protocols/kafka/client.js";
import { partitionOf } from "../../../protocols/kafka/partitioner.js";
import type { Cluster } from "./connection.js";

const INT32_MAX: number = 2 ** 31 - 1;

interface ProducerSettings {
  readonly compression: "none" | "gzip";
  readonly timeoutMs: number;
}

export interface Outgoing {
  readonly topic: string;
  readonly key: string;
  readonly value: string | Buffer;
  readonly headers?: Record<string, string>;
  /** Before compression. */
  readonly bytes: number;
}

/** The messages from `first` on that fit, and at least one. */
export function requestFrom<Message extends Outgoing>(
  messages: readonly Message[],
  first: number,
  limitBytes: number,
): Message[] {
  const request: Message[] = [];
  for (let at = first, bytes = 0; at < messages.length; at++) {
    const message = messages[at] as Message;
    bytes += message.bytes;
    if (bytes > limitBytes && request.length > 0) break;
    request.push(message);
  }
  return request;
}

/** As in kafkajs, whose own hash works on bigints. */
const createPartitioner: ICustomPartitioner =
  () =>
  ({ message, partitionMetadata }) =>
    partitionOf(message.key as string, partitionMetadata.length);

function byTopic(messages: readonly Outgoing[]): TopicMessages[] {
  const topics = new Map<string, TopicMessages>();
  for (const { topic, key, value, headers } of messages) {
    const entry = topics.get(topic) ?? { topic, messages: [] };
    entry.messages.push({ key, value, headers });
    topics.set(topic, entry);
  }
  return [...topics.values()];
}

function subjectOf(topics: readonly TopicMessages[]): string {
  const names = topics.slice(0, 10).map(({ topic }) => topic);
  if (topics.length === 1) return `the topic ${names[0]}`;
  return `one of the topics ${names.join(", ")}${topics.length > names.length ? ", …" : ""}`;
}

/** One connection to the cluster. */
export class Producer {
  readonly client: KafkaClient;
  readonly #producer: KafkajsProducer;
  readonly #settings: ProducerSettings;

  private constructor(client: KafkaClient, producer: KafkajsProducer, settings: ProducerSettings) {
    this.client = client;
    this.#producer = producer;
    this.#settings = settings;
  }

  static async connect(
    cluster: Cluster,
    settings: ProducerSettings,
    signal: AbortSignal,
  ): Promise<Producer> {
    const { client, role } = await cluster.connect(
      ({ kafka }) => kafka.producer({ createPartitioner }),
      signal,
    );
    return new Producer(client, role, settings);
  }

  /** Resolves once every in-sync replica has the messages. Fails with a `KafkaFault`. */
  async send(messages: readonly Outgoing[], signal: AbortSignal): Promise<void> {
    const { compression, timeoutMs } = this.#settings;
    const topicMessages = byTopic(messages);
    const request = {
      topicMessages,
      acks: -1,
      timeout: Math.min(timeoutMs, INT32_MAX),
      compression: kafkajs.CompressionTypes[compression === "gzip" ? "GZIP" : "None"],
    };
    await this.client.callWithRetries(
      subjectOf(topicMessages),
      signal,
      () => this.#producer.sendBatch(request),
      async ({ type }) => {
        if (type === "UNKNOWN_TOPIC_OR_PARTITION") await this.#refuseTwins(topicMessages, signal);
      },
    );
  }

  /** Kafka will not create `a_b` beside `a.b`, but tells a producer only that it is unknown. */
  async #refuseTwins(topics: readonly TopicMessages[], signal: AbortSignal): Promise<void> {
    const unified = (name: string): string => name.replaceAll(".", "_");
    await this.client.call(subjectOf(topics), signal, async () => {
      const admin = this.client.kafka.admin();
      await admin.connect();
      const existing = new Map((await admin.listTopics()).map((name) => [unified(name), name]));
      await admin.disconnect();
      if (topics.every(({ topic }) => (existing.get(unified(topic)) ?? topic) === topic)) return;
      throw Object.assign(new Error(), { type: "INVALID_TOPIC_EXCEPTION" });
    });
  }
}
