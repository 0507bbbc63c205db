import { type Channel, type RawRecord, templateOf } from "../../record/record.js";
import { type JsonShape, RECORD_SHAPE, tagOf } from "../../record/shape.js";
import { parseJson, stringifyJson } from "./json.js";
import { type JsonText, pieceOf } from "./text.js";

const NS_PER_SECOND = 1_000_000_000n;

interface RecordParts {
  readonly id?: string;
  readonly origin?: string;
  readonly topic: string;
  readonly dataset?: string;
  readonly time: bigint;
  readonly attrsJson: string | null;
  readonly dataJson: string;
}

function member(name: string, text: string | undefined): string {
  return text === undefined ? "" : `"${name}":${JSON.stringify(text)},`;
}

/** For a member whose text is usually the same as in the Record before. */
function repeatingMember(name: string): (text: string | undefined) => string {
  let last: string | undefined;
  let json = "";
  return (text) => {
    if (text !== last) [last, json] = [text, member(name, text)];
    return json;
  };
}

const originMember = repeatingMember("origin");
const topicMember = repeatingMember("topic");

/** Every format keeps all nine decimals. DC's `iso8601` is UTC, and names no zone. */
export function timeJson(time: bigint, format: JsonShape["time_format"]): string {
  if (format === "epoch_nanos") return String(time);
  const decimals = (nanos: bigint): string => String(nanos).padStart(9, "0");
  if (format === "double") {
    const size = time < 0n ? -time : time;
    return `${time < 0n ? "-" : ""}${size / NS_PER_SECOND}.${decimals(size % NS_PER_SECOND)}`;
  }
  const nanos = ((time % NS_PER_SECOND) + NS_PER_SECOND) % NS_PER_SECOND;
  const seconds = new Date(Number((time - nanos) / 1_000_000n)).toISOString().slice(0, 19);
  return `"${seconds}.${decimals(nanos)}"`;
}

/** The payload's members. A member with one of our names gets `_` before its name. */
function flatMembers(dataJson: string, ours: readonly string[]): string {
  if (!dataJson.startsWith("{")) return `"message":${dataJson}`;
  const mayClash =
    dataJson.includes("\\u") || ours.some((n) => dataJson.includes(JSON.stringify(n)));
  if (!mayClash) return dataJson.slice(1, -1).trim();
  const data = parseJson(dataJson) as Record<string, unknown>;
  const renamed = Object.entries(data).map(([key, value]) => {
    let name = key;
    while (ours.includes(name) || (name !== key && Object.hasOwn(data, name))) name = `_${name}`;
    return [name, value];
  });
  return stringifyJson(Object.fromEntries(renamed)).slice(1, -1);
}

/** A Record as one line of JSON, without the line break. */
export function recordJson(parts: RecordParts, shape: JsonShape = RECORD_SHAPE): string {
  const { id, origin, topic, dataset, attrsJson, dataJson } = parts;
  const { format, time_key, time_format } = shape;
  const timeKey = time_key === "time" ? '"time"' : JSON.stringify(time_key);
  const time = `${timeKey}:${timeJson(parts.time, time_format)}`;
  if (format === "flat") {
    const own = flatMembers(dataJson, ["tag", time_key]);
    return `{${own}${own === "" ? "" : ","}${member("tag", tagOf(topic))}${time}}`;
  }
  const names = member("id", id) + originMember(origin) + topicMember(topic);
  const attrs = attrsJson === null ? "" : `"attrs":${attrsJson},`;
  return `{${names}${member("dataset", dataset)}${time},${attrs}"data":${dataJson}}`;
}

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
