/** A remote participant: where it is, whether it is alive, and the datagrams that wait for it. */
import type { Locator, ParticipantData } from "./announcements.js";
import type { Network } from "./network.js";
import { headerOf, type Prefix, Vendor } from "./wire.js";
import type { Route } from "./writer.js";

/** On the network, a datagram fits one Ethernet frame, so that a lost frame costs only itself. */
const NETWORK_DATAGRAM_BYTES = 1472;
const LOCAL_DATAGRAM_BYTES = 62_000;

interface Datagram {
  readonly to: Locator;
  parts: Buffer[];
  bytes: number;
}

export interface PeerDeps {
  readonly own: Prefix;
  readonly network: Network;
  /** The peers that have datagrams to `flush`. */
  readonly unflushed: Set<Peer>;
}

/** Where the participant runs, as far as its locators tell. */
export function isOnThisComputer({ dataLocators }: ParticipantData, network: Network): boolean {
  return dataLocators.every(({ address }) => network.isLocal(address));
}

export class Peer {
  data: ParticipantData;
  /** The number of its latest announcement. */
  sequence = 0;
  /** Where its own announcements come from. Undefined when only a Discovery Server tells of it. */
  address: string | undefined;
  /** The Discovery Server that will say when the participant has left. */
  relayedBy: Prefix | undefined;
  /** How long nothing has come from it. Time in which we did not run is not counted. */
  silentMs = 0;
  readonly isServer: boolean;
  readonly #deps: PeerDeps;
  readonly #header: Buffer;
  readonly #datagrams = new Map<string, Datagram>();

  constructor(
    data: ParticipantData,
    address: string | undefined,
    isServer: boolean,
    deps: PeerDeps,
  ) {
    this.data = data;
    this.address = address;
    this.isServer = isServer;
    this.#deps = deps;
    this.#header = headerOf(deps.own, isServer ? Vendor.fastDds : Vendor.unknown, data.prefix);
  }

  get isLocal(): boolean {
    const { network } = this.#deps;
    return this.address ? network.isLocal(this.address) : isOnThisComputer(this.data, network);
  }

  /** Undefined when the participant has no UDP locator that we may send to. */
  get discoveryLocator(): Locator | undefined {
    return this.#best(this.data.discoveryLocators);
  }

  /** Our address as this peer should use it. */
  get addressFacing(): string {
    return this.#deps.network.addressFacing(this.discoveryLocator?.address ?? "");
  }

  /** `locatorsOf` gives the endpoint's own locators, which it may change, or "discovery". */
  routeTo(entity: number, locatorsOf: "discovery" | (() => readonly Locator[])): Route {
    const locator = (): Locator | undefined => {
      if (locatorsOf === "discovery") return this.discoveryLocator;
      return this.#best(locatorsOf()) ?? this.#best(this.data.dataLocators);
    };
    const datagramBytes = this.isLocal ? LOCAL_DATAGRAM_BYTES : NETWORK_DATAGRAM_BYTES;
    const submessageBytesMax = datagramBytes - this.#header.length;
    const send = (submessage: Buffer): void =>
      this.#queue(submessage, locator(), submessageBytesMax);
    return { prefix: this.data.prefix, entity, submessageBytesMax, send };
  }

  flush(): void {
    for (const { parts, to } of this.#datagrams.values()) this.#deps.network.send(parts, to);
    this.#datagrams.clear();
  }

  /** One locator is enough. A remote node also lists addresses that mean this computer here. */
  #best(locators: readonly Locator[]): Locator | undefined {
    const { network } = this.#deps;
    const { isLocal } = this;
    const usable = locators.filter(
      ({ address }) => network.mayReach(address) && network.isLocal(address) === isLocal,
    );
    return (
      usable.find(({ address }) => address === this.address) ??
      usable.find(({ address }) => network.isNeighbour(address)) ??
      usable[0]
    );
  }

  #queue(submessage: Buffer, to: Locator | undefined, bytesMax: number): void {
    if (!to) return;
    const key = `${to.address}:${to.port}`;
    let datagram = this.#datagrams.get(key);
    if (
      !datagram ||
      datagram.bytes + submessage.length > bytesMax ||
      datagram.parts.length >= 256
    ) {
      if (datagram) this.#deps.network.send(datagram.parts, to);
      datagram = { to, parts: [this.#header], bytes: 0 };
      this.#datagrams.set(key, datagram);
    }
    datagram.parts.push(submessage);
    datagram.bytes += submessage.length;
    this.#deps.unflushed.add(this);
  }
}
