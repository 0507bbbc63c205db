import fc from "fast-check";
import { expect, test } from "vitest";
import { BatchQueue } from "../../src/plugins/sources/ros2-live/pipeline.js";

const SIZES = { "/image": 30_000, "/cloud": 9000, "/imu": 10, "/odom": 20 };

function offer(queue, topic, time, bytes = SIZES[topic]) {
  return queue.offer({ channel: { topic }, time, payload: Buffer.alloc(bytes) }, undefined);
}

test("a full queue drops only heavy topics, keeps the order, and counts every loss", () => {
  const steps = fc.array(fc.constantFrom(...Object.keys(SIZES), "/image", "take"), {
    maxLength: 90,
    size: "max",
  });
  const property = fc.property(steps, (all) => {
    const queue = new BatchQueue({ items: 100, bytes: 100_000 }, 20_000, {});
    const batches = [];
    for (const [time, step] of all.entries()) {
      if (step === "take") batches.push(queue.take() ?? []);
      else offer(queue, step, time);
    }
    const mark = batches.length;
    for (let batch = queue.take(); batch; batch = queue.take()) batches.push(batch);
    const recordsOf = (some) => some.flat().flatMap(({ records }) => records);
    const times = recordsOf(batches).map(({ time }) => time);
    const lost = all.filter((step, time) => step !== "take" && !times.includes(time));
    const waiting = recordsOf(batches.slice(mark));
    expect(times).toEqual(times.toSorted((left, right) => left - right));
    expect(lost.filter((topic) => SIZES[topic] < 100)).toEqual([]);
    expect(batches.flat().reduce((sum, { overflow }) => sum + overflow, 0)).toBe(lost.length);
    expect(queue.dropped).toBe(lost.length);
    expect(waiting.reduce((sum, { payload }) => sum + payload.length, 0)).toBeLessThanOrEqual(
      100_000,
    );
  });
  fc.assert(property, { numRuns: 300 });
});

test("a flood of small messages costs a rare large one nothing", () => {
  const queue = new BatchQueue({ items: 10, bytes: 100_000 }, 100_000, {});
  for (let time = 0; time < 30; time++) offer(queue, time === 15 ? "/image" : "/imu", time);
  const { records, overflow } = queue.take();
  expect([records.map(({ time }) => time), overflow]).toEqual([
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 15],
    20,
  ]);
});
