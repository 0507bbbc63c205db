import fc from "fast-check";
import { from, lastValueFrom, Subject, toArray } from "rxjs";
import { describe, expect, it } from "vitest";
import { LivePipeline } from "../../src/plugins/sources/ros2-live/pipeline.js";
import {
  PUBLISHERS_MAX,
  PublisherTable,
  SPARE_PUBLISHERS,
  SWEEPS_TO_FORGET,
  sequenceGaps,
} from "../../src/streams/samples.js";
import { RateLimit } from "../../src/support/rate-limit.js";
import { sourceContext, Totals } from "./support.js";

const gidOf = (index) => index.toString(16).padStart(32, "0");
const channel = { topic: "/t", encoding: "cdr" };
const typedTopic = { entry: { max_size: 90 }, resolution: () => ({ channel }) };

function arrival(sequence, { publisher = 0, time = sequence, size = 1, ...rest } = {}) {
  const stamp = { gid: gidOf(publisher), sequence, sourceTime: BigInt(time) };
  return {
    topic: "/t",
    stamp,
    cached: false,
    latched: false,
    typedTopic,
    time: 0n,
    payload: Buffer.alloc(size),
    size,
    ...rest,
  };
}

const cached = (sequence, options = {}) => arrival(sequence, { cached: true, ...options });

/** Each sample that comes out as `[sequence, gap]`. */
async function counted(...samples) {
  const output = from(samples).pipe(sequenceGaps(new PublisherTable([], () => {})), toArray());
  return (await lastValueFrom(output)).map(({ sample, gap }) => [sample.stamp?.sequence, gap]);
}

/** A pipeline on an input that the test feeds. `queries` has the replies of each cache query. */
function started(limits, context = sourceContext()) {
  const pipeline = new LivePipeline(limits, context);
  const queries = [];
  const input = {
    samples: new Subject(),
    foreignSamples: new Subject(),
    latchedTopics: new Subject(),
    ended: new AbortController().signal,
    cachedSamples: () => queries[queries.push(new Subject()) - 1],
  };
  pipeline.start(input);
  return {
    queries,
    accept: (sample) => input.samples.next(sample),
    close: () => input.samples.complete(),
    take: () => pipeline.queuedBatches()[Symbol.iterator]().next().value,
    unreported: () => pipeline.unreported(),
  };
}

function drain(live, totals) {
  for (let batch = live.take(); batch; batch = live.take()) totals.commit(batch);
  return totals;
}

describe("sequenceGaps", () => {
  it("counts each publisher apart, and its first sample as no gap", async () => {
    const samples = [
      arrival(40),
      arrival(7, { publisher: 1 }),
      arrival(43),
      arrival(8, { publisher: 1 }),
    ];
    expect(await counted(...samples)).toEqual([
      [40, 0],
      [7, 0],
      [43, 2],
      [8, 0],
    ]);
  });

  it("leaves out copies, whether the cached or the live one comes first", async () => {
    const samples = [arrival(1), cached(1), cached(2), arrival(2), arrival(3), cached(2)];
    expect(await counted(...samples)).toEqual([
      [1, 0],
      [2, 0],
      [3, 0],
    ]);
  });

  it("follows a publisher that counts from the start again, even with its clock set back", async () => {
    const samples = [
      cached(9),
      arrival(2, { time: 20 }),
      arrival(4, { time: 21 }),
      arrival(1),
      arrival(3),
    ];
    expect(await counted(...samples)).toEqual([
      [9, 0],
      [2, 0],
      [4, 1],
      [1, 0],
      [3, 1],
    ]);
  });

  it("keeps a live sample that is out of order, without counting its successors again", async () => {
    expect(await counted(arrival(1), arrival(3), arrival(2), arrival(4))).toEqual([
      [1, 0],
      [3, 1],
      [2, 0],
      [4, 0],
    ]);
  });

  it("gives published = received + gaps for each publisher, under any loss and any copies", () => {
    const step = fc.record({ publisher: fc.nat(3), lost: fc.nat(5), copies: fc.nat(2) });
    const property = fc.asyncProperty(fc.array(step, { maxLength: 60 }), async (steps) => {
      const sent = [[], [], [], []];
      const samples = steps.flatMap(({ publisher, lost, copies }) => {
        const own = sent[publisher];
        own.push((own.at(-1) ?? 0) + lost + 1);
        const again = own.slice(own.length - copies).map((number) => cached(number, { publisher }));
        return [arrival(own.at(-1), { publisher }), ...again];
      });
      const table = new PublisherTable([], () => {});
      const output = await lastValueFrom(from(samples).pipe(sequenceGaps(table), toArray()));
      for (const [publisher, own] of sent.entries()) {
        const received = output.filter(({ mark }) => mark.gid === gidOf(publisher));
        const gaps = received.reduce((sum, { gap }) => sum + gap, 0);
        expect(received.map(({ sample }) => sample.stamp.sequence)).toEqual(own);
        expect(received.length + gaps).toBe(own.length > 0 ? own.at(-1) - own[0] + 1 : 0);
      }
    });
    return fc.assert(property);
  });
});

