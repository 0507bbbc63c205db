/**
 * The path of a live sample from its subscription to a batch. `start` and `batches` show all of it.
 *
 * A publisher cannot be told to wait, and a sample's payload is only borrowed. So every stage up to
 * the queue is synchronous, and the queue is the one place where backpressure becomes a loss.
 */
import { createHash } from "node:crypto";
import { filter, type MonoTypeOperatorFunction, tap } from "rxjs";
import type { RosSample, RosSubscription } from "../../../protocols/ros/transport.js";
import { plus } from "../../../record/ledger.js";
import type { JsonValue, RawRecord } from "../../../record/record.js";
import {
  type Counted,
  holdUntil,
  lateJoin,
  type Mark,
  PublisherTable,
  sequenceGaps,
} from "../../../streams/samples.js";
import type { QueueLimits } from "../../../support/bounded-queue.js";
import { markDisposable } from "../../../support/disposable-bytes.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import { Notifier } from "../../../support/notifier.js";
import type { DeadRecord, SourceBatch, SourceContext } from "../../api/source.js";
import { type TypedTopic, UsualPublishers } from "./topics.js";

const GAP_LOG_LIMITS = { periodMs: 10_000, linesPerPeriod: 10 } as const;
const OVERFLOWS_PER_LINE = 10_000;
const DIGESTS_MAX = 4096;

type LiveSample = RosSample<TypedTopic>;

function isTooLarge({ typedTopic, size, payload }: LiveSample): boolean {
  return size > typedTopic.entry.max_size || size > payload.length;
}

/** Counts every sample as queued, filtered or overflow. The pipeline outlives its connections. */
export class LivePipeline {
  readonly #context: SourceContext;
  readonly #limits: QueueLimits;
  readonly #queue: BatchQueue;
  readonly #publishers: PublisherTable;
  readonly #usualPublishers = new UsualPublishers();
  /** The hashes of recent latched samples without a stamp, oldest first. */
  readonly #digests = new Set<string>();
  readonly #gapLines: LogLimiter;
  #unlogged = { gaps: 0, lost: 0 };
  #overflow = 0;

  constructor(limits: QueueLimits, context: SourceContext) {
    const positions = context.positions();
    this.#context = context;
    this.#limits = limits;
    this.#queue = new BatchQueue(limits, context.batchBytes, positions);
    this.#publishers = new PublisherTable(marksIn(positions), (mark) => this.#queue.forget(mark));
    this.#gapLines = new LogLimiter(context.log, context.clock, GAP_LOG_LIMITS);
  }

