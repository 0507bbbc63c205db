import { createHash } from "node:crypto";
import { z } from "zod";
import { defineMeasurement } from "../../api/measurement.js";
import { word } from "../options.js";
import { NUMBER, objectOf } from "../sample-schema.js";

const bound = z.number().min(Number.MIN_SAFE_INTEGER).max(Number.MAX_SAFE_INTEGER);

const config = z
  .strictObject({
    type: word(["integer", "double"]).default("integer").describe("Whole numbers, or any."),
    min: bound.default(0).describe("The lowest value."),
    max: bound.default(100).describe("The highest value. A `double` stays below it."),
    seed: z
      .int()
      .default(-1)
      .describe("From 0 up, every run gives the same values. Below 0, each run differs."),
  })
  .refine(({ min, max }) => min < max, { path: ["max"], error: "max must be above min" })
  .refine(({ type, min, max }) => type === "double" || min >= max || Math.ceil(min) <= max, {
    path: ["max"],
    error: 'no whole number lies between min and max: set type to "double"',
  });

/** Fractions from 0 up to 1 that depend on the seed alone, on any version of Node. */
function seeded(seed: number): () => number {
  let drawn = 0;
  return () =>
    createHash("sha256").update(`${seed} ${drawn++}`).digest().readUIntBE(0, 6) / 2 ** 48;
}

export const random = defineMeasurement({
  kind: "random",
  description: "A random number, to try a pipeline with.",
  config,
  sampleSchema: objectOf({ value: NUMBER }),
  create({ type, min, max, seed }) {
    const fraction = seed < 0 ? Math.random : seeded(seed);
    if (type === "double") return { sample: () => ({ value: min + fraction() * (max - min) }) };
    const [lowest, choices] = [Math.ceil(min), Math.floor(max) - Math.ceil(min) + 1];
    return { sample: () => ({ value: lowest + Math.floor(fraction() * choices) }) };
  },
});
