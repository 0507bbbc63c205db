/** The requests that kafkajs lacks, or decodes too slowly. They go through its connections. */
import type { Aborted } from "./batches.js";
import { integers, KafkaCursor, shortText } from "./cursor.js";
import type { RawRequest } from "./internals.js";

const READ_COMMITTED = 1;

export const OFFSET_OUT_OF_RANGE = 1;

/** A leader has moved, or is being chosen: the codes 3, 5, 6, 74 and 75 of Kafka's protocol. */
export const LEADER_MOVED: readonly number[] = [3, 5, 6, 74, 75];

/** Whatever the number of partitions. A broker sends at least one batch, however large. */
const FETCH_BYTES_MAX: number = 16 * 1024 * 1024;

export interface FetchPlan {
  readonly topic: string;
  readonly partitions: readonly { readonly partition: number; readonly offset: number }[];
  readonly partitionBytes: number;
  /** The broker answers when it has so many bytes, or has waited so long. */
  readonly minBytes: number;
  readonly waitMs: number;
}

export interface FetchedPartition {
  readonly partition: number;
  readonly errorCode: number;
  /** The offset after the last message that can be read. */
  readonly end: number;
  readonly aborted: readonly Aborted[];
  readonly bytes: Buffer;
}

function rawRequest<Answer>(
  api: Omit<RawRequest<Answer>["request"], "encode">,
  parts: readonly Buffer[],
  parse: (cursor: KafkaCursor) => Answer,
): RawRequest<Answer> {
  const buffer = Buffer.concat(parts);
  return {
    request: { ...api, encode: () => ({ buf: buffer, buffer }) },
    response: { decode: (bytes) => bytes, parse: (bytes) => parse(new KafkaCursor(bytes)) },
  };
}

function fetchedAt(cursor: KafkaCursor): FetchedPartition {
  const [partition, errorCode] = [cursor.int32(), cursor.int16()];
  const [highWatermark, lastStable] = [cursor.int64(), cursor.int64()];
  cursor.skip(8);
  const aborted = cursor.list(() => ({ producer: cursor.int64(), firstOffset: cursor.int64() }));
  cursor.skip(4);
  const bytes = cursor.take(Math.max(0, cursor.int32()));
  return { partition, errorCode, end: lastStable < 0 ? highWatermark : lastStable, aborted, bytes };
}

/** Fetch 11, with no session: the newest that Kafka 2.3 has, and new enough for zstd. */
export function fetchRequest(plan: FetchPlan): RawRequest<FetchedPartition[]> {
  const { topic, partitions, partitionBytes, minBytes, waitMs } = plan;
  const parts = [
    integers([4, -1], [4, waitMs], [4, minBytes], [4, FETCH_BYTES_MAX], [1, READ_COMMITTED]),
    integers([4, 0], [4, -1], [4, 1]),
    shortText(topic),
    integers([4, partitions.length]),
    ...partitions.map(({ partition, offset }) =>
      integers([4, partition], [4, -1], [8, offset], [8, -1], [4, partitionBytes]),
    ),
    integers([4, 0], [2, 0]),
  ];
  return rawRequest({ apiKey: 1, apiVersion: 11, apiName: "Fetch" }, parts, (cursor) => {
    cursor.skip(4);
    const errorCode = cursor.int16();
    if (errorCode !== 0) throw new Error(`the broker refuses to fetch, with error ${errorCode}`);
    cursor.skip(4);
    const topics = cursor.list(() => {
      cursor.skip(cursor.int16());
      return cursor.list(() => fetchedAt(cursor));
    });
    return topics.flat();
  });
}

export interface EpochEnd {
  readonly errorCode: number;
  /** The latest epoch that the log has, up to the requested epoch. */
  readonly epoch: number;
  /** Where the next epoch starts. -1 if the leader has not reached the requested epoch. */
  readonly offset: number;
}

/** OffsetForLeaderEpoch 3, the first that consumers may send. Kafka 2.3 has it. */
export function epochEndRequest(
  topic: string,
  partition: number,
  epoch: number,
): RawRequest<EpochEnd> {
  const parts = [
    integers([4, -1], [4, 1]),
    shortText(topic),
    integers([4, 1], [4, partition], [4, -1], [4, epoch]),
  ];
  const api = { apiKey: 23, apiVersion: 3, apiName: "OffsetForLeaderEpoch" };
  return rawRequest(api, parts, (cursor) => {
    cursor.skip(8);
    cursor.skip(cursor.int16() + 4);
    const errorCode = cursor.int16();
    cursor.skip(4);
    return { errorCode, epoch: cursor.int32(), offset: cursor.int64() };
  });
}

export const TOPIC_ID_API = { apiKey: 3, apiVersion: 10, apiName: "Metadata" } as const;

/** Metadata 10, which is read only as far as the topic's id. */
export function topicIdRequest(topic: string): RawRequest<string> {
  // A name has at most 249 bytes, and a varint may be padded.
  const length = topic.length + 1;
  const name = [Buffer.of(0x80 | (length & 0x7f), length >> 7), Buffer.from(topic)];
  const parts = [Buffer.of(0, 2), Buffer.alloc(16), ...name, Buffer.alloc(5)];
  return rawRequest(TOPIC_ID_API, parts, (cursor) => {
    const skipText = (): number => cursor.skip(Math.max(0, cursor.unsignedVarint() - 1));
    const skipTags = (): void => {
      for (let count = cursor.unsignedVarint(); count > 0; count--) {
        cursor.unsignedVarint();
        cursor.skip(cursor.unsignedVarint());
      }
    };
    skipTags();
    cursor.skip(4);
    for (let brokers = cursor.unsignedVarint() - 1; brokers > 0; brokers--) {
      cursor.skip(4);
      skipText();
      cursor.skip(4);
      skipText();
      skipTags();
    }
    skipText();
    cursor.skip(4);
    cursor.unsignedVarint();
    if (cursor.int16() !== 0)
      throw Object.assign(new Error(), { type: "UNKNOWN_TOPIC_OR_PARTITION" });
    skipText();
    return cursor.take(16).toString("hex");
  });
}
