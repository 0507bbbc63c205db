/** JSON as Python writes it, with a bare `NaN`, `Infinity` or `-Infinity` for such a number. */
import { randomUUID } from "node:crypto";
import { jsonLine, parseJson } from "./json.js";

/** Stands for a number while the text is parsed. No payload can know it. */
const MARK: string = randomUUID();

/** Puts each bare word between quotes, behind `prefix`. Undefined when there is none. */
function withQuotedWords(text: string, prefix: string): string | undefined {
  if (!text.includes("NaN") && !text.includes("Infinity")) return undefined;
  const token = /"|(?<=(?:^|[:,[])\s{0,200})(?:NaN|-?Infinity)(?=\s*(?:[,\]}]|$))/g;
  let quotedText = "";
  let copied = 0;
  for (let match = token.exec(text); match; match = token.exec(text)) {
    let at = token.lastIndex;
    if (match[0] === '"') {
      for (; at < text.length && text[at] !== '"'; at++) if (text[at] === "\\") at++;
      token.lastIndex = at + 1;
    } else {
      quotedText += `${text.slice(copied, match.index)}"${prefix}${match[0]}"`;
      copied = at;
    }
  }
  return copied === 0 ? undefined : quotedText + text.slice(copied);
}

function withNumbers(value: unknown): unknown {
  if (typeof value === "string")
    return value.startsWith(MARK) ? Number(value.slice(MARK.length)) : value;
  if (typeof value !== "object" || value === null) return value;
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) members[key] = withNumbers(members[key]);
  return value;
}

/** Throws `BadRecordError`. */
export function parseLenientJson(text: string): unknown {
  const marked = withQuotedWords(text, MARK);
  if (marked === undefined) return parseJson(text);
  // An error quotes the text around a fault, and must not show the mark.
  lenientJsonLine(text);
  return withNumbers(parseJson(marked));
}

/** Valid JSON on one line, in which those numbers are strings. Throws `BadRecordError`. */
export function lenientJsonLine(text: string): string {
  return jsonLine(withQuotedWords(text, "") ?? text);
}
