import type { Clock } from "../support/clock.js";

/** A reading that every client shares, so that the tenth costs the engine no more than the first. */
export class Recent<Value> {
  readonly #clock: Clock;
  readonly #keepMs: number;
  readonly #read: () => Promise<Value>;
  #kept: { readonly value: Promise<Value>; untilMs: number } | undefined;

  constructor(clock: Clock, keepMs: number, read: () => Promise<Value>) {
    this.#clock = clock;
    this.#keepMs = keepMs;
    this.#read = read;
  }

  get(): Promise<Value> {
    if (this.#kept && this.#clock.monotonicMs() < this.#kept.untilMs) return this.#kept.value;
    const kept = { value: this.#read(), untilMs: Number.POSITIVE_INFINITY };
    const settled = (): void => {
      kept.untilMs = this.#clock.monotonicMs() + this.#keepMs;
    };
    kept.value.then(settled, settled);
    this.#kept = kept;
    return kept.value;
  }

  forget(): void {
    this.#kept = undefined;
  }
}

/** Gives what `read` gives, or undefined when that is the same as the last time. */
export function changesOf<Value>(read: () => Promise<Value>): () => Promise<Value | undefined> {
  let told: string | undefined;
  return async () => {
    const before = told;
    // After a failure the client is told again, so that it knows the fault is over.
    told = undefined;
    const value = await read();
    told = JSON.stringify(value);
    return told === before ? undefined : value;
  };
}
