import fc from "fast-check";
import { expect, test } from "vitest";
import {
  downsample,
  gapsIn,
  lastTimeOf,
  Points,
  WHOLE_TIME,
} from "../../src/console/data/points.js";
import { SeriesCache } from "../../src/console/data/series-cache.js";
import { panned, paramsOf, rangeIn, zoomed } from "../../src/console/page/ui/time-range.js";
import { range, until } from "../support/basics.js";

const pair = fc.tuple(fc.integer({ min: -50, max: 2000 }), fc.integer({ min: -999, max: 999 }));
const pairsOf = ({ times, values }) => Array.from(times, (time, at) => [time, values[at]]);
const extremesOf = (pairs) =>
  [Math.min, Math.max].map((pick) => pick(...pairs.map(([, value]) => value)));
const steady = (from, count, step) => range(count).map((n) => from + n * step);

test("points come out in order and once each, however they went in", () => {
  const few = fc.tuple(fc.nat(20), fc.nat(3));
  fc.assert(
    fc.property(fc.array(fc.array(few)), (batches) => {
      const points = new Points();
      for (const batch of batches) {
        for (const [time, value] of batch) points.add(time, value);
        points.within();
      }
      const once = [...new Map(batches.flat().map((one) => [String(one), one])).values()];
      expect(pairsOf(points.within([3, 17]))).toEqual(
        once.filter(([time]) => time >= 3 && time <= 17).sort((a, b) => a[0] - b[0]),
      );
    }),
  );
});

test("downsampling keeps the limit, both extremes, and a spike in each bucket", () => {
  fc.assert(
    fc.property(
      fc.array(pair, { minLength: 1, size: "large" }),
      fc.integer({ min: 2, max: 40 }),
      (pairs, limit) => {
        const points = new Points();
        for (const [time, value] of pairs) points.add(time, value);
        const kept = pairsOf(downsample(points.within(), limit));
        expect(kept.length).toBeLessThanOrEqual(limit);
        expect(extremesOf(kept)).toEqual(extremesOf(pairs));
      },
    ),
  );
  const times = Float64Array.from(range(10_000));
  const values = times.map((time) => (time % 200 === 100 ? time : 0));
  expect(downsample({ times, values }, 200).values.filter(Boolean)).toHaveLength(50);
});

test("a gap is a pause that is long for its topic", () => {
  const fast = steady(0, 30, 100);
  expect(gapsIn([...fast, ...steady(9000, 30, 100)], 0)).toEqual([[2900, 9000]]);
  expect(gapsIn([...fast, 9000, ...steady(20_000, 30, 100)], 0)).toEqual([
    [2900, 9000],
    [9000, 20_000],
  ]);
  expect(gapsIn([...fast, 1e9], 0)).toEqual([[2900, 1e9]]);
  expect(gapsIn([0, 100, 60_000, 60_100], 0)).toEqual([[100, 60_000]]);
  expect(gapsIn([...fast, ...steady(9000, 30, 100)], 7000)).toEqual([]);
  expect(gapsIn(steady(0, 30, 3_600_000), 0)).toEqual([]);
  expect(gapsIn([...fast, ...steady(12_900, 10, 10_000)], 0)).toEqual([]);
  expect(
    gapsIn(
      steady(0, 10, 200).flatMap((time) => steady(time, 5, 1)),
      0,
    ),
  ).toEqual([]);
});

test("a few Records far ahead of the others do not end the range", () => {
  const [usual, span, now] = [steady(0, 10, 100), 300_000, 1e12];
  expect(lastTimeOf([3e10, ...usual], span, now)).toBe(900);
  expect(lastTimeOf([3e10, 6e10, 6e10 + 1, ...usual], span, now)).toBe(900);
  expect(lastTimeOf([...steady(3e10, 5, 100), ...usual], span, now)).toBe(3e10 + 400);
  expect(lastTimeOf([now - 5, ...usual], span, now)).toBe(now - 5);
  expect(lastTimeOf(steady(0, 10, 3_600_000), span, now)).toBe(9 * 3_600_000);
  expect(lastTimeOf([], span, now)).toBeUndefined();
});

