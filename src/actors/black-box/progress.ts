/** How far in Record time each of a capture's inputs has come. */

import { ALERTS_TOPIC } from "../../record/alert.js";
import type { Truncation } from "../../record/capture.js";
import { FILES_TOPIC } from "../../record/files.js";
import { earliestOf, latestOf } from "../../record/record.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import type { Clock } from "../../support/clock.js";

/** A trigger may come this late, both in Record time and by the clock, and miss nothing. */
export const GRACE_MS = 5000;

/** A live Source passes its Records on within this time. */
const SETTLE_MS = 1000;

/** A Record whose time is this near the wall clock's is live. */
const LIVE_NS = 10_000_000_000n;

/** A stream has stalled after this many of its usual intervals, once that many have been seen. */
const STALL_INTERVALS = 10;

/** Records of these topics have a robot's id as their origin, but do not come from that robot. */
const ABOUT_ROBOTS = [ALERTS_TOPIC, FILES_TOPIC];

/**
 * Senders choose their origins, so past this number, origins without kept Records are forgotten.
 */
const ORIGINS_MAX = 4096;

/** Every batch waits a moment for its credit. A longer wait is backpressure. */
const HELD_MS_MIN = 100;

/** Past this many intervals of one cause, the two oldest are merged. */
const INTERVALS_MAX = 64;

export function nanoseconds(ms: number): bigint {
  return BigInt(Math.round(ms)) * 1_000_000n;
}

const SETTLE_NS = nanoseconds(SETTLE_MS);

/** The intervals of Record time in which Records may be missing, by cause. */
class MissingIntervals {
  readonly #byCause = new Map<Truncation, [bigint, bigint][]>();

  add(cause: Truncation, one: bigint, other: bigint = one): void {
    const intervals = this.#byCause.get(cause) ?? [];
    this.#byCause.set(cause, intervals);
    const [from, to] = one < other ? [one, other] : [other, one];
    const last = intervals.at(-1);
    if (last && from >= last[0] && from - last[1] < SETTLE_NS) last[1] = latestOf([last[1], to]);
    else intervals.push([from, to]);
    if (intervals.length <= INTERVALS_MAX) return;
    const times = intervals.splice(0, 2).flat();
    intervals.unshift([earliestOf(times) as bigint, latestOf(times) as bigint]);
  }

  causesIn({ start, end }: Span): Truncation[] {
    return [...this.#byCause].flatMap(([cause, intervals]) =>
      intervals.some(([from, to]) => from <= end && to >= start) ? [cause] : [],
    );
  }
}

/**
 * What is known of a whole Source. A Source counts its losses, but does not say which robot lost.
 */
interface Input {
  readonly missing: MissingIntervals;
  /** The time of the Source's last Record, of any topic. */
  last?: bigint;
  /** The losses of the last batch, which may reach up to the next Record. */
  unended: readonly Truncation[];
  heldSinceMs?: number;
  releasedMs: number;
}

/** A Source that is in order of time, and can wait. */
export interface Replay {
  time?: bigint;
  /** The time one batch ago. All Alerts up to that time have come. */
  evaluatedTime?: bigint;
  hasEnded: boolean;
}

/** Some Records of a stream that are kept. */
export interface Kept {
  latest: bigint;
  seenMs: number;
}

/** One robot's Records from one Source in one lane, which come in order. */
export interface Stream {
  readonly source: string;
  readonly first: bigint;
  last: bigint;
  /** Later than `last` where the times of its topics differ, or the clock was set back. */
  latest: bigint;
  /** How often `last` has grown. */
  steps: number;
  seenMs: number;
  /** When `last` last grew. */
  advancedMs: number;
  readonly epochs: (Kept & { readonly epoch: number })[];
  /** The latest time that was released as too old, and the latest time that overflowed the ring. */
  released?: bigint;
  overflowed?: bigint;
  readonly missing: MissingIntervals;
}

/**
 * Whether a steady stream was silent for too long before that time. An occasional stream never
 * stalls.
 */
function isStalledAt({ first, latest, steps }: Stream, time: bigint): boolean {
  if (steps < STALL_INTERVALS || time - latest <= SETTLE_NS) return false;
  return Number(time - latest) > (STALL_INTERVALS * Number(latest - first)) / steps;
}

export interface Span {
  /** Null is every robot. */
  readonly origin: string | null;
  /** With a null `origin`: only these robots. */
  readonly origins?: ReadonlySet<string>;
  readonly start: bigint;
  readonly end: bigint;
}

/** Whether the span has that robot's Records. Null is every robot's. */
export function hasOrigin(span: Span, origin: string | null): boolean {
  if (span.origins) return origin !== null && span.origins.has(origin);
  return (span.origin ?? origin) === origin;
}

export class Progress {
  /** The recordings that have one of the capture's topics, by Source. */
  readonly replays = new Map<string, Replay>();
  /** The lanes that the capture's Records have gone to. */
  readonly lanes = new Set<string>();
  readonly #clock: Clock;
  readonly #keptNs: bigint;
  readonly #origins = new Map<string, Map<string, Stream>>();
  /** The origins that have sent something. */
  readonly #senders = new Set<string>();
  readonly #inputs = new Map<string, Input>();
  readonly #dead = new MissingIntervals();
  readonly #awaitsAlerts: boolean;
  #byChannel = new WeakMap<RoutedChannel, Stream>();

