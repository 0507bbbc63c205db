/** All that a subscription declares on Zenoh: subscribers, their tokens, and queries of caches. */
import { merge, Observable, Subject } from "rxjs";
import { type Qos, USUAL_QOS } from "../../../record/qos.js";
import { isGlob } from "../../../record/record.js";
import type { Sample, Undeclare } from "../../zenoh/session.js";
import type { TypedName } from "../names.js";
import {
  type RosSample,
  type RosSubscription,
  type Subscriber,
  TOPICS_MAX,
  type TopicSelector,
  tooManyTopics,
} from "../transport.js";
import { parseAttachment } from "./attachment.js";
import { GlobCover } from "./glob-cover.js";
import { CACHE_CHUNKS, dataKey, parseDataKey, topicKeyExpr } from "./keys.js";
import type { ZenohEndpoint, ZenohNode } from "./node.js";

/** A publisher that never answers delays its topic's live samples by this much. */
const LATE_JOIN_TIMEOUT_MS = 5000;
/** An unwanted topic is cut out of a glob's cover once it has cost this much. */
const UNWANTED_BYTES_MAX: number = 64 * 1024;

/** What the graph says about a wanted topic. */
interface GraphTopic {
  readonly selector: TopicSelector;
  /** The keys for which the graph shows our node as a subscriber. */
  readonly announced: Set<string>;
  /** The keys of the caches of publishers before rmw_zenoh 0.2.3. */
  readonly oldCaches: Set<string>;
  qos: Qos | undefined;
  latched: boolean;
}

/** What becomes of the samples under one key. */
type KeyState<Topic> =
  | { readonly name: string; readonly selector: TopicSelector; readonly topic: Topic }
  | { readonly typed: TypedName; readonly selector?: undefined; unwantedBytes: number }
  | "not_ros";

interface CoveredGlob {
  readonly cover: GlobCover;
  readonly declared: Map<string, Undeclare>;
}

export class ZenohSubscription<Topic> implements RosSubscription<Topic> {
  readonly samples: Subject<RosSample<Topic>> = new Subject();
  readonly foreignSamples: Subject<void> = new Subject();
  readonly latchedTopics: Subject<string> = new Subject();
  readonly #node: ZenohNode;
  readonly #subscriber: Subscriber<Topic>;
  readonly #warn: ((message: string) => void) | undefined;
  readonly #graph = new Map<string, GraphTopic>();
  readonly #keys = new Map<string, KeyState<Topic>>();
  readonly #covered = new Map<TopicSelector, CoveredGlob>();
  #warnedOfLimit = false;

  constructor(node: ZenohNode, subscriber: Subscriber<Topic>, warn?: (message: string) => void) {
    this.#node = node;
    this.#subscriber = subscriber;
    this.#warn = warn;
  }

