/**
 * Version 2 of the extension: calls in both directions, on four streams that outlive a connection.
 * docs/adr/resumable-link.md has the reasons. After the welcome, each end sends these packets:
 *
 *   [stream + 4 × deflated + 8 × wants a receipt, bytes]   the stream's next piece
 *   [16 + stream, offset]                                  a receipt
 *   nil                                                    a heartbeat
 *
 * A stream's bytes are messages. An answer travels on the stream of its call.
 *
 *   [id, request]   [-id, result]   [-id, nil, error]
 *
 * The streams are `control`, `alerts`, `records` and `files`, in order of priority. On `alerts` and
 * `records` a request is [hop, first, body, joined], with version 1's hop and body. Its answer comes
 * after fsync, and is the hop's next number. Every other request is a row of `actors/requests.ts`.
 */
import { MsgpackCursor, packValue, unpackValue } from "../../formats/msgpack/index.js";
import type { Clock } from "../../support/clock.js";
import { messageOf } from "../../support/errors.js";
import type { Throttle } from "../../support/throttle.js";
import { IncomingStream, OutgoingStream } from "./byte-streams.js";
import { LinkMeter, WINDOW_BYTES_MIN } from "./link-meter.js";
import { HEAD_BYTES, PieceSizes } from "./piece-sizes.js";

/** In order of priority. */
export const STREAMS = { control: 0, alerts: 1, records: 2, files: 3 } as const;
export type StreamName = keyof typeof STREAMS;
const STREAM_NAMES = Object.keys(STREAMS) as StreamName[];

/** Of what a robot sends. The server keeps this much for each robot, and compresses nothing. */
const DICTIONARY_BYTES: Readonly<Record<StreamName, number>> = {
  control: 2048,
  alerts: 2048,
  records: 32 * 1024,
  files: 2048,
};

const [DEFLATED, WANTS_RECEIPT, RECEIPT] = [4, 8, 16];
const HEARTBEAT = Uint8Array.of(0xc0);

export const PACKET_BYTES_MAX: number = 64 * 1024;

/** Each piece costs a system call, which counts where the link is faster than the computers. */
const LOCAL_PIECE_BYTES: number = PACKET_BYTES_MAX - 64;

/** Of any message but one with Records. */
const MESSAGE_BYTES_MAX: number = 512 * 1024;

/** A stream is not read while so many of its calls are unanswered, or its answers are not taken. */
const OPEN_CALLS_MAX = 64;
const UNTAKEN_BYTES_MAX: number = 4 * 1024 * 1024;

/** What may wait in a paused stream beside its largest message: twice the largest batch. */
const BACKLOG_BYTES_MAX: number = 8 * 1024 * 1024;

/** The connection that carries a session at present. */
export interface Wire {
  /** A heartbeat is sent after this long without a packet. */
  readonly heartbeatMs: number;
  readonly timeoutMs: number;
  send(packet: Uint8Array): void;
  /** Ends the connection, and not the session. */
  drop(reason: string): void;
  /** The other end has broken the protocol, and the session has ended. */
  broken(error: unknown): void;
}

export interface IncomingCall {
  readonly stream: StreamName;
  readonly request: unknown;
  /** Call one of these two, once. */
  answer(result: unknown): void;
  fail(error: unknown): void;
}

export interface SessionOptions {
  readonly clock: Clock;
  readonly side: "robot" | "server";
  readonly compresses?: boolean;
  /** Every piece is charged. Those of `records` and `files` also wait for it. */
  readonly throttle?: Throttle;
  /** The largest message on the streams that carry Records. */
  readonly recordsBytesMax?: number;
  /** Throwing is a fault of the other end. */
  called(call: IncomingCall): void;
  /** After `false`, the stream gets no receipts, and is read again at `proceed`. */
  mayRead?(stream: StreamName): boolean;
}

interface LinkStream {
  readonly name: StreamName;
  readonly number: number;
  readonly outgoing: OutgoingStream;
  readonly incoming: IncomingStream;
  /** The offset of our last receipt. */
  reported: number;
  openCalls: number;
  isPaused: boolean;
}

