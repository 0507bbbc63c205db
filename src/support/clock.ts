export interface Clock {
  /** Nanoseconds since 1970. It can jump, so it only ever labels Records. */
  wallNs(): bigint;
  /** Milliseconds since boot. Every wait is measured with this. */
  monotonicMs(): number;
  setTimeout(callback: () => void, delayMs: number): unknown;
  clearTimeout(timer: unknown): void;
}

/** Node fires a longer timer at once. */
const TIMER_MS_MAX: number = 2 ** 31 - 1;

let wallAtBootNs = 0n;

/** Past this, the wall clock has been set. */
const DRIFT_NS_MAX = 2_000_000n;

/** `Date` has whole milliseconds, so the monotonic clock fills in between and follows its jumps. */
function wallNs(): bigint {
  const beforeNs = process.hrtime.bigint();
  const coarseNs = BigInt(Date.now()) * 1_000_000n;
  const driftNs = wallAtBootNs + beforeNs - coarseNs;
  if (driftNs >= -DRIFT_NS_MAX && driftNs <= DRIFT_NS_MAX) return wallAtBootNs + beforeNs;
  // A pause between the two readings looks like a jump, and to follow it would later step back.
  const afterNs = process.hrtime.bigint();
  const isSet = driftNs > 0n || driftNs + afterNs - beforeNs < -DRIFT_NS_MAX;
  if (isSet) wallAtBootNs = coarseNs - afterNs;
  return wallAtBootNs + afterNs;
}

export const systemClock: Clock = {
  wallNs,
  monotonicMs: (): number => Number(process.hrtime.bigint()) / 1e6,
  setTimeout: (callback, delayMs): unknown => setTimeout(callback, Math.min(delayMs, TIMER_MS_MAX)),
  clearTimeout: (timer): void => clearTimeout(timer as NodeJS.Timeout),
};

/** Resolves after the delay, or as soon as the signal aborts. */
export function sleep(clock: Clock, delayMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const wake = (): void => {
      clock.clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = clock.setTimeout(wake, delayMs);
    signal.addEventListener("abort", wake);
  });
}

/** Runs `round` after each interval, and once more when the signal aborts. */
export async function repeat(
  clock: Clock,
  intervalMs: number,
  signal: AbortSignal,
  round: () => Promise<unknown>,
): Promise<void> {
  while (!signal.aborted) {
    await sleep(clock, intervalMs, signal);
    await round();
  }
}
