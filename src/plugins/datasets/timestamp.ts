import { parseTime } from "../../formats/recordings/selection.js";

export const TIME_UNITS = ["s", "ms", "us", "ns", "rfc3339"] as const;
export type TimeUnit = (typeof TIME_UNITS)[number];

const DIGITS_TO_NS: Readonly<Record<string, number>> = { s: 9, ms: 6, us: 3, ns: 0 };

/** Bounded, since the digits become a bigint. */
const DECIMAL = /^([+-]?\d{1,30})(?:\.(\d{1,30}))?(?:e([+-]?\d{1,3}))?$/i;

function isWhole(value: unknown): value is number | bigint {
  return typeof value === "bigint" || Number.isInteger(value);
}

/** Undefined unless the value is a ROS Time or Duration. */
export function rosTimeNs(value: unknown): bigint | undefined {
  const { sec, nanosec } = value as { sec?: unknown; nanosec?: unknown };
  return isWhole(sec) && isWhole(nanosec)
    ? BigInt(sec) * 1_000_000_000n + BigInt(nanosec)
    : undefined;
}

/** Works on the digits: a float's product would turn 1700000000.123 s into ….122999808 ns. */
function decimalNs(text: string, digitsToNs: number): bigint | undefined {
  const [, whole, fraction = "", exponent = "0"] = DECIMAL.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const shift = digitsToNs + Number(exponent) - fraction.length;
  const [digits, scale] = [BigInt(whole + fraction), 10n ** BigInt(Math.abs(shift))];
  return shift < 0 ? digits / scale : digits * scale;
}

function rfc3339Ns(text: string): bigint | undefined {
  const time = text.includes(":") ? parseTime(text) : undefined;
  return typeof time === "bigint" ? time : undefined;
}

/** Undefined for a value that is no time. A ROS time and RFC 3339 text need no unit. */
export function nanosecondsOf(value: unknown, unit: TimeUnit): bigint | undefined {
  if (typeof value === "object") return rosTimeNs(value);
  if (unit === "ns" && isWhole(value)) return BigInt(value);
  const digitsToNs = DIGITS_TO_NS[unit];
  const text = String(value);
  return (digitsToNs === undefined ? undefined : decimalNs(text, digitsToNs)) ?? rfc3339Ns(text);
}
