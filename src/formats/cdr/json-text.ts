import { isAscii } from "node:buffer";
import { NUMBER_BYTES_MAX, writeInt64, writeNumber } from "./number-text.js";

const KEPT_BYTES = 256 * 1024;

const WORDWISE_BYTES_MAX = 96;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;

/** Bytes as little-endian words. The last is filled with zeros. */
export interface Piece {
  readonly words: Int32Array;
  /** The same, for a piece so long that one call copies it sooner. */
  readonly long: Uint8Array | undefined;
  readonly size: number;
  readonly isAscii: boolean;
}

export function pieceOf(content: string | Uint8Array): Piece {
  const bytes = Buffer.from(content);
  const padded = Buffer.concat([bytes], bytes.length + 3);
  const length = Math.ceil(bytes.length / 4);
  const words = Int32Array.from({ length }, (_, index) => padded.readInt32LE(4 * index));
  const long = bytes.length > WORDWISE_BYTES_MAX ? Uint8Array.from(bytes) : undefined;
  return { words, long, size: bytes.length, isAscii: isAscii(bytes) };
}

/** Adds a payload's JSON to the text. After it has thrown, the text ends in a part of that. */
export type JsonWriter = (payload: Uint8Array, out: JsonText) => void;

/** JSON under construction, as UTF-8. It becomes one flat string, which SQLite takes as it is. */
export class JsonText {
  readonly #kept: Buffer;
  bytes: Buffer;
  view: DataView;
  length = 0;
  #isAscii = true;

  /** It uses this memory, or this much, until a text outgrows it. */
  constructor(kept: number | SharedArrayBuffer = KEPT_BYTES) {
    this.#kept = typeof kept === "number" ? Buffer.allocUnsafeSlow(kept) : Buffer.from(kept);
    this.bytes = this.#kept;
    this.view = new DataView(this.#kept.buffer);
  }

  toString(): string {
    return this.bytes.toString(this.#isAscii ? "latin1" : "utf8", 0, this.length);
  }

  /** Also lets go of the memory that a large message took. */
  clear(): void {
    this.length = 0;
    this.#isAscii = true;
    if (this.bytes !== this.#kept) this.#use(this.#kept);
  }

  /** Makes room for `size` more bytes and gives their offset. May replace `bytes` and `view`. */
  reserve(size: number): number {
    if (this.length + size > this.bytes.length) this.#grow(size);
    return this.length;
  }

  ascii(text: string): void {
    const start = this.reserve(text.length);
    for (let at = 0; at < text.length; at++) this.bytes[start + at] = text.charCodeAt(at);
    this.length = start + text.length;
  }

  number(value: number): void {
    const start = this.reserve(NUMBER_BYTES_MAX);
    const end = writeNumber(this.view, start, value);
    if (end >= 0) this.length = end;
    else this.ascii(Number.isFinite(value) ? `${value}` : `"${value}"`);
  }

  /** The value must fit 64 bits. */
  int64(value: bigint): void {
    const start = this.reserve(NUMBER_BYTES_MAX);
    const end = writeInt64(this.view, start, value);
    if (end >= 0) this.length = end;
    else this.ascii(String(value));
  }

  string(text: string): void {
    this.json(JSON.stringify(text));
  }

  /** Text that is JSON already. */
  json(json: string): void {
    const size = Buffer.byteLength(json);
    const start = this.reserve(size);
    this.length += this.bytes.write(json, start);
    this.#isAscii &&= size === json.length;
  }

  /** Fixed text, four bytes at a time. */
  piece({ words, long, size, isAscii }: Piece): void {
    const start = this.reserve(size + 3);
    const { view } = this;
    if (long) this.bytes.set(long, start);
    else {
      for (let index = 0; index < words.length; index++) {
        view.setInt32(start + 4 * index, words[index] as number, true);
      }
    }
    this.length = start + size;
    if (!isAscii) this.#isAscii = false;
  }

  /** A string from its bytes. Printable ASCII is copied without being decoded. */
  utf8(source: Buffer, start: number, end: number): void {
    let to = this.reserve(end - start + 2);
    const { bytes } = this;
    bytes[to++] = QUOTE;
    for (let at = start; at < end; at++) {
      const byte = source[at] as number;
      if (byte < 0x20 || byte > 0x7f || byte === QUOTE || byte === BACKSLASH) {
        this.string(source.toString("utf8", start, end));
        return;
      }
      bytes[to++] = byte;
    }
    bytes[to++] = QUOTE;
    this.length = to;
  }

  base64(source: Buffer, start: number, end: number): void {
    const text = source.toString("base64", start, end);
    this.ascii('"');
    const to = this.reserve(text.length);
    this.length += this.bytes.write(text, to, "latin1");
    this.ascii('"');
  }

  #grow(size: number): void {
    const larger = Buffer.allocUnsafeSlow(2 * this.length + size + KEPT_BYTES);
    this.bytes.copy(larger, 0, 0, this.length);
    this.#use(larger);
  }

  #use(bytes: Buffer): void {
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
  }
}

const scratch: JsonText = new JsonText();

export function jsonStringOf(write: JsonWriter, payload: Uint8Array): string {
  try {
    write(payload, scratch);
    return scratch.toString();
  } finally {
    scratch.clear();
  }
}
