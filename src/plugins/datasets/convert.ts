import type { PathType } from "../../formats/payload.js";
import { quoted } from "../../formats/payload-value.js";
import type { FieldType, ScalarType } from "../../record/dataset.js";
import { isFloat, isInteger, partsOf } from "./field-type.js";
import { nanosecondsOf, rosTimeNs, type TimeUnit } from "./timestamp.js";
import { unitConverter } from "./units.js";

/** Takes a value that is neither null nor undefined. Throws when it does not fit. */
export type Converter = (value: unknown) => unknown;

export interface Target {
  readonly type: FieldType;
  readonly unit?: string;
  readonly convert_to?: string;
}

function shown(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (typeof value !== "object") return String(value).slice(0, 80);
  if (value instanceof Uint8Array) return "a byte array";
  return Array.isArray(value) ? "a list" : "an object";
}

function misfit(value: unknown, expected: string): never {
  throw new Error(`${shown(value)} does not fit ${expected}`);
}

/** Also reads what our own JSON makes of a non-finite float, and a ROS time as nanoseconds. */
function numberOf(value: unknown, scalar: ScalarType): number | bigint {
  if (typeof value === "number" || typeof value === "bigint") return value;
  if (value === "NaN" || value === "Infinity" || value === "-Infinity") return Number(value);
  return rosTimeNs(value) ?? misfit(value, scalar);
}

function integerConverter(scalar: ScalarType): Converter {
  const bits = Number(scalar.slice(1));
  // Powers of two are exact as floats, and a bigint compares exactly with one.
  const [min, end] = scalar[0] === "u" ? [0, 2 ** bits] : [-(2 ** (bits - 1)), 2 ** (bits - 1)];
  return (value) => {
    const number = numberOf(value, scalar);
    const isWhole = typeof number === "bigint" || Number.isInteger(number);
    if (!isWhole || number < min || number >= end) misfit(number, scalar);
    return bits === 64 ? BigInt(number) : Number(number);
  };
}

function floatConverter(scalar: ScalarType): Converter {
  return (value) => {
    const exact = numberOf(value, scalar);
    const number = scalar === "f32" ? Math.fround(Number(exact)) : Number(exact);
    const overflows = !Number.isFinite(number) && !Object.is(number, exact);
    return overflows ? misfit(exact, scalar) : number;
  };
}

function toBytes(value: unknown): Uint8Array {
  if (value instanceof Uint8Array) return value;
  if (typeof value === "string") {
    const bytes = Buffer.from(value, "base64");
    if (bytes.toString("base64") === value) return bytes;
  }
  const isByte = (item: unknown): boolean => typeof item === "number" && item === (item & 0xff);
  if (Array.isArray(value) && value.every(isByte)) return Uint8Array.from(value);
  return misfit(value, "bytes, which takes a byte array or base64");
}

function timeConverter(unit: TimeUnit): Converter {
  const counted = unit === "rfc3339" ? "" : `, a number of ${unit}`;
  const expected = `ts, which takes a ROS time${counted} or RFC 3339 text with an offset`;
  return (value) => {
    const ns = nanosecondsOf(value, unit) ?? misfit(value, expected);
    if (BigInt.asIntN(64, ns) === ns) return ns;
    return misfit(value, `ts, which spans the years 1678 to 2261 (the unit is ${unit})`);
  };
}

function scalarConverter(scalar: ScalarType, { unit, convert_to }: Target): Converter {
  if (scalar === "ts") return timeConverter((unit ?? "ns") as TimeUnit);
  if (scalar === "bytes") return toBytes;
  if (scalar === "bool")
    return (value) => (typeof value === "boolean" ? value : misfit(value, scalar));
  if (scalar === "str")
    return (value) => (typeof value === "string" ? value : misfit(value, scalar));
  const fit = isFloat(scalar) ? floatConverter(scalar) : integerConverter(scalar);
  if (unit === undefined || convert_to === undefined) return fit;
  const scale = unitConverter(unit, convert_to);
  const round = isFloat(scalar) ? Number : Math.round;
  return (value) => fit(round(scale(Number(numberOf(value, scalar)))));
}

function listConverter(item: Converter): Converter {
  const orNull: Converter = (value) => (value === null || value === undefined ? null : item(value));
  return (value) => {
    if (Array.isArray(value)) return value.map(orNull);
    return value instanceof Uint8Array ? Array.from(value, item) : misfit(value, "a list");
  };
}

export function converterFor(target: Target): Converter {
  const { scalar, depth } = partsOf(target.type);
  let convert = scalarConverter(scalar, target);
  for (let level = 0; level < depth; level++) convert = listConverter(convert);
  return convert;
}

/** Whether values of a schema's type can fit. Their range is checked one by one. */
export function canConvert({ type, arrayDepth }: PathType, target: Target): boolean {
  const { scalar, depth } = partsOf(target.type);
  if (scalar === "bytes") return type === "uint8" && arrayDepth === depth + 1;
  if (type === "struct" || arrayDepth !== depth) return false;
  if (type === "bool") return scalar === "bool";
  if (type === "string" || type === "wstring") return scalar === "str" || scalar === "ts";
  if (scalar === "ts") return type === "time" || target.unit !== "rfc3339";
  const hasFraction = type.startsWith("float") && target.convert_to === undefined;
  return isFloat(scalar) || (isInteger(scalar) && !hasFraction);
}
