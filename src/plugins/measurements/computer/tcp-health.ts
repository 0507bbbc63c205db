import { z } from "zod";
import type { Clock } from "../../../support/clock.js";
import { codeOf } from "../../../support/errors.js";
import { tcpPort } from "../../api/endpoint.js";
import { defineMeasurement } from "../../api/measurement.js";
import { duration } from "../../api/options.js";
import { COUNT, FLAG, objectOf, TEXT } from "../sample-schema.js";
import { host } from "./host.js";
import { probeTcp } from "./tcp-probe.js";

/** Faults of this process, which say nothing about the server. */
const OWN_FAULTS: ReadonlySet<string | undefined> = new Set(["EMFILE", "ENFILE", "ENOMEM"]);

const config = z.strictObject({
  name: z.string().min(1).describe("What to call the server, as `server_name`."),
  host: host.default("127.0.0.1").describe("The server's address or name."),
  port: tcpPort.default(80).describe("The server's TCP port."),
  timeout: duration
    .refine((ms) => ms > 0, { error: "expected a time above 0" })
    .prefault("900ms")
    .describe("A server that has not accepted the connection by then is not active."),
});

async function accepts(
  server: z.output<typeof config>,
  clock: Clock,
  signal: AbortSignal,
): Promise<boolean> {
  try {
    await probeTcp(server, server.timeout, clock, signal);
    return true;
  } catch (error) {
    signal.throwIfAborted();
    if (OWN_FAULTS.has(codeOf(error))) throw error;
    return false;
  }
}

export const tcpHealth = defineMeasurement({
  kind: "tcp_health",
  description: "Whether a server accepts a TCP connection.",
  config,
  sampleSchema: objectOf({ server_name: TEXT, host: TEXT, port: COUNT, active: FLAG }),
  create: (server, { clock }) => ({
    async sample(signal) {
      const active = await accepts(server, clock, signal);
      return { server_name: server.name, host: server.host, port: server.port, active };
    },
  }),
});
