/**
 * What has been read of the stores for plots, so that a zoom or a refresh reads little. An entry has
 * every point of its range while they fit, and then the extremes of each step of time. A zoom that
 * needs more than that is narrow, and so is quick to read anew.
 */
import type { Clock } from "../../support/clock.js";
import { Mutex } from "../../support/mutex.js";
import { numberOf } from "./fields.js";
import {
  bucketsFor,
  downsample,
  extremesByStep,
  type Line,
  Points,
  type TimeRange,
} from "./points.js";
import type { RecordStore, Scan, Visit } from "./stores/store.js";

/** A plot with more lines could not be read. */
export const ORIGINS_MAX = 8;

const ENTRIES_MAX = 64;
const FIRST_STEP_MS = 1 / 8;

/**
 * After this long an entry is read anew, or dropped if nobody asks for it. Otherwise a plot that is
 * left open would keep all points that have left its window, or that the retention has removed.
 */
const KEPT_MS = 120_000;

/** The same for a store that misses late Records. */
const KEPT_IF_INCOMPLETE_MS = 1000;

/** To read anew takes at most about a twentieth of the time. */
const RENEW_PER_READ_MS = 20;

export interface CacheLimits {
  /** Points of 16 bytes: in one entry, and in all. */
  readonly entry: number;
  readonly total: number;
}

const LIMITS: CacheLimits = { entry: 2 ** 20, total: 2 ** 21 };

export interface LinesQuery extends Scan {
  readonly range: TimeRange;
  readonly points: number;
}

export interface StoredLine extends Line {
  readonly field: string;
  /** Empty unless the query is by origin. */
  readonly origin: string;
  readonly downsampled: boolean;
}

function spanOf([fromMs, toMs]: TimeRange): number {
  return toMs - fromMs;
}

class SeriesEntry {
  readonly store: RecordStore;
  readonly scan: Scan;
  /** What it has, or has once the present reading ends. */
  range: TimeRange;
  /** 0 while it has every point. */
  stepMs = 0;
  size = 0;
  /** When its first reading ended, and how long all its readings took. */
  readAtMs = Number.POSITIVE_INFINITY;
  costMs = 0;
  usedAtMs: number;
  readonly #clock: Clock;
  readonly #sizeMax: number;
  readonly #readings = new Mutex();
  /** Each origin's points, by field. */
  readonly #points = new Map<string, Points[]>();
  #read: { readonly range: TimeRange; readonly mark: unknown } | undefined;

  constructor(store: RecordStore, query: LinesQuery, clock: Clock, sizeMax: number) {
    this.store = store;
    this.scan = query;
    this.range = query.range;
    this.#clock = clock;
    this.#sizeMax = sizeMax;
    this.usedAtMs = clock.monotonicMs();
  }

  /** Whether it has most of the range, and finely enough, or as finely as a new entry would. */
  serves(store: RecordStore, { range, points, fields, ...query }: LinesQuery): boolean {
    const keys = ["topic", "origin", "byOrigin", "byRobotId"] as const;
    const shared = Math.min(range[1], this.range[1]) - Math.max(range[0], this.range[0]);
    return (
      store === this.store &&
      keys.every((key) => query[key] === this.scan[key]) &&
      fields.every((field) => this.scan.fields.includes(field)) &&
      shared >= spanOf(range) / 4 &&
      (this.stepMs <= spanOf(range) / bucketsFor(points) || spanOf(this.range) <= 2 * spanOf(range))
    );
  }

  /** Reads what has been stored since the last time, and the parts of the range that it lacks. */
  update([fromMs, toMs]: TimeRange, mark: unknown, signal: AbortSignal): Promise<void> {
    return this.#readings.runExclusive(async () => {
      const before = this.#read;
      const [ownFrom, ownTo] = before?.range ?? [fromMs, toMs];
      const range = [Math.min(fromMs, ownFrom), Math.max(toMs, ownTo)] as const;
      if (before && JSON.stringify(mark) !== JSON.stringify(before.mark)) {
        await this.store.scan(
          this.scan,
          { range: before.range, since: before.mark, signal },
          this.#add,
        );
      }
      const sides: TimeRange[] = [
        [range[0], ownFrom],
        [ownTo, range[1]],
      ];
      const beganMs = this.#clock.monotonicMs();
      for (const part of before ? sides.filter((side) => spanOf(side) > 0) : [range]) {
        await this.store.scan(this.scan, { range: part, signal }, this.#add);
      }
      this.costMs += this.#clock.monotonicMs() - beganMs;
      this.readAtMs = Math.min(this.readAtMs, this.#clock.monotonicMs());
      this.#read = { range, mark };
      this.range = range;
    });
  }

  lines({ fields, range, points }: LinesQuery): StoredLine[] {
    return [...this.#points].flatMap(([origin, byField]) =>
      fields.map((field) => {
        const all = (byField[this.scan.fields.indexOf(field)] as Points).within(range);
        const downsampled = this.stepMs > 0 || all.times.length > points;
        return { field, origin, downsampled, ...downsample(all, points) };
      }),
    );
  }

