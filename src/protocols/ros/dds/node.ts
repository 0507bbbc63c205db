/** Our node on DDS: its participant, its readers and writers, and the other nodes' names. */
import { Subject } from "rxjs";
import { type Qos, USUAL_QOS } from "../../../record/qos.js";
import type { Clock } from "../../../support/clock.js";
import { Notifier } from "../../../support/notifier.js";
import { PEERS_MAX } from "../../rtps/discovery.js";
import type { NetworkSettings } from "../../rtps/network.js";
import type { OutgoingSample } from "../../rtps/participant.js";
import type { DdsSample } from "../../rtps/sample-pack.js";
import type { SubscriptionOptions } from "../../rtps/subscription.js";
import { DdsParticipant } from "../../rtps/thread.js";
import type { DdsEndpoint } from "../../rtps/thread-messages.js";
import { type Prefix, prefixOf } from "../../rtps/wire.js";
import { NO_TYPE_HASH } from "../names.js";
import type { GraphEndpoint, TransportOptions } from "../transport.js";
import {
  type DdsName,
  NODES_TOPIC,
  nodesIn,
  nodesPayload,
  rosEndpointOf,
  typeHashIn,
  UNKNOWN_NODE,
} from "./graph.js";

/** Many changes come together, and each message on `ros_discovery_info` is the whole state. */
const ANNOUNCE_DELAY_MS = 50;
/** This holds some 10,000 endpoints of one participant. */
const NODE_LIST_BYTES_MAX: number = 256 * 1024;
/** One message for Humble's nodes, and one for the others. */
const NODES_QOS: Qos = { ...USUAL_QOS, durability: "transient_local", depth: 2 };

export type OnSample = (sample: DdsSample, writer: DdsEndpoint) => void;

interface OwnEndpoint {
  readonly onSample: OnSample | undefined;
  guids: readonly string[];
}

export class DdsNode {
  readonly participant: DdsParticipant;
  readonly clock: Clock;
  readonly changes: Subject<readonly [endpoint: DdsEndpoint, alive: boolean]> = new Subject();
  /** Notified when the graph or one of our own endpoints has changed. */
  readonly changed: Notifier = new Notifier();
  readonly #name: string;
  readonly #own = new Map<number, OwnEndpoint>();
  /** By writer: its latest message on `ros_discovery_info`, which is decoded only when needed. */
  readonly #nodeLists = new Map<DdsEndpoint, Uint8Array | Map<string, string>>();
  readonly #nodeListReaders = new Set<DdsEndpoint>();
  #nodesWriter = 0;
  #announceTimer: unknown;
  #lastId = 0;

