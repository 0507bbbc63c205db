import { Notifier } from "./notifier.js";

export interface QueueLimits {
  readonly items: number;
  readonly bytes: number;
}

/** A bounded queue between a producer that cannot wait and a reader that takes batches. */
export class BoundedQueue<Item> {
  readonly #limits: QueueLimits;
  readonly #arrival = new Notifier();
  readonly #items: Item[] = [];
  readonly #sizes: number[] = [];
  #bytes = 0;

  constructor(limits: QueueLimits) {
    this.#limits = limits;
  }

  get length(): number {
    return this.#items.length;
  }

  /** False when there is no room. An empty queue takes an item of any size. */
  offer(item: Item, bytes: number): boolean {
    const full = this.length >= this.#limits.items || this.#bytes + bytes > this.#limits.bytes;
    if (full && this.length > 0) return false;
    this.#items.push(item);
    this.#sizes.push(bytes);
    this.#bytes += bytes;
    if (this.length === 1) this.#arrival.notify();
    return true;
  }

  /** Removes the oldest items that fit; at least one, unless the queue is empty. */
  take(bytesMax: number): Item[] {
    let count = 0;
    let bytes = 0;
    for (const size of this.#sizes) {
      if (count > 0 && bytes + size > bytesMax) break;
      count++;
      bytes += size;
    }
    this.#bytes -= bytes;
    this.#sizes.splice(0, count);
    return this.#items.splice(0, count);
  }

  /** Resolves when an item is there, or at `wake`. */
  async arrival(): Promise<void> {
    if (this.length === 0) await this.#arrival.wait();
  }

  /** Ends a wait for `arrival` without an item, as when the producer has failed. */
  wake(): void {
    this.#arrival.notify();
  }
}
