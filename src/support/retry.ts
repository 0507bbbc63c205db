import { type Clock, sleep } from "./clock.js";
import type { OutageLog } from "./outage-log.js";

/** Milliseconds. */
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

const DEFAULT_BACKOFF: Backoff = { min_backoff: 50, max_backoff: 2000 };

interface RetryOptions {
  readonly clock: Clock;
  /** An abort ends the wait between attempts, and makes the next failure final. */
  readonly signal: AbortSignal;
  /** Makes one more attempt when the attempt that was running at the abort fails. */
  readonly attemptAfterAbort?: boolean;
  /** The waits double from the minimum to the maximum, with no random part. */
  readonly backoff?: Backoff;
  readonly outage?: Pick<OutageLog, "failed" | "worked">;
  /** `failures` includes this one. */
  isFinal?(error: unknown, failures: number): boolean;
  /** Runs before each wait. Its own error is final. */
  beforeRetry?(error: unknown): Promise<void> | void;
}

/** Repeats one call until it works. Code that holds a connection uses the connection machine. */
export async function retry<Value>(
  call: () => Promise<Value> | Value,
  options: RetryOptions,
): Promise<Value> {
  const { clock, signal, attemptAfterAbort, backoff = DEFAULT_BACKOFF, outage } = options;
  for (let failures = 0; ; failures++) {
    const wasAborted = signal.aborted;
    try {
      const value = await call();
      outage?.worked();
      return value;
    } catch (error) {
      outage?.failed(error);
      const isLast = attemptAfterAbort ? wasAborted : signal.aborted;
      if (isLast || options.isFinal?.(error, failures + 1)) throw error;
      if (options.beforeRetry) await options.beforeRetry(error);
    }
    await sleep(clock, backoffMs(backoff, failures, 1), signal);
  }
}
