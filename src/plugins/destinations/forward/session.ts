import { randomBytes } from "node:crypto";
import { hostname as ownHostname } from "node:os";
import { unpackValue } from "../../../formats/msgpack/index.js";
import {
  type LinkOffer,
  type LinkWelcome,
  type Welcome,
  welcomeSchema,
  writeHello,
  writeResume,
} from "../../../protocols/forward/extension.js";
import { type Outgoing, writeFrame } from "../../../protocols/forward/frame.js";
import { ClientHandshake } from "../../../protocols/forward/handshake.js";
import type { LinkSession } from "../../../protocols/forward/link-session.js";
import { BodyWriter } from "../../../protocols/forward/raw-records.js";
import { bufferOf } from "../../../support/bytes.js";
import type { Clock } from "../../../support/clock.js";
import type { DestinationBatch } from "../../api/destination.js";
import type { ForwardDestinationConfig } from "./config.js";
import { ForwardSocket, type Transport } from "./socket.js";

/** Nothing obliges a server to acknowledge a frame without entries, so this wait is short. */
const HELLO_WAIT_MS = 1000;

export interface Delivery extends Outgoing {
  acknowledged?(): void;
}

/** Given by a sender that speaks version 2. */
export interface LinkClient {
  offer(): LinkOffer;
  /** The session that the server has resumed or begun. */
  sessionOf(welcome: LinkWelcome): LinkSession;
}

/** The first byte of a map of up to 15 keys, which no packet of a link is. */
const isMap = (value: Buffer): boolean => ((value[0] ?? 0) & 0xf0) === 0x80;

/** Base64 of 16 bytes, as the protocol suggests. */
function newChunk(): string {
  return randomBytes(16).toString("base64");
}

/** One connection: the handshake, the hello, and then a window of unacknowledged frames. */
export class ForwardSession {
  /** Set when the server is a dc-engine. */
  welcome: Welcome | undefined;
  /** Whether the kind of server is known. Until then, the server is treated as a plain server. */
  isAnswered: boolean;
  readonly bodies: BodyWriter = new BodyWriter();
  readonly #config: ForwardDestinationConfig;
  readonly #link: ForwardSocket;
  readonly #unacknowledged = new Map<string, Delivery>();
  #handshake: ClientHandshake | undefined;
  #hasPinged = false;
  #isOpen = false;
  readonly #client: LinkClient | undefined;
  #carried: LinkSession | undefined;
  /** Called for each packet that the server sends on a link. */
  heard: (() => void) | undefined;

  constructor(
    config: ForwardDestinationConfig,
    clock: Clock,
    transport: Transport,
    client?: LinkClient,
  ) {
    this.#client = client;
    const { shared_key: key, username, password, hostname = ownHostname() } = config;
    this.#config = config;
    this.isAnswered = !config.extensions;
    if (key) this.#handshake = new ClientHandshake({ key, username, password, hostname });
    this.#link = new ForwardSocket(config, transport, clock, (answer) => this.#onAnswer(answer));
  }

  get isLost(): boolean {
    return this.#link.isLost;
  }

  get lost(): AbortSignal {
    return this.#link.lost;
  }

  /** With `expectsPeer`, the answer to the hello gets the full timeout. */
  async open(expectsPeer: boolean, signal: AbortSignal): Promise<void> {
    const link = this.#link;
    const { timeout, extensions, token } = this.#config;
    await link.expect("a connection", timeout, () => link.isConnected, signal);
    const handshake = "the shared-key handshake; has the server a key?";
    await link.expect(handshake, timeout, () => !this.#handshake, signal);
    const { session, received } = this.#client?.offer() ?? {};
    if (token && session && received) link.send(writeResume({ session, received }));
    else if (extensions) this.#sayHello();
    if (expectsPeer) await this.answer(signal);
    else await link.waitFor(Math.min(HELLO_WAIT_MS, timeout), () => this.isAnswered, signal);
    this.#isOpen = true;
  }

  answer(signal: AbortSignal): Promise<void> {
    const what = "an answer to the hello, which extensions: false leaves out";
    return this.#link.expect(what, this.#config.timeout, () => this.isAnswered, signal);
  }

  /** Resolves when every frame is acknowledged. */
  async deliver(
    frames: Iterable<Delivery>,
    { signal, sent }: Pick<DestinationBatch, "signal" | "sent">,
    silenceMs: number,
  ): Promise<void> {
    const { window, compression } = this.#config;
    const atMost = (count: number): Promise<void> => {
      const condition = (): boolean => this.#unacknowledged.size <= count;
      return this.#link.expect("an acknowledgement", silenceMs, condition, signal);
    };
    for (const frame of frames) {
      await atMost(window - 1);
      const chunk = newChunk();
      const bytes = writeFrame(frame, chunk, compression === "gzip" ? "gzip" : "none");
      this.#unacknowledged.set(chunk, frame);
      this.#link.send(bytes);
      sent(bytes.length);
    }
    await atMost(0);
  }

  close(): Promise<void> {
    return this.#link.close();
  }

  #sayHello(): void {
    this.#link.send(writeHello(Math.ceil(this.#config.timeout / 4), this.#client?.offer()));
  }

  #onAnswer(bytes: Buffer): void {
    if (this.#handshake) this.#shakeHands(this.#handshake, bytes);
    else if (this.#carried && !isMap(bytes)) {
      this.#carried.receive(bytes);
      this.heard?.();
    } else this.#answered(unpackValue(bytes));
  }

  #carry(session: LinkSession, received: readonly number[]): void {
    const link = this.#link;
    const { timeout } = this.#config;
    this.#carried = session;
    link.lost.addEventListener("abort", () => session.detach());
    const fail = (cause: unknown): void => link.fail(cause);
    const limits = { heartbeatMs: Math.ceil(timeout / 4), timeoutMs: timeout };
    const send = (packet: Uint8Array): void => link.send(packet);
    session.attach({ ...limits, send, drop: fail, broken: fail }, received);
  }

  #shakeHands(handshake: ClientHandshake, bytes: Buffer): void {
    if (this.#hasPinged) {
      handshake.verify(bytes);
      this.#handshake = undefined;
    } else this.#link.send(handshake.ping(bytes));
    this.#hasPinged = true;
  }

  #answered(answer: unknown): void {
    if (answer === null) return;
    if (Array.isArray(answer) && answer[0] === "HELO") {
      throw new Error("the server asks for the handshake: set shared_key");
    }
    if (typeof answer !== "object" || Array.isArray(answer)) {
      throw new Error("it does not answer as a Forward server");
    }
    const { ack, dc, reason } = answer as Record<string, unknown>;
    if (dc === "refused") throw new Error(`the server refused: ${String(reason).slice(0, 500)}`);
    if (dc === "busy") this.#link.restartTimeout();
    if (dc === "forgotten" && !this.isAnswered) this.#sayHello();
    if (dc === "welcome") {
      this.welcome = welcomeSchema.parse(answer);
      // The server drops the plain frames that were sent meanwhile, and the next session resends
      // them.
      if (this.#isOpen) throw new Error("the server was slow to answer the hello");
      if (this.welcome.version === 2) {
        if (!this.#client || this.#carried) throw new Error("its welcome was not asked for");
        this.#carry(this.#client.sessionOf(this.welcome), this.welcome.received);
      }
    }
    if (ack === undefined) return;
    this.isAnswered = true;
    const chunk = String(ack instanceof Uint8Array ? bufferOf(ack) : ack);
    this.#unacknowledged.get(chunk)?.acknowledged?.();
    if (this.#unacknowledged.delete(chunk)) this.#link.restartTimeout();
  }
}
