/** Which messages of the recordings are wanted. */

import { isGlob, matchesTopic } from "../../record/record.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { ConfigError } from "../../support/errors.js";
import { type Recording, TIME_MAX, withLeadingSlash } from "./recording.js";

export interface Selection {
  /** Each is a topic, a prefix that ends in `/`, or a glob. By default, all. */
  readonly topics?: readonly string[] | undefined;
  /** Log times in nanoseconds, both inclusive. */
  readonly start?: bigint | undefined;
  readonly end?: bigint | undefined;
}

/** An entry of `topics` as a topic or a glob. */
export function topicGlob(entry: string): string {
  const pattern = withLeadingSlash(entry);
  return pattern.endsWith("/") ? `${pattern}**` : pattern;
}

export function topicFilter({ topics }: Selection): (topic: string) => boolean {
  if (!topics) return () => true;
  const patterns = topics.map(topicGlob);
  const answers = new Map<string, boolean>();
  return (topic) => {
    let answer = answers.get(topic);
    if (answer === undefined) {
      answer = patterns.some((pattern) => matchesTopic(pattern, topic));
      answers.set(topic, answer);
    }
    return answer;
  };
}

/** A warning for each entry of `topics` that selects nothing. */
export function absentTopics(files: readonly Recording[], { topics = [] }: Selection): string[] {
  const known = [...new Set(files.flatMap(({ channels }) => channels.map(({ topic }) => topic)))];
  return topics.flatMap((entry) => {
    const pattern = topicGlob(entry);
    if (known.some((topic) => matchesTopic(pattern, topic))) return [];
    const wanted = isGlob(pattern) ? `a topic that matches ${entry}` : `the topic ${entry}`;
    return [`no recording has ${wanted}${didYouMean(entry, known)}`];
  });
}

const RFC_3339 = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)$/;

function nanosecondsOf(text: string): bigint | undefined {
  if (/^\d{1,20}$/.test(text)) return BigInt(text);
  const [, day, clock, fraction = "", zone] = RFC_3339.exec(text.toUpperCase()) ?? [];
  const ms = Date.parse(`${day}T${clock}${zone}`);
  // `Date` takes February 30 for a day in March.
  if (!day || Number.isNaN(ms) || !new Date(day).toISOString().startsWith(day)) return undefined;
  return BigInt(ms) * 1_000_000n + BigInt(fraction.padEnd(9, "0"));
}

/** Nanoseconds since 1970, or else the reason why the input is no time. */
export function parseTime(input: string | number | bigint): bigint | string {
  if (typeof input === "number" && input > Number.MAX_SAFE_INTEGER) {
    return `the number ${input} has lost its last digits; write it in quotes, or as a bigint`;
  }
  const time = nanosecondsOf(String(input).trim());
  if (time !== undefined) return time > TIME_MAX ? `${input} is past the year 2262` : time;
  return (
    `${JSON.stringify(String(input))} is not a time: write whole nanoseconds since 1970, ` +
    "or a date and time with its zone, as in 2024-05-17T09:30:00.5Z"
  );
}

/** `parseTime` for what a user gives. Throws a `ConfigError` that starts with the option's name. */
export function timeOption(name: string, given: bigint | string): bigint;
export function timeOption(name: string, given: bigint | string | undefined): bigint | undefined;
export function timeOption(name: string, given: bigint | string | undefined): bigint | undefined {
  const time = given === undefined ? undefined : parseTime(given);
  if (typeof time === "string") throw new ConfigError(`${name}: ${time}`);
  return time;
}

/** RFC 3339 to the nanosecond, so that `parseTime` gives the time back. */
export function exactTimeText(time: bigint): string {
  const text = new Date(Number(time / 1_000_000n)).toISOString();
  const nanoseconds = time < 0n ? "" : String(time % 1_000_000n).padStart(6, "0");
  return text.replace("Z", `${nanoseconds.replace(/0+$/, "")}Z`);
}
