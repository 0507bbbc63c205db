import { type Clock, sleep } from "../../record/clock.js";

/** A timer that fires late is made up for, by no more than this. */
const CREDIT_MS = 100;

/** One Destination's `max_rate`, shared by all that is sent to it. */
export class Throttle {
  /** The most to send at a time: a twentieth of a second's worth, so that no request goes silent. */
  readonly pieceBytes: number;
  readonly #clock: Clock;
  readonly #bytesPerMs: number;
  #paidUpMs = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock, bytesPerSecond: number = Number.POSITIVE_INFINITY) {
    this.#clock = clock;
    this.#bytesPerMs = bytesPerSecond / 1000;
    this.pieceBytes = Math.ceil(bytesPerSecond / 20);
  }

  get isLimited(): boolean {
    return Number.isFinite(this.#bytesPerMs);
  }

  /** Resolves when that many bytes may go. */
  async pay(bytes: number, signal: AbortSignal): Promise<void> {
    if (!this.isLimited) return;
    const nowMs = this.#clock.monotonicMs();
    this.#paidUpMs = Math.max(this.#paidUpMs, nowMs - CREDIT_MS) + bytes / this.#bytesPerMs;
    if (this.#paidUpMs > nowMs) await sleep(this.#clock, this.#paidUpMs - nowMs, signal);
    signal.throwIfAborted();
  }
}
