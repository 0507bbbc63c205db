import { type Clock, sleep } from "./clock.js";
import type { OutageLog } from "./outage-log.js";

export interface Backoff {
  readonly min_backoff: number;
  readonly max_backoff: number;
}

/** Each wait is at random in the upper half of a range that doubles, so a fleet spreads out. */
export function backoffMs(
  { min_backoff, max_backoff }: Backoff,
  failures: number,
  random: number,
): number {
  const ceiling = Math.min(max_backoff, min_backoff * 2 ** failures);
  const floor = Math.max(min_backoff, ceiling / 2);
  return floor + random * (ceiling - floor);
}

const BACKOFF = { min_backoff: 50, max_backoff: 2000 };

interface RetryOptions {
  readonly outage: OutageLog;
  readonly clock: Clock;
  /** It ends a wait, and the next failure is final. */
  readonly signal: AbortSignal;
  isFinal?(error: unknown): boolean;
}

/** Repeats one call until it works. What holds a connection has the connection machine instead. */
export async function retry<Value>(
  call: () => Promise<Value>,
  { outage, clock, signal, isFinal }: RetryOptions,
): Promise<Value> {
  for (let failures = 0; ; failures++) {
    try {
      const value = await call();
      outage.worked();
      return value;
    } catch (error) {
      outage.failed(error);
      if (signal.aborted || isFinal?.(error)) throw error;
    }
    await sleep(clock, backoffMs(BACKOFF, failures, 1), signal);
  }
}
