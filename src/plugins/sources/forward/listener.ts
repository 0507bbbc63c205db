import { constants } from "node:crypto";
import { createSocket, type Socket as UdpSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import {
  createServer as createTlsServer,
  type SecureContextOptions,
  type TLSSocket,
} from "node:tls";
import { usedToken } from "../../../protocols/forward/token.js";
import type { StoredToken } from "../../../storage/tokens.js";
import { codeOf, messageOf } from "../../../support/errors.js";
import type { Logger } from "../../../support/logger.js";
import { addressText } from "../../api/endpoint.js";
import type { ForwardSourceConfig } from "./config.js";
import type { Cause, Refusals } from "./refusals.js";

/** Detects a robot that lost power, whose connection would otherwise stay open for ever. */
const KEEPALIVE_MS = 60_000;

const HEARTBEAT = Uint8Array.of(0);

/** The first byte of a TLS handshake, which starts no Forward frame. */
const TLS_HANDSHAKE = 0x16;

/** A robot with a token speaks first, and a sender with a shared key waits for us. */
const FIRST_BYTE_MS = 1000;

interface ListenerDeps {
  readonly log: Logger;
  readonly refusals: Refusals;
  /** Given where the Source takes tokens. */
  findToken?(id: string): StoredToken | undefined;
}

/** `token` is the one that the sender has proved to have. */
export type Accept = (socket: Socket, token?: StoredToken) => void;

/** Does the TLS handshake for the sockets that it is given as `connection` events. */
function tlsServerOf(
  { timeout }: ForwardSourceConfig,
  tls: SecureContextOptions | undefined,
  { findToken }: ListenerDeps,
  accept: Accept,
  refused: (cause: Cause, socket: Socket, reason: string) => void,
): Server {
  /** What each socket has named last. Null is a token that we do not have. */
  const named = new WeakMap<Socket, StoredToken | null>();
  const pskCallback = (socket: TLSSocket, id: string): Buffer | null => {
    const token = findToken?.(id) ?? null;
    named.set(socket, token);
    return token?.key ?? null;
  };
  // A ticket would let a robot resume without its token, and so outlast a revocation.
  const tokens = findToken && { pskCallback, secureOptions: constants.SSL_OP_NO_TICKET };
  const options = { ...tls, ...tokens, requestCert: tls?.ca !== undefined };
  const server = createTlsServer({ ...options, handshakeTimeout: timeout }, (socket) =>
    accept(socket, (usedToken(socket) && named.get(socket)) || undefined),
  );
  return server.on("tlsClientError", (error, socket) => {
    const reason = `TLS failed: ${socket.authorizationError ?? codeOf(error) ?? error.message}`;
    if (named.get(socket) === null) refused("token", socket, "its token was not enrolled here");
    else refused("tls", socket, reason);
    socket.destroy();
  });
}

/** Calls back with the first byte, which stays unread, or with none after that long. */
function peek(
  socket: Socket,
  timeoutMs: number,
  then: (first: number | undefined, hasEnded: boolean) => void,
): void {
  const [readable, timedOut] = [(): void => look(true), (): void => look(false)];
  const look = (isReadable: boolean): void => {
    socket.setTimeout(0).off("readable", readable).off("timeout", timedOut);
    const bytes: Buffer | null = socket.read();
    if (bytes) socket.unshift(bytes);
    then(bytes?.[0], isReadable && !bytes);
  };
  socket
    .on("error", () => undefined)
    .on("readable", readable)
    .setTimeout(timeoutMs, timedOut);
}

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
    deps: ListenerDeps,
    accept: Accept,
  ) {
    const { log, refusals, findToken } = deps;
    this.#config = config;
    this.#log = log;
    const tcp = { noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEPALIVE_MS };
    const accepted: Accept = (socket, token) => {
      // A sender may close its side and wait for the acknowledgements.
      socket.allowHalfOpen = true;
      accept(socket, token);
    };
    const refused = (cause: Cause, socket: Socket, reason: string): void => {
      if (server.listening) refusals.note(cause, socket.remoteAddress ?? "a sender", reason);
    };
    const secure = (tls || findToken) && tlsServerOf(config, tls, deps, accepted, refused);
    const server = createServer(tcp, (socket) => {
      if (!secure) accepted(socket);
      else if (tls) secure.emit("connection", socket);
      else {
        peek(socket, config.shared_key ? FIRST_BYTE_MS : config.timeout, (first, hasEnded) => {
          if (first === TLS_HANDSHAKE) secure.emit("connection", socket);
          // A load balancer's probe closes without a byte, and that is no refusal.
          else if (hasEnded) socket.destroy();
          else accepted(socket.resume());
        });
      }
    });
    server.maxConnections = config.max_connections;
    server.on("drop", (from?: { remoteAddress?: string }) => {
      const reason = `there are max_connections (${config.max_connections}) already`;
      refusals.note("connections", from?.remoteAddress ?? "a sender", reason);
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
