/**
 * Collects one column's values as the body of a Parquet data page of version 1: the repetition
 * levels, the definition levels, and the values in the PLAIN encoding.
 *
 * Every list and every value is optional. So within `n` lists, a value that is there has the
 * definition level `2n + 1` and a null `2n`, where an empty list has the level of a value.
 */
import { stringifyJson } from "../json/json.js";
import { type CellType, type Getter, getterOf, type Leaf, nanosOf, type Row } from "./columns.js";

const NO_BYTES: Buffer = Buffer.alloc(0);

class GrowingBytes {
  bytes: Buffer = NO_BYTES;
  view: DataView = new DataView(NO_BYTES.buffer, 0, 0);
  length = 0;

  /** Adds so many bytes, and gives their offset. May replace `bytes` and `view`. */
  take(size: number): number {
    const at = this.length;
    if (at + size > this.bytes.length) {
      const larger = Buffer.allocUnsafeSlow(Math.max(256, at + size, 2 * at));
      this.bytes.copy(larger, 0, 0, at);
      this.bytes = larger;
      this.view = new DataView(larger.buffer);
    }
    this.length = at + size;
    return at;
  }

  /** Valid until the next `take`. */
  drain(): Buffer {
    const { length } = this;
    this.length = 0;
    return this.bytes.subarray(0, length);
  }
}

/** Levels as the runs of Parquet's RLE encoding. A level is at most 129, so it takes one byte. */
class Levels {
  readonly out = new GrowingBytes();
  #level = 0;
  #count = 0;

  add(level: number, count: number): void {
    if (level !== this.#level) this.#endRun();
    this.#level = level;
    this.#count += count;
  }

  /** The length of the runs, and then the runs. */
  drain(): Buffer[] {
    this.#endRun();
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32LE(this.out.length);
    return [length, this.out.drain()];
  }

  #endRun(): void {
    if (this.#count === 0) return;
    const { out } = this;
    let at = out.take(6);
    let head = 2 * this.#count;
    for (; head > 127; head >>>= 7) out.bytes[at++] = (head & 127) | 128;
    out.bytes[at++] = head;
    out.bytes[at++] = this.#level;
    out.length = at;
    this.#count = 0;
  }
}

const SHORT_TEXT_LENGTH = 64;

function putText(out: GrowingBytes, text: string): void {
  const isShort = text.length <= SHORT_TEXT_LENGTH;
  const at = out.take(4 + (isShort ? 3 * text.length : Buffer.byteLength(text)));
  const { bytes } = out;
  // A short ASCII text is copied in less time than a call of `write` takes.
  let size = 0;
  for (; isShort && size < text.length && text.charCodeAt(size) < 128; size++) {
    bytes[at + 4 + size] = text.charCodeAt(size);
  }
  if (size < text.length) size = bytes.write(text, at + 4);
  out.view.setUint32(at, size, true);
  out.length = at + 4 + size;
}

function put64(out: GrowingBytes, value: bigint): void {
  const at = out.take(8);
  out.view.setBigUint64(at, value, true);
}

type Put = (out: GrowingBytes, value: unknown) => void;

const put32: Put = (out, value) => {
  const at = out.take(4);
  out.view.setInt32(at, Number(value), true);
};

const putNanos: Put = (out, value) => {
  const nanos = nanosOf(value);
  if (BigInt.asIntN(64, nanos) !== nanos) {
    throw new RangeError(`the time ${nanos} does not fit 64 bits of nanoseconds`);
  }
  put64(out, nanos);
};

const PUTS: Readonly<Record<CellType, Put>> = {
  // A byte each, until the page is complete.
  bool(out, value) {
    const at = out.take(1);
    out.bytes[at] = value ? 1 : 0;
  },
  i8: put32,
  i16: put32,
  i32: put32,
  u8: put32,
  u16: put32,
  u32: put32,
  i64: (out, value) => put64(out, BigInt(value as bigint)),
  u64: (out, value) => put64(out, BigInt(value as bigint)),
  f32(out, value) {
    const at = out.take(4);
    out.view.setFloat32(at, Number(value), true);
  },
  f64(out, value) {
    const at = out.take(8);
    out.view.setFloat64(at, Number(value), true);
  },
  ts: putNanos,
  duration: putNanos,
  str: (out, value) => putText(out, String(value)),
  json: (out, value) => putText(out, stringifyJson(value)),
  bytes(out, value) {
    const { length } = value as Uint8Array;
    const at = out.take(4 + length);
    out.view.setUint32(at, length, true);
    out.bytes.set(value as Uint8Array, at + 4);
  },
};

function packedBits(bytes: Buffer): Buffer {
  const bits = Buffer.alloc(Math.ceil(bytes.length / 8));
  for (let at = 0; at < bytes.length; at++) {
    bits[at >> 3] = (bits[at >> 3] as number) | ((bytes[at] as number) << (at & 7));
  }
  return bits;
}

export interface PageBody {
  /** Of levels, which nulls and empty lists have too. */
  readonly count: number;
  /** To be joined before the next row is added. */
  readonly parts: readonly Buffer[];
}

export class PageBuilder {
  readonly #type: CellType;
  readonly #put: Put;
  readonly #getters: readonly Getter[];
  readonly #depth: number;
  /** The innermost lists hold floats themselves, as a covariance or a scan does. */
  readonly #hasFloatLists: boolean;
  #values = new GrowingBytes();
  #repetitions = new Levels();
  #definitions = new Levels();
  #count = 0;

