import type { Clock } from "../../support/clock.js";

export type Cancel = () => void;

/** `missed` is how many ticks fell due before this one and never came. */
export type Tick = (missed: number) => Promise<void> | void;

/** The time that a Measurement or a Group goes by. */
export interface Timeline {
  /** Nanoseconds since 1970. */
  now(): bigint;
  after(delayMs: number, fire: () => void): Cancel;
  /** Ticks on a fixed grid, however long each tick takes. */
  every(intervalMs: number, atOnce: boolean, tick: Tick): Cancel;
}

interface Beat {
  readonly intervalMs: number;
  readonly tick: Tick;
  /** Since the epoch. A multiple of the interval. */
  dueMs: number;
}

/** The real time. All grids start at one epoch, so ticks that fall together share a wake-up. */
export class LiveTimeline implements Timeline {
  readonly #clock: Clock;
  readonly #beats = new Set<Beat>();
  #epochMs = 0;
  #timer: unknown;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  now(): bigint {
    return this.#clock.wallNs();
  }

  after(delayMs: number, fire: () => void): Cancel {
    const timer = this.#clock.setTimeout(fire, delayMs);
    return () => this.#clock.clearTimeout(timer);
  }

  every(intervalMs: number, atOnce: boolean, tick: Tick): Cancel {
    if (this.#beats.size === 0) this.#epochMs = this.#clock.monotonicMs();
    // The first wait is at least half an interval, so that a rate has something to be taken over.
    const dueMs = (Math.round(this.#elapsedMs() / intervalMs) + 1) * intervalMs;
    const beat = { intervalMs, tick, dueMs };
    this.#beats.add(beat);
    this.#arm();
    if (atOnce) void tick(0);
    return () => {
      this.#beats.delete(beat);
      this.#arm();
    };
  }

  #elapsedMs(): number {
    return this.#clock.monotonicMs() - this.#epochMs;
  }

  #arm(): void {
    if (this.#timer !== undefined) this.#clock.clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#beats.size === 0) return;
    let dueMs = Number.POSITIVE_INFINITY;
    for (const beat of this.#beats) dueMs = Math.min(dueMs, beat.dueMs);
    const delayMs = Math.max(0, Math.ceil(dueMs - this.#elapsedMs()));
    this.#timer = this.#clock.setTimeout(() => this.#wake(), delayMs);
  }

  #wake(): void {
    // Timers count whole milliseconds, so one can fire a little early.
    const nowMs = this.#elapsedMs() + 1;
    for (const beat of this.#beats) {
      if (beat.dueMs > nowMs) continue;
      const missed = Math.max(0, Math.floor((nowMs - 1 - beat.dueMs) / beat.intervalMs));
      beat.dueMs += (missed + 1) * beat.intervalMs;
      void beat.tick(missed);
    }
    this.#arm();
  }
}
