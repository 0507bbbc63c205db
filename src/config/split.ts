import { z } from "zod";
import { isMapping } from "./mapping.js";

/** The keys that an object's schema names, through any refinement, default or transform. */
export function keysOf(schema: z.core.$ZodType | undefined): string[] {
  if (schema instanceof z.ZodObject) return Object.keys(schema.shape);
  if (schema instanceof z.ZodPipe) return [...keysOf(schema.in), ...keysOf(schema.out)];
  const inner = (schema?._zod.def as { innerType?: z.core.$ZodType } | undefined)?.innerType;
  return inner ? keysOf(inner) : [];
}

/** An entry's `config` in two: what the engine applies, and the plugin's own. A key can be both. */
export function splitConfig(
  config: unknown,
  sharedKeys: readonly string[],
  ownKeys: readonly string[],
): { shared: unknown; own: unknown } {
  if (!isMapping(config)) return { shared: {}, own: config ?? {} };
  const part = (has: (key: string) => boolean): unknown =>
    Object.fromEntries(Object.entries(config).filter(([key]) => has(key)));
  return {
    shared: part((key) => sharedKeys.includes(key)),
    own: part((key) => ownKeys.includes(key) || !sharedKeys.includes(key)),
  };
}
