import type { CollectorEntry } from "../../config/model.js";
import { RecordView } from "../../formats/record-view.js";
import type { Source, SourceBatch } from "../../plugins/api/source.js";
import { type DcRecord, matchesTopic, topicTest } from "../../record/record.js";
import { type RoutedRecord, weightOf } from "../../record/routed.js";
import { BoundedQueue } from "../../support/bounded-queue.js";
import { Mutex } from "../../support/mutex.js";
import { Notifier } from "../../support/notifier.js";
import type { StageDeps } from "../bridge/stage.js";
import { type Outbox, QUEUE_MAX } from "./outbox.js";
import { RecordedTimeline, type Timeline } from "./timeline.js";

/** One batch of a recording, and what the collectors before a listener have made of it. */
interface Round {
  readonly records: readonly RoutedRecord[];
  readonly derived: readonly RoutedRecord[];
  /** The listener's recordings have all ended. */
  readonly isLast: boolean;
}

interface Listener {
  /** The Sources whose time the listener goes by. Without any, it goes by the clock. */
  readonly recordings: ReadonlySet<string>;
  /** Takes the Records that the listener wants. It cannot make their Source wait. */
  onRecords(records: readonly RoutedRecord[]): void;
  /** Resolves when all that the listener makes of the round has been passed on. */
  replay(round: Round): Promise<void>;
}

/**
 * Brings the engine's Records to the Measurements and Groups that listen. A recording's go in
 * rounds: each listener finishes a batch before those that it feeds see it, and before the next is
 * read. So nothing queues up, and the result does not depend on the pace.
 */
export class Dispatcher {
  readonly #collectors: readonly CollectorEntry[];
  readonly #traits: StageDeps["traits"];
  readonly #listeners = new Map<string, Listener>();
  /** The recordings that have ended since the nodes were configured. */
  readonly #ended = new Set<string>();
  readonly #rounds = new Mutex();
  #turn: { readonly id: string; readonly derived: RoutedRecord[]; source: string } | undefined;

  /** Each collector comes after those that feed it. */
  constructor(collectors: readonly CollectorEntry[], traits: StageDeps["traits"]) {
    this.#collectors = collectors;
    this.#traits = traits;
  }

  reset(): void {
    this.#ended.clear();
  }

  /** The recordings that feed a collector, directly or through others. */
  recordingsOf(id: string): ReadonlySet<string> {
    const supplies = [...this.#traits].flatMap(([source, { recorded, topics }]) =>
      recorded ? [{ topics: [...topics], sources: [source] }] : [],
    );
    for (const collector of this.#collectors) {
      const needs = (topic: string): boolean =>
        collector.inputs.some((input) => !input.optional && matchesTopic(input.topic, topic));
      const feeding = supplies.filter(({ topics }) => topics.some(needs));
      const sources = new Set(feeding.flatMap((supply) => supply.sources));
      if (collector.id === id) return sources;
      supplies.push({ topics: [collector.output], sources: [...sources] });
    }
    return new Set();
  }

  listen(id: string, listener: Listener): void {
    this.#listeners.set(id, listener);
  }

  leave(id: string): void {
    this.#listeners.delete(id);
  }

  /** Returns a promise where the Source has to wait before it reads on. */
  dispatch(source: string, records: readonly RoutedRecord[]): Promise<void> | undefined {
    if (records.length === 0 || this.#listeners.size === 0) return undefined;
    const turn = this.#turn?.id === source ? this.#turn : undefined;
    if (turn) for (const record of records) turn.derived.push(record);
    let isReplayed = false;
    for (const listener of this.#listeners.values()) {
      if (listener.recordings.has(turn?.source ?? source)) isReplayed = true;
      else listener.onRecords(records);
    }
    return isReplayed && !turn ? this.#round(source, records) : undefined;
  }

  /** The Source has given its last Record. */
  async end(source: string): Promise<void> {
    if (this.#traits.get(source)?.recorded) await this.#round(source, undefined);
  }

  #round(source: string, records: readonly RoutedRecord[] | undefined): Promise<void> {
    return this.#rounds.runExclusive(async () => {
      if (!records) this.#ended.add(source);
      const derived: RoutedRecord[] = [];
      for (const { id } of this.#collectors) {
        const listener = this.#listeners.get(id);
        if (!listener?.recordings.has(source)) continue;
        const isLast = [...listener.recordings].every((one) => this.#ended.has(one));
        this.#turn = { id, derived, source };
        await listener.replay({ records: records ?? [], derived, isLast });
      }
      this.#turn = undefined;
    });
  }
}

/** A Measurement or a Group at work. None of its steps throws. */
export interface Collector {
  start(timeline: Timeline): void;
  /** Gets the next Record only when it is done with this one. */
  receive(record: DcRecord): Promise<void> | undefined;
  /** Cancels its timers, and accounts for what it holds. It may be started again. */
  stop(): Promise<void> | void;
  readonly heartbeat?: (signal: AbortSignal) => unknown;
  close?(): Promise<void> | void;
}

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
  /** The timeline outlasts a pause, so that a recording goes on where it was. */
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
    // The collector starts in a later microtask, so that the Records' Source does not wait for it.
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
