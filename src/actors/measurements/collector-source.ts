import type { CollectorEntry } from "../../config/model.js";
import { RecordView } from "../../formats/record-view.js";
import type { Source, SourceBatch } from "../../plugins/api/source.js";
import { type RoutedRecord, weightOf } from "../../record/routed.js";
import { BoundedQueue } from "../../support/bounded-queue.js";
import { Notifier } from "../../support/notifier.js";
import type { Collector } from "./collector.js";
import type { Dispatcher, Round } from "./dispatcher.js";
import { type Outbox, QUEUE_MAX } from "./outbox.js";
import { RecordedTimeline } from "./recorded-timeline.js";
import type { Timeline } from "./timeline.js";
import { topicTest } from "./topic-test.js";

export interface CollectorDeps {
  readonly dispatcher: Dispatcher;
  readonly live: Timeline;
}

/** The recording's Records in their own order, with the derived ones between them by time. */
function* inOrder(
  records: readonly RoutedRecord[],
  derived: RoutedRecord[],
): Generator<RoutedRecord> {
  derived.sort((a, b) => Number(b.time < a.time) - Number(a.time < b.time)).reverse();
  for (const record of records) {
    while ((derived.at(-1)?.time ?? record.time) < record.time) yield derived.pop() as RoutedRecord;
    yield record;
  }
  yield* derived.reverse();
}

/** A Measurement or a Group as a Source, so that it has a Source's lifecycle, credits and counts. */
export class CollectorSource implements Source {
  readonly heartbeat: Source["heartbeat"];
  readonly #entry: CollectorEntry;
  readonly #collector: Collector;
  readonly #outbox: Outbox;
  readonly #deps: CollectorDeps;
  readonly #listensTo: (topic: string) => boolean;
  readonly #inbox = new BoundedQueue<RoutedRecord>(QUEUE_MAX);
  readonly #handedOver = new Notifier();
  /** It outlasts a pause, so that a recording goes on where it was. */
  #recorded: RecordedTimeline | undefined;
  #isOpen = false;
  #receiving: Promise<void> | undefined;
  #isHandingOver = false;

  constructor(entry: CollectorEntry, collector: Collector, outbox: Outbox, deps: CollectorDeps) {
    this.heartbeat = collector.heartbeat;
    this.#entry = entry;
    this.#collector = collector;
    this.#outbox = outbox;
    this.#deps = deps;
    this.#listensTo = topicTest(entry.inputs);
  }

  get live(): boolean {
    return this.#recorded === undefined;
  }

  open(): void {
    const { dispatcher, live } = this.#deps;
    const recordings = dispatcher.recordingsOf(this.#entry.id);
    this.#isOpen = true;
    if (this.#entry.inputs.length > 0) {
      dispatcher.listen(this.#entry.id, {
        recordings,
        onRecords: (records) => this.#enqueue(records),
        replay: (round) => this.#replay(round),
      });
    }
    if (this.#recorded) return;
    if (recordings.size > 0) this.#recorded = new RecordedTimeline(() => this.#rest());
    this.#collector.start(this.#recorded ?? live);
  }

  async *read(signal: AbortSignal): AsyncIterable<SourceBatch> {
    let isHalted = false;
    const halt = async (): Promise<void> => {
      await this.disconnect();
      isHalted = true;
      this.#outbox.wake();
    };
    if (signal.aborted) await halt();
    else signal.addEventListener("abort", halt, { once: true });
    while (!isHalted || !this.#outbox.isEmpty) {
      if (this.#outbox.isEmpty) await this.#outbox.arrival();
      if (this.#outbox.isEmpty) continue;
      this.#isHandingOver = true;
      yield this.#outbox.take();
      this.#isHandingOver = false;
      this.#handedOver.notify();
    }
  }

  unreported(): ReturnType<Outbox["counts"]> {
    return this.#outbox.counts();
  }

  /** Resolves when the Records so far have been processed, and the results handed to the Bridge. */
  async settled(): Promise<void> {
    await this.#receiving;
    await this.#emptied();
  }

  async disconnect(): Promise<void> {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.#deps.dispatcher.leave(this.#entry.id);
    this.#handedOver.notify();
    await this.#receiving;
    if (!this.#recorded) await this.#collector.stop();
  }

  async close(): Promise<void> {
    await this.disconnect();
    await this.#collector.stop();
    this.#outbox.abandon();
    await this.#collector.close?.();
  }

  #enqueue(records: readonly RoutedRecord[]): void {
    for (const record of records) {
      if (!this.#listensTo(record.channel.topic)) continue;
      if (!this.#inbox.offer(record, weightOf(record))) this.#outbox.overflow();
    }
    // It starts late, so that whoever brought the Records is not kept waiting.
    if (this.#inbox.length > 0) this.#receiving ??= Promise.resolve().then(() => this.#receive());
  }

  async #receive(): Promise<void> {
    while (this.#inbox.length > 0) {
      for (const record of this.#inbox.take(QUEUE_MAX.bytes)) {
        const working = this.#collector.receive(new RecordView(record).exposed());
        if (working) await working;
      }
    }
    this.#receiving = undefined;
  }

  async #replay({ records, derived, isLast }: Round): Promise<void> {
    const timeline = this.#recorded as RecordedTimeline;
    const isWanted = ({ channel }: RoutedRecord): boolean => this.#listensTo(channel.topic);
    for (const record of inOrder(records, derived.filter(isWanted))) {
      const ticking = timeline.advanceTo(record.time);
      if (ticking) await ticking;
      if (!this.#isOpen) return;
      if (!isWanted(record)) continue;
      const working = this.#collector.receive(new RecordView(record).exposed());
      if (working) await working;
      if (this.#outbox.hasBacklog) await this.#emptied();
    }
    if (isLast) await timeline.finish();
    await this.#emptied();
  }

  #rest(): Promise<void> | undefined {
    return this.#outbox.hasBacklog ? this.#emptied() : undefined;
  }

  #emptied(): Promise<void> {
    return this.#handedOver.until(
      () => !this.#isOpen || (this.#outbox.isEmpty && !this.#isHandingOver),
    );
  }
}