  /** Moves the samples of one connection into the queue, until the connection is closed. */
  start(input: RosSubscription<TypedTopic>): void {
    input.samples
      .pipe(
        lateJoin(input, {
          limits: this.#limits,
          followsGap: (sample) => this.#publishers.followsGap(sample),
          isRepeat: (sample) => this.#isRepeat(sample),
        }),
        holdUntil(({ typedTopic }) => typedTopic.wait, this.#limits),
        sequenceGaps(this.#publishers),
        tap((counted) => this.#logGap(counted)),
        this.#filterOut("duplicate", ({ isDuplicate }) => isDuplicate === true),
        this.#filterOut("max_size", isTooLarge),
        this.#filterOut("max_rate_hz", (sample) => this.#isTooSoon(sample)),
      )
      .subscribe({
        next: (counted) => this.#enqueue(counted),
        complete: () => this.#logGapSum(),
      });
    input.foreignSamples.subscribe(() => this.#queue.countFiltered("not_ros"));
  }

  /**
   * Takes a batch from the queue each time the Bridge asks, until the signal aborts. At `onEmpty`,
   * the Bridge has appended every sample so far.
   */
  async *batches(signal: AbortSignal, onEmpty: () => void): AsyncIterable<SourceBatch> {
    while (!signal.aborted) {
      const batch = this.#queue.take();
      if (batch) yield batch;
      else {
        onEmpty();
        await this.#queue.arrival(signal);
      }
    }
  }

  /** Makes `batches` look at the queue again. */
  wake(): void {
    this.#queue.wake();
  }

  /** Empties the queue without a wait. */
  *queuedBatches(): Iterable<SourceBatch> {
    for (let batch = this.#queue.take(); batch; batch = this.#queue.take()) yield batch;
  }

  /** The losses that no batch has carried yet. */
  unreported(): LossCounts {
    return this.#queue.untaken();
  }

  /** Forgets the publishers that have left. Call it at a fixed interval while connected. */
  sweep(publishersOf: (topic: string) => number): void {
    this.#publishers.sweep(publishersOf);
    this.#logGapSum();
  }

  /** A filtered sample is counted and moves its publisher's mark, so it never becomes a gap. */
  #filterOut(
    cause: FilterCause,
    applies: (sample: LiveSample) => boolean,
  ): MonoTypeOperatorFunction<Counted<LiveSample>> {
    return filter(({ sample, mark, gap }) => {
      if (!applies(sample)) return true;
      this.#queue.countFiltered(cause);
      if (mark) this.#queue.advance(mark, gap);
      return false;
    });
  }

  #isTooSoon({ typedTopic, cached }: LiveSample): boolean {
    // Cached samples all come at once, whatever the rate at which they were published.
    return !cached && typedTopic.rateLimit?.admits(this.#context.clock.monotonicMs()) === false;
  }

  #isRepeat({ topic, payload }: LiveSample): boolean {
    const digest = createHash("sha256").update(`${topic} `).update(payload).digest("base64");
    const wasSeen = this.#digests.delete(digest);
    this.#digests.add(digest);
    if (this.#digests.size > DIGESTS_MAX)
      this.#digests.delete(this.#digests.keys().next().value as string);
    return wasSeen;
  }

  /** Makes the sample's Record. If the queue is full, the sample is counted as overflow. */
  #enqueue({ sample, mark, gap }: Counted<LiveSample>): void {
    const { typedTopic, topic, time, payload, stamp, cached } = sample;
    const { channel: general, fault } = typedTopic.resolution(sample);
    const usual = stamp && this.#usualPublishers.channelFor(general, stamp.gid);
    const attrValues = stamp
      ? [String(stamp.sequence), usual ? null : stamp.gid, String(stamp.sourceTime)]
      : [null, null, null];
    const dropped = this.#queue.dropped + gap;
    if (cached || dropped > 0)
      attrValues.push(cached ? "true" : null, dropped > 0 ? String(dropped) : null);
    const record = { channel: usual ?? general, time, payload, attrValues };
    if (!this.#queue.offer(record, fault, sample.ownsPayload)) this.#logOverflow(topic);
    if (mark) this.#queue.advance(mark, gap);
  }

  #logOverflow(topic: string): void {
    const overflow = ++this.#overflow;
    if (overflow > 1 && overflow % OVERFLOWS_PER_LINE !== 0) return;
    const message = `the queue is full, so new messages are dropped: ${overflow} overflow so far`;
    this.#context.log.warn({ topic, overflow }, message);
  }

  /** The lines are limited, so that logging cannot make an overload worse. */
  #logGap({ mark, gap: lost }: Counted<LiveSample>): void {
    if (lost === 0 || !mark) return;
    if (this.#gapLines.allows()) {
      this.#logGapSum();
      const { topic, gid, sequence } = mark;
      const message = `gap on ${topic}: ${lost} published and never received`;
      this.#context.log.warn({ topic, gid, sequence, lost }, message);
    } else {
      this.#unlogged.gaps++;
      this.#unlogged.lost += lost;
    }
  }

  /** Logs the sum of the gaps that got no line of their own. */
  #logGapSum(): void {
    const { gaps, lost } = this.#unlogged;
    if (gaps === 0) return;
    this.#unlogged = { gaps: 0, lost: 0 };
    const message = `${gaps} more gaps: ${lost} published and never received`;
    this.#context.log.warn({ gaps, lost }, message);
  }
}

/**
 * The positions that survive a restart, version 1: `v1 GID TOPIC` is `[sequence, "source time"]`,
 * and `v1 dropped` is the sum of gaps and overflow.
 */
type Positions = Readonly<Record<string, JsonValue>>;

const DROPPED_KEY = "v1 dropped";

function markKey({ gid, topic }: Mark): string {
  return `v1 ${gid} ${topic}`;
}

function markValue({ sequence, sourceTime }: Mark): JsonValue {
  return [sequence, String(sourceTime)];
}

/** Other keys are left from a Source of another kind that had the same id. */
function marksIn(positions: Positions): Mark[] {
  return Object.entries(positions).flatMap(([key, value]) => {
    const [, gid, topic] = /^v1 ([0-9a-f]{32}) (\/.*)$/.exec(key) ?? [];
    if (!gid || !topic) return [];
    const [sequence, sourceTime] = value as [number, string];
    return [{ gid, topic, sequence, sourceTime: BigInt(sourceTime) }];
  });
}

type FilterCause = "max_rate_hz" | "max_size" | "not_ros" | "duplicate";

export type LossCounts = Pick<SourceBatch, "filtered" | "overflow" | "gaps">;

interface Queued {
  /** Undefined once it has been taken, or has given way to a lighter topic. */
  record: RawRecord | undefined;
  readonly fault: string | undefined;
  readonly span: Span;
  /** The one before it of its topic. */
  previous: Queued | undefined;
}

/** What one topic has in the queue. */
interface Load {
  records: number;
  bytes: number;
  newest: Queued | undefined;
}

/** One future batch: its Records, and what is committed with them. */
interface Span {
  readonly queued: Queued[];
  bytes: number;
  gaps: number;
  overflow: number;
  readonly filtered: Partial<Record<FilterCause, number>>;
  /** By position key. Null deletes a publisher's position. */
  readonly marks: Map<string, Mark | null>;
}

/**
 * The bounded queue between the network and the log. A sample's Record or count, the gap before it
 * and its publisher's mark always share a batch, so the Ledger balances after any crash.
 *
 * When it is full, the topic that has the most bytes in it loses its newest Record. So a heavy topic
 * never costs a small one a message.
 */
export class BatchQueue {
  readonly #limits: QueueLimits;
  readonly #arrival = new Notifier();
  /** By topic: those that have a Record in the queue. */
  readonly #loads = new Map<string, Load>();
  readonly #total = { records: 0, bytes: 0 };
  readonly #batchBytes: number;
  readonly #spans: Span[] = [];
  /** The keys that the spans before the latest store. Only these keys need a null to be deleted. */
  readonly #stored: Set<string>;
  #lastKey: { readonly mark: Mark; readonly key: string } | undefined;
  #dropped: number;
  #droppedInBatches: number;

