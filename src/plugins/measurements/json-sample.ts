import { parseJson } from "../../formats/json/json.js";

export function isObject(value: unknown): value is Record<string, unknown> {
  const isList = Array.isArray(value) || value instanceof Uint8Array;
  return typeof value === "object" && value !== null && !isList;
}

/** As in DC, a value that is not an object goes under `message`, and null is no sample. */
export function asSample(value: unknown): Record<string, unknown> | undefined {
  if (value === undefined || value === null) return undefined;
  return isObject(value) ? value : { message: value };
}

/** Throws `BadRecordError`. */
export function parseSample(json: string): Record<string, unknown> | undefined {
  return json.trim() === "" ? undefined : asSample(parseJson(json));
}
