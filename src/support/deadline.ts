import type { Clock } from "./clock.js";

interface IdleTimeout {
  readonly clock: Clock;
  readonly timeoutMs: number;
}

/**
 * Waits for a client library's call, and rejects when the signal aborts or the call has gone
 * `timeoutMs` without `progressed`. The call is then left behind: the caller closes what it uses.
 */
export async function withIdleTimeout<Result>(
  { clock, timeoutMs }: IdleTimeout,
  signal: AbortSignal,
  call: (progressed: () => void) => Promise<Result>,
): Promise<Result> {
  signal.throwIfAborted();
  let giveUp: (reason: unknown) => void;
  const givenUp = new Promise<never>((_, reject) => {
    giveUp = reject;
  });
  const aborted = (): void => giveUp(signal.reason);
  const expired = (): void => giveUp(new Error(`no answer within ${timeoutMs / 1000} s`));
  let timer: unknown = clock.setTimeout(expired, timeoutMs);
  let waiting = true;
  const progressed = (): void => {
    clock.clearTimeout(timer);
    if (waiting) timer = clock.setTimeout(expired, timeoutMs);
  };
  signal.addEventListener("abort", aborted);
  try {
    return await Promise.race([call(progressed), givenUp]);
  } finally {
    waiting = false;
    clock.clearTimeout(timer);
    signal.removeEventListener("abort", aborted);
  }
}

/** Settles as the work does, or resolves to undefined at the deadline and leaves the work behind. */
export function within<Value>(
  deadline: AbortSignal,
  work: Promise<Value> | Value,
): Promise<Value | undefined> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => resolve(undefined);
    if (deadline.aborted) setImmediate(giveUp);
    deadline.addEventListener("abort", giveUp);
    Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => deadline.removeEventListener("abort", giveUp));
  });
}
