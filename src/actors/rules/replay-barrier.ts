import { Notifier } from "../../support/notifier.js";
import type { AlertPublisher } from "./alert-publisher.js";

/**
 * Puts a recording's Alerts between the batch that caused them and the next, whatever the pace. A
 * capture that one triggers then finds the same Records each time.
 */
export class ReplayBarrier {
  readonly #publisher: AlertPublisher;
  readonly #deadline: AbortSignal;
  /** The batches that have been judged, and are still on their way through the other services. */
  readonly #passing = new Set<unknown>();
  readonly #passed = new Notifier();
  #publishing: Promise<void> | undefined;

  constructor(publisher: AlertPublisher, deadline: AbortSignal) {
    this.#publisher = publisher;
    this.#deadline = deadline;
  }

  /** `judge` resolves to whether the batch has led to a transition. */
  async take(batch: unknown, judge: () => Promise<boolean>): Promise<void> {
    await this.published();
    this.#passing.add(batch);
    if (await judge()) this.#publishing = this.#publisher.caughtUp(this.#deadline);
  }

  passed(batch: unknown): void {
    if (this.#passing.delete(batch)) this.#passed.notify();
  }

  /** What the Records of `/dc/alerts` have to wait for, if anything. */
  turnOfAlerts(): Promise<void> | undefined {
    const ahead = [...this.#passing];
    if (ahead.length === 0) return undefined;
    return this.#passed.until(() => !ahead.some((one) => this.#passing.has(one)), this.#deadline);
  }

  async published(): Promise<void> {
    await this.#publishing;
  }
}
