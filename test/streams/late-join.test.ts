import fc from "fast-check";
import { Subject } from "rxjs";
import { expect, test } from "vitest";
import { lateJoin } from "../../src/streams/samples.js";

function setUp(limits = { items: 100, bytes: 100 }) {
  const [live, latchedTopics, queries, output] = [new Subject(), new Subject(), [], []];
  const cachedSamples = (topic) => {
    queries.push({ topic, replies: new Subject() });
    return queries.at(-1).replies;
  };
  const options = { limits, followsGap: () => false, isRepeat: () => false };
  live
    .pipe(lateJoin({ latchedTopics, cachedSamples }, options))
    .subscribe(({ stamp, payload }) => output.push([stamp.sequence, payload[0]]));
  return { live, latchedTopics, queries, output };
}

const sampleOf = (topic, sequence, payload, cached = false) => ({
  ...{ topic, payload, cached, latched: topic !== "/plain" },
  stamp: { gid: "a", sequence, sourceTime: 0n },
});

test("every sample comes out once with its own bytes, and less than the limits is held", () => {
  const topic = fc.constantFrom("/a", "/b", "/plain");
  const step = fc.record({
    act: fc.constantFrom("live", "live", "reply", "latch", "finish"),
    topic,
    size: fc.integer({ min: 1, max: 8 }),
  });
  const limits = fc.record({
    items: fc.integer({ min: 1, max: 8 }),
    bytes: fc.integer({ min: 1, max: 30 }),
  });
  const property = fc.property(limits, fc.array(step, { size: "large" }), (limits, steps) => {
    const { live, latchedTopics, queries, output } = setUp(limits);
    // The network reuses one buffer for all samples.
    const buffer = Buffer.alloc(8);
    const sizes = [];
    for (const { act, topic, size } of steps.slice(0, 200)) {
      const open = queries.findLast((query) => query.topic === topic && query.replies.observed);
      const target = act === "live" ? live : act === "reply" ? open?.replies : undefined;
      if (act === "latch" && topic !== "/plain") latchedTopics.next(topic);
      if (act === "finish") open?.replies.complete();
      if (!target) continue;
      const number = sizes.push(size) - 1;
      target.next(sampleOf(topic, number, buffer.fill(number).subarray(0, size), act === "reply"));
      const released = new Set(output.map(([sequence]) => sequence));
      const held = sizes.filter((_, sequence) => !released.has(sequence));
      expect(held.length).toBeLessThan(limits.items);
      expect(held.reduce((sum, bytes) => sum + bytes, 0)).toBeLessThan(limits.bytes);
      if (!open) expect(released).toContain(number);
    }
    live.complete();
    expect(output.sort(([a], [b]) => a - b)).toEqual(sizes.map((_, number) => [number, number]));
    expect(queries.filter(({ replies }) => replies.observed)).toEqual([]);
  });
  fc.assert(property);
});

test("publishers that appear during a query cause one more, and the samples wait for it", () => {
  const { live, latchedTopics, queries, output } = setUp();
  for (let publisher = 0; publisher < 3; publisher++) latchedTopics.next("/a");
  live.next(sampleOf("/a", 2, Buffer.of(2)));
  queries[0].replies.complete();
  expect([queries.length, output]).toEqual([2, []]);
  queries[1].replies.next(sampleOf("/a", 1, Buffer.of(1), true));
  queries[1].replies.complete();
  expect([queries.length, output.map(([sequence]) => sequence)]).toEqual([2, [1, 2]]);
});
