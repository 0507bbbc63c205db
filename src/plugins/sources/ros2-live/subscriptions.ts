import { parseAttachment } from "../../../protocols/ros/attachment.js";
import {
  CACHE_CHUNKS,
  dataKey,
  parseDataKey,
  type TypedName,
  topicKeyExpr,
} from "../../../protocols/ros/keys.js";
import type { RosNode } from "../../../protocols/ros/node.js";
import { graphKeyExpr, parseToken, type Qos, USUAL_QOS } from "../../../protocols/ros/tokens.js";
import type { OnToken, Sample } from "../../../protocols/zenoh/session.js";
import { isGlob } from "../../../record/record.js";
import type { PluginContext } from "../../api/context.js";
import { hasRegexes, type TopicEntry } from "./config.js";
import type { SampleIntake } from "./intake.js";
import type { Fetch, LateJoin } from "./late-join.js";
import { entryFor, type Schemas, type Streams, TOPICS_MAX } from "./topics.js";

/** A publisher that never answers delays its topic's live samples by this much. */
const LATE_JOIN_TIMEOUT_MS = 5000;

/** What outlives a session. */
export interface Receiver {
  readonly entries: readonly TopicEntry[];
  readonly context: PluginContext;
  readonly schemas: Schemas;
  readonly streams: Streams;
  readonly intake: SampleIntake;
  readonly lateJoin: LateJoin;
}

interface Topic {
  readonly entry: TopicEntry;
  /** The keys for which the graph shows us as a subscriber. */
  readonly announced: Set<string>;
  publishers: number;
  latched: boolean;
}

/**
 * A glob is one wildcard subscription, which misses no first sample of a new topic. With
 * exclusions it subscribes to topics as they appear, so that the excluded are not sent to us.
 */
function followsGraph(entry: TopicEntry): boolean {
  return entry.exclude.length > 0 || hasRegexes(entry);
}

/** All that one session declares: subscribers, their tokens, and queries for latched samples. */
export class Subscriptions {
  readonly #node: RosNode;
  readonly #receiver: Receiver;
  readonly #topics = new Map<string, Topic>();
  #warnedOfLimit = false;

  constructor(node: RosNode, receiver: Receiver) {
    this.#node = node;
    this.#receiver = receiver;
  }

