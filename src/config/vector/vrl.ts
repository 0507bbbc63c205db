/** Vector's remap language. A user's text gets into it only through these functions. */

import { isGlob } from "../../record/record.js";
import { type JsonShape, tagOf } from "../../record/shape.js";

/** A Tag that means itself in a VRL string, and in `inputs`, where Vector expands globs. */
export const PLAIN_TAG: RegExp = /^[A-Za-z0-9][\w.-]*$/;

const TIME_IN: Readonly<Record<JsonShape["time_format"], string>> = {
  epoch_nanos: 'to_unix_timestamp!(%dc_time, unit: "nanoseconds")',
  double: 'to_float(to_unix_timestamp!(%dc_time, unit: "nanoseconds")) / 1000000000.0',
  iso8601: 'format_timestamp!(%dc_time, format: "%Y-%m-%dT%H:%M:%S%.9f")',
};

/**
 * A Record's own `timestamp` would replace Vector's, so the engine renames it and sends the time
 * under that key. The copy in the metadata outlives a `time_key` of the same name.
 */
export const RESTORE_TIME: string = `if is_integer(.timestamp) {
  .timestamp = from_unix_timestamp!(.timestamp, unit: "nanoseconds")
}
%dc_time = .timestamp
`;

const WILDCARDS: Readonly<Record<string, string>> = {
  "**/": String.raw`(?:.*\.)?`,
  "**": ".*",
  "*": "[^.]*",
  "/": String.raw`\.`,
};

function regexOf(pattern: string): string {
  const tokens = pattern.match(/(?<=\/)\*\*\/|\*\*|\*|[^*]/gsu) ?? [];
  const literal = (character: string): string =>
    /\w/.test(character) ? character : `\\x{${character.codePointAt(0)?.toString(16)}}`;
  const parts = tokens.slice(1).map((token) => WILDCARDS[token] ?? literal(token));
  return `r'(?s)^${parts.join("")}$'`;
}

/** For a glob such as `/dc/raw/**`, what its Tags start with. */
export function tagPrefixOf(pattern: string): string | undefined {
  const prefix = tagOf(pattern.slice(0, -2));
  return pattern.endsWith("**") && PLAIN_TAG.test(prefix) ? prefix : undefined;
}

function conditionOf(pattern: string): string {
  const tag = tagOf(pattern);
  if (!isGlob(pattern) && PLAIN_TAG.test(tag)) return `.tag == "${tag}"`;
  const prefix = tagPrefixOf(pattern);
  // A field may have any type, and these functions compile only for a string.
  const subject = 'to_string(.tag) ?? ""';
  return prefix ? `starts_with(${subject}, "${prefix}")` : `match(${subject}, ${regexOf(pattern)})`;
}

/** Holds for the Records of any of these topics and globs. */
export function anyOf(patterns: readonly string[]): string {
  return [...new Set(patterns)].map(conditionOf).join(" || ");
}

/** Whether a key can be written in a path. */
export function isPathKey(key: string): boolean {
  return !/["\\{}\p{Cc}]/u.test(key);
}

export function pathOf(...keys: readonly string[]): string {
  return keys.map((key) => (/^[A-Za-z_]\w*$/.test(key) ? `.${key}` : `."${key}"`)).join("");
}

export function setTime({ time_key, time_format }: JsonShape): string {
  return `${pathOf(time_key)} = ${TIME_IN[time_format]}`;
}
