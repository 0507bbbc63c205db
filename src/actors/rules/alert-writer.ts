import type { AlertChange, FleetStore } from "../../storage/alerts/types.js";
import { sleep } from "../../support/clock.js";
import { within } from "../../support/deadline.js";
import { ConfigError } from "../../support/errors.js";
import { Mutex } from "../../support/mutex.js";
import { OutageLog } from "../../support/outage-log.js";
import { retry } from "../../support/retry.js";
import type { Runtime } from "../runtime.js";

/** A transaction holds up the process, or a lock, for as long as it takes. */
const CHANGES_PER_CALL_MAX = 1000;

/** Live input cannot wait, so it waits for a slow store only this long, and only once. */
const LIVE_WAIT_MS = 1000;

/** With this many transitions queued, live input waits too, and counts what it then loses. */
const PENDING_MAX = 100_000;

/** The way to the store. It keeps the Rules' transitions in order, and outlasts any outage. */
export class AlertWriter {
  readonly store: FleetStore;
  /** How many transitions have been queued. */
  count = 0;
  readonly #runtime: Runtime;
  readonly #deadline: AbortSignal;
  readonly #outage: OutageLog;
  readonly #mutex = new Mutex();
  readonly #pending: AlertChange[] = [];
  readonly #onStored: () => void;
  /** A call that live input has stopped waiting for. */
  #overdue: Promise<unknown> | undefined;

  constructor(store: FleetStore, runtime: Runtime, deadline: AbortSignal, onStored: () => void) {
    this.store = store;
    this.#runtime = runtime;
    this.#deadline = deadline;
    this.#outage = new OutageLog(runtime.log, runtime.clock, `keep Alerts in ${store.name}`);
    this.#onStored = onStored;
  }

  get isBehind(): boolean {
    return this.#pending.length > 0;
  }

  record(change: AlertChange): number {
    this.#pending.push(change);
    return ++this.count;
  }

  /** Resolves when all that has been queued is in the store. After a rejection it stays queued. */
  flush(signal: AbortSignal = this.#deadline): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      while (this.#pending.length > 0) {
        const changes = this.#pending.slice(0, CHANGES_PER_CALL_MAX);
        await this.retry((store) => store.apply(changes), signal);
        this.#pending.splice(0, changes.length);
        this.#onStored();
      }
    });
  }

  /** For live input: makes the call and waits briefly, or does neither while one is overdue. */
  async waitBriefly(call: () => Promise<void>): Promise<void> {
    if (this.#pending.length >= PENDING_MAX) return call();
    if (this.#overdue) return;
    const answered = new AbortController();
    const work = call().finally(() => answered.abort());
    await Promise.race([work, sleep(this.#runtime.clock, LIVE_WAIT_MS, answered.signal)]);
    if (answered.signal.aborted) return work;
    this.#overdue = Promise.allSettled([work]).then(() => {
      this.#overdue = undefined;
    });
  }

  /** Repeats the call until it works. Once the signal has aborted, a failure is final. */
  retry<Value>(
    call: (store: FleetStore) => Promise<Value>,
    signal: AbortSignal = this.#deadline,
  ): Promise<Value> {
    return retry(() => this.#byDeadline(call(this.store)), {
      outage: this.#outage,
      clock: this.#runtime.clock,
      signal,
      isFinal: (error) => this.#deadline.aborted || error instanceof ConfigError,
    });
  }

  async #byDeadline<Value>(work: Promise<Value>): Promise<Value> {
    // Wrapped, since the store's answer can be undefined too.
    const answering = work.then((value) => ({ value }));
    const answer = await within(this.#deadline, answering);
    if (!answer) throw new Error("the engine stopped before it answered");
    return answer.value;
  }
}
