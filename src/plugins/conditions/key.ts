/** A key is a JSON pointer without its first slash: `a/0/b`, with `~1` for `/` and `~0` for `~`. */
import { z } from "zod";
import { type Path, plainOf } from "../../formats/payload-value.js";

export const key: z.ZodString = z.string().min(1).max(1024);

/** A key is a JSON Pointer, so a dot is part of a name. */
export function stepsOfKey(key: string): Path {
  const steps = key.replace(/^\//, "").split("/");
  return steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
}

export function escapeStep(step: string): string {
  return step.replaceAll("~", "~0").replaceAll("/", "~1");
}

/** Undefined where the sample has nothing. Unlike a field's path, a name never maps over a list. */
export function lookUp(sample: unknown, steps: Path): unknown {
  let value: unknown = plainOf(sample);
  for (const step of steps) {
    if (typeof value !== "object" || value === null) return undefined;
    if (!Object.prototype.propertyIsEnumerable.call(value, step)) return undefined;
    const inner = (value as Record<string, unknown>)[step];
    value = inner === undefined ? undefined : plainOf(inner);
  }
  return value;
}
