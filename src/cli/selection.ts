/** The options that choose messages by topic and time. */

import { type Selection, timeOption } from "../formats/recordings/selection.js";
import { ConfigError } from "../support/errors.js";

export interface SelectionOptions {
  readonly topic?: string[];
  readonly start?: string;
  readonly end?: string;
  readonly last?: string;
}

/** Gathers an option that is given several times. */
export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function selectionOf(options: SelectionOptions): Selection {
  const [start, end] = [timeOption("--start", options.start), timeOption("--end", options.end)];
  if (start !== undefined && end !== undefined && start > end) {
    throw new ConfigError("--end is before --start");
  }
  return { topics: options.topic, start, end };
}

export async function lastMsOf({
  last,
  start,
  end,
}: SelectionOptions): Promise<number | undefined> {
  if (last === undefined) return undefined;
  if ((start ?? end) !== undefined) throw new ConfigError("give --last, or --start and --end");
  return (await import("./duration-flag.js")).durationFlag("--last", last);
}
