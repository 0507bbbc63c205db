/** The live Source's input from a rmw_zenoh router. */
import { Observable, Subject } from "rxjs";
import { parseAttachment } from "../../../protocols/ros/attachment.js";
import {
  CACHE_CHUNKS,
  dataKey,
  parseDataKey,
  type TypedName,
  topicKeyExpr,
} from "../../../protocols/ros/keys.js";
import { RosNode } from "../../../protocols/ros/node.js";
import { graphKeyExpr, parseToken, type Qos, USUAL_QOS } from "../../../protocols/ros/tokens.js";
import { openSession } from "../../../protocols/zenoh/open-session.js";
import type { OnToken, Sample } from "../../../protocols/zenoh/session.js";
import { isGlob } from "../../../record/record.js";
import { cancelOnAbort } from "../../../support/deadline.js";
import type { SourceContext } from "../../api/source.js";
import { hasRegexes, type TopicEntry } from "./config.js";
import type { LiveInput, LiveSample } from "./pipeline.js";
import { entryFor, type SchemaResolver, TOPICS_MAX, type TypedTopics } from "./topics.js";

/** A publisher that never answers delays its topic's live samples by this much. */
const LATE_JOIN_TIMEOUT_MS = 5000;
/** One wake-up costs more than twenty samples. Reading in bursts delays a sample by up to this. */
const BURST_MS = 40;

/** These outlive a session. */
interface ZenohInputDeps {
  readonly entries: readonly TopicEntry[];
  readonly context: SourceContext;
  readonly schemas: SchemaResolver;
  readonly topics: TypedTopics;
}

/** What the graph says about a wanted topic. */
interface GraphTopic {
  readonly entry: TopicEntry;
  /** The keys for which the graph shows our node as a subscriber. */
  readonly announced: Set<string>;
  publishers: number;
  latched: boolean;
}

/** A burst must be shorter than a rate limit's period, or the limit keeps one sample per burst. */
function burstMsFor(entries: readonly TopicEntry[]): number {
  const fastestHz = entries.reduce((rate, { max_rate_hz = 0 }) => Math.max(rate, max_rate_hz), 0);
  return Math.min(BURST_MS, Math.floor(250 / fastestHz));
}

/**
 * A plain glob is one wildcard subscription, which misses no first sample of a new topic. A glob
 * with exclusions subscribes to each topic as it appears, so the router sends no excluded topic.
 */
function followsGraph(entry: TopicEntry): boolean {
  return entry.exclude.length > 0 || hasRegexes(entry);
}

/** One session with all that it declares: subscribers, their tokens, and queries of caches. */
export class ZenohInput implements LiveInput {
  readonly samples: Subject<LiveSample> = new Subject();
  readonly foreignSamples: Subject<void> = new Subject();
  readonly latchedTopics: Subject<string> = new Subject();
  readonly ended: AbortSignal;
  readonly #node: RosNode;
  readonly #deps: ZenohInputDeps;
  readonly #graph = new Map<string, GraphTopic>();
  #warnedOfLimit = false;

  static async open(
    endpoint: string,
    domain: number,
    deps: ZenohInputDeps,
    signal: AbortSignal,
  ): Promise<ZenohInput> {
    const { id, clock } = deps.context;
    const burstMs = burstMsFor(deps.entries);
    const session = await openSession(endpoint, { clock, signal, burstMs });
    const node = new RosNode(session, domain, `/dc_engine_${id.replace(/\W/g, "_")}`);
    return new ZenohInput(node, deps);
  }

  private constructor(node: RosNode, deps: ZenohInputDeps) {
    this.ended = node.session.ended;
    this.#node = node;
    this.#deps = deps;
  }

