import { NESTING_MAX, RECORD_BYTES_MAX } from "../../record/record.js";
import {
  badValue,
  CONTAINER_BYTES,
  checkNesting,
  DECODED_BYTES_MAX,
  plainOf,
  TOO_LARGE_DECODED,
  VALUE_BYTES,
  ValueFault,
} from "../payload-value.js";

/** Lent to one packer at a time: a `toJSON` may itself pack a value. */
let spare: Buffer | undefined;

/** The spare grows with what is packed, as far as a frame of Records needs. */
const SPARE_BYTES_MAX: number = 512 * 1024;

/** Buffer's own method for a bigint makes several others on the way. */
const WORD = new DataView(new ArrayBuffer(8));
const [INT64_MIN, UINT64_MAX] = [-(2n ** 63n), 2n ** 64n - 1n];

/**
 * A value as MessagePack, in bytes of its own. Whatever it accepts, `unpackValue` reads.
 * Throws `BadRecordError`, which names the place at fault.
 */
export function packValue(value: unknown): Uint8Array {
  try {
    return packWith((packer) => packer.value(value));
  } catch (error) {
    throw badValue("cannot store the value", error);
  }
}

/** What `write` packs, in bytes of its own. */
export function packWith(write: (packer: Packer) => void): Buffer {
  const lent = spare ?? Buffer.allocUnsafeSlow(16 * 1024);
  const packer = new Packer(lent);
  spare = undefined;
  try {
    write(packer);
    return packer.copy();
  } finally {
    spare = packer.memory.length <= SPARE_BYTES_MAX ? packer.memory : lent;
  }
}

/** As `packValue`, for parsed JSON: an integer past 64 bits keeps its digits as text. */
export function packParsed(value: unknown): Uint8Array {
  try {
    return packValue(value);
  } catch {
    return packValue(withLongIntegersAsText(value));
  }
}

function fits64Bits(value: bigint): boolean {
  return value >= INT64_MIN && value <= UINT64_MAX;
}

function withLongIntegersAsText(value: unknown): unknown {
  if (typeof value === "bigint") return fits64Bits(value) ? value : String(value);
  if (Array.isArray(value)) return value.map(withLongIntegersAsText);
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return value;
  const entries = Object.entries(value);
  return Object.fromEntries(entries.map(([key, item]) => [key, withLongIntegersAsText(item)]));
}

/** Writes values one after another. */
export class Packer {
  #bytes: Buffer;
  #length = 0;
  #decodedBytes = 0;
  readonly #ancestors: unknown[] = [];

  constructor(bytes: Buffer = Buffer.allocUnsafe(1024)) {
    this.#bytes = bytes;
  }

  get length(): number {
    return this.#length;
  }

  /** What it writes into at present. */
  get memory(): Buffer {
    return this.#bytes;
  }

  /** Starts an array, whose items are the next `count` values. */
  arrayOf(count: number): void {
    if (count < 16) this.#head(0x90 | count, 0);
    else this.#sized(0xdc, count);
  }

  /** Adds what is MessagePack already. */
  raw(bytes: Uint8Array): void {
    const at = this.#reserve(bytes.length);
    this.#bytes.set(bytes, at);
  }

  copy(): Buffer {
    return Buffer.from(this.#bytes.subarray(0, this.#length));
  }

  value(original: unknown): void {
    const value = plainOf(original);
    if (typeof value === "number") this.#number(value);
    else if (typeof value === "string") this.#string(value);
    else if (typeof value === "bigint") this.#bigint(value);
    else if (typeof value === "boolean") this.#head(value ? 0xc3 : 0xc2, 0);
    else if (value === null) this.#head(0xc0, 0);
    else if (value instanceof Uint8Array) this.#binary(value);
    else {
      checkNesting(original, this.#ancestors, NESTING_MAX);
      this.#ancestors.push(original);
      if (Array.isArray(value)) this.#array(value);
      else this.#map(value);
      this.#ancestors.pop();
    }
  }

  #array(items: readonly unknown[]): void {
    const count = items.length;
    this.#spend(count);
    this.arrayOf(count);
    let index = 0;
    try {
      for (; index < count; index++) this.value(items[index]);
    } catch (error) {
      throw ValueFault.within(index, error);
    }
  }

  #map(object: Record<string, unknown>): void {
    const entries = Object.entries(object).filter((entry) => entry[1] !== undefined);
    this.#spend(2 * entries.length);
    if (entries.length < 16) this.#head(0x80 | entries.length, 0);
    else this.#sized(0xde, entries.length);
    for (const [key, item] of entries) {
      try {
        this.value(key);
        this.value(item);
      } catch (error) {
        throw ValueFault.within(key, error);
      }
    }
  }