describe("the state of publishers", () => {
  function withPublishers(count) {
    const forgotten = [];
    const publishers = new PublisherTable([], ({ gid }) => forgotten.push(gid));
    for (let publisher = 0; publisher < count; publisher++)
      publishers.count(arrival(1, { publisher }));
    return { publishers, forgotten };
  }

  it("is kept for a publisher without a token for as long as it sends", () => {
    const { publishers, forgotten } = withPublishers(2);
    for (let sweep = 0; sweep <= SWEEPS_TO_FORGET; sweep++) {
      expect(forgotten).toEqual([]);
      publishers.count(arrival(2 + sweep));
      publishers.sweep(() => 0);
    }
    expect(forgotten).toEqual([gidOf(1)]);
  });

  it("is freed for the earlier lives of a node that keeps restarting", () => {
    const { publishers, forgotten } = withPublishers(SPARE_PUBLISHERS + 3);
    for (let sweep = 0; sweep <= SWEEPS_TO_FORGET; sweep++) publishers.sweep(() => 1);
    expect(forgotten.sort()).toEqual([gidOf(0), gidOf(1)]);
  });

  it("is bounded, in memory and on disk, and spares a publisher that is active", () => {
    const live = started({ items: 1, bytes: 1 }, sourceContext());
    const totals = new Totals();
    for (let publisher = 1; publisher < 3 * PUBLISHERS_MAX; publisher++) {
      live.accept(arrival(1, { publisher }));
      live.accept(arrival(2 * publisher));
      if (publisher === 100) drain(live, totals);
    }
    const last = live.take();
    totals.commit(last);
    expect(Object.keys(last.positions).length).toBeLessThan(PUBLISHERS_MAX + 102);
    // A table that gets the same samples holds as many publishers as are stored.
    const table = new PublisherTable([], () => {});
    for (let publisher = 1; publisher < 3 * PUBLISHERS_MAX; publisher++) {
      table.count(arrival(1, { publisher }));
      table.count(arrival(2 * publisher));
    }
    expect(table.size).toBeLessThanOrEqual(PUBLISHERS_MAX);
    expect(Object.keys(totals.positions)).toHaveLength(table.size + 1);
    expect(totals.gaps).toBe(3 * PUBLISHERS_MAX - 2);
  });
});