  /** Subscribes to the configured topics. Nothing is emitted before this call. */
  subscribe(signal: AbortSignal): Promise<void> {
    return cancelOnAbort(signal, () => void this.close(), this.#declare());
  }

  cachedSamples(topic: string): Observable<LiveSample> {
    const { session, domain } = this.#node;
    const entry = entryFor(this.#deps.entries, topic);
    const query = { key: `${topicKeyExpr(domain, topic)}/@adv/**`, parameters: "_anyke" };
    return new Observable((replies) => {
      const onReply = (reply: Sample): void => {
        const sample = this.#liveSampleOf(reply, entry, true);
        if (sample) replies.next(sample);
      };
      void session.query(query, LATE_JOIN_TIMEOUT_MS, onReply).then(([error]) => {
        if (error !== undefined && !this.ended.aborted) {
          const message = `a publisher of ${topic} did not give its latched messages: ${error}`;
          this.#deps.context.log.warn({ topic }, message);
        }
        replies.complete();
      });
    });
  }

  publishersOf(topic: string): number {
    return this.#graph.get(topic)?.publishers ?? 0;
  }

  /** The configured names that no publisher in the graph has. */
  unpublished(): string[] {
    const published = new Set<TopicEntry>();
    for (const { entry, publishers } of this.#graph.values())
      if (publishers > 0) published.add(entry);
    return this.#deps.entries.filter((entry) => !published.has(entry)).map(({ name }) => name);
  }

  /** Resolves when the samples that the router has already sent have arrived. */
  sync(): Promise<void> {
    return this.#node.session.sync();
  }

  async close(): Promise<void> {
    await this.#node.session.close();
    this.samples.complete();
  }

  async #declare(): Promise<void> {
    const { session, domain } = this.#node;
    const { entries, schemas } = this.#deps;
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
      if (!followsGraph(entry)) this.#subscribeTo(entry.name, entry);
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

  #subscribeTo(pattern: string, entry: TopicEntry): void {
    const keyExpr = topicKeyExpr(this.#node.domain, pattern);
    this.#node.session.subscribe(keyExpr, (received) => {
      const sample = this.#liveSampleOf(received, entry, false);
      if (sample) this.samples.next(sample);
    });
  }

  /** Undefined for a topic that is not wanted. */
  #topic(name: string, type?: string): GraphTopic | undefined {
    const known = this.#graph.get(name);
    if (known) return known;
    const entry = entryFor(this.#deps.entries, name, type);
    if (!entry) return undefined;
    if (this.#graph.size >= TOPICS_MAX) {
      const message = `more than ${TOPICS_MAX} topics match, so ${name} and later ones are not followed`;
      if (!this.#warnedOfLimit) this.#deps.context.log.error({ topic: name }, message);
      this.#warnedOfLimit = true;
      return undefined;
    }
    const topic = { entry, announced: new Set<string>(), publishers: 0, latched: false };
    this.#graph.set(name, topic);
    if (followsGraph(entry)) this.#subscribeTo(name, entry);
    return topic;
  }

  /** Lazy publishers send only while the graph shows a subscriber of their type and hash. */
  #announce(topic: GraphTopic, { name, type, typeHash }: TypedName, qos: Qos): void {
    const key = dataKey(this.#node.domain, { name, type, typeHash });
    if (topic.announced.has(key)) return;
    topic.announced.add(key);
    this.#node.announce({ kind: "subscription", name, type, typeHash, qos });
  }

  #latch(name: string, topic: GraphTopic): void {
    if (topic.entry.transient_local === false) return;
    topic.latched = true;
    this.latchedTopics.next(name);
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

  /** Undefined for a sample that is not ROS's, or that this entry does not take. */
  #liveSampleOf(
    { key, payload, size, attachment }: Sample,
    entry: TopicEntry | undefined,
    cached: boolean,
  ): LiveSample | undefined {
    const typedTopic = this.#deps.topics.of(key, parseDataKey);
    if (typedTopic === "not_ros") this.foreignSamples.next();
    // A wildcard also brings samples that another entry takes, or that no entry takes.
    if (typeof typedTopic === "string" || typedTopic.entry !== entry) return undefined;
    const topic = typedTopic.typed.name;
    typedTopic.latched ||= this.#graph.get(topic)?.latched === true;
    const { latched } = typedTopic;
    const stamp = parseAttachment(attachment);
    const time = this.#deps.context.clock.wallNs();
    return { typedTopic, topic, stamp, latched, cached, payload, size, time };
  }
}
