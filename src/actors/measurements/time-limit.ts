import type { Clock } from "../../support/clock.js";

/** Each call that hangs may hold one of the four threads that all file access shares. */
const HANGING_MAX = 2;

export class TimeoutError extends Error {}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

/** Calls a plugin, and gives up on a call that takes too long. */
export class TimeLimit {
  readonly #clock: Clock;
  readonly #limitMs: number;
  readonly #running = new Set<() => void>();
  /** The calls since the last answer that were given up, and have not returned. */
  readonly #hanging = new Set<unknown>();
  /** A signal costs more than most calls do, so one serves until a call keeps it waiting. */
  #spare: AbortController | undefined;

  constructor(clock: Clock, limitMs: number) {
    this.#clock = clock;
    this.#limitMs = limitMs;
  }

  /** Gives the work's result, or a promise where the work does. Either may be a `TimeoutError`. */
  call(work: (signal: AbortSignal) => unknown): unknown {
    if (this.#hanging.size >= HANGING_MAX) {
      throw new TimeoutError(`it is not called until one of ${HANGING_MAX} earlier calls returns`);
    }
    this.#spare ??= new AbortController();
    const controller = this.#spare;
    const result = work(controller.signal);
    if (!isThenable(result)) {
      if (this.#hanging.size > 0) this.#hanging.clear();
      return result;
    }
    this.#spare = undefined;
    return this.#watch(result, controller);
  }

  /** Aborts the calls that are running. They resolve to undefined. */
  cancel(): void {
    for (const cancel of this.#running) cancel();
  }

  #watch(result: PromiseLike<unknown>, controller: AbortController): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const end = (settle: (outcome: unknown) => void, outcome: unknown): void => {
        this.#clock.clearTimeout(timer);
        this.#running.delete(cancel);
        settle(outcome);
      };
      const cancel = (): void => {
        end(resolve, undefined);
        controller.abort();
      };
      const timer = this.#clock.setTimeout(() => {
        this.#hanging.add(result);
        const error = new TimeoutError(`no answer within ${this.#limitMs}ms`);
        end(reject, error);
        controller.abort(error);
      }, this.#limitMs);
      const returned = (settle: (outcome: unknown) => void, outcome: unknown): void => {
        if (!this.#hanging.delete(result)) this.#hanging.clear();
        end(settle, outcome);
      };
      this.#running.add(cancel);
      result.then(
        (value) => returned(resolve, value),
        (error) => returned(reject, error),
      );
    });
  }
}
