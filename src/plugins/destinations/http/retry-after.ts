import type { IncomingHttpHeaders } from "node:http";
import type { Clock } from "../../../support/clock.js";

/** A wrong header must not stop delivery for good. */
const WAIT_MS_MAX = 3_600_000;

/** All three forms of an HTTP date are in GMT, though the oldest does not say so. */
function parseDate(text: string): number {
  return Date.parse(text.endsWith("GMT") ? text : `${text} GMT`);
}

/** A date counts from the answer's own `Date`, since a robot's clock may be years off. */
export function retryAfterMs(headers: IncomingHttpHeaders, clock: Clock): number {
  const asked = headers["retry-after"];
  if (!asked) return 0;
  const nowMs = (headers.date && parseDate(headers.date)) || Number(clock.wallNs() / 1_000_000n);
  const waitMs = /^-?[\d.]+$/.test(asked) ? Number(asked) * 1000 : parseDate(asked) - nowMs;
  return waitMs > 0 ? Math.min(waitMs, WAIT_MS_MAX) : 0;
}