  constructor({ type, paths }: Leaf) {
    this.#type = type;
    this.#put = PUTS[type];
    this.#getters = paths.map(getterOf);
    this.#depth = paths.length - 1;
    this.#hasFloatLists = (type === "f32" || type === "f64") && paths.at(-1)?.length === 0;
  }

  get heldBytes(): number {
    const { length } = this.#values.bytes;
    return length + this.#repetitions.out.bytes.length + this.#definitions.out.bytes.length;
  }

  /** Gives the size of the page so far. */
  add(row: Row): number {
    this.#add((this.#getters[0] as Getter)(row), 0, 0);
    return this.#values.length + this.#repetitions.out.length + this.#definitions.out.length;
  }

  drain(): PageBody {
    const values = this.#values.drain();
    const count = this.#count;
    this.#count = 0;
    const levels = [this.#depth > 0 ? this.#repetitions.drain() : [], this.#definitions.drain()];
    return {
      count,
      parts: [...levels.flat(), this.#type === "bool" ? packedBits(values) : values],
    };
  }

  /** Follows `drain`. */
  release(): void {
    this.#values = new GrowingBytes();
    this.#repetitions = new Levels();
    this.#definitions = new Levels();
  }

  #add(value: unknown, depth: number, repetition: number): void {
    if (value === null || value === undefined) this.#mark(repetition, 2 * depth, 1);
    else if (depth < this.#depth) this.#addList(value as unknown[], depth + 1, repetition);
    else {
      this.#mark(repetition, 2 * depth + 1, 1);
      this.#put(this.#values, value);
    }
  }

  #addList(items: readonly unknown[], depth: number, repetition: number): void {
    if (items.length === 0) this.#mark(repetition, 2 * depth - 1, 1);
    else if (depth === this.#depth && this.#hasFloatLists && this.#putFloats(items)) {
      this.#mark(repetition, 2 * depth + 1, 1);
      if (items.length > 1) this.#mark(depth, 2 * depth + 1, items.length - 1);
    } else {
      const get = this.#getters[depth] as Getter;
      for (let at = 0; at < items.length; at++) {
        this.#add(get(items[at]), depth, at === 0 ? repetition : depth);
      }
    }
  }

  /** Writes nothing, and gives false, unless all are numbers. */
  #putFloats(items: readonly unknown[]): boolean {
    const size = this.#type === "f64" ? 8 : 4;
    const start = this.#values.take(size * items.length);
    const { view } = this.#values;
    for (let at = 0; at < items.length; at++) {
      const item = items[at];
      if (typeof item !== "number") {
        this.#values.length = start;
        return false;
      }
      if (size === 8) view.setFloat64(start + 8 * at, item, true);
      else view.setFloat32(start + 4 * at, item, true);
    }
    return true;
  }

  #mark(repetition: number, definition: number, count: number): void {
    if (this.#depth > 0) this.#repetitions.add(repetition, count);
    this.#definitions.add(definition, count);
    this.#count += count;
  }
}
