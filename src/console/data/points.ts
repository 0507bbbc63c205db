/** The arithmetic of a plot: points in order of time, their extremes, and the gaps between them. */

/** Milliseconds, both included. */
export type TimeRange = readonly [fromMs: number, toMs: number];

/** Nanoseconds in 64 bits reach this far from 1970. */
export const WHOLE_TIME: TimeRange = [-9.2233e12, 9.2233e12];

export interface Line {
  /** Ascending, and as long as `values`. */
  readonly times: Float64Array;
  readonly values: Float64Array;
}

/** The index of the first time that passes a test which all later ones pass too. */
function firstIndex(times: Float64Array, passes: (time: number) => boolean): number {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(times[middle] as number)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Points that come in any order, and perhaps more than once. */
export class Points {
  #times = new Float64Array(16);
  #values = new Float64Array(16);
  #length = 0;
  /** So many at the start are in order, and none of those is there twice. */
  #sorted = 0;

  static of(lines: readonly Line[]): Points {
    const points = new Points();
    for (const { times, values } of lines) {
      for (let at = 0; at < times.length; at++)
        points.add(times[at] as number, values[at] as number);
    }
    return points;
  }

  get length(): number {
    return this.#length;
  }

  add(timeMs: number, value: number): void {
    const at = this.#length++;
    if (at === this.#times.length) {
      const [times, values] = [this.#times, this.#values];
      this.#times = new Float64Array(Math.ceil(1.5 * at));
      this.#values = new Float64Array(this.#times.length);
      this.#times.set(times);
      this.#values.set(values);
    }
    this.#times[at] = timeMs;
    this.#values[at] = value;
    if (this.#sorted === at && (at === 0 || timeMs > (this.#times[at - 1] as number)))
      this.#sorted++;
  }

  /** A view, which the next `add` may change. */
  within([fromMs, toMs]: TimeRange = WHOLE_TIME): Line {
    this.#sort();
    const times = this.#times.subarray(0, this.#length);
    const start = firstIndex(times, (time) => time >= fromMs);
    const end = firstIndex(times, (time) => time > toMs);
    return { times: times.subarray(start, end), values: this.#values.subarray(start, end) };
  }

  #sort(): void {
    if (this.#sorted === this.#length) return;
    const earliest = this.#times
      .subarray(this.#sorted, this.#length)
      .reduce((a, b) => Math.min(a, b));
    const start = firstIndex(this.#times.subarray(0, this.#sorted), (time) => time >= earliest);
    const times = this.#times.slice(start, this.#length);
    const values = this.#values.slice(start, this.#length);
    const order = Array.from(times.keys()).sort(
      (a, b) => (times[a] as number) - (times[b] as number),
    );
    const valuesAtTime = new Set<number>();
    let [to, lastMs] = [start, Number.NaN];
    for (const from of order) {
      const [timeMs, value] = [times[from] as number, values[from] as number];
      if (timeMs === lastMs) {
        if (valuesAtTime.add(this.#values[to - 1] as number).has(value)) continue;
      } else if (valuesAtTime.size > 0) valuesAtTime.clear();
      lastMs = timeMs;
      this.#times[to] = timeMs;
      this.#values[to++] = value;
    }
    this.#length = to;
    this.#sorted = to;
  }
}

/** The lowest and the highest point of each bucket, and perhaps the line's two ends. */
function extremes(
  { times, values }: Line,
  bucketOf: (timeMs: number) => number,
  withEnds: boolean,
): Points {
  const kept = new Points();
  let lastKept = -1;
  const keep = (at: number): void => {
    if (at > lastKept) kept.add(times[at] as number, values[at] as number);
    lastKept = at;
  };
  if (withEnds && times.length > 0) keep(0);
  for (let at = 0; at < times.length; ) {
    const bucket = bucketOf(times[at] as number);
    let low = at;
    let high = at;
    for (at++; at < times.length && bucketOf(times[at] as number) === bucket; at++) {
      const value = values[at] as number;
      if (value < (values[low] as number)) low = at;
      if (value >= (values[high] as number)) high = at;
    }
    keep(Math.min(low, high));
    keep(Math.max(low, high));
  }
  if (withEnds) keep(times.length - 1);
  return kept;
}

/** The extremes of each step. Steps count from 1970, so each lies within one of twice its length. */
export function extremesByStep(line: Line, stepMs: number): Points {
  return extremes(line, (timeMs) => Math.floor(timeMs / stepMs), true);
}

/** Each bucket gives two points, and the line's ends take two more. */
export function bucketsFor(points: number): number {
  return Math.max(1, Math.floor(points / 2) - 1);
}

/** A copy with at most so many points, among them the extremes of each bucket of equal time. */
export function downsample(line: Line, pointsMax: number): Line {
  const { times, values } = line;
  if (times.length <= pointsMax) return { times: times.slice(), values: values.slice() };
  const [firstMs, buckets] = [times[0] as number, bucketsFor(pointsMax)];
  const bucketMs = ((times.at(-1) as number) - firstMs) / buckets || 1;
  const bucketOf = (timeMs: number): number =>
    Math.min(buckets - 1, Math.floor((timeMs - firstMs) / bucketMs));
  return extremes(line, bucketOf, pointsMax >= 4).within();
}

/** A pause is a gap when it is this many times the usual interval, both before it and after. */
const GAP_INTERVALS = 5;
const NEIGHBOURS = 7;

/** Live Records arrive in bursts, so a shorter pause says nothing of their sender. */
const GAP_MS_MIN = 500;

/** The times between which Records are missing. No pause up to `resolutionMs` can be told. */
export function gapsIn(times: Iterable<number>, resolutionMs: number): [number, number][] {
  const distinct = [...new Set(times)];
  const intervals = distinct.slice(1).map((time, at) => time - (distinct[at] as number));
  const medianOf = (start: number, end: number): number => {
    const some = intervals.slice(Math.max(0, start), end).sort((a, b) => a - b);
    // One or two intervals at the line's end may be gaps themselves.
    return some.length < 3 ? 0 : (some[(some.length - 1) >> 1] as number);
  };
  return intervals.flatMap((interval, at): [number, number][] => {
    if (interval <= Math.max(GAP_MS_MIN, resolutionMs)) return [];
    const beside = Math.max(medianOf(at - NEIGHBOURS, at), medianOf(at + 1, at + 1 + NEIGHBOURS));
    const usual = beside || Math.min(...intervals);
    return interval > GAP_INTERVALS * usual
      ? [[distinct[at] as number, distinct[at + 1] as number]]
      : [];
  });
}

/** Up to this many Records, far ahead of the others, are taken for the work of a wrong clock. */
const STRAYS_MAX = 4;
const STRAY_INTERVALS = 100;

/** How many of a topic's newest times `lastTimeOf` needs. */
export const NEWEST_TIMES: number = 2 * STRAYS_MAX;

/** The newest time, but for a few that would leave the others outside a range of this span. */
export function lastTimeOf(
  times: readonly number[],
  spanMs: number,
  nowMs: number,
): number | undefined {
  const newest = times.toSorted((a, b) => b - a).slice(0, NEWEST_TIMES);
  const present = newest.find((time) => Math.abs(time - nowMs) <= spanMs);
  const afterStrays = newest.findLast((time, at) => {
    const [later, earlier] = [newest[at - 1], newest[at + STRAYS_MAX - 1]];
    if (later === undefined || earlier === undefined) return false;
    return later - time > Math.max(spanMs, STRAY_INTERVALS * (time - earlier));
  });
  const last = afterStrays ?? newest[0];
  // A robot that has just come back has only a few Records after its outage.
  return present !== undefined && last !== undefined ? Math.max(present, last) : last;
}
