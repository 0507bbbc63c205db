import type { Socket } from "node:net";
import { stringifyJson } from "../../../formats/json/json.js";
import { unpackValue } from "../../../formats/msgpack/index.js";
import {
  BUSY,
  type LinkHello,
  type Resume,
  writeRefusal,
} from "../../../protocols/forward/extension.js";
import { writeAcks } from "../../../protocols/forward/frame.js";
import type { LinkSession } from "../../../protocols/forward/link-session.js";
import { Splitter } from "../../../protocols/forward/splitter.js";
import type { Clock } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import type { PeerArrival, PlainArrival } from "./arrivals.js";
import type { ForwardSourceConfig } from "./config.js";
import { FrameHandler, type SenderLink } from "./frame-handler.js";
import type { PlainRecords } from "./plain-records.js";
import type { Cause, Refusals } from "./refusals.js";
import type { RobotSession } from "./robot-session.js";
import type { RobotSessions, SessionConnection } from "./robot-sessions.js";

/**
 * Reading from a sender pauses once this many acknowledgements wait for the sender to read them.
 */
const UNREAD_BYTES_MAX: number = 256 * 1024;

/** Closing with unread input sends a reset, which can cost the sender its last acknowledgements. */
const LINGER_MS = 1000;

const HEARTBEAT_MS_MIN = 50;

export interface ConnectionDeps {
  readonly config: ForwardSourceConfig;
  readonly clock: Clock;
  readonly plain: PlainRecords;
  readonly refusals: Refusals;
  readonly sessions: RobotSessions;
  /** False under backpressure. The server then calls `proceed` when the connection's turn comes. */
  hasSpace(connection: ForwardConnection): boolean;
  arrived(arrival: PlainArrival | PeerArrival): void;
  /** Reports how many bytes are buffered that are not a whole frame yet. */
  holds(holder: ForwardConnection | RobotSession, bytes: number): void;
  gone(connection: ForwardConnection): void;
}

/** One sender's socket: reading under backpressure, timeouts, and a close that loses no answer. */
export class ForwardConnection implements SenderLink, SessionConnection {
  readonly address: string;
  readonly enrolled: string | undefined;
  readonly closed: Promise<void>;
  readonly #socket: Socket;
  readonly #deps: ConnectionDeps;
  readonly #splitter = new Splitter();
  readonly #handler: FrameHandler;
  readonly #openedMs: number;
  /** `ended`: no more input will come. `done`: no more input will be processed. */
  #input: "open" | "ended" | "done" = "open";
  #isHeldBack = false;
  #unacknowledged = 0;
  #receivedMs: number;
  #timer: unknown;
  #robot: RobotSession | undefined;