  readonly #add: Visit = (timeMs, values, given) => {
    const origin = this.scan.byOrigin ? given : "";
    let byField = this.#points.get(origin);
    if (!byField) {
      // One more than is shown, so that the reply can say that there are more.
      if (this.#points.size > ORIGINS_MAX) return;
      byField = this.scan.fields.map(() => new Points());
      this.#points.set(origin, byField);
    }
    for (let at = 0; at < byField.length; at++) {
      const value = numberOf(values[at]);
      if (value === undefined) continue;
      (byField[at] as Points).add(timeMs, value);
      this.size++;
    }
    if (this.size > this.#sizeMax) this.#shrink();
  };

  #shrink(): void {
    const replace = (change: (points: Points) => Points): void => {
      for (const [origin, byField] of this.#points) this.#points.set(origin, byField.map(change));
      this.size = [...this.#points.values()]
        .flat()
        .reduce((sum, points) => sum + points.within().times.length, 0);
    };
    const thinned = (points: Points): Points => extremesByStep(points.within(), this.stepMs);
    // Repeats, and the points that came since the last time, may be all that has to go.
    replace(this.stepMs > 0 ? thinned : (points) => points);
    while (this.size > this.#sizeMax / 2) {
      this.stepMs = 2 * this.stepMs || FIRST_STEP_MS;
      replace(thinned);
    }
  }
}

export class SeriesCache {
  readonly #clock: Clock;
  readonly #limits: CacheLimits;
  /** The least recently used first. */
  readonly #entries = new Set<SeriesEntry>();
  readonly #renewing = new WeakSet<SeriesEntry>();

  constructor(clock: Clock, limits: CacheLimits = LIMITS) {
    this.#clock = clock;
    this.#limits = limits;
  }

  /** Together they have the lowest and the highest value of the range. Several may be of one line. */
  async lines(store: RecordStore, query: LinesQuery, signal: AbortSignal): Promise<StoredLine[]> {
    const mark = await store.mark(query.topic);
    if (mark === undefined) return [];
    const entry = this.#entryFor(store, query);
    try {
      await entry.update(query.range, mark, signal);
    } catch (error) {
      if (entry.readAtMs === Number.POSITIVE_INFINITY) this.#entries.delete(entry);
      throw error;
    } finally {
      this.#trim();
    }
    // It has grown coarser meanwhile.
    if (!entry.serves(store, query)) return this.lines(store, query, signal);
    const lines = entry.lines(query);
    // A step across an end of the range may have its extremes outside.
    const [{ stepMs }, [fromMs, toMs]] = [entry, query.range];
    const ends: TimeRange[] = [
      [fromMs, Math.min(toMs, fromMs + stepMs)],
      [Math.max(fromMs, toMs - stepMs), toMs],
    ];
    for (const range of stepMs > 0 ? ends : []) {
      const end = this.#newEntry(store, { ...query, range });
      await end.update(range, mark, signal);
      lines.push(...end.lines(query));
    }
    return lines;
  }

  #newEntry(store: RecordStore, query: LinesQuery): SeriesEntry {
    return new SeriesEntry(store, query, this.#clock, this.#limits.entry);
  }

  #entryFor(store: RecordStore, query: LinesQuery): SeriesEntry {
    const lack = ({ range }: SeriesEntry): number =>
      Math.max(0, range[0] - query.range[0]) + Math.max(0, query.range[1] - range[1]);
    const [found] = [...this.#entries]
      .filter((entry) => entry.serves(store, query))
      .sort((a, b) => lack(a) - lack(b) || spanOf(a.range) - spanOf(b.range));
    const entry = found ?? this.#newEntry(store, query);
    this.#entries.delete(entry);
    this.#entries.add(entry);
    entry.usedAtMs = this.#clock.monotonicMs();
    const keptMs = store.missesLate ? KEPT_IF_INCOMPLETE_MS : KEPT_MS;
    const dueMs = entry.readAtMs + Math.max(keptMs, RENEW_PER_READ_MS * entry.costMs);
    if (entry.usedAtMs > dueMs) void this.#renew(entry, query);
    return entry;
  }

  /** The old entry serves until the new one is read. */
  async #renew(old: SeriesEntry, query: LinesQuery): Promise<void> {
    if (this.#renewing.has(old)) return;
    this.#renewing.add(old);
    const { store } = old;
    const entry = this.#newEntry(store, { ...query, fields: old.scan.fields });
    try {
      await entry.update(query.range, await store.mark(query.topic), new AbortController().signal);
      this.#entries.add(entry);
    } catch {
      // The next request reads the store itself, and so reports the failure.
    }
    this.#entries.delete(old);
    this.#trim();
  }

  #trim(): void {
    let size = [...this.#entries].reduce((sum, entry) => sum + entry.size, 0);
    for (const entry of this.#entries) {
      const isUsed = entry.usedAtMs + KEPT_MS >= this.#clock.monotonicMs();
      if (isUsed && size <= this.#limits.total && this.#entries.size <= ENTRIES_MAX) return;
      this.#entries.delete(entry);
      size -= entry.size;
    }
  }
}
