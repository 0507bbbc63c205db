/** A binary heap, whose top is the item that precedes all others. */
export class Heap<Item> {
  readonly #items: Item[] = [];
  readonly #precedes: (left: Item, right: Item) => boolean;

  constructor(precedes: (left: Item, right: Item) => boolean) {
    this.#precedes = precedes;
  }

  get top(): Item | undefined {
    return this.#items[0];
  }

  push(item: Item): void {
    const items = this.#items;
    let at = items.length;
    for (; at > 0; at = (at - 1) >> 1) {
      const parent = items[(at - 1) >> 1] as Item;
      if (!this.#precedes(item, parent)) break;
      items[at] = parent;
    }
    items[at] = item;
  }

  pop(): Item | undefined {
    const items = this.#items;
    const [top, last] = [items[0], items.pop() as Item];
    if (items.length === 0) return top;
    let at = 0;
    for (let child = 1; child < items.length; at = child, child = 2 * at + 1) {
      const right = items[child + 1];
      if (right !== undefined && this.#precedes(right, items[child] as Item)) child++;
      if (!this.#precedes(items[child] as Item, last)) break;
      items[at] = items[child] as Item;
    }
    items[at] = last;
    return top;
  }
}
