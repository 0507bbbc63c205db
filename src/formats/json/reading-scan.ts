/**
 * Takes a reading's values straight from its bytes, if it has the usual keys in the usual order.
 * The scan makes no objects, and is faster than `JSON.parse`, which the caller uses when it fails.
 */

/** Each number's path and the text before it, without the spaces that Python puts after `:` and `,`. */
const NUMBERS = [
  ["position.x", ',"position":{"x":'],
  ["position.y", ',"y":'],
  ["position.z", ',"z":'],
  ["orientation.x", '},"orientation":{"x":'],
  ["orientation.y", ',"y":'],
  ["orientation.z", ',"z":'],
  ["orientation.w", ',"w":'],
  ["linear_velocity.x", '},"linear_velocity":{"x":'],
  ["linear_velocity.y", ',"y":'],
  ["angular_velocity_z", '},"angular_velocity_z":'],
  ["stamp.sec", ',"stamp":{"sec":'],
  ["stamp.nanosec", ',"nanosec":'],
] as const;

/** The path of each of `numbers`. */
export const SCANNED_PATHS: readonly string[] = NUMBERS.map(([path]) => path);

const STAMP_INDEX = 10;

type Prefixes = readonly [robot: Uint8Array, time: Uint8Array, ...numbers: Uint8Array[]];

function prefixesWith(space: string): Prefixes {
  const texts = ['{"robot_id":', ',"timestamp":', ...NUMBERS.map(([, prefix]) => prefix)];
  const spaced = texts.map((text) => text.replace(/[:,]/g, `$&${space}`));
  return spaced.map((text) => Uint8Array.from(Buffer.from(text))) as unknown as Prefixes;
}

const COMPACT: Prefixes = prefixesWith("");
const SPACED: Prefixes = prefixesWith(" ");

const SPACE = 0x20;
const QUOTE = 0x22;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const BACKSLASH = 0x5c;
const CLOSE = 0x7d;

/** Up to this length, the digits and their power of ten are exact, so dividing rounds correctly. */
const DIGITS_MAX = 15;

/** The functions below return the next offset to read, or this value. */
const FAILED = -1;

function after(bytes: Uint8Array, start: number, expected: Uint8Array): number {
  const { length } = expected;
  if (start === FAILED || start + length >= bytes.length) return FAILED;
  for (let at = 0; at < length; at++) if (bytes[start + at] !== expected[at]) return FAILED;
  return start + length;
}

/** Accepts only a string of printable ASCII without escapes. */
function afterText(bytes: Uint8Array, start: number): number {
  if (start === FAILED || bytes[start] !== QUOTE) return FAILED;
  for (let at = start + 1; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (byte === QUOTE) return at + 1;
    if (byte < SPACE || byte > 0x7e || byte === BACKSLASH) break;
  }
  return FAILED;
}

function afterNumber(bytes: Uint8Array, start: number, into: Float64Array, index: number): number {
  if (start === FAILED) return FAILED;
  const first = bytes[start] === MINUS ? start + 1 : start;
  let at = first;
  let dotAt = FAILED;
  let digits = 0;
  let scale = 1;
  for (; at < bytes.length; at++) {
    const digit = (bytes[at] as number) - ZERO;
    if (digit >= 0 && digit <= 9) {
      digits = digits * 10 + digit;
      if (dotAt !== FAILED) scale *= 10;
    } else if (digit === DOT - ZERO && dotAt === FAILED) dotAt = at;
    else break;
  }
  const wholeDigits = (dotAt === FAILED ? at : dotAt) - first;
  const isJson = wholeDigits === 1 || (wholeDigits > 1 && bytes[first] !== ZERO);
  if (!isJson || dotAt === at - 1 || at - first > DIGITS_MAX) return FAILED;
  into[index] = (first > start ? -digits : digits) / scale;
  return at;
}

/** Holds what the last `scan` found. A string is given by its offsets, without its quotes. */
export class ReadingScan {
  /** The stamp's two numbers are NaN when the reading has no stamp. */
  readonly numbers: Float64Array = new Float64Array(NUMBERS.length);
  robotStart = 0;
  robotEnd = 0;
  timeStart = 0;
  timeEnd = 0;

  /** True only for valid JSON. */
  scan(bytes: Uint8Array): boolean {
    const { numbers } = this;
    const prefixes = bytes[COMPACT[0].length] === SPACE ? SPACED : COMPACT;
    let at = after(bytes, 0, prefixes[0]);
    this.robotStart = at + 1;
    at = afterText(bytes, at);
    this.robotEnd = at - 1;
    at = after(bytes, at, prefixes[1]);
    this.timeStart = at + 1;
    at = afterText(bytes, at);
    this.timeEnd = at - 1;
    for (let index = 0; index < NUMBERS.length && at !== FAILED; index++) {
      if (index === STAMP_INDEX && bytes[at] === CLOSE) {
        numbers.fill(Number.NaN, STAMP_INDEX);
        return at + 1 === bytes.length;
      }
      at = afterNumber(bytes, after(bytes, at, prefixes[index + 2] as Uint8Array), numbers, index);
    }
    return (
      at !== FAILED && at + 2 === bytes.length && bytes[at] === CLOSE && bytes[at + 1] === CLOSE
    );
  }
}
