import { Observable, type OperatorFunction } from "rxjs";
import type { QueueLimits } from "../support/bounded-queue.js";
import type { Sequenced } from "./sequence-gaps.js";

export interface Joinable extends Sequenced {
  /** The publishers of the topic keep a cache of what they have sent. */
  readonly latched: boolean;
  /** Borrowed: valid only during the call that delivers the sample. */
  readonly payload: Uint8Array;
}

export interface PublisherCaches<Sample> {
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
