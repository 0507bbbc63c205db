/**
 * One RTPS participant. It has no timer and no socket of its own: whoever drives it passes each
 * datagram to `receive`, and calls `tick` after those and when `tick` last asked for it.
 */
import { randomBytes } from "node:crypto";
import type { Qos } from "../../record/qos.js";
import type { Clock } from "../../support/clock.js";
import { type EndpointData, relatedSampleQos, type SampleIdentity } from "./announcements.js";
import { Discovery, type DiscoveryProblems, type RemoteEndpoint } from "./discovery.js";
import type { Network } from "./network.js";
import type { Peer } from "./peer.js";
import {
  type MatchedWriter,
  type ReceivedSample,
  Subscription,
  type SubscriptionOptions,
} from "./subscription.js";
import { Entity, entityOf, guidOf, type Prefix, readMessage, type Submessage } from "./wire.js";
import { RtpsWriter } from "./writer.js";
import type { WriterProxy } from "./writer-proxy.js";

/** The kinds of entity id for a topic without a key, as all of ROS's are. */
const WRITER_KIND = 0x03;
const READER_KIND = 0x04;

export interface WriterOptions {
  readonly topic: string;
  readonly type: string;
  readonly userData: string;
  readonly qos: Qos;
}

export interface OutgoingSample {
  readonly payload: Uint8Array;
  /** The participants that are to get the sample. By default, all. */
  readonly to?: readonly Prefix[];
  readonly related?: SampleIdentity;
}

/** `id` is the caller's number for one of our subscriptions or writers. */
export interface ParticipantEvents {
  onEndpoint(endpoint: RemoteEndpoint, alive: boolean): void;
  /** The DDS readers or the writer that stand for `id` now. */
  onOwnEndpoints(id: number, guids: readonly string[]): void;
  onSample(id: number, sample: ReceivedSample): void;
}

export interface Problems extends DiscoveryProblems {
  /** By DDS topic: the largest best-effort sample of which fragments were lost. */
  readonly incomplete: ReadonlyMap<string, number>;
}

interface OwnWriter {
  readonly data: EndpointData;
  readonly writer: RtpsWriter;
}

/** What shares one topic and type. */
interface TopicGroup {
  readonly remote: Set<RemoteEndpoint>;
  readonly subscriptions: Set<Subscription>;
  readonly writers: Set<RtpsWriter>;
}

export class RtpsParticipant {
  /** A prefix's first two bytes are the vendor id, and we have none. */
  readonly prefix: Prefix = `0000${randomBytes(10).toString("hex")}`;
  readonly discovery: Discovery;
  readonly #network: Network;
  readonly #clock: Clock;
  readonly #events: ParticipantEvents;
  readonly #memory = { heldBytes: 0 };
  readonly #groups = new Map<string, TopicGroup>();
  readonly #subscriptions = new Map<number, Subscription>();
  readonly #writers = new Map<number, OwnWriter>();
  readonly #writersByEntity = new Map<number, RtpsWriter>();
  readonly #matches = new Map<RemoteEndpoint, MatchedWriter[]>();
  /** Only these need a `tick`, so an idle graph costs nothing. */
  readonly #awake = new Set<WriterProxy | RtpsWriter>();
  readonly #unflushed = new Set<Peer>();
  readonly #incomplete = new Map<string, number>();
  readonly #wake = (part: WriterProxy | RtpsWriter): void => void this.#awake.add(part);
  #networkVersion: number;
  #lastKey = 0;

