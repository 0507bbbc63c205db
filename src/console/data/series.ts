/** Fields over time: what the stores have, and after it what has only passed through the engine. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { millisOf } from "../../record/record.js";
import type { Clock } from "../../support/clock.js";
import type { Mask } from "../../support/redact.js";
import type { Plot, PlotLine, PlotQuery, PlotRange, Series, SeriesQuery } from "../api.js";
import { HttpError } from "../http/reply.js";
import { numberAt, robotIdOf } from "./fields.js";
import type { LiveTopics } from "./live-topics.js";
import {
  bucketsFor,
  downsample,
  gapsIn,
  lastTimeOf,
  NEWEST_TIMES,
  Points,
  type TimeRange,
  WHOLE_TIME,
} from "./points.js";
import { dataOf, type Sample } from "./sample.js";
import { type LinesQuery, ORIGINS_MAX, type StoredLine } from "./series-cache.js";
import type { TopicPart } from "./stores/store.js";
import type { ReadingThread } from "./stores/thread.js";

export const POINTS = 600;
const SPAN_MS = 300_000;
const HOUR_MS = 3_600_000;

/** A Record that is further ahead of the server's clock ends no range, unless all are. */
const AHEAD_MS_MAX: number = 24 * HOUR_MS;

/** Two points of neighbouring buckets can be almost this many buckets apart. */
const GAP_BUCKETS = 3;

/** Live Records are decoded on the engine's thread, for this long at a time. */
const SLICE_MS = 3;

export interface SeriesDeps {
  readonly live: LiveTopics;
  readonly stores: ReadingThread;
  readonly clock: Clock;
  readonly mask: Mask;
  /** Whether the topic's payloads name other robots than their sender. */
  namesRobots(topic: string): Promise<boolean>;
}

/** One field of one origin, from all that have some of it. */
export interface Parts extends PlotLine {
  readonly parts: readonly Omit<StoredLine, "field" | "origin">[];
}

function clamped(timeMs: number): number {
  return Math.max(WHOLE_TIME[0], Math.min(WHOLE_TIME[1], timeMs));
}

/** A range without a beginning is shown from the first point to the last. */
function shownRange(range: TimeRange, lines: readonly Parts[]): TimeRange {
  const ends = lines.flatMap(({ parts }) =>
    parts.flatMap(({ times }) =>
      times.length > 0 ? [times[0] as number, times.at(-1) as number] : [],
    ),
  );
  const [firstMs, lastMs] = ends.length > 0 ? [Math.min(...ends), Math.max(...ends)] : [0, 0];
  return [
    range[0] > WHOLE_TIME[0] ? range[0] : firstMs,
    range[1] < WHOLE_TIME[1] ? range[1] : lastMs,
  ];
}

export function seriesOf(
  { parts, ...line }: Parts,
  [fromMs, toMs]: TimeRange,
  points: number,
): Series {
  const all = Points.of(parts).within([fromMs, toMs]);
  const { times, values } = downsample(all, points);
  const downsampled = times.length < all.times.length || parts.some((part) => part.downsampled);
  const resolutionMs = downsampled ? (GAP_BUCKETS * (toMs - fromMs)) / bucketsFor(points) : 0;
  return {
    ...line,
    times_ms: [...times],
    values: [...values],
    gaps_ms: gapsIn(times, resolutionMs),
    downsampled,
  };
}

export class SeriesSource {
  readonly #deps: SeriesDeps;

  constructor(deps: SeriesDeps) {
    this.#deps = deps;
  }

  /** Without `origin`, the Records of all origins are one series. */
  async series(
    { topic, field, origin, ...range }: SeriesQuery,
    signal?: AbortSignal,
  ): Promise<Series> {
    const { series, error } = await this.#read([{ topic, field, origin }], range, false, signal);
    const [found] = series as [Series];
    if (error !== undefined && found.values.length === 0) throw new HttpError(503, error);
    return { ...found, error };
  }

  /** A line without `origin` gives a series for each origin. */
  plot({ lines, ...range }: PlotQuery, signal?: AbortSignal): Promise<Plot> {
    return this.#read(lines, range, true, signal);
  }

