import type { NewRecord, Source, SourceBatch } from "../../plugins/api/source.js";
import type { RawRecord } from "../../record/record.js";
import { type Clock, sleep } from "../../support/clock.js";
import { Notifier } from "../../support/notifier.js";

/** A large fleet's reports share a batch. */
const GATHER_MS = 250;

/** Almost a minute of a thousand robots' health. */
const WAITING_MAX = 10_000;

/** The Source of the Records that a server makes of its links. */
export class LinkSource implements Source {
  /** One Destination's full backlog must not keep a robot's health from the others. */
  readonly live = true;
  readonly #clock: Clock;
  readonly #changed = new Notifier();
  #records: (NewRecord | RawRecord)[] = [];
  #callbacks: (() => void)[] = [];
  #overflow = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `logged` is called after fsync. A Record that has it is its caller's to add again, and never lost. */
  add(record: NewRecord | RawRecord, logged?: () => void): boolean {
    if (this.#records.length >= WAITING_MAX) {
      if (!logged) this.#overflow++;
      return false;
    }
    this.#records.push({ time: this.#clock.wallNs(), ...record });
    if (logged) this.#callbacks.push(logged);
    this.#changed.notify();
    return true;
  }

  async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
    for (;;) {
      await this.#changed.until(() => this.#records.length > 0, signal);
      if (this.#records.length === 0) return;
      const [records, overflow, callbacks] = [this.#records, this.#overflow, this.#callbacks];
      [this.#records, this.#overflow, this.#callbacks] = [[], 0, []];
      const acknowledge = (): void => {
        for (const callback of callbacks) callback();
      };
      yield { records, overflow, acknowledge: callbacks.length > 0 ? acknowledge : undefined };
      await sleep(this.#clock, GATHER_MS, signal);
    }
  }

  unreported(): Pick<SourceBatch, "overflow"> {
    return { overflow: this.#overflow };
  }
}
