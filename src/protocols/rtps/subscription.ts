/** Reads one topic from all its writers, with as many DDS readers as their QoS needs. */
import { type Qos, USUAL_QOS } from "../../record/qos.js";
import {
  type EndpointData,
  type Locator,
  relatedSampleIn,
  type SampleIdentity,
} from "./announcements.js";
import { LEASE_MS, type RemoteEndpoint } from "./discovery.js";
import type { Network } from "./network.js";
import { entityOf, Vendor } from "./wire.js";
import { type ProxyDeps, type Sample, WriterProxy } from "./writer-proxy.js";

/** Fast DDS blocks a `keep_all` writer at 5,000 unacknowledged samples. This leaves a margin. */
const SAMPLES_PER_LEASE_MAX = 4000;
const RATE_PERIOD_MS = 250;

export interface SubscriptionOptions {
  readonly topic: string;
  readonly type: string;
  readonly userData: string;
  /** Whether to ask latched writers for what they wrote before the match. */
  readonly wantsHistory: boolean;
  /** A reader that exists before any writer is known. */
  readonly firstReader?: Qos;
  /** The readers of a service keep their QoS, since replies and requests name them. */
  readonly isFixed?: boolean;
  /** The samples are expected to be large. */
  readonly isHeavy?: boolean;
}

export interface ReceivedSample {
  readonly writer: RemoteEndpoint;
  readonly sequence: number;
  /** How many numbers since the writer's last sample were no samples for us, and so no loss. */
  readonly skipped: number;
  /** For a sample from the writer's history: how many samples that history spans. Otherwise 0. */
  readonly historyLength: number;
  readonly sourceTime: bigint | undefined;
  readonly related: SampleIdentity | undefined;
  readonly size: number;
  /** Empty when `size` is above the limit of a Record. */
  readonly payload: Buffer;
}

export interface SubscriptionDeps extends Pick<ProxyDeps, "memory" | "wake"> {
  readonly network: Network;
  newGuid(): string;
  announce(reader: EndpointData, hasLeft?: boolean): void;
  onReaders(guids: readonly string[]): void;
  onSample(sample: ReceivedSample): void;
  onLostFragments(sampleBytes: number): void;
}

export interface MatchedWriter {
  readonly subscription: Subscription;
  readonly endpoint: RemoteEndpoint;
  readonly proxy: WriterProxy;
  /** A frozen reliable reader could block this writer before the reader's lease ends. */
  mayBlock: boolean;
  awaitsHistory: boolean;
  keyOnlySamples: number;
  readonly rate: { sinceMs: number; sequence: number; fastPeriods: number };
}

/**
 * Fast DDS 2 does not announce its history, so any of its writers may be `keep_all`. Two periods in
 * a row are needed, because one burst, or the backlog after a stall of ours, is no rate.
 */
function isTooFast({ endpoint, rate }: MatchedWriter, sequence: number, nowMs: number): boolean {
  const elapsedMs = nowMs - rate.sinceMs;
  if (elapsedMs < RATE_PERIOD_MS) return false;
  const perLease = rate.sequence > 0 ? ((sequence - rate.sequence) / elapsedMs) * LEASE_MS : 0;
  const fastPeriods = perLease > SAMPLES_PER_LEASE_MAX ? rate.fastPeriods + 1 : 0;
  Object.assign(rate, { sinceMs: nowMs, sequence, fastPeriods });
  const { reliability, history, depth } = endpoint.data.qos;
  const mayKeepAll = reliability === "reliable" && (history === "keep_all" || depth === 0);
  return fastPeriods >= 2 && mayKeepAll && endpoint.peer.data.vendor === Vendor.fastDds;
}

function nameOf({ reliability, durability }: Pick<Qos, "reliability" | "durability">): string {
  return `${reliability} ${durability}`;
}

function matches(reader: Qos, writer: Qos): boolean {
  return (
    (reader.reliability === "best_effort" || writer.reliability === "reliable") &&
    (reader.durability === "volatile" || writer.durability === "transient_local")
  );
}

