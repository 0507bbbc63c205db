/**
 * One direction of one of a link's streams. Offsets count the bytes before compression, from the
 * session's start. Each piece is deflated by itself, with the bytes before it as the dictionary, so
 * a stream can go on from any offset in pieces of any size.
 */
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { Scanner } from "../../formats/msgpack/scanner.js";
import { codeOf, messageOf } from "../../support/errors.js";
import { FRAME_DEPTH_MAX } from "./splitter.js";

/** The most that a piece holds once it is inflated. */
const PIECE_PLAIN_BYTES_MAX: number = 128 * 1024;

/** Deflate cannot shrink less than this by enough to pay for the call. */
const DEFLATED_BYTES_MIN = 48;

/** After a piece that did not shrink, such as a part of a JPEG, so many are not tried. */
const SKIPPED_PIECES = 7;

/** A larger piece means a fast link, where CPU time counts for more than the last few bytes. */
const THOROUGH_BYTES_MAX: number = 16 * 1024;

const NOTHING: Buffer = Buffer.alloc(0);

/** How much unused memory a stream keeps while it is idle, and between the messages of a batch. */
const IDLE_BYTES: number = 16 * 1024;
const BUSY_BYTES: number = 1024 * 1024;

const SMALL_BYTES: number = 64 * 1024;

/** The recent part of a stream. A slice is valid until the next `append`. */
class StreamTail {
  end = 0;
  #store = NOTHING;
  /** The offset of the store's first byte. */
  #base = 0;

  /** The bytes before `keepFrom` may be dropped. */
  append(bytes: Uint8Array, keepFrom: number): void {
    if (this.end + bytes.length > this.#base + this.#store.length) {
      const kept = this.slice(keepFrom, this.end);
      // A thousand robots each have a dictionary here, and only a backlog needs to grow quickly.
      const growth = kept.length > SMALL_BYTES ? 2 : 1.25;
      const size = Math.ceil(growth * kept.length) + bytes.length + 256;
      this.#move(kept, size > this.#store.length ? Buffer.allocUnsafeSlow(size) : this.#store);
    }
    this.#store.set(bytes, this.end - this.#base);
    this.end += bytes.length;
  }

  /** Gives back the memory that a large message took. */
  shrink(keepFrom: number, spareBytes: number): void {
    if (this.#store.length <= 4 * (this.end - keepFrom) + spareBytes) return;
    const kept = this.slice(keepFrom, this.end);
    this.#move(kept, Buffer.allocUnsafeSlow(kept.length));
  }

  slice(from: number, to: number): Buffer {
    return this.#store.subarray(Math.max(from - this.#base, 0), to - this.#base);
  }

  #move(kept: Buffer, store: Buffer): void {
    store.set(kept);
    this.#store = store;
    this.#base = this.end - kept.length;
  }
}

export interface Piece {
  readonly bytes: Buffer;
  readonly isDeflated: boolean;
}

/** Keeps what it has sent until the other end confirms it. */
export class OutgoingStream {
  sent = 0;
  confirmed = 0;
  readonly #tail = new StreamTail();
  readonly #dictionaryBytes: number;
  /** How much the last deflated piece shrank. */
  #ratio = 2;
  #skips = 0;

  /** With no dictionary, nothing is compressed. */
  constructor(dictionaryBytes: number) {
    this.#dictionaryBytes = dictionaryBytes;
  }

  get unsent(): number {
    return this.#tail.end - this.sent;
  }

  get unconfirmed(): number {
    return this.#tail.end - this.confirmed;
  }

  append(bytes: Uint8Array): void {
    this.#tail.append(bytes, this.confirmed - this.#dictionaryBytes);
  }

  /** The next piece, of about that size and at most twice it. */
  take(bytes: number, mayDeflate: boolean): Piece {
    if (
      mayDeflate &&
      this.#dictionaryBytes > 0 &&
      this.unsent >= DEFLATED_BYTES_MIN &&
      this.#skips-- <= 0
    ) {
      const deflated = this.#deflate(bytes * this.#ratio, 2 * bytes);
      if (deflated) return { bytes: deflated, isDeflated: true };
    }
    const plain = this.#peek(bytes);
    this.sent += plain.length;
    return { bytes: plain, isDeflated: false };
  }

