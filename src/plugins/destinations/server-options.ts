/** Keys that the Destinations on a server share. No message quotes a value: it may be a secret. */
import { z } from "zod";
import { timeout } from "../api/options.js";

export const serverTimeout: typeof timeout = timeout.describe(
  "A server that is silent for this long is in an outage.",
);

/** `protocols` matches the scheme with its colon. */
export function serverUrl(protocols: RegExp, example: string): z.ZodType<string, string> {
  const isIntact = (text: string): boolean => {
    const url = URL.parse(text);
    if (!url || !protocols.test(url.protocol) || url.hash !== "") return false;
    // `user:12/34@host` parses, with a part of the password for a port.
    return url.username !== "" || !/^[^/]*\/\/[^/?]*:\d*[/?].*[^/]@[^/?]+[:/]/.test(text);
  };
  const message = `not a URL like ${example}: in a password, write / ? # as %2F %3F %23`;
  return z.string().trim().refine(isIntact, message);
}

/** A secret from a file or a variable often ends in a line break. */
export const headerValue: z.ZodType<string, string> = z
  .string()
  .trim()
  .regex(/^[\t\x20-\x7e]*$/, "a header holds one line of ASCII text");
