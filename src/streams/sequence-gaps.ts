import { filter, map, type OperatorFunction, pipe } from "rxjs";

/** A sample's publisher, and its place among that one's samples. */
interface Stamp {
  readonly gid: string;
  readonly sequence: number;
  readonly sourceTime: bigint;
}

export interface Sequenced {
  readonly topic: string;
  /** Undefined for a sample without a valid attachment, which is never a gap. */
  readonly stamp: Stamp | undefined;
  /** It came from a latched publisher's cache, and may have been seen before. */
  readonly lateJoin: boolean;
}

/** How far a publisher has been counted. */
export interface Mark {
  readonly topic: string;
  readonly gid: string;
  readonly sequence: number;
  /** The latest source time so far. It tells a repeated number from a restarted count. */
  readonly sourceTime: bigint;
}

export interface Counted<Sample> {
  readonly sample: Sample;
  /** How many of its publisher's samples were lost just before it. */
  readonly gap: number;
  readonly mark: Mark | undefined;
}

interface Publisher {
  mark: Mark;
  /** Up to this number, a live sample can repeat one that came from the cache. */
  fetched: number;
  /** Orders the publishers by when they were last heard. */
  heard: number;
  sweepsAbsent: number;
}

/** A large robot has about a thousand publishers. */
export const PUBLISHERS_MAX = 10_000;
/** A publisher that is cut off for fewer sweeps than this still has its losses counted. */
export const SWEEPS_TO_FORGET = 10;
/** A token does not give its publisher's GID, so a quiet one may rank behind some that are gone. */
export const SPARE_PUBLISHERS = 32;

/** The last sequence number of each publisher. */
export class Publishers {
  readonly #byId = new Map<string, Publisher>();
  readonly #onForget: (mark: Mark) => void;
  /** Spares most samples the joining and hashing of an id. */
  #latest: Publisher | undefined;
  #heard = 0;
  #heardAtSweep = 0;

  constructor(marks: Iterable<Mark>, onForget: (mark: Mark) => void) {
    this.#onForget = onForget;
    for (const mark of marks) this.#add(mark);
  }

  get size(): number {
    return this.#byId.size;
  }

  /** Whether its publisher has earlier samples that were not seen. */
  skips(topic: string, { gid, sequence }: Stamp): boolean {
    return sequence > (this.#byId.get(gid + topic)?.mark.sequence ?? 0) + 1;
  }

  /** Undefined for a copy of a sample that was already counted. */
  count<Sample extends Sequenced>(sample: Sample): Counted<Sample> | undefined {
    const { topic, stamp, lateJoin } = sample;
    if (!stamp) return { sample, gap: 0, mark: undefined };
    const { gid, sequence, sourceTime } = stamp;
    const isSame = this.#latest?.mark.gid === gid && this.#latest.mark.topic === topic;
    const known = isSame ? this.#latest : this.#byId.get(gid + topic);
    const publisher = known ?? this.#add({ topic, ...stamp });
    this.#latest = publisher;
    const last = publisher.mark;
    publisher.heard = ++this.#heard;
    const isLater = sourceTime > last.sourceTime;
    if (known && sequence <= last.sequence) {
      if (!isLater && (lateJoin || sequence <= publisher.fetched)) return undefined;
      // Out of order, it is kept and moves nothing. Otherwise the publisher has begun again.
      if (!isLater && sequence > 1) return { sample, gap: 0, mark: last };
      publisher.fetched = -1;
    }
    if (lateJoin) publisher.fetched = sequence;
    publisher.mark = { topic, gid, sequence, sourceTime: isLater ? sourceTime : last.sourceTime };
    return { sample, gap: Math.max(0, sequence - last.sequence - 1), mark: publisher.mark };
  }

  /** Forgets those that have been silent, and without a place in the graph, for some sweeps. */
  sweep(publishersInGraph: (topic: string) => number): void {
    const ranks = new Map<string, number>();
    for (const publisher of this.#latestFirst()) {
      const { topic } = publisher.mark;
      const rank = ranks.get(topic) ?? 0;
      ranks.set(topic, rank + 1);
      const inGraph = publishersInGraph(topic);
      const mayBeInGraph = inGraph > 0 && rank < inGraph + SPARE_PUBLISHERS;
      if (mayBeInGraph || publisher.heard > this.#heardAtSweep) publisher.sweepsAbsent = 0;
      else if (++publisher.sweepsAbsent >= SWEEPS_TO_FORGET) this.#forget(publisher);
    }
    this.#heardAtSweep = this.#heard;
  }

  #add(mark: Mark): Publisher {
    if (this.size >= PUBLISHERS_MAX) {
      // A tenth at a time, so that the sorting is paid for by many arrivals.
      for (const stale of this.#latestFirst().slice(-PUBLISHERS_MAX / 10)) this.#forget(stale);
    }
    const publisher = { mark, fetched: -1, heard: 0, sweepsAbsent: 0 };
    this.#byId.set(mark.gid + mark.topic, publisher);
    return publisher;
  }

  #forget({ mark }: Publisher): void {
    this.#byId.delete(mark.gid + mark.topic);
    this.#latest = undefined;
    this.#onForget(mark);
  }

  #latestFirst(): Publisher[] {
    return [...this.#byId.values()].sort((a, b) => b.heard - a.heard);
  }
}

/**
 * Gives each sample the size of the gap before it, and leaves out copies. From a publisher's first
 * sample seen to its last, published = emitted + gaps.
 */
export function sequenceGaps<Sample extends Sequenced>(
  publishers: Publishers,
): OperatorFunction<Sample, Counted<Sample>> {
  return pipe(
    map((sample: Sample) => publishers.count(sample)),
    filter((counted) => counted !== undefined),
  );
}
