import type { KafkaMessage } from "../../../protocols/kafka/batches.js";
import type { Reading } from "../../../record/reading.js";
import type { Channel, RawRecord } from "../../../record/record.js";
import type { AssignedPartition } from "./partitions.js";

/** Robots and topics are the senders' to choose, so the cache starts afresh at this size. */
const CHANNELS_MAX = 65_536;

export interface Malformed {
  readonly message: KafkaMessage;
  readonly reason: string;
}

/** Messages of one partition that go into one batch, and what a `Decoder` has made of them. */
export interface Part {
  readonly assigned: AssignedPartition;
  /** The prefix of the Records' ids. */
  readonly idPrefix: string;
  readonly messages: readonly KafkaMessage[];
  readonly records: RawRecord[];
  readonly malformed: Malformed[];
  readonly filtered: Record<string, number>;
  readings?: Reading[];
}

export interface Decoder {
  /** Whether the decoder reads keys and headers. */
  readonly withLabels: boolean;
  /** Fills in the parts of one round. Each assigned partition has at least one part. */
  decode(parts: readonly Part[], partitionCount: number): void;
  /** The partition that a robot's messages come in, where that is known. */
  homeOf(robot: string): number | undefined;
}

/** One object for each partition, id prefix and key. */
export class KafkaChannels {
  readonly #known = new WeakMap<
    AssignedPartition,
    { idPrefix: string; byKey: Map<string, Channel> }
  >();

  of({ assigned, idPrefix }: Part): Map<string, Channel> {
    const known = this.#known.get(assigned);
    if (known?.idPrefix === idPrefix && known.byKey.size <= CHANNELS_MAX) return known.byKey;
    const byKey = new Map<string, Channel>();
    this.#known.set(assigned, { idPrefix, byKey });
    return byKey;
  }
}

/** Kafka's time of the message. A producer may have left it out. */
export function timeOf({ timeMs }: KafkaMessage, nowNs: bigint): bigint {
  return timeMs > 0 && timeMs < 9e12 ? BigInt(timeMs) * 1_000_000n : nowNs;
}
