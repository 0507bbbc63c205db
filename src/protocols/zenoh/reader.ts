import { Extension, Flag } from "./codes.js";

const MANDATORY_KNOWN: ReadonlySet<number> = new Set([
  Extension.priority,
  Extension.nodeId,
  Extension.target,
  Extension.undeclaredKey,
]);

export function malformed(what: string): Error {
  return new Error(`malformed data from the router: ${what}`);
}

/** Reads Zenoh's primitives, and throws rather than pass the end. */
export class Reader {
  readonly #bytes: Buffer;
  readonly #end: number;
  #at: number;
  /** Where the last chain of extensions starts, or -1 when the message had none. */
  #chain = -1;

  constructor(bytes: Buffer, start: number = 0, end: number = bytes.length) {
    this.#bytes = bytes;
    this.#at = start;
    this.#end = end;
  }

  get remaining(): number {
    return this.#end - this.#at;
  }

  /** Returns where the skipped bytes start. */
  skip(length: number): number {
    if (length > this.remaining) throw malformed("a message runs past the end of its batch");
    this.#at += length;
    return this.#at - length;
  }

  byte(): number {
    return this.#bytes[this.skip(1)] as number;
  }

  peek(): number {
    return this.#bytes[this.#at] as number;
  }

  /** Seven bits a byte, and eight in the ninth. Exact up to 2^53; only times are larger. */
  number(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.byte();
      if (byte < 0x80 || scale === 2 ** 56) return value + byte * scale;
      value += (byte - 0x80) * scale;
    }
  }

  bytes(length: number): Buffer {
    return this.#bytes.subarray(this.skip(length), this.#at);
  }

  blob(): Buffer {
    return this.bytes(this.number());
  }

  text(): string {
    return this.#bytes.toString("utf8", this.skip(this.number()), this.#at);
  }

  /** Skips a body whose kind the header gives: none, a number or a blob. */
  skipBody(header: number): void {
    const kind = header & Extension.kindMask;
    if (kind === Extension.number) this.number();
    else if (kind === Extension.blob) this.skip(this.number());
    else if (kind !== 0) throw malformed(`an unknown kind of body in 0x${header.toString(16)}`);
  }

  /** Passes the message's extensions, if its header announces any. */
  extensions(header: number): void {
    this.#chain = header & Flag.extensions ? this.#at : -1;
    for (let last = header; last & Flag.extensions; ) {
      last = this.byte();
      if (last & Extension.mandatory && !MANDATORY_KNOWN.has(last & ~Flag.extensions)) {
        throw malformed(`the unknown mandatory extension 0x${last.toString(16)}`);
      }
      this.skipBody(last);
    }
  }

  /** A reader at the body of one of the extensions just passed. */
  extension(wanted: number): Reader | undefined {
    if (this.#chain < 0) return undefined;
    const chain = new Reader(this.#bytes, this.#chain, this.#end);
    for (;;) {
      const header = chain.byte();
      if ((header & ~Flag.extensions) === wanted) return chain;
      if (!(header & Flag.extensions)) return undefined;
      chain.skipBody(header);
    }
  }
}
