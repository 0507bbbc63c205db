import { readFileSync } from "node:fs";
import { z } from "zod";
import { defineMeasurement } from "../../api/measurement.js";
import { milliseconds } from "../options.js";
import { FLAG, listOf, objectOf, TEXT } from "../sample-schema.js";
import { host } from "./host.js";
import { Pinger } from "./ping.js";

/** `os.networkInterfaces` would leave out the interfaces that are down or have no address. */
function interfaceNames(): string[] {
  const table = readFileSync("/proc/net/dev", "utf8");
  return Array.from(table.matchAll(/^ *([^\s:]+):/gm), ([, name]) => name as string);
}

export const network = defineMeasurement({
  kind: "network",
  description: "Whether a host answers a ping, how fast, and the computer's interfaces.",
  config: z.strictObject({
    ping_address: host.default("8.8.8.8").describe("The address or the name of the host to ping."),
    ping_timeout: milliseconds
      .refine((ms) => ms >= 1 && ms <= 60_000, { error: "expected from 1 ms to a minute" })
      .default(200)
      .describe("How many milliseconds to wait for the answer."),
  }),
  sampleSchema: objectOf({
    ping: { type: "integer", minimum: -1 },
    online: FLAG,
    interfaces: listOf(TEXT),
  }),
  create(config, { clock }) {
    const pinger = new Pinger(config.ping_address, config.ping_timeout, clock);
    return {
      async sample(signal) {
        const ms = await pinger.ping(signal);
        return {
          ping: Math.round(ms ?? -1),
          online: ms !== undefined,
          interfaces: interfaceNames(),
        };
      },
      close: () => pinger.close(),
    };
  },
});
