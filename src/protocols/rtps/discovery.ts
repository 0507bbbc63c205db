/** SPDP and SEDP: finds participants and their endpoints, and announces ours. */
import { type Qos, USUAL_QOS } from "../../record/qos.js";
import type { Clock } from "../../support/clock.js";
import {
  announcementQos,
  departureIn,
  type EndpointData,
  endpointIn,
  endpointPayload,
  type Locator,
  type ParticipantData,
  participantIn,
  participantPayload,
} from "./announcements.js";
import { type Network, PARTICIPANTS_MAX } from "./network.js";
import { isOnThisComputer, Peer } from "./peer.js";
import {
  type AckNack,
  type Data,
  data,
  Entity,
  entityOf,
  guidOf,
  headerOf,
  type NackFrag,
  type Prefix,
  prefixOf,
  Vendor,
} from "./wire.js";
import { RtpsWriter } from "./writer.js";
import { type ProxyDeps, type Sample, WriterProxy } from "./writer-proxy.js";

/**
 * A publisher keeps its samples for a frozen reader until that reader's lease ends, and Fast DDS
 * blocks a `keep_all` publisher at 5,000 samples. So our lease is short.
 */
export const LEASE_MS = 2000;
const ANNOUNCE_MS = 450;
/** The first announcements come faster, so that one lost datagram does not delay the start. */
const FIRST_ANNOUNCEMENTS = 3;
const FIRST_ANNOUNCE_MS = 100;
const ANNOUNCEMENTS_PER_PROBE = 10;
/** A node without multicast looks for this many participants on each host. */
const PROBED_PARTICIPANTS = 32;
/** Whatever a participant asks for, it is forgotten after this much silence. */
const PEER_LEASE_MS_MAX = 600_000;
/** A departure can overtake the last samples, which come on another socket. */
const DEPARTURE_DELAY_MS = 200;

export const PEERS_MAX = 1024;
export const ENDPOINTS_MAX = 50_000;
const ANNOUNCEMENT_BYTES_MAX: number = 64 * 1024;
const EXAMPLES_MAX = 8;

const BUILTIN_QOS: Qos = {
  ...USUAL_QOS,
  durability: "transient_local",
  depth: Number.POSITIVE_INFINITY,
};
const NO_PAYLOAD: Buffer = Buffer.alloc(0);

export interface RemoteEndpoint {
  data: EndpointData;
  readonly peer: Peer;
}

export interface DiscoveryDeps extends Pick<ProxyDeps, "memory" | "wake"> {
  readonly own: Prefix;
  readonly network: Network;
  readonly clock: Clock;
  readonly unflushed: Set<Peer>;
  onEndpoint(endpoint: RemoteEndpoint, alive: boolean): void;
}

/** What discovery has met and cannot use. */
export interface DiscoveryProblems {
  /** Some addresses of other computers with participants, which we may not reach. */
  readonly otherComputers: readonly string[];
  /** How many participants offer no UDP locator. */
  readonly withoutUdp: number;
  readonly secured: number;
  /** A limit on participants or endpoints has been reached. */
  readonly isOverLimit: boolean;
  readonly silentServers: readonly Locator[];
}

interface Known {
  readonly peer: Peer;
  /** By the entity id of the peer's built-in writer. */
  readonly proxies: Map<number, WriterProxy>;
  /** By entity id. */
  readonly endpoints: Map<number, RemoteEndpoint>;
}

export class Discovery {
  /** When the last participant or endpoint was found. */
  lastChangeMs = 0;
  readonly #deps: DiscoveryDeps;
  readonly #known = new Map<Prefix, Known>();
  readonly #publications = new RtpsWriter(Entity.publicationsWriter, BUILTIN_QOS);
  readonly #subscriptions = new RtpsWriter(Entity.subscriptionsWriter, BUILTIN_QOS);
  /** By GUID: when the participant or endpoint that has left is removed. Oldest first. */
  readonly #departures = new Map<string, number>();
  readonly #otherComputers = new Set<string>();
  /** By vendor id and our address, for the network's present version. */
  readonly #messages = new Map<string, Buffer>();
  #networkVersion = 0;
  #endpointCount = 0;
  #isOverLimit = false;
  #announcements = 0;
  #announcedMs: number;
  #announceDueMs = 0;
  #rematchingUntilMs = 0;

  constructor(deps: DiscoveryDeps) {
    this.#deps = deps;
    this.#announcedMs = deps.clock.monotonicMs();
    this.lastChangeMs = this.#announcedMs;
  }

