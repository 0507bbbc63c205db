import type { Measurement } from "../../plugins/api/measurement.js";
import { messageOf } from "../../support/errors.js";
import type { Outbox } from "./outbox.js";

/** Tells a plugin of its samples that are not published. */
export class Discards {
  /** Undefined for a plugin that does not care. It never throws. */
  readonly discard: ((sample: unknown) => void) | undefined;
  readonly #running = new Set<Promise<unknown>>();

  constructor(plugin: Measurement, outbox: Outbox) {
    const discard = (sample: unknown): void => {
      if (sample === undefined || sample === null) return;
      const running: Promise<unknown> = (async () => plugin.discard?.(sample))()
        .catch((error) => outbox.fault("error", `cannot discard a sample: ${messageOf(error)}`))
        .finally(() => this.#running.delete(running));
      this.#running.add(running);
    };
    this.discard = plugin.discard && discard;
  }

  async done(): Promise<void> {
    await Promise.all(this.#running);
  }
}
