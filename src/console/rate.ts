/** Commits come in bursts, which a few seconds even out. */
const WINDOW_MS = 5000;
const STEP_MS = 250;

/** How fast a running count grows, from the moments at which it is read. */
export class Rate {
  readonly #samples: (readonly [atMs: number, count: number])[] = [];

  /** Per second. Null until there are two samples. */
  sample(nowMs: number, count: number): number | null {
    const samples = this.#samples;
    while (nowMs - (samples[1]?.[0] ?? nowMs) >= WINDOW_MS) samples.shift();
    if (nowMs - (samples.at(-1)?.[0] ?? Number.NEGATIVE_INFINITY) >= STEP_MS) {
      samples.push([nowMs, count]);
    }
    const [sinceMs = nowMs, before = count] = samples[0] ?? [];
    if (nowMs - sinceMs < STEP_MS) return null;
    return Math.round((Math.max(0, count - before) * 100_000) / (nowMs - sinceMs)) / 100;
  }
}
