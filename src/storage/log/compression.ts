/** Which parts of a block are compressed, and with what. */
import { sampleShrinks, ZSTD_LEVEL, type Zstd } from "../../formats/zstd.js";

/** A frame's own bytes would outweigh the gain on less. */
const PART_BYTES_MIN = 128;

/** Payloads of this size are images or clouds, of which a sample tells as much as the whole. */
const SAMPLED_BYTES_MIN: number = 32 * 1024;
const SLICES = 4;

/**
 * A commit is larger than this only when the log is behind. Its other large payloads are then
 * stored as they are, so that compression never costs a message.
 */
const COMMIT_BYTES_MAX: number = 8 * 1024 * 1024;

/** Compresses the parts of one commit. */
export class Compressor {
  readonly #zstd: Zstd;
  #leftBytes: number = COMMIT_BYTES_MAX;

  constructor(zstd: Zstd) {
    this.#zstd = zstd;
  }

  /** The pieces as one frame, or undefined where they are better stored as they are. */
  compress(pieces: readonly Uint8Array[], bytes: number): Buffer | undefined {
    const [first] = pieces;
    if (!first || bytes < PART_BYTES_MIN) return undefined;
    if (first.length >= SAMPLED_BYTES_MIN) {
      if (this.#leftBytes <= 0 || !sampleShrinks(this.#zstd, first, SLICES)) return undefined;
      this.#leftBytes -= bytes;
    }
    const whole = pieces.length === 1 ? first : Buffer.concat(pieces, bytes);
    const frame = this.#zstd.compress(whole, ZSTD_LEVEL);
    return frame.length < bytes ? frame : undefined;
  }
}
