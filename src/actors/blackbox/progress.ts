/** How far in Record time each of a capture's inputs has come. */
import { ALERTS_TOPIC } from "../../record/alert.js";
import type { Clock } from "../../record/clock.js";
import { FILES_TOPIC } from "../../record/files.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";

/** A trigger may come this late, both in Record time and by the clock, and miss nothing. */
export const GRACE_MS = 5000;

/** A live Source hands its Records on within this. */
const SETTLE_MS = 1000;

/** A Record whose time is this near the wall clock's is live. */
const LIVE_NS = 10_000_000_000n;

/** A stream has stalled after so many of its usual intervals, once it has shown as many. */
const STALL_INTERVALS = 10;

/** These bear a robot's id, and are not from it. */
const ABOUT_ROBOTS = [ALERTS_TOPIC, FILES_TOPIC];

/** Senders choose their origins, so past this many, those with nothing kept are forgotten. */
const ORIGINS_MAX = 4096;

export function nanoseconds(ms: number): bigint {
  return BigInt(Math.round(ms)) * 1_000_000n;
}

/** A Source that is in order of time, and can wait. */
export interface Replay {
  time?: bigint;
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
  /** How often `last` has grown. */
  steps: number;
  seenMs: number;
  /** When `last` last grew. */
  advancedMs: number;
  readonly epochs: (Kept & { readonly epoch: number })[];
  /** The latest time that has been let go as too old, and the latest that the ring had no room for. */
  released?: bigint;
  overflowed?: bigint;
}

export interface Span {
  /** Null is every robot. */
  readonly origin: string | null;
  readonly start: bigint;
  readonly end: bigint;
}

export class Progress {
  /** The recordings that have one of its topics, by Source. */
  readonly replays = new Map<string, Replay>();
  /** Where its Records have gone. */
  readonly lanes = new Set<string>();
  readonly #clock: Clock;
  readonly #keptNs: bigint;
  readonly #origins = new Map<string, Map<string, Stream>>();
  /** The origins that have sent something. */
  readonly #senders = new Set<string>();
  #byChannel = new WeakMap<RoutedChannel, Stream>();

  constructor(clock: Clock, beforeMs: number) {
    this.#clock = clock;
    this.#keptNs = nanoseconds(beforeMs + GRACE_MS);
  }

  note(source: string, { channel, time }: RoutedRecord, epoch: number, nowMs: number): Stream {
    const stream = this.#byChannel.get(channel) ?? this.#streamFor(source, channel, time, nowMs);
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

  streamsOf(origin: string | null): Stream[] {
    const all = origin === null ? [...this.#origins.values()] : [this.#origins.get(origin)];
    return all.flatMap((streams) => [...(streams?.values() ?? [])]);
  }

  /** Whose Records a robot's trigger takes. A lone robot's id need not be its Records' origin. */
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
   * When the span is over, by the monotonic clock: never while a recording has yet to pass it.
   * Any other Source is given until `dueMs`, or for as long as it gets on through the span.
   */
  overAtMs({ origin, start, end }: Span, dueMs: number): number {
    for (const { time, hasEnded } of this.replays.values()) {
      if (!hasEnded && (time === undefined || time <= end)) return Number.POSITIVE_INFINITY;
    }
    const others = this.streamsOf(origin).filter(({ source }) => !this.replays.has(source));
    if (others.length === 0 && this.replays.size === 0) return dueMs + SETTLE_MS;
    return others.reduce((overMs, { last, advancedMs }) => {
      if (last > end) return overMs;
      return Math.max(overMs, Math.max(dueMs, last >= start ? advancedMs : 0) + SETTLE_MS);
    }, Number.NEGATIVE_INFINITY);
  }

  /** Whether a steady live input fell silent within the span. An occasional one is only quiet. */
  hasStalled({ origin, start, end }: Span): boolean {
    return this.streamsOf(origin).some(({ source, first, last, steps }) => {
      if (this.replays.has(source) || steps < STALL_INTERVALS || last < start) return false;
      const usualMs = Number(last - first) / 1e6 / steps;
      return Number(end - last) / 1e6 > Math.max(SETTLE_MS, STALL_INTERVALS * usualMs);
    });
  }

  /** Whether no trigger from now on can want them. */
  isStale(stream: Stream, { latest, seenMs }: Kept, nowMs: number): boolean {
    if (nowMs - seenMs < GRACE_MS) return false;
    if (this.replays.get(stream.source)?.hasEnded === false) {
      return (this.#replayedNow() ?? latest) - latest > this.#keptNs;
    }
    const ageNs = stream.last + nanoseconds(nowMs - stream.seenMs) - latest;
    // What lies far ahead is from before the clock was set back.
    return ageNs > this.#keptNs || ageNs < -this.#keptNs;
  }

  /** Forgets what is stale and in none of the spans. Returns the oldest epoch that is left. */
  release(spans: readonly Span[], nowMs: number): number {
    let oldest = Number.POSITIVE_INFINITY;
    for (const [origin, streams] of this.#origins) {
      const open = spans.filter((span) => (span.origin ?? origin) === origin);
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
    const times = { first: time, last: time, seenMs: nowMs, advancedMs: nowMs };
    const stream = streams.get(key) ?? { source, ...times, steps: 0, epochs: [] };
    this.#origins.set(channel.origin, streams.set(key, stream));
    this.#byChannel.set(channel, stream);
    this.lanes.add(channel.lane);
    if (!ABOUT_ROBOTS.includes(channel.topic)) this.#senders.add(channel.origin);
    return stream;
  }
}
