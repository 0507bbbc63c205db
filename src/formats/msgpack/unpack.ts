import { NESTING_MAX } from "../../record/record.js";
import { bufferOf } from "../../support/bytes.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import {
  CONTAINER_BYTES,
  DECODED_BYTES_MAX,
  keyText,
  TOO_DEEP,
  TOO_LARGE_DECODED,
  VALUE_BYTES,
} from "../payload-value.js";

const TIMESTAMP_TYPE = -1;
const FLUENT_EVENT_TIME_TYPE = 0;

/** Reads exactly one value. An integer past 2^53 is a bigint. Throws `BadRecordError`. */
export function unpackValue(bytes: Uint8Array): unknown {
  const unpacker = new Unpacker(bufferOf(bytes));
  try {
    const value = unpacker.value(0);
    if (unpacker.at < bytes.length) throw new Error("more bytes follow the value");
    return value;
  } catch (error) {
    const cause = messageOf(error);
    throw new BadRecordError(`cannot read the MessagePack at byte ${unpacker.at}: ${cause}`);
  }
}

class Unpacker {
  at = 0;
  #decodedBytes = 0;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  value(depth: number): unknown {
    const tag = this.#bytes[this.#take(1)] as number;
    if (tag < 0x80) return tag;
    if (tag < 0x90) return this.#map(tag & 0x0f, depth);
    if (tag < 0xa0) return this.#array(tag & 0x0f, depth);
    if (tag < 0xc0) return this.#string(tag & 0x1f);
    if (tag === 0xc0) return null;
    if (tag === 0xc1) throw new Error("0xc1 starts no value");
    if (tag <= 0xc3) return tag === 0xc3;
    if (tag <= 0xc6) return this.#binary(this.#unsigned(1 << (tag - 0xc4)));
    if (tag <= 0xc9) return this.#extension(this.#unsigned(1 << (tag - 0xc7)), depth);
    if (tag === 0xca) return this.#bytes.readFloatBE(this.#take(4));
    if (tag === 0xcb) return this.#bytes.readDoubleBE(this.#take(8));
    if (tag <= 0xce) return this.#unsigned(1 << (tag - 0xcc));
    if (tag === 0xcf) return narrowed(this.#bytes.readBigUInt64BE(this.#take(8)));
    if (tag <= 0xd2) return this.#signed(1 << (tag - 0xd0));
    if (tag === 0xd3) return narrowed(this.#bytes.readBigInt64BE(this.#take(8)));
    if (tag <= 0xd8) return this.#extension(1 << (tag - 0xd4), depth);
    if (tag <= 0xdb) return this.#string(this.#unsigned(1 << (tag - 0xd9)));
    if (tag <= 0xdd) return this.#array(this.#unsigned(2 << (tag - 0xdc)), depth);
    if (tag <= 0xdf) return this.#map(this.#unsigned(2 << (tag - 0xde)), depth);
    return tag - 0x100;
  }

  #array(count: number, depth: number): unknown[] {
    this.#enter(count, depth);
    const items: unknown[] = [];
    for (let index = 0; index < count; index++) items.push(this.value(depth + 1));
    return items;
  }

  #map(count: number, depth: number): object {
    this.#enter(2 * count, depth);
    let object: Record<string, unknown> = {};
    for (let index = 0; index < count; index++) {
      const given = this.value(depth + 1);
      // Older Fluent clients write every string as binary.
      const key = given instanceof Uint8Array ? bufferOf(given).toString() : keyText(given);
      const value = this.value(depth + 1);
      // Assigning to `__proto__` would set the prototype, until it is an own property.
      if (key === "__proto__" && !Object.hasOwn(object, key)) object = { ...object, [key]: value };
      else object[key] = value;
    }
    return object;
  }

  #extension(size: number, depth: number): unknown {
    const type = this.#signed(1);
    const at = this.#take(size);
    const bytes = this.#bytes;
    // This is how msgpackr writes `undefined`.
    if (type === 0 && size === 1) return null;
    this.#enter(0, depth);
    if (type === FLUENT_EVENT_TIME_TYPE && size === 8) {
      return { sec: bytes.readUInt32BE(at), nanosec: bytes.readUInt32BE(at + 4) };
    }
    if (type === TIMESTAMP_TYPE && size === 4) return { sec: bytes.readUInt32BE(at), nanosec: 0 };
    if (type === TIMESTAMP_TYPE && size === 8) {
      return { sec: bytes.readUIntBE(at + 3, 5) % 2 ** 34, nanosec: bytes.readUInt32BE(at) >>> 2 };
    }
    if (type === TIMESTAMP_TYPE && size === 12) {
      return { sec: narrowed(bytes.readBigInt64BE(at + 4)), nanosec: bytes.readUInt32BE(at) };
    }
    this.at = at;
    return { type, data: this.#binary(size) };
  }

  #enter(values: number, depth: number): void {
    if (depth >= NESTING_MAX) throw new Error(TOO_DEEP);
    const left = this.#bytes.length - this.at;
    if (values > left) throw new Error(`${values} values cannot fit in the ${left} bytes left`);
    this.#spend(CONTAINER_BYTES + values * VALUE_BYTES);
  }

  #spend(decodedBytes: number): void {
    this.#decodedBytes += decodedBytes;
    if (this.#decodedBytes > DECODED_BYTES_MAX) throw new Error(TOO_LARGE_DECODED);
  }

  #string(size: number): string {
    return this.#bytes.toString("utf8", this.#take(size), this.at);
  }

  #binary(size: number): Uint8Array {
    this.#spend(CONTAINER_BYTES);
    return new Uint8Array(this.#bytes.subarray(this.#take(size), this.at));
  }

  #unsigned(size: number): number {
    return this.#bytes.readUIntBE(this.#take(size), size);
  }

  #signed(size: number): number {
    return this.#bytes.readIntBE(this.#take(size), size);
  }

  /** Steps over `size` bytes, and gives the offset of the first. */
  #take(size: number): number {
    const left = this.#bytes.length - this.at;
    if (size > left) throw new Error(`${size} bytes are needed and ${left} are left`);
    this.at += size;
    return this.at - size;
  }
}

function narrowed(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}
