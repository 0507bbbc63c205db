import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls, type SecureContextOptions, type TLSSocket } from "node:tls";
import { PACKET_BYTES_MAX } from "../../../protocols/forward/link-session.js";
import { Splitter } from "../../../protocols/forward/splitter.js";
import { parseToken, tokenClientOptions, usedToken } from "../../../protocols/forward/token.js";
import type { Clock } from "../../../support/clock.js";
import { codeOf, messageOf } from "../../../support/errors.js";
import { Notifier } from "../../../support/notifier.js";
import { withPlainTls } from "../../../support/outage-log.js";
import { addressText } from "../../api/endpoint.js";
import type { ForwardDestinationConfig } from "./config.js";

const KEEPALIVE_MS = 60_000;

export class SilenceError extends Error {}

/** How the server is reached: by TLS, over a socket that is connected already, or else by TCP. */
export interface Transport {
  readonly tls?: SecureContextOptions;
  readonly given?: { readonly name: string; readonly socket: Socket };
}

function socketTo(config: ForwardDestinationConfig, tls?: SecureContextOptions): Socket {
  const key = config.token && parseToken(config.token);
  if (key) return connectTls({ ...config.address, ...tokenClientOptions(key) });
  if (!tls) return connect(config.address);
  const name = config.tls?.server_name ?? config.address.host;
  return connectTls({ ...config.address, ...tls, servername: isIP(name) ? undefined : name });
}

/** A server refuses a token with a TLS alert. A connection that just ends may be the network's doing. */
function handshakeFault(cause: unknown): string {
  const text = withPlainTls(messageOf(cause)).trim();
  const question = "is it a dc-engine with tokens: true";
  return ["ECONNRESET", "EPIPE", "ETIMEDOUT"].includes(codeOf(cause) ?? "")
    ? `the connection ended during the handshake (${text}); if that goes on, ${question}?`
    : `the token was not accepted (${text}); ${question}, and has it enrolled this robot?`;
}

/**
 * A socket to a server, with timed waits for the server's answers. The first fault ends the socket.
 */
export class ForwardSocket {
  readonly #name: string;
  readonly #socket: Socket;
  readonly #clock: Clock;
  readonly #changed = new Notifier();
  readonly #closed: Promise<unknown>;
  readonly #lost = new AbortController();
  /** Undefined without TLS. The first is being written. */
  readonly #unwritten: Uint8Array[] | undefined;
  #fault: Error | undefined;
  #activeMs = 0;
  isConnected: boolean;

  /** `onAnswer` is given each value that the server sends, and throws to end the link. */
  constructor(
    config: ForwardDestinationConfig,
    { tls, given }: Transport,
    clock: Clock,
    onAnswer: (answer: Buffer) => void,
  ) {
    this.#name = given?.name ?? addressText(config.address);
    this.isConnected = given !== undefined;
    this.#clock = clock;
    const isTls = tls !== undefined || config.token !== undefined;
    this.#unwritten = isTls ? [] : undefined;
    const socket =
      given?.socket ?? socketTo(config, tls).setNoDelay().setKeepAlive(true, KEEPALIVE_MS);
    const splitter = new Splitter();
    const next = (): Buffer | undefined => splitter.next(PACKET_BYTES_MAX);
    let isShakingHands = false;
    socket.once("connect", () => {
      isShakingHands = config.token !== undefined;
    });
    const lost = (cause: unknown): void => {
      this.fail(isShakingHands ? handshakeFault(cause) : cause);
    };
    socket.once(isTls ? "secureConnect" : "connect", () => {
      // A certificate, whoever signed it, does not show that this server knows the token.
      if (config.token && !usedToken(socket as TLSSocket)) return lost("it showed a certificate");
      isShakingHands = false;
      this.isConnected = true;
      this.#changed.notify();
    });
    socket.on("data", (chunk: Buffer) => {
      splitter.push(chunk);
      try {
        for (let answer = next(); answer && !this.#fault; answer = next()) onAnswer(answer);
      } catch (error) {
        this.fail(error);
      }
      this.#changed.notify();
    });
    socket.on("error", lost);
    socket.on("close", () => lost("the server closed the connection"));
    this.#closed = new Promise((resolve) => socket.once("close", resolve));
    this.#socket = socket;
  }

  get isLost(): boolean {
    return this.#fault !== undefined;
  }

  /** Aborts with the fault. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  send(bytes: Uint8Array): void {
    if (this.#fault) return;
    if (!this.#unwritten) this.#socket.write(bytes);
    else if (this.#unwritten.push(bytes) === 1) this.#writeNext(this.#unwritten);
  }

  /** Node joins waiting writes into one TLS record, of which nothing can be read until all has come. */
  #writeNext(unwritten: Uint8Array[]): void {
    this.#socket.write(unwritten[0] as Uint8Array, () => {
      unwritten.shift();
      if (unwritten.length > 0 && !this.#fault) this.#writeNext(unwritten);
    });
  }

  /** The server has shown that it is working, so the timeout starts again. */
  restartTimeout(): void {
    this.#activeMs = this.#clock.monotonicMs();
  }

  /** Resolves to false when the server has been silent for that long. Throws the link's fault. */
  async waitFor(
    silenceMs: number,
    condition: () => boolean,
    signal: AbortSignal,
  ): Promise<boolean> {
    this.restartTimeout();
    while (!condition()) {
      signal.throwIfAborted();
      if (this.#fault) throw this.#fault;
      const leftMs = this.#activeMs + silenceMs - this.#clock.monotonicMs();
      if (leftMs <= 0) return false;
      // If this process has stalled, answers that have arrived must be read before the timeout
      // counts.
      const wake = (): unknown => setImmediate(() => this.#changed.notify());
      const timer = this.#clock.setTimeout(wake, leftMs);
      await this.#changed.wait(signal);
      this.#clock.clearTimeout(timer);
    }
    return true;
  }

  /** Like `waitFor`, but silence is an error that names what was awaited. */
  async expect(
    what: string,
    silenceMs: number,
    condition: () => boolean,
    signal: AbortSignal,
  ): Promise<void> {
    if (await this.waitFor(silenceMs, condition, signal)) return;
    throw new SilenceError(`${this.#name}: timed out after ${silenceMs} ms without ${what}`);
  }

  async close(): Promise<void> {
    this.#socket.destroy();
    await this.#closed;
  }

  fail(cause: unknown): void {
    this.#fault ??= new Error(`${this.#name}: ${messageOf(cause).trim()}`);
    this.#lost.abort(this.#fault);
    this.#socket.destroy();
    this.#changed.notify();
  }
}
