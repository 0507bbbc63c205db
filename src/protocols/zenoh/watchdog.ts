import type { SessionOptions } from "./session.js";

const TICKS_TO_FAIL = 8;
const TICKS_TO_PROBE = 2;

interface Watched {
  tick?(): void;
  /** Makes a working router say something. */
  probe(): void;
  fail(error: Error): void;
}

/**
 * Notices a frozen router sooner than its lease would, which is a minute in rmw_zenohd. It counts
 * ticks rather than time, so that a stall of our own process is not blamed on the router.
 */
export class Watchdog {
  #silentTicks = 0;

  constructor({ clock, silenceMs }: SessionOptions, ended: AbortSignal, watched: Watched) {
    const tick = (): void => {
      timer = clock.setTimeout(tick, silenceMs / TICKS_TO_FAIL);
      watched.tick?.();
      if (++this.#silentTicks === TICKS_TO_PROBE) watched.probe();
      if (this.#silentTicks < TICKS_TO_FAIL) return;
      watched.fail(new Error(`the router has not answered for ${silenceMs / 1000} s`));
    };
    let timer = clock.setTimeout(tick, silenceMs / TICKS_TO_FAIL);
    ended.addEventListener("abort", () => clock.clearTimeout(timer));
  }

  heard(): void {
    this.#silentTicks = 0;
  }
}
