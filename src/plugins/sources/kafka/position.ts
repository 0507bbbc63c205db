/**
 * A reader's position in a partition. An offset alone is not enough: a broker that loses the tail
 * of its log gives the same offsets to new messages, under a later leader epoch (KIP-320).
 *
 * So an offset is committed with the topic's identity, and the last message's epoch and timestamp.
 * They are compared with the partition when it is assigned, after a pause, and at a new leader. Only
 * the data folder shows a restore that rolled the group's offset back too; ids then get a generation.
 * An offset without that metadata is taken for one of release 0.1.0, whose ids have no epoch.
 */
import { z } from "zod";
import { type Batches, type KafkaMessage, readBatches } from "../../../protocols/kafka/batches.js";
import { OFFSET_OUT_OF_RANGE } from "../../../protocols/kafka/requests.js";
import type { Topic } from "../../../protocols/kafka/topic.js";

export interface Position {
  /** The next offset to read. */
  readonly offset: number;
  /** A hash of the topic's id. */
  readonly topic: string;
  /** The leader epoch of the message before `offset`, or -1 if it is not known. */
  readonly epoch: number;
  /** The timestamp of the message before `offset`, if it is known. */
  readonly timeMs?: number;
  /** Ids leave out the epochs up to this one, since version 0.1 may have stored those messages. */
  readonly baseEpoch: number;
  /** How often the log was found replaced by one that reuses its epochs, as from a backup. */
  readonly generation: number;
}

const noteSchema = z.object({
  topic: z.string(),
  epoch: z.int(),
  timeMs: z.number().optional(),
  baseEpoch: z.int(),
  generation: z.int(),
});

/** The metadata that is committed with the offset. */
export function noteOf({ topic, epoch, timeMs, baseEpoch, generation }: Position): string {
  return JSON.stringify({ topic, epoch, timeMs, baseEpoch, generation });
}

/** Undefined for an offset that an operator, another client or version 0.1 has set. */
export function positionOf(offset: number, note: string | undefined): Position | undefined {
  try {
    return { ...noteSchema.parse(JSON.parse(note ?? "")), offset };
  } catch {
    return undefined;
  }
}

/** Positive if `left` was written later. */
export function compare(left: Position, right: Position): number {
  return (
    left.generation - right.generation || left.epoch - right.epoch || left.offset - right.offset
  );
}

/** The position at `offset`, once `last` has been read. */
export function positionAfter(
  position: Position,
  last: KafkaMessage | undefined,
  offset: number,
): Position {
  const timeMs = last?.offset === offset - 1 ? last.timeMs : undefined;
  return { ...position, offset, timeMs };
}

/** The id prefix of the messages that were written under the position's epoch. */
export function idPrefixOf(partition: number, position: Position): string {
  const { topic, epoch, baseEpoch, generation } = position;
  const suffix = (epoch > baseEpoch ? `.e${epoch}` : "") + (generation ? `.g${generation}` : "");
  return `${topic}.${partition}${suffix}`;
}

/** Compares positions with what one partition holds now. */
export class PartitionLog {
  readonly #topic: Topic;
  readonly #partition: number;
  readonly #signal: AbortSignal;

  constructor(topic: Topic, partition: number, signal: AbortSignal) {
    this.#topic = topic;
    this.#partition = partition;
    this.#signal = signal;
  }

  /** Takes the epoch and timestamp from the log, for a position that has only an offset. */
  async completed(position: Position): Promise<Position> {
    const { offset } = position;
    const before = await this.#batchAt(offset - 1);
    const timeMs = before?.messages.find((message) => message.offset === offset - 1)?.timeMs;
    return { ...position, timeMs, epoch: (before ?? (await this.#batchAt(offset)))?.epoch ?? -1 };
  }

  /** The position itself if the log still leads to it, or else the one to read on from. */
  async validated(position: Position): Promise<Position> {
    const { offset, epoch, timeMs, generation } = position;
    if (offset === 0) return position;
    if (epoch >= 0 && (await this.#endOf(epoch + 1))) {
      const end = await this.#endOf(epoch);
      if (end && end.offset < offset) return { ...position, ...end, timeMs: undefined };
    }
    const before = await this.#batchAt(offset - 1);
    const last = before?.messages.find((message) => message.offset === offset - 1);
    const differs = last && timeMs !== undefined && last.timeMs !== timeMs;
    if (before && !differs) return position;
    const firsts = await this.#topic.bounds([this.#partition], "earliest", this.#signal);
    const first = firsts.get(this.#partition) as number;
    if (offset <= first) return position;
    // Nothing shows which messages are new. A repeat is better than a loss.
    const start = { ...position, offset: first, epoch: -1, timeMs: undefined, baseEpoch: 0 };
    return epoch < 0 && timeMs === undefined ? start : { ...start, generation: generation + 1 };
  }

  #endOf(epoch: number): Promise<{ epoch: number; offset: number } | undefined> {
    return this.#topic.endOfEpoch(this.#partition, epoch, this.#signal);
  }

  /** Undefined if the log has no such offset. */
  async #batchAt(offset: number): Promise<Batches | undefined> {
    if (offset < 0) return undefined;
    const answer = await this.#topic.fetchBatch(this.#partition, offset, this.#signal);
    const { errorCode, end, aborted, bytes } = answer;
    if (errorCode === OFFSET_OUT_OF_RANGE) return undefined;
    // The log's very end can be fetched, unlike the offset after it.
    if (offset >= end) {
      const after = await this.#topic.fetchBatch(this.#partition, offset + 1, this.#signal);
      if (after.errorCode === OFFSET_OUT_OF_RANGE) return undefined;
    }
    return readBatches(bytes, { offset, aborted, withLabels: false });
  }
}
