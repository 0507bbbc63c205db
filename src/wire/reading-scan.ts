/**
 * Reads a reading straight from its bytes, if it has the usual keys in the usual order. That is
 * several times as fast as `JSON.parse`, and makes no objects. Anything else is left to that.
 */

/** What comes before each number, but for the spaces that Python puts after `:` and `,`. */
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

const STAMP_AT = 10;

const bytesOf = (text: string): Uint8Array => Uint8Array.from(Buffer.from(text));

const LEADS: readonly Uint8Array[] = NUMBERS.map(([, lead]) => bytesOf(lead));
const BEFORE_ROBOT: Uint8Array = bytesOf('{"robot_id":');
const BEFORE_TIME: Uint8Array = bytesOf(',"timestamp":');

const [SPACE, QUOTE, COMMA, MINUS, DOT, ZERO] = [0x20, 0x22, 0x2c, 0x2d, 0x2e, 0x30];
const [COLON, BACKSLASH, CLOSE] = [0x3a, 0x5c, 0x7d];

/** With no more digits, both the digits and their power of ten are exact, and so is the quotient. */
const DIGITS_MAX = 15;

/** The functions below return where to read on, or this. */
const FAILED = -1;

function after(bytes: Uint8Array, start: number, expected: Uint8Array): number {
  if (start === FAILED) return FAILED;
  let at = start;
  for (let index = 0; index < expected.length; index++) {
    const byte = expected[index];
    if (at >= bytes.length || bytes[at++] !== byte) return FAILED;
    if ((byte === COLON || byte === COMMA) && at < bytes.length && bytes[at] === SPACE) at++;
  }
  return at;
}

/** Only printable ASCII without escapes. */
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

/** Holds what the last `scan` found. A text is given by where it lies, without its quotes. */
export class ReadingScan {
  /** Those of a stamp that is not there are NaN. */
  readonly numbers: Float64Array = new Float64Array(NUMBERS.length);
  robotStart = 0;
  robotEnd = 0;
  timeStart = 0;
  timeEnd = 0;

  /** True only for valid JSON. */
  scan(bytes: Uint8Array): boolean {
    const { numbers } = this;
    let at = after(bytes, 0, BEFORE_ROBOT);
    this.robotStart = at + 1;
    at = afterText(bytes, at);
    this.robotEnd = at - 1;
    at = after(bytes, at, BEFORE_TIME);
    this.timeStart = at + 1;
    at = afterText(bytes, at);
    this.timeEnd = at - 1;
    for (let index = 0; index < LEADS.length && at !== FAILED; index++) {
      if (index === STAMP_AT && bytes[at] === CLOSE) {
        numbers.fill(Number.NaN, STAMP_AT);
        return at + 1 === bytes.length;
      }
      at = afterNumber(bytes, after(bytes, at, LEADS[index] as Uint8Array), numbers, index);
    }
    return (
      at !== FAILED && at + 2 === bytes.length && bytes[at] === CLOSE && bytes[at + 1] === CLOSE
    );
  }
}
