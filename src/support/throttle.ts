import { type Clock, sleep } from "./clock.js";

/** A timer that fires late is made up for, by no more than this. */
const CREDIT_MS = 100;

/** One Destination's `max_rate`, shared by all that is sent to it. */
export class Throttle {
  /** Infinity where there is no limit. */
  readonly bytesPerSecond: number;
  readonly #clock: Clock;
  #paidUpMs = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock, bytesPerSecond: number = Number.POSITIVE_INFINITY) {
    this.bytesPerSecond = bytesPerSecond;
    this.#clock = clock;
  }

  get isLimited(): boolean {
    return Number.isFinite(this.bytesPerSecond);
  }

  /** How long until all that was charged is paid for. */
  owedMs(): number {
    return this.#paidUpMs - this.#clock.monotonicMs();
  }

  /** Starts a transfer. The idle time before it earns no more than `creditMs`. */
  begin(creditMs: number = 0): void {
    this.#paidUpMs = Math.max(this.#paidUpMs, this.#clock.monotonicMs() - creditMs);
  }

  charge(bytes: number): void {
    this.#paidUpMs += (bytes / this.bytesPerSecond) * 1000;
  }

  /** Charges one part of a steady flow. */
  spend(bytes: number): void {
    this.begin(CREDIT_MS);
    this.charge(bytes);
  }

  /** For bytes that are counted before they go: resolves when they may. */
  async pay(bytes: number, signal: AbortSignal): Promise<void> {
    if (!this.isLimited) return;
    this.spend(bytes);
    if (this.owedMs() > 0) await sleep(this.#clock, this.owedMs(), signal);
    signal.throwIfAborted();
  }
}
