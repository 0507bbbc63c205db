import { z } from "zod";
import { defineCondition } from "../api/condition.js";
import { word } from "../measurements/options.js";
import { createComparison, OPERATORS } from "./comparison.js";
import { key } from "./key.js";
import { regex } from "./regex.js";

export const sampleKey: z.ZodString = key.describe(
  "The field of the sample. `/` goes into an object or a list, as in `linear/x`.",
);

export const wholeRegex: z.ZodString = regex.describe(
  "A JavaScript regular expression that the whole text must match.",
);

export const orderMatters: z.ZodDefault<z.ZodBoolean> = z
  .boolean()
  .default(true)
  .describe("With `false`, a list equals any rearrangement of itself.");

const scalars = [z.boolean(), z.number(), z.string()] as const;

export const comparisonKeys = z
  .strictObject({
    key: sampleKey,
    comparison: word(OPERATORS).describe("How to compare the field with `value` or `regex`."),
    value: z
      .union([...scalars, z.array(scalars[0]), z.array(scalars[1]), z.array(scalars[2])], {
        error: "expected a boolean, a number, text, or a list of one of those",
      })
      .optional()
      .describe("What to compare with. `match` and `exists` need none."),
    regex: regex.optional().describe(`For \`match\`. ${wholeRegex.description}`),
    order_matters: orderMatters,
  })
  .superRefine(({ comparison, value, regex }, context) => {
    const need = (name: string, what: string): void =>
      context.addIssue({ code: "custom", path: [name], message: `"${comparison}" needs ${what}` });
    if (comparison === "exists") return;
    if (comparison === "match") {
      if (regex === undefined) need("regex", "a regex");
    } else if (value === undefined) {
      need("value", "a value");
    } else if (comparison !== "eq" && comparison !== "ne" && typeof value !== "number") {
      // As a fault of type, so that a variable's text is read as a number.
      const message = `"${comparison}" needs a number`;
      context.addIssue({ code: "invalid_type", expected: "number", path: ["value"], message });
    }
  });

export const compare = defineCondition({
  kind: "compare",
  description: "Holds when a field of the sample compares as asked with a value.",
  config: comparisonKeys,
  create: createComparison,
});
