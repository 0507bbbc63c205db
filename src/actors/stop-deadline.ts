import { setMaxListeners } from "node:events";
import { withTimeout } from "../support/deadline.js";
import type { Runtime } from "./runtime.js";

/** The deadline of one part, which a reload may stop alone. It aborts with the engine's too. */
export function deadlineBelow(parent: AbortSignal): AbortController {
  const own = new AbortController();
  setMaxListeners(0, own.signal);
  const follow = (): void => own.abort(parent.reason);
  if (parent.aborted) follow();
  else parent.addEventListener("abort", follow);
  // Not the `signal` option, with which Node keeps an engine in memory that is never stopped.
  own.signal.addEventListener("abort", () => parent.removeEventListener("abort", follow));
  return own;
}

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
