/** Which of our addresses the system would send from, to computers beyond our own subnets. */
import { createSocket } from "node:dgram";
import { once } from "node:events";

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
