import { isIP } from "node:net";
import { z } from "zod";

/** What runs on this computer, on DDS or through a Zenoh router. */
export const DEFAULT_ROS_ENDPOINT = "local";

const PORT_MAX = 65_535;

export const tcpPort: z.ZodInt = z.int().min(1).max(PORT_MAX);

export const rosEndpoint: z.ZodType<string, string> = z
  .string()
  .transform((text, context) => {
    if (/^(local|dds)$/i.test(text.trim())) return text.trim().toLowerCase();
    const [, transport, host, port] =
      /^(tcp|ws)(?:\/|:\/\/)(\[[0-9a-f:.]+\]|[^\s/:@[\]]+):(\d{1,5})$/i.exec(text.trim()) ?? [];
    if (transport && Number(port) >= 1 && Number(port) <= PORT_MAX) {
      return `${transport.toLowerCase()}/${host}:${port}`;
    }
    const expected = "write local, dds, tcp/HOST:PORT or ws/HOST:PORT, as in tcp/127.0.0.1:7447";
    context.addIssue({ code: "custom", message: `not an endpoint: ${expected}` });
    return z.NEVER;
  })
  .meta({ title: "endpoint" });

/** `ROS_DOMAIN_ID`. */
export const rosDomain: z.ZodNumber = z.number().int().min(0);

export interface Address {
  readonly host: string;
  readonly port: number;
}

const LOOPBACK = "127.0.0.1";

const ADDRESS = /^(?:tcp:\/\/)?(?:\[([\w:.%-]+)\]|([^\s/:@[\]]+))?(?::(\d+))?$/i;

/**
 * `HOST:PORT`, with an IPv6 host in brackets. A port alone is on loopback, and a host alone has the
 * usual port, if there is one. A `lowestPort` of 0 lets the system choose a listener's port.
 */
export function address(usualPort?: number, lowestPort = 1): z.ZodType<Address, string | number> {
  const message = `not an address: write HOST:PORT, as in ${LOOPBACK}:${usualPort ?? 6000}`;
  return z
    .union([z.string(), z.number()], {
      error: ({ input }) => (input == null ? undefined : message),
    })
    .transform((input, context) => {
      const text = String(input).trim();
      const [whole, bracketed, name, given] = ADDRESS.exec(text.replace(/^\d+$/, ":$&")) ?? [];
      const host = bracketed ?? name ?? LOOPBACK;
      const port = Number(given ?? usualPort);
      // A resolver would take `1.5` or `24224` for an IP address.
      const isHost = isIP(host) !== 0 || !/^[\d.-]+$/.test(host);
      if (whole && isHost && port >= lowestPort && port <= PORT_MAX) return { host, port };
      context.addIssue({ code: "custom", message });
      return z.NEVER;
    })
    .meta({ title: "address" });
}

export function isLoopback(host: string): boolean {
  return isIP(host) === 4 ? host.startsWith("127.") : /^(localhost|::1)$/i.test(host);
}

export function addressText({ host, port }: Address): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}
