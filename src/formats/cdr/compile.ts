/**
 * Generates the decoders of a message type: to JSON text, to a value, and to selected fields.
 *
 * No text of a schema is ever put in the generated source. The source has only the fixed strings in
 * this file, numbers, and the results of `literal`, which are hexadecimal escapes between quotes.
 *
 * Each type is compiled once for a decoder, so the source grows with the schema and not with its
 * expansion. Every type takes at least one byte, so the bytes that remain bound each count. A second
 * limit bounds the decoded size, since one byte can stand for 64 nested objects. Generated code does
 * not track its place: when it fails, an interpreter walks the message again to name the field.
 *
 * In a generated function `c` is the cursor, `v` its view, `le` its byte order and `p` the offset.
 * `p` is a local for speed, so it is handed to `c.at` around every call that reads.
 */
import { type JsonText, pieceOf } from "../json/text.js";
import { typeAt } from "../msg/field-paths.js";
import {
  bytesMinOf,
  type Field,
  isByteArray,
  itemDecodedBytes,
  type Struct,
} from "../msg/message-type.js";
import { type ArrayShape, PRIMITIVE_BYTES, type Primitive } from "../msg/syntax.js";
import { isIndex, type Path, valueAt } from "../payload-value.js";
import type { CdrCursor } from "./cursor.js";

type Scalar = Exclude<Primitive, "string" | "wstring">;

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

function isScalar(type: Field["type"]): type is Scalar {
  return typeof type === "string" && Object.hasOwn(READS, type);
}

/** A string literal in which every character is escaped. */
export function literal(text: string): string {
  const escapes = text.split("").map((unit) => unit.charCodeAt(0).toString(16).padStart(4, "0"));
  return `"${escapes.map((hex) => `\\u${hex}`).join("")}"`;
}

function align(type: Scalar): string {
  const size = PRIMITIVE_BYTES[type];
  if (size === 1) return "";
  // The header's four bytes do not count, which only shifts the alignment to eight.
  return size === 8 ? "p = ((p + 3) & -8) + 4;" : `p = (p + ${size - 1}) & ${-size};`;
}

/** Hands an aligned scalar to the statement that `use` makes, and steps over it. */
function readScalar(type: Scalar, use: (value: string) => string): string {
  return `${use(READS[type])} p += ${PRIMITIVE_BYTES[type]};`;
}

function withCursor(statement: string): string {
  return `c.at = p; ${statement} p = c.at;`;
}

/** Sets `n` to an array's checked count, and moves to its first item. */
function openArray(field: Field, { kind, length }: ArrayShape): string {
  const count = kind === "fixed" ? length : `c.count(${length})`;
  const admit = `c.admit(n, ${bytesMinOf(field.type)}, ${itemDecodedBytes(field)});`;
  // An empty sequence is not padded for the items that it lacks.
  const padding = isScalar(field.type) ? `if (n > 0) { ${align(field.type)} }` : "";
  return `${withCursor(`n = ${count}; ${admit}`)} ${padding}`;
}

/** A set of generated functions. One function per type keeps the source as small as the schema. */
class Program {
  readonly #names = new Map<object, string>();
  readonly #functions: string[] = [];

  /** The name of the function for `key`. The function is generated on first use. */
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

  /** Evaluates `entry` beside the functions. `entry` can use each value of `data` by its key. */
  link<T>(entry: string, data: Readonly<Record<string, unknown>> = {}): T {
    const source = `"use strict";\n${this.#functions.join("\n")}\nreturn ${entry};`;
    return new Function(...Object.keys(data), source)(...Object.values(data));
  }
}

/** Goes from CDR to the bytes of the JSON, with no object or string in between. */
export function compileJson(root: Struct): (cursor: CdrCursor, out: JsonText) => void {
  const program = new Program();
  return program.link(struct(program, root));
}

function struct(program: Program, type: Struct): string {
  return program.function(type, () => {
    const steps = type.fields.map((field, index) => {
      const key = put(`${index === 0 ? "{" : ","}${JSON.stringify(field.name)}:`);
      return `${key} ${value(program, field)}`;
    });
    return { steps, result: `out.ascii("${steps.length === 0 ? "{}" : "}"}")` };
  });
}

function value(program: Program, field: Field): string {
  const { type, array } = field;
  if (!array) return `${isScalar(type) ? align(type) : ""} ${item(program, field)}`;
  const open = openArray(field, array);
  if (isByteArray(field)) return `${open} out.base64(c.bytes, p, p + n); p += n;`;
  let each = `${item(program, field)} ${put(",")}`;
  if (type === "float64") {
    // Covariances are mostly zeros.
    const other = `{ out.number(x); ${put(",")} }`;
    each = readScalar(type, (x) => `const x = ${x}; if (x === 0) ${put("0,")} else ${other}`);
  }
  const loop = `for (let i = 0; i < n; i++) { ${each} }`;
  // The closing bracket takes the place of the last comma.
  return `${open} ${put("[")} ${loop} if (n > 0) out.length -= 1; ${put("]")}`;
}

function item(program: Program, { type, stringBound }: Field): string {
  if (isScalar(type)) return readScalar(type, (scalar) => writeScalar(type, scalar));
  if (type === "wstring") return withCursor(`out.string(c.wstring(${stringBound}));`);
  if (type !== "string") return withCursor(`${struct(program, type)}(c, out);`);
  return withCursor(
    `{ const s = c.skipString(${stringBound}); out.utf8(c.bytes, s, c.textEnd(s)); }`,
  );
}

