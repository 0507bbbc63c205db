import fc from "fast-check";
import { codecFor } from "../../src/formats/payload.js";

export const RULE = "=".repeat(80);

/** A schema from the root's text and the text of each type that it uses. */
export function schemaOf(root: string, used: Record<string, string> = {}) {
  const sections = Object.entries(used).map(([name, text]) => `${RULE}\nMSG: ${name}\n${text}`);
  return { name: "p/msg/Root", encoding: "ros2msg", text: [root, ...sections].join("\n") };
}

export function codecOf(root: string, used: Record<string, string> = {}) {
  return codecFor({ encoding: "cdr", schema: schemaOf(root, used) });
}

export function hex(text: string) {
  return Buffer.from(text.replaceAll(" ", ""), "hex");
}

/** A little-endian message with this body. */
export function cdr(body: string) {
  return hex(`00010000${body}`);
}

const integer = (min: number, max: number) => fc.integer({ min, max });
const int32 = integer(-(2 ** 31), 2 ** 31 - 1);
const uint32 = integer(0, 2 ** 32 - 1);

const VALUES: Record<string, fc.Arbitrary<unknown>> = {
  bool: fc.boolean(),
  byte: integer(0, 255),
  char: integer(0, 255),
  int8: integer(-128, 127),
  uint8: integer(0, 255),
  int16: integer(-32768, 32767),
  uint16: integer(0, 65535),
  int32,
  uint32,
  int64: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  uint64: fc.bigInt(0n, 2n ** 64n - 1n),
  float32: fc.float(),
  float64: fc.oneof(fc.double(), fc.constant(0), fc.double({ min: -100, max: 100 })),
  string: fc.oneof(fc.string(), fc.string({ unit: "binary" }), fc.string({ minLength: 60 })),
  "string<=5": fc.string({ maxLength: 5 }),
  "builtin_interfaces/Time": fc.record({ sec: int32, nanosec: uint32 }, { noNullPrototype: true }),
};

const SUFFIXES: Record<string, fc.ArrayConstraints | undefined> = {
  "": undefined,
  "[]": { maxLength: 4 },
  "[<=2]": { maxLength: 2 },
  "[1]": { minLength: 1, maxLength: 1 },
  "[3]": { minLength: 3, maxLength: 3 },
};

const fieldPlan = fc.record({
  primitive: fc.constantFrom(...Object.keys(VALUES)),
  nested: fc.option(fc.nat(), { freq: 2 }),
  suffix: fc.constantFrom("", "", ...Object.keys(SUFFIXES)),
});

/** A random schema, in which a type uses only those before it, with one random value of it. */
export const randomMessage = fc
  .array(fc.array(fieldPlan, { maxLength: 6 }), { minLength: 1, maxLength: 4 })
  .chain((plans) => {
    const texts: string[] = [];
    const values: fc.Arbitrary<unknown>[] = [];
    for (const plan of plans) {
      const lines = [];
      const model = {};
      for (const [index, { primitive, nested, suffix }] of plan.entries()) {
        const earlier = nested === null || texts.length === 0 ? -1 : nested % texts.length;
        const item = values[earlier] ?? VALUES[primitive];
        const type = earlier < 0 ? primitive : `p/T${earlier}`;
        const array = suffix && fc.array(item, SUFFIXES[suffix]);
        const isBytes = array && ["byte", "char", "uint8"].includes(type);
        lines.push(`${type}${suffix} f${index}`);
        model[`f${index}`] = isBytes ? array.map((items) => Uint8Array.from(items)) : array || item;
      }
      texts.push(lines.join("\n"));
      values.push(fc.record(model, { noNullPrototype: true }));
    }
    const used = Object.fromEntries(texts.slice(0, -1).map((text, at) => [`p/T${at}`, text]));
    return values.at(-1).map((value) => ({ schema: schemaOf(texts.at(-1), used), value }));
  });

/** Foxglove's typed arrays as the plain arrays that we give. */
export function withPlainArrays(value) {
  if (value instanceof Uint8Array) return Uint8Array.from(value);
  if (Array.isArray(value) || ArrayBuffer.isView(value)) return Array.from(value, withPlainArrays);
  if (typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([k, v]) => [k, withPlainArrays(v)]));
}
