import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls, type SecureContextOptions } from "node:tls";
import { Splitter } from "../../../protocols/forward/splitter.js";
import type { Clock } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import { Notifier } from "../../../support/notifier.js";
import { addressText } from "../../api/endpoint.js";
import type { ForwardDestinationConfig } from "./config.js";

/** A server sends only handshakes and acknowledgements. */
const ANSWER_BYTES_MAX: number = 64 * 1024;

const KEEPALIVE_MS = 60_000;

export class SilenceError extends Error {}

/** How the server is reached: by TLS, over a socket that is connected already, or else by TCP. */
export interface Transport {
  readonly tls?: SecureContextOptions;
  readonly given?: { readonly name: string; readonly socket: Socket };
}

function socketTo(config: ForwardDestinationConfig, tls?: SecureContextOptions): Socket {
  if (!tls) return connect(config.address);
  const name = config.tls?.server_name ?? config.address.host;
  return connectTls({ ...config.address, ...tls, servername: isIP(name) ? undefined : name });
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
    const socket =
      given?.socket ?? socketTo(config, tls).setNoDelay().setKeepAlive(true, KEEPALIVE_MS);
    const splitter = new Splitter();
    const next = (): Buffer | undefined => splitter.next(ANSWER_BYTES_MAX);
    socket.once(tls ? "secureConnect" : "connect", () => {
      this.isConnected = true;
      this.#changed.notify();
    });
    socket.on("data", (chunk: Buffer) => {
      splitter.push(chunk);
      try {
        for (let answer = next(); answer; answer = next()) onAnswer(answer);
      } catch (error) {
        this.#fail(error);
      }
      this.#changed.notify();
    });
    socket.on("error", (error) => this.#fail(error));
    socket.on("close", () => this.#fail("the server closed the connection"));
    this.#closed = new Promise((resolve) => socket.once("close", resolve));
    this.#socket = socket;
  }

  get isLost(): boolean {
    return this.#fault !== undefined;
  }

  send(bytes: Uint8Array): void {
    if (!this.#fault) this.#socket.write(bytes);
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

  #fail(cause: unknown): void {
    this.#fault ??= new Error(`${this.#name}: ${messageOf(cause).trim()}`);
    this.#socket.destroy();
    this.#changed.notify();
  }
}