  constructor(socket: Socket, deps: ConnectionDeps, enrolled?: string) {
    this.enrolled = enrolled;
    this.address = socket.remoteAddress?.replace(/^::ffff:/, "") ?? "a closed connection";
    this.#socket = socket;
    this.#deps = deps;
    this.#openedMs = this.#receivedMs = deps.clock.monotonicMs();
    this.#handler = new FrameHandler(deps.config, deps.plain, this);
    this.closed = new Promise((resolve) => socket.once("close", () => resolve()));
    socket.on("data", (chunk: Buffer) => this.#receive(chunk));
    socket.on("drain", () => this.proceed());
    socket.on("end", () => this.#inputEnded());
    // What a reset leaves unfinished is reported when the socket closes.
    socket.on("error", () => undefined);
    socket.on("close", () => {
      deps.clock.clearTimeout(this.#timer);
      if (this.#robot) deps.sessions.left(this.#robot, this);
      if (this.#input === "done") deps.gone(this);
      else this.#inputEnded();
    });
    this.#watch();
  }

  send(bytes: Uint8Array): void {
    if (this.#socket.writable) this.#socket.write(bytes);
  }

  greet(hello: LinkHello, chunk: Uint8Array): LinkSession {
    this.#robot = this.#deps.sessions.greet(hello, chunk, this);
    return this.#robot.session;
  }

  resume(resume: Resume): LinkSession | undefined {
    this.#robot = this.#deps.sessions.resume(resume, this);
    return this.#robot?.session;
  }

  drop(): void {
    this.#finish();
    this.#socket.destroy();
  }

  broken(error: unknown): void {
    this.refuse("frame", `bad frame: ${messageOf(error)}`);
  }

  acknowledge(chunks: readonly Uint8Array[]): void {
    this.#unacknowledged -= chunks.length;
    if (!this.#splitter.isJson) this.send(writeAcks(chunks));
    else {
      const acks = chunks.map((chunk) => stringifyJson({ ack: unpackValue(chunk) }));
      this.send(Buffer.from(acks.join("")));
    }
    if (this.#input === "done" && this.#unacknowledged === 0) this.close();
  }

  /** Processes the buffered frames while the queue has space, and then resumes reading. */
  proceed(): void {
    if (this.#input === "done") return;
    const handler = this.#handler;
    const mustWait = (): boolean =>
      (this.#input === "open" && this.#socket.writableLength > UNREAD_BYTES_MAX) ||
      (handler.hasBegun && !this.#deps.hasSpace(this));
    const wasHeldBack = this.#isHeldBack;
    try {
      for (this.#isHeldBack = mustWait(); !this.#isHeldBack; this.#isHeldBack = mustWait()) {
        const frame = this.#splitter.next(handler.frameBytesMax);
        if (!frame) break;
        const arrival = handler.handle(frame);
        if (arrival?.chunk) this.#unacknowledged++;
        if (arrival) this.#deps.arrived(arrival);
        if ((this.#input as string) === "done") return;
      }
    } catch (error) {
      const what = handler.isShakingHands ? "handshake" : "frame";
      this.refuse(what, `bad ${what}: ${messageOf(error)}`);
      return;
    }
    if (wasHeldBack) this.#receivedMs = this.#deps.clock.monotonicMs();
    this.#afterFrames();
  }

  refuse(cause: Cause, reason: string): void {
    const { address, enrolled } = this;
    this.#deps.refusals.note(cause, enrolled ? `${enrolled} at ${address}` : address, reason);
    if (this.#handler.peer || this.#robot || enrolled || cause === "token")
      this.send(writeRefusal(reason));
    this.#robot?.session.end(reason);
    this.#finish();
  }

  /** The engine is stopping: whole frames are still taken, and nothing more is read. */
  stopReading(): void {
    this.#socket.pause();
    // A link stays open for the answers to what it has brought, until `close`.
    if (this.#robot) this.#input = "done";
    else this.#inputEnded();
  }

  /** Sends what has been written, and gives the sender a moment to close its side. */
  close(): void {
    const socket = this.#socket;
    this.#input = "done";
    if (socket.destroyed || socket.writableEnded) return;
    this.#robot?.session.flush();
    this.#deps.clock.clearTimeout(this.#timer);
    this.#timer = this.#deps.clock.setTimeout(() => socket.destroy(), LINGER_MS);
    socket.end().resume();
  }

  #receive(chunk: Buffer): void {
    if (this.#input !== "open") return;
    this.#receivedMs = this.#deps.clock.monotonicMs();
    this.#splitter.push(chunk);
    this.proceed();
  }

  #inputEnded(): void {
    if (this.#input === "open") this.#input = "ended";
    this.proceed();
  }

  #afterFrames(): void {
    const { pending } = this.#splitter;
    if (this.#isHeldBack) this.#socket.pause();
    else if (this.#input === "open") this.#socket.resume();
    // A link goes on from the last whole piece, so a cut is no fault.
    else if (pending > 0 && !this.#robot)
      this.refuse("cut_short", `it ended ${pending} bytes into a frame`);
    else this.#finish();
    if (this.#input === "done") return;
    this.#watch();
    this.#deps.holds(this, pending);
    const robot = this.#robot;
    if (robot && !robot.ended.aborted) this.#deps.holds(robot, robot.session.pending);
  }

  #finish(): void {
    this.#input = "done";
    this.#splitter.clear();
    this.#deps.holds(this, 0);
    this.#socket.pause();
    if (this.#socket.closed) this.#deps.gone(this);
    else if (this.#unacknowledged === 0) this.close();
  }

  /** A timer runs only while one side waits for the other. */
  #watch(): void {
    const { clock, config } = this.#deps;
    const { peer, isShakingHands } = this.#handler;
    const isBusy = (): boolean =>
      this.#isHeldBack || this.#unacknowledged > 0 || this.#splitter.pending > 0;
    const isWanted = isShakingHands || (peer ? isBusy() : this.#splitter.pending > 0);
    // A link's session has a timeout of its own.
    if (this.#robot) return;
    if (this.#timer !== undefined || !isWanted || this.#socket.destroyed) return;
    const heartbeatMs = Math.max(peer?.heartbeatMs ?? Infinity, HEARTBEAT_MS_MIN);
    const check = (): void => {
      this.#timer = undefined;
      if (peer && isBusy() && this.#socket.writableLength === 0) this.send(BUSY);
      this.#checkTimeout();
      if (!this.#socket.writableEnded) this.#watch();
    };
    this.#timer = clock.setTimeout(check, Math.min(config.timeout / 4, heartbeatMs));
  }

  #checkTimeout(): void {
    const { clock, config } = this.#deps;
    const nowMs = clock.monotonicMs();
    const { pending } = this.#splitter;
    if (this.#input !== "open" || this.#isHeldBack || this.#robot) return;
    if (this.#handler.isShakingHands && nowMs - this.#openedMs >= config.timeout) {
      this.refuse("handshake", `it did not finish the handshake in ${config.timeout} ms`);
    } else if (pending > 0 && nowMs - this.#receivedMs >= config.timeout) {
      this.refuse("cut_short", `it went silent ${pending} bytes into a frame`);
    }
  }
}
