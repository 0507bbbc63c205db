import { createSocket, type Socket as UdpSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { createServer as createTlsServer, type SecureContextOptions } from "node:tls";
import { codeOf, messageOf } from "../../../support/errors.js";
import type { Logger } from "../../../support/logger.js";
import { addressText } from "../../api/endpoint.js";
import type { ForwardSourceConfig } from "./config.js";
import type { Refusals } from "./refusals.js";

/** Detects a robot that lost power, whose connection would otherwise stay open for ever. */
const KEEPALIVE_MS = 60_000;

const HEARTBEAT = Uint8Array.of(0);

/** The TCP or TLS port, and the UDP port of the same number that answers heartbeats. */
export class Listener {
  readonly #config: ForwardSourceConfig;
  readonly #log: Logger;
  readonly #server: Server;
  /** Includes the sockets that are still in their TLS handshake. */
  readonly #sockets = new Set<Socket>();
  #udp: UdpSocket | undefined;

  constructor(
    config: ForwardSourceConfig,
    tls: SecureContextOptions | undefined,
    { log, refusals }: { log: Logger; refusals: Refusals },
    accept: (socket: Socket) => void,
  ) {
    this.#config = config;
    this.#log = log;
    const tcp = { noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEPALIVE_MS };
    const secure = { ...tls, requestCert: tls?.ca !== undefined, handshakeTimeout: config.timeout };
    const accepted = (socket: Socket): void => {
      // A sender may close its side and wait for the acknowledgements.
      socket.allowHalfOpen = true;
      accept(socket);
    };
    const server = tls
      ? createTlsServer({ ...tcp, ...secure }, accepted)
      : createServer(tcp, accepted);
    server.maxConnections = config.max_connections;
    server.on("drop", (from?: { remoteAddress?: string }) => {
      const reason = `there are max_connections (${config.max_connections}) already`;
      refusals.note("connections", from?.remoteAddress ?? "a sender", reason);
    });
    server.on("tlsClientError", (error: Error, socket: Socket & { authorizationError?: Error }) => {
      const reason = `TLS failed: ${socket.authorizationError ?? codeOf(error) ?? error.message}`;
      if (server.listening) refusals.note("tls", socket.remoteAddress ?? "a sender", reason);
      socket.destroy();
    });
    server.on("connection", (socket: Socket) => {
      this.#sockets.add(socket);
      socket.once("close", () => this.#sockets.delete(socket));
    });
    this.#server = server;
  }

  async open(): Promise<void> {
    const { listen, max_connections } = this.#config;
    try {
      await once(this.#server.listen({ ...listen, backlog: max_connections + 128 }), "listening");
    } catch (error) {
      const isTaken = codeOf(error) === "EADDRINUSE";
      const cause = isTaken ? "the address is already in use (EADDRINUSE)" : messageOf(error);
      throw new Error(`cannot listen on ${addressText(listen)}: ${cause}`);
    }
    this.#server.on("error", (error) => this.#log.warn({}, `cannot accept: ${messageOf(error)}`));
    await this.#answerHeartbeats(this.#server.address() as AddressInfo);
    this.#log.info({}, `listening for Forward on ${addressText(listen)}`);
  }

  async #answerHeartbeats({ address, port, family }: AddressInfo): Promise<void> {
    const udp = createSocket(family === "IPv6" ? "udp6" : "udp4");
    this.#udp = udp;
    udp.on("message", (message, from) => {
      if (message.length > 1 || from.port === 0) return;
      udp.send(HEARTBEAT, from.port, from.address, () => undefined);
    });
    udp.on("error", (error) => this.#log.warn({}, `no UDP heartbeats: ${messageOf(error)}`));
    await once(udp.bind(port, address), "listening").catch(() => undefined);
  }

  stopAccepting(): void {
    this.#server.close();
    this.#udp?.close();
    this.#udp = undefined;
  }

  async close(): Promise<void> {
    this.stopAccepting();
    await Promise.all([...this.#sockets].map((socket) => once(socket.destroy(), "close")));
  }
}
