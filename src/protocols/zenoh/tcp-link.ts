/** Zenoh's transport layer over TCP: the handshake, the socket of batches, and frames. */
import { createHmac } from "node:crypto";
import { connect, type Socket } from "node:net";
import { Extension, Flag, FRAME_NUMBERS, ID_MASK, PROTOCOL_VERSION, Transport } from "./codes.js";
import { BatchDecoder, closedByRouter, malformed, type OnMessage, Reader } from "./decode.js";
import { blob, headed, join, type Parts, varint } from "./encode.js";
import { ENVELOPE_BYTES_MAX, idBytes, type SessionOptions, Watchdog } from "./session.js";

/** How long the router keeps our tokens after our last message. This outlasts a slow disk. */
const LEASE_SECONDS = 30;
const CLIENT_WITH_16_BYTE_ID = 0xf2;
const COUNTERS_OF_32_BITS = 0x0a;
const BATCH_BYTES_MIN = 256;

/** Includes the two bytes of the batch's length. */
const BATCH_BYTES_MAX = 0xffff;

function initSyn(sessionId: string): Parts {
  const sizes = [COUNTERS_OF_32_BITS, BATCH_BYTES_MAX & 0xff, BATCH_BYTES_MAX >> 8];
  return headed(
    Transport.init | Flag.sizes,
    [PROTOCOL_VERSION, CLIENT_WITH_16_BYTE_ID, idBytes(sessionId), ...sizes],
    // Without this, a router sends no more samples once its queue for us has overflowed.
    [Extension.offerQos],
    // Without this, a router that wants a login closes the session and does not say why.
    [Extension.auth, 1, Extension.offerLogin],
    // Makes the router mark the first fragment of a message, and a message that it gives up.
    [Extension.patchLevel, 1],
  );
}

function expectAck(reader: Reader, kind: number): number {
  const header = reader.byte();
  if ((header & ID_MASK) === Transport.close) throw closedByRouter(reader);
  if ((header & ID_MASK) === kind && header & Flag.acknowledges) return header;
  throw new Error("the answer is not the handshake of Zenoh 1.x");
}

interface LinkSettings {
  readonly batchBytes: number;
  /** False for routers before Zenoh 1.1. */
  readonly marksFirstFragments: boolean;
  /** Our answer to the router. The first frame after the answer has the number 0. */
  readonly openSyn: Parts;
  readonly logsIn: boolean;
}

/** A router's refusal of us, as opposed to its absence. */
export class LoginError extends Error {}

const LOGIN_SETTING = `ZENOH_CONFIG_OVERRIDE='transport/auth/usrpwd/user="USER";transport/auth/usrpwd/password="PASSWORD"'`;

/** The login is taken from where rmw_zenoh's nodes have it. The password itself is never sent. */
function loginFor(nonce: Reader): Parts {
  const [user, password] = ["user", "password"].map((key) => {
    const setting = new RegExp(
      `(?:^|;)\\s*transport/auth/usrpwd/${key}\\s*=\\s*(["'])(.*?)\\1\\s*(?:;|$)`,
    );
    return setting.exec(process.env.ZENOH_CONFIG_OVERRIDE ?? "")?.[2];
  });
  if (user === undefined || password === undefined)
    throw new LoginError(`it asks for a login; set ${LOGIN_SETTING}`);
  const key = Buffer.alloc(8);
  key.writeBigUInt64LE(nonce.bigNumber());
  const proof = createHmac("sha3-256", key).update(password).digest();
  const login = [Extension.login, ...blob(join([...blob(Buffer.from(user)), ...blob(proof)]))];
  return [Extension.auth, ...blob(join(login))];
}

export function answerInitAck(reader: Reader): LinkSettings {
  const header = expectAck(reader, Transport.init);
  const version = reader.byte();
  if (version !== PROTOCOL_VERSION) {
    throw new Error(
      `it speaks protocol version ${version}, not the ${PROTOCOL_VERSION} of Zenoh 1.x`,
    );
  }
  reader.skip((reader.byte() >> 4) + 1);
  const batchBytes = header & Flag.sizes ? reader.bytes(3).readUInt16LE(1) : BATCH_BYTES_MAX;
  if (batchBytes < BATCH_BYTES_MIN) throw malformed(`a batch size of ${batchBytes} bytes`);
  const cookie = blob(reader.blob());
  reader.extensions(header);
  const authBytes = reader.extension(Extension.auth)?.blob();
  const auth = authBytes?.length ? new Reader(authBytes) : undefined;
  auth?.extensions(Flag.extensions);
  const nonce = auth?.extension(Extension.loginNonce);
  const body = [...varint(LEASE_SECONDS), 0, ...cookie];
  const openSyn = headed(Transport.open | Flag.leaseInSeconds, body, nonce && loginFor(nonce));
  const patchLevel = reader.extension(Extension.patchLevel)?.number() ?? 0;
  return { batchBytes, marksFirstFragments: patchLevel > 0, openSyn, logsIn: nonce !== undefined };
}

