/** The UDP sockets of one participant, and where its announcements go. */
import { createSocket, type Socket } from "node:dgram";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { HostNames, LOOPBACK, SourceAddresses } from "./addresses.js";
import type { Locator } from "./announcements.js";

const GROUP = "239.255.0.1";
/** The group, as /proc/net/igmp writes it on either byte order. */
const GROUP_IN_PROC = /^\s+(0100FFEF|EFFF0001)\b/m;

/** The specification's ports allow this many participants of a domain on one computer. */
export const PARTICIPANTS_MAX = 120;
export const DOMAIN_MAX = 232;
/** The system grants at most `net.core.rmem_max`. */
const RECEIVE_BUFFER_BYTES: number = 64 * 1024 * 1024;
const EXTRA_SOCKETS_MAX = 32;
/** What may wait for a slow interface. RTPS repairs what is dropped past this. */
const UNSENT_BYTES_MAX: number = 16 * 1024 * 1024;

export function groupPort(domain: number): number {
  return 7400 + 250 * domain;
}

/** A participant takes this port for discovery, and the next for data. */
export function discoveryPort(domain: number, index: number): number {
  return groupPort(domain) + 10 + 2 * index;
}

export interface NetworkSettings {
  readonly domain: number;
  /** `loopback` sends nothing to the network, and `unicast` only to the `peers` and `servers`. */
  readonly reach: "loopback" | "unicast" | "multicast";
  /** Host names or addresses, each with a port or with all the ports of the domain. */
  readonly peers: readonly { readonly host: string; readonly port?: number }[];
  readonly servers: readonly { readonly host: string; readonly port: number }[];
}

/** What a participant needs of the network. The tests simulate one. */
export interface Network {
  readonly domain: number;
  readonly discoveryPort: number;
  readonly dataPort: number;
  /** Rises whenever our addresses change. */
  readonly version: number;
  /** The Discovery Servers that may be reached. */
  readonly servers: readonly Locator[];
  isLocal(address: string): boolean;
  mayReach(address: string): boolean;
  isNeighbour(address: string): boolean;
  /** Our address that a computer with this address should send to. */
  addressFacing(address: string): string;
  send(parts: readonly Uint8Array[], to: Locator): void;
  /** Sends to all that listen on the multicast port. `messageFor` is given our address. False if none can. */
  sendToGroup(messageFor: (address: string) => Buffer): boolean;
  /** Where participants that do not listen on the multicast port may be: this many on each host. */
  probeTargets(count: number): Locator[];
  /** Another port, with a buffer of its own. Undefined when there are too many. */
  openPort(): Promise<number | undefined>;
}

interface Interface {
  readonly name: string;
  readonly address: string;
  readonly netmask: string;
}

type OnDatagram = (bytes: Buffer, from: string) => void;

function numberOf(address: string): number {
  return address.split(".").reduce((number, part) => (number << 8) | Number(part), 0);
}

/** The interfaces on which some program of this computer has joined the group. Linux only. */
function joinedInterfaces(): string[] {
  try {
    const entries = readFileSync("/proc/net/igmp", "latin1").split(/^\d+\s+/m);
    return entries
      .filter((entry) => GROUP_IN_PROC.test(entry))
      .map((entry) => entry.split(/[\s:]/)[0] ?? "");
  } catch {
    return [];
  }
}

export class UdpNetwork implements Network {
  readonly domain: number;
  discoveryPort = 0;
  dataPort = 0;
  version = 0;
  servers: readonly Locator[] = [];
  /** What the system has granted to each socket. */
  receiveBufferBytes = 0;
  onDatagram: OnDatagram = (): void => {};
  readonly #settings: NetworkSettings;
  readonly #hostNames: HostNames;
  readonly #sourceAddresses = new SourceAddresses();
  readonly #sockets = new Set<Socket>();
  /** By interface address. Each socket sends multicast on its interface. */
  readonly #groupSenders = new Map<string, { readonly name: string; readonly socket: Socket }>();
  #sender: Socket | undefined;
  #interfaces: readonly Interface[] = [];
  #peers: readonly { readonly address: string; readonly port?: number }[] = [];
  #extraSockets = 0;
  #isClosed = false;

