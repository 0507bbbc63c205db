import { connect, type Socket } from "node:net";
import { join, type Parts } from "./encode.js";
import { Reader } from "./reader.js";
import type { SessionOptions } from "./session.js";

const LENGTH_BYTES = 2;
/** Several of the largest batches, so that an unfinished one always leaves room to read. */
const BUFFER_BYTES: number = 256 * 1024;
/** After a read this large, more is probably waiting. */
const FULL_READ_BYTES: number = 32 * 1024;
/** Above this, resting could fill the router's short queue, and it would drop samples. */
const LIGHT_BYTES_PER_SECOND: number = 2 * 1024 * 1024;
const HEAVY_HOLD_MS = 5000;
const CLOSE_TIMEOUT_MS = 1000;

interface BatchEvents {
  /** The batch's bytes are reused afterwards. Throwing fails the socket. */
  batch(reader: Reader): void;
  fail(error: Error): void;
}

/** A TCP connection that carries batches, each after its length. */
export class BatchSocket {
  /** Off during the handshake, where a rest would only add delay. */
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
  #restTimer: unknown;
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
        options.clock.clearTimeout(this.#restTimer);
        this.#releaseWriters?.();
        events.fail(new Error("the router closed the connection"));
        resolve();
      });
    });
  }

  write(deps: Parts): void {
    if (!this.#socket.writable) return;
    const batch = join([0, 0, ...deps]);
    batch.writeUInt16LE(batch.length - LENGTH_BYTES);
    // What is written in one turn of the event loop leaves in one system call.
    if (!this.#socket.writableCorked) {
      this.#socket.cork();
      process.nextTick(() => this.#socket.uncork());
    }
    this.#socket.write(batch);
  }

  /** Resolves when more may be written, or never will be. */
  async room(): Promise<void> {
    if (!this.#socket.writableNeedDrain) return;
    this.#drained ??= new Promise<void>((resolve) => {
      this.#releaseWriters = resolve;
    });
    await this.#drained;
    this.#drained = undefined;
  }

  /** Lets what was written leave, unless the router has stopped taking it. */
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
    this.#restTimer = clock.setTimeout(() => this.#socket.resume(), burstMs);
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
