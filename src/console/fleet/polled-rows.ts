import type { Clock } from "../../support/clock.js";
import { withTimeout } from "../../support/deadline.js";
import { messageOf } from "../../support/errors.js";
import type { Mask } from "../../support/redact.js";
import { Recent } from "../recent.js";

const KEEP_MS = 900;

/** A server that is silent must not freeze the map. */
const ANSWER_MS_MAX = 1000;

/** Rows of the fleet store. In an outage the last rows are returned, with the error. */
export class PolledRows<Row> {
  readonly #recent: Recent<void>;
  readonly #clock: Clock;
  #known: { readonly rows: readonly Row[]; readonly error?: string } = { rows: [] };

  constructor(clock: Clock, mask: Mask, read: () => Promise<Row[]>) {
    this.#clock = clock;
    this.#recent = new Recent(clock, KEEP_MS, async () => {
      this.#known = await read().then(
        (rows) => ({ rows }),
        (error) => ({ rows: this.#known.rows, error: mask(messageOf(error)) }),
      );
    });
  }

  async get(): Promise<{ readonly rows: readonly Row[]; readonly error?: string }> {
    const isAnswered = await withTimeout(this.#clock, ANSWER_MS_MAX, () =>
      this.#recent.get().then(() => true),
    );
    return isAnswered ? this.#known : { error: "the fleet store does not answer", ...this.#known };
  }

  forget(): void {
    this.#recent.forget();
  }
}
