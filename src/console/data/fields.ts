/** Numeric fields by dotted name. A key may itself hold dots, as in a flattened Record. */

const FIELDS_MAX = 256;

/** A scan has hundreds of ranges and a covariance 36 cells, which would crowd out the rest. */
const ITEMS_MAX = 8;

export function numberOf(value: unknown): number | undefined {
  const number = typeof value === "bigint" ? Number(value) : value;
  return Number.isFinite(number) ? (number as number) : undefined;
}

function hasFields(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !(value instanceof Uint8Array);
}

/** The name of a payload that is just a number. */
const WHOLE = "value";

/** The fields that any of the payloads has. */
export function numericFields(...payloads: unknown[]): string[] {
  const names = new Set<string>();
  const visit = (value: unknown, name: string | undefined): void => {
    if (numberOf(value) !== undefined) names.add(name ?? WHOLE);
    if (!hasFields(value)) return;
    for (const [key, item] of Object.entries(
      Array.isArray(value) ? value.slice(0, ITEMS_MAX) : value,
    )) {
      if (names.size < FIELDS_MAX) visit(item, name === undefined ? key : `${name}.${key}`);
    }
  };
  for (const data of payloads) visit(data, undefined);
  return [...names];
}

function numberUnder(value: unknown, name: string): number | undefined {
  if (!hasFields(value)) return undefined;
  if (Object.hasOwn(value, name)) return numberOf(value[name]);
  for (let dot = name.indexOf("."); dot >= 0; dot = name.indexOf(".", dot + 1)) {
    const key = name.slice(0, dot);
    const found = Object.hasOwn(value, key) && numberUnder(value[key], name.slice(dot + 1));
    if (typeof found === "number") return found;
  }
  return undefined;
}

export function numberAt(data: unknown, name: string): number | undefined {
  return name === WHOLE && !hasFields(data) ? numberOf(data) : numberUnder(data, name);
}

/** A laser's beam without a return has no number, so the fields with the most numbers come first. */
export function changingFields(fields: readonly string[], payloads: readonly unknown[]): string[] {
  return fields
    .map((name) => ({ name, values: payloads.flatMap((data) => numberAt(data, name) ?? []) }))
    .filter(({ values }) => values.some((value) => value !== values[0]))
    .sort((a, b) => b.values.length - a.values.length)
    .map(({ name }) => name);
}

/** Past this many dots, a name has too many readings to try each. */
const DOTS_MAX = 5;

/** The paths that `numberAt` may follow for a name, for a store that looks in its own JSON. */
export function pathsOf(name: string): string[][] {
  const steps = name.split(".");
  if (name === WHOLE) return [steps, []];
  if (steps.length > DOTS_MAX + 1) return [steps, [name]];
  const from = (start: number): string[][] =>
    start === steps.length
      ? [[]]
      : steps.slice(start).flatMap((_, more) => {
          const key = steps.slice(start, start + more + 1).join(".");
          return from(start + more + 1).map((rest) => [key, ...rest]);
        });
  return from(0);
}

/** The robot that a payload names, as the fleet's `robot_odom` does. */
export function robotIdOf(data: unknown): string | undefined {
  return hasFields(data) && typeof data.robot_id === "string" ? data.robot_id : undefined;
}