  #number(value: number): void {
    if (!Number.isSafeInteger(value) || Object.is(value, -0)) {
      const at = this.#head(0xcb, 8);
      this.#bytes.writeDoubleBE(value, at);
    } else if (value >= 2 ** 32 || value < -(2 ** 31)) this.#bigint(BigInt(value));
    else if (value >= -32 && value < 128) this.#head(value & 0xff, 0);
    else if (value > 0) this.#unsigned(0xcc, value);
    else {
      const scale = value >= -128 ? 0 : value >= -32768 ? 1 : 2;
      const at = this.#head(0xd0 + scale, 1 << scale);
      this.#bytes.writeIntBE(value, at, 1 << scale);
    }
  }

  #bigint(value: bigint): void {
    if (!fits64Bits(value)) throw new ValueFault("an integer must fit in 64 bits");
    const at = this.#head(value < 0n ? 0xd3 : 0xcf, 8);
    WORD.setBigUint64(0, value);
    for (let index = 0; index < 8; index++) this.#bytes[at + index] = WORD.getUint8(index);
  }

  #string(text: string): void {
    const size = Buffer.byteLength(text);
    if (size < 32) this.#head(0xa0 | size, 0);
    else this.#unsigned(0xd9, size);
    const at = this.#reserve(size);
    this.#bytes.write(text, at);
  }

  #binary(bytes: Uint8Array): void {
    this.#spend(0);
    this.#unsigned(0xc4, bytes.length);
    this.raw(bytes);
  }

  /** Counts a container as `unpackValue` will. */
  #spend(values: number): void {
    this.#decodedBytes += CONTAINER_BYTES + values * VALUE_BYTES;
    if (this.#decodedBytes > DECODED_BYTES_MAX) throw new ValueFault(TOO_LARGE_DECODED);
  }

  /** For the families whose 8, 16 and 32-bit forms have consecutive tags. */
  #unsigned(tag8: number, value: number): void {
    if (value > 0xff) this.#sized(tag8 + 1, value);
    else {
      const at = this.#head(tag8, 1);
      this.#bytes[at] = value;
    }
  }

  #sized(tag16: number, value: number): void {
    const size = value > 0xffff ? 4 : 2;
    const at = this.#head(size === 2 ? tag16 : tag16 + 1, size);
    this.#bytes.writeUIntBE(value, at, size);
  }

  /** Writes a tag, and gives the offset of the `size` bytes after it. */
  #head(tag: number, size: number): number {
    const at = this.#reserve(1 + size);
    this.#bytes[at] = tag;
    return at + 1;
  }

  /** May replace `#bytes`, so it is called before that is read. */
  #reserve(size: number): number {
    const at = this.#length;
    this.#length += size;
    if (this.#length <= this.#bytes.length) return at;
    if (this.#length > RECORD_BYTES_MAX) {
      throw new ValueFault(`a Record holds at most ${RECORD_BYTES_MAX / 2 ** 20} MiB`);
    }
    const larger = Buffer.allocUnsafeSlow(Math.min(2 * this.#length, RECORD_BYTES_MAX));
    this.#bytes.copy(larger, 0, 0, at);
    this.#bytes = larger;
    return at;
  }
}