  /** Whether each participant that we know has told us all its endpoints. */
  get isComplete(): boolean {
    const proxies = [...this.#known.values()].flatMap(({ proxies }) => [...proxies.values()]);
    return !proxies.some(({ isBehind }) => isBehind);
  }

  /** Whether a writer may be matching us anew, because we were silent for much of our lease. */
  mayHaveRematched(nowMs: number): boolean {
    return nowMs < this.#rematchingUntilMs || nowMs - this.#announcedMs > LEASE_MS / 2;
  }

  problems(): DiscoveryProblems {
    const peers = [...this.#known.values()].map(({ peer }) => peer);
    const answers = ({ port }: Locator): boolean =>
      peers.some(({ isServer, discoveryLocator }) => isServer && discoveryLocator?.port === port);
    return {
      otherComputers: [...this.#otherComputers],
      withoutUdp: peers.filter(({ data }) => data.discoveryLocators.length === 0).length,
      secured: peers.filter(({ data }) => data.isSecured).length,
      isOverLimit: this.#isOverLimit,
      silentServers: this.#deps.network.servers.filter((server) => !answers(server)),
    };
  }

  /** Whether the participants, or one of them, know all our endpoints. */
  isAcknowledged(prefix?: Prefix): boolean {
    const via = prefix && (this.#known.get(prefix)?.peer.relayedBy ?? prefix);
    return this.#publications.isAcknowledged(via) && this.#subscriptions.isAcknowledged(via);
  }

  /** Announces one of our endpoints, a change to it, or that it has left. */
  announce(endpoint: EndpointData, hasLeft = false): void {
    const writer = endpoint.isWriter ? this.#publications : this.#subscriptions;
    const own = { guid: guidOf(this.#deps.own, writer.entity), sequence: writer.nextSequence };
    writer.write({
      key: endpoint.guid,
      sourceTime: this.#deps.clock.wallNs(),
      inlineQos: announcementQos(endpoint.guid, own, hasLeft),
      payload: hasLeft ? NO_PAYLOAD : endpointPayload(endpoint),
    });
  }

  /** Any submessage renews its sender's lease. Returns the sender's endpoints and built-in proxies. */
  heardFrom(prefix: Prefix): Omit<Known, "peer"> | undefined {
    const known = this.#known.get(prefix);
    if (known) known.peer.silentMs = 0;
    return known;
  }

  onParticipantData(sample: Data, from: string, nowMs: number): void {
    const { own, network } = this.#deps;
    if (sample.source === own) return;
    const known = this.#known.get(sample.source);
    // Most announcements repeat the last one, so they need not be parsed.
    if (known && !known.peer.isServer && known.peer.sequence === sample.sequence && !sample.isKey)
      return;
    if (!network.mayReach(from)) {
      this.#noteOtherComputer(from);
      return;
    }
    const departed = departureIn(sample);
    if (departed) {
      this.#depart(guidOf(prefixOf(departed), Entity.participant), nowMs);
      return;
    }
    const participant = participantIn(sample.payload);
    if (participant.prefix === sample.source) this.#meet(participant, from, sample.sequence, nowMs);
    else if (known?.peer.isServer) this.#meetThrough(known.peer, participant, nowMs);
  }

  onAckNack(submessage: AckNack | NackFrag, nowMs: number): void {
    const { source, reader, writer: entity } = submessage;
    const writer = [this.#publications, this.#subscriptions].find((one) => one.entity === entity);
    const guid = guidOf(source, reader);
    if (submessage.kind === "nackFrag") {
      writer?.onNackFrag(guid, submessage, nowMs);
      return;
    }
    const known = this.#known.get(source);
    // A Discovery Server keeps its GUID when it restarts, and numbers its samples from 1 again.
    if (writer?.onAckNack(guid, submessage, nowMs) && known?.peer.isServer)
      this.#follow(known, nowMs);
  }

  /** Returns when to call again. */
  tick(nowMs: number): number {
    if (nowMs >= this.#announceDueMs) this.#announceParticipant(nowMs);
    let dueMs = this.#announceDueMs;
    for (const [guid, removeMs] of this.#departures) {
      if (removeMs > nowMs) {
        dueMs = Math.min(dueMs, removeMs);
        break;
      }
      this.#departures.delete(guid);
      if (entityOf(guid) === Entity.participant) this.#removePeer(prefixOf(guid));
      else this.#removeEndpoint(guid);
    }
    return Math.min(dueMs, this.#publications.tick(nowMs), this.#subscriptions.tick(nowMs));
  }

  /** Tells the participants that we have left, so that none waits for our lease to end. */
  leave(): void {
    const { network } = this.#deps;
    for (const { peer } of this.#known.values()) {
      const to = peer.relayedBy ? undefined : peer.discoveryLocator;
      const vendor = peer.isServer ? Vendor.fastDds : Vendor.unknown;
      if (to) network.send([this.#participantMessage(vendor, undefined)], to);
    }
  }

  #announceParticipant(nowMs: number): void {
    const { network } = this.#deps;
    const elapsedMs = nowMs - this.#announcedMs;
    if (elapsedMs > LEASE_MS / 2) this.#rematchingUntilMs = nowMs + 5 * LEASE_MS;
    const isFirst = this.#announcements < FIRST_ANNOUNCEMENTS;
    this.#announcedMs = nowMs;
    this.#announceDueMs = nowMs + (isFirst ? FIRST_ANNOUNCE_MS : ANNOUNCE_MS);
    const hasGroup = network.sendToGroup((address) => this.#cachedMessage(Vendor.unknown, address));
    if (isFirst || this.#announcements % ANNOUNCEMENTS_PER_PROBE === 0) {
      const count = this.#announcements === 0 ? PARTICIPANTS_MAX : PROBED_PARTICIPANTS;
      for (const to of network.probeTargets(count)) this.#announceTo(to, Vendor.unknown);
    }
    this.#announcements++;
    // A Discovery Server answers only its own vendor's id.
    for (const server of network.servers) this.#announceTo(server, Vendor.fastDds);
    for (const { peer } of this.#known.values()) {
      if (peer.relayedBy) continue;
      peer.silentMs += Math.min(elapsedMs, 2 * ANNOUNCE_MS);
      const hearsGroup = peer.isServer || (hasGroup && peer.data.hasGroup && peer.isLocal);
      if (peer.silentMs > Math.min(peer.data.leaseMs, PEER_LEASE_MS_MAX) + ANNOUNCE_MS) {
        this.#removePeer(peer.data.prefix);
      } else if (!hearsGroup) this.#announceTo(peer.discoveryLocator, Vendor.unknown);
    }
  }

  #announceTo(to: Locator | undefined, vendor: number): void {
    const { network } = this.#deps;
    if (to) network.send([this.#cachedMessage(vendor, network.addressFacing(to.address))], to);
  }

  #cachedMessage(vendor: number, address: string): Buffer {
    const { version } = this.#deps.network;
    if (version !== this.#networkVersion) this.#messages.clear();
    this.#networkVersion = version;
    const key = `${vendor} ${address}`;
    const message = this.#messages.get(key) ?? this.#participantMessage(vendor, address);
    this.#messages.set(key, message);
    return message;
  }

  /** Lists one address, since a node sends each sample to all that are listed. None means a departure. */
  #participantMessage(vendor: number, address: string | undefined): Buffer {
    const { own: prefix, network, clock } = this.#deps;
    const { domain, discoveryPort, dataPort } = network;
    const sequence = network.version + (address ? 1 : 2);
    const identity = { guid: guidOf(prefix, Entity.participantWriter), sequence };
    const inlineQos = announcementQos(guidOf(prefix, Entity.participant), identity, !address);
    const payload = address
      ? participantPayload({
          ...{ prefix, vendor, domain, leaseMs: LEASE_MS },
          discoveryLocators: [{ address, port: discoveryPort }],
          dataLocators: [{ address, port: dataPort }],
        })
      : NO_PAYLOAD;
    const ends = { reader: Entity.participantReader, writer: Entity.participantWriter };
    const change = { sequence, sourceTime: clock.wallNs(), inlineQos, payload };
    return Buffer.concat([headerOf(prefix, vendor), data(ends, change)]);
  }

  #noteOtherComputer(address: string): void {
    if (this.#otherComputers.size < EXAMPLES_MAX) this.#otherComputers.add(address);
  }

  #meet(participant: ParticipantData, from: string, sequence: number, nowMs: number): void {
    const { network } = this.#deps;
    const isServer = network.servers.some((server) =>
      participant.discoveryLocators.some(({ port }) => port === server.port),
    );
    if (!isServer && (participant.domain ?? network.domain) !== network.domain) return;
    const isNew = !this.#known.has(participant.prefix);
    const known = this.#add(participant, from, isServer, nowMs);
    if (!known) return;
    Object.assign(known.peer, { sequence, address: from });
    if (!isNew || participant.isSecured || !known.peer.discoveryLocator) return;
    if (!isServer) this.#announceTo(known.peer.discoveryLocator, Vendor.unknown);
    this.#follow(known, nowMs);
  }

  #meetThrough(server: Peer, participant: ParticipantData, nowMs: number): void {
    const { own, network } = this.#deps;
    if (participant.prefix === own) return;
    const remote = participant.dataLocators.find(({ address }) => !network.mayReach(address));
    if (remote && !isOnThisComputer(participant, network)) {
      this.#noteOtherComputer(remote.address);
      return;
    }
    const peer = this.#add(participant, undefined, false, nowMs)?.peer;
    if (peer && !peer.address) peer.relayedBy = server.data.prefix;
  }

  /** Undefined when there are too many participants. */
  #add(
    data: ParticipantData,
    from: string | undefined,
    isServer: boolean,
    nowMs: number,
  ): Known | undefined {
    let known = this.#known.get(data.prefix);
    if (known) known.peer.data = data;
    else if (this.#known.size >= PEERS_MAX) this.#isOverLimit = true;
    else {
      const peer = new Peer(data, from, isServer, this.#deps);
      known = { peer, proxies: new Map(), endpoints: new Map() };
      this.#known.set(data.prefix, known);
      this.lastChangeMs = nowMs;
    }
    return known;
  }

  /** Reads the participant's announcements from their start, and gives it ours. */
  #follow({ peer, proxies }: Known, nowMs: number): void {
    const { memory, wake } = this.#deps;
    const follow = (writer: number, reader: number, deliver: ProxyDeps["deliver"]): void => {
      const { send } = peer.routeTo(writer, "discovery");
      const firstBase = peer.data.vendor === Vendor.fastDds ? 0 : 1;
      const proxy = new WriterProxy({
        writer,
        wantsHistory: true,
        firstBase,
        memory,
        wake,
        send,
        deliver,
      });
      proxies.get(writer)?.setReliableReaders([], nowMs);
      proxies.set(writer, proxy);
      proxy.setReliableReaders([reader], nowMs);
    };
    for (const [writer, reader] of [
      [this.#publications, Entity.publicationsReader],
      [this.#subscriptions, Entity.subscriptionsReader],
    ] as const) {
      writer.match(
        guidOf(peer.data.prefix, reader),
        peer.routeTo(reader, "discovery"),
        BUILTIN_QOS,
      );
      const isWriter = writer === this.#publications;
      follow(writer.entity, reader, (sample) => this.#onEndpointData(peer, sample, isWriter));
    }
    // A server sends participants reliably. `onParticipantData` has read each before it gets here.
    if (peer.isServer) follow(Entity.participantWriter, Entity.participantReader, () => {});
  }

  #onEndpointData(sender: Peer, sample: Sample, isWriter: boolean): void {
    const nowMs = this.#deps.clock.monotonicMs();
    const vendorOf = (prefix: Prefix): number | undefined =>
      this.#known.get(prefix)?.peer.data.vendor;
    const speaksFor = (guid: string): boolean =>
      sender.isServer || prefixOf(guid) === sender.data.prefix;
    try {
      if (sample.payload.length > ANNOUNCEMENT_BYTES_MAX) return;
      const departed = departureIn(sample);
      const endpoint = departed ? undefined : endpointIn(sample.payload, isWriter, vendorOf);
      if (departed && speaksFor(departed)) this.#depart(departed, nowMs);
      if (endpoint && speaksFor(endpoint.guid)) this.#addEndpoint(endpoint, nowMs);
    } catch (error) {
      // A malformed announcement must not hold up those that follow it.
      if (!(error instanceof RangeError)) throw error;
    }
  }

  #addEndpoint(data: EndpointData, nowMs: number): void {
    const known = this.#known.get(prefixOf(data.guid));
    const old = known?.endpoints.get(entityOf(data.guid));
    this.#departures.delete(data.guid);
    // DDS lets an endpoint move, and not change its topic or QoS.
    if (old) old.data = { ...old.data, locators: data.locators };
    else if (this.#endpointCount >= ENDPOINTS_MAX) this.#isOverLimit = true;
    else if (known) {
      const endpoint = { data, peer: known.peer };
      known.endpoints.set(entityOf(data.guid), endpoint);
      this.#endpointCount++;
      this.lastChangeMs = nowMs;
      this.#deps.onEndpoint(endpoint, true);
    }
  }

  #depart(guid: string, nowMs: number): void {
    const known = this.#known.get(prefixOf(guid));
    const exists =
      entityOf(guid) === Entity.participant ? known : known?.endpoints.has(entityOf(guid));
    if (exists && !this.#departures.has(guid))
      this.#departures.set(guid, nowMs + DEPARTURE_DELAY_MS);
  }

  #removeEndpoint(guid: string): void {
    const endpoints = this.#known.get(prefixOf(guid))?.endpoints;
    const endpoint = endpoints?.get(entityOf(guid));
    if (!endpoint) return;
    endpoints?.delete(entityOf(guid));
    this.#endpointCount--;
    this.#deps.onEndpoint(endpoint, false);
  }

  #removePeer(prefix: Prefix): void {
    const known = this.#known.get(prefix);
    if (!known) return;
    for (const proxy of known.proxies.values()) proxy.setReliableReaders([], 0);
    for (const { data } of known.endpoints.values()) this.#removeEndpoint(data.guid);
    this.#publications.unmatch(guidOf(prefix, Entity.publicationsReader));
    this.#subscriptions.unmatch(guidOf(prefix, Entity.subscriptionsReader));
    this.#known.delete(prefix);
    // Nodes go on without their server. Each now stays for as long as it sends us something.
    for (const { peer } of this.#known.values())
      if (peer.relayedBy === prefix) peer.relayedBy = undefined;
  }
}
