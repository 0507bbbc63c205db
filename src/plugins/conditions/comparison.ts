import type { Condition } from "../api/condition.js";
import type { CollectorContext } from "../api/measurement.js";
import { lookUp, stepsOfKey } from "./key.js";
import { wholeMatcher } from "./regex.js";

export const OPERATORS = ["eq", "ne", "gt", "ge", "lt", "le", "match", "exists"] as const;

type Scalar = boolean | number | string;

export interface Comparison {
  readonly key: string;
  readonly comparison: (typeof OPERATORS)[number];
  readonly value?: Scalar | readonly Scalar[];
  readonly regex?: string;
  readonly order_matters?: boolean;
  /** The operand's type, where the kind of Condition tells what its digits cannot. */
  readonly numbers?: "integer" | "double";
}

/** Undefined when the value is of the wrong type. */
type Test = (value: unknown) => boolean | undefined;

type TypeName = "boolean" | "string" | "integer" | "double" | "number";

/** A whole `number` may have been written as 5 or as 5.0, so it passes for either. */
const TYPES: Record<TypeName, (value: unknown) => boolean> = {
  boolean: (value) => typeof value === "boolean",
  string: (value) => typeof value === "string",
  integer: (value) => typeof value === "bigint" || Number.isInteger(value),
  double: (value) => typeof value === "number" && !Number.isNaN(value),
  number: (value) => TYPES.integer(value) || TYPES.double(value),
};

/** Below, at or above 0. Unlike `===`, this compares a bigint with a number by value. */
function order(left: unknown, right: unknown): number {
  return (
    Number((left as number) > (right as number)) - Number((left as number) < (right as number))
  );
}

const ACCEPTS = {
  eq: (sign: number): boolean => sign === 0,
  ne: (sign: number): boolean => sign !== 0,
  gt: (sign: number): boolean => sign > 0,
  ge: (sign: number): boolean => sign >= 0,
  lt: (sign: number): boolean => sign < 0,
  le: (sign: number): boolean => sign <= 0,
};

function typeOf({ value, numbers }: Comparison): TypeName | undefined {
  const operands = [value].flat();
  if (numbers || operands.length === 0) return numbers;
  if (typeof operands[0] !== "number") return typeof operands[0] as TypeName;
  return operands.every(Number.isInteger) ? "number" : "double";
}

function listTest(
  { value, order_matters = true }: Comparison,
  hasType: (item: unknown) => boolean,
  accepts: (sign: number) => boolean,
): Test {
  const arranged = (items: Iterable<unknown>): unknown[] =>
    order_matters ? [...items] : [...items].sort(order);
  const expected = arranged(value as readonly Scalar[]);
  return (list) => {
    if (!(Array.isArray(list) || list instanceof Uint8Array)) return undefined;
    if (!list.every(hasType)) return undefined;
    const isEqual =
      list.length === expected.length &&
      arranged(list).every((item, index) => order(item, expected[index]) === 0);
    return accepts(isEqual ? 0 : 1);
  };
}

function testFor(options: Comparison, context: CollectorContext): { test: Test; needs: string } {
  const { comparison, value: operand } = options;
  if (comparison === "exists") return { test: (value) => value !== undefined, needs: "" };
  if (comparison === "match") {
    const match = wholeMatcher([options.regex ?? ""], context.clock);
    const test: Test = (value) => (typeof value === "string" ? match([value])[0] : undefined);
    return { test, needs: "string" };
  }
  const [type, accepts] = [typeOf(options), ACCEPTS[comparison]];
  const hasType = type ? TYPES[type] : (): boolean => true;
  if (Array.isArray(operand)) {
    return { test: listTest(options, hasType, accepts), needs: `list of ${type ?? "anything"}` };
  }
  const test: Test = (value) => (hasType(value) ? accepts(order(value, operand)) : undefined);
  return { test, needs: String(type) };
}

/** As in DC, a missing key or a value of the wrong type is false, even for `ne`. */
export function createComparison(options: Comparison, context: CollectorContext): Condition {
  const steps = stepsOfKey(options.key);
  const { test, needs } = testFor(options, context);
  let hasWarned = false;
  return {
    holds(sample) {
      const value = lookUp(sample, steps);
      const verdict = test(value);
      if (verdict === undefined && !hasWarned) {
        hasWarned = true;
        const fault = value === undefined ? "is missing from a sample" : `is not of type ${needs}`;
        context.log.warn(
          {},
          `the Condition "${context.id}" is false when "${options.key}" ${fault}`,
        );
      }
      return verdict ?? false;
    },
  };
}
