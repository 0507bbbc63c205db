import {
  channelBytes,
  type McapMessage,
  messageBytes,
} from "../../formats/recordings/mcap/writer.js";
import type { Channel } from "../../record/record.js";

/** Each band of distance from the trigger is about 1% wider than the one inside it. */
const BANDS_PER_DOUBLING = 64;

/** A file's head, metadata and foot. */
const FRAME_BYTES = 4096;

/** The share of a file that is left for the chunks' heads and indexes. */
const INDEX_SHARE: number = 1 / 128;

type Batches = AsyncIterable<readonly McapMessage[]>;

/**
 * Keeps a File within its size. The first pass writes the window if it fits, and weighs it by
 * distance from the nearest trigger. Where it does not, a second pass writes what is nearest.
 */
export class SizeCap {
  /** What the last pass did not let through. */
  leftOut = 0;
  readonly #times: readonly bigint[];
  readonly #bands = new Map<number, number>();
  readonly #channels = new WeakSet<Channel>();
  readonly #channelKeys = new Set<string>();
  /** What the channels leave for messages. */
  #room: number;

  constructor(bytesMax: number, times: readonly bigint[]) {
    this.#room = bytesMax * (1 - INDEX_SHARE) - FRAME_BYTES;
    this.#times = times;
  }

  async *weighing(batches: Batches): AsyncGenerator<McapMessage[]> {
    let total = 0;
    for await (const batch of batches) {
      yield batch.filter((message) => {
        const [band, bytes] = [this.#bandOf(message), messageBytes(message)];
        this.#bands.set(band, (this.#bands.get(band) ?? 0) + bytes);
        this.#makeRoomFor(message.channel);
        total += bytes;
        if (total > this.#room) this.leftOut++;
        return total <= this.#room;
      });
    }
  }

  async *nearest(batches: Batches): AsyncGenerator<McapMessage[]> {
    let room = this.#room;
    let outermost = Number.NEGATIVE_INFINITY;
    for (const [band, bytes] of [...this.#bands].sort(([left], [right]) => left - right)) {
      // The first band of the window is cut if it must be, as when all of it has one time.
      if (bytes > room && outermost >= 0) break;
      room -= bytes;
      outermost = band;
    }
    room = this.#room;
    this.leftOut = 0;
    for await (const batch of batches) {
      yield batch.filter((message) => {
        const isNear = this.#bandOf(message) <= outermost;
        const bytes = isNear ? messageBytes(message) : Number.POSITIVE_INFINITY;
        const fits = bytes <= room;
        if (fits) room -= bytes;
        else this.leftOut++;
        return fits;
      });
    }
  }

  /** What is latched comes before all else. */
  #bandOf({ time, logTime }: McapMessage): number {
    if (logTime !== undefined) return -1;
    const distance = Math.min(...this.#times.map((trigger) => Math.abs(Number(time - trigger))));
    return Math.floor(Math.log2(distance + 1) * BANDS_PER_DOUBLING);
  }

  #makeRoomFor(channel: Channel): void {
    if (this.#channels.has(channel)) return;
    this.#channels.add(channel);
    const key = JSON.stringify([channel.topic, channel.origin, channel.schema]);
    if (!this.#channelKeys.has(key)) this.#room -= channelBytes(channel);
    this.#channelKeys.add(key);
  }
}
