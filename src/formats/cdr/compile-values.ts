import { typeAt } from "../msg/field-paths.js";
import { bytesMinOf, type Field, isByteArray, type Struct } from "../msg/message-type.js";
import { isIndex, type Path, valueAt } from "../payload-value.js";
import type { CdrCursor } from "./cursor.js";
import { align, isScalar, literal, openArray, Program, readScalar, withCursor } from "./program.js";

/** What is wanted of a value: all of it, none of it, or some of its fields. */
type Wanted = "all" | "none" | Map<string, Wanted>;

/** A covariance is read quicker as an array literal than in a loop. This bounds a program's size. */
const UNROLLED_ITEMS_MAX = 256;

export function compileDecode(root: Struct): (cursor: CdrCursor) => unknown {
  const compiler = new ValueCompiler();
  return compiler.program.link(compiler.struct(root, "all"));
}

/** Builds a value with only the fields on the paths, and picks from that. */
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
    // Any object serves as a key that is the same for each skip of this type, and for nothing else.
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
