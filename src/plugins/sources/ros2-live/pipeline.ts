/**
 * The path of a live sample from its subscription to a batch. `start` and `batches` show all of it.
 *
 * A publisher cannot be told to wait, and a sample's payload is only borrowed. So every stage up to
 * the queue is synchronous, and the queue is the one place where backpressure becomes a loss.
 */
import { createHash } from "node:crypto";
import { filter, type MonoTypeOperatorFunction, tap } from "rxjs";
import type { RosSample, RosSubscription } from "../../../protocols/ros/transport.js";
import {
  type Counted,
  holdUntil,
  lateJoin,
  PublisherTable,
  sequenceGaps,
} from "../../../streams/samples.js";
import type { QueueLimits } from "../../../support/bounded-queue.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import type { SourceBatch, SourceContext } from "../../api/source.js";
import { BatchQueue, type FilterCause, type LossCounts, marksIn } from "./batch-queue.js";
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
