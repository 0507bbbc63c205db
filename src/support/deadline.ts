/** Every limit on a wait. A limit is an `AbortSignal`, and its timer runs on the injected clock. */
import type { Clock } from "./clock.js";

/** A signal that aborts after `timeoutMs`, or when the parent aborts. Always call `clear`. */
export class Deadline {
  readonly #controller = new AbortController();
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  readonly #parent: AbortSignal | undefined;
  #timer: unknown;
  #isCleared = false;

  constructor(clock: Clock, timeoutMs: number, parent?: AbortSignal) {
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
    this.#parent = parent;
    this.#timer = clock.setTimeout(this.#expire, timeoutMs);
    if (parent?.aborted) this.#followParent();
    else parent?.addEventListener("abort", this.#followParent);
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Starts the time again, because the work has made progress. */
  restart(): void {
    if (this.#isCleared) return;
    this.#clock.clearTimeout(this.#timer);
    this.#timer = this.#clock.setTimeout(this.#expire, this.#timeoutMs);
  }

  /** Releases the timer and the parent. The signal stays as it is. */
  clear(): void {
    this.#isCleared = true;
    this.#clock.clearTimeout(this.#timer);
    this.#parent?.removeEventListener("abort", this.#followParent);
  }

  readonly #expire = (): void =>
    this.#abort(new Error(`no answer within ${this.#timeoutMs / 1000} s`));

  readonly #followParent = (): void => this.#abort(this.#parent?.reason);

  #abort(reason: unknown): void {
    this.clear();
    this.#controller.abort(reason);
  }
}

/** Settles as the work does, or resolves to undefined when the signal aborts. The work goes on. */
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

/** `within` a new `Deadline`, whose signal the work is given. */
export async function withTimeout<Value>(
  clock: Clock,
  timeoutMs: number,
  work: (signal: AbortSignal) => Promise<Value> | Value,
  parent?: AbortSignal,
): Promise<Value | undefined> {
  const deadline = new Deadline(clock, timeoutMs, parent);
  try {
    return await within(deadline.signal, work(deadline.signal));
  } finally {
    deadline.clear();
  }
}

/**
 * Waits for a client library's call, and rejects when the signal aborts or the call has gone
 * `timeoutMs` without `progressed`. The call then goes on, so the caller closes what the call uses.
 */
export async function withIdleTimeout<Result>(
  { clock, timeoutMs }: { readonly clock: Clock; readonly timeoutMs: number },
  signal: AbortSignal,
  call: (progressed: () => void) => Promise<Result>,
): Promise<Result> {
  signal.throwIfAborted();
  const deadline = new Deadline(clock, timeoutMs, signal);
  try {
    // The result is wrapped, because it can be undefined too.
    const calling = call(() => deadline.restart()).then((result) => ({ result }));
    const answer = await within(deadline.signal, calling);
    if (!answer) throw deadline.signal.reason;
    return answer.result;
  } finally {
    deadline.clear();
  }
}

/** Waits for work that takes no signal. If the signal aborts first, `cancel` must end the work. */
export async function cancelOnAbort<Value>(
  signal: AbortSignal | undefined,
  cancel: (reason: unknown) => void,
  work: Promise<Value>,
): Promise<Value> {
  const abort = (): void => cancel(signal?.reason);
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  try {
    return await work;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}
