import type { Counts } from "../../record/ledger.js";
import { LogLimiter } from "../../support/log-limiter.js";
import type { Runtime } from "../runtime.js";

/** Logs and counts the Rules' failures, by cause, for `status`. No failure loses a Record. */
export class Faults {
  readonly #log: LogLimiter;
  readonly #counts = new Map<string, number>();

  constructor({ log, clock }: Runtime) {
    this.#log = new LogLimiter(log, clock);
  }

  fault(cause: string, message: string): void {
    this.#counts.set(cause, (this.#counts.get(cause) ?? 0) + 1);
    this.#log.warn({ cause }, message);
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
