import { templateOf } from "../../record/attributes.js";
import type { Channel, RawRecord } from "../../record/record.js";
import { type JsonText, pieceOf } from "../cdr/json-text.js";

const [OPEN, CLOSE, QUOTE, BACKSLASH] = [0x7b, 0x7d, 0x22, 0x5c];

/** Writes what `attributesJson` gives, and nothing for null. */
export type AttributesWriter = (record: RawRecord, out: JsonText) => void;

/** Printable ASCII is copied as it is. */
function writeString(text: string, out: JsonText): void {
  let to = out.reserve(text.length + 2);
  const { bytes } = out;
  bytes[to++] = QUOTE;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code < 0x20 || code > 0x7f || code === QUOTE || code === BACKSLASH) {
      out.string(text);
      return;
    }
    bytes[to++] = code;
  }
  bytes[to++] = QUOTE;
  out.length = to;
}

/** Every member is written after a comma, and the first comma then becomes the brace. */
export function attributesWriter(channel: Channel): AttributesWriter {
  const { fixedJson, own } = templateOf(channel);
  const fixed = pieceOf(fixedJson && `,${fixedJson}`);
  const members = own.map(({ keyJson, usual }) => ({
    key: pieceOf(`,${keyJson}`),
    usual: pieceOf(usual === undefined ? "" : `,${keyJson}${JSON.stringify(usual)}`),
  }));
  return ({ attrValues }, out) => {
    const start = out.length;
    out.piece(fixed);
    let index = 0;
    for (const { key, usual } of members) {
      const value = attrValues?.[index++] ?? null;
      out.piece(value === null ? usual : key);
      if (typeof value === "string") writeString(value, out);
      else if (value !== null) out.string(value);
    }
    if (out.length === start) return;
    const end = out.reserve(1);
    out.bytes[start] = OPEN;
    out.bytes[end] = CLOSE;
    out.length = end + 1;
  };
}
