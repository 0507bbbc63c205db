import { type Clock, sleep } from "../../support/clock.js";

/** How many times as fast as it was recorded: Infinity for `max`. Undefined for no pace. */
export function parsePace(input: string | number): number | undefined {
  const text = String(input).trim().toLowerCase();
  if (text === "max") return Number.POSITIVE_INFINITY;
  const factor = text === "realtime" ? 1 : Number(text.replace(/x$/, ""));
  return factor > 0 ? factor : undefined;
}

/** Keeps to the recording's timing, counted from the first message. */
export class Pacer {
  readonly #factor: number;
  readonly #clock: Clock;
  #first: { readonly time: bigint; readonly atMs: number } | undefined;

  constructor(factor: number, clock: Clock) {
    this.#factor = factor;
    this.#clock = clock;
  }

  get isPaced(): boolean {
    return this.#factor !== Number.POSITIVE_INFINITY;
  }

  isEarly(time: bigint): boolean {
    return this.isPaced && this.#waitMs(time) > 0;
  }

  /** Resolves when a message of that log time is due, or when the signal aborts. */
  async until(time: bigint, signal: AbortSignal): Promise<void> {
    while (!signal.aborted && this.isEarly(time)) {
      await sleep(this.#clock, Math.ceil(this.#waitMs(time)), signal);
    }
  }

  #waitMs(time: bigint): number {
    const nowMs = this.#clock.monotonicMs();
    this.#first ??= { time, atMs: nowMs };
    return this.#first.atMs + Number(time - this.#first.time) / 1e6 / this.#factor - nowMs;
  }
}
