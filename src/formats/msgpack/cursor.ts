import { LENGTH_WIDTHS, skipValues } from "./scanner.js";
import { unpackValue } from "./unpack.js";

type Kind = "nil" | "array" | "map" | "bytes" | "number" | "other";

const KINDS: Kind[] = new Array<Kind>(256).fill("number");
KINDS.fill("map", 0x80, 0x90).fill("array", 0x90, 0xa0).fill("bytes", 0xa0, 0xc0);
KINDS.fill("other", 0xc1, 0xca).fill("bytes", 0xc4, 0xc7).fill("other", 0xd4, 0xd9);
KINDS.fill("bytes", 0xd9, 0xdc).fill("array", 0xdc, 0xde).fill("map", 0xde, 0xe0);
KINDS[0xc0] = "nil";

/** Buffer's own methods for a bigint make several others on the way. */
const WORD = new DataView(new ArrayBuffer(8));

/** Walks values that a `Scanner` has passed, and builds none. Text and binary are both `bytes`. */
export class MsgpackCursor {
  at = 0;
  readonly source: Buffer;
  /** Reading these from a Buffer is a call into the runtime. */
  readonly #memory: ArrayBufferLike;
  readonly #offset: number;

  constructor(source: Buffer) {
    this.source = source;
    this.#memory = source.buffer;
    this.#offset = source.byteOffset;
  }

  get done(): boolean {
    return this.at >= this.source.length;
  }

  /** Of the next value. */
  get kind(): Kind {
    return KINDS[this.source[this.at] ?? 0xc1] as Kind;
  }

  /** Steps into a container, or up to the content of bytes, and gives the length. */
  enter(kind: "array" | "map" | "bytes"): number {
    if (this.kind !== kind) throw new Error(`byte ${this.at} does not start the ${kind} expected`);
    const tag = this.source[this.at++] as number;
    const width = LENGTH_WIDTHS[tag] as number;
    if (width === 0) return tag & (kind === "bytes" ? 0x1f : 0x0f);
    this.at += width;
    return this.source.readUIntBE(this.at - width, width);
  }

  /** Steps over values, and gives the offset at which they began. */
  skip(count: number = 1): number {
    const start = this.at;
    this.at = skipValues(this.source, start, count);
    if (this.at < 0) throw new Error(`the value at byte ${start} is cut short`);
    return start;
  }

  /** The next value as it is encoded. Given its end, it is not read. */
  raw(end?: number): Uint8Array {
    const start = this.at;
    if (end === undefined) this.skip();
    else this.at = end;
    return new Uint8Array(this.#memory, this.#offset + start, this.at - start);
  }

  value(): unknown {
    return unpackValue(this.raw());
  }

  bytes(): Buffer {
    const size = this.enter("bytes");
    this.at += size;
    return this.source.subarray(this.at - size, this.at);
  }

  text(): string {
    const size = this.enter("bytes");
    this.at += size;
    return this.source.toString("utf8", this.at - size, this.at);
  }

  /** An integer of 64 bits is a bigint. */
  number(): number | bigint {
    if (this.kind !== "number") throw new Error(`byte ${this.at} does not start a number`);
    const { source } = this;
    const at = this.skip() + 1;
    const tag = source[at - 1] as number;
    if (at === this.at) return source.readInt8(at - 1);
    if (tag === 0xca) return source.readFloatBE(at);
    if (tag === 0xcb) return source.readDoubleBE(at);
    if (tag === 0xcf || tag === 0xd3) {
      for (let index = 0; index < 8; index++) WORD.setUint8(index, source[at + index] as number);
      return tag === 0xcf ? WORD.getBigUint64(0) : WORD.getBigInt64(0);
    }
    return tag < 0xd0 ? source.readUIntBE(at, this.at - at) : source.readIntBE(at, this.at - at);
  }
}