export class Subscription {
  readonly options: SubscriptionOptions;
  readonly #deps: SubscriptionDeps;
  readonly #writers = new Set<MatchedWriter>();
  /** By QoS. A reader stays when its writers leave, so that it matches a restarted one at once. */
  readonly #readers = new Map<string, EndpointData>();
  #port: number | "opening" | undefined;
  /** Whether any writer may block. */
  #mayBlock = false;
  #isClosed = false;

  constructor(options: SubscriptionOptions, deps: SubscriptionDeps) {
    this.options = options;
    this.#deps = deps;
    if (options.isHeavy) this.usePortOfItsOwn();
    if (options.firstReader) this.#setReaders([options.firstReader]);
  }

  addWriter(endpoint: RemoteEndpoint, nowMs: number): MatchedWriter {
    const { data, peer } = endpoint;
    const { memory, wake } = this.#deps;
    const { vendor } = peer.data;
    const wantsHistory = this.options.wantsHistory && data.qos.durability === "transient_local";
    const proxy = new WriterProxy({
      ...{ writer: entityOf(data.guid), wantsHistory, memory, wake },
      firstBase: vendor === Vendor.fastDds ? 0 : 1,
      send: peer.routeTo(entityOf(data.guid), () => endpoint.data.locators).send,
      deliver: (sample, skipped) => this.#deliver(writer, sample, skipped),
      lostFragments: (bytes) => {
        if (writer.mayBlock || data.qos.reliability === "best_effort")
          this.#deps.onLostFragments(bytes);
      },
    });
    // Cyclone blocks at a few hundred kilobytes. Our own `play` is meant to wait for its readers.
    const blocksSoon = vendor !== Vendor.fastDds && vendor !== Vendor.unknown;
    const writer: MatchedWriter = {
      ...{ subscription: this, endpoint, proxy, keyOnlySamples: 0 },
      mayBlock:
        blocksSoon && data.qos.history === "keep_all" && data.qos.reliability === "reliable",
      awaitsHistory: wantsHistory && data.qos.reliability === "reliable",
      rate: { sinceMs: nowMs, sequence: 0, fastPeriods: 0 },
    };
    this.#writers.add(writer);
    // Most writers need no new reader, and a topic such as /rosout has one writer for each node.
    const hasReader =
      this.options.isFixed || this.#readers.has(nameOf(this.#strongestFor(data.qos)));
    if (!hasReader || writer.mayBlock || this.#mayBlock) this.#adapt(nowMs);
    else this.#assignReaders(writer, nowMs);
    this.announceLocators();
    return writer;
  }

  removeWriter(writer: MatchedWriter, nowMs: number): void {
    this.#writers.delete(writer);
    writer.proxy.setReliableReaders([], nowMs);
    writer.proxy.flush();
    if (writer.mayBlock) this.#adapt(nowMs);
  }

  /** Call it after each submessage of the writer. `sequence` is that of a sample, or else 0. */
  review(writer: MatchedWriter, sequence: number, nowMs: number): void {
    if (writer.awaitsHistory && writer.proxy.hasHistory) {
      writer.awaitsHistory = false;
      if (this.#mayBlock) this.#adapt(nowMs);
    }
    if (sequence > 0 && !writer.mayBlock && isTooFast(writer, sequence, nowMs)) {
      writer.mayBlock = true;
      this.#adapt(nowMs);
    }
  }

  /** Large samples get a socket of their own, so that they never fill the buffer of small ones. */
  usePortOfItsOwn(): void {
    if (this.#port !== undefined || this.options.isFixed) return;
    this.#port = "opening";
    void this.#deps.network.openPort().then((port) => {
      this.#port = port ?? this.#port;
      this.announceLocators();
    });
  }

  /** Announces the readers again if the addresses that face their writers have changed. */
  announceLocators(): void {
    const locators = this.#locators();
    for (const [name, reader] of this.#readers) {
      if (locators.length === 0 || JSON.stringify(locators) === JSON.stringify(reader.locators))
        continue;
      this.#readers.set(name, { ...reader, locators });
      this.#deps.announce({ ...reader, locators });
    }
  }

  /** Returns the writers that it had. */
  close(nowMs: number): MatchedWriter[] {
    const writers = [...this.#writers];
    this.#isClosed = true;
    for (const writer of writers) this.removeWriter(writer, nowMs);
    this.#setReaders([]);
    return writers;
  }

  /**
   * Each writer gets the strongest reader that matches it. But a reliable reader matches every
   * reliable writer of the topic, so one writer that may block makes the whole topic best effort,
   * once the latched samples are in.
   */
  #adapt(nowMs: number): void {
    if (this.#isClosed) return;
    const writers = [...this.#writers];
    const mayBlock = writers.some((writer) => writer.mayBlock);
    const needed = writers.flatMap(({ endpoint, awaitsHistory }): Qos[] => {
      const strongest = this.#strongestFor(endpoint.data.qos);
      if (!mayBlock || strongest.reliability === "best_effort") return [strongest];
      return [{ ...USUAL_QOS, reliability: "best_effort" }, ...(awaitsHistory ? [strongest] : [])];
    });
    const present = [...this.#readers.values()].map(({ qos }) => qos);
    const kept = present.filter(({ reliability }) => !mayBlock || reliability === "best_effort");
    this.#mayBlock = mayBlock;
    if (!this.options.isFixed) this.#setReaders([...needed, ...kept]);
    for (const writer of writers) this.#assignReaders(writer, nowMs);
  }

  #strongestFor({ reliability, durability }: Qos): Qos {
    return { ...USUAL_QOS, reliability, ...(this.options.wantsHistory && { durability }) };
  }

  /** A latched reader comes first, because only it is sent the history. */
  #assignReaders({ endpoint, proxy }: MatchedWriter, nowMs: number): void {
    const matched = ["transient_local", "volatile"].flatMap((durability) => {
      const reader = this.#readers.get(`reliable ${durability}`);
      return reader && matches(reader.qos, endpoint.data.qos) ? entityOf(reader.guid) : [];
    });
    proxy.setReliableReaders(matched, nowMs);
  }

  #locators(): Locator[] {
    const port = this.#port;
    if (typeof port !== "number") return [];
    const addresses = new Set(
      [...this.#writers].map(({ endpoint }) => endpoint.peer.addressFacing),
    );
    // A node on this computer can use any of our addresses.
    const routable = [...addresses].filter((address) => !address.startsWith("127."));
    return (routable.length > 0 ? routable : [...addresses]).map((address) => ({ address, port }));
  }

  /** New readers are announced first, so that a writer never has none. */
  #setReaders(wanted: readonly Qos[]): void {
    const { topic, type, userData } = this.options;
    const before = [...this.#readers.keys()].join();
    const names = new Set(wanted.map(nameOf));
    for (const qos of wanted) {
      if (this.#readers.has(nameOf(qos))) continue;
      const guid = this.#deps.newGuid();
      const reader = {
        guid,
        isWriter: false,
        topic,
        type,
        qos,
        userData,
        locators: this.#locators(),
      };
      this.#readers.set(nameOf(qos), reader);
      this.#deps.announce(reader);
    }
    for (const [name, reader] of this.#readers) {
      if (names.has(name)) continue;
      this.#readers.delete(name);
      this.#deps.announce(reader, true);
    }
    if ([...this.#readers.keys()].join() === before) return;
    this.#deps.onReaders([...this.#readers.values()].map(({ guid }) => guid));
  }

  #deliver(writer: MatchedWriter, sample: Sample, skipped: number): void {
    const { sequence, sourceTime, inlineQos, payload, refusedBytes } = sample;
    const { endpoint, proxy, keyOnlySamples } = writer;
    writer.keyOnlySamples = sample.isKey ? keyOnlySamples + skipped + 1 : 0;
    if (sample.isKey) return;
    this.#deps.onSample({
      writer: endpoint,
      sequence,
      skipped: skipped + keyOnlySamples,
      historyLength: sequence <= proxy.historyEnd ? Math.max(1, proxy.historyLength) : 0,
      sourceTime,
      related: this.options.isFixed ? relatedSampleIn(inlineQos) : undefined,
      size: refusedBytes ?? payload.length,
      payload,
    });
  }
}
