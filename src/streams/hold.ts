import { type MonoTypeOperatorFunction, Observable } from "rxjs";
import type { QueueLimits } from "../support/bounded-queue.js";

/**
 * Holds each sample for which `waitOf` gives a promise, until that resolves. The samples of one
 * promise keep their order, and others pass at once. At the limits, or when the input ends, samples
 * are released early, never dropped. A held sample's payload is copied, since it is borrowed.
 */
export function holdUntil<Sample extends { readonly payload: Uint8Array }>(
  waitOf: (sample: Sample) => Promise<void> | undefined,
  limits: QueueLimits,
): MonoTypeOperatorFunction<Sample> {
  return (samples) =>
    new Observable((subscriber) => {
      const held = new Map<Promise<void>, Sample[]>();
      const total = { items: 0, bytes: 0 };
      const release = (wait: Promise<void>): void => {
        for (const sample of held.get(wait)?.splice(0) ?? []) {
          total.items--;
          total.bytes -= sample.payload.length;
          subscriber.next(sample);
        }
      };
      const next = (sample: Sample): void => {
        const wait = waitOf(sample);
        if (!wait) {
          subscriber.next(sample);
          return;
        }
        if (!held.has(wait)) {
          held.set(wait, []);
          void wait.then(() => {
            release(wait);
            held.delete(wait);
          });
        }
        held.get(wait)?.push({ ...sample, payload: Buffer.from(sample.payload) });
        total.items++;
        total.bytes += sample.payload.length;
        if (total.items >= limits.items || total.bytes >= limits.bytes) release(wait);
      };
      const complete = (): void => {
        for (const wait of held.keys()) release(wait);
        subscriber.complete();
      };
      return samples.subscribe({ next, complete, error: (reason) => subscriber.error(reason) });
    });
}