  async declare(): Promise<void> {
    const { session, domain } = this.#node;
    const { entries, schemas } = this.#receiver;
    // The graph is read first and acted on last: a latched topic must be known as such before its
    // first live sample, and subscribed to before its caches are asked.
    let deferred: (() => void)[] | undefined = [];
    const watch = (keyExpr: string, onToken: OnToken): Promise<void> =>
      session.watchTokens(keyExpr, (key, alive) => {
        if (deferred) deferred.push(() => onToken(key, alive));
        else onToken(key, alive);
      });
    await Promise.all([
      watch(graphKeyExpr(domain), (key, alive) => this.#onEntity(key, alive)),
      watch(`${domain}/**/${CACHE_CHUNKS}/**`, (key, alive) => alive && this.#onCache(key)),
    ]);
    for (const entry of entries) {
      if (!followsGraph(entry)) this.#subscribe(entry.name, entry);
      const topic = isGlob(entry.name) ? undefined : this.#topic(entry.name);
      const typed = schemas.configured(entry);
      const durability = entry.transient_local ? "transient_local" : "volatile";
      if (topic && typed) this.#announce(topic, typed, { ...USUAL_QOS, durability });
      if (topic && entry.transient_local) this.#latch(entry.name, topic);
    }
    for (const act of deferred) act();
    deferred = undefined;
    await session.sync();
  }

  publishersOf(topic: string): number {
    return this.#topics.get(topic)?.publishers ?? 0;
  }

  /** The configured names that no publisher in the graph has. */
  unpublished(): string[] {
    const published = new Set<TopicEntry>();
    for (const { entry, publishers } of this.#topics.values())
      if (publishers > 0) published.add(entry);
    return this.#receiver.entries.filter((entry) => !published.has(entry)).map(({ name }) => name);
  }

  #subscribe(pattern: string, entry: TopicEntry): void {
    const keyExpr = topicKeyExpr(this.#node.domain, pattern);
    this.#node.session.subscribe(keyExpr, (sample) => this.#onSample(sample, entry, false));
  }

  /** Undefined for a topic that is not wanted. */
  #topic(name: string, type?: string): Topic | undefined {
    const known = this.#topics.get(name);
    if (known) return known;
    const entry = entryFor(this.#receiver.entries, name, type);
    if (!entry) return undefined;
    if (this.#topics.size >= TOPICS_MAX) {
      const message = `more than ${TOPICS_MAX} topics match, so ${name} and later ones are not followed`;
      if (!this.#warnedOfLimit) this.#receiver.context.log.error({ topic: name }, message);
      this.#warnedOfLimit = true;
      return undefined;
    }
    const topic = { entry, announced: new Set<string>(), publishers: 0, latched: false };
    this.#topics.set(name, topic);
    if (followsGraph(entry)) this.#subscribe(name, entry);
    return topic;
  }

  /** Lazy publishers send only while the graph shows a subscriber of their type and hash. */
  #announce(topic: Topic, { name, type, typeHash }: TypedName, qos: Qos): void {
    const key = dataKey(this.#node.domain, { name, type, typeHash });
    if (topic.announced.has(key)) return;
    topic.announced.add(key);
    this.#node.announce({ kind: "subscription", name, type, typeHash, qos });
  }

  #latch(name: string, topic: Topic): void {
    if (topic.entry.transient_local === false) return;
    topic.latched = true;
    void this.#receiver.lateJoin.ask(name, this.#fetch);
  }

  #onEntity(key: string, alive: boolean): void {
    const endpoint = parseToken(key)?.endpoint;
    const topic =
      endpoint?.kind === "publisher" ? this.#topic(endpoint.name, endpoint.type) : undefined;
    if (!endpoint || !topic) return;
    topic.publishers += alive ? 1 : -1;
    if (!alive) return;
    const { reliability, durability } = endpoint.qos;
    this.#announce(topic, endpoint, { ...USUAL_QOS, reliability, durability });
    if (durability === "transient_local" || topic.entry.transient_local)
      this.#latch(endpoint.name, topic);
  }

  #onCache(key: string): void {
    const { name, type } = parseDataKey(key.slice(0, key.indexOf(`/${CACHE_CHUNKS}/`))) ?? {};
    const topic = name && this.#topic(name, type);
    if (topic) this.#latch(name, topic);
  }

  readonly #fetch: Fetch = async (name) => {
    const { session, domain } = this.#node;
    const entry = entryFor(this.#receiver.entries, name);
    const query = { key: `${topicKeyExpr(domain, name)}/@adv/**`, parameters: "_anyke" };
    const onReply = (sample: Sample): void => this.#onSample(sample, entry, true);
    const [error] = await session.query(query, LATE_JOIN_TIMEOUT_MS, onReply);
    if (error === undefined || session.ended.aborted) return;
    const message = `a publisher of ${name} did not give its latched messages: ${error}`;
    this.#receiver.context.log.warn({ topic: name }, message);
  };

  #onSample(sample: Sample, entry: TopicEntry | undefined, lateJoin: boolean): void {
    const { streams, intake, context } = this.#receiver;
    const stream = streams.of(sample.key);
    if (stream === "not_ros") intake.queue.filter(stream);
    // A wildcard also brings samples that another entry takes, or none.
    if (typeof stream === "string" || stream.entry !== entry) return;
    const { payload, size } = sample;
    const topic = stream.typed.name;
    const stamp = parseAttachment(sample.attachment);
    const arrival = { stream, topic, stamp, lateJoin, payload, size, time: context.clock.wallNs() };
    stream.latched ||= this.#topics.get(topic)?.latched === true;
    if (stream.latched) this.#receiver.lateJoin.accept(arrival, this.#fetch);
    else intake.accept(arrival);
  }
}