  constructor(limits: QueueLimits, batchBytes: number, positions: Positions) {
    this.#limits = limits;
    this.#batchBytes = batchBytes;
    this.#stored = new Set(Object.keys(positions));
    this.#dropped = Number(positions[DROPPED_KEY] ?? 0);
    this.#droppedInBatches = this.#dropped;
  }

  /** The sum of gaps and overflow, including earlier runs. */
  get dropped(): number {
    return this.#dropped;
  }

  /** Copies a borrowed payload. False when it finds no room, which counts as overflow. */
  offer(record: RawRecord, fault: string | undefined, ownsPayload = false): boolean {
    const { channel, time, attrValues } = record;
    const bytes = record.payload.length;
    const load = this.#loads.get(channel.topic) ?? { records: 0, bytes: 0, newest: undefined };
    if (!this.#makeRoom(load, bytes)) {
      this.#span(0).overflow++;
      this.#dropped++;
      return false;
    }
    const payload = ownsPayload ? record.payload : Buffer.allocUnsafe(bytes);
    if (!ownsPayload) payload.set(record.payload);
    markDisposable(payload);
    const span = this.#span(bytes);
    const copy = { channel, time, payload, attrValues };
    load.newest = { record: copy, fault, span, previous: load.newest };
    span.queued.push(load.newest);
    span.bytes += bytes;
    if (load.records++ === 0) this.#loads.set(channel.topic, load);
    load.bytes += bytes;
    this.#total.records++;
    this.#total.bytes += bytes;
    return true;
  }

