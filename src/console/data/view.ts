import { millisOf } from "../../record/record.js";
import type { Clock } from "../../support/clock.js";
import type { Mask } from "../../support/redact.js";
import type { Picture, TailUpdate, Topic, TopicDetail, TopicList } from "../api.js";
import { HttpError } from "../http/reply.js";
import { Recent } from "../recent.js";
import { changingFields, numericFields, robotIdOf } from "./fields.js";
import type { LiveTopics } from "./live-topics.js";
import { WHOLE_TIME } from "./points.js";
import {
  copyOf,
  DECODED_BYTES_MAX,
  dataOf,
  type Sample,
  type SampleCopy,
  sampleOfCopy,
  shapeOf,
  shown,
} from "./sample.js";
import { SeriesSource } from "./series.js";
import type { Found } from "./stores/all.js";
import type { ReadingThread } from "./stores/thread.js";

const PREVIEW_CHARACTERS = 160;
const TAIL_RECORDS = 20;
const STORED_KEEP_MS = 10_000;
const NAMING_TOPICS_MAX = 1024;

const PICTURE_TYPES = /(^|\/)(Image|CompressedImage|LaserScan)$/;

function topicOf({ type, record }: SampleCopy, rate: number | null): Topic {
  return {
    topic: record.topic,
    type: type ?? null,
    rate,
    last_ms: record.time_ms,
    preview: record.data,
  };
}

/** A stored payload that is too large to look at may be an image. */
function mayHavePicture(last: Sample): boolean {
  if (last.type !== undefined && PICTURE_TYPES.test(last.type)) return true;
  const data = dataOf(last);
  return data === undefined ? last.type === undefined : shapeOf(data) !== undefined;
}

/** Topics, their last Records and their fields over time: the stores', and then the live ones. */
export class TopicsView {
  readonly topics: Recent<TopicList>;
  readonly plots: SeriesSource;
  readonly #live: LiveTopics;
  readonly #stores: ReadingThread;
  readonly #clock: Clock;
  readonly #stored: Recent<Found<SampleCopy>>;
  /** The topics on which a payload has named another robot than its sender. */
  readonly #naming = new Set<string>();

  constructor(live: LiveTopics, stores: ReadingThread, clock: Clock, mask: Mask) {
    this.#live = live;
    this.#stores = stores;
    this.#clock = clock;
    this.plots = new SeriesSource({
      live,
      stores,
      clock,
      mask,
      namesRobots: (topic) => this.#namesRobots(topic),
    });
    this.topics = new Recent(clock, 500, () => this.#list());
    this.#stored = new Recent(clock, STORED_KEEP_MS, () => {
      const except = new Set(
        [...live.topics.values()].flatMap(({ name, last }) => (last ? name : [])),
      );
      return stores.call("topics", { except, characters: PREVIEW_CHARACTERS });
    });
  }

  /** With what another process has stored in the last seconds. */
  freshTopics(): Promise<TopicList> {
    this.#stored.forget();
    return this.#list();
  }

  async detail(topic: string): Promise<TopicDetail> {
    const samples = await this.#latest(topic, TAIL_RECORDS);
    const last = samples.at(-1);
    const byRobotId = await this.#namesRobots(topic);
    const stored = await this.#stores.call("origins", { topic, byRobotId });
    const live = byRobotId
      ? samples.map((sample) => robotIdOf(dataOf(sample)) ?? sample.origin)
      : (this.#live.topics.get(topic)?.senders.keys() ?? []);
    const payloads = samples.toReversed().map(dataOf);
    const fields = numericFields(...payloads);
    return {
      topic,
      records: samples.map((sample) => shown(sample)),
      fields,
      changing: changingFields(fields, payloads),
      origins: [...new Set([...live, ...stored])].sort(),
      has_picture: last !== undefined && mayHavePicture(last),
    };
  }

  /** The payload of the topic's last Record, if that can be read. */
  async lastData(topic: string): Promise<unknown> {
    const [last] = await this.#latest(topic, 1);
    return last && dataOf(last);
  }

  async picture(topic: string, origin: string | undefined): Promise<Picture> {
    const record = this.#live.whole(topic, origin);
    const live = record && {
      ...{ origin: record.channel.origin, timeMs: millisOf(record.time) },
      channel: { encoding: record.channel.encoding, schema: record.channel.schema },
      // The payload may be a view of a whole chunk, which would be copied to the thread.
      payload: new Uint8Array(record.payload),
    };
    const picture = await this.#stores.call("picture", { topic, origin, live });
    if (!picture) throw new HttpError(404, "no Record of this topic has come yet");
    return picture;
  }

  /** The first call gives the topic's last Records, and each later one those that are new. */
  tail(topic: string): () => Promise<TailUpdate | undefined> {
    let told: { readonly count: number; readonly ids: ReadonlySet<string> } | undefined;
    return async () => {
      const before = told;
      const { count: seen = 0, settledCount = 0 } = this.#live.topics.get(topic) ?? {};
      // What came before the first call may be in its answer from the store, and is not left out.
      const count = before ? Math.max(settledCount, before.count) : seen;
      const samples = await this.#latest(topic, TAIL_RECORDS, before === undefined || count === 0);
      told = { count, ids: new Set(samples.map(({ id }) => id)) };
      const came = count - (before?.count ?? count);
      const fresh = samples.filter(({ id }) => !before?.ids.has(id));
      if (before && fresh.length === 0) return undefined;
      const records = fresh.map((sample) => shown(sample));
      return { records, skipped: Math.max(0, came - fresh.length) };
    };
  }

  async #namesRobots(topic: string): Promise<boolean> {
    if (this.#naming.has(topic)) return true;
    const [last] = await this.#latest(topic, 1);
    const names = last !== undefined && (robotIdOf(dataOf(last)) ?? last.origin) !== last.origin;
    if (names && this.#naming.size < NAMING_TOPICS_MAX) this.#naming.add(topic);
    return names;
  }

  /** Oldest first. */
  async #latest(topic: string, count: number, fromStore = true): Promise<Sample[]> {
    const live = this.#live.recent(topic).slice(-count);
    if (!fromStore || live.length === count) return live;
    const toMs = Math.min(live[0]?.timeMs ?? WHOLE_TIME[1], WHOLE_TIME[1]);
    const { items, error } = await this.#stores.call("latest", {
      topic,
      toMs,
      count,
      bytesMax: DECODED_BYTES_MAX,
    });
    if (error !== undefined && items.length + live.length === 0) throw new Error(error);
    const ids = new Set(live.map(({ id }) => id));
    const earlier = items.map(sampleOfCopy).filter(({ id }) => !ids.has(id));
    return [...earlier.reverse(), ...live].slice(-count);
  }

  async #list(): Promise<TopicList> {
    const { items, error } = await this.#stored.get();
    if (items.length + this.#live.topics.size === 0) {
      this.#stored.forget();
      // A store that cannot be read shows in the Pipeline, and must not hide what else there is.
      if (error !== undefined) throw new Error(error);
    }
    const byName = new Map(items.map((last) => [last.record.topic, topicOf(last, null)]));
    const nowMs = this.#clock.monotonicMs();
    for (const { name, last, rate, count } of this.#live.topics.values()) {
      if (last)
        byName.set(name, topicOf(copyOf(last, PREVIEW_CHARACTERS), rate.sample(nowMs, count) ?? 0));
    }
    const topics = [...byName.values()].sort((a, b) => (a.topic < b.topic ? -1 : 1));
    return { topics, truncated: this.#live.truncated };
  }
}