  static async open(settings: NetworkSettings): Promise<UdpNetwork> {
    const network = new UdpNetwork(settings);
    try {
      await network.#bindAll();
      await network.refresh();
      return network;
    } catch (error) {
      network.close();
      throw error;
    }
  }

  private constructor(settings: NetworkSettings) {
    this.domain = settings.domain;
    this.#settings = settings;
    const lookUp = async (host: string): Promise<string> => (await lookup(host, 4)).address;
    // A name is looked up only if the network may be used, since a look-up is traffic too.
    this.#hostNames = new HostNames(settings.reach === "loopback" ? undefined : lookUp);
  }

  /** Follows interfaces that come and go, and names that resolve only later. */
  async refresh(): Promise<void> {
    const all = Object.entries(networkInterfaces()).flatMap(([name, addresses = []]) =>
      addresses.filter(({ family }) => family === "IPv4").map((address) => ({ ...address, name })),
    );
    const found = all.filter(({ internal }) => !internal);
    const textOf = (list: readonly Interface[]): string =>
      list.map(({ address }) => address).join();
    if (textOf(found) !== textOf(this.#interfaces)) this.version++;
    this.#interfaces = found;
    await this.#openGroupSenders(all);
    const isReachable = ({ address }: { address: string }): boolean => this.mayReach(address);
    this.servers = (await this.#hostNames.resolve(this.#settings.servers)).filter(isReachable);
    this.#peers = (await this.#hostNames.resolve(this.#settings.peers)).filter(isReachable);
    // Asking now gives the first announcement to each of these the right address.
    for (const { address } of [...this.servers, ...this.#peers]) this.addressFacing(address);
    if (await this.#sourceAddresses.refresh()) this.version++;
  }

  isLocal(address: string): boolean {
    return address.startsWith("127.") || this.#interfaces.some((own) => own.address === address);
  }

  mayReach(address: string): boolean {
    return this.#settings.reach !== "loopback" || this.isLocal(address);
  }

  isNeighbour(address: string): boolean {
    return this.#interfaceOf(address) !== undefined;
  }

  addressFacing(address: string): string {
    const isLoopback = this.#settings.reach === "loopback" || address.startsWith("127.");
    if (isLoopback) return LOOPBACK;
    const facing =
      address && (this.#interfaceOf(address)?.address ?? this.#sourceAddresses.for(address));
    return facing || (this.#interfaces[0]?.address ?? LOOPBACK);
  }

  send(parts: readonly Uint8Array[], { address, port }: Locator): void {
    this.#sendFrom(this.#sender, parts, { address, port });
  }

  /** A TTL of 0 keeps a datagram on this computer, but Linux honours that only where the group has a member. */
  sendToGroup(messageFor: (address: string) => Buffer): boolean {
    const joined = this.#settings.reach === "multicast" ? undefined : joinedInterfaces();
    const senders = [...this.#groupSenders].filter(
      ([, { name }]) => joined?.includes(name) ?? true,
    );
    for (const [address, { socket }] of senders) {
      const message = messageFor(this.addressFacing(address));
      this.#sendFrom(socket, [message], { address: GROUP, port: groupPort(this.domain) });
    }
    return senders.length > 0;
  }

  probeTargets(count: number): Locator[] {
    const ports = Array.from({ length: count }, (_, index) => discoveryPort(this.domain, index));
    return [{ address: LOOPBACK, port: undefined }, ...this.#peers].flatMap(({ address, port }) =>
      (port ? [port] : ports).filter((one) => one <= 0xffff).map((one) => ({ address, port: one })),
    );
  }

  async openPort(): Promise<number | undefined> {
    if (this.#extraSockets++ >= EXTRA_SOCKETS_MAX) return undefined;
    return (await this.#bind(0))?.address().port;
  }

  close(): void {
    this.#isClosed = true;
    for (const socket of this.#sockets) this.#closeSocket(socket);
  }

  #interfaceOf(address: string): Interface | undefined {
    const isInSubnet = (own: Interface): boolean =>
      ((numberOf(own.address) ^ numberOf(address)) & numberOf(own.netmask)) === 0;
    return this.#interfaces.find(isInSubnet);
  }

  #sendFrom(socket: Socket | undefined, parts: readonly Uint8Array[], to: Locator): void {
    if (!socket || this.#isClosed || socket.getSendQueueSize() > UNSENT_BYTES_MAX) return;
    socket.send(parts, to.port, to.address);
  }

  async #bindAll(): Promise<void> {
    for (let index = 0; !this.#sender; index++) {
      // Past the last index, any port will do: nodes learn it from our announcements.
      const port = discoveryPort(this.domain, index);
      const isLast = index >= PARTICIPANTS_MAX || port >= 0xffff;
      const discovery = await this.#bind(isLast ? 0 : port);
      const data = discovery && (await this.#bind(isLast ? 0 : port + 1));
      if (discovery && data) {
        this.#sender = discovery;
        this.discoveryPort = discovery.address().port;
        this.dataPort = data.address().port;
        this.receiveBufferBytes = data.getRecvBufferSize();
      } else if (isLast) throw new Error("no UDP port could be opened for DDS");
      else if (discovery) this.#closeSocket(discovery);
    }
    // Linux gives this socket the group's datagrams as soon as any program here has joined the
    // group. So it hears local nodes even when we do not join, which would send an IGMP report.
    await this.#bind(groupPort(this.domain), GROUP);
  }

  async #openGroupSenders(interfaces: readonly Interface[]): Promise<void> {
    const isMember = this.#settings.reach === "multicast";
    for (const [address, { socket }] of this.#groupSenders) {
      if (interfaces.some((one) => one.address === address)) continue;
      this.#closeSocket(socket);
      this.#groupSenders.delete(address);
    }
    for (const { name, address } of interfaces) {
      // Bound to the group's address and a random port, the socket receives nothing.
      const socket = this.#groupSenders.has(address) ? undefined : await this.#bind(0, GROUP);
      if (!socket) continue;
      try {
        socket.setMulticastTTL(isMember ? 1 : 0);
        socket.setMulticastInterface(address);
        if (isMember) socket.addMembership(GROUP, address);
        this.#groupSenders.set(address, { name, socket });
      } catch {
        // An interface without multicast, such as a tunnel, still carries unicast.
        this.#closeSocket(socket);
      }
    }
  }

  /** Undefined when the port is taken. */
  async #bind(port: number, address?: string): Promise<Socket | undefined> {
    const socket = createSocket({
      type: "udp4",
      reuseAddr: address === GROUP,
      // Addresses are always numbers. Node's own look-up would put off each datagram by a tick.
      lookup: (host, _, callback) => callback(null, host, 4),
    });
    const listening = once(socket, "listening");
    // A datagram that cannot be sent is one more lost datagram.
    socket.on("error", () => {});
    socket.on("message", (bytes, from) => this.onDatagram(bytes, from.address));
    this.#sockets.add(socket);
    socket.bind(port, address ?? (this.#settings.reach === "loopback" ? LOOPBACK : "0.0.0.0"));
    try {
      await listening;
      socket.setRecvBufferSize(RECEIVE_BUFFER_BYTES);
      if (!this.#isClosed) return socket;
    } catch {
      // The caller tries another port.
    }
    this.#closeSocket(socket);
    return undefined;
  }

  #closeSocket(socket: Socket): void {
    if (this.#sockets.delete(socket)) socket.close();
  }
}
