import { withTimeout } from "../support/deadline.js";
import type { Runtime } from "./runtime.js";

/** Waits for a stop. Aborts `deadline` when `timeoutMs` has passed, or when the stop is over. */
export async function stopWithin(
  { clock, log }: Runtime,
  timeoutMs: number,
  deadline: AbortController,
  stopping: Promise<void>,
): Promise<void> {
  try {
    if (await withTimeout(clock, timeoutMs, () => stopping.then(() => true))) return;
    log.warn({}, "shutdown_timeout has passed; what is not delivered stays in the log");
  } finally {
    deadline.abort();
  }
  await stopping;
}
