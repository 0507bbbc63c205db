import type { DcRecord } from "../../record/record.js";
import { BadRecordError } from "../../support/errors.js";

/** How many Records in a row are parked at once: before the server has taken any, and after. */
const IN_A_ROW_UNPROVEN = 10;
const IN_A_ROW_PROVEN = 1000;

/**
 * A server rejects a bad Record and a mistake in the set-up in the same words. So after a long run
 * of rejections, each further one is an outage first and parked only when it comes again. A mistake
 * then shows in `status` and parks one Record a retry, while no Record blocks the log for ever.
 */
export class Rejections {
  #allowed: number = IN_A_ROW_UNPROVEN;
  #inARow = 0;
  #doubted: string | undefined;

  accepted(): void {
    this.#allowed = IN_A_ROW_PROVEN;
    this.#inARow = 0;
  }

  /** What `write` throws when the server has rejected these Records, or one of them. */
  errorFor(records: readonly DcRecord[], reason: string): Error {
    const id = records[0]?.id;
    if (records.some((record) => record.id !== id)) return new BadRecordError(reason);
    if (this.#inARow >= this.#allowed && this.#doubted !== id) {
      this.#doubted = id;
      return new Error(
        `the last ${this.#inARow} Records were all rejected, so check the set-up: ${reason}`,
      );
    }
    this.#inARow++;
    return new BadRecordError(reason);
  }
}
