/** It loads zod, so a command imports it inside its action. */
import { duration } from "../plugins/api/options.js";
import { systemClock } from "../support/clock.js";
import { ConfigError } from "../support/errors.js";

/** In milliseconds. As in a configuration, but bare seconds may have a fraction. */
export function durationFlag(flag: string, text: string): number {
  const { data, error } = duration.safeParse(/^\d+\.\d+$/.test(text) ? `${text}s` : text);
  if (error) throw new ConfigError(`${flag}: ${error.issues[0]?.message}`);
  return data;
}

/** Resolves after that long, unless the process has ended for want of other work. */
export function elapsed(ms: number): Promise<void> {
  return new Promise((resolve) => {
    (systemClock.setTimeout(resolve, ms) as NodeJS.Timeout).unref();
  });
}
