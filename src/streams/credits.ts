import { lastValueFrom, mergeMap, Observable } from "rxjs";
import { Notifier } from "../support/notifier.js";

interface Credited<Batch> {
  readonly batch: Batch;
  /** Gives the batch's credit back. Call it once. */
  release(): void;
}

/**
 * Asks for the next batch only while those not yet released weigh less than the window.
 * RxJS's own `from` would read ahead of a slow subscriber without limit.
 */
function credited<Batch extends { readonly bytes: number }>(
  batches: AsyncIterable<Batch>,
  windowBytes: number,
): Observable<Credited<Batch>> {
  return new Observable((subscriber) => {
    const released = new Notifier();
    let credit = windowBytes;
    const pull = async (): Promise<void> => {
      for await (const batch of batches) {
        credit -= batch.bytes;
        const release = (): void => {
          credit += batch.bytes;
          released.notify();
        };
        subscriber.next({ batch, release });
        await released.until(() => credit > 0 || subscriber.closed);
        if (subscriber.closed) return;
      }
    };
    pull().then(
      () => subscriber.complete(),
      (error) => subscriber.error(error),
    );
    return () => released.notify();
  });
}

/** Hands each batch on, in order, and takes its credit back when the handler is done with it. */
export async function pump<Batch extends { readonly bytes: number }>(
  batches: AsyncIterable<Batch>,
  windowBytes: number,
  handle: (batch: Batch) => Promise<void>,
): Promise<void> {
  const handled = credited(batches, windowBytes).pipe(
    mergeMap(({ batch, release }) => handle(batch).finally(release)),
  );
  await lastValueFrom(handled, { defaultValue: undefined });
}
