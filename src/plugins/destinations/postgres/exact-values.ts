/** Finds the values that PostgreSQL would round, cut or replace without an error. */
import { parseJson } from "../../../formats/json/json.js";
import { isFloatExactly, quoteName } from "../sql-layout.js";
import type { TableColumn } from "./catalog.js";

/** The table cannot hold a Record as it is. */
export class UnfitRecordError extends Error {}

type Test = (value: string | number | bigint) => boolean;

const DECIMALS = /(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?/gi;
const RELATIVE_TIME = /now|today|tomorrow|yesterday/i;
const CLOCK_TIME = /\d:\d\d(?::\d\d)?(?:\.\d+)?/;
const OFFSET = new RegExp(String.raw`${CLOCK_TIME.source}\s*(?:[ap]m)?(.*)$`, "i");

function decimalPlaces([, whole = "", fraction = "", exponent = "0"]: RegExpExecArray): number {
  const digits = (whole + fraction).replace(/0+$/, "");
  return digits === "" ? -Infinity : digits.length - whole.length - Number(exponent);
}

function hasScale(scale: number): Test {
  return (value) => {
    const text = String(value);
    if ([...text.matchAll(DECIMALS)].every((number) => decimalPlaces(number) <= scale)) return true;
    // The float32 0.1 reads 0.10000000149011612, and is still 0.1.
    const isWidened = typeof value === "number" && text.length > 12 && scale > 0 && scale <= 100;
    return isWidened && Math.fround(Number(value.toFixed(scale))) === value;
  };
}

const fitsFloat: Test = (value) => typeof value !== "bigint" || isFloatExactly(value);

const isFixedTime: Test = (value) => !RELATIVE_TIME.test(String(value));

/** A type without a time zone ignores the one in the text. */
const isUtc: Test = (value) =>
  isFixedTime(value) &&
  /^\s*(z|utc|gmt)?([+-][0:]+)?(\s+\d{4})?\s*$/i.test(OFFSET.exec(String(value))?.[1] ?? "");

const isDate: Test = (value) =>
  isUtc(value) && !/[1-9]/.test(/\d?\d:[\d:.]+/.exec(String(value))?.[0] ?? "");

const hasNoDate: Test = (value) => !/\d[-/]\d+[-/]\d/.test(String(value));

function hasBytes(most: number): Test {
  return (value) => Buffer.byteLength(String(value)) <= most;
}

/** Undefined for a type that either takes a value unchanged or refuses it. */
function testOf(type: string): Test | undefined {
  const [, size, scale] = /\((\d+)(?:,(-?\d+))?\)/.exec(type) ?? [];
  switch (type.replace(/\(.*\)/, "")) {
    case "smallint":
    case "integer":
    case "bigint":
      return (value) => typeof value !== "number" || Number.isInteger(value);
    case "numeric":
      return scale === undefined ? undefined : hasScale(Number(scale));
    case "real":
    case "double precision":
      return fitsFloat;
    case "character varying":
      // The server cuts spaces off the end, and refuses any other excess.
      return (value) => !/ $/.test(String(value)) || !([...String(value)].length > Number(size));
    case "name":
      return hasBytes(63);
    case '"char"':
      return hasBytes(1);
    case "timestamp with time zone":
      return isFixedTime;
    case "timestamp without time zone":
      return isUtc;
    case "date":
      return isDate;
    case "time with time zone":
      return (value) => isFixedTime(value) && hasNoDate(value);
    case "time without time zone":
      return (value) => isUtc(value) && hasNoDate(value);
    default:
      return undefined;
  }
}

function scalarsAt(value: unknown, path: readonly string[]): Parameters<Test>[0][] {
  if (Array.isArray(value)) return value.flatMap((item) => scalarsAt(item, path));
  if (value === null || value === undefined || typeof value === "boolean") return [];
  const [key, ...rest] = path;
  if (typeof value !== "object") return key === undefined ? [value as string] : [];
  return key === undefined ? [] : scalarsAt((value as Record<string, unknown>)[key], rest);
}

/** Wraps the source of a column's JSON, so that it throws for a value that would change. */
export function exactly<Input>(
  { name, scalars }: TableColumn,
  source: (input: Input) => string | undefined,
): (input: Input) => string | undefined {
  const tested = scalars.flatMap((scalar) => {
    const test = testOf(scalar.type);
    return test ? [{ ...scalar, test }] : [];
  });
  if (tested.length === 0) return source;
  return (input) => {
    const json = source(input);
    const value = json && parseJson(json);
    for (const { path, type, test } of tested) {
      const changed = scalarsAt(value, path).find((scalar) => !test(scalar));
      if (changed === undefined) continue;
      const [column, shown] = [[name, ...path].map(quoteName).join("."), String(changed)];
      throw new UnfitRecordError(
        `the column ${column} of type ${type} cannot hold ${JSON.stringify(shown.slice(0, 80))} unchanged`,
      );
    }
    return json;
  };
}