describe("the counts", () => {
  const publisher = fc.nat(2);
  const step = fc.oneof(
    {
      weight: 8,
      arbitrary: fc.record({ publish: publisher, size: fc.nat(100), lost: fc.boolean() }),
    },
    {
      weight: 2,
      arbitrary: fc.record({ fetch: publisher, depth: fc.integer({ min: 1, max: 4 }) }),
    },
    { weight: 2, arbitrary: fc.constant({ commit: true }) },
    { weight: 1, arbitrary: fc.constant({ crash: true }) },
  );

  it("balance after every commit, under any loss, late join, overflow and crash", () => {
    const run = (steps) => {
      const totals = new Totals();
      const context = sourceContext({
        batchBytes: 100,
        positions: () => ({ ...totals.positions }),
      });
      const start = () => started({ items: 4, bytes: 200 }, context);
      const published = [0, 0, 0];
      // By publisher: the first sample seen by a run that got to commit it.
      let firsts = new Map();
      const deliver = (sample) => {
        if (!firsts.has(sample.stamp.gid)) firsts.set(sample.stamp.gid, sample.stamp.sequence);
        live.accept(sample);
      };
      const markOf = (gid) => totals.positions[`v1 ${gid} /t`];
      let live = start();
      for (const { publish, size, lost, fetch, depth, commit, crash } of [
        ...steps,
        ...Array(5).fill({ commit: true }),
      ]) {
        if (publish !== undefined) published[publish]++;
        if (publish !== undefined && !lost)
          deliver(arrival(published[publish], { publisher: publish, size }));
        for (
          let number = Math.max(1, published[fetch] - depth + 1);
          number <= published[fetch];
          number++
        ) {
          deliver(cached(number, { publisher: fetch }));
        }
        if (crash) [live, firsts] = [start(), new Map([...firsts].filter(([gid]) => markOf(gid)))];
        const batch = commit && live.take();
        if (!batch) continue;
        totals.commit(batch);
        const spans = [...firsts].map(([gid, first]) =>
          markOf(gid) ? markOf(gid)[0] - first + 1 : 0,
        );
        expect(totals.received + totals.gaps).toBe(spans.reduce((sum, span) => sum + span, 0));
        expect(totals.positions["v1 dropped"] ?? 0).toBe(totals.gaps + totals.overflow);
        expect(
          batch.records.reduce((sum, { payload }) => sum + payload.length, 0),
        ).toBeLessThanOrEqual(100);
      }
      expect(live.take()).toBeUndefined();
      const stored = totals.records.map(({ attrValues: [sequence, gid] }) => `${gid} ${sequence}`);
      expect(new Set(stored).size).toBe(stored.length);
    };
    fc.assert(fc.property(fc.array(step, { maxLength: 80, size: "max" }), run), { numRuns: 300 });
  });

  it("show the losses that no batch has carried yet", () => {
    const live = started({ items: 2, bytes: 200 }, sourceContext({ batchBytes: 1 }));
    for (const sample of [arrival(1), arrival(2, { size: 99 }), arrival(4), arrival(5)])
      live.accept(sample);
    expect(live.unreported()).toEqual({ gaps: 1, overflow: 1, filtered: { max_size: 1 } });
    live.take();
    expect(live.unreported()).toEqual({ gaps: 1, overflow: 1, filtered: {} });
  });

  it("hold a copy of the payload, since the network's buffer is reused", () => {
    const live = started({ items: 1, bytes: 1 }, sourceContext());
    const sample = arrival(1);
    live.accept(sample);
    sample.payload.fill(9);
    expect([...live.take().records[0].payload]).toEqual([0]);
  });

  it("log ten gaps in a window, then the sum of the rest", () => {
    const context = sourceContext({ clock: { monotonicMs: () => 0 } });
    const live = started({ items: 1000, bytes: 1000 }, context);
    for (let sequence = 0; sequence <= 300; sequence += 3) live.accept(arrival(sequence));
    live.close();
    expect(context.lines.map(({ lost }) => lost)).toEqual([...Array(10).fill(2), 180]);
  });
});

describe("a late join", () => {
  function setUp(limits = { items: 100, bytes: 100 }) {
    const [live, totals] = [started(limits), new Totals()];
    const stored = () => drain(live, totals).records.map(({ attrValues }) => Number(attrValues[0]));
    const accept = (...samples) => {
      for (const sample of samples) {
        const latched = { ...sample, latched: true };
        if (sample.cached) live.queries.at(-1).next(latched);
        else live.accept(latched);
        stored();
      }
    };
    return { ...live, totals, accept, stored };
  }

  it("asks the cache for what a live sample skips, before calling it a gap", () => {
    const { totals, queries, accept, stored } = setUp();
    accept(arrival(1), arrival(5), arrival(6), cached(3), cached(4), cached(5));
    expect([stored(), queries.length]).toEqual([[1], 1]);
    queries[0].complete();
    expect(stored()).toEqual([1, 3, 4, 5, 6]);
    expect(totals.gaps).toBe(1);
  });

  it("holds no more than its limit, and nothing past the end of a session", () => {
    const { close, accept, stored } = setUp({ items: 3, bytes: 100 });
    accept(arrival(6), cached(1), cached(2), cached(3), cached(4), cached(5));
    expect(stored()).toEqual([1, 2, 3, 4]);
    close();
    expect(stored()).toEqual([1, 2, 3, 4, 5, 6]);
  });
});

describe("RateLimit", () => {
  const admitted = (rateHz, times) => {
    const limit = new RateLimit(rateHz);
    return times.filter((time) => limit.admits(time)).length;
  };

  it("thins a fast stream to the rate", () => {
    expect(
      admitted(
        10,
        Array.from({ length: 9900 }, (_, ms) => ms),
      ),
    ).toBe(100);
  });

  it("passes all of a jittery stream at the rate", () => {
    expect(
      admitted(
        10,
        Array.from({ length: 100 }, (_, at) => at * 100 + (at % 3) * 20),
      ),
    ).toBe(100);
  });
});
