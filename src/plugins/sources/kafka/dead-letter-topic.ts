import { isUtf8 } from "node:buffer";
import type { KafkaFault } from "../../../protocols/kafka/fault.js";
import type { Topic } from "../../../protocols/kafka/topic.js";
import { bufferOf } from "../../../support/bytes.js";
import { messageOf } from "../../../support/errors.js";
import type { PluginContext } from "../../api/context.js";
import type { Cluster } from "../../destinations/kafka/connection.js";
import { type Outgoing, Producer, requestFrom } from "../../destinations/kafka/producer.js";
import type { Malformed, Part } from "./decoder.js";
import { compare, noteOf, type Position, positionOf } from "./position.js";

/** With every byte escaped and in base64 too, this still fits a broker's default limit. */
const RAW_BYTES_MAX: number = 128 * 1024;
const REQUEST_BYTES: number = 256 * 1024;

/** A retry would not help with these errors, and the messages are parked in the data folder too. */
const REFUSALS: readonly unknown[] = [
  "MESSAGE_TOO_LARGE",
  "RECORD_LIST_TOO_LARGE",
  "TOPIC_AUTHORIZATION_FAILED",
  "GROUP_AUTHORIZATION_FAILED",
  "CLUSTER_AUTHORIZATION_FAILED",
  "INVALID_TOPIC_EXCEPTION",
];

interface DeadLetterSettings {
  readonly name: string;
  readonly partitions: number;
  readonly timeoutMs: number;
  /**
   * Another group that reads the same messages. While that group has members, they write the topic.
   */
  readonly defersTo?: string;
}

type ReadPart = Part & { readonly next: Position };

function letterOf(name: string, topic: string, partition: number, bad: Malformed): Outgoing {
  const { offset, value: given } = bad.message;
  const whole = bufferOf(given ?? new Uint8Array());
  const raw = whole.subarray(0, RAW_BYTES_MAX);
  const value = JSON.stringify({
    error: bad.reason,
    raw: raw.toString(),
    raw_base64: isUtf8(raw) ? undefined : raw.toString("base64"),
    cut_from: raw.length < whole.length ? whole.length : undefined,
    topic,
    partition,
    offset,
  });
  const key = `${topic}/${partition}/${offset}`;
  return { topic: name, key, value, bytes: Buffer.byteLength(value) + key.length + 64 };
}

/**
 * Writes malformed messages to a Kafka topic. The range of offsets that has been written is kept as
 * the offset of a group without members, so another group, or a restart, does not write them again.
 */
export class DeadLetterTopic {
  readonly #settings: DeadLetterSettings;
  readonly #cluster: Cluster;
  readonly #context: PluginContext;
  #producer: Producer | undefined;
  #refusal: string | undefined;

  constructor(settings: DeadLetterSettings, cluster: Cluster, context: PluginContext) {
    this.#settings = settings;
    this.#cluster = cluster;
    this.#context = context;
  }

  async create(topic: Topic, signal: AbortSignal): Promise<void> {
    const { name, partitions } = this.#settings;
    await this.#unlessRefused(topic.client.ensureTopic(name, partitions, signal));
  }

  /** Resolves to false if the broker refuses the messages permanently. Throws in an outage. */
  async write(topic: Topic, part: ReadPart, signal: AbortSignal): Promise<boolean> {
    const { assigned, malformed } = part;
    const next = (malformed.at(-1) as Malformed).message.offset + 1;
    const work = async (): Promise<void> => {
      if (await this.#isLeftToOthers(topic, signal)) assigned.parkedFrom = next;
      else await this.#write(topic, part, next, signal);
    };
    const isWritten = await this.#unlessRefused(work());
    if (!isWritten) assigned.parkedFrom = next;
    return isWritten;
  }

  async close(): Promise<void> {
    await this.#producer?.client.close();
    this.#producer = undefined;
  }

  async #isLeftToOthers(topic: Topic, signal: AbortSignal): Promise<boolean> {
    const { defersTo } = this.#settings;
    if (defersTo === undefined) return false;
    const { groups } = await topic.inGroup(defersTo, signal, (coordinator) =>
      coordinator.describeGroups({ groupIds: [defersTo] }),
    );
    return groups.some(({ members }) => members.length > 0);
  }

  async #write(
    topic: Topic,
    { assigned: { partition, parkedFrom }, malformed, next: position }: ReadPart,
    next: number,
    signal: AbortSignal,
  ): Promise<void> {
    const { name, timeoutMs } = this.#settings;
    const groupId = `${name}.written`;
    const mark = (await topic.offsetsOf(groupId, [partition], signal)).get(partition);
    const [, start = "0", note] = /^(\d+) ?(.*)$/.exec(mark?.note ?? "") ?? [];
    const [from, to] = [Number(start), mark?.offset ?? 0];
    const marked = positionOf(to, note) ?? { ...position, epoch: position.baseEpoch };
    // A later epoch may have reused the offsets in the range.
    const isLater =
      position.topic !== marked.topic || compare({ ...position, offset: to }, marked) > 0;
    const letters = malformed
      .filter(({ message }) => isLater || message.offset < from || message.offset >= to)
      .map((bad) => letterOf(name, topic.name, partition, bad));
    if (letters.length === 0) return;
    const settings = { compression: "none", timeoutMs } as const;
    this.#producer ??= await Producer.connect(this.#cluster, settings, signal);
    for (let sent = 0; sent < letters.length; ) {
      const request = requestFrom(letters, sent, REQUEST_BYTES);
      await this.#producer.send(request, signal);
      sent += request.length;
    }
    const touches = parkedFrom <= to && from <= next;
    const last = touches && !isLater && to > next ? marked : { ...position, offset: next };
    const first = touches ? Math.min(from, parkedFrom) : parkedFrom;
    const range = { offset: last.offset, note: `${first} ${noteOf(last)}` };
    const nobody = { groupId, memberId: "", groupGenerationId: -1 };
    await topic.commit(nobody, new Map([[partition, range]]), signal);
  }

  async #unlessRefused(work: Promise<void>): Promise<boolean> {
    try {
      await work;
      return true;
    } catch (error) {
      const { type } = error as KafkaFault;
      if (!REFUSALS.includes(type)) throw error;
      const outcome = "malformed messages are only parked in the data folder";
      if (type !== this.#refusal) this.#context.log.warn({}, `${messageOf(error)}; ${outcome}`);
      this.#refusal = type;
      return false;
    }
  }
}
