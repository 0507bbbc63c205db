/** The options that choose messages by topic and time. */

import { parseTime, type Selection } from "../formats/recordings/selection.js";
import { ConfigError } from "../support/errors.js";

export interface SelectionOptions {
  readonly topic?: string[];
  readonly start?: string;
  readonly end?: string;
}

/** Gathers an option that is given several times. */
export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function selectionOf(options: SelectionOptions): Selection {
  const [start, end] = (["start", "end"] as const).map((name) => {
    const time = options[name] === undefined ? undefined : parseTime(options[name]);
    if (typeof time === "string") throw new ConfigError(`--${name}: ${time}`);
    return time;
  });
  if (start !== undefined && end !== undefined && start > end) {
    throw new ConfigError("--end is before --start");
  }
  return { topics: options.topic, start, end };
}
