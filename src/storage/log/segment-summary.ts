/** What one segment has of each topic, and where in it each stretch of time lies. */
import { crc32 } from "node:zlib";
import type { Counts } from "../../record/ledger.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import { isCount, isCounts, isText, listOf, objectOf, optional, type Shape } from "../shape.js";
import { isTime, type Moment } from "./block.js";
import type { WrittenBlock } from "./commit.js";
import { isLatchedChannel, slotOf } from "./latched-slot.js";

/** A reader of one minute looks at the headers of at most about twice this much besides. */
const STRETCH_BYTES: number = 4 * 1024 * 1024;
const STRETCH_MS = 120_000;

/** Past this many entries, a latched topic's further slots share one. */
const SLOTTED_ENTRIES_MAX = 1024;

/** The earliest and the latest Record time. */
export interface Times {
  first: bigint;
  last: bigint;
}

export interface TopicSummary extends Times {
  readonly topic: string;
  readonly origin: string;
  readonly type: string | undefined;
  /** Whether the history keeps these Records. */
  readonly kept: boolean;
  /** For a latched topic, a checksum of `slotOf`. Each slot has a summary of its own. */
  readonly slot: number | undefined;
  records: number;
  bytes: number;
  payloadBytes: number;
}

/** A stretch begins where the one before ends, or where the segment starts. */
interface Stretch extends Times {
  end: number;
}

export function slotNumberOf(record: RoutedRecord): number {
  return crc32(slotOf(record));
}

function widen(times: Times, first: bigint, last: bigint): void {
  if (first < times.first) times.first = first;
  if (last > times.last) times.last = last;
}

function keyOf({ topic, origin, type, kept, slot }: Omit<TopicSummary, keyof Amounts>): string {
  return JSON.stringify([topic, origin, type, kept, slot]);
}

type Amounts = Pick<TopicSummary, "records" | "bytes" | "payloadBytes" | "first" | "last">;
type Stored<Value> = Omit<Value, keyof Times> & { first: string; last: string };

export interface StoredSummary {
  readonly end: number;
  readonly before: Counts;
  readonly moments: readonly [Moment, Moment];
  readonly topics: readonly Stored<TopicSummary>[];
  readonly stretches: readonly Stored<Stretch>[];
}

const isFigure: Shape = Number.isFinite;
const isMoment: Shape = objectOf({
  boot: isText,
  monotonicMs: isFigure,
  ageMs: isFigure,
  startedMs: optional(isFigure),
  clockMs: optional(isFigure),
});

export const isStoredSummary: Shape = objectOf({
  end: isCount,
  before: isCounts,
  moments: (moments) => Array.isArray(moments) && isMoment(moments[0]) && isMoment(moments[1]),
  topics: listOf(
    objectOf({
      topic: isText,
      origin: isText,
      type: optional(isText),
      slot: optional(isCount),
      records: isCount,
      bytes: isCount,
      payloadBytes: isCount,
      first: isTime,
      last: isTime,
    }),
  ),
  stretches: listOf(objectOf({ end: isCount, first: isTime, last: isTime })),
});

export class SegmentSummary {
  /** The summary describes the segment up to this offset. */
  end: number;
  /** The lane's counts before the segment. These two are known once it has a block. */
  before: Counts | undefined;
  /** Of its first and its last commit. A segment is the work of one process. */
  moments: readonly [Moment, Moment] | undefined;
  /** Whether the history keeps any of its Records. */
  isKept = false;
  readonly stretches: Stretch[] = [];
  readonly #start: number;
  readonly #topics = new Map<string, TopicSummary>();
  readonly #byChannel = new WeakMap<RoutedChannel, TopicSummary>();
  #stretchBeganMs = 0;

  constructor(start: number) {
    this.#start = start;
    this.end = start;
  }

  static restore(start: number, stored: StoredSummary): SegmentSummary {
    const summary = new SegmentSummary(start);
    const timesOf = ({ first, last }: Stored<Times>): Times => ({
      first: BigInt(first),
      last: BigInt(last),
    });
    Object.assign(summary, { end: stored.end, before: stored.before, moments: stored.moments });
    for (const one of stored.stretches) summary.stretches.push({ end: one.end, ...timesOf(one) });
    for (const one of stored.topics) summary.#topics.set(keyOf(one), { ...one, ...timesOf(one) });
    summary.isKept = stored.topics.some(({ kept }) => kept);
    return summary;
  }

  get topics(): TopicSummary[] {
    return [...this.#topics.values()];
  }

  /** The data folder's age at its first and at its last commit. */
  get agesMs(): readonly [number, number] {
    return [this.moments?.[0].ageMs ?? 0, this.moments?.[1].ageMs ?? 0];
  }

  /** Blocks must come in order. */
  add({ header, shares, start, end }: WrittenBlock): void {
    const { boot, monotonicMs, ageMs, startedMs, clockMs } = header.commit;
    const moment = { boot, monotonicMs, ageMs, startedMs, clockMs };
    this.before ??= header.before;
    this.moments = [this.moments?.[0] ?? moment, moment];
    this.#stretchTo(end, ageMs, BigInt(header.times[0]), BigInt(header.times[1]));
    // The header and the table are shared out among the Records.
    const rest = shares.reduce((bytes, share) => bytes - share.storedBytes, end - start);
    const restEach = rest / Math.max(1, header.records);
    for (const { channel, records, payloadBytes, storedBytes } of shares) {
      const ratio = storedBytes / (payloadBytes || 1);
      const usual = this.#byChannel.get(channel);
      for (const record of records) {
        const entry = usual ?? this.#byChannel.get(channel) ?? this.#entryFor(record);
        entry.records++;
        entry.payloadBytes += record.payload.length;
        entry.bytes += record.payload.length * ratio + restEach;
        widen(entry, record.time, record.time);
      }
    }
    this.end = end;
  }

  #stretchTo(end: number, ageMs: number, first: bigint, last: bigint): void {
    const open = this.stretches.at(-1);
    const start = this.stretches.at(-2)?.end ?? this.#start;
    if (open && open.end - start < STRETCH_BYTES && ageMs - this.#stretchBeganMs < STRETCH_MS) {
      open.end = end;
      widen(open, first, last);
      return;
    }
    this.stretches.push({ end, first, last });
    this.#stretchBeganMs = ageMs;
  }

  #entryFor(record: RoutedRecord): TopicSummary {
    const { channel, time } = record;
    const { topic, origin, schema, kept = false } = channel;
    const isLatched = kept && isLatchedChannel(channel);
    const hasRoom = this.#topics.size < SLOTTED_ENTRIES_MAX;
    const slot = isLatched ? (hasRoom ? slotNumberOf(record) : 0) : undefined;
    const names = { topic, origin, type: schema?.name, kept, slot };
    const none = { records: 0, bytes: 0, payloadBytes: 0, first: time, last: time };
    const entry = this.#topics.get(keyOf(names)) ?? { ...names, ...none };
    this.#topics.set(keyOf(names), entry);
    if (!isLatched) this.#byChannel.set(channel, entry);
    this.isKept ||= kept;
    return entry;
  }

  /** Undefined while it has no block. */
  stored(): StoredSummary | undefined {
    const { end, before, moments } = this;
    const asText = <Value extends Times>(one: Value): Stored<Value> => ({
      ...one,
      first: String(one.first),
      last: String(one.last),
    });
    const topics = this.topics.map((one) => asText({ ...one, bytes: Math.round(one.bytes) }));
    const stretches = this.stretches.map(asText);
    return before && moments && { end, before, moments, topics, stretches };
  }
}
