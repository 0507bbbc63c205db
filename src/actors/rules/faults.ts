import type { Counts } from "../../record/ledger.js";
import { LogLimiter } from "../../support/log-limiter.js";
import type { Runtime } from "../runtime.js";

/** A fault stays in `status` for this long after it was last seen. */
const SHOWN_MS = 600_000;
const SHOWN_MAX = 20;

/** A Rule that has had no input for this long since the start is named in `status`. */
const INPUT_MS_MAX = 30_000;

/** Logs and counts the Rules' failures, by cause, for `status`. No failure loses a Record. */
export class Faults {
  readonly #log: LogLimiter;
  readonly #counts = new Map<string, number>();
  readonly #clock: Runtime["clock"];
  /** By message: when it was last seen. */
  readonly #recent = new Map<string, number>();
  /** By the id of a Rule: the topics that it has had nothing from, and since when. */
  readonly #awaited = new Map<string, { topics: string; sinceMs: number }>();

  constructor({ log, clock }: Runtime) {
    this.#clock = clock;
    this.#log = new LogLimiter(log, clock);
  }

  fault(cause: string, message: string): void {
    this.#counts.set(cause, (this.#counts.get(cause) ?? 0) + 1);
    this.#log.warn({ cause }, message);
    this.#recent.delete(message);
    this.#recent.set(message, this.#clock.monotonicMs());
    if (this.#recent.size > SHOWN_MAX)
      this.#recent.delete(this.#recent.keys().next().value as string);
  }

  awaitInput(rule: string, topics: readonly string[]): void {
    this.#awaited.set(rule, { topics: topics.join(" or "), sinceMs: this.#clock.monotonicMs() });
  }

  noteInput(rule: string): void {
    this.#awaited.delete(rule);
  }

  /** Names each Rule that cannot judge, and the cause. */
  warnings(): string[] {
    const nowMs = this.#clock.monotonicMs();
    const recent = [...this.#recent].filter(([, seenMs]) => nowMs - seenMs < SHOWN_MS);
    const awaited = [...this.#awaited].filter(([, { sinceMs }]) => nowMs - sinceMs > INPUT_MS_MAX);
    return [
      ...recent.map(([message]) => message),
      ...awaited.map(
        ([rule, { topics }]) => `the Rule "${rule}" has had no message on ${topics} yet`,
      ),
    ];
  }

  /** The counts that no batch has reported yet. */
  peek(): Counts | undefined {
    return this.#counts.size > 0 ? Object.fromEntries(this.#counts) : undefined;
  }

  take(): Counts | undefined {
    const counts = this.peek();
    this.#counts.clear();
    return counts;
  }
}
