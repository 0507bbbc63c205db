/** What the console asks of a place that has Records. All of it runs on the reading thread. */
import { nanosOfMs } from "../../../record/record.js";
import type { TimeRange } from "../points.js";
import type { Sample } from "../sample.js";

/** One query reads about this many rows, so that other requests get their turn. */
export const PAGE_ROWS = 10_000;

/** A search for origins, or for one origin's last Records, looks at so many of a topic's newest. */
export const SEARCHED_ROWS_MAX = 5_000_000;

export const TOPICS_MAX = 8192;

export interface TopicPart {
  /** A topic, or a Dataset's id. */
  readonly topic: string;
  readonly origin?: string | undefined;
  /** One sender speaks for several robots, so a payload's `robot_id` counts as its origin. */
  readonly byRobotId?: boolean;
}

export interface Scan extends TopicPart {
  readonly fields: readonly string[];
  /** Whether `Visit` needs each Record's origin. */
  readonly byOrigin: boolean;
}

/** `values` begins with those of the fields, of which only the finite numbers count. */
export type Visit = (timeMs: number, values: readonly unknown[], origin: string) => void;

export interface Latest {
  readonly toMs: number;
  readonly count: number;
  /** A larger payload is left out. */
  readonly bytesMax: number;
}

export interface Reading<Mark> {
  readonly range: TimeRange;
  /** What was stored before this mark may be left out. */
  readonly since?: Mark | undefined;
  readonly signal: AbortSignal;
}

export interface RecordStore<Mark = unknown> {
  /** Its marks are times, so a reading `since` one misses a Record that arrives late. */
  readonly missesLate?: boolean;
  /** Stands for what is stored now. Undefined when it has nothing of the topic. */
  mark(topic: string): Promise<Mark | undefined>;
  /** Visits the range's Records in any order, and some perhaps twice. */
  scan(scan: Scan, reading: Reading<Mark>, visit: Visit): Promise<void>;
  /** Newest first. */
  latest(part: TopicPart, latest: Latest): Promise<Sample[]>;
  /** The last Record of each topic that is wanted. */
  topics(isWanted: (topic: string) => boolean): Promise<Sample[]>;
  /** A page at a time, the newest Records' first. */
  origins(part: TopicPart): AsyncIterable<readonly string[]>;
}

/** Every nanosecond that `millisOf` puts in the range. */
export function nanosOfRange([fromMs, toMs]: TimeRange): readonly [from: bigint, to: bigint] {
  return [nanosOfMs(fromMs), nanosOfMs(toMs) + 999n];
}

/** A Record is usually stored within this long of its own time. */
const DELIVERY_MS = 15_000;

/** For a store whose marks are times: the part of the range that new Records are likely to be in. */
export function rangeSince({ range, since }: Reading<number>): TimeRange {
  return since === undefined ? range : [Math.max(range[0], since - DELIVERY_MS), range[1]];
}