  constructor(network: Network, clock: Clock, events: ParticipantEvents) {
    this.#network = network;
    this.#clock = clock;
    this.#events = events;
    this.#networkVersion = network.version;
    this.discovery = new Discovery({
      ...{ own: this.prefix, network, clock, unflushed: this.#unflushed },
      ...{ memory: this.#memory, wake: this.#wake },
      onEndpoint: (endpoint, alive) =>
        alive ? this.#addRemote(endpoint) : this.#removeRemote(endpoint),
    });
  }

  /** The bytes of samples that wait for earlier ones, or for their own fragments. */
  get heldBytes(): number {
    return this.#memory.heldBytes;
  }

  problems(): Problems {
    return { ...this.discovery.problems(), incomplete: this.#incomplete };
  }

  subscribe(id: number, options: SubscriptionOptions): void {
    const { topic } = options;
    const subscription = new Subscription(options, {
      ...{ network: this.#network, memory: this.#memory, wake: this.#wake },
      newGuid: () => this.#newGuid(READER_KIND),
      announce: (reader, hasLeft) => this.discovery.announce(reader, hasLeft),
      onReaders: (guids) => this.#events.onOwnEndpoints(id, guids),
      onSample: (sample) => this.#events.onSample(id, sample),
      onLostFragments: (bytes) =>
        this.#incomplete.set(topic, Math.max(bytes, this.#incomplete.get(topic) ?? 0)),
    });
    this.#subscriptions.set(id, subscription);
    const group = this.#groupOf(options);
    group.subscriptions.add(subscription);
    for (const remote of group.remote) this.#matchWriter(subscription, remote);
  }

  addWriter(id: number, options: WriterOptions): void {
    const data = { ...options, guid: this.#newGuid(WRITER_KIND), isWriter: true, locators: [] };
    const writer = new RtpsWriter(entityOf(data.guid), options.qos);
    this.#writers.set(id, { data, writer });
    this.#writersByEntity.set(writer.entity, writer);
    const group = this.#groupOf(options);
    group.writers.add(writer);
    this.discovery.announce(data);
    for (const remote of group.remote) this.#matchReader(writer, remote);
    this.#events.onOwnEndpoints(id, [data.guid]);
  }

  write(id: number, { payload, to, related }: OutgoingSample): void {
    const writer = this.#writers.get(id)?.writer;
    const inlineQos = related && relatedSampleQos(related);
    writer?.write({ payload, to, inlineQos, sourceTime: this.#clock.wallNs() });
    if (writer) this.#wake(writer);
  }

  isFull(id: number): boolean {
    return this.#writers.get(id)?.writer.isFull ?? false;
  }

  /** Whether the participants, or one of them, know our endpoints and have all our samples. */
  isAcknowledged(prefix?: Prefix): boolean {
    const writers = [...this.#writersByEntity.values()];
    return (
      this.discovery.isAcknowledged(prefix) && writers.every((one) => one.isAcknowledged(prefix))
    );
  }

  remove(id: number): void {
    const subscription = this.#subscriptions.get(id);
    const own = this.#writers.get(id);
    this.#subscriptions.delete(id);
    this.#writers.delete(id);
    if (subscription) {
      for (const { endpoint } of subscription.close(this.#clock.monotonicMs())) {
        const others = this.#matches
          .get(endpoint)
          ?.filter((one) => one.subscription !== subscription);
        this.#matches.set(endpoint, others ?? []);
      }
      this.#leaveGroup(subscription.options, (group) => group.subscriptions.delete(subscription));
    } else if (own) {
      this.#writersByEntity.delete(own.writer.entity);
      this.#awake.delete(own.writer);
      this.discovery.announce(own.data, true);
      this.#leaveGroup(own.data, (group) => group.writers.delete(own.writer));
      this.#events.onOwnEndpoints(id, []);
    }
  }

  /** A malformed datagram costs only itself, from its first fault on. */
  receive(datagram: Buffer, from: string): void {
    const nowMs = this.#clock.monotonicMs();
    try {
      readMessage(datagram, this.prefix, (submessage) => this.#dispatch(submessage, from, nowMs));
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
  }

  /** Sends what is due. Returns the monotonic time at which to call again. */
  tick(): number {
    const nowMs = this.#clock.monotonicMs();
    if (this.#networkVersion !== this.#network.version) {
      this.#networkVersion = this.#network.version;
      for (const subscription of this.#subscriptions.values()) subscription.announceLocators();
    }
    let dueMs = Number.POSITIVE_INFINITY;
    for (const part of this.#awake) {
      const partDueMs = part.tick(nowMs);
      if (partDueMs === Number.POSITIVE_INFINITY) this.#awake.delete(part);
      dueMs = Math.min(dueMs, partDueMs);
    }
    dueMs = Math.min(dueMs, this.discovery.tick(nowMs));
    for (const peer of this.#unflushed) peer.flush();
    this.#unflushed.clear();
    return dueMs;
  }

  /** Delivers the samples that are held, and tells the other participants that we have left. */
  close(): void {
    for (const matches of this.#matches.values()) for (const { proxy } of matches) proxy.flush();
    this.tick();
    this.discovery.leave();
  }

  #newGuid(kind: number): string {
    return guidOf(this.prefix, (++this.#lastKey % 2 ** 24) * 256 + kind);
  }

  #groupOf({ topic, type }: Pick<EndpointData, "topic" | "type">): TopicGroup {
    const key = `${topic}\0${type}`;
    const group = this.#groups.get(key) ?? {
      remote: new Set(),
      subscriptions: new Set(),
      writers: new Set(),
    };
    this.#groups.set(key, group);
    return group;
  }

  #leaveGroup(
    name: Pick<EndpointData, "topic" | "type">,
    leave: (group: TopicGroup) => void,
  ): void {
    const group = this.#groupOf(name);
    leave(group);
    const size = group.remote.size + group.subscriptions.size + group.writers.size;
    if (size === 0) this.#groups.delete(`${name.topic}\0${name.type}`);
  }

  #matchWriter(subscription: Subscription, remote: RemoteEndpoint): void {
    if (!remote.data.isWriter) return;
    const matched = subscription.addWriter(remote, this.#clock.monotonicMs());
    this.#matches.set(remote, [...(this.#matches.get(remote) ?? []), matched]);
  }

  #matchReader(writer: RtpsWriter, remote: RemoteEndpoint): void {
    const { guid, isWriter, qos } = remote.data;
    if (isWriter) return;
    writer.match(
      guid,
      remote.peer.routeTo(entityOf(guid), () => remote.data.locators),
      qos,
    );
    this.#wake(writer);
  }

  #addRemote(remote: RemoteEndpoint): void {
    const group = this.#groupOf(remote.data);
    group.remote.add(remote);
    this.#events.onEndpoint(remote, true);
    for (const subscription of group.subscriptions) this.#matchWriter(subscription, remote);
    for (const writer of group.writers) this.#matchReader(writer, remote);
  }

  #removeRemote(remote: RemoteEndpoint): void {
    for (const matched of this.#matches.get(remote) ?? []) {
      matched.subscription.removeWriter(matched, this.#clock.monotonicMs());
    }
    this.#matches.delete(remote);
    this.#leaveGroup(remote.data, (group) => {
      group.remote.delete(remote);
      for (const writer of group.writers) writer.unmatch(remote.data.guid);
    });
    this.#events.onEndpoint(remote, false);
  }

  #dispatch(submessage: Submessage, from: string, nowMs: number): void {
    const { source, reader, writer } = submessage;
    if (submessage.kind === "data" && writer === Entity.participantWriter) {
      this.discovery.onParticipantData(submessage, from, nowMs);
    }
    const sender = this.#network.mayReach(from) && this.discovery.heardFrom(source);
    if (!sender) return;
    if (submessage.kind === "ackNack" || submessage.kind === "nackFrag") {
      const own = this.#writersByEntity.get(writer);
      if (!own) {
        this.discovery.onAckNack(submessage, nowMs);
        return;
      }
      if (submessage.kind === "ackNack") own.onAckNack(guidOf(source, reader), submessage, nowMs);
      else own.onNackFrag(guidOf(source, reader), submessage, nowMs);
      this.#wake(own);
      return;
    }
    const builtin = sender.proxies.get(writer);
    if (builtin) {
      this.#passOn(submessage, builtin, nowMs);
      return;
    }
    const remote = sender.endpoints.get(writer);
    for (const matched of (remote && this.#matches.get(remote)) ?? []) {
      this.#passOn(submessage, matched.proxy, nowMs);
      if (submessage.kind === "dataFrag") matched.subscription.usePortOfItsOwn();
      matched.subscription.review(
        matched,
        "sequence" in submessage ? submessage.sequence : 0,
        nowMs,
      );
    }
  }

  #passOn(submessage: Submessage, proxy: WriterProxy, nowMs: number): void {
    if (submessage.kind === "data") proxy.onData(submessage, nowMs);
    else if (submessage.kind === "dataFrag") proxy.onFragment(submessage, nowMs);
    else if (submessage.kind === "heartbeat") proxy.onHeartbeat(submessage, nowMs);
    else if (submessage.kind === "gap")
      proxy.onGap(submessage, this.discovery.mayHaveRematched(nowMs));
  }
}
