/** What the checkpoint has of the history. Times are decimal nanoseconds. */
import type { Counts } from "../../record/ledger.js";
import { type ByName, isTime } from "../log/block.js";
import {
  isCount,
  isCounts,
  isText,
  listOf,
  namedOf,
  objectOf,
  optional,
  type Shape,
} from "../shape.js";

/** Keeps a window from the history's `max_size` and `max_age`. */
export interface Pin {
  readonly start: string;
  readonly end: string;
  /** Topics or globs. By default, all. */
  readonly topics?: readonly string[];
  /** The data folder's age at which it ends by itself. */
  readonly untilAgeMs: number;
}

/** The limits stay in force without the `history` section, so that leaving it out deletes nothing. */
export interface HistoryState {
  readonly maxBytes: number;
  readonly maxAgeMs: number;
  /** Records, by cause. */
  readonly removed: Counts;
  /** By topic: the first and the last time of each stretch that has been removed. */
  readonly evicted: ByName<readonly (readonly [string, string])[]>;
  /** The segments of the last removals, which a crash may have left although they are counted. */
  readonly counted: readonly string[];
  readonly pins: ByName<Pin>;
}

const isSpan: Shape = (span) => Array.isArray(span) && isTime(span[0]) && isTime(span[1]);

export const isHistoryState: Shape = objectOf({
  maxBytes: isCount,
  maxAgeMs: isCount,
  removed: isCounts,
  evicted: namedOf(listOf(isSpan)),
  counted: listOf(isText),
  pins: namedOf(
    objectOf({ start: isTime, end: isTime, topics: optional(listOf(isText)), untilAgeMs: isCount }),
  ),
});

/** Sets the limits, where Infinity is none. */
export function withLimits(
  state: HistoryState | undefined,
  limits: { readonly max_size: number; readonly max_age: number },
): HistoryState {
  const stored = (limit: number): number => Math.ceil(Math.min(limit, Number.MAX_SAFE_INTEGER));
  return {
    ...(state ?? { removed: {}, evicted: {}, counted: [], pins: {} }),
    maxBytes: stored(limits.max_size),
    maxAgeMs: stored(limits.max_age),
  };
}
