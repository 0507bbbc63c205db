/** What the engine needs of ROS 2. Zenoh and DDS both stand behind it, and no caller knows which. */
import type { Observable } from "rxjs";
import type { Qos } from "../../record/qos.js";
import type { Clock } from "../../support/clock.js";
import type { TypedName } from "./names.js";

export interface TransportOptions {
  /** Our node's name in the graph, such as `/dc_engine`. */
  readonly node: string;
  readonly domain: number;
  readonly clock: Clock;
  /** Cancels the opening. The signal has no effect on a transport that is open. */
  readonly signal?: AbortSignal;
  /** Light traffic may be passed on this seldom, which saves a wake-up for each sample. */
  readonly burstMs?: number;
  readonly warn?: (message: string) => void;
}

export interface Endpoint extends TypedName {
  readonly kind: "publisher" | "subscription" | "server" | "client";
  /** A depth of 0 is unknown. */
  readonly qos: Qos;
}

export interface GraphEndpoint extends Endpoint {
  /** With its namespace, such as `/robot/imu_driver`. */
  readonly node: string;
}

export interface Stamp {
  /** Counts a publisher's samples, or a client's requests. */
  readonly sequence: number;
  /** How many of the numbers since the publisher's last sample were not meant for us. */
  readonly skipped?: number;
  /** The sender's clock, in nanoseconds since 1970. */
  readonly sourceTime: bigint;
  /** 32 lowercase hex digits. */
  readonly gid: string;
}

/** A topic, or a glob of topics, to subscribe to. */
export interface TopicSelector {
  readonly name: string;
  /** Topics or globs that `selectorFor` refuses, so that a transport need not ask for them. */
  readonly exclude?: readonly string[];
  /** Whether to fetch what was published before. By default, if its publishers are latched. */
  readonly transient_local?: boolean;
}

/** `Topic` is the caller's own state for one topic, type and hash. */
export interface Subscriber<Topic> {
  readonly selectors: readonly TopicSelector[];
  /** The topics that the graph should show us subscribed to, even before they have a publisher. */
  readonly expected: readonly TypedName[];
  /** The one selector that takes a topic, if any does. */
  selectorFor(name: string, type?: string): TopicSelector | undefined;
  /** Whether the selector was told to leave out some of the topics that its glob matches. */
  hasExclusions(selector: TopicSelector): boolean;
  /** Called only for a topic that a selector takes. */
  topicOf(typed: TypedName): Topic;
}

export interface RosSample<Topic> {
  readonly typedTopic: Topic;
  readonly topic: string;
  /** Undefined when the publisher does not number its samples. */
  readonly stamp: Stamp | undefined;
  /** What the publisher offers. Undefined while the graph does not show it. */
  readonly qos: Qos | undefined;
  /** `cachedSamples` may have samples of this topic that are missing. */
  readonly latched: boolean;
  /** The sample was published before we subscribed, so we may have had it before. */
  readonly cached: boolean;
  /** The same message has come another way too. */
  readonly isDuplicate?: boolean;
  /** When the sample was received, in nanoseconds since 1970. */
  readonly time: bigint;
  /** The published size. The payload is empty when this is too large for a Record. */
  readonly size: number;
  /** CDR. It is borrowed: valid only during the call that delivers the sample. */
  readonly payload: Uint8Array;
  /** Set when the payload is not borrowed, and shares its memory with nothing. */
  readonly ownsPayload?: boolean;
}

export interface RosSubscription<Topic> {
  /** Completes when the transport is closed. */
  readonly samples: Observable<RosSample<Topic>>;
  /** Emits for each sample that is not a ROS message. */
  readonly foreignSamples: Observable<void>;
  /** Emits a topic each time that `cachedSamples` may have something new for it. */
  readonly latchedTopics: Observable<string>;
  /** Asks a topic's publishers for what they keep. Completes after the last reply, or a timeout. */
  cachedSamples(topic: string): Observable<RosSample<Topic>>;
  /** Nothing is emitted before this call. */
  start(): Promise<void>;
}

export interface Publication {
  /** Takes CDR. Resolves when more can be sent: with `keep_all`, when the subscribers have space. */
  publish(payload: Uint8Array): Promise<void>;
  close(): void;
}

/** `typeHash` is the service's own. DDS shows those of its two messages. */
export interface Service extends TypedName {
  readonly requestHash: string;
  readonly responseHash: string;
}

/** Takes and gives CDR. */
export type ServiceHandler = (request: Uint8Array) => Promise<Uint8Array>;

/** One node in the graph. No method but `call` throws once the transport has ended: watch `ended`. */
export interface RosTransport {
  /** For messages, such as `at tcp/127.0.0.1:7447 in domain 0`. */
  readonly place: string;
  /** Aborts when the transport is lost or closed, with an Error that says why. */
  readonly ended: AbortSignal;
  /** Resolves when `graph` has the nodes that were there before us. */
  discover(): Promise<void>;
  /** The other nodes' endpoints, as they are now. */
  graph(): GraphEndpoint[];
  /** Call it at most once. */
  subscribe<Topic>(subscriber: Subscriber<Topic>): RosSubscription<Topic>;
  advertise(topic: TypedName, qos: Qos): Publication;
  /** Returns the service's stop. */
  serve(service: Service, handler: ServiceHandler): () => void;
  /** Throws when nothing answers in time. */
  call(service: Service, request: Uint8Array, timeoutMs: number): Promise<Uint8Array>;
  /** Resolves when what we have sent or declared has arrived, or when it is clear that it will not. */
  flush(): Promise<void>;
  /** What keeps us from some nodes or messages, each with what to do about it. */
  problems(): Promise<string[]>;
  /** Where else the nodes might be. For when the graph shows none. */
  hints(): Promise<string[]>;
  close(): Promise<void>;
}

/** Bounds the state that is kept for each topic. A large robot has some hundreds of topics. */
export const TOPICS_MAX = 10_000;

export function tooManyTopics(name: string): string {
  return `more than ${TOPICS_MAX} topics match, so ${name} and later ones are not followed`;
}

export function otherDomainsProblem(domains: readonly number[]): string[] {
  const sorted = [...new Set(domains)].sort((a, b) => a - b);
  const remedy = `try --domain ${sorted[0]}, or set ros.domain`;
  return sorted.length > 0 ? [`There are nodes in domain ${sorted.join(", ")}: ${remedy}.`] : [];
}
