/**
 * Writes JSON straight into bytes: first the numbers, then `JsonText`, the buffer for all the rest.
 *
 * A double is written with its shortest digits. `String(x)` gives the same text, but takes most of
 * the time that a sensor message's JSON needs.
 *
 * The number is scaled to 17 digits in arithmetic of twice a double's precision. Any decimal within
 * half a unit in the last place of it reads back as the same double, so the roundest such decimal
 * is the answer. Whatever is too close to call is left to `String`.
 */
import { isAscii } from "node:buffer";

/** The longest text is 25 bytes, and a word of digits may overhang. */
export const NUMBER_BYTES_MAX = 32;

const EXPONENT_MIN = -99;
const EXPONENT_MAX = 14;

/** In units of the 17th digit. The arithmetic is right to about 2e-8 of one. */
const TOO_CLOSE = 1e-6;

/** Multiplying by this splits a double into halves whose products are exact. */
const SPLITTER: number = 2 ** 27 + 1;

const ZERO = 0x30;
const FOUR_ZEROS = 0x30303030;
const MINUS = 0x2d;
const POINT = 0x2e;
const LETTER_E = 0x65;

// Three views of the same eight bytes.
const wide = new BigInt64Array([1n]);
const double = new Float64Array(wide.buffer);
const halves = new Int32Array(wide.buffer);
const LOW: number = halves.indexOf(1);

function table(length: number, entry: (index: number) => number): Float64Array {
  return Float64Array.from({ length }, (_, index) => entry(index));
}

// By decimal exponent, from `EXPONENT_MIN`. A scale is the sum of its high and its low part.
const DECADES: number = EXPONENT_MAX - EXPONENT_MIN + 1;
const scale = (decade: number): bigint => 10n ** BigInt(16 - EXPONENT_MIN - decade);
const DECADE_START = table(DECADES + 1, (decade) => Number(`1e${decade + EXPONENT_MIN}`));
const SCALE_HIGH = table(DECADES, (decade) => Number(scale(decade)));
const SCALE_LOW = table(DECADES, (decade) => Number(scale(decade) - BigInt(Number(scale(decade)))));

/** By the exponent as a double holds it: half a unit in the last place. */
const HALF_UNITS = table(1100, (exponent) => 2 ** (exponent - 1023 - 53));

/** The four ASCII digits of each number below 10,000, as a big-endian word. */
const QUADS = new Int32Array(10_000).map((_, n) => FOUR_ZEROS + spreadDigits(n));

function spreadDigits(n: number): number {
  return n === 0 ? 0 : (spreadDigits(Math.floor(n / 10)) << 8) + (n % 10);
}

/** Writes what `String(value)` gives and returns the offset after it, or returns -1. */
export function writeNumber(view: DataView, start: number, value: number): number {
  let at = start;
  if (value < 0) view.setUint8(at++, MINUS);
  const size = Math.abs(value);
  if ((size | 0) === size) return writeInteger(view, at, size | 0);
  const inRange = size >= (DECADE_START[0] as number) && size < (DECADE_START[DECADES] as number);
  return inRange ? writeShortest(view, at, size) : -1;
}

/** The same for a bigint of 64 bits, which is slow to make text of. -1 for one below 2^32. */
export function writeInt64(view: DataView, start: number, value: bigint): number {
  wide[0] = value;
  const low = halves[LOW] as number;
  const high = halves[1 - LOW] as number;
  if (high <= 0) return -1;
  // Off by one at most, which the remainder shows. That needs only the low 32 bits.
  let billions = Math.floor((high * 2 ** 32 + (low >>> 0)) / 1e9);
  let rest = (low - Math.imul(billions, 1e9)) | 0;
  const carry = rest < 0 ? -1 : rest >= 1e9 ? 1 : 0;
  billions += carry;
  rest -= carry * 1e9;
  const at = writeNumber(view, start, billions);
  if (at < 0) return -1;
  writeDigits(view, at, rest, 0);
  return at + 9;
}

function writeInteger(view: DataView, start: number, value: number): number {
  let end = start + 1;
  for (let limit = 10; value >= limit; limit *= 10) end++;
  let rest = value;
  let at = end - 1;
  for (; at - 4 >= start; at -= 4) {
    const upper = (rest / 10_000) | 0;
    view.setInt32(at - 3, QUADS[rest - 10_000 * upper] as number);
    rest = upper;
  }
  for (; at > start; at--) {
    const tens = (rest / 10) | 0;
    view.setUint8(at, ZERO + rest - 10 * tens);
    rest = tens;
  }
  view.setUint8(start, ZERO + rest);
  return end;
}