  async #read(
    lines: readonly PlotLine[],
    asked: PlotRange,
    byOrigin: boolean,
    signal?: AbortSignal,
  ): Promise<Plot> {
    const { points = POINTS } = asked;
    const groups = new Map<string, Omit<LinesQuery, "range">>();
    const keyOf = ({ topic, origin }: PlotLine): string => JSON.stringify([topic, origin]);
    for (const line of lines) {
      const { topic, origin, field } = line;
      const fields = [...new Set([...(groups.get(keyOf(line))?.fields ?? []), field])];
      const byRobotId = (byOrigin || origin !== undefined) && (await this.#deps.namesRobots(topic));
      groups.set(keyOf(line), {
        topic,
        origin,
        fields,
        points,
        byRobotId,
        byOrigin: byOrigin && origin === undefined,
      });
    }
    const range = await this.#rangeOf([...groups.values()][0] as TopicPart, asked);
    const found = new Map<string, StoredLine[]>();
    let error: string | undefined;
    for (const [key, group] of groups) {
      const query = { ...group, range };
      const stored = await this.#deps.stores.call("lines", query, signal);
      const all = [...stored.items, ...(await this.#liveLines(query, stored.items))];
      found.set(
        key,
        all.filter(({ times }) => times.length > 0),
      );
      error ??= stored.error && this.#deps.mask(stored.error);
    }
    let truncated = false;
    const each = lines.flatMap((line): Parts[] => {
      const parts = (found.get(keyOf(line)) ?? []).filter(({ field }) => field === line.field);
      if (!groups.get(keyOf(line))?.byOrigin) return [{ ...line, parts }];
      const origins = [...new Set(parts.map(({ origin }) => origin))].sort();
      truncated ||= origins.length > ORIGINS_MAX;
      return origins.slice(0, ORIGINS_MAX).map((origin) => ({
        ...line,
        origin,
        parts: parts.filter((part) => part.origin === origin),
      }));
    });
    const [from_ms, to_ms] = shownRange(range, each);
    const series: Series[] = [];
    for (const line of each) {
      series.push(seriesOf(line, [from_ms, to_ms], points));
      await nextTurn();
    }
    return { from_ms, to_ms, series, truncated, error };
  }

  async #rangeOf(
    part: TopicPart,
    { from_ms, to_ms, span_ms = SPAN_MS }: PlotRange,
  ): Promise<TimeRange> {
    const hasEnd = span_ms > 0 && from_ms === undefined;
    const toMs = to_ms ?? (hasEnd ? await this.#lastMs(part, span_ms) : Number.POSITIVE_INFINITY);
    const fromMs = from_ms ?? (span_ms > 0 ? toMs - span_ms : Number.NEGATIVE_INFINITY);
    if (fromMs > toMs) throw new HttpError(400, "from_ms: it is after to_ms");
    return [clamped(fromMs), clamped(toMs)];
  }

  /** What arrives is followed, although the stores may have later Records from another replay. */
  async #lastMs({ topic, origin, byRobotId }: TopicPart, spanMs: number): Promise<number> {
    const { live, stores, clock } = this.#deps;
    const nowMs = millisOf(clock.wallNs());
    const recent = live.recent(topic);
    const arrivingMs = lastTimeOf(
      recent.slice(-NEWEST_TIMES).map(({ timeMs }) => timeMs),
      spanMs,
      nowMs,
    );
    const own = recent
      .filter((sample) => (origin ?? sample.origin) === sample.origin)
      .slice(-NEWEST_TIMES);
    // Whole hours, so that the stores can give their last answer again.
    const [nearMs, aheadMs] = [arrivingMs ?? WHOLE_TIME[1], nowMs + AHEAD_MS_MAX].map((ms) =>
      clamped((Math.floor(ms / HOUR_MS) + 2) * HOUR_MS),
    ) as [number, number];
    for (const toMs of new Set([Math.min(nearMs, aheadMs), aheadMs, WHOLE_TIME[1]])) {
      const { items } = await stores.call("latest", {
        topic,
        origin,
        byRobotId,
        toMs,
        count: NEWEST_TIMES,
        bytesMax: 0,
      });
      const all = [
        ...items.map(({ record }) => [record.id, record.time_ms] as const),
        ...own.map(({ id, timeMs }) => [id, timeMs] as const),
      ];
      const times = [...new Map(all).values()].filter((timeMs) => timeMs <= toMs);
      // One live Record that is far in the past is not followed.
      if (times.length > (toMs < aheadMs ? 1 : 0))
        return lastTimeOf(times, spanMs, nowMs) as number;
    }
    return arrivingMs ?? nowMs;
  }

  /** The live Records that are newer than the stored ones. */
  async #liveLines(query: LinesQuery, stored: readonly StoredLine[]): Promise<StoredLine[]> {
    const { live, clock } = this.#deps;
    const { topic, fields, range, byOrigin, byRobotId } = query;
    const storedMs = new Map<string, number>();
    for (const { origin, times } of stored) {
      storedMs.set(
        origin,
        Math.max(storedMs.get(origin) ?? WHOLE_TIME[0], times.at(-1) ?? WHOLE_TIME[0]),
      );
    }
    const isNew = (origin: string, { timeMs }: Sample): boolean =>
      timeMs > (storedMs.get(origin) ?? WHOLE_TIME[0]);
    const byName = new Map<string, Points[]>();
    let dueMs = clock.monotonicMs() + SLICE_MS;
    for (const sample of [...live.recent(topic)]) {
      if (
        sample.timeMs < range[0] ||
        sample.timeMs > range[1] ||
        !isNew(byOrigin ? sample.origin : "", sample)
      )
        continue;
      if (!byRobotId && (query.origin ?? sample.origin) !== sample.origin) continue;
      if (clock.monotonicMs() > dueMs) {
        await nextTurn();
        dueMs = clock.monotonicMs() + SLICE_MS;
      }
      const data = dataOf(sample);
      const robot = (byRobotId && robotIdOf(data)) || sample.origin;
      const origin = byOrigin ? robot : "";
      if (![undefined, robot, sample.origin].includes(query.origin) || !isNew(origin, sample))
        continue;
      const byField = byName.get(origin) ?? fields.map(() => new Points());
      byName.set(origin, byField);
      for (const [at, field] of fields.entries()) {
        const value = numberAt(data, field);
        if (value !== undefined) byField[at]?.add(sample.timeMs, value);
      }
    }
    return [...byName].flatMap(([origin, byField]) =>
      byField.map((points, at) => ({
        origin,
        field: fields[at] as string,
        downsampled: false,
        ...points.within(),
      })),
    );
  }
}