const LENGTH_BYTES = 2;
/** Several of the largest batches, so that an unfinished batch always leaves space to read. */
const BUFFER_BYTES: number = 256 * 1024;
/** After a read this large, more is probably waiting. */
const FULL_READ_BYTES: number = 32 * 1024;
/** Above this rate, a pause could fill the router's short queue, which then drops samples. */
const LIGHT_BYTES_PER_SECOND: number = 2 * 1024 * 1024;
const HEAVY_HOLD_MS = 5000;
const CLOSE_TIMEOUT_MS = 1000;

interface BatchEvents {
  /** The batch's bytes are reused afterwards. Throwing fails the socket. */
  batch(reader: Reader): void;
  fail(error: Error): void;
}

/** A TCP connection that carries batches, each after its length. */
class BatchSocket {
  /** Off during the handshake, where a pause would only add delay. */
  readsInBursts = false;
  readonly #socket: Socket;
  readonly #options: SessionOptions;
  readonly #events: BatchEvents;
  readonly #buffer: Buffer = Buffer.allocUnsafe(BUFFER_BYTES);
  readonly #closed: Promise<void>;
  #filled = 0;
  #secondStartMs = 0;
  #secondBytes = 0;
  #heavyUntilMs = 0;
  #pauseTimer: unknown;
  #drained: Promise<void> | undefined;
  #releaseWriters: (() => void) | undefined;

  constructor(address: string, options: SessionOptions, events: BatchEvents) {
    this.#options = options;
    this.#events = events;
    const colon = address.lastIndexOf(":");
    this.#socket = connect({
      host: address.slice(0, colon).replace(/^\[|\]$/g, ""),
      port: Number(address.slice(colon + 1)),
      noDelay: true,
      onread: {
        buffer: () => this.#buffer.subarray(this.#filled),
        callback: (length) => this.#received(length),
      },
    });
    this.#socket.on("error", (error) => events.fail(error));
    this.#socket.on("drain", () => this.#releaseWriters?.());
    this.#closed = new Promise((resolve) => {
      this.#socket.on("close", () => {
        options.clock.clearTimeout(this.#pauseTimer);
        this.#releaseWriters?.();
        events.fail(new Error("the router closed the connection"));
        resolve();
      });
    });
  }

  write(parts: Parts): void {
    if (!this.#socket.writable) return;
    const batch = join([0, 0, ...parts]);
    batch.writeUInt16LE(batch.length - LENGTH_BYTES);
    // What is written in one turn of the event loop leaves in one system call.
    if (!this.#socket.writableCorked) {
      this.#socket.cork();
      process.nextTick(() => this.#socket.uncork());
    }
    this.#socket.write(batch);
  }

  /** Resolves when more may be written, or when the socket is closed. */
  async writable(): Promise<void> {
    if (!this.#socket.writableNeedDrain) return;
    this.#drained ??= new Promise<void>((resolve) => {
      this.#releaseWriters = resolve;
    });
    await this.#drained;
    this.#drained = undefined;
  }

  /** Sends the buffered bytes and closes, unless the router has stopped reading. */
  async end(): Promise<void> {
    const timer = this.#options.clock.setTimeout(() => this.destroy(), CLOSE_TIMEOUT_MS);
    this.#socket.end();
    await this.#closed;
    this.#options.clock.clearTimeout(timer);
  }

  destroy(): void {
    this.#socket.destroy();
  }

  /** Returning false pauses the socket. */
  #received(length: number): boolean {
    const end = this.#filled + length;
    let start = 0;
    try {
      while (end - start >= LENGTH_BYTES) {
        const next = start + LENGTH_BYTES + this.#buffer.readUInt16LE(start);
        if (next > end) break;
        this.#events.batch(new Reader(this.#buffer, start + LENGTH_BYTES, next));
        start = next;
      }
    } catch (error) {
      this.#events.fail(error as Error);
      return false;
    }
    this.#buffer.copyWithin(0, start, end);
    this.#filled = end - start;
    if (!this.readsInBursts || this.#isBusy(length)) return true;
    const { clock, burstMs } = this.#options;
    this.#pauseTimer = clock.setTimeout(() => this.#socket.resume(), burstMs);
    return false;
  }

  #isBusy(length: number): boolean {
    const nowMs = this.#options.clock.monotonicMs();
    if (nowMs - this.#secondStartMs >= 1000) {
      this.#secondStartMs = nowMs;
      this.#secondBytes = 0;
    }
    this.#secondBytes += length;
    if (this.#secondBytes > LIGHT_BYTES_PER_SECOND) this.#heavyUntilMs = nowMs + HEAVY_HOLD_MS;
    return nowMs < this.#heavyUntilMs || length >= FULL_READ_BYTES || this.#filled > 0;
  }
}

