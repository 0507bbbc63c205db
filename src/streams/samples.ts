/**
 * The operators that put a live topic's samples in their publishers' order, and count what is
 * missing: `lateJoin` and `holdUntil` hold samples back, and `sequenceGaps` follows them.
 */
import {
  filter,
  type MonoTypeOperatorFunction,
  map,
  Observable,
  type OperatorFunction,
  pipe,
} from "rxjs";
import type { QueueLimits } from "../support/bounded-queue.js";

/** A sample's publisher, and the number and time that the publisher gave the sample. */
interface Stamp {
  readonly gid: string;
  readonly sequence: number;
  /** How many of the numbers just before this one were meant for other readers. */
  readonly skipped?: number;
  readonly sourceTime: bigint;
}

interface Sequenced {
  readonly topic: string;
  /** Undefined for a sample without a valid attachment. Such a sample never shows a gap. */
  readonly stamp: Stamp | undefined;
  /** The sample came from a latched publisher's cache, so it may be a copy of an earlier one. */
  readonly cached: boolean;
}

/** How far a publisher has been counted. */
export interface Mark {
  readonly topic: string;
  readonly gid: string;
  readonly sequence: number;
  /** The latest source time so far. A repeated number with a later time means a restart. */
  readonly sourceTime: bigint;
}

export interface Counted<Sample> {
  readonly sample: Sample;
  /** How many samples of the same publisher were lost just before this sample. */
  readonly gap: number;
  readonly mark: Mark | undefined;
}

interface Publisher {
  mark: Mark;
  /** Up to this number, a live sample can be a copy of a cached sample. */
  lastCached: number;
  /** Orders the publishers by the arrival of their latest sample. */
  lastArrival: number;
  sweepsAbsent: number;
}

/** A large robot has about a thousand publishers. */
export const PUBLISHERS_MAX = 10_000;
/** A publisher that is cut off for fewer sweeps than this still has its losses counted. */
export const SWEEPS_TO_FORGET = 10;
/** The graph does not give a publisher's GID, so a quiet one may rank behind some that left. */
export const SPARE_PUBLISHERS = 32;

/** The last sequence number of each publisher. */
export class PublisherTable {
  readonly #byId = new Map<string, Publisher>();
  readonly #onForget: (mark: Mark) => void;
  /** The publisher of the latest sample. Most samples then need no look-up. */
  #latest: Publisher | undefined;
  #arrivals = 0;
  #arrivalsAtSweep = 0;

  constructor(marks: Iterable<Mark>, onForget: (mark: Mark) => void) {
    this.#onForget = onForget;
    for (const mark of marks) this.#add(mark);
  }

  get size(): number {
    return this.#byId.size;
  }

