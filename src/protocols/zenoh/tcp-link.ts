import { BatchDecoder, type OnMessage } from "./batch-decoder.js";
import { BatchSocket } from "./batch-socket.js";
import { Extension, Flag, FRAME_NUMBERS, Transport } from "./codes.js";
import { headed, join, type Parts, varint } from "./encode.js";
import { answerInitAck, BATCH_BYTES_MAX, expectAck, initSyn } from "./handshake.js";
import type { Reader } from "./reader.js";
import { ENVELOPE_BYTES_MAX, type SessionOptions } from "./session.js";
import { Watchdog } from "./watchdog.js";

/** The length, a header, a frame's number and one extension. */
const FRAMING_BYTES_MAX = 8;

interface LinkEvents {
  readonly message: OnMessage;
  probe(): void;
}

/** Zenoh's transport layer: the handshake, frames, fragments and keep-alives. */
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
        watchdog.heard();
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
    let onOpenAck: (reader: Reader) => void;
    this.opened = new Promise((resolve, reject) => {
      this.ended.addEventListener("abort", () => reject(this.ended.reason));
      onOpenAck = (reader): void => {
        expectAck(reader, Transport.open);
        this.#onBatch = (batch): void => decoder.decode(batch);
        this.#isOpen = true;
        this.#socket.readsInBursts = options.burstMs > 0;
        resolve();
      };
    });
    this.#onBatch = (reader): void => {
      const { batchBytes, marksFirstFragments, openSyn } = answerInitAck(reader);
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
  send(deps: Parts): void {
    const message = join(deps);
    const room = this.#batchBytes - FRAMING_BYTES_MAX;
    if (message.length <= room) {
      this.#socket.write([Transport.frame | Flag.reliable, ...this.#nextNumber(), message]);
      return;
    }
    for (let at = 0; at < message.length; at += room) {
      const header =
        Transport.fragment | Flag.reliable | (at + room < message.length ? Flag.more : 0);
      const first = at === 0 ? [Extension.firstFragment] : undefined;
      const piece = message.subarray(at, at + room);
      this.#socket.write([...headed(header, this.#nextNumber(), first), piece]);
    }
  }

  room(): Promise<void> {
    return this.#socket.room();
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
