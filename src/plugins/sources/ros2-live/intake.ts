import { Subject } from "rxjs";
import {
  type Counted,
  Publishers,
  type Sequenced,
  sequenceGaps,
} from "../../../streams/sequence-gaps.js";
import type { QueueLimits } from "../../../support/bounded-queue.js";
import type { SourceContext } from "../../api/source.js";
import { BatchQueue, marksIn } from "./batch-queue.js";
import { SampleLossLog } from "./loss-log.js";
import { type Stream, UsualPublishers } from "./topics.js";

export interface Arrival extends Sequenced {
  readonly stream: Stream;
  /** When it was received, in nanoseconds since 1970. */
  readonly time: bigint;
  /** Valid until `accept` returns, and empty when `size` is too large for a Record. */
  readonly payload: Uint8Array;
  readonly size: number;
}

/** Counts every sample as queued, filtered or overflow. It outlives a session, and never waits. */
export class SampleIntake {
  readonly queue: BatchQueue;
  readonly publishers: Publishers;
  readonly losses: SampleLossLog;
  readonly #context: SourceContext;
  readonly #arrivals = new Subject<Arrival>();
  readonly #usual = new UsualPublishers();

  constructor(limits: QueueLimits, context: SourceContext) {
    const positions = context.positions();
    this.#context = context;
    this.queue = new BatchQueue(limits, context.batchBytes, positions);
    this.publishers = new Publishers(marksIn(positions), (mark) => this.queue.forget(mark));
    this.losses = new SampleLossLog(context);
    this.#arrivals.pipe(sequenceGaps(this.publishers)).subscribe((counted) => this.#count(counted));
  }

  accept(arrival: Arrival): void {
    this.#arrivals.next(arrival);
  }

  #count({ sample, gap, mark }: Counted<Arrival>): void {
    const { stream, size, payload, lateJoin } = sample;
    // A cache's samples all come at once, whatever the rate at which they were published.
    const limit = lateJoin ? undefined : stream.limit;
    if (size > stream.entry.max_size || size > payload.length) this.queue.filter("max_size");
    else if (limit?.admits(this.#context.clock.monotonicMs()) === false)
      this.queue.filter("max_rate_hz");
    else this.#enqueue(sample, this.queue.dropped + gap);
    if (!mark) return;
    this.queue.advance(mark, gap);
    if (gap > 0) this.losses.gap(mark, gap);
  }

  #enqueue({ stream, topic, time, payload, stamp, lateJoin }: Arrival, dropped: number): void {
    const { channel: general, fault } = stream.resolution();
    const usual = stamp && this.#usual.channelFor(general, stamp.gid);
    const channel = usual ?? general;
    const attrValues = stamp
      ? [String(stamp.sequence), usual ? null : stamp.gid, String(stamp.sourceTime)]
      : [null, null, null];
    if (lateJoin || dropped > 0)
      attrValues.push(lateJoin ? "true" : null, dropped > 0 ? String(dropped) : null);
    if (!this.queue.offer({ channel, time, payload, attrValues }, fault))
      this.losses.overflow(topic);
  }
}
