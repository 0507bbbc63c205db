/** What the system knows of addresses: those of a host name, and ours towards a target. */

import { createSocket } from "node:dgram";
import { once } from "node:events";
import { isIPv4 } from "node:net";

export const LOOPBACK = "127.0.0.1";

/** Resolves to an IPv4 address, or rejects. */
type LookUp = (host: string) => Promise<string>;

/** The addresses of the configured peers and Discovery Servers. */
export class HostNames {
  readonly #lookUp: LookUp | undefined;
  readonly #addresses = new Map<string, string>([["localhost", LOOPBACK]]);

  /** Without `lookUp`, only addresses and `localhost` resolve. */
  constructor(lookUp: LookUp | undefined) {
    this.#lookUp = lookUp;
  }

  /** Leaves out the hosts that have never had an address. */
  async resolve<Host extends { readonly host: string }>(
    hosts: readonly Host[],
  ): Promise<(Host & { address: string })[]> {
    const addresses = await Promise.all(hosts.map(({ host }) => this.#addressOf(host)));
    return hosts.flatMap((host, index) => {
      const address = addresses[index];
      return address ? [{ ...host, address }] : [];
    });
  }

  /** A failed look-up keeps the last address, since a server drops us after two silent seconds. */
  async #addressOf(host: string): Promise<string | undefined> {
    if (isIPv4(host)) return host;
    const found = host !== "localhost" && (await this.#lookUp?.(host).catch(() => undefined));
    if (found) this.#addresses.set(host, found);
    return this.#addresses.get(host);
  }
}

/** Participants name their own addresses, and each costs a socket at every refresh. */
const TARGETS_MAX = 256;
const ANY_PORT = 9;

/** Connecting a UDP socket chooses a route and sends nothing. Undefined where there is no route. */
async function sourceAddressFor(target: string): Promise<string | undefined> {
  const socket = createSocket("udp4");
  try {
    socket.connect(ANY_PORT, target);
    await once(socket, "connect");
    return socket.address().address;
  } catch {
    return undefined;
  } finally {
    socket.close();
  }
}

/** Which of our addresses the system would send from, to computers beyond our own subnets. */
export class SourceAddresses {
  readonly #byTarget = new Map<string, string | undefined>();

  /** Undefined until a `refresh` has followed the first call for the target. */
  for(target: string): string | undefined {
    const source = this.#byTarget.get(target);
    if (!source && this.#byTarget.size < TARGETS_MAX) this.#byTarget.set(target, undefined);
    return source;
  }

  /** Resolves to whether any address has changed. */
  async refresh(): Promise<boolean> {
    let hasChanged = false;
    for (const [target, before] of this.#byTarget) {
      const source = await sourceAddressFor(target);
      hasChanged ||= source !== before;
      this.#byTarget.set(target, source);
    }
    return hasChanged;
  }
}
