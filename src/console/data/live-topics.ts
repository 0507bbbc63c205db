/**
 * What passes through the engine. Each Record costs a count and a reference; a few times a second
 * the latest ones are copied, and nothing is decoded until a client asks.
 */

import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import type { Clock } from "../../support/clock.js";
import { Rate } from "../rate.js";
import { DECODED_BYTES_MAX, type Sample, sampleOf } from "./sample.js";

/** The last few of the Records that came since it was emptied. */
class RecentRecords {
  readonly #size: number;
  #records: RoutedRecord[] = [];
  #came = 0;

  constructor(size: number) {
    this.#size = size;
  }

  add(record: RoutedRecord): void {
    this.#records[this.#came++ % this.#size] = record;
  }

  /** Oldest first. */
  take(): RoutedRecord[] {
    const oldest = this.#came > this.#size ? this.#came % this.#size : 0;
    const records = [...this.#records.slice(oldest), ...this.#records.slice(0, oldest)];
    this.#records = [];
    this.#came = 0;
    return records;
  }
}

/** Topics and origins are the senders' to choose. This is enough for 1,000 robots with several. */
const SENDERS_MAX = 8192;
const LAST_BYTES_MAX: number = 8 * 1024;

const WATCHES_MAX = 8;
const WATCH_MS = 30_000;
const WATCH_RECORDS_MAX = 3000;
const WATCH_BYTES_MAX: number = 4 * 1024 * 1024;
const WATCH_PICTURES_MAX = 3;

/** A watched topic keeps this many of the Records that came between two calls of `settle`. */
const WATCH_INTAKE = 64;

/** Of the senders that speak for several robots, at most this many Records are looked at each time. */
const FLEET_INTAKE_MAX = 4096;

/** The latest Records of a topic that someone looks at. */
class TopicSubscription {
  readonly samples: Sample[] = [];
  readonly intake = new RecentRecords(WATCH_INTAKE);
  /** The newest Record of each origin whose picture is asked for. Undefined stands for any origin. */
  readonly whole = new Map<string | undefined, RoutedRecord | undefined>();
  untilMs = 0;
  #bytes = 0;

  keepWhole(origin: string | undefined, record: RoutedRecord): void {
    if (this.whole.has(origin)) this.whole.set(origin, record);
  }

  settle(): void {
    for (const record of this.intake.take()) {
      const sample = sampleOf(record, DECODED_BYTES_MAX);
      this.samples.push(sample);
      this.#bytes += sample.bytes;
    }
    while (this.samples.length > WATCH_RECORDS_MAX || this.#bytes > WATCH_BYTES_MAX) {
      this.#bytes -= this.samples.shift()?.bytes ?? 0;
    }
  }
}

interface LiveTopic {
  readonly name: string;
  readonly rate: Rate;
  /** By origin. */
  readonly senders: Map<string, Sender>;
  count: number;
  /** `count` as it was when the samples were last taken. */
  settledCount: number;
  fresh?: RoutedRecord;
  last?: Sample;
  watch?: TopicSubscription;
}

interface Sender {
  readonly topic: LiveTopic;
  fresh?: RoutedRecord;
  /** Only while it speaks for several robots. */
  intake?: RecentRecords;
}

export class LiveTopics {
  readonly topics = new Map<string, LiveTopic>();
  truncated = false;
  readonly #clock: Clock;
  readonly #byChannel = new WeakMap<RoutedChannel, Sender | null>();
  readonly #senders: Sender[] = [];
  readonly #watches = new Map<string, TopicSubscription>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  see(records: readonly RoutedRecord[]): void {
    for (const record of records) {
      const known = this.#byChannel.get(record.channel);
      const sender = known === undefined ? this.#meet(record.channel) : known;
      if (sender === null) continue;
      const { topic } = sender;
      sender.fresh = record;
      topic.fresh = record;
      topic.count++;
      topic.watch?.intake.add(record);
      sender.intake?.add(record);
    }
  }

  /**
   * Lets go of the engine's Records, and shows `visit` the newest from each topic and origin. Where
   * it answers that a Record names another robot than its sender, it gets enough for so many robots.
   */
  settle(visit: (record: RoutedRecord) => boolean, robots: number): void {
    const nowMs = this.#clock.monotonicMs();
    const fleets: Sender[] = [];
    for (const sender of this.#senders) {
      if (!sender.fresh) continue;
      sender.topic.watch?.keepWhole(sender.fresh.channel.origin, sender.fresh);
      const records = sender.intake?.take() ?? [sender.fresh];
      if (records.filter(visit).length > 0) fleets.push(sender);
      sender.fresh = undefined;
      sender.intake = undefined;
    }
    // Twice as many as there are robots, so that it also finds those that it does not know yet.
    const share = Math.ceil(Math.min(FLEET_INTAKE_MAX, Math.max(64, 2 * robots)) / fleets.length);
    for (const sender of fleets) sender.intake = new RecentRecords(share);
    for (const topic of this.topics.values()) {
      if (!topic.fresh) continue;
      topic.last = sampleOf(topic.fresh, LAST_BYTES_MAX);
      topic.settledCount = topic.count;
      topic.rate.sample(nowMs, topic.count);
      topic.watch?.keepWhole(undefined, topic.fresh);
      topic.fresh = undefined;
      topic.watch?.settle();
    }
    for (const [name, { untilMs }] of this.#watches) {
      if (untilMs < nowMs) this.#setWatch(name, undefined);
    }
  }

  /** The topic's latest Records, oldest first. Asking makes more of them be kept for a while. */
  recent(name: string): readonly Sample[] {
    const last = this.topics.get(name)?.last;
    const watch = this.#watches.get(name) ?? new TopicSubscription();
    watch.untilMs = this.#clock.monotonicMs() + WATCH_MS;
    this.#setWatch(name, watch);
    const [oldest = name] = this.#watches.keys();
    if (this.#watches.size > WATCHES_MAX) this.#setWatch(oldest, undefined);
    return watch.samples.length === 0 && last ? [last] : watch.samples;
  }

  /** The newest Record, however large, of those that came since it was first asked for. */
  whole(name: string, origin: string | undefined): RoutedRecord | undefined {
    this.recent(name);
    const { whole } = this.#watches.get(name) as TopicSubscription;
    if (!whole.has(origin)) whole.set(origin, undefined);
    if (whole.size > WATCH_PICTURES_MAX) whole.delete(whole.keys().next().value);
    return whole.get(origin);
  }

  #setWatch(name: string, watch: TopicSubscription | undefined): void {
    this.#watches.delete(name);
    if (watch) this.#watches.set(name, watch);
    const topic = this.topics.get(name);
    if (topic) topic.watch = watch;
  }

  #meet(channel: RoutedChannel): Sender | null {
    const { topic: name, origin } = channel;
    let sender = this.topics.get(name)?.senders.get(origin) ?? null;
    if (!sender && this.#senders.length < SENDERS_MAX) {
      const topic = this.topics.get(name) ?? {
        name,
        rate: new Rate(),
        senders: new Map(),
        watch: this.#watches.get(name),
        count: 0,
        settledCount: 0,
      };
      sender = { topic };
      this.topics.set(name, topic);
      topic.senders.set(origin, sender);
      this.#senders.push(sender);
    }
    this.truncated ||= sender === null;
    this.#byChannel.set(channel, sender);
    return sender;
  }
}