  constructor({ node, clock }: TransportOptions) {
    this.clock = clock;
    this.#name = node;
    this.participant = new DdsParticipant({
      onEndpoint: (endpoint, alive) => this.#onEndpoint(endpoint, alive),
      onSample: (sample, writer) => this.#own.get(sample.id)?.onSample?.(sample, writer),
      onOwnEndpoints: (id, guids) => {
        const own = this.#own.get(id);
        if (own) own.guids = guids;
        this.#announceSoon();
        this.changed.notify();
      },
    });
    this.participant.ended.addEventListener("abort", () => clock.clearTimeout(this.#announceTimer));
  }

  async open(settings: NetworkSettings, burstMs: number): Promise<void> {
    await this.participant.open(settings, burstMs);
    this.#nodesWriter = this.addWriter(NODES_TOPIC, NODES_QOS);
    const options = { ...NODES_TOPIC, wantsHistory: true, firstReader: NODES_QOS, isFixed: true };
    this.addReader(options, (sample, writer) => {
      const isNew = !this.#nodeLists.has(writer);
      if (
        sample.payload.length > NODE_LIST_BYTES_MAX ||
        (isNew && this.#nodeLists.size >= PEERS_MAX)
      )
        return;
      this.#nodeLists.set(writer, Buffer.from(sample.payload));
      this.changed.notify();
    });
  }

  /** Whether each participant that has nodes has named them. */
  get knowsAllNodes(): boolean {
    const endpoints = [...this.participant.endpoints.values()];
    return endpoints.every(
      (one) => !one.isWriter || one.topic !== NODES_TOPIC.topic || this.#nodeLists.has(one),
    );
  }

  graph(): GraphEndpoint[] {
    const nodesByPrefix = new Map<Prefix, Map<string, string>>();
    for (const [writer, list] of this.#nodeLists) {
      const nodes = list instanceof Map ? list : nodesIn(list, typeHashIn(writer) === NO_TYPE_HASH);
      this.#nodeLists.set(writer, nodes);
      nodesByPrefix.set(prefixOf(writer.guid), nodes);
    }
    return [...this.participant.endpoints.values()].flatMap((endpoint) => {
      const ros = rosEndpointOf(endpoint);
      const node = nodesByPrefix.get(prefixOf(endpoint.guid))?.get(endpoint.guid) ?? UNKNOWN_NODE;
      return ros ? [{ ...ros, node }] : [];
    });
  }

  find(matches: (endpoint: DdsEndpoint) => boolean): DdsEndpoint | undefined {
    for (const endpoint of this.participant.endpoints.values())
      if (matches(endpoint)) return endpoint;
    return undefined;
  }

  /** Returns the id of the reader. */
  addReader(options: SubscriptionOptions, onSample: OnSample): number {
    this.#own.set(++this.#lastId, { onSample, guids: [] });
    this.participant.tell("subscribe", this.#lastId, options);
    return this.#lastId;
  }

  addWriter(name: DdsName, qos: Qos): number {
    this.#own.set(++this.#lastId, { onSample: undefined, guids: [] });
    this.participant.tell("addWriter", this.#lastId, { ...name, qos });
    return this.#lastId;
  }

  /** Undefined until the RTPS thread has made the endpoint. */
  guidOf(id: number): string | undefined {
    return this.#own.get(id)?.guids[0];
  }

  write(id: number, sample: OutgoingSample): void {
    // A view would take its whole buffer along to the other thread.
    this.participant.tell("write", id, { ...sample, payload: new Uint8Array(sample.payload) });
  }

  remove(id: number): void {
    if (this.#own.delete(id)) this.participant.tell("remove", id);
  }

  /** Writes our node's endpoints now, if that is due. */
  announce(): void {
    if (this.#announceTimer === undefined) return;
    this.clock.clearTimeout(this.#announceTimer);
    this.#announceTimer = undefined;
    const guidsOf = (isWriter: boolean): string[] =>
      [...this.#own.values()].flatMap(({ onSample, guids }) =>
        isWriter === !onSample ? guids : [],
      );
    const { prefix } = this.participant;
    const own = { prefix, node: this.#name, readers: guidsOf(false), writers: guidsOf(true) };
    for (const isHumble of [false, true]) {
      const readers = [...this.#nodeListReaders].filter(
        (one) => (typeHashIn(one) === NO_TYPE_HASH) === isHumble,
      );
      const to = readers.map(({ guid }) => prefixOf(guid));
      this.write(this.#nodesWriter, { payload: nodesPayload(own, isHumble), to });
    }
  }

  #announceSoon(): void {
    this.#announceTimer ??= this.clock.setTimeout(() => this.announce(), ANNOUNCE_DELAY_MS);
  }

  #onEndpoint(endpoint: DdsEndpoint, alive: boolean): void {
    if (!alive) {
      this.#nodeLists.delete(endpoint);
      this.#nodeListReaders.delete(endpoint);
    } else if (endpoint.topic === NODES_TOPIC.topic && !endpoint.isWriter) {
      this.#nodeListReaders.add(endpoint);
      this.#announceSoon();
    }
    this.changes.next([endpoint, alive]);
    this.changed.notify();
  }
}
