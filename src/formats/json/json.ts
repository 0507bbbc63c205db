import { parse as parseLossless } from "lossless-json";
import { NESTING_MAX } from "../../record/record.js";
import { bufferOf } from "../../support/bytes.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import {
  badValue,
  CONTAINER_BYTES,
  checkNesting,
  DECODED_BYTES_MAX,
  plainOf,
  TOO_DEEP,
  TOO_LARGE_DECODED,
  VALUE_BYTES,
  ValueFault,
} from "../payload-value.js";

/** Leaves a margin for whatever is wrapped around a payload of the greatest depth. */
const WRITTEN_NESTING_MAX: number = 2 * NESTING_MAX;

/** Turning digits into a bigint and back takes more than linear time. */
const INTEGER_DIGITS_MAX = 1000;

/**
 * One line of JSON. A bigint keeps every digit, a non-finite number is `"NaN"`, `"Infinity"` or
 * `"-Infinity"`, and bytes are base64. Other values are converted as `packValue` converts them.
 */
export function stringifyJson(value: unknown): string {
  try {
    return textOf(value, []);
  } catch (error) {
    throw badValue("cannot write JSON for the value", error);
  }
}

function textOf(original: unknown, ancestors: unknown[]): string {
  const value = plainOf(original);
  if (typeof value === "number") return Number.isFinite(value) ? `${value}` : `"${value}"`;
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value !== "object" || value === null) return `${value}`;
  if (value instanceof Uint8Array) return `"${bufferOf(value).toString("base64")}"`;
  checkNesting(original, ancestors, WRITTEN_NESTING_MAX);
  ancestors.push(original);
  const parts: string[] = [];
  let step: string | number = 0;
  try {
    if (Array.isArray(value)) {
      for (; step < value.length; step++) parts.push(textOf(value[step], ancestors));
    } else {
      for (step of Object.keys(value)) {
        const item = value[step];
        if (item !== undefined) parts.push(`${JSON.stringify(step)}:${textOf(item, ancestors)}`);
      }
    }
  } catch (error) {
    throw ValueFault.within(step, error);
  }
  ancestors.pop();
  return Array.isArray(value) ? `[${parts.join(",")}]` : `{${parts.join(",")}}`;
}

/** Like `JSON.parse`, but an integer past 2^53 is a bigint. Throws `BadRecordError`. */
export function parseJson(text: string): unknown {
  try {
    const { hasLongInteger } = survey(text);
    if (!hasLongInteger) return JSON.parse(text);
    return parseLossless(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
  } catch (error) {
    throw invalidJson(error);
  }
}

/** The same JSON on one line, with its numbers as they were written. Throws `BadRecordError`. */
export function jsonLine(text: string): string {
  try {
    survey(text);
    JSON.parse(text);
  } catch (error) {
    throw invalidJson(error);
  }
  // Valid JSON has line breaks only between its tokens.
  return text.replace(/[\r\n][ \t\r\n]*/g, "").trim();
}

function invalidJson(error: unknown): BadRecordError {
  return new BadRecordError(`cannot read the JSON: ${messageOf(error)}`);
}

function parseNumber(text: string): number | bigint {
  const value = Number(text);
  return Number.isSafeInteger(value) || /[.eE]/.test(text) ? value : BigInt(text);
}

/** Checks the limits before a parser allocates anything. */
function survey(text: string): { hasLongInteger: boolean } {
  let hasLongInteger = false;
  let depth = 0;
  let decodedBytes = 0;
  for (let at = 0; at < text.length; at++) {
    const char = text[at] as string;
    if (char === '"') {
      for (at++; at < text.length && text[at] !== '"'; at++) if (text[at] === "\\") at++;
    } else if (char === ",") {
      decodedBytes += VALUE_BYTES;
    } else if (char === "[" || char === "{") {
      decodedBytes += CONTAINER_BYTES;
      if (++depth > NESTING_MAX) throw new Error(TOO_DEEP);
    } else if (char === "]" || char === "}") {
      depth--;
    } else if (isDigit(text, at)) {
      const start = at;
      while (isDigit(text, at + 1)) at++;
      if (at - start < 15 || text[start - 1] === ".") continue;
      if (at - start >= INTEGER_DIGITS_MAX) {
        throw new Error(`the number at position ${start} has over ${INTEGER_DIGITS_MAX} digits`);
      }
      hasLongInteger = true;
    }
  }
  if (decodedBytes > DECODED_BYTES_MAX) throw new Error(TOO_LARGE_DECODED);
  return { hasLongInteger };
}

function isDigit(text: string, at: number): boolean {
  const code = text.charCodeAt(at);
  return code >= 0x30 && code <= 0x39;
}
