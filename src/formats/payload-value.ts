import { NESTING_MAX, RECORD_BYTES_MAX } from "../record/record.js";
import { BadRecordError, messageOf } from "../support/errors.js";

/** Names of fields and indexes of arrays, from the top of a payload down. */
export type Path = readonly string[];

/** A path as a configuration writes it: `pose.position.x`, or `/pose/position/x`. */
export const PATH_TEXT: RegExp = /^\/?[^./]+([./][^./]+)*$/;

export function stepsOf(path: string): Path {
  return path.replace(/^\//, "").split(/[./]/);
}

/**
 * One byte of a payload can stand for a whole object, so a payload's size does not bound the
 * memory that decoding takes. Every decoder adds up these estimates, and stops at the limit.
 */
export const DECODED_BYTES_MAX: number = 4 * RECORD_BYTES_MAX;
export const VALUE_BYTES = 8;
export const CONTAINER_BYTES = 48;

export const TOO_LARGE_DECODED: string = `it would take more than ${DECODED_BYTES_MAX / 2 ** 20} MiB once decoded`;
export const TOO_DEEP: string = `it is nested more than ${NESTING_MAX} levels deep`;

export function isIndex(step: string): boolean {
  return /^\d+$/.test(step);
}

/** An index picks from an array; a name maps over it. Undefined where the path leads nowhere. */
export function valueAt(value: unknown, path: Path, from: number = 0): unknown {
  const step = path[from];
  if (step === undefined) return value;
  if (typeof value !== "object" || value === null) return undefined;
  if (Array.isArray(value) || value instanceof Uint8Array) {
    if (isIndex(step)) return valueAt(value[Number(step)], path, from + 1);
    if (value instanceof Uint8Array) return undefined;
    const items = value.map((item) => valueAt(item, path, from));
    return items.length > 0 && items.every((item) => item === undefined) ? undefined : items;
  }
  if (!Object.hasOwn(value, step)) return undefined;
  return valueAt((value as Record<string, unknown>)[step], path, from + 1);
}

/** Text from outside, cut short and quoted for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}

/** A fault inside a value. Each enclosing level adds its step to the path. */
export class ValueFault extends Error {
  readonly path: (string | number)[] = [];

  static within(step: string | number, error: unknown): ValueFault {
    const fault = error instanceof ValueFault ? error : new ValueFault(messageOf(error));
    fault.path.unshift(step);
    return fault;
  }
}

/** Such as `cannot store the value at poses[2].x: …`. */
export function badValue(subject: string, error: unknown): BadRecordError {
  const path = error instanceof ValueFault ? error.path : [];
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`));
  const place = steps.join("").replace(/^\./, "");
  const shown = place.length > 200 ? `${place.slice(0, 200)}…` : place;
  return new BadRecordError(`${subject}${shown === "" ? "" : ` at ${shown}`}: ${messageOf(error)}`);
}

type Plain =
  null | boolean | number | bigint | string | Uint8Array | unknown[] | Record<string, unknown>;

/** What a JavaScript value is stored as. Only the top level is converted. */
export function plainOf(value: unknown): Plain {
  if (typeof value === "function" || typeof value === "symbol") {
    throw new ValueFault(`a ${typeof value} is not data`);
  }
  if (typeof value !== "object" || value === null) return (value ?? null) as Plain;
  if (Array.isArray(value) || value instanceof Uint8Array) return value;
  if (!("toJSON" in value) || typeof value.toJSON !== "function") return plainObjectOf(value);
  const json: unknown = value.toJSON();
  return typeof json === "object" && json !== null ? plainObjectOf(json) : plainOf(json);
}

function plainObjectOf(value: object): Plain {
  if (value.constructor === Object || Array.isArray(value)) return value as Plain;
  if (value instanceof Uint8Array) return value;
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (value instanceof DataView || value instanceof Uint8ClampedArray) {
    return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  }
  if (ArrayBuffer.isView(value)) return itemsOf(value as Float64Array);
  if (value instanceof Set) return Array.from(value);
  if (value instanceof Map) return Object.fromEntries(Array.from(value, textKeyed));
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  if (value instanceof RegExp) return String(value);
  if (value instanceof Number || value instanceof String || value instanceof Boolean) {
    return value.valueOf();
  }
  if (value instanceof Promise || value instanceof WeakMap || value instanceof WeakSet) {
    throw new ValueFault(`a ${value.constructor.name} is not data`);
  }
  return value as Plain;
}

function itemsOf(typed: Float64Array): unknown[] {
  if (typed.length * VALUE_BYTES > DECODED_BYTES_MAX) throw new ValueFault(TOO_LARGE_DECODED);
  return Array.from(typed);
}

function textKeyed([key, item]: [unknown, unknown]): [string, unknown] {
  return [keyText(key), item];
}

/** JSON has only text keys, so a map's numbers, booleans and nulls become text. */
export function keyText(key: unknown): string {
  if (Object(key) === key || typeof key === "symbol") {
    throw new ValueFault("a key of a map must be text or a number");
  }
  return String(key);
}

/** Refuses to go into a container that is one of its own ancestors, or that lies too deep. */
export function checkNesting(value: unknown, ancestors: readonly unknown[], max: number): void {
  if (ancestors.includes(value)) throw new ValueFault("it contains itself");
  if (ancestors.length >= max) throw new ValueFault(TOO_DEEP);
}