function listStore(rows, clock = { monotonicMs: () => 0 }) {
  const store = {
    visited: 0,
    mark: async () => rows.length,
    async scan(_, { range: [from, to], since = 0 }, visit) {
      for (const [time, value] of rows.slice(since)) {
        if (time < from || time > to) continue;
        store.visited++;
        visit(time, [value], "");
      }
    },
  };
  const cache = new SeriesCache(clock, { entry: 64, total: 128 });
  const read = async (range, points) => {
    const query = { topic: "/a", fields: ["n"], byOrigin: false, range, points };
    return (await cache.lines(store, query, new AbortController().signal)).flatMap(pairsOf);
  };
  return { store, read };
}

test("a small cache gives the true extremes of any range, while Records arrive in any order", async () => {
  const step = fc.tuple(
    fc.array(pair, { maxLength: 150, size: "max" }),
    fc.nat(1500),
    fc.nat(1500),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 8 }), async (steps) => {
      const rows = [];
      const { read } = listStore(rows);
      for (const [added, from, span] of steps) {
        rows.push(...added);
        const inRange = rows.filter(([time]) => time >= from && time <= from + span);
        expect(extremesOf(await read([from, from + span], 8))).toEqual(extremesOf(inRange));
      }
    }),
  );
});

test("a zoom, a pan and a refresh read only what the cache lacks", async () => {
  const rows = range(10_000).map((n) => [n, n % 7]);
  const { store, read } = listStore(rows);
  const cost = async (range) => {
    store.visited = 0;
    await read(range, 6);
    return store.visited;
  };
  expect(await cost([0, 9999])).toBeGreaterThanOrEqual(10_000);
  expect(await cost([2000, 8000])).toBeLessThan(3000);
  expect(await cost([100, 120])).toBe(21);
  expect(await cost([105, 110])).toBe(0);
  expect(await cost([110, 130])).toBe(11);
  rows.push([111.5, 9]);
  expect(await cost([110, 130])).toBe(1);
});

test("points that have left the store do not stay in the cache, whether or not their plot is open", async () => {
  let nowMs = 0;
  const rows = [1, 2, 1001, 1002].map((time) => [time, 0]);
  const { read } = listStore(rows, { monotonicMs: () => nowMs });
  const timesIn = async (range) => (await read(range, 8)).map(([time]) => time);
  const [open, closed] = [0, 1000].map((from) => [from, from + 10]);
  expect([await timesIn(open), await timesIn(closed)].flat()).toEqual([1, 2, 1001, 1002]);
  // As a retention would remove them, with no Record stored meanwhile.
  for (const at of [0, 2]) rows[at] = [-1, 0];
  nowMs = 100_000;
  expect(await timesIn(open)).toEqual([1, 2]);
  nowMs = 130_000;
  await until(async () => expect(await timesIn(open)).toEqual([2]));
  expect(await timesIn(closed)).toEqual([1002]);
});

test("a zoom keeps the time under the pointer, and a range stays within its limits", () => {
  expect(zoomed([1000, 2000], 2, 0.2)).toEqual([1100, 1600]);
  expect(panned([1000, 2000], -0.5)).toEqual([500, 1500]);
  expect(zoomed([1000, 2000], 1e9)).toEqual([1495, 1505]);
  expect(zoomed([1000, 2000], 1e-30)).toEqual(WHOLE_TIME);
  expect(rangeIn(paramsOf([0.4, 9.4]))).toEqual([0, 10]);
  for (const params of [
    {},
    { from: "", to: "5" },
    { from: "5", to: "5" },
    { from: "1", to: "1e999" },
  ]) {
    expect(rangeIn(params)).toBeUndefined();
  }
});
