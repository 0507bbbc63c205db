import type { JsonValue } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import { HIDDEN, isPlain, type Mask, SECRET_KEY } from "../../support/redact.js";

const TEXT_LENGTH_MAX = 500;
const VALUES_MAX = 100;
const DEPTH_MAX = 5;

export function cutShort(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

/** A bounded copy as JSON, without functions, secrets or the insides of class instances. */
export function presentable(given: unknown, mask: Mask): JsonValue {
  let valuesLeft = VALUES_MAX;
  const copy = (value: unknown, depth: number): JsonValue => {
    valuesLeft--;
    if (value === undefined || value === null) return null;
    if (typeof value === "boolean" || Number.isFinite(value)) return value as boolean | number;
    if (typeof value !== "object" || value instanceof Error) {
      return cutShort(mask(messageOf(value)), TEXT_LENGTH_MAX);
    }
    const kind = value.constructor?.name;
    if (!isPlain(value)) return `[${kind}]`;
    if (depth >= DEPTH_MAX) return "…";
    const entries: [string, JsonValue][] = [];
    for (const [key, item] of Object.entries(value)) {
      if (typeof item === "function" || item === undefined) continue;
      if (valuesLeft <= 0) {
        entries.push(["…", "…"]);
        break;
      }
      entries.push([key, SECRET_KEY.test(key) ? HIDDEN : copy(item, depth + 1)]);
    }
    return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
  };
  return copy(given, 0);
}
