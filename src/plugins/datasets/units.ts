/** The units of UCUM that robots use, with its prefixes, `.`, `/` and exponents: `km/h`, `m.s-2`. */

const BASES: readonly string[] = ["m", "s", "g", "A", "K", "rad", "bit"];

/** A value in this unit is `value * factor + offset` in base units. */
interface Unit {
  readonly factor: number;
  readonly offset: number;
  /** The exponent of each of `BASES`. */
  readonly powers: readonly number[];
}

const PREFIXES: Readonly<Record<string, number>> = {
  p: 1e-12,
  n: 1e-9,
  u: 1e-6,
  m: 1e-3,
  c: 1e-2,
  d: 1e-1,
  h: 1e2,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
};

type Definition = readonly [factor: number, of: string, offset?: number];

const PREFIXABLE: ReadonlyMap<string, Definition> = new Map([
  ["Hz", [1, "s-1"]],
  ["N", [1, "kg.m/s2"]],
  ["Pa", [1, "N/m2"]],
  ["bar", [1e5, "Pa"]],
  ["J", [1, "N.m"]],
  ["W", [1, "J/s"]],
  ["C", [1, "A.s"]],
  ["V", [1, "W/A"]],
  ["Ohm", [1, "V/A"]],
  ["T", [1, "V.s/m2"]],
  ["G", [1e-4, "T"]],
  ["L", [1, "dm3"]],
  ["By", [8, "bit"]],
  ["Cel", [1, "K", 273.15]],
  ["[g]", [9.80665, "m/s2"]],
]);

const PLAIN: ReadonlyMap<string, Definition> = new Map([
  ["%", [0.01, "1"]],
  ["min", [60, "s"]],
  ["h", [60, "min"]],
  ["d", [24, "h"]],
  ["deg", [Math.PI / 180, "rad"]],
  ["circ", [2 * Math.PI, "rad"]],
  ["[degF]", [5 / 9, "K", (459.67 * 5) / 9]],
  ["[in_i]", [0.0254, "m"]],
  ["[ft_i]", [12, "[in_i]"]],
  ["[mi_i]", [5280, "[ft_i]"]],
  ["[kn_i]", [1852, "m/h"]],
  ["[psi]", [6894.757293168362, "Pa"]],
]);

function atom(name: string, definitions: ReadonlyMap<string, Definition>): Unit | undefined {
  if (BASES.includes(name)) {
    return { factor: 1, offset: 0, powers: BASES.map((base) => Number(base === name)) };
  }
  const definition = definitions.get(name);
  if (!definition) return undefined;
  const [factor, of, offset = 0] = definition;
  const unit = parseUnit(of);
  return { factor: factor * unit.factor, offset, powers: unit.powers };
}

function prefixedAtom(name: string): Unit | undefined {
  const whole = atom(name, PLAIN) ?? atom(name, PREFIXABLE);
  if (whole) return whole;
  for (const [prefix, factor] of Object.entries(PREFIXES)) {
    const unit = name.startsWith(prefix) ? atom(name.slice(prefix.length), PREFIXABLE) : undefined;
    if (unit) return { ...unit, factor: factor * unit.factor };
  }
  return undefined;
}

function parseUnit(code: string): Unit {
  let factor = 1;
  let powers = BASES.map(() => 0);
  for (const term of code.split(/(?=[./])/)) {
    if (term === "1") continue;
    const [, operator, name = "", exponent = "1"] = /^([./]?)(\D+?)(-?\d)?$/.exec(term) ?? [];
    const unit = prefixedAtom(name);
    if (!unit) {
      throw new Error(
        `${JSON.stringify(code)} is not a known unit: write a UCUM code, such as mV, km/h, m/s2, deg or Cel`,
      );
    }
    // A temperature's zero counts only when it stands alone: Cel/s is the same as K/s.
    if (name === code) return unit;
    const power = Number(exponent) * (operator === "/" ? -1 : 1);
    factor *= unit.factor ** power;
    powers = powers.map((sum, base) => sum + (unit.powers[base] ?? 0) * power);
  }
  return { factor, offset: 0, powers };
}

/** Throws when a unit is unknown, or the two measure different things. */
export function unitConverter(fromCode: string, toCode: string): (value: number) => number {
  const [from, to] = [parseUnit(fromCode), parseUnit(toCode)];
  if (from.powers.some((power, base) => power !== to.powers[base])) {
    throw new Error(`${fromCode} cannot be converted to ${toCode}: they measure different things`);
  }
  const tidy = (value: number): number => Number(value.toPrecision(15));
  const shift = tidy((from.offset - to.offset) / to.factor);
  // Dividing by 1000 is exact where multiplying by 0.001 is not.
  const divisor = tidy(to.factor / from.factor);
  if (Number.isInteger(divisor)) return (value) => value / divisor + shift;
  const ratio = from.factor / to.factor;
  const factor = Number.isInteger(tidy(ratio)) ? tidy(ratio) : ratio;
  return (value) => value * factor + shift;
}

/** `m/s` and `m.s-1` are the same. A label that is no UCUM code is the same only as itself. */
export function isSameUnit(one: string, other: string): boolean {
  try {
    const convert = unitConverter(one, other);
    return convert(0) === 0 && convert(1) === 1;
  } catch {
    return one === other;
  }
}
