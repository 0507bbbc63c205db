/** By tag: the size of the whole value, or 0 where that depends on more than the tag. */
const FIXED_SIZES = new Uint8Array(256);
FIXED_SIZES.fill(1, 0x00, 0x80).fill(1, 0xe0);
FIXED_SIZES.set([1, 0, 1, 1], 0xc0);
FIXED_SIZES.set([5, 9, 2, 3, 5, 9, 2, 3, 5, 9, 3, 4, 6, 10, 18], 0xca);

/** By tag: how many bytes after it hold a length. */
export const LENGTH_WIDTHS: Uint8Array = new Uint8Array(256);
LENGTH_WIDTHS.set([1, 2, 4, 1, 2, 4], 0xc4);
LENGTH_WIDTHS.set([1, 2, 4, 2, 4, 2, 4], 0xd9);

export interface ScanLimits {
  readonly bytes: number;
  readonly depth: number;
}

export function tooLarge(limits: ScanLimits): Error {
  return new Error(`it is larger than ${limits.bytes} bytes`);
}

export function tooDeep(limits: ScanLimits): Error {
  return new Error(`it is nested more than ${limits.depth} levels deep`);
}

/** Most values are keys and doubles. A branch is guessed, where a table would be waited for. */
function fixedSizeOf(tag: number): number {
  if ((tag & 0xe0) === 0xa0) return tag - 0x9f;
  return tag === 0xcb ? 9 : (FIXED_SIZES[tag] as number);
}

function holdsValues(tag: number): boolean {
  return tag < 0xa0 || tag >= 0xdc;
}

/** How many values a container holds, or how many bytes follow any other header. */
function extentOf(bytes: Buffer, at: number, tag: number, width: number): number {
  if (tag < 0xa0) return tag < 0x90 ? 2 * (tag & 0x0f) : tag & 0x0f;
  const length = bytes.readUIntBE(at + 1, width);
  return tag >= 0xde ? 2 * length : tag >= 0xc7 && tag <= 0xc9 ? 1 + length : length;
}

/** The offset after `count` values that a `Scanner` has passed, or -1. It keeps no stack. */
export function skipValues(bytes: Buffer, start: number, count: number): number {
  const end = bytes.length;
  let at = start;
  for (let left = count; left > 0; left--) {
    if (at >= end) return -1;
    const tag = bytes[at] as number;
    const size = fixedSizeOf(tag);
    if (size > 0) {
      at += size;
      continue;
    }
    const width = LENGTH_WIDTHS[tag] as number;
    const extent = extentOf(bytes, at, tag, width);
    at += 1 + width;
    if (holdsValues(tag)) left += extent;
    else at += extent;
  }
  return at <= end ? at : -1;
}

/** Finds where a value ends, building nothing. It reads no byte twice, however they arrive. */
export class Scanner {
  #scanned = 0;
  /** How many values the innermost open container still lacks, and those around it. */
  #left = 1;
  readonly #outer: number[] = [];

  /**
   * The offset after the value at `start`, or -1 when it is not all there: call again with more
   * of the same value. Throws as soon as a header shows that it breaks a limit.
   */
  scan(bytes: Buffer, start: number, limits: ScanLimits): number {
    const outer = this.#outer;
    const end = bytes.length;
    let at = start + this.#scanned;
    let left = this.#left;
    for (;;) {
      while (left === 0 && outer.length > 0) left = outer.pop() as number;
      if (left === 0 || at >= end) break;
      const tag = bytes[at] as number;
      const size = fixedSizeOf(tag);
      if (size > 0) {
        at += size;
        left--;
        continue;
      }
      if (tag === 0xc1) throw new Error(`0xc1 at byte ${at - start} starts no MessagePack value`);
      const width = LENGTH_WIDTHS[tag] as number;
      if (at + width >= end) break;
      const extent = extentOf(bytes, at, tag, width);
      at += 1 + width;
      left--;
      if (holdsValues(tag)) {
        if (outer.push(left) > limits.depth) throw tooDeep(limits);
        left = extent;
        if (at + left - start > limits.bytes) throw tooLarge(limits);
      } else at += extent;
    }
    if (at - start > limits.bytes) throw tooLarge(limits);
    const whole = left === 0 && at <= end;
    this.#scanned = whole ? 0 : at - start;
    this.#left = whole ? 1 : left;
    return whole ? at : -1;
  }
}
