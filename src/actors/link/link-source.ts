import type { NewRecord, Source, SourceBatch } from "../../plugins/api/source.js";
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
  #records: NewRecord[] = [];
  #overflow = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(record: NewRecord): void {
    if (this.#records.length >= WAITING_MAX) this.#overflow++;
    else this.#records.push({ time: this.#clock.wallNs(), ...record });
    this.#changed.notify();
  }

  async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
    for (;;) {
      await this.#changed.until(() => this.#records.length > 0, signal);
      if (this.#records.length === 0) return;
      const batch = { records: this.#records, overflow: this.#overflow };
      [this.#records, this.#overflow] = [[], 0];
      yield batch;
      await sleep(this.#clock, GATHER_MS, signal);
    }
  }

  unreported(): Pick<SourceBatch, "overflow"> {
    return { overflow: this.#overflow };
  }
}
