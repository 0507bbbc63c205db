import { nanosOfMs } from "../../record/record.js";
import type { Clock } from "../../support/clock.js";
import type { Series, SeriesQuery, TailUpdate, Topic, TopicDetail, TopicList } from "../api.js";
import { Recent } from "../recent.js";
import { downsample, type Point } from "./downsample.js";
import { numberAt, numericFields } from "./fields.js";
import type { StoredTopics } from "./history.js";
import type { LiveTopics } from "./live-topics.js";
import { dataOf, type Sample, shown } from "./sample.js";

const POINTS = 600;

/** A plot is asked for every second. Its rows are reused, so that it takes a hundredth of the time. */
const KEEP_PER_BUSY_MS = 100;

/** The live Records that a watched topic keeps bridge this long. */
const KEEP_MS_MAX = 10_000;
const PLOTS_MAX = 16;

/** Nanoseconds in 64 bits reach this far from 1970. */
const TIME_MS_MAX = 9.2233e12;

function nanosOf(timeMs: number): bigint {
  return nanosOfMs(Math.max(-TIME_MS_MAX, Math.min(TIME_MS_MAX, timeMs)));
}

interface Plot {
  /** In order of time. */
  readonly points: readonly Point[];
  readonly isAll: boolean;
}

/** The store's part of a series. */
class StoredPlots {
  readonly #history: StoredTopics;
  readonly #clock: Clock;
  readonly #kept = new Map<string, Plot & { readonly untilMs: number }>();

  constructor(history: StoredTopics, clock: Clock) {
    this.#history = history;
    this.#clock = clock;
  }

  async read(query: SeriesQuery, fromMs: number, toMs: number): Promise<Plot> {
    const { topic, field, origin, points: count = POINTS } = query;
    const key = JSON.stringify(query);
    const kept = this.#kept.get(key);
    if (kept && this.#clock.monotonicMs() < kept.untilMs) return kept;
    const range = [nanosOf(fromMs), nanosOf(toMs) + 999n] as const;
    const plot = await this.#history.visit(async (visit) => {
      const points: Point[] = [];
      const isAll = await visit.spread(topic, { range, origin, points: count }, (sample) => {
        const value = numberAt(dataOf(sample), field);
        if (value !== undefined) points.push([sample.timeMs, value]);
      });
      const keepMs = Math.min(KEEP_MS_MAX, visit.busyMs * KEEP_PER_BUSY_MS);
      return { points, isAll, untilMs: this.#clock.monotonicMs() + keepMs };
    });
    this.#kept.delete(key);
    if (plot) this.#kept.set(key, plot);
    const [oldest = key] = this.#kept.keys();
    if (this.#kept.size > PLOTS_MAX) this.#kept.delete(oldest);
    return plot ?? { points: [], isAll: true };
  }
}

const PREVIEW_CHARACTERS = 160;
const TAIL_RECORDS = 20;
const ORIGINS_MAX = 1024;
const SPAN_MS = 300_000;
const STORED_KEEP_MS = 30_000;

function topicOf(last: Sample, type: string | null, rate: number | null): Topic {
  const preview = shown(last, PREVIEW_CHARACTERS).data;
  return { topic: last.topic, type, rate, last_ms: last.timeMs, preview };
}

export function seriesOf(
  { topic, field, points = POINTS }: SeriesQuery,
  all: readonly Point[],
  isAll = true,
): Series {
  const kept = downsample(
    all.toSorted((a, b) => a[0] - b[0]),
    points,
  );
  const [times_ms, values] = [kept.map(([timeMs]) => timeMs), kept.map(([, value]) => value)];
  return { topic, field, times_ms, values, downsampled: !isAll || kept.length < all.length };
}

/** Topics, their last Records and their fields over time: the store's, and then the live ones. */
export class TopicsView {
  readonly topics: Recent<TopicList>;
  readonly #live: LiveTopics;
  readonly #history: StoredTopics;
  readonly #clock: Clock;
  readonly #plots: StoredPlots;
  readonly #stored: Recent<Topic[] | undefined>;

