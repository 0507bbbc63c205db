import type { KafkaClient } from "../../../protocols/kafka/client.js";
import type { MemberIdentity } from "../../../protocols/kafka/membership.js";
import { Topic } from "../../../protocols/kafka/topic.js";
import type { Source, SourceBatch, SourceContext } from "../../api/source.js";
import { Cluster } from "../../destinations/kafka/connection.js";
import type { KafkaSourceConfig } from "./config.js";
import { DeadLetterTopic } from "./dead-letter-topic.js";
import type { Decoder } from "./decoder.js";
import { FetchLoop } from "./fetch-loop.js";
import { KafkaSession } from "./session.js";

/** Short, so that a broker's return is noticed well within a session. */
const RECONNECT = { min_backoff: 250, max_backoff: 2000 };

interface ConsumerOptions {
  readonly decoder: Decoder;
  /** Another group, whose members write the dead-letter topic in place of this group. */
  readonly defersTo?: string;
  /** Set when another Source of this process parks the same messages. */
  readonly skipsMalformed?: boolean;
}

/** A Source that is a member of a consumer group. */
export async function createConsumer(
  config: KafkaSourceConfig,
  context: SourceContext,
  { decoder, defersTo, skipsMalformed = false }: ConsumerOptions,
): Promise<Source> {
  const { group = context.id, session_timeout, dead_letter_topic: name, commit } = config;
  const cluster = await Cluster.of(config, context);
  const member: MemberIdentity = { groupId: group, sessionMs: session_timeout, memberId: "" };
  const settings = { partitions: config.partitions, timeoutMs: config.timeout, defersTo };
  const deadLetters =
    name === undefined ? undefined : new DeadLetterTopic({ ...settings, name }, cluster, context);
  let client: KafkaClient | undefined;
  let session: KafkaSession | undefined;
  let attempts = 0;
  return {
    reconnect: RECONNECT,
    async connect(signal): Promise<void> {
      attempts++;
      const connected = await cluster.connect((made) => made.cluster(), signal);
      client = connected.client;
      const topic = new Topic(config.topic, client, connected.role);
      await deadLetters?.create(topic, signal);
      session = await KafkaSession.open(topic, member, config, context, signal);
    },
    read(signal): AsyncIterable<SourceBatch> {
      const parts = { decoder, deadLetters, skipsMalformed, commit, followsOutage: attempts > 1 };
      return new FetchLoop({
        ...parts,
        session: session as KafkaSession,
        context,
        signal,
      }).batches();
    },
    async disconnect(): Promise<void> {
      await Promise.all([session?.end(), deadLetters?.close(), client?.close()]);
      [session, client] = [undefined, undefined];
    },
  };
}