function writeScalar(type: Scalar, scalar: string): string {
  if (type === "bool") return `out.ascii(${scalar} ? "true" : "false");`;
  if (type === "int64" || type === "uint64") return `out.ascii(String(${scalar}));`;
  return `out.number(${scalar});`;
}

/** Writes fixed text as numbers, four bytes at a time. The last word may overhang. */
function put(text: string): string {
  const { words, size } = pieceOf(text);
  const store = (word: number, index: number): string =>
    `v_.setInt32(q + ${4 * index}, ${word}, true);`;
  const stores = `const v_ = out.view; ${Array.from(words, store).join(" ")} `;
  return `{ const q = out.reserve(${size + 3}); ${stores}out.length = q + ${size}; }`;
}

/** What is wanted of a value: all of it, none of it, or some of its fields. */
type Wanted = "all" | "none" | Map<string, Wanted>;

/** A covariance is read faster as an array literal than in a loop. This bounds a program's size. */
const UNROLLED_ITEMS_MAX = 256;

export function compileDecode(root: Struct): (cursor: CdrCursor) => unknown {
  const compiler = new ValueCompiler();
  return compiler.program.link(compiler.struct(root, "all"));
}

/** Builds a value with only the fields on the paths, and picks from that value. */
export function compileSelect(
  root: Struct,
  paths: readonly Path[],
): (cursor: CdrCursor) => unknown[] {
  let wanted: Wanted = "none";
  const picks: string[] = [];
  for (const [index, path] of paths.entries()) {
    const type = typeAt(root, path);
    const names = path.filter((step) => !isIndex(step));
    if (type) wanted = including(wanted, names);
    if (!type) picks.push("undefined");
    else if (crossesArray(root, path)) picks.push(`valueAt(m, paths[${index}])`);
    else picks.push(`m${path.map((step) => `[${literal(step)}]`).join("")}`);
  }
  const compiler = new ValueCompiler();
  const entry = `(c) => { const m = ${compiler.struct(root, wanted)}(c); return [${picks}]; }`;
  return compiler.program.link(entry, { valueAt, paths: paths.map((path) => [...path]) });
}

function crossesArray(root: Struct, path: Path): boolean {
  return path.some(isIndex) || typeAt(root, path.slice(0, -1))?.arrayDepth !== 0;
}

function including(wanted: Wanted, [name, ...rest]: Path): Wanted {
  if (name === undefined || wanted === "all") return "all";
  const fields = wanted === "none" ? new Map<string, Wanted>() : wanted;
  return fields.set(name, including(fields.get(name) ?? "none", rest));
}

class ValueCompiler {
  readonly program: Program = new Program();
  #unrollable: number = UNROLLED_ITEMS_MAX;

  /** The name of a function that steps over one struct and returns what is wanted of it. */
  struct(struct: Struct, wanted: Wanted): string {
    // `struct.fields` is only a key here, which every skip of this type shares.
    const key = wanted === "all" ? struct : wanted === "none" ? struct.fields : wanted;
    return this.program.function(key, () => {
      const properties: string[] = [];
      const steps = struct.fields.map((field, index) => {
        const part = typeof wanted === "string" ? wanted : (wanted.get(field.name) ?? "none");
        if (part === "none") return this.#skip(field);
        // Only a computed `__proto__` is an own property, but computed keys are slower.
        const name = literal(field.name);
        properties.push(`${field.name === "__proto__" ? `[${name}]` : name}: x${index}`);
        return `let x${index}; ${this.#read(field, part, `x${index}`)}`;
      });
      return { steps, result: wanted === "none" ? "" : `{ ${properties} }` };
    });
  }

  #read(field: Field, wanted: Wanted, target: string): string {
    const { type, array } = field;
    if (!array) return `${isScalar(type) ? align(type) : ""} ${this.#item(field, wanted, target)}`;
    const open = openArray(field, array);
    if (isByteArray(field)) return `${open} ${withCursor(`${target} = c.byteArray(n);`)}`;
    if (type === "float64" && array.kind === "fixed" && array.length <= this.#unrollable) {
      this.#unrollable -= array.length;
      const items = Array.from(
        { length: array.length },
        (_, i) => `v.getFloat64(p + ${8 * i}, le)`,
      );
      return `${open} ${target} = [${items}]; p += 8 * n;`;
    }
    const item = this.#item(field, wanted, `${target}[i]`);
    return `${open} ${target} = new Array(n); for (let i = 0; i < n; i++) { ${item} }`;
  }

  #item({ type, stringBound }: Field, wanted: Wanted, target: string): string {
    if (isScalar(type)) return readScalar(type, (value) => `${target} = ${value};`);
    if (type === "string") return withCursor(`${target} = c.string(${stringBound});`);
    if (type === "wstring") return withCursor(`${target} = c.wstring(${stringBound});`);
    return withCursor(`${target} = ${this.struct(type, wanted)}(c);`);
  }

  /** Skipped fields are still checked, so every reader of a message agrees on whether it is bad. */
  #skip(field: Field): string {
    const { type, array, stringBound } = field;
    if (isScalar(type)) {
      const size = bytesMinOf(type);
      return array
        ? `${openArray(field, array)} p += n * ${size};`
        : `${align(type)} p += ${size};`;
    }
    let item: string;
    if (type === "string") item = withCursor(`c.skipString(${stringBound});`);
    else if (type === "wstring") item = withCursor(`c.wstring(${stringBound});`);
    else item = withCursor(`${this.struct(type, "none")}(c);`);
    return array ? `${openArray(field, array)} for (let i = 0; i < n; i++) { ${item} }` : item;
  }
}