function writeShortest(view: DataView, at: number, value: number): number {
  double[0] = value;
  const highWord = halves[1 - LOW] as number;
  const isPowerOfTwo = (highWord & 0xfffff) === 0 && halves[LOW] === 0;
  // 78913 / 2^18 is log10(2), so this is the decade or the one before it.
  let decade = ((((highWord >> 20) - 1023) * 78913) >> 18) - EXPONENT_MIN;
  if (value >= (DECADE_START[decade + 1] as number)) decade++;
  const scaleHigh = SCALE_HIGH[decade] as number;
  const reach = (HALF_UNITS[highWord >> 20] as number) * scaleHigh;

  // The scaled value is `head` * 1e8 + `tail`.
  const product = value * scaleHigh;
  const residue = productError(value, scaleHigh) + value * (SCALE_LOW[decade] as number);
  let head = Math.floor(product * 1e-8);
  const tail = product - head * 1e8 + residue;

  // `reach` is below 12, so at most one multiple of 100 is within it, and no rounder one can be.
  let digits = Math.floor(tail * 0.01 + 0.5) * 100;
  let distance = Math.abs(digits - tail);
  // The next double below a power of two is nearer than the next above.
  if (isPowerOfTwo && distance > TOO_CLOSE) return -1;
  if (Math.abs(distance - reach) < TOO_CLOSE) return -1;
  if (distance > reach) {
    digits = Math.floor(tail * 0.1 + 0.5) * 10;
    distance = Math.abs(digits - tail);
    if (Math.abs(distance - reach) < TOO_CLOSE) return -1;
    if (distance > reach) {
      digits = Math.floor(tail + 0.5);
      if (Math.abs(digits - tail) > 0.5 - TOO_CLOSE) return -1;
    } else if (distance > 5 - TOO_CLOSE) return -1;
  }
  const carry = digits < 0 ? -1 : digits >= 1e8 ? 1 : 0;
  head += carry;
  return layOut(view, at, head | 0, (digits - carry * 1e8) | 0, decade + EXPONENT_MIN);
}

/** What rounding takes from `a * b`, exactly (Dekker's product). */
function productError(a: number, b: number): number {
  const aHigh = a * SPLITTER - (a * SPLITTER - a);
  const bHigh = b * SPLITTER - (b * SPLITTER - b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - a * b + aHigh * bLow + aLow * bHigh + aLow * bLow;
}

/** `head` has the first nine digits and `tail` the other eight. The first is worth 10^exponent. */
function layOut(view: DataView, at: number, head: number, tail: number, exponent: number): number {
  if (exponent < 0 && exponent >= -6) {
    view.setInt32(at, 0x302e3030); // "0.00"
    view.setInt32(at + 4, FOUR_ZEROS);
    return writeDigits(view, at + 1 - exponent, head, tail);
  }
  // The digits go one byte to the right, and those before the point then move back.
  const point = at + 1 + Math.max(exponent, 0);
  let end = writeDigits(view, at + 1, head, tail);
  for (let to = at; to < point; to++) view.setUint8(to, view.getUint8(to + 1));
  view.setUint8(point, POINT);
  if (end <= point + 1) end = point;
  if (exponent >= 0) return end;
  view.setUint8(end, LETTER_E);
  view.setUint8(end + 1, MINUS);
  return writeInteger(view, end + 2, -exponent);
}

/** Writes all 17 digits, and gives the offset after the last that is not zero. */
function writeDigits(view: DataView, at: number, head: number, tail: number): number {
  const first = (head / 100_000_000) | 0;
  const upper = (head / 10_000) | 0;
  const lower = (tail / 10_000) | 0;
  view.setUint8(at, ZERO + first);
  view.setInt32(at + 1, QUADS[upper - first * 10_000] as number);
  view.setInt32(at + 5, QUADS[head - upper * 10_000] as number);
  view.setInt32(at + 9, QUADS[lower] as number);
  view.setInt32(at + 13, QUADS[tail - lower * 10_000] as number);
  let end = at + 17;
  while (end > at + 1 && view.getInt32(end - 4) === FOUR_ZEROS) end -= 4;
  while (view.getUint8(end - 1) === ZERO) end--;
  return end;
}

const KEPT_BYTES = 256 * 1024;

const WORDWISE_BYTES_MAX = 96;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;

/** Bytes as little-endian words. The last is filled with zeros. */
export interface Piece {
  readonly words: Int32Array;
  /** The same bytes, for a piece so long that one copy is faster than a loop. */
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

/** Adds a payload's JSON to the text. After a throw, the text may end in a part of that JSON. */
export type JsonWriter = (payload: Uint8Array, out: JsonText) => void;

/** JSON under construction, as UTF-8. It becomes one flat string, which SQLite takes as it is. */
export class JsonText {
  readonly #kept: Buffer;
  bytes: Buffer;
  view: DataView;
  length = 0;
  #isAscii = true;

  /** `kept` is the memory, or its size, that is used until a text outgrows it. */
  constructor(kept: number | SharedArrayBuffer = KEPT_BYTES) {
    this.#kept = typeof kept === "number" ? Buffer.allocUnsafeSlow(kept) : Buffer.from(kept);
    this.bytes = this.#kept;
    this.view = new DataView(this.#kept.buffer);
  }

  toString(): string {
    return this.bytes.toString(this.#isAscii ? "latin1" : "utf8", 0, this.length);
  }

  /** Also frees the memory that a large message took. */
  clear(): void {
    this.length = 0;
    this.#isAscii = true;
    if (this.bytes !== this.#kept) this.#use(this.#kept);
  }

  /** Makes space for `size` more bytes and gives their offset. May replace `bytes` and `view`. */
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
