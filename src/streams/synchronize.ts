import { NEVER, Observable, type OperatorFunction, type Subscription } from "rxjs";

export interface Stamped {
  /** Which input it came on, from 0. */
  readonly input: number;
  /** Nanoseconds. */
  readonly time: bigint;
}

export type Synchronized<Item> =
  /** By input. It has gaps only after a timeout. */
  | { readonly set: readonly (Item | undefined)[] }
  | { readonly dropped: readonly Item[]; readonly cause: "unmatched" | "sync_timeout" };

interface SyncOptions {
  readonly inputs: number;
  /** The most that the times in a set may differ. */
  readonly delayNs: bigint;
  /** How many items of each input can wait. */
  readonly queueSize: number;
  /** Subscribed to at a set's first item. When it emits, the set has waited too long. */
  readonly timeout?: Observable<unknown>;
  readonly emitsPartial?: boolean;
}

function distance(a: bigint, b: bigint): bigint {
  return a < b ? b - a : a - b;
}

/** Of each queue, the item nearest to `time` within the window; of two, the later to come. */
function pickFrom<Item extends Stamped>(
  queues: readonly (readonly Item[])[],
  time: bigint,
  [from, to]: readonly [bigint, bigint],
): (Item | undefined)[] {
  return queues.map((queue) => {
    let best: Item | undefined;
    for (const item of queue) {
      if (item.time < from || item.time > to) continue;
      if (!best || distance(item.time, time) <= distance(best.time, time)) best = item;
    }
    return best;
  });
}

/** A whole set that holds the item. There was none before it came, so any set must hold it. */
function setWith<Item extends Stamped>(
  item: Item,
  waiting: readonly (readonly Item[])[],
  delayNs: bigint,
): Item[] | undefined {
  const { input, time } = item;
  const queues = waiting.with(input, [item]);
  const nearest = pickFrom(queues, time, [time - delayNs, time + delayNs]);
  if (!nearest.every((member) => member !== undefined)) return undefined;
  const fits = (a: Item): boolean => nearest.every((b) => distance(a.time, b.time) <= delayNs);
  if (nearest.every(fits)) return nearest;
  // The nearest lie too far apart on both sides, yet a window that starts at another may do.
  const starts = new Set(pickFrom(queues, time, [time - delayNs, time]).map((one) => one?.time));
  for (const start of starts) {
    const set = start === undefined ? [] : pickFrom(queues, time, [start, start + delayNs]);
    if (set.length > 0 && set.every((member) => member !== undefined)) return set;
  }
  return undefined;
}

/** The latest of each input, as far as they line up with the latest of all. */
function partialSet<Item extends Stamped>(
  queues: readonly (readonly Item[])[],
  delayNs: bigint,
): (Item | undefined)[] {
  const { time } = queues.flat().reduce((a, b) => (b.time > a.time ? b : a));
  return pickFrom(queues, time, [time - delayNs, time]);
}

/**
 * Emits a set as soon as every input has an item and their times line up. Each item comes out
 * once: in a set, or dropped when a later one is taken, its queue is full, or the source ends.
 */
export function synchronize<Item extends Stamped>(
  options: SyncOptions,
): OperatorFunction<Item, Synchronized<Item>> {
  const { inputs, delayNs, queueSize, timeout = NEVER, emitsPartial } = options;
  return (source) =>
    new Observable((subscriber) => {
      const queues: Item[][] = Array.from({ length: inputs }, () => []);
      let timer: Subscription | undefined;
      const drop = (dropped: Item[], cause: "unmatched" | "sync_timeout"): void => {
        if (dropped.length > 0) subscriber.next({ dropped, cause });
      };
      const disarm = (): void => {
        timer?.unsubscribe();
        timer = undefined;
      };
      const expire = (): void => {
        disarm();
        const set = emitsPartial ? partialSet(queues, delayNs) : undefined;
        const all = queues.flatMap((queue) => queue.splice(0));
        drop(set ? all.filter((item) => set[item.input] !== item) : all, "sync_timeout");
        if (set) subscriber.next({ set });
      };
      const next = (item: Item): void => {
        const queue = queues[item.input] as Item[];
        const set = setWith(item, queues, delayNs);
        queue.push(item);
        if (set) {
          disarm();
          const upTo = (one: Item[], input: number): Item[] =>
            one.splice(0, one.indexOf(set[input] as Item) + 1).slice(0, -1);
          drop(queues.flatMap(upTo), "unmatched");
          subscriber.next({ set });
        } else drop(queue.splice(0, queue.length - queueSize), "unmatched");
        if (queues.some((one) => one.length > 0)) timer ??= timeout.subscribe(expire);
      };
      const complete = (): void => {
        drop(queues.flat(), "unmatched");
        subscriber.complete();
      };
      subscriber.add(disarm);
      return source.subscribe({ next, complete, error: (error) => subscriber.error(error) });
    });
}
