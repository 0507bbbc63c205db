/** The history's lanes, and what it says of itself. Times are nanoseconds since 1970. */
import type { HistoryStatus } from "./ledger.js";

/** Lanes are freed a segment at a time, so topics of unlike weight have different lanes. */
export const HISTORY_TIERS = 6;

/** `@` is in no id, so no lane of the user's has such a name. */
export function historyLane(messages: "small" | "large", tier: number): string {
  return `history@${messages}-${tier}`;
}

export function isHistoryLane(lane: string): boolean {
  return lane.startsWith("history@");
}

export const HISTORY_LANES: readonly string[] = (["small", "large"] as const).flatMap((messages) =>
  Array.from({ length: HISTORY_TIERS }, (_, tier) => historyLane(messages, tier)),
);

/** Why the history gives up Records. */
export type RemovalCause = "max_size" | "max_age" | "min_free" | "forgotten";

/** Both ends are included. */
export interface TimeSpan {
  readonly first_time: bigint;
  readonly last_time: bigint;
}

export interface HistoryTopic extends TimeSpan {
  readonly topic: string;
  /** The type of its newest Record, if that has a schema. */
  readonly type?: string;
  readonly records: number;
  /** What they take on the disk, and what their payloads take in memory. */
  readonly bytes: number;
  readonly payload_bytes: number;
}

/** The times are absent while it has no Record. */
export interface HistoryContents extends HistoryStatus, Partial<TimeSpan> {
  readonly records: number;
  readonly topics: readonly HistoryTopic[];
}

/** A timeline travels over the link, so it has at most so many topics, with so many spans each. */
export const TIMELINE_TOPICS_MAX = 128;
export const TIMELINE_SPANS_MAX = 24;

export type SpanMs = readonly [fromMs: number, toMs: number];

export interface TimelineTopic extends Pick<HistoryTopic, "topic" | "records" | "bytes"> {
  /** In order, in milliseconds since 1970. Between two, the history has nothing of the topic. */
  readonly spans: readonly SpanMs[];
}

/** When the history has each topic. */
export interface HistoryTimeline {
  /** By name. */
  readonly topics: readonly TimelineTopic[];
  /** How many further topics it has. Those with the fewest Records are left out. */
  readonly unlisted: number;
}
