import { type JsonText, pieceOf } from "../json/text.js";
import { type Field, isByteArray, type Struct } from "../msg/message-type.js";
import type { CdrCursor } from "./cursor.js";
import {
  align,
  isScalar,
  openArray,
  Program,
  readScalar,
  type Scalar,
  withCursor,
} from "./program.js";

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