  /** Whether the sample's publisher has earlier samples that were not received. */
  followsGap({ topic, stamp }: Sequenced): boolean {
    if (!stamp) return false;
    const { gid, sequence } = stamp;
    return sequence > (this.#byId.get(gid + topic)?.mark.sequence ?? 0) + 1;
  }

  /** Undefined for a copy of a sample that was already counted. */
  count<Sample extends Sequenced>(sample: Sample): Counted<Sample> | undefined {
    const { topic, stamp, cached } = sample;
    if (!stamp) return { sample, gap: 0, mark: undefined };
    const { gid, sequence, skipped = 0, sourceTime } = stamp;
    const isSame = this.#latest?.mark.gid === gid && this.#latest.mark.topic === topic;
    const known = isSame ? this.#latest : this.#byId.get(gid + topic);
    const publisher = known ?? this.#add({ topic, gid, sequence, sourceTime });
    this.#latest = publisher;
    const last = publisher.mark;
    publisher.lastArrival = ++this.#arrivals;
    const isLater = sourceTime > last.sourceTime;
    if (known && sequence <= last.sequence) {
      // A publisher sends each sample under a second key while Humble nodes listen.
      const isSecondCopy = sequence === last.sequence && sourceTime === last.sourceTime;
      if (isSecondCopy || (!isLater && (cached || sequence <= publisher.lastCached)))
        return undefined;
      // A sample out of order is kept, and the mark stays. Otherwise the publisher has restarted.
      if (!isLater && sequence > 1) return { sample, gap: 0, mark: last };
      publisher.lastCached = -1;
    }
    if (cached) publisher.lastCached = sequence;
    publisher.mark = { topic, gid, sequence, sourceTime: isLater ? sourceTime : last.sourceTime };
    return {
      sample,
      gap: Math.max(0, sequence - last.sequence - 1 - skipped),
      mark: publisher.mark,
    };
  }

  /** Forgets the publishers that have been silent and absent from the graph for some sweeps. */
  sweep(publishersInGraph: (topic: string) => number): void {
    const ranks = new Map<string, number>();
    for (const publisher of this.#latestFirst()) {
      const { topic } = publisher.mark;
      const rank = ranks.get(topic) ?? 0;
      ranks.set(topic, rank + 1);
      const inGraph = publishersInGraph(topic);
      const mayBeInGraph = inGraph > 0 && rank < inGraph + SPARE_PUBLISHERS;
      if (mayBeInGraph || publisher.lastArrival > this.#arrivalsAtSweep) publisher.sweepsAbsent = 0;
      else if (++publisher.sweepsAbsent >= SWEEPS_TO_FORGET) this.#forget(publisher);
    }
    this.#arrivalsAtSweep = this.#arrivals;
  }

  #add(mark: Mark): Publisher {
    if (this.size >= PUBLISHERS_MAX) {
      // A tenth goes at a time, so that one sort makes space for many new publishers.
      for (const stale of this.#latestFirst().slice(-PUBLISHERS_MAX / 10)) this.#forget(stale);
    }
    const publisher = { mark, lastCached: -1, lastArrival: 0, sweepsAbsent: 0 };
    this.#byId.set(mark.gid + mark.topic, publisher);
    return publisher;
  }

  #forget({ mark }: Publisher): void {
    this.#byId.delete(mark.gid + mark.topic);
    this.#latest = undefined;
    this.#onForget(mark);
  }

  #latestFirst(): Publisher[] {
    return [...this.#byId.values()].sort((a, b) => b.lastArrival - a.lastArrival);
  }
}

/**
 * Gives each sample the size of the gap before it, and leaves out copies. From a publisher's first
 * received sample to its last, published = received + gaps.
 */
export function sequenceGaps<Sample extends Sequenced>(
  publishers: PublisherTable,
): OperatorFunction<Sample, Counted<Sample>> {
  return pipe(
    map((sample: Sample) => publishers.count(sample)),
    filter((counted) => counted !== undefined),
  );
}

interface Joinable extends Sequenced {
  /** The publishers of the topic keep a cache of what they have sent. */
  readonly latched: boolean;
  /** Borrowed: valid only during the call that delivers the sample. */
  readonly payload: Uint8Array;
}

interface PublisherCaches<Sample> {
  /** Emits a topic each time that a latched publisher of it appears. */
  readonly latchedTopics: Observable<string>;
  /** Queries the caches of a topic. Completes after the last reply, or after a timeout. */
  cachedSamples(topic: string): Observable<Sample>;
}

interface LateJoinOptions<Sample> {
  /** The most that is held, over all topics. */
  readonly limits: QueueLimits;
  /** Whether the sample's publisher has earlier samples that were not received. */
  followsGap(sample: Sample): boolean;
  /** For a sample without a stamp: whether the same content came before. Also remembers it. */
  isRepeat(sample: Sample): boolean;
}

interface Query<Sample> {
  readonly held: Sample[];
  /** A publisher has appeared since the query was sent. */
  mustRepeat: boolean;
}

/**
 * Merges the samples that latched publishers have cached into the live ones. While a topic's query
 * is open, its samples are held and then released in order: without that, the cached samples that
 * are still on their way would count as a gap. At the limits, samples are released early, never
 * dropped. Samples of other topics pass at once.
 */
export function lateJoin<Sample extends Joinable>(
  caches: PublisherCaches<Sample>,
  { limits, followsGap, isRepeat }: LateJoinOptions<Sample>,
): OperatorFunction<Sample, Sample> {
  return (live) =>
    new Observable((subscriber) => {
      const queries = new Map<string, Query<Sample>>();
      const total = { items: 0, bytes: 0 };
      const error = (reason: unknown): void => subscriber.error(reason);
      const release = ({ held }: Query<Sample>, fraction: number = 1): void => {
        held.sort((a, b) => (a.stamp?.sequence ?? 0) - (b.stamp?.sequence ?? 0));
        for (const sample of held.splice(0, Math.ceil(fraction * held.length))) {
          total.items--;
          total.bytes -= sample.payload.length;
          subscriber.next(sample);
        }
      };
      const send = (topic: string, query: Query<Sample>): void => {
        query.mustRepeat = false;
        queries.set(topic, query);
        const finish = (): void => {
          queries.delete(topic);
          if (query.mustRepeat) send(topic, query);
          else release(query);
        };
        subscriber.add(caches.cachedSamples(topic).subscribe({ next, error, complete: finish }));
      };
      const ask = (topic: string): void => {
        const open = queries.get(topic);
        if (open) open.mustRepeat = true;
        else send(topic, { held: [], mustRepeat: false });
      };
      const join = (sample: Sample): void => {
        const { topic, stamp, cached, payload } = sample;
        if (!stamp && isRepeat(sample) && cached) return;
        // The missing samples may still be in the publisher's cache.
        if (!cached && !queries.has(topic) && followsGap(sample)) ask(topic);
        const query = queries.get(topic);
        if (!query) {
          subscriber.next(sample);
          return;
        }
        query.held.push({ ...sample, payload: Buffer.from(payload) });
        total.items++;
        total.bytes += payload.length;
        // The earlier half fits the next queue, and the later half can still wait for the cache.
        while (total.items >= limits.items || total.bytes >= limits.bytes) {
          for (const open of queries.values()) release(open, 1 / 2);
        }
      };
      const next = (sample: Sample): void =>
        sample.latched ? join(sample) : subscriber.next(sample);
      const complete = (): void => {
        for (const query of queries.values()) release(query);
        subscriber.complete();
      };
      subscriber.add(caches.latchedTopics.subscribe({ next: ask, error }));
      return live.subscribe({ next, error, complete });
    });
}

/**
 * Holds each sample for which `waitOf` gives a promise, until that resolves. The samples of one
 * promise keep their order, and others pass at once. At the limits, or when the input ends, samples
 * are released early, never dropped. A held sample's payload is copied, since it is borrowed.
 */
export function holdUntil<Sample extends { readonly payload: Uint8Array }>(
  waitOf: (sample: Sample) => Promise<void> | undefined,
  limits: QueueLimits,
): MonoTypeOperatorFunction<Sample> {
  return (samples) =>
    new Observable((subscriber) => {
      const held = new Map<Promise<void>, Sample[]>();
      const total = { items: 0, bytes: 0 };
      const release = (wait: Promise<void>): void => {
        for (const sample of held.get(wait)?.splice(0) ?? []) {
          total.items--;
          total.bytes -= sample.payload.length;
          subscriber.next(sample);
        }
      };
      const next = (sample: Sample): void => {
        const wait = waitOf(sample);
        if (!wait) {
          subscriber.next(sample);
          return;
        }
        if (!held.has(wait)) {
          held.set(wait, []);
          void wait.then(() => {
            release(wait);
            held.delete(wait);
          });
        }
        held.get(wait)?.push({ ...sample, payload: Buffer.from(sample.payload) });
        total.items++;
        total.bytes += sample.payload.length;
        if (total.items >= limits.items || total.bytes >= limits.bytes) release(wait);
      };
      const complete = (): void => {
        for (const wait of held.keys()) release(wait);
        subscriber.complete();
      };
      return samples.subscribe({ next, complete, error: (reason) => subscriber.error(reason) });
    });
}
