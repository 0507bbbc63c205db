/**
 * A checksum shows that bytes are as they were written, and not that the writer was sound. So
 * stored JSON is checked for the shape that its reader relies on, and is damage without it.
 * A shape says nothing of what plugins supply, since refusing that would lose Records.
 */
export type Shape = (value: unknown) => boolean;

export const isText: Shape = (value) => typeof value === "string";

export const isCount: Shape = (value) => Number.isSafeInteger(value) && (value as number) >= 0;

export const isObject: Shape = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export function listOf(item: Shape): Shape {
  return (value) => Array.isArray(value) && value.every(item);
}

export function namedOf(item: Shape): Shape {
  return (value) => isObject(value) && Object.values(value as object).every(item);
}

export function optional(shape: Shape): Shape {
  return (value) => value === undefined || shape(value);
}

/** Other keys may be there too. */
export function objectOf(keys: Readonly<Record<string, Shape>>): Shape {
  const wanted = Object.entries(keys);
  return (value) =>
    isObject(value) && wanted.every(([key, fits]) => fits((value as Record<string, unknown>)[key]));
}

export const isCounts: Shape = namedOf(isCount);

export const isSourceCounts: Shape = objectOf({ filtered: isObject, dead: isObject });

/** Undefined unless it is JSON of that shape. */
export function parseShaped<Value>(json: string, fits: Shape): Value | undefined {
  try {
    const value: unknown = JSON.parse(json);
    return fits(value) ? (value as Value) : undefined;
  } catch {
    return undefined;
  }
}
