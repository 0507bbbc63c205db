import { NESTING_MAX } from "../../record/record.js";
import { stringifyJson } from "../json/json.js";
import { JsonText, jsonStringOf } from "../json/text.js";
import { CONTAINER_BYTES, DECODED_BYTES_MAX, VALUE_BYTES } from "../payload-value.js";
import {
  NO_VALUE,
  type PayloadTemplate,
  PayloadTemplates,
  SEGMENT_HEAD_WORDS,
  startsWith,
} from "./payload-template.js";
import { unpackValue } from "./unpack.js";

/** What a step returns in place of the next offset when the payload has to be decoded into objects. */
const FALL_BACK = -1;

/** Up to this many, a map's keys are compared with each other. A larger map keeps a set. */
const KEYS_COMPARED_MAX = 32;

const [COMMA, COLON, OPEN_ARRAY, CLOSE_ARRAY, OPEN_MAP, CLOSE_MAP] = [44, 58, 91, 93, 123, 125];

/** By tag: how many bytes after it hold a number or a length. 0 for an extension. */
const WIDTHS = new Uint8Array(256);
WIDTHS.set([1, 2, 4, 0, 0, 0, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8], 0xc4);
WIDTHS.set([1, 2, 4, 2, 4, 2, 4], 0xd9);

/** A larger buffer is not kept after its payload is written. */
const KEPT_BYTES_MAX: number = 2 * 1024 * 1024;

const NOTHING: Buffer = Buffer.alloc(0);

const QUOTE = 0x22;
const FLOAT64 = 0xcb;

/** By byte: whether it stands for itself in a JSON string. */
const IS_PLAIN = new Uint8Array(256).fill(1, 0x20, 0x80).with(QUOTE, 0).with(0x5c, 0);

function isDigit(byte: number = 0): boolean {
  return byte >= 0x30 && byte <= 0x39;
}

/** One step of FNV-1a. A collision only makes the payload fall back to `unpackValue`. */
function mix(hash: number, byte: number): number {
  return Math.imul(hash ^ byte, 0x01000193);
}

/**
 * Turns MessagePack into JSON text without making objects. A payload falls back to `unpackValue`
 * if it is damaged, or if an object would change it: by a repeated key, or a key that is a number.
 */
class Transcoder {
  readonly #templates = new PayloadTemplates();
  #text = new JsonText(0);
  readonly #keyHashes = new Int32Array(NESTING_MAX * KEYS_COMPARED_MAX);
  /** The whole buffer that holds the payload, since the next payload is mostly in it too. */
  #memory: ArrayBufferLike = NOTHING.buffer;
  #bytes = NOTHING;
  #view: DataView = new DataView(NOTHING.buffer);
  #end = 0;
  #decodedBytes = 0;
  #keyHash = 0;

