/** The Conditions that DC has replaced with Compare. Files that name them still run. */
import { z } from "zod";
import { defineCondition } from "../api/condition.js";
import { orderMatters, sampleKey, wholeRegex } from "./compare.js";
import { type Comparison, createComparison } from "./comparison.js";

type Keys = Omit<Comparison, "comparison" | "numbers"> & { readonly include_value?: boolean };

function olderKind<const Kind extends string, Input>(
  kind: Kind,
  config: z.ZodType<Keys, Input>,
  comparison: Comparison["comparison"],
  numbers?: Comparison["numbers"],
): ReturnType<typeof defineCondition<Kind, Keys, Input>> {
  const strict = comparison === "le" ? "lt" : "gt";
  return defineCondition({
    kind,
    description: `An older name for \`compare\` with \`comparison: ${comparison}\`.`,
    config,
    create(keys, context) {
      const operator = keys.include_value === false ? strict : comparison;
      return createComparison({ ...keys, comparison: operator, numbers }, context);
    },
  });
}

type WithValue<
  Value extends z.ZodType,
  More extends z.ZodRawShape = Record<never, never>,
> = z.ZodObject<{ key: typeof sampleKey; value: Value } & More, z.core.$strict>;

const includeValue = z.boolean().default(true).describe("Whether `value` itself passes.");

function equal<Value extends z.ZodType>(value: Value): WithValue<Value> {
  return z.strictObject({ key: sampleKey, value: value.describe("What to compare with.") });
}

function list<Item extends z.ZodType>(
  item: Item,
): WithValue<z.ZodArray<Item>, { order_matters: typeof orderMatters }> {
  return z.strictObject({ ...equal(z.array(item)).shape, order_matters: orderMatters });
}

const doubleLimit = equal(z.number()).extend({ include_value: includeValue });
const integerLimit = equal(z.int()).extend({ include_value: includeValue });
const keyAlone = z.strictObject({ key: sampleKey });

export const boolEqual = olderKind("bool_equal", equal(z.boolean()), "eq");
export const doubleEqual = olderKind("double_equal", equal(z.number()), "eq", "double");
export const integerEqual = olderKind("integer_equal", equal(z.int()), "eq", "integer");
export const listBoolEqual = olderKind("list_bool_equal", list(z.boolean()), "eq");
export const listDoubleEqual = olderKind("list_double_equal", list(z.number()), "eq", "double");
export const listIntegerEqual = olderKind("list_integer_equal", list(z.int()), "eq", "integer");
export const listStringEqual = olderKind("list_string_equal", list(z.string()), "eq");
export const doubleInferior = olderKind("double_inferior", doubleLimit, "le", "double");
export const doubleSuperior = olderKind("double_superior", doubleLimit, "ge", "double");
export const integerInferior = olderKind("integer_inferior", integerLimit, "le", "integer");
export const integerSuperior = olderKind("integer_superior", integerLimit, "ge", "integer");
export const stringMatch = olderKind(
  "string_match",
  keyAlone.extend({ regex: wholeRegex }),
  "match",
);
export const exist = olderKind("exist", keyAlone, "exists");
