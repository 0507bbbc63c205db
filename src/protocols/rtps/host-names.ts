/** The addresses of the configured peers and Discovery Servers. */
import { isIPv4 } from "node:net";

export const LOOPBACK = "127.0.0.1";

/** Resolves to an IPv4 address, or rejects. */
export type LookUp = (host: string) => Promise<string>;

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