  /** False, with nothing written, when the payload has to fall back. */
  write(payload: Uint8Array, text: JsonText): boolean {
    const { buffer, byteOffset } = payload;
    if (buffer !== this.#memory) this.#use(Buffer.from(buffer));
    const end = byteOffset + payload.length;
    const written = text.length;
    this.#text = text;
    this.#end = end;
    this.#decodedBytes = 0;
    const template = this.#templates.candidateFor(this.#view, byteOffset, end);
    let isWritten = template !== undefined && this.#withTemplate(template, byteOffset) === end;
    if (!isWritten) {
      text.length = written;
      isWritten = this.#value(byteOffset, 0) === end;
      if (isWritten) this.#templates.recordMiss(this.#bytes, byteOffset, end);
      else text.length = written;
    }
    if (this.#bytes.length > KEPT_BYTES_MAX) this.#use(NOTHING);
    return isWritten;
  }

  #withTemplate({ segments }: PayloadTemplate, start: number): number {
    const text = this.#text;
    const source = this.#view;
    const end = this.#end;
    const last = Math.min(end, this.#bytes.length - 3);
    let at = start;
    for (let segment = 0; ; ) {
      const packedSize = segments[segment] as number;
      const jsonSize = segments[segment + 1] as number;
      const depth = segments[segment + 2] as number;
      segment += SEGMENT_HEAD_WORDS;
      if (packedSize > 0 && at + packedSize > last) return FALL_BACK;
      if (!startsWith(source, at, segments, segment, packedSize)) return FALL_BACK;
      at += packedSize;
      segment += (packedSize + 3) >> 2;
      const to = text.reserve(jsonSize + 3);
      const { view } = text;
      for (let done = 0; done < jsonSize; done += 4) {
        view.setInt32(to + done, segments[segment++] as number, true);
      }
      text.length = to + jsonSize;
      if (depth === NO_VALUE) return at;
      if (at + 9 <= end && source.getUint8(at) === FLOAT64) {
        text.number(source.getFloat64(at + 1));
        at += 9;
      } else at = this.#value(at, depth);
      if (at === FALL_BACK) return FALL_BACK;
    }
  }

  #use(bytes: Buffer): void {
    this.#bytes = bytes;
    this.#memory = bytes.buffer;
    this.#view = new DataView(this.#memory);
  }

  #value(start: number, depth: number): number {
    if (start >= this.#end) return FALL_BACK;
    const tag = this.#bytes[start] as number;
    const at = start + 1;
    if (tag === FLOAT64 && at + 8 <= this.#end)
      return this.#number(this.#view.getFloat64(at), at + 8);
    if (tag < 0x80) return this.#number(tag, at);
    if (tag < 0x90) return this.#map(at, tag & 0x0f, depth);
    if (tag < 0xa0) return this.#array(at, tag & 0x0f, depth);
    if (tag < 0xc0) return this.#string(at, tag & 0x1f);
    if (tag >= 0xe0) return this.#number(tag - 0x100, at);
    if (tag === 0xc1) return FALL_BACK;
    if (tag > 0xc3) return this.#wide(tag, at, depth);
    this.#text.ascii(tag === 0xc0 ? "null" : tag === 0xc2 ? "false" : "true");
    return at;
  }

  /** For the tags that a number or a length follows. */
  #wide(tag: number, at: number, depth: number): number {
    const width = WIDTHS[tag] as number;
    const next = at + width;
    const view = this.#view;
    if (width === 0 || next > this.#end) return FALL_BACK;
    if (tag === 0xca) return this.#number(view.getFloat32(at), next);
    if (width === 8) {
      this.#text.ascii(`${tag === 0xcf ? view.getBigUint64(at) : view.getBigInt64(at)}`);
      return next;
    }
    const size =
      width === 1 ? view.getUint8(at) : width === 2 ? view.getUint16(at) : view.getUint32(at);
    if (tag <= 0xc6) return this.#binary(next, size);
    if (tag <= 0xce) return this.#number(size, next);
    if (tag <= 0xd2) return this.#number((size << (32 - 8 * width)) >> (32 - 8 * width), next);
    if (tag <= 0xdb) return this.#string(next, size);
    return tag <= 0xdd ? this.#array(next, size, depth) : this.#map(next, size, depth);
  }

  #number(value: number, next: number): number {
    this.#text.number(value);
    return next;
  }

  #string(at: number, size: number): number {
    if (at + size > this.#end) return FALL_BACK;
    this.#text.utf8(this.#bytes, at, at + size);
    return at + size;
  }

  #binary(at: number, size: number): number {
    if (at + size > this.#end || !this.#fitsLimit(0)) return FALL_BACK;
    this.#text.base64(this.#bytes, at, at + size);
    return at + size;
  }

  #array(start: number, count: number, depth: number): number {
    if (depth >= NESTING_MAX || !this.#fitsLimit(count)) return FALL_BACK;
    let at = start;
    this.#put(OPEN_ARRAY);
    for (let index = 0; index < count; index++) {
      if (index > 0) this.#put(COMMA);
      at = this.#value(at, depth + 1);
      if (at === FALL_BACK) return FALL_BACK;
    }
    this.#put(CLOSE_ARRAY);
    return at;
  }

  #map(start: number, count: number, depth: number): number {
    if (depth >= NESTING_MAX || !this.#fitsLimit(2 * count)) return FALL_BACK;
    const seen = count > KEYS_COMPARED_MAX ? new Set<number>() : undefined;
    const hashes = this.#keyHashes;
    const first = depth * KEYS_COMPARED_MAX;
    let at = start;
    if (count === 0) this.#put(OPEN_MAP);
    for (let index = 0; index < count; index++) {
      at = this.#key(at, index === 0 ? OPEN_MAP : COMMA);
      if (at === FALL_BACK) return FALL_BACK;
      const hash = this.#keyHash;
      if (!seen) {
        for (let other = first; other < first + index; other++) {
          if (hashes[other] === hash) return FALL_BACK;
        }
        hashes[first + index] = hash;
      } else if (seen.add(hash).size === index) return FALL_BACK;
      at = this.#value(at, depth + 1);
      if (at === FALL_BACK) return FALL_BACK;
    }
    this.#put(CLOSE_MAP);
    return at;
  }

  /** Writes the key between `before` and a colon. A short ASCII key takes one pass. */
  #key(start: number, before: number): number {
    const source = this.#bytes;
    const tag = source[start] as number;
    const end = start + 1 + (tag & 0x1f);
    if ((tag & 0xe0) !== 0xa0 || end > this.#end || isDigit(source[start + 1])) {
      return this.#anyKey(start, before);
    }
    const text = this.#text;
    let to = text.reserve(36);
    const { bytes } = text;
    let hash = 0;
    bytes[to++] = before;
    bytes[to++] = QUOTE;
    for (let at = start + 1; at < end; at++) {
      const byte = source[at] as number;
      if (IS_PLAIN[byte] === 0) return this.#anyKey(start, before);
      bytes[to++] = byte;
      hash = mix(hash, byte);
    }
    bytes[to++] = QUOTE;
    bytes[to++] = COLON;
    text.length = to;
    this.#keyHash = hash;
    return end;
  }

  /** The hash is of the text, in which invalid UTF-8 has been replaced already. */
  #anyKey(start: number, before: number): number {
    const tag = this.#bytes[start] as number;
    if ((tag & 0xe0) !== 0xa0 && !(tag >= 0xd9 && tag <= 0xdb)) return FALL_BACK;
    const text = this.#text;
    this.#put(before);
    const first = text.length + 1;
    const next = this.#value(start, 0);
    this.#keyHash = text.bytes.subarray(first, text.length - 1).reduce(mix, 0);
    this.#put(COLON);
    return isDigit(text.bytes[first]) ? FALL_BACK : next;
  }

  #put(byte: number): void {
    const text = this.#text;
    const at = text.reserve(1);
    text.bytes[at] = byte;
    text.length = at + 1;
  }

  /** Counts a container as `unpackValue` does, so that both refuse the same payloads. */
  #fitsLimit(values: number): boolean {
    this.#decodedBytes += CONTAINER_BYTES + values * VALUE_BYTES;
    return this.#decodedBytes <= DECODED_BYTES_MAX;
  }
}

const transcoder = new Transcoder();

/** What `stringifyJson(unpackValue(bytes))` gives or throws, several times faster. */
export function writeMsgpackJson(bytes: Uint8Array, out: JsonText): void {
  if (!transcoder.write(bytes, out)) out.json(stringifyJson(unpackValue(bytes)));
}

export function msgpackToJson(bytes: Uint8Array): string {
  return jsonStringOf(writeMsgpackJson, bytes);
}
