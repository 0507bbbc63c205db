import type { JsonValue } from "../../../record/record.js";

const KEY_PREFIX = "hop1:";

/** The number of the hop's next Record, when it was last used, and the robot that it came from. */
type Mark = readonly [next: number, used: number, origin: string];

/**
 * How far each sender's hops have been received. This is committed with the Records, as positions.
 * Past its limit it forgets the oldest hop of the origin with the most, whose last batch can then
 * arrive twice.
 */
export class Hops {
  /** The least recently used first. */
  readonly #marks: Map<string, Mark>;
  readonly #countMax: number;
  #changes: Record<string, JsonValue> = {};
  #uses: number;

  constructor(positions: Readonly<Record<string, JsonValue>>, countMax: number) {
    const stored = Object.entries(positions).filter(([key]) => key.startsWith(KEY_PREFIX));
    const marks = (stored as [string, Mark][]).sort(([, a], [, b]) => a[1] - b[1]);
    this.#marks = new Map(marks);
    this.#uses = marks.at(-1)?.[1][1] ?? 0;
    this.#countMax = countMax;
  }

  /** The Records before this number are in the log, or in a batch on its way there. */
  next(hop: string): number {
    return this.#marks.get(KEY_PREFIX + hop)?.[0] ?? 0;
  }

  advance(hop: string, next: number, origin: string): void {
    const key = KEY_PREFIX + hop;
    const mark: Mark = [next, ++this.#uses, this.#marks.get(key)?.[2] ?? origin.slice(0, 64)];
    this.#marks.delete(key);
    if (this.#marks.size >= this.#countMax) this.#forgetOne();
    this.#marks.set(key, mark);
    this.#changes[key] = mark;
  }

  /** What has changed since the last call. */
  takeChanges(): Record<string, JsonValue> {
    const changes = this.#changes;
    this.#changes = {};
    return changes;
  }

  /** The oldest hop of the origin with the most, so that a crash loop costs no other robot's. */
  #forgetOne(): void {
    const origins = new Map<string, { oldest: string; count: number }>();
    for (const [key, [, , origin]] of this.#marks) {
      const known = origins.get(origin) ?? { oldest: key, count: 0 };
      known.count++;
      origins.set(origin, known);
    }
    const { oldest } = [...origins.values()].reduce((a, b) => (b.count > a.count ? b : a));
    this.#marks.delete(oldest);
    this.#changes[oldest] = null;
  }
}
