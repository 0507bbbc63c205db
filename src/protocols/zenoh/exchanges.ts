import type { Clock } from "../../support/clock.js";
import type { OnSample, OnToken } from "./session.js";

/** The router ends a query at its timeout. This is for one that fails to. */
const GRACE_MS = 1000;

interface Exchange {
  readonly onReply: OnSample | undefined;
  readonly errors: string[];
  finish(): void;
}

/** Requests whose last answer is still to come. All of them finish when the session ends. */
export class Exchanges {
  readonly #open = new Map<number, Exchange>();
  readonly #clock: Clock;
  readonly #ended: AbortSignal;

  constructor(clock: Clock, ended: AbortSignal) {
    this.#clock = clock;
    this.#ended = ended;
    ended.addEventListener("abort", () => {
      for (const id of this.#open.keys()) this.#fail(id, ended.reason.message);
    });
  }

  get(id: number): Exchange | undefined {
    return this.#open.get(id);
  }

  /** Resolves with the errors' texts. */
  begin(id: number, timeoutMs: number, onReply?: OnSample): Promise<string[]> {
    if (this.#ended.aborted) return Promise.resolve([this.#ended.reason.message]);
    return new Promise((resolve) => {
      const errors: string[] = [];
      const timer = this.#clock.setTimeout(() => this.#fail(id, "Timeout"), timeoutMs + GRACE_MS);
      const finish = (): void => {
        this.#clock.clearTimeout(timer);
        this.#open.delete(id);
        resolve(errors);
      };
      this.#open.set(id, { onReply, errors, finish });
    });
  }

  #fail(id: number, error: string): void {
    this.get(id)?.errors.push(error);
    this.get(id)?.finish();
  }
}

/** Passes on only changes, since a token is reported again for every interest that it matches. */
export function tokenChanges(onToken: OnToken, alive: Set<string> = new Set()): OnToken {
  return (key, isAlive) => {
    if (alive.has(key) === isAlive) return;
    if (isAlive) alive.add(key);
    else alive.delete(key);
    onToken(key, isAlive);
  };
}

/** Runs `opening`, and calls `giveUp` if the signal aborts meanwhile. */
export async function unlessAborted(
  signal: AbortSignal | undefined,
  giveUp: (reason: unknown) => void,
  opening: Promise<unknown>,
): Promise<void> {
  const abort = (): void => giveUp(signal?.reason);
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  try {
    await opening;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}