interface Attachment {
  readonly wire: Wire;
  readonly meter: LinkMeter;
  heardMs: number;
  spokeMs: number;
  timer?: unknown;
  throttleTimer?: unknown;
}

export class LinkSession {
  readonly #options: SessionOptions;
  readonly #streams: readonly LinkStream[];
  readonly #calls = new Map<number, { resolve(result: unknown): void; reject(e: Error): void }>();
  readonly #ended = new AbortController();
  readonly #pieceSizes = new PieceSizes();
  #attached: Attachment | undefined;
  /** Of the connection that ended last. */
  #last: { readonly meter: LinkMeter; readonly lifetimeMs: number } | undefined;
  #lastId = 0;
  #owesReceipt = false;
  #isFlushDue = false;

  constructor(options: SessionOptions) {
    const isRobot = options.side === "robot";
    this.#options = options;
    this.#streams = STREAM_NAMES.map((name, number) => ({
      name,
      number,
      outgoing: new OutgoingStream(isRobot && options.compresses ? DICTIONARY_BYTES[name] : 0),
      incoming: new IncomingStream(isRobot ? 0 : DICTIONARY_BYTES[name]),
      reported: 0,
      openCalls: 0,
      isPaused: false,
    }));
  }

  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  get isAttached(): boolean {
    return this.#attached !== undefined;
  }

  /** How far each stream has been received, for the hello or the welcome. */
  get received(): number[] {
    return this.#streams.map(({ incoming }) => incoming.received);
  }

  /** Bytes that have come, and have not been handled. */
  get pending(): number {
    return this.#streams.reduce((sum, { incoming }) => sum + incoming.pending, 0);
  }

  /** Goes on from the other end's `received`. */
  attach(wire: Wire, received: readonly number[]): void {
    const { clock } = this.#options;
    this.detach();
    const nowMs = clock.monotonicMs();
    const meter = new LinkMeter(clock, this.#last?.lifetimeMs ?? 0);
    this.#attached = { wire, meter, heardMs: nowMs, spokeMs: nowMs };
    this.#watch(this.#attached);
    this.#guarded(() => {
      for (const stream of this.#streams) {
        stream.outgoing.resumeAt(received[stream.number] ?? 0);
        stream.reported = stream.incoming.received;
        this.#last?.meter.confirmed(stream.number, stream.outgoing.confirmed);
      }
      if (this.#last) this.#pieceSizes.connectionEnded(this.#last.meter.carriedBytes);
    });
    this.proceed();
  }

  /** The connection is gone. Calls wait for the next one. */
  detach(): void {
    if (!this.#attached) return;
    const { timer, throttleTimer, meter } = this.#attached;
    this.#options.clock.clearTimeout(timer);
    this.#options.clock.clearTimeout(throttleTimer);
    for (const { outgoing } of this.#streams) outgoing.shrink();
    this.#last = { meter, lifetimeMs: meter.lifetimeMs };
    this.#attached = undefined;
  }

  end(reason: string): void {
    const error = new Error(reason);
    this.detach();
    this.#ended.abort(error);
    for (const { reject } of this.#calls.values()) reject(error);
    this.#calls.clear();
  }

  /** Rejects with the other end's error, or when the session ends. */
  call(stream: StreamName, request: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.ended.throwIfAborted();
      this.#queue(stream, [++this.#lastId, request]);
      this.#calls.set(this.#lastId, { resolve, reject });
    });
  }

  /** Takes one whole value of the connection. */
  receive(packet: Buffer): void {
    const attached = this.#attached;
    if (!attached) return;
    attached.heardMs = this.#options.clock.monotonicMs();
    if (packet[0] !== HEARTBEAT[0]) this.#guarded(() => this.#takePacket(packet, attached));
    if (attached.meter.isClogged) this.#drop("the link has become much slower");
  }

  /** Reads the streams that were paused. */
  proceed(): void {
    this.#guarded(() => {
      for (const stream of this.#streams) this.#read(stream);
    });
  }

  /** Sends what may be sent now. This follows every change by itself, in a microtask. */
  flush(): void {
    this.#isFlushDue = false;
    const attached = this.#attached;
    if (!attached) return;
    let receipts = this.#owesReceipt || this.#nextToSend(attached) ? this.#takeReceipts() : [];
    for (let stream = this.#nextToSend(attached); stream; stream = this.#nextToSend(attached)) {
      this.#sendPiece(attached, stream, receipts);
      receipts = [];
    }
    if (receipts.length > 0) this.#send(attached, receipts);
  }

  #guarded(work: () => void): void {
    if (this.ended.aborted) return;
    try {
      work();
      this.#flushSoon();
    } catch (error) {
      const wire = this.#attached?.wire;
      this.end(messageOf(error));
      wire?.broken(error);
    }
  }

  #takePacket(packet: Buffer, { meter }: Attachment): void {
    const cursor = new MsgpackCursor(packet);
    const kind = cursor.enter("array") === 2 ? Number(cursor.number()) : -1;
    const stream = kind < RECEIPT + 4 ? this.#streams[kind % 4] : undefined;
    if (!stream) throw new Error("it is neither a piece nor a receipt");
    if (kind >= RECEIPT) {
      const offset = Number(cursor.number());
      stream.outgoing.confirm(offset);
      meter.confirmed(stream.number, offset);
    } else {
      stream.incoming.append({ bytes: cursor.bytes(), isDeflated: (kind & DEFLATED) !== 0 });
      if (kind & WANTS_RECEIPT) this.#owesReceipt = true;
    }
    this.#read(stream);
  }

  #read(stream: LinkStream): void {
    const { name, incoming, outgoing } = stream;
    const { side, mayRead, recordsBytesMax = MESSAGE_BYTES_MAX } = this.#options;
    const bytesMax = name === "alerts" || name === "records" ? recordsBytesMax : MESSAGE_BYTES_MAX;
    const wasPaused = stream.isPaused;
    // A robot's large messages are its own calls, whose answers it must go on reading.
    const isFull = (): boolean =>
      outgoing.unconfirmed > UNTAKEN_BYTES_MAX && (side === "server" || name === "files");
    const mustWait = (): boolean =>
      stream.openCalls >= OPEN_CALLS_MAX || isFull() || mayRead?.(name) === false;
    for (stream.isPaused = false; incoming.pending > 0 && !this.ended.aborted; ) {
      stream.isPaused = mustWait();
      // An end that gets no receipts stops at its window.
      if (incoming.pending > bytesMax + BACKLOG_BYTES_MAX) throw new Error("it sends too much");
      const message = stream.isPaused ? undefined : incoming.next(bytesMax);
      if (!message) break;
      this.#takeMessage(stream, unpackValue(message));
    }
    if (wasPaused && !stream.isPaused) this.#owesReceipt = true;
  }

  #takeMessage(stream: LinkStream, message: unknown): void {
    const [id, value, error] = Array.isArray(message) ? message : [];
    if (!Number.isSafeInteger(id)) throw new Error("a message has no id");
    if (id < 0) {
      const call = this.#calls.get(-id);
      if (!call) throw new Error(`it answers the call ${-id}, which is not open`);
      this.#calls.delete(-id);
      if (error === undefined) call.resolve(value ?? undefined);
      else call.reject(new Error(String(error).slice(0, 1000)));
      return;
    }
    const finish = (answer: unknown[]): void => {
      stream.openCalls--;
      this.#queue(stream.name, [-id, ...answer]);
      if (stream.isPaused) queueMicrotask(() => this.proceed());
    };
    stream.openCalls++;
    this.#options.called({
      stream: stream.name,
      request: value,
      answer: (result) => finish([result ?? null]),
      fail: (cause) => finish([null, messageOf(cause)]),
    });
  }

  #queue(name: StreamName, message: unknown[]): void {
    if (this.ended.aborted) return;
    this.#streams[STREAMS[name]]?.outgoing.append(packValue(message));
    this.#flushSoon();
  }

  #flushSoon(): void {
    if (!this.#isFlushDue) queueMicrotask(() => this.flush());
    this.#isFlushDue = true;
  }

  #takeReceipts(): Uint8Array[] {
    this.#owesReceipt = false;
    return this.#streams.flatMap((stream) => {
      if (stream.isPaused || stream.reported === stream.incoming.received) return [];
      stream.reported = stream.incoming.received;
      return packValue([RECEIPT + stream.number, stream.reported]);
    });
  }

  /** The two urgent streams each have a window of their own, so that a full one cannot stop them. */
  #nextToSend(attached: Attachment): LinkStream | undefined {
    const { meter } = attached;
    if (this.#attached !== attached) return undefined;
    return this.#streams.find(({ number, outgoing }) => {
      if (outgoing.unsent === 0) return false;
      if (number < STREAMS.records) return meter.inFlight(number) < meter.windowBytes;
      return meter.inFlight() < meter.windowBytes && this.#isPaidUp(attached);
    });
  }

  #isPaidUp(attached: Attachment): boolean {
    const { clock, throttle } = this.#options;
    const owedMs = throttle?.isLimited ? throttle.owedMs() : 0;
    if (owedMs <= 0) return true;
    attached.throttleTimer ??= clock.setTimeout(() => {
      attached.throttleTimer = undefined;
      this.flush();
    }, Math.ceil(owedMs));
    return false;
  }

  #sendPiece(attached: Attachment, { number, outgoing }: LinkStream, receipts: Uint8Array[]): void {
    const { meter } = attached;
    const start = outgoing.sent;
    const { bytes, isDeflated } = meter.isLocalBulk
      ? outgoing.take(LOCAL_PIECE_BYTES, false)
      : outgoing.take(this.#pieceSizes.at(meter.writtenBytes, meter.windowBytes), true);
    // A lone small piece saves the receipt's packet: the answer to its call will carry one.
    const wantsReceipt =
      outgoing.unsent > 0 || meter.inFlight() + bytes.length > 0.75 * WINDOW_BYTES_MIN;
    const kind = number + (isDeflated ? DEFLATED : 0) + (wantsReceipt ? WANTS_RECEIPT : 0);
    this.#send(attached, [...receipts, packValue([kind, bytes])]);
    meter.sent(number, { start, end: outgoing.sent, bytes: bytes.length }, wantsReceipt);
  }

  #send(attached: Attachment, packets: readonly Uint8Array[]): void {
    const { clock, throttle } = this.#options;
    const bytes = packets.length === 1 ? (packets[0] as Uint8Array) : Buffer.concat(packets);
    throttle?.spend(bytes.length);
    attached.meter.writtenBytes += bytes.length + HEAD_BYTES;
    attached.spokeMs = clock.monotonicMs();
    attached.wire.send(bytes);
  }

  #drop(reason: string): void {
    const wire = this.#attached?.wire;
    this.detach();
    wire?.drop(reason);
  }

  /** Sends heartbeats, and drops a connection that has gone silent. */
  #watch(attached: Attachment, wasSilent = false): void {
    const { clock } = this.#options;
    const { heartbeatMs, timeoutMs } = attached.wire;
    const check = (): void => {
      const nowMs = clock.monotonicMs();
      for (const { outgoing } of this.#streams) outgoing.shrink();
      const isSilent = nowMs - attached.heardMs >= timeoutMs;
      // If this process has stalled, what has arrived meanwhile must be read before silence counts.
      if (isSilent && wasSilent) this.#drop(`timed out after ${timeoutMs} ms of silence`);
      else if (nowMs - attached.spokeMs >= heartbeatMs) {
        this.#send(attached, [...this.#takeReceipts(), HEARTBEAT]);
      }
      if (this.#attached === attached) this.#watch(attached, isSilent);
    };
    const dueMs = Math.min(attached.spokeMs + heartbeatMs, attached.heardMs + timeoutMs);
    attached.timer = clock.setTimeout(check, Math.max(dueMs - clock.monotonicMs(), 20));
  }
}
