import fc from "fast-check";
import { concat, from, lastValueFrom, map, of, throwError, toArray } from "rxjs";
import { expect, test } from "vitest";
import { inFlight, readWithCredits, waitFor } from "../../src/streams/backpressure.js";
import { BoundedQueue } from "../../src/support/bounded-queue.js";

const collect = (observable) => lastValueFrom(observable.pipe(toArray()));
const sizes = fc.array(fc.integer({ min: 1, max: 50 }));

test("an item is read only when the one before is charged, and the window has space", async () => {
  const property = fc.asyncProperty(fc.scheduler(), sizes, async (scheduler, bytes) => {
    const later = () => scheduler.schedule(Promise.resolve());
    const charged = [];
    let [read, used] = [0, 0];
    async function* items() {
      for (const size of bytes) {
        expect([charged.length, used < 60]).toEqual([read++, true]);
        yield size;
      }
    }
    const store = async ({ item, credit }) => {
      charged.push(item);
      used += item;
      void credit.charge(item);
      await later();
      used -= item;
      credit.release();
    };
    await scheduler.waitFor(
      collect(readWithCredits(items(), 60).pipe(waitFor(later), inFlight(store))),
    );
    expect([charged, used]).toEqual([bytes, 0]);
  });
  await fc.assert(property, { numRuns: 50 });
});

test("a stage that fails closes the source", async () => {
  let close;
  const closed = new Promise((resolve) => (close = resolve));
  async function* endless() {
    try {
      for (;;) yield 1;
    } finally {
      close("closed");
    }
  }
  const failing = waitFor(() => Promise.reject(new Error("no")));
  await expect(collect(readWithCredits(endless(), 3).pipe(failing))).rejects.toThrow("no");
  expect(await closed).toBe("closed");
});

test("waitFor keeps the order, whichever items have to wait", async () => {
  const property = fc.asyncProperty(fc.scheduler(), sizes, async (scheduler, items) => {
    const work = (item) => (item % 2 ? scheduler.schedule(Promise.resolve()) : undefined);
    expect(await scheduler.waitFor(collect(from(items).pipe(waitFor(work))))).toEqual(items);
  });
  await fc.assert(property, { numRuns: 50 });
});

test("waitFor passes an item at once when its work returns no promise", () => {
  const passed = [];
  of(1, 2)
    .pipe(waitFor(() => undefined))
    .subscribe((item) => passed.push(item));
  expect(passed).toEqual([1, 2]);
});

test("inFlight gives the result of all work that has begun before an error", async () => {
  const property = fc.asyncProperty(fc.scheduler(), sizes, async (scheduler, items) => {
    const results = [];
    const failing = concat(
      from(items),
      throwError(() => new Error("no")),
    ).pipe(
      inFlight((item) => scheduler.schedule(Promise.resolve(item))),
      map((item) => results.push(item)),
    );
    await expect(scheduler.waitFor(collect(failing))).rejects.toThrow("no");
    expect(results.toSorted()).toEqual(items.toSorted());
  });
  await fc.assert(property, { numRuns: 50 });
});

test("a bounded queue refuses past either limit, but takes any one item when it is empty", () => {
  const queue = new BoundedQueue({ items: 3, bytes: 10 });
  expect([queue.offer("huge", 99), queue.offer("a", 1), queue.take(1)]).toEqual([
    true,
    false,
    ["huge"],
  ]);
  expect(["a", "b", "c", "d"].map((item) => queue.offer(item, 2))).toEqual([
    true,
    true,
    true,
    false,
  ]);
  expect([queue.take(4), queue.take(4), queue.take(4)]).toEqual([["a", "b"], ["c"], []]);
});
