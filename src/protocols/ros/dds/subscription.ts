/** Subscribes to each wanted topic when its first DDS writer appears. */
import { EMPTY, NEVER, type Observable, Subject } from "rxjs";
import { type Qos, USUAL_QOS } from "../../../record/qos.js";
import type { DdsSample } from "../../rtps/sample-pack.js";
import type { DdsEndpoint } from "../../rtps/thread-messages.js";
import type { TypedName } from "../names.js";
import {
  type RosSample,
  type RosSubscription,
  type Subscriber,
  TOPICS_MAX,
  tooManyTopics,
} from "../transport.js";
import { rosEndpointOf, topicNameOf } from "./graph.js";
import type { DdsNode } from "./node.js";

/** Any other topic is found to be heavy at its first fragment. */
const HEAVY_TYPES = /(Image|PointCloud2?|Grid|Costmap|Packets?|VelodyneScan|Video)$/;

interface Publisher<Topic> {
  readonly name: string;
  readonly topic: Topic;
  qos: Qos;
}

export class DdsSubscription<Topic> implements RosSubscription<Topic> {
  readonly samples: Subject<RosSample<Topic>> = new Subject();
  readonly foreignSamples: Observable<void> = NEVER;
  /** A latched writer sends its history by itself, before its live samples. */
  readonly latchedTopics: Observable<string> = NEVER;
  readonly #node: DdsNode;
  readonly #subscriber: Subscriber<Topic>;
  readonly #warn: ((message: string) => void) | undefined;
  /** The topics and types that have a reader. */
  readonly #read = new Set<string>();
  readonly #publishers = new WeakMap<DdsEndpoint, Publisher<Topic>>();
  #warnedOfLimit = false;

  constructor(node: DdsNode, subscriber: Subscriber<Topic>, warn?: (message: string) => void) {
    this.#node = node;
    this.#subscriber = subscriber;
    this.#warn = warn;
  }

  async start(): Promise<void> {
    const onEndpoint = (endpoint: DdsEndpoint): void => {
      const ros = rosEndpointOf(endpoint);
      if (ros?.kind === "publisher") this.#addReader(ros);
    };
    // A best-effort reader matches every publisher, and can hold up none.
    for (const typed of this.#subscriber.expected)
      this.#addReader(typed, { ...USUAL_QOS, reliability: "best_effort" });
    for (const endpoint of this.#node.participant.endpoints.values()) onEndpoint(endpoint);
    this.#node.changes.subscribe(([endpoint, alive]) => alive && onEndpoint(endpoint));
  }

  cachedSamples(): Observable<RosSample<Topic>> {
    return EMPTY;
  }

  #addReader(typed: TypedName, firstReader?: Qos): void {
    const { name, type } = typed;
    const selector = this.#subscriber.selectorFor(name, type);
    if (!selector || this.#read.has(`${name} ${type}`)) return;
    if (this.#read.size >= TOPICS_MAX) {
      if (!this.#warnedOfLimit) this.#warn?.(tooManyTopics(name));
      this.#warnedOfLimit = true;
      return;
    }
    this.#read.add(`${name} ${type}`);
    const options = {
      firstReader,
      wantsHistory: selector.transient_local !== false,
      isHeavy: HEAVY_TYPES.test(type),
    };
    this.#node.addReader({ ...topicNameOf(typed), ...options }, (sample, writer) =>
      this.#onSample(sample, writer),
    );
  }

  #publisherOf(writer: DdsEndpoint): Publisher<Topic> {
    let publisher = this.#publishers.get(writer);
    if (!publisher) {
      const { name, type, typeHash } = rosEndpointOf(writer) as TypedName;
      publisher = {
        name,
        topic: this.#subscriber.topicOf({ name, type, typeHash }),
        qos: writer.qos,
      };
      this.#publishers.set(writer, publisher);
    }
    return publisher;
  }

  #onSample(sample: DdsSample, writer: DdsEndpoint): void {
    const { sequence, skipped, historyLength, time, sourceTime, size, payload } = sample;
    const publisher = this.#publisherOf(writer);
    // Where the depth is not announced, the writer's history shows at least a part of it.
    if (publisher.qos.depth === 0)
      publisher.qos = { ...publisher.qos, depth: Math.max(1, historyLength) };
    this.samples.next({
      typedTopic: publisher.topic,
      topic: publisher.name,
      stamp: { gid: writer.guid, sequence, skipped, sourceTime },
      qos: publisher.qos,
      latched: false,
      cached: historyLength > 0,
      time,
      size,
      payload,
      ownsPayload: payload.length === payload.buffer.byteLength,
    });
  }
}
