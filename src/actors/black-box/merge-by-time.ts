interface Head<Item> {
  readonly rest: AsyncIterator<readonly Item[]> | Iterator<readonly Item[]>;
  items: readonly Item[];
  index: number;
}

type Batches<Item> = AsyncGenerator<readonly Item[]> | ArrayIterator<readonly Item[]>;

/** Merges a few streams of batches that are each in order of time, holding one batch of each. */
export async function* mergeByTime<Item extends { readonly time: bigint }>(
  streams: readonly Batches<Item>[],
): AsyncGenerator<Item[]> {
  const heads = new Set(streams.map((rest): Head<Item> => ({ rest, items: [], index: 0 })));
  const timeOf = ({ items, index }: Head<Item>): bigint => (items[index] as Item).time;
  try {
    for (;;) {
      for (const head of heads) {
        while (head.index === head.items.length && heads.has(head)) {
          const next = await head.rest.next();
          if (next.done) heads.delete(head);
          else Object.assign(head, { items: next.value, index: 0 });
        }
      }
      const live = [...heads];
      if (live.length === 0) return;
      const merged: Item[] = [];
      for (let isSpent = false; !isSpent; ) {
        const head = live.reduce((first, other) => (timeOf(other) < timeOf(first) ? other : first));
        merged.push(head.items[head.index++] as Item);
        isSpent = head.index === head.items.length;
      }
      yield merged;
    }
  } finally {
    for (const { rest } of heads) await rest.return?.();
  }
}