  constructor(clock: Clock, beforeMs: number, awaitsAlerts: boolean) {
    this.#awaitsAlerts = awaitsAlerts;
    this.#clock = clock;
    this.#keptNs = nanoseconds(beforeMs + GRACE_MS);
  }

  note(source: string, { channel, time }: RoutedRecord, epoch: number, nowMs: number): Stream {
    const stream = this.#byChannel.get(channel) ?? this.#streamFor(source, channel, time, nowMs);
    if (time > stream.latest) {
      if (isStalledAt(stream, time) && !this.replays.has(source)) {
        stream.missing.add("stalled", stream.latest + SETTLE_NS, time - 1n);
      }
      stream.latest = time;
    }
    if (time > stream.last) {
      stream.advancedMs = nowMs;
      stream.steps++;
    }
    stream.last = time;
    stream.seenMs = nowMs;
    const kept = stream.epochs.at(-1);
    if (kept?.epoch !== epoch) stream.epochs.push({ epoch, latest: time, seenMs: nowMs });
    else [kept.latest, kept.seenMs] = [time > kept.latest ? time : kept.latest, nowMs];
    return stream;
  }

  /** Called for every batch. `causes` are the losses that the batch has counted. */
  noteBatch(source: string, records: readonly RoutedRecord[], causes: readonly Truncation[]): void {
    const input = this.#inputOf(source);
    const first = records[0]?.time;
    const from = input.last ?? first;
    const last = records.at(-1)?.time ?? from;
    if (from === undefined || last === undefined) return;
    if (first !== undefined) {
      for (const cause of input.unended) input.missing.add(cause, from, first);
      input.unended = [];
    }
    input.last = last;
    if (causes.length === 0) return;
    const isLive = this.isLive(last);
    for (const cause of causes) {
      input.missing.add(cause, from, isLive ? latestOf([last, this.#clock.wallNs()]) : last);
    }
    if (!isLive) input.unended = [...new Set([...input.unended, ...causes])];
  }

  /** A Record that was passed to `note` did not reach the log. */
  noteDropped({ channel, time }: RoutedRecord): void {
    this.#byChannel.get(channel)?.missing.add("overflow", time);
  }

  noteDead(time: bigint): void {
    this.#dead.add("dead", time);
  }

  noteHeldBack(source: string, isHeld: boolean): void {
    const input = this.#inputOf(source);
    const nowMs = this.#clock.monotonicMs();
    if (this.#isHeldBack(source)) input.releasedMs = nowMs;
    input.heldSinceMs = isHeld ? nowMs : undefined;
  }

  /** The known causes for which Records of the span never reached the log. */
  missingIn(span: Span): Truncation[] {
    const streams = this.streamsIn(span);
    const inputs = [...new Set(streams.map(({ source }) => this.#inputOf(source)))];
    const unended = inputs.flatMap(({ last = span.end, unended }) =>
      last <= span.end ? unended : [],
    );
    const all = [this.#dead, ...[...streams, ...inputs].map(({ missing }) => missing)];
    return [...unended, ...all.flatMap((missing) => missing.causesIn(span))];
  }

  streamsIn({ origin, origins }: Span): Stream[] {
    return origins ? [...origins].flatMap((one) => this.streamsOf(one)) : this.streamsOf(origin);
  }

  streamsOf(origin: string | null): Stream[] {
    const all = origin === null ? [...this.#origins.values()] : [this.#origins.get(origin)];
    return all.flatMap((streams) => [...(streams?.values() ?? [])]);
  }

  /**
   * The origin whose Records a robot's trigger takes. A single robot's id may differ from its
   * origin.
   */
  originFor(robot: string, own: string): string | null {
    if (this.#senders.has(robot)) return robot;
    if (robot === own) return null;
    const isAlone = [...this.#senders].every((origin) => origin === own);
    return isAlone && (this.#senders.size > 0 || this.replays.size > 0) ? own : robot;
  }

  isLive(time: bigint, seenMs: number = this.#clock.monotonicMs()): boolean {
    const lagNs = this.#clock.wallNs() - nanoseconds(this.#clock.monotonicMs() - seenMs) - time;
    return lagNs < LIVE_NS && lagNs > -LIVE_NS;
  }

  /** The present Record time where that is not the wall clock's, as in a replay. */
  recordedNow(origin: string | null): bigint | undefined {
    const replayed = this.#replayedNow();
    if (replayed !== undefined) return replayed;
    const [newest] = this.streamsOf(origin).sort((left, right) => right.seenMs - left.seenMs);
    return newest && !this.isLive(newest.last, newest.seenMs) ? newest.last : undefined;
  }

  /**
   * When the span is over, by the monotonic clock: never, while a recording has not passed the
   * span. Any other Source has until `dueMs`, or for as long as it advances through the span. A
   * Source under backpressure gets a little longer.
   */
  overAtMs(span: Span, dueMs: number): number {
    const { start, end } = span;
    for (const replay of this.replays.values()) {
      // With Alerts, the window closes one batch later, so that an Alert finds it open at any
      // speed.
      const time = this.#awaitsAlerts ? replay.evaluatedTime : replay.time;
      if (!replay.hasEnded && (time === undefined || time <= end)) return Number.POSITIVE_INFINITY;
    }
    const others = this.streamsIn(span).filter(({ source }) => !this.replays.has(source));
    if (others.length === 0 && this.replays.size === 0) return dueMs + SETTLE_MS;
    return others.reduce((overMs, { source, last, advancedMs }) => {
      if (last > end) return overMs;
      const quietMs = Math.max(dueMs, last >= start ? advancedMs : 0);
      const { releasedMs } = this.#inputOf(source);
      const heldMs = Math.min(this.#isHeldBack(source) ? Infinity : releasedMs, quietMs + GRACE_MS);
      return Math.max(overMs, Math.max(quietMs, heldMs) + SETTLE_MS);
    }, Number.NEGATIVE_INFINITY);
  }

  /** Why a span that closes now may lack its end. */
  unfinishedIn(span: Span): Truncation[] {
    const streams = this.streamsIn(span);
    // In a whole fleet, a robot that was silent before the span began has only left.
    const isFleet = span.origin === null && !span.origins && this.#senders.size > 1;
    const recentMs = this.#clock.monotonicMs() - SETTLE_MS;
    return streams.flatMap((stream): Truncation[] => {
      const { source, last } = stream;
      if (this.replays.has(source) || last > span.end) return [];
      if (this.#isHeldBack(source) || this.#inputOf(source).releasedMs > recentMs) {
        return ["backpressure"];
      }
      return isStalledAt(stream, span.end) && !(isFleet && last < span.start) ? ["stalled"] : [];
    });
  }

  /** Whether no future trigger can need these Records. */
  isStale(stream: Stream, { latest, seenMs }: Kept, nowMs: number): boolean {
    if (nowMs - seenMs < GRACE_MS) return false;
    if (this.replays.get(stream.source)?.hasEnded === false) {
      return (this.#replayedNow() ?? latest) - latest > this.#keptNs;
    }
    const ageNs = stream.last + nanoseconds(nowMs - stream.seenMs) - latest;
    // What lies far ahead is from before the clock was set back.
    return ageNs > this.#keptNs || ageNs < -this.#keptNs;
  }

  /** Forgets the stale Records outside the spans, and returns the oldest epoch that is left. */
  release(spans: readonly Span[], nowMs: number): number {
    let oldest = Number.POSITIVE_INFINITY;
    for (const [origin, streams] of this.#origins) {
      const open = spans.filter((span) => hasOrigin(span, origin));
      let own = Number.POSITIVE_INFINITY;
      for (const stream of streams.values()) {
        const { epochs } = stream;
        const isNeeded = (kept: Kept): boolean =>
          !this.isStale(stream, kept, nowMs) || open.some(({ start }) => kept.latest >= start);
        while (epochs[0] && !isNeeded(epochs[0])) stream.released = epochs.shift()?.latest;
        own = Math.min(own, epochs[0]?.epoch ?? own);
      }
      oldest = Math.min(oldest, own);
      if (Number.isFinite(own) || this.#origins.size <= ORIGINS_MAX) continue;
      this.#origins.delete(origin);
      this.#senders.delete(origin);
      this.#byChannel = new WeakMap();
    }
    return oldest;
  }

  #inputOf(source: string): Input {
    let input = this.#inputs.get(source);
    if (!input) {
      input = { missing: new MissingIntervals(), unended: [], releasedMs: 0 };
      this.#inputs.set(source, input);
    }
    return input;
  }

  #isHeldBack(source: string): boolean {
    const { heldSinceMs } = this.#inputOf(source);
    return heldSinceMs !== undefined && this.#clock.monotonicMs() - heldSinceMs > HELD_MS_MIN;
  }

  /** The time of the recording that is furthest behind. */
  #replayedNow(): bigint | undefined {
    let now: bigint | undefined;
    for (const { time, hasEnded } of this.replays.values()) {
      if (!hasEnded && time !== undefined && (now === undefined || time < now)) now = time;
    }
    return now;
  }

  #streamFor(source: string, channel: RoutedChannel, time: bigint, nowMs: number): Stream {
    const streams = this.#origins.get(channel.origin) ?? new Map<string, Stream>();
    const key = `${source}/${channel.lane}`;
    const times = { first: time, last: time, latest: time, seenMs: nowMs, advancedMs: nowMs };
    const missing = new MissingIntervals();
    const stream = streams.get(key) ?? { source, ...times, steps: 0, epochs: [], missing };
    this.#origins.set(channel.origin, streams.set(key, stream));
    this.#byChannel.set(channel, stream);
    this.lanes.add(channel.lane);
    if (!ABOUT_ROBOTS.includes(channel.topic)) this.#senders.add(channel.origin);
    return stream;
  }
}