  constructor(live: LiveTopics, history: StoredTopics, clock: Clock) {
    this.#live = live;
    this.#history = history;
    this.#clock = clock;
    this.#plots = new StoredPlots(history, clock);
    this.topics = new Recent(clock, 500, () => this.#list());
    this.#stored = new Recent(clock, STORED_KEEP_MS, () =>
      history.visit(async (visit) => {
        const topics: Topic[] = [];
        for await (const last of visit.lastRecords()) topics.push(topicOf(last, null, null));
        return topics;
      }),
    );
  }

  async detail(topic: string): Promise<TopicDetail> {
    const samples = await this.#latest(topic);
    const last = samples.at(-1);
    const senders = this.#live.topics.get(topic)?.senders.keys() ?? [];
    const origins = [...new Set([...senders, ...samples.map(({ origin }) => origin)])];
    return {
      topic,
      records: samples.map((sample) => shown(sample)),
      fields: numericFields(last && dataOf(last)),
      origins: origins.slice(0, ORIGINS_MAX).sort(),
    };
  }

  /** The first call gives the topic's last Records, and each later one those that are new. */
  tail(topic: string): () => Promise<TailUpdate | undefined> {
    let told: { readonly count: number; readonly ids: ReadonlySet<string> } | undefined;
    return async () => {
      const before = told;
      const count = this.#live.topics.get(topic)?.settledCount ?? 0;
      const samples = await this.#latest(topic, before === undefined || count === 0);
      told = { count, ids: new Set(samples.map(({ id }) => id)) };
      const came = count - (before?.count ?? count);
      const fresh = samples.filter(({ id }) => !before?.ids.has(id));
      if (before && fresh.length === 0) return undefined;
      const records = fresh.map((sample) => shown(sample));
      return { records, skipped: Math.max(0, came - fresh.length) };
    };
  }

  async series(query: SeriesQuery): Promise<Series> {
    const { topic, field, origin, span_ms = SPAN_MS } = query;
    const lastMs = async (): Promise<number | undefined> =>
      (this.#live.recent(topic).at(-1) ?? (await this.#latest(topic)).at(-1))?.timeMs;
    const toMs = query.to_ms ?? (await lastMs()) ?? 0;
    const fromMs = query.from_ms ?? (span_ms > 0 ? toMs - span_ms : Number.NEGATIVE_INFINITY);
    const { points, isAll } = await this.#plots.read(query, fromMs, toMs);
    const storedMs = points.at(-1)?.[0] ?? Number.NEGATIVE_INFINITY;
    const found = points.filter(([timeMs]) => timeMs >= fromMs);
    for (const sample of this.#live.recent(topic)) {
      const isWithin = sample.timeMs > storedMs && sample.timeMs >= fromMs && sample.timeMs <= toMs;
      const isWanted = isWithin && (origin ?? sample.origin) === sample.origin;
      const value = isWanted ? numberAt(dataOf(sample), field) : undefined;
      if (value !== undefined) found.push([sample.timeMs, value]);
    }
    return seriesOf(query, found, isAll);
  }

  /** Oldest first. */
  async #latest(topic: string, fromStore = true): Promise<Sample[]> {
    const live = this.#live.recent(topic).slice(-TAIL_RECORDS);
    if (!fromStore || live.length === TAIL_RECORDS) return live;
    const stored = await this.#history.visit((visit) => [
      ...(visit.topic(topic)?.latest(TAIL_RECORDS) ?? []),
    ]);
    const ids = new Set(live.map(({ id }) => id));
    const firstMs = live[0]?.timeMs ?? Number.POSITIVE_INFINITY;
    const earlier = (stored ?? []).filter(({ id, timeMs }) => !ids.has(id) && timeMs <= firstMs);
    return [...earlier.reverse(), ...live].slice(-TAIL_RECORDS);
  }

  async #list(): Promise<TopicList> {
    // A store that cannot be read shows in the Pipeline, and must not hide what is live.
    const stored = await this.#stored.get().catch((error) => {
      if (this.#live.topics.size === 0) throw error;
    });
    if (!stored?.length) this.#stored.forget();
    const byName = new Map(stored?.map((topic) => [topic.topic, topic]));
    const nowMs = this.#clock.monotonicMs();
    for (const { name, last, type, rate, count } of this.#live.topics.values()) {
      if (last) byName.set(name, topicOf(last, type, rate.sample(nowMs, count) ?? 0));
    }
    const topics = [...byName.values()].sort((a, b) => (a.topic < b.topic ? -1 : 1));
    return { topics, truncated: this.#live.truncated };
  }
}
