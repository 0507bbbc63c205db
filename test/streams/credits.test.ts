import fc from "fast-check";
import { expect, test } from "vitest";
import { pump } from "../../src/streams/credits.js";
import { BoundedQueue } from "../../src/support/bounded-queue.js";

test("batches go in order, and never more than one past the window", async () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 50 }));
  const property = fc.asyncProperty(fc.scheduler(), sizes, async (scheduler, bytes) => {
    const handled = [];
    let outstanding = 0;
    async function* batches() {
      for (const size of bytes) {
        expect(outstanding).toBeLessThan(60);
        outstanding += size;
        yield { bytes: size };
      }
    }
    const handle = async (batch) => {
      handled.push(batch.bytes);
      await scheduler.schedule(Promise.resolve());
      outstanding -= batch.bytes;
    };
    await scheduler.waitFor(pump(batches(), 60, handle));
    expect([handled, outstanding]).toEqual([bytes, 0]);
  });
  await fc.assert(property, { numRuns: 30 });
});

test("a handler that fails closes the source", async () => {
  let close;
  const closed = new Promise((resolve) => (close = resolve));
  async function* endless() {
    try {
      for (;;) yield { bytes: 1 };
    } finally {
      close("closed");
    }
  }
  await expect(pump(endless(), 3, () => Promise.reject(new Error("no")))).rejects.toThrow("no");
  expect(await closed).toBe("closed");
});

test("an inbox refuses past either limit, but takes any one item when it is empty", () => {
  const inbox = new BoundedQueue({ items: 3, bytes: 10 });
  expect([inbox.offer("huge", 99), inbox.offer("a", 1), inbox.take(1)]).toEqual([
    true,
    false,
    ["huge"],
  ]);
  expect(["a", "b", "c", "d"].map((item) => inbox.offer(item, 2))).toEqual([
    true,
    true,
    true,
    false,
  ]);
  expect([inbox.take(4), inbox.take(4), inbox.take(4)]).toEqual([["a", "b"], ["c"], []]);
});
