import type { Fault } from "../faults.js";
import { isMapping } from "../mapping.js";
import type { KeyPath } from "../model.js";
import { expandVariables, mayReveal } from "../variables.js";

const UNSET_IN_SECRET =
  "as in DC, $ starts a variable here, and that one is not set; put the whole secret in a variable";

/** A translated value with its variables filled in. One that has no value is left, and a fault. */
export function expandAll(value: unknown, faults: Fault[], path: KeyPath = []): unknown {
  if (typeof value === "string") {
    const fault = (message: string): unknown =>
      faults.push({ path, message: mayReveal(value, path) ? UNSET_IN_SECRET : message });
    return expandVariables(value, process.env, fault);
  }
  const inner = (step: string | number, member: unknown): unknown =>
    expandAll(member, faults, [...path, step]);
  if (Array.isArray(value)) return value.map((item, index) => inner(index, item));
  if (!isMapping(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [key, inner(key, member)]),
  );
}
