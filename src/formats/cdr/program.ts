/**
 * The pieces that generated decoders are made of.
 *
 * No text of a schema is ever put in the source. That is made of the fixed strings in this folder,
 * of numbers, and of what `literal` returns, which is hexadecimal escapes between two quotes.
 *
 * In a generated function `c` is the Cursor, `v` its view, `le` its byte order and `p` the offset.
 * `p` is a local for speed, so it is handed to `c.at` around every call that reads.
 */
import { bytesMinOf, type Field, itemDecodedBytes } from "../msg/message-type.js";
import { type ArrayShape, PRIMITIVE_BYTES, type Primitive } from "../msg/syntax.js";

export type Scalar = Exclude<Primitive, "string" | "wstring">;

const READS: Readonly<Record<Scalar, string>> = {
  bool: "v.getUint8(p) !== 0",
  byte: "v.getUint8(p)",
  int8: "v.getInt8(p)",
  uint8: "v.getUint8(p)",
  int16: "v.getInt16(p, le)",
  uint16: "v.getUint16(p, le)",
  int32: "v.getInt32(p, le)",
  uint32: "v.getUint32(p, le)",
  int64: "v.getBigInt64(p, le)",
  uint64: "v.getBigUint64(p, le)",
  float32: "v.getFloat32(p, le)",
  float64: "v.getFloat64(p, le)",
};

export function isScalar(type: Field["type"]): type is Scalar {
  return typeof type === "string" && Object.hasOwn(READS, type);
}

/** A string literal in which every character is escaped. */
export function literal(text: string): string {
  const escapes = text.split("").map((unit) => unit.charCodeAt(0).toString(16).padStart(4, "0"));
  return `"${escapes.map((hex) => `\\u${hex}`).join("")}"`;
}

export function align(type: Scalar): string {
  const size = PRIMITIVE_BYTES[type];
  if (size === 1) return "";
  // The header's four bytes do not count, which only shifts the alignment to eight.
  return size === 8 ? "p = ((p + 3) & -8) + 4;" : `p = (p + ${size - 1}) & ${-size};`;
}

/** Hands an aligned scalar to the statement that `use` makes, and steps over it. */
export function readScalar(type: Scalar, use: (value: string) => string): string {
  return `${use(READS[type])} p += ${PRIMITIVE_BYTES[type]};`;
}

export function withCursor(statement: string): string {
  return `c.at = p; ${statement} p = c.at;`;
}

/** Sets `n` to an array's checked count, and moves to its first item. */
export function openArray(field: Field, { kind, length }: ArrayShape): string {
  const count = kind === "fixed" ? length : `c.count(${length})`;
  const admit = `c.admit(n, ${bytesMinOf(field.type)}, ${itemDecodedBytes(field)});`;
  // An empty sequence is not padded for the items that it lacks.
  const padding = isScalar(field.type) ? `if (n > 0) { ${align(field.type)} }` : "";
  return `${withCursor(`n = ${count}; ${admit}`)} ${padding}`;
}

/** A set of generated functions. One per type keeps the source as small as the schema. */
export class Program {
  readonly #names = new Map<object, string>();
  readonly #functions: string[] = [];

  /** The name of the function for `key`. Its parts are made on first use. */
  function(key: object, make: () => { steps: readonly string[]; result?: string }): string {
    let name = this.#names.get(key);
    if (name !== undefined) return name;
    name = `f${this.#names.size}`;
    this.#names.set(key, name);
    const { steps, result = "" } = make();
    this.#functions.push(
      `function ${name}(c, out) {`,
      "const v = c.view, le = c.littleEndian; let p = c.at, n = 0;",
      // A type without fields is written as one byte.
      steps.length === 0 ? "p += 1;" : steps.join("\n"),
      `c.at = p; return ${result}; }`,
    );
    return name;
  }

  /** Evaluates `entry` beside the functions. It sees each of `data` under its key. */
  link<T>(entry: string, data: Readonly<Record<string, unknown>> = {}): T {
    const source = `"use strict";\n${this.#functions.join("\n")}\nreturn ${entry};`;
    return new Function(...Object.keys(data), source)(...Object.values(data));
  }
}