  confirm(offset: number): void {
    if (!(Number.isInteger(offset) && offset >= this.confirmed && offset <= this.sent)) {
      throw new Error(`it confirms byte ${offset} of a stream that is at ${this.sent}`);
    }
    this.confirmed = offset;
  }

  /** Called now and then, so that the batches of a backlog use the same memory. */
  shrink(): void {
    this.#tail.shrink(this.confirmed - this.#dictionaryBytes, IDLE_BYTES);
  }

  /** On a new connection: the other end has the bytes before the offset, and no others. */
  resumeAt(offset: number): void {
    this.confirm(offset);
    this.sent = offset;
  }

  #peek(bytes: number): Buffer {
    const length = Math.min(Math.ceil(bytes), this.unsent, PIECE_PLAIN_BYTES_MAX);
    return this.#tail.slice(this.sent, this.sent + length);
  }

  #deflate(plainBytes: number, deflatedMax: number): Buffer | undefined {
    const plain = this.#peek(plainBytes);
    const before = this.#tail.slice(this.sent - this.#dictionaryBytes, this.sent);
    const level = plain.length > THOROUGH_BYTES_MAX ? 1 : 6;
    const dictionary = before.length > 0 ? before : undefined;
    const deflated = deflateRawSync(plain, { dictionary, level, chunkSize: plain.length + 64 });
    this.#ratio = Math.max(1, plain.length / deflated.length);
    if (this.#ratio < 1.03) {
      this.#skips = this.unsent > plain.length ? SKIPPED_PIECES : 0;
      return undefined;
    }
    if (deflated.length > deflatedMax) return this.#deflate(plain.length / 2, deflatedMax);
    this.sent += plain.length;
    return deflated;
  }
}

/** Joins pieces, and cuts the result into MessagePack values. */
export class IncomingStream {
  readonly #tail = new StreamTail();
  readonly #scanner = new Scanner();
  readonly #dictionaryBytes: number;
  #read = 0;

  constructor(dictionaryBytes: number) {
    this.#dictionaryBytes = dictionaryBytes;
  }

  get received(): number {
    return this.#tail.end;
  }

  /** Bytes that have come and are in no message yet. */
  get pending(): number {
    return this.#tail.end - this.#read;
  }

  append({ bytes, isDeflated }: Piece): void {
    this.#tail.append(isDeflated ? this.#inflate(bytes) : bytes, this.#keepFrom());
  }

  /** The next whole message, valid until `append`. After an error, the stream cannot be read further. */
  next(bytesMax: number): Buffer | undefined {
    const unread = this.#tail.slice(this.#read, this.#tail.end);
    const limits = { bytes: bytesMax, depth: FRAME_DEPTH_MAX };
    const end = unread.length > 0 ? this.#scanner.scan(unread, 0, limits) : -1;
    if (end < 0) return undefined;
    this.#read += end;
    this.#tail.shrink(this.#keepFrom(), this.pending > 0 ? BUSY_BYTES : IDLE_BYTES);
    return unread.subarray(0, end);
  }

  #keepFrom(): number {
    return Math.min(this.#read, this.#tail.end - this.#dictionaryBytes);
  }

  #inflate(bytes: Buffer): Buffer {
    const before = this.#tail.slice(this.received - this.#dictionaryBytes, this.received);
    const dictionary = before.length > 0 ? before : undefined;
    const chunkSize = Math.min(PIECE_PLAIN_BYTES_MAX, 8 * bytes.length + 512);
    try {
      const limits = { chunkSize, maxOutputLength: PIECE_PLAIN_BYTES_MAX };
      return inflateRawSync(bytes, { dictionary, ...limits });
    } catch (error) {
      const isBomb = codeOf(error) === "ERR_BUFFER_TOO_LARGE";
      const cause = isBomb ? `inflates past ${PIECE_PLAIN_BYTES_MAX} bytes` : "is damaged";
      throw new Error(`a compressed piece ${cause}: ${messageOf(error)}`);
    }
  }
}