  async start(): Promise<void> {
    const { session, domain, endpoints, changes } = this.#node;
    const { selectors, expected } = this.#subscriber;
    // The caches are found first and asked last: a latched topic must be known as such before its
    // first live sample, and subscribed to before its caches are asked.
    let caches: string[] | undefined = [];
    await session.watchTokens(`${domain}/**/${CACHE_CHUNKS}/**`, (key, alive) => {
      if (alive && caches) caches.push(key);
      else if (alive) this.#onCache(key);
    });
    for (const selector of selectors) {
      const isCovered = this.#subscriber.hasExclusions(selector);
      if (isCovered)
        this.#covered.set(selector, {
          cover: new GlobCover(domain, selector),
          declared: new Map(),
        });
      else this.#subscribeTo(topicKeyExpr(domain, selector.name), selector);
    }
    for (const endpoint of endpoints.values())
      if (endpoint.kind === "publisher") this.#coverFor(endpoint, false);
    for (const [selector, glob] of this.#covered) this.#declareCover(selector, glob);
    for (const selector of selectors.filter(({ name }) => !isGlob(name))) {
      const topic = this.#topic(selector.name);
      if (topic && selector.transient_local) this.#latch(selector.name, topic);
    }
    for (const typed of expected) {
      const topic = this.#topic(typed.name);
      const durability = topic?.selector.transient_local ? "transient_local" : "volatile";
      if (topic) this.#announce(topic, typed, { ...USUAL_QOS, durability });
    }
    for (const endpoint of endpoints.values()) this.#onEndpoint(endpoint, true);
    changes.subscribe(([endpoint, alive]) => this.#onEndpoint(endpoint, alive));
    for (const key of caches) this.#onCache(key);
    caches = undefined;
    await session.sync();
  }

  cachedSamples(topic: string): Observable<RosSample<Topic>> {
    const { selector, oldCaches = [] } = this.#graph.get(topic) ?? {};
    const keys = [`${topicKeyExpr(this.#node.domain, topic)}/@adv/**`, ...oldCaches];
    return merge(...keys.map((key) => this.#query(key, topic, selector)));
  }

  #query(
    key: string,
    topic: string,
    selector: TopicSelector | undefined,
  ): Observable<RosSample<Topic>> {
    const { session } = this.#node;
    return new Observable((replies) => {
      const onReply = (reply: Sample): void => {
        const sample = this.#sampleOf(reply, selector, true);
        if (sample) replies.next(sample);
      };
      void session
        .query({ key, parameters: "_anyke" }, LATE_JOIN_TIMEOUT_MS, onReply)
        .then(([error]) => {
          if (error !== undefined && !session.ended.aborted) {
            this.#warn?.(`a publisher of ${topic} did not give its latched messages: ${error}`);
          }
          replies.complete();
        });
    });
  }

  #subscribeTo(keyExpr: string, selector: TopicSelector): Undeclare {
    return this.#node.session.subscribe(keyExpr, (received) => {
      const sample = this.#sampleOf(received, selector, false);
      if (sample) this.samples.next(sample);
    });
  }

  /** Tells each cover of a topic that has been seen. */
  #coverFor({ name, type }: TypedName, isCostly: boolean): void {
    const selector = this.#covered.size > 0 && this.#subscriber.selectorFor(name, type);
    for (const [own, glob] of this.#covered) {
      const hasChanged =
        own === selector ? glob.cover.include(name) : glob.cover.exclude(name, isCostly);
      if (hasChanged && glob.declared.size > 0) this.#declareCover(own, glob);
    }
  }

  /** The new subscribers come first, so that no sample falls between the two covers. */
  #declareCover(selector: TopicSelector, { cover, declared }: CoveredGlob): void {
    const keyExprs = new Set(cover.keyExprs());
    for (const keyExpr of keyExprs) {
      if (!declared.has(keyExpr)) declared.set(keyExpr, this.#subscribeTo(keyExpr, selector));
    }
    for (const [keyExpr, undeclare] of declared) {
      if (!keyExprs.has(keyExpr) && declared.delete(keyExpr)) undeclare();
    }
  }

  /** Undefined for a topic that is not wanted. */
  #topic(name: string, type?: string): GraphTopic | undefined {
    const known = this.#graph.get(name);
    if (known) return known;
    const selector = this.#subscriber.selectorFor(name, type);
    if (!selector) return undefined;
    if (this.#graph.size >= TOPICS_MAX) {
      if (!this.#warnedOfLimit) this.#warn?.(tooManyTopics(name));
      this.#warnedOfLimit = true;
      return undefined;
    }
    const topic = {
      selector,
      announced: new Set<string>(),
      oldCaches: new Set<string>(),
      qos: undefined,
      latched: false,
    };
    this.#graph.set(name, topic);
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
    if (topic.selector.transient_local === false) return;
    topic.latched = true;
    this.latchedTopics.next(name);
  }

  #onEndpoint(endpoint: ZenohEndpoint, alive: boolean): void {
    const { kind, name, type, qos, sessionId, hasOldCache } = endpoint;
    if (kind !== "publisher") return;
    if (alive) this.#coverFor(endpoint, false);
    const topic = this.#topic(name, type);
    const oldCache = hasOldCache && `${sessionId}/${dataKey(this.#node.domain, endpoint)}`;
    if (oldCache) topic?.oldCaches[alive ? "add" : "delete"](oldCache);
    if (!topic || !alive) return;
    const { reliability, durability } = qos;
    // A sample does not say which token is its publisher's. Of several, the latched one matters.
    if (topic.qos?.durability !== "transient_local") topic.qos = qos;
    this.#announce(topic, endpoint, { ...USUAL_QOS, reliability, durability });
    if (durability === "transient_local" || topic.selector.transient_local)
      this.#latch(name, topic);
  }

  #onCache(key: string): void {
    const { name, type } = parseDataKey(key.slice(0, key.indexOf(`/${CACHE_CHUNKS}/`))) ?? {};
    const topic = name && this.#topic(name, type);
    if (topic) this.#latch(name, topic);
  }

  #stateOf(key: string): KeyState<Topic> {
    let state = this.#keys.get(key);
    if (state) return state;
    const typed = parseDataKey(key);
    const selector = typed && this.#subscriber.selectorFor(typed.name, typed.type);
    if (selector) state = { name: typed.name, selector, topic: this.#subscriber.topicOf(typed) };
    else state = typed ? { typed, unwantedBytes: 0 } : "not_ros";
    if (this.#keys.size >= TOPICS_MAX) this.#keys.clear();
    this.#keys.set(key, state);
    if (typed) this.#coverFor(typed, false);
    return state;
  }

  /** Undefined for a sample that is not ROS's, or that this selector does not take. */
  #sampleOf(
    { key, payload, size, attachment }: Sample,
    selector: TopicSelector | undefined,
    cached: boolean,
  ): RosSample<Topic> | undefined {
    const state = this.#stateOf(key);
    if (state === "not_ros") return void this.foreignSamples.next();
    if (!state.selector) {
      const before = state.unwantedBytes;
      state.unwantedBytes += size + key.length;
      if (before >= UNWANTED_BYTES_MAX || state.unwantedBytes < UNWANTED_BYTES_MAX)
        return undefined;
      this.#coverFor(state.typed, true);
      return undefined;
    }
    // A wildcard also brings samples that another selector takes.
    if (state.selector !== selector) return undefined;
    const { name: topic, topic: typedTopic } = state;
    const { latched = false, qos } = this.#graph.get(topic) ?? {};
    const [stamp, time] = [parseAttachment(attachment), this.#node.clock.wallNs()];
    return { typedTopic, topic, stamp, qos, latched, cached, payload, size, time };
  }
}
