import { bufferOf } from "../../../support/bytes.js";

/** A message's `uint8[]`, which in JSON is base64 or a list. Undefined for anything else. */
export function bytesIn(field: unknown): Uint8Array | undefined {
  if (field instanceof Uint8Array) return field;
  if (typeof field === "string") return Buffer.from(field, "base64");
  return Array.isArray(field) ? Uint8Array.from(field, Number) : undefined;
}

export function base64Of(bytes: Uint8Array): string {
  return bufferOf(bytes).toString("base64");
}
