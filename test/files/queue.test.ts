import fc from "fast-check";
import { expect, test } from "vitest";
import { ageMsOf, readName } from "../../src/storage/intents/intent.js";
import { IntentQueue } from "../../src/storage/intents/queue.js";
import { range } from "../support/basics.js";
import { MemoryDisk } from "../support/memory-disk.js";

const intent = (n, wall_ms = 1_700_000_000_000) => ({
  bytes: n,
  intent: {
    version: 1,
    record: { id: `a-${n}`, topic: "/maps", origin: "r17" },
    queued: { boot: "b", monotonic_ms: 5, wall_ms },
    about: [["serial", 2n ** 63n]],
    files: [{ label: "f", path: `/m/${n}`, place: `/m/${n}`, targets: [{ destination: "s" }] }],
  },
});

const sizesIn = async (queue) => (await queue.list()).map((name) => readName(name).bytes);

test("an intent is read back as it was added, with every digit", async () => {
  const queue = new IntentQueue(new MemoryDisk(), "/d");
  await queue.add([intent(1)]);
  expect(await queue.read((await queue.list())[0])).toEqual(intent(1).intent);
});

test("a batch shares one sync of the folder", async () => {
  const disk = new MemoryDisk();
  const queue = new IntentQueue(disk, "/d");
  await queue.open();
  disk.operations.length = 0;
  await queue.add(range(50).map((n) => intent(n)));
  expect(disk.operations.filter((step) => step.startsWith("syncDir"))).toHaveLength(1);
  expect(await sizesIn(queue)).toEqual(range(50));
});

test("a repeated Record makes no second intent, after a restart or after the first is done", async () => {
  const disk = new MemoryDisk();
  await new IntentQueue(disk, "/d").add([intent(1), intent(1), intent(2)]);
  const queue = new IntentQueue(disk, "/d");
  await queue.open();
  await queue.remove((await queue.list())[0]);
  await queue.add([intent(1), intent(2), intent(3)]);
  expect(await sizesIn(queue)).toEqual([2, 3]);
});

test("the order holds when the clock goes back to 1970", async () => {
  const disk = new MemoryDisk();
  await new IntentQueue(disk, "/d").add([intent(1)]);
  const queue = new IntentQueue(disk, "/d");
  await queue.add([intent(2, 5), intent(3, 0)]);
  expect(await sizesIn(queue)).toEqual([1, 2, 3]);
});

test("an age follows the monotonic clock, and the wall clock only across boots where it was set", () => {
  const stamp = (boot, monotonic_ms, wall_ms) => ({ boot, monotonic_ms, wall_ms });
  const today = Date.UTC(2026, 0);
  expect(ageMsOf(stamp("a", 100, 0), stamp("a", 700, today))).toBe(600);
  expect(ageMsOf(stamp("a", 100, today), stamp("b", 50, today + 9000))).toBe(9000);
  expect(ageMsOf(stamp("a", 100, 0), stamp("b", 50, today))).toBe(50);
  expect(ageMsOf(stamp("a", 100, today), stamp("b", 50, 0))).toBe(50);
});

test("a full disk leaves nothing half-written, and the same batch can be added again", async () => {
  const disk = new MemoryDisk();
  const queue = new IntentQueue(disk, "/d");
  const batch = range(40).map((n) => intent(n));
  let writes = 0;
  disk.fault = (step) => (step === "append" && ++writes === 35 ? "ENOSPC" : undefined);
  await expect(queue.add(batch)).rejects.toThrow("ENOSPC");
  expect([...disk.entries.keys()].filter((path) => path.endsWith(".new"))).toEqual([]);
  await queue.add(batch);
  expect(await sizesIn(queue)).toEqual(range(40));
});

test("after a power cut at any step every added intent is there, whole and once", async () => {
  const fractions = fc.infiniteStream(fc.double({ min: 0, max: 0.99, noNaN: true }));
  await fc.assert(
    fc.asyncProperty(fc.nat(60), fractions, async (steps, random) => {
      const disk = new MemoryDisk();
      const batches = range(4).map((batch) => range(3, 3 * batch).map((n) => intent(n)));
      let left = steps;
      disk.fault = () => (left-- <= 0 ? "ENODEV" : undefined);
      const before = new IntentQueue(disk, "/d");
      let added = 0;
      for (const batch of batches)
        added += await before.add(batch).then(
          () => 3,
          () => 0,
        );
      const queue = new IntentQueue(
        disk.cutPower(() => random.next().value),
        "/d",
      );
      await queue.open();
      expect((await sizesIn(queue)).slice(0, added)).toEqual(range(added));
      for (const name of await queue.list()) expect(await queue.read(name)).toBeDefined();
      await queue.add(batches.flat());
      expect((await sizesIn(queue)).sort((a, b) => a - b)).toEqual(range(12));
    }),
  );
});

test("an intent is corrupt only when reading it fails twice", async () => {
  const disk = new MemoryDisk();
  const queue = new IntentQueue(disk, "/d");
  await queue.add([intent(1)]);
  const [name] = await queue.list();
  let failures = 3;
  disk.fault = () => (failures-- > 0 ? "EIO" : undefined);
  await expect(queue.read(name)).rejects.toThrow("EIO");
  expect(await queue.read(name)).toEqual(intent(1).intent);
});
