import type { RoutedRecord } from "../../record/routed.js";
import type { ShipperPort } from "../shipper/port.js";

/** Calls the `delivered` of one Source's batches, in order. One question covers many batches. */
export class Confirmations {
  readonly #shipper: ShipperPort;
  readonly #deadline: AbortSignal;
  readonly #keys = new Set<string>();
  readonly #waiting: (() => void)[] = [];
  #isAsking = false;

  constructor(shipper: ShipperPort, deadline: AbortSignal) {
    this.#shipper = shipper;
    this.#deadline = deadline;
  }

  /** For Records that are in the log. */
  add(records: readonly RoutedRecord[], delivered: () => void): void {
    let last: RoutedRecord["channel"] | undefined;
    for (const { channel } of records) {
      if (channel !== last) for (const route of channel.routes) this.#keys.add(route.destination);
      last = channel;
    }
    this.#waiting.push(delivered);
    if (!this.#isAsking) void this.#ask();
  }

  async #ask(): Promise<void> {
    this.#isAsking = true;
    while (this.#waiting.length > 0 && !this.#deadline.aborted) {
      const count = this.#waiting.length;
      if (!(await this.#shipper.confirmed([...this.#keys], this.#deadline))) break;
      for (const delivered of this.#waiting.splice(0, count)) delivered();
    }
    this.#isAsking = false;
  }
}