  /** An empty queue takes a Record of any size. */
  #makeRoom(own: Load, bytes: number): boolean {
    const total = this.#total;
    while (total.records > 0) {
      const lacksBytes = total.bytes + bytes > this.#limits.bytes;
      if (!lacksBytes && total.records < this.#limits.items) break;
      // Where only the number is the limit, a topic's one Record is not what fills the queue.
      const recordsMin = lacksBytes ? 1 : 2;
      let heaviest: Load | undefined;
      let most = lacksBytes || own.records > 0 ? own.bytes + bytes : -1;
      for (const load of this.#loads.values()) {
        if (load.records >= recordsMin && load.bytes > most) [heaviest, most] = [load, load.bytes];
      }
      const queued = heaviest?.newest;
      if (!heaviest || !queued?.record) return false;
      heaviest.newest = queued.previous;
      queued.span.overflow++;
      this.#dropped++;
      this.#remove(queued, queued.record);
    }
    return true;
  }

  #remove(queued: Queued, { channel, payload }: RawRecord): void {
    const load = this.#loads.get(channel.topic) as Load;
    if (--load.records === 0) this.#loads.delete(channel.topic);
    load.bytes -= payload.length;
    this.#total.records--;
    this.#total.bytes -= payload.length;
    queued.record = undefined;
    queued.previous = undefined;
  }

  countFiltered(cause: FilterCause): void {
    const { filtered } = this.#span(0);
    filtered[cause] = (filtered[cause] ?? 0) + 1;
  }

  /** Moves a publisher's mark. Call it after the sample's `offer` or `countFiltered`. */
  advance(mark: Mark, gap: number): void {
    const span = this.#span(0);
    // Building a key for each sample would cost more than queueing the sample.
    if (this.#lastKey?.mark.gid !== mark.gid || this.#lastKey.mark.topic !== mark.topic)
      this.#lastKey = { mark, key: markKey(mark) };
    span.marks.set(this.#lastKey.key, mark);
    span.gaps += gap;
    this.#dropped += gap;
  }

  forget(mark: Mark): void {
    const { marks } = this.#span(0);
    const key = markKey(mark);
    if (this.#stored.has(key)) marks.set(key, null);
    else marks.delete(key);
  }

  /** The counts that are waiting for their batch. */
  untaken(): LossCounts {
    const counts = { gaps: 0, overflow: 0, filtered: {} };
    for (const { gaps, overflow, filtered } of this.#spans) {
      counts.gaps += gaps;
      counts.overflow += overflow;
      counts.filtered = plus(counts.filtered, filtered);
    }
    return counts;
  }

  /** Resolves when a batch is ready, at `wake`, or when the signal aborts. */
  async arrival(signal: AbortSignal): Promise<void> {
    if (this.#spans.length === 0) await this.#arrival.wait(signal);
  }

  wake(): void {
    this.#arrival.notify();
  }

  take(): SourceBatch | undefined {
    const span = this.#spans.shift();
    if (!span) return undefined;
    if (this.#spans.length === 0) this.#seal(span);
    const records: RawRecord[] = [];
    const dead: DeadRecord[] = [];
    for (const queued of span.queued) {
      const { record, fault } = queued;
      if (!record) continue;
      this.#remove(queued, record);
      if (fault === undefined) records.push(record);
      else dead.push({ record, cause: "type_hash", reason: fault });
    }
    const { gaps, overflow, filtered } = span;
    const positions: Record<string, JsonValue> = {};
    for (const [key, mark] of span.marks) positions[key] = mark && markValue(mark);
    this.#droppedInBatches += gaps + overflow;
    if (gaps + overflow > 0) positions[DROPPED_KEY] = this.#droppedInBatches;
    return { records, dead, gaps, overflow, filtered, positions };
  }

  /** The latest span, or a new span when these bytes would make its batch too large. */
  #span(bytes: number): Span {
    const last = this.#spans.at(-1);
    const fits = bytes === 0 || last?.bytes === 0 || (last?.bytes ?? 0) + bytes <= this.#batchBytes;
    if (last && fits) return last;
    if (last) this.#seal(last);
    const span = { queued: [], bytes: 0, gaps: 0, overflow: 0, filtered: {}, marks: new Map() };
    this.#spans.push(span);
    this.wake();
    return span;
  }

  #seal({ marks }: Span): void {
    for (const [key, mark] of marks) {
      if (mark) this.#stored.add(key);
      else this.#stored.delete(key);
    }
  }
}
