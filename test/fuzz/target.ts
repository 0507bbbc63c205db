import { MissingDefinitionError } from "../../src/formats/msg/definitions.js";
import { BadRecordError } from "../../src/support/errors.js";
import type { Random } from "./mutate.js";

/** Makes one input and parses it. Gives whether it was accepted, and throws for a finding. */
export type Trial = (random: Random) => boolean | Promise<boolean>;

/** Makes the valid seeds, once. It may write in the folder. */
export type Target = (dir: string) => Trial | Promise<Trial>;

/** V8's and Node's own words. In a parser's error, they show a check that is missing. */
const RUNTIME_WORDS =
  /Cannot (read|convert|destructure|set|mix) |is not (a function|iterable|defined)|is out of range|outside (the|buffer) bounds|Invalid (typed )?array (buffer )?length|Invalid (string length|time value)|call stack size|cannot be converted|allocation failed|\[object Object\]/;

export function checkClear(message: string) {
  if (message === "" || RUNTIME_WORDS.test(message)) throw new Error(`unclear: ${message}`);
}

/** Passes the parser's own error, which is of exactly that class. Throws any other on. */
export function refused(error, kind: new (...parts: never[]) => Error = BadRecordError) {
  const thrown = error instanceof MissingDefinitionError ? BadRecordError : error?.constructor;
  if (thrown !== kind || "code" in error) throw error;
  checkClear(error.message);
  return false;
}

/** The result in a list, which is empty for a refusal. */
export function attempt<Result>(parse: () => Result, kind?): [Result] | [] {
  try {
    return [parse()];
  } catch (error) {
    refused(error, kind);
    return [];
  }
}

export const hexes = (text: string) => text.split(" ").map((hex) => Buffer.from(hex, "hex"));
