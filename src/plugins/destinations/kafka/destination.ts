import { z } from "zod";
import type { KafkaFault } from "../../../protocols/kafka/fault.js";
import type { DcRecord } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "../../api/destination.js";
import { Cluster } from "./connection.js";
import { clusterKeys, partitionCount } from "./keys.js";
import { type Message, MessageMaker, messageKeys, PLAUSIBLE_LIMIT_BYTES } from "./messages.js";
import { Producer, requestFrom } from "./producer.js";

/**
 * Small enough for a slow link to carry within the timeout, and for kafkajs, whose work on a
 * request grows with the square of its messages.
 */
const REQUEST_BYTES: number = 256 * 1024;

/** For this long, the Records of a topic that the broker has refused are parked without asking. */
const TOPIC_REFUSAL_MS = 300_000;

const config = z
  .strictObject({
    ...clusterKeys.shape,
    ...messageKeys.shape,
    compression: z.enum(["none", "gzip"]).default("none").describe("How requests are compressed."),
    partitions: partitionCount
      .optional()
      .describe("With it, a missing `topic` is created. By default that is left to the broker."),
  })
  .refine(({ topic, partitions }) => topic !== undefined || partitions === undefined, {
    path: ["partitions"],
    error: "partitions needs topic",
  });

type Config = z.output<typeof config>;

function isTooLarge({ type }: KafkaFault): boolean {
  return type === "MESSAGE_TOO_LARGE" || type === "RECORD_LIST_TOO_LARGE";
}

/** Has one request under way at a time, which keeps the order within each partition. */
class KafkaTopics implements Destination {
  readonly #config: Config;
  readonly #context: DestinationContext;
  readonly #cluster: Cluster;
  readonly #maker: MessageMaker;
  /** When the engine splits a batch to park a Record, it gives the same objects again. */
  readonly #acknowledged = new WeakSet<DcRecord>();
  readonly #refusedRecords = new WeakMap<DcRecord, BadRecordError>();
  readonly #refusedTopics = new Map<string, { refusal: BadRecordError; untilMs: number }>();
  #producer: Producer | undefined;
  /** Shrinks to what the broker takes. */
  #requestBytes = 0;

  constructor(config: Config, context: DestinationContext, cluster: Cluster) {
    this.#config = config;
    this.#context = context;
    this.#cluster = cluster;
    this.#maker = new MessageMaker(config, context.log);
  }

  check(record: DcRecord): void {
    const refusal = this.#refusalOf(this.#maker.make(record));
    if (refusal) throw refusal;
  }

  async connect(signal: AbortSignal): Promise<void> {
    const { compression, timeout: timeoutMs, max_message_size, topic, partitions } = this.#config;
    const settings = { compression, timeoutMs };
    this.#requestBytes = Math.min(REQUEST_BYTES, max_message_size);
    this.#producer = await Producer.connect(this.#cluster, settings, signal);
    if (topic && partitions) await this.#producer.client.ensureTopic(topic, partitions, signal);
  }

  async write({ records, signal, sent }: DestinationBatch): Promise<void> {
    const { client } = this.#producer as Producer;
    const messages: Message[] = [];
    let refusal: BadRecordError | undefined;
    for (const record of records) {
      if (this.#acknowledged.has(record)) continue;
      const message = this.#maker.make(record);
      refusal = this.#refusalOf(message);
      if (refusal) break;
      messages.push(message);
    }
    const bytesBefore = client.bytesWritten;
    const stored = await this.#sendUntilRefused(messages, signal).finally(() =>
      sent(client.bytesWritten - bytesBefore),
    );
    refusal = stored.refusal ?? refusal;
    if (!refusal) return;
    for (const { record } of messages.slice(0, stored.count)) this.#acknowledged.add(record);
    throw refusal;
  }

  async close(): Promise<void> {
    await this.#producer?.client.close();
    this.#producer = undefined;
  }

  /** Halves a request that is refused, until it passes or the Record at fault is alone. */
  async #sendUntilRefused(
    messages: readonly Message[],
    signal: AbortSignal,
  ): Promise<{ count: number; refusal?: BadRecordError }> {
    const producer = this.#producer as Producer;
    let limitBytes = this.#requestBytes;
    for (let count = 0; count < messages.length; ) {
      const request = requestFrom(messages, count, limitBytes);
      try {
        await producer.send(request, signal);
        count += request.length;
      } catch (error) {
        const fault = error as KafkaFault;
        const isBadTag = !this.#config.topic && fault.type === "INVALID_TOPIC_EXCEPTION";
        if (!isBadTag && !isTooLarge(fault)) throw fault;
        if (request.length === 1)
          return { count, refusal: this.#reject(request[0] as Message, fault) };
        limitBytes = request.reduce((bytes, message) => bytes + message.bytes, 0) / 2;
      }
    }
    // No Record was at fault, so what had to shrink was too much for the broker.
    this.#requestBytes = limitBytes;
    return { count: messages.length };
  }

  /** Notes why the message was refused alone, or throws if the set-up is at fault. */
  #reject({ record, topic, bytes }: Message, fault: KafkaFault): BadRecordError {
    const refusal = new BadRecordError(fault.message);
    if (!isTooLarge(fault)) {
      const untilMs = this.#context.clock.monotonicMs() + TOPIC_REFUSAL_MS;
      this.#refusedTopics.set(topic, { refusal, untilMs });
    } else if (bytes <= PLAUSIBLE_LIMIT_BYTES) {
      throw new Error(`${fault.message}, at only ${bytes} bytes: raise max.message.bytes`);
    }
    this.#refusedRecords.set(record, refusal);
    return refusal;
  }

  #refusalOf({ record, topic }: Message): BadRecordError | undefined {
    const ofTopic = this.#refusedTopics.get(topic);
    if (ofTopic && ofTopic.untilMs > this.#context.clock.monotonicMs()) return ofTopic.refusal;
    this.#refusedTopics.delete(topic);
    return this.#refusedRecords.get(record);
  }
}

export const kafkaDestination: DestinationDefinition<
  "kafka",
  Config,
  z.input<typeof config>
> = defineDestination({
  kind: "kafka",
  description: "JSON messages in Kafka, acknowledged by all replicas; each Record at least once.",
  config,
  create: async (options, context) =>
    new KafkaTopics(options, context, await Cluster.of(options, context)),
});
