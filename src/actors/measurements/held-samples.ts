/** A sample that waits. It is packed, so its size is known and its plugin cannot change it. */
export interface Held {
  readonly packed: Uint8Array;
  readonly time: bigint;
  readonly origin?: string;
  /** When it was taken, by a clock that is not set. */
  readonly atMs: number;
  /** Its key in the Source's positions, if it has Files. */
  readonly filesKey?: string;
  /** Undoes what was made for it, such as its Files. */
  readonly discard?: () => void;
}

/** A queue that knows its size. */
export class HeldSamples {
  #items: (Held | undefined)[] = [];
  #head = 0;
  bytes = 0;

  get length(): number {
    return this.#items.length - this.#head;
  }

  get oldest(): Held | undefined {
    return this.#items[this.#head];
  }

  push(held: Held): void {
    this.#items.push(held);
    this.bytes += held.packed.length;
  }

  /** `Array.shift` would copy a long queue each time. */
  shift(): Held | undefined {
    const held = this.oldest;
    if (!held) return undefined;
    this.#items[this.#head++] = undefined;
    this.bytes -= held.packed.length;
    if (this.#head >= this.length) [this.#items, this.#head] = [this.#items.slice(this.#head), 0];
    return held;
  }
}
