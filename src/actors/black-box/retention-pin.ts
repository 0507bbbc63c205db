import { CAPTURES_SOURCE } from "../../record/capture.js";
import type { LogMark } from "../../storage/ledger/holds.js";
import type { ShipperPort } from "../shipper/port.js";

/**
 * Holds the log. The Bridge knows Record times and the Shipper offsets, so they meet in epochs:
 * whatever the Bridge sees during an epoch lies past that epoch's mark.
 */
export class RetentionPin {
  /** What it has asked to be kept. A lane that needed the room has less. */
  from: LogMark;
  readonly #shipper: ShipperPort;
  readonly #marks = new Map<number, LogMark>();
  /** The first has what earlier runs held. */
  #epoch = 0;
  #isEmpty = false;

  private constructor(shipper: ShipperPort, held: LogMark) {
    this.#shipper = shipper;
    this.from = held;
    this.#marks.set(0, held);
  }

  static async open(shipper: ShipperPort): Promise<RetentionPin> {
    return new RetentionPin(shipper, (await shipper.holdLog(CAPTURES_SOURCE, {})).held);
  }

  /** The epoch of a Record that is seen now. */
  enter(): number {
    this.#isEmpty = false;
    return this.#epoch;
  }

  async ends(): Promise<LogMark> {
    return (await this.#shipper.holdLog(CAPTURES_SOURCE, {})).ends;
  }

  /** Lets go of what came before the epoch, and begins a new one. Calls must not overlap. */
  async keepFrom(needed: number): Promise<void> {
    const oldest = Math.min(needed, this.#epoch);
    this.from = this.#marks.get(oldest) ?? this.from;
    for (const epoch of this.#marks.keys()) if (epoch < oldest) this.#marks.delete(epoch);
    const { ends } = await this.#shipper.holdLog(CAPTURES_SOURCE, this.from);
    // An empty one is used again, so that a pause adds no marks.
    if (!this.#isEmpty) this.#epoch++;
    this.#isEmpty = true;
    this.#marks.set(this.#epoch, ends);
  }
}
