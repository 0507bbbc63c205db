import { type Observable, Subject } from "rxjs";
import type { Source, SourceBatch } from "../../plugins/api/source.js";
import { ALERTS_TOPIC } from "../../record/alert.js";
import type { RawRecord } from "../../record/record.js";
import type { AlertEvent } from "../../storage/alerts/types.js";
import type { Clock } from "../../support/clock.js";
import { withTimeout } from "../../support/deadline.js";
import { Notifier } from "../../support/notifier.js";
import type { AlertWriter } from "./alert-writer.js";
import type { Faults } from "./faults.js";

/** How soon a transition that another process made is published. */
const POLL_MS = 250;

/** A transition that is older than this when it is published is `late`, unless the store knows better. */
const LATE_NS = 60_000_000_000n;

function isByOperator({ payload: { event } }: AlertEvent): boolean {
  return event === "acknowledged" || event === "resolved";
}

interface PublisherDeps {
  readonly writer: AlertWriter;
  readonly faults: Faults;
  readonly clock: Clock;
}

/** The Source of `/dc/alerts`, which moves the store's outbox into the log. */
export class AlertPublisher implements Source {
  /** One Destination's full backlog must not keep an Alert from the others. */
  readonly live = true;
  readonly #operatorActions = new Subject<void>();
  /** Emits when the outbox shows that an operator has acknowledged or resolved an Alert. */
  readonly operatorActions: Observable<void> = this.#operatorActions;
  readonly #deps: PublisherDeps;
  readonly #notifier = new Notifier();
  readonly #rounds = new Notifier();
  /** How often the publisher was woken, and for how many of those it has emptied the outbox. */
  #wakeups = 0;
  #handledWakeups = 0;
  #isReading = false;
  #settling: Promise<unknown> = Promise.resolve();

  constructor(deps: PublisherDeps) {
    this.#deps = deps;
    deps.writer.stored.subscribe(() => this.#wake());
  }

  #wake(): void {
    this.#wakeups++;
    this.#notifier.notify();
  }

  /** Resolves when every transition in the store has been handed to the Bridge. */
  caughtUp(signal: AbortSignal): Promise<void> {
    this.#wake();
    const wakeup = this.#wakeups;
    return this.#rounds.until(() => this.#handledWakeups >= wakeup || !this.#isReading, signal);
  }

  open(): void {
    this.#isReading = true;
  }

  async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
    const { writer, faults } = this.#deps;
    writer.store.releaseEvents();
    try {
      for (;;) {
        const [wakeups, isLast] = [this.#wakeups, signal.aborted];
        const events = await writer.retry((store) => store.claimEvents(), signal);
        const counts = faults.take();
        if (counts) yield { records: [], faults: counts };
        if (events.length > 0) {
          yield this.#batchOf(events, signal);
          continue;
        }
        this.#handledWakeups = wakeups;
        this.#rounds.notify();
        if (isLast) return;
        if (this.#wakeups === wakeups) await this.#waitForEvents(signal);
      }
    } finally {
      this.#isReading = false;
      this.#rounds.notify();
    }
  }

  unreported(): Pick<SourceBatch, "faults"> {
    return { faults: this.#deps.faults.peek() };
  }

  warnings(): readonly string[] {
    return this.#deps.faults.warnings();
  }

  async close(): Promise<void> {
    await this.#settling;
  }

  async #waitForEvents(signal: AbortSignal): Promise<void> {
    await withTimeout(this.#deps.clock, POLL_MS, (over) => this.#notifier.wait(over), signal);
  }

  #batchOf(events: readonly AlertEvent[], signal: AbortSignal): SourceBatch {
    const { writer, clock } = this.#deps;
    if (events.some(isByOperator)) this.#operatorActions.next();
    const now = clock.wallNs();
    const records = events.map(({ idPrefix, serial, time, payload }): RawRecord => {
      const channel = { topic: ALERTS_TOPIC, encoding: "json", origin: payload.robot_id, idPrefix };
      const json = JSON.stringify({ ...payload, late: payload.late ?? now - time > LATE_NS });
      return { channel, time, serial, payload: Buffer.from(json) };
    });
    const serials = events.map(({ serial }) => serial);
    const acknowledge = (): void => {
      // The next run publishes unsettled events again, under the same ids.
      const settling = writer.retry((store) => store.settleEvents(serials), signal);
      this.#settling = Promise.allSettled([this.#settling, settling]).then(() => undefined);
    };
    return { records, acknowledge };
  }
}

/**
 * Puts a recording's Alerts between the batch that caused them and the next, whatever the pace. A
 * capture that an Alert triggers then has the same Records in every replay.
 */
export class ReplayBarrier {
  readonly #publisher: AlertPublisher;
  readonly #deadline: AbortSignal;
  /** The batches that the Rules have evaluated, and that are still in the later stages. */
  readonly #inFlight = new Set<unknown>();
  readonly #appended = new Notifier();
  #publishing: Promise<void> | undefined;

  constructor(publisher: AlertPublisher, deadline: AbortSignal) {
    this.#publisher = publisher;
    this.#deadline = deadline;
  }

  /** `evaluate` resolves to whether the batch has caused a transition. */
  async evaluate(batch: unknown, evaluate: () => Promise<boolean>): Promise<void> {
    await this.published();
    this.#inFlight.add(batch);
    if (await evaluate()) this.#publishing = this.#publisher.caughtUp(this.#deadline);
  }

  afterAppend(batch: unknown): void {
    if (this.#inFlight.delete(batch)) this.#appended.notify();
  }

  /** Resolves when the batches now in the later stages are appended. Alerts wait for that. */
  earlierBatches(): Promise<void> | undefined {
    const ahead = [...this.#inFlight];
    if (ahead.length === 0) return undefined;
    return this.#appended.until(
      () => !ahead.some((batch) => this.#inFlight.has(batch)),
      this.#deadline,
    );
  }

  async published(): Promise<void> {
    await this.#publishing;
  }
}