/** The length, a header, a frame's number and one extension. */
const FRAMING_BYTES_MAX = 8;

interface LinkEvents {
  readonly message: OnMessage;
  probe(): void;
}

/** Runs the handshake, and then sends and receives frames, fragments and keep-alives. */
export class TcpLink {
  /** Settles when the handshake is done, or has failed. */
  readonly opened: Promise<void>;
  readonly #ending = new AbortController();
  readonly #socket: BatchSocket;
  #onBatch: (reader: Reader) => void;
  #isOpen = false;
  #batchBytes: number = BATCH_BYTES_MAX;
  #frameNumber = 0;

  constructor(address: string, sessionId: string, options: SessionOptions, events: LinkEvents) {
    const fail = (error: Error): void => this.fail(error);
    this.#socket = new BatchSocket(address, options, {
      fail,
      batch: (reader): void => {
        if (this.ended.aborted) return;
        watchdog.reset();
        this.#onBatch(reader);
      },
    });
    const watchdog = new Watchdog(options, this.ended, {
      fail,
      tick: (): void => {
        if (this.#isOpen) this.#socket.write([Transport.keepAlive]);
      },
      probe: (): void => {
        if (this.#isOpen) events.probe();
      },
    });
    const decoder = new BatchDecoder(events.message, options.messageBytesMax + ENVELOPE_BYTES_MAX);
    let isLoggingIn = false;
    let onOpenAck: (reader: Reader) => void;
    this.opened = new Promise((resolve, reject) => {
      this.ended.addEventListener("abort", () => reject(this.ended.reason));
      onOpenAck = (reader): void => {
        const isClose = (reader.peek() & ID_MASK) === Transport.close;
        if (isLoggingIn && isClose)
          throw new LoginError("it refused the login in ZENOH_CONFIG_OVERRIDE");
        expectAck(reader, Transport.open);
        this.#onBatch = (batch): void => decoder.decode(batch);
        this.#isOpen = true;
        this.#socket.readsInBursts = options.burstMs > 0;
        resolve();
      };
    });
    this.#onBatch = (reader): void => {
      const { batchBytes, marksFirstFragments, openSyn, logsIn } = answerInitAck(reader);
      isLoggingIn = logsIn;
      decoder.marksFirstFragments = marksFirstFragments;
      this.#batchBytes = batchBytes;
      this.#onBatch = onOpenAck;
      this.#socket.write(openSyn);
    };
    this.#socket.write(initSyn(sessionId));
  }

  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  /** Everything goes on one reliable channel, so the router handles it in order. */
  send(parts: Parts): void {
    const message = join(parts);
    const bytesMax = this.#batchBytes - FRAMING_BYTES_MAX;
    if (message.length <= bytesMax) {
      this.#socket.write([Transport.frame | Flag.reliable, ...this.#nextNumber(), message]);
      return;
    }
    for (let at = 0; at < message.length; at += bytesMax) {
      const header =
        Transport.fragment | Flag.reliable | (at + bytesMax < message.length ? Flag.more : 0);
      const first = at === 0 ? [Extension.firstFragment] : undefined;
      const piece = message.subarray(at, at + bytesMax);
      this.#socket.write([...headed(header, this.#nextNumber(), first), piece]);
    }
  }

  writable(): Promise<void> {
    return this.#socket.writable();
  }

  fail(error: unknown): void {
    this.#ending.abort(error);
    this.#socket.destroy();
  }

  close(): Promise<void> {
    this.#socket.write([Transport.close | Flag.wholeSession, 0]);
    this.#ending.abort(new Error("the session was closed"));
    return this.#socket.end();
  }

  #nextNumber(): Parts {
    const number = this.#frameNumber;
    this.#frameNumber = (number + 1) % FRAME_NUMBERS;
    return varint(number);
  }
}
