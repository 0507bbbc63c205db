import { quoted, ValueFault } from "../payload-value.js";
import type { Field } from "./message-type.js";
import type { Primitive } from "./syntax.js";

const QUOTED = /^"((?:\\.|[^"\\])*)"|^'((?:\\.|[^'\\])*)'/s;
const ARRAY_TOKEN = /"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|#.*|[^\s,[\]#][^,\]#]*/gs;

/** The value that follows a field's name in its `.msg` file, or undefined when it has none. */
export function defaultOf({ type, array, defaultText }: Field): unknown {
  if (defaultText === "" || typeof type !== "string") return undefined;
  if (!array) return scalarOf(type, defaultText);
  const tokens = defaultText.match(ARRAY_TOKEN) ?? [];
  return tokens.filter((token) => !token.startsWith("#")).map((token) => scalarOf(type, token));
}

function scalarOf(type: Primitive, text: string): unknown {
  const bare = (text.split("#")[0] as string).trim();
  if (type === "string" || type === "wstring") {
    const [, double, single] = QUOTED.exec(text) ?? [];
    return double?.replaceAll('\\"', '"') ?? single?.replaceAll("\\'", "'") ?? bare;
  }
  if (type === "bool") {
    if (/^(true|false|1|0)$/i.test(bare)) return /^(true|1)$/i.test(bare);
  } else if (type === "float32" || type === "float64") {
    const value = Number(bare.replace(/inf(inity)?$/i, "Infinity"));
    if (!Number.isNaN(value) || /^[+-]?nan$/i.test(bare)) return value;
  } else if (/^([+-]?\d{1,20}|0x[\da-f]{1,16})$/i.test(bare)) return BigInt(bare);
  throw new ValueFault(`its default ${quoted(bare)} is no ${type}`);
}
