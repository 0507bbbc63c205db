import type { Tally } from "../../record/counts.js";
import { LossLog } from "../../support/log-limiter.js";
import type { Runtime } from "../runtime.js";

/** What went wrong in the Rules. None of it costs a Record; `status` counts it by cause. */
export class Faults {
  readonly #log: LossLog;
  readonly #counts = new Map<string, number>();

  constructor({ log, clock }: Runtime) {
    this.#log = new LossLog(log, clock);
  }

  fault(cause: string, message: string): void {
    this.#counts.set(cause, (this.#counts.get(cause) ?? 0) + 1);
    this.#log.note({ cause }, message);
  }

  /** Those that no batch has carried yet. */
  peek(): Tally | undefined {
    return this.#counts.size > 0 ? Object.fromEntries(this.#counts) : undefined;
  }

  take(): Tally | undefined {
    const counts = this.peek();
    this.#counts.clear();
    return counts;
  }
}
