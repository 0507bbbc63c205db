import type { Clock } from "../../support/clock.js";
import { Deadline, withTimeout } from "../../support/deadline.js";
import { Notifier } from "../../support/notifier.js";

/** A batch that is still in a stage after this long waits for a store, which may never come. */
const DRAIN_MS_MAX = 1000;

/** A live Source's queue takes in what comes meanwhile, so the wait must be short. */
const PAUSE_MS_MAX = 3000;

/** Lets the batches of the Sources and of `emit` into the stages, except while a stage is replaced. */
export class Intake {
  readonly #clock: Clock;
  /** The streams that have a batch in the stages. */
  readonly #inside = new Set<object>();
  readonly #changed = new Notifier();
  #paused: AbortSignal | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Returns a promise only where the stream has to wait. */
  enter(stream: object): Promise<void> | undefined {
    const paused = this.#paused;
    if (!paused || paused.aborted) return void this.#inside.add(stream);
    return this.#changed
      .until(() => this.#paused !== paused, paused)
      .then(() => this.enter(stream));
  }

  leave(stream: object): void {
    if (this.#inside.delete(stream) && this.#paused) this.#changed.notify();
  }

  async pausedFor(work: () => Promise<void>): Promise<void> {
    const limit = new Deadline(this.#clock, PAUSE_MS_MAX);
    this.#paused = limit.signal;
    try {
      await withTimeout(this.#clock, DRAIN_MS_MAX, (signal) =>
        this.#changed.until(() => this.#inside.size === 0, signal),
      );
      await work();
    } finally {
      limit.clear();
      this.#paused = undefined;
      this.#changed.notify();
    }
  }
}
