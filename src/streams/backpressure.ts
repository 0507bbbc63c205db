/**
 * RxJS pushes, and has no backpressure of its own. These operators add it: the source is read only
 * while there is credit, so no later stage ever has a queue.
 */
import {
  catchError,
  concatMap,
  concatWith,
  defer,
  EMPTY,
  type MonoTypeOperatorFunction,
  mergeMap,
  Observable,
  type OperatorFunction,
  of,
  repeat,
  throwError,
} from "rxjs";
import { Notifier } from "../support/notifier.js";

export interface Credit {
  /**
   * Takes so many bytes of the window. The next item is not read before this call. Resolves when
   * reading goes on.
   */
  charge(bytes: number): Promise<void>;
  /** Gives the charged bytes back. Call it once. */
  release(): void;
}

export interface Credited<Item> {
  readonly item: Item;
  readonly credit: Credit;
}

/** Reads the next item once the one before is charged, and less than the window is in use. */
export function readWithCredits<Item>(
  items: AsyncIterable<Item>,
  windowBytes: number,
): Observable<Credited<Item>> {
  return new Observable((subscriber) => {
    const released = new Notifier();
    let usedBytes = 0;
    let readOn: ((when?: Promise<void>) => void) | undefined;
    const creditFor = (resolve: NonNullable<typeof readOn>): Credit => {
      let ownBytes = 0;
      return {
        charge(bytes): Promise<void> {
          ownBytes = bytes;
          usedBytes += bytes;
          const available = released.until(() => usedBytes < windowBytes || subscriber.closed);
          resolve(available);
          return available;
        },
        release(): void {
          usedBytes -= ownBytes;
          released.notify();
        },
      };
    };
    const read = async (): Promise<void> => {
      for await (const item of items) {
        if (subscriber.closed) return;
        await new Promise<void>((resolve) => {
          readOn = resolve;
          subscriber.next({ item, credit: creditFor(resolve) });
        });
        if (subscriber.closed) return;
      }
    };
    read().then(
      () => subscriber.complete(),
      (error) => subscriber.error(error),
    );
    return () => {
      readOn?.();
      released.notify();
    };
  });
}

/** Passes each item on, in order, when its work is done. Work that returns no promise adds no wait. */
export function waitFor<Item>(
  work: (item: Item) => Promise<unknown> | undefined,
): MonoTypeOperatorFunction<Item> {
  return concatMap((item) => work(item)?.then(() => item) ?? [item]);
}

/**
 * Starts each item's work at once, and emits the results as they come. An error from upstream
 * follows the results of the work that has begun, where `mergeMap` alone would drop them.
 */
export function inFlight<Item, Result>(
  work: (item: Item) => Promise<Result>,
): OperatorFunction<Item, Result> {
  return (items) =>
    defer(() => {
      let ending: Observable<never> = EMPTY;
      const holdError = (error: unknown): Observable<never> => {
        ending = throwError(() => error);
        return EMPTY;
      };
      return items.pipe(catchError(holdError), mergeMap(work), concatWith(defer(() => ending)));
    });
}

/** Asks for the next item only when the work on the one before is complete. Undefined is the end. */
export function oneAtATime<Item, Result>(
  next: () => Promise<Item | undefined>,
  work: (item: Item) => Observable<Result>,
): Observable<Result> {
  return defer(() => {
    let hasEnded = false;
    return defer(next).pipe(
      concatMap((item) => {
        hasEnded = item === undefined;
        return item === undefined ? EMPTY : work(item);
      }),
      repeat({ delay: () => (hasEnded ? EMPTY : of(0)) }),
    );
  });
}

/** Holds back the completion, or the error, until the cleanup is done. `finalize` would not wait. */
export function beforeEnd<Item>(cleanUp: () => Promise<void>): MonoTypeOperatorFunction<Item> {
  const cleanUpThen = (ending: Observable<never>): Observable<never> =>
    defer(cleanUp).pipe(concatMap(() => ending));
  return (items) =>
    items.pipe(
      catchError((error) => cleanUpThen(throwError(() => error))),
      concatWith(cleanUpThen(EMPTY)),
    );
}
