import type { Source, SourceBatch } from "../../plugins/api/source.js";
import { ALERTS_TOPIC } from "../../record/alert.js";
import type { RawRecord } from "../../record/record.js";
import type { AlertEvent } from "../../storage/alerts/types.js";
import type { Clock } from "../../support/clock.js";
import { Wakeup } from "../../support/notifier.js";
import type { Journal } from "./alert-writer.js";
import type { Faults } from "./faults.js";

/** How soon a transition that another process made is a Record. */
const POLL_MS = 250;

/** A transition that is older when it is published belongs to a backlog. */
const LATE_NS = 60_000_000_000n;

interface PublisherParts {
  readonly journal: Journal;
  readonly faults: Faults;
  readonly clock: Clock;
  /** Told when an operator has resolved an Alert. */
  resolvedByHand(): void;
}

/** The Source of `/dc/alerts`. It moves the store's outbox into the log. */
export class Publisher implements Source {
  /** One Destination's full backlog must not keep an Alert from the others. */
  readonly live = true;
  readonly #parts: PublisherParts;
  readonly #wakeup = new Wakeup();
  readonly #rounds = new Wakeup();
  /** How often it has been woken, and how many of those times it has caught up with. */
  #calls = 0;
  #answered = 0;
  #isReading = false;
  #settling: Promise<unknown> = Promise.resolve();

  constructor(parts: PublisherParts) {
    this.#parts = parts;
  }

  wake(): void {
    this.#calls++;
    this.#wakeup.notify();
  }

  /** Resolves when every transition in the store has been handed to the Bridge. */
  caughtUp(signal: AbortSignal): Promise<void> {
    this.wake();
    const call = this.#calls;
    return this.#rounds.until(() => this.#answered >= call || !this.#isReading, signal);
  }

  open(): void {
    this.#isReading = true;
  }

  async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
    const { journal, faults } = this.#parts;
    journal.store.releaseEvents();
    try {
      for (;;) {
        const [calls, isLast] = [this.#calls, signal.aborted];
        const events = await journal.insist((store) => store.claimEvents(), signal);
        const counts = faults.take();
        if (counts) yield { records: [], faults: counts };
        if (events.length > 0) {
          yield this.#batchOf(events, signal);
          continue;
        }
        this.#answered = calls;
        this.#rounds.notify();
        if (isLast) return;
        if (this.#calls === calls) await this.#rest(signal);
      }
    } finally {
      this.#isReading = false;
      this.#rounds.notify();
    }
  }

  unreported(): Pick<SourceBatch, "faults"> {
    return { faults: this.#parts.faults.peek() };
  }

  async close(): Promise<void> {
    await this.#settling;
  }

  async #rest(signal: AbortSignal): Promise<void> {
    const { clock } = this.#parts;
    const timer = clock.setTimeout(() => this.#wakeup.notify(), POLL_MS);
    await this.#wakeup.wait(signal);
    clock.clearTimeout(timer);
  }

  #batchOf(events: readonly AlertEvent[], signal: AbortSignal): SourceBatch {
    const { journal, clock, resolvedByHand } = this.#parts;
    if (events.some(({ payload }) => payload.event === "resolved")) resolvedByHand();
    const now = clock.wallNs();
    const records = events.map(({ idPrefix, serial, time, payload }): RawRecord => {
      const channel = { topic: ALERTS_TOPIC, encoding: "json", origin: payload.robot_id, idPrefix };
      const json = JSON.stringify({ ...payload, late: now - time > LATE_NS });
      return { channel, time, serial, payload: Buffer.from(json) };
    });
    const serials = events.map(({ serial }) => serial);
    const acknowledge = (): void => {
      // What is not settled is published again by the next run, under the same ids.
      const settling = journal.insist((store) => store.settleEvents(serials), signal);
      this.#settling = Promise.allSettled([this.#settling, settling]).then(() => undefined);
    };
    return { records, acknowledge };
  }
}
