import {
  channelBytes,
  type McapMessage,
  messageBytes,
} from "../../formats/recordings/mcap/writer.js";
import type { Channel } from "../../record/record.js";

/** Each band of distance from the trigger is about 1% wider than the band inside it. */
const BANDS_PER_DOUBLING = 64;

/** A file's header, metadata and footer. */
const FRAME_BYTES = 4096;

/** The share of a file that is left for the chunks' headers and indexes. */
const INDEX_SHARE: number = 1 / 128;

type Batches = AsyncIterable<readonly McapMessage[]>;

/**
 * Keeps a File within its size. The first pass writes the window if it fits, and sums the bytes by
 * distance from the nearest trigger. If the window does not fit, a second pass writes the nearest
 * messages.
 */
export class SizeCap {
  /** How many messages the last pass left out. */
  leftOut = 0;
  readonly #times: readonly bigint[];
  readonly #bands = new Map<number, number>();
  readonly #channels = new WeakSet<Channel>();
  readonly #channelKeys = new Set<string>();
  /** The bytes that are left for messages, after the channels. */
  #spaceBytes: number;

  constructor(bytesMax: number, times: readonly bigint[]) {
    this.#spaceBytes = bytesMax * (1 - INDEX_SHARE) - FRAME_BYTES;
    this.#times = times;
  }

  async *measuring(batches: Batches): AsyncGenerator<McapMessage[]> {
    let total = 0;
    for await (const batch of batches) {
      yield batch.filter((message) => {
        const [band, bytes] = [this.#bandOf(message), messageBytes(message)];
        this.#bands.set(band, (this.#bands.get(band) ?? 0) + bytes);
        this.#countChannel(message.channel);
        total += bytes;
        if (total > this.#spaceBytes) this.leftOut++;
        return total <= this.#spaceBytes;
      });
    }
  }

  async *nearest(batches: Batches): AsyncGenerator<McapMessage[]> {
    let spaceBytes = this.#spaceBytes;
    let outermost = Number.NEGATIVE_INFINITY;
    for (const [band, bytes] of [...this.#bands].sort(([left], [right]) => left - right)) {
      // The first band is cut if necessary, as when all messages have the same time.
      if (bytes > spaceBytes && outermost >= 0) break;
      spaceBytes -= bytes;
      outermost = band;
    }
    spaceBytes = this.#spaceBytes;
    this.leftOut = 0;
    for await (const batch of batches) {
      yield batch.filter((message) => {
        const isNear = this.#bandOf(message) <= outermost;
        const bytes = isNear ? messageBytes(message) : Number.POSITIVE_INFINITY;
        const fits = bytes <= spaceBytes;
        if (fits) spaceBytes -= bytes;
        else this.leftOut++;
        return fits;
      });
    }
  }

  /** Latched messages come before all others. */
  #bandOf({ time, logTime }: McapMessage): number {
    if (logTime !== undefined) return -1;
    const distance = Math.min(...this.#times.map((trigger) => Math.abs(Number(time - trigger))));
    return Math.floor(Math.log2(distance + 1) * BANDS_PER_DOUBLING);
  }

  #countChannel(channel: Channel): void {
    if (this.#channels.has(channel)) return;
    this.#channels.add(channel);
    const key = JSON.stringify([channel.topic, channel.origin, channel.schema]);
    if (!this.#channelKeys.has(key)) this.#spaceBytes -= channelBytes(channel);
    this.#channelKeys.add(key);
  }
}
