/**
 * How large a link's next piece is. Each piece costs a head, and a reset costs the piece that it cuts.
 * So pieces are large where the last connections went on, and small where they ended.
 */
import { clamp } from "./link-meter.js";

/** The piece's own head, and its TLS record's. */
export const HEAD_BYTES = 27;

const PIECE_BYTES_MIN = 96;
/** The best size on a link that carries a few kilobytes, if nothing tells where it will be reset. */
const PIECE_BYTES_FIRST = 512;
/** About what one IP packet holds. */
const PIECE_BYTES_USUAL = 1350;
/** About one TLS record. */
const PIECE_BYTES_MAX = 16_000;

const CONNECTIONS_KEPT = 8;

export class PieceSizes {
  /** How many bytes each of the last connections carried. */
  readonly #carried: number[] = [];
  #least = 0;
  #most = Number.POSITIVE_INFINITY;

  connectionEnded(carriedBytes: number): void {
    if (this.#carried.push(carriedBytes) > CONNECTIONS_KEPT) this.#carried.shift();
    this.#least = Math.min(...this.#carried);
    this.#most = Math.max(...this.#carried);
  }

  /** Of the piece that follows so many bytes on its connection. */
  at(writtenBytes: number, windowBytes: number): number {
    const largest = clamp(windowBytes / 8, PIECE_BYTES_USUAL, PIECE_BYTES_MAX);
    const cautious = clamp(writtenBytes / 16, PIECE_BYTES_FIRST, largest);
    // Where a reset is as likely at any of these bytes, this size makes heads and cuts cost the least.
    const balanced = Math.sqrt(2 * HEAD_BYTES * (this.#most - this.#least));
    const amidResets = clamp(balanced, PIECE_BYTES_MIN, cautious);
    // A compressed piece can turn out larger than was asked for, so none aims at the very end.
    const beforeResets = Math.min(0.75 * (this.#least - writtenBytes), largest);
    const afterResets = Math.min(writtenBytes - this.#most, cautious);
    return Math.max(beforeResets, amidResets, afterResets);
  }
}
