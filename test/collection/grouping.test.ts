import fc from "fast-check";
import { Subject } from "rxjs";
import { describe, expect, it } from "vitest";
import { keyFilter, mergeMembers } from "../../src/actors/measurements/merge-members.js";
import { synchronize } from "../../src/streams/synchronize.js";

const scenario = fc.integer({ min: 1, max: 4 }).chain((inputs) =>
  fc.record({
    inputs: fc.constant(inputs),
    delayNs: fc.bigInt(0n, 12n),
    queueSize: fc.integer({ min: 1, max: 4 }),
    emitsPartial: fc.boolean(),
    steps: fc.array(
      fc.oneof(
        {
          weight: 9,
          arbitrary: fc.record({ input: fc.nat(inputs - 1), time: fc.bigInt(0n, 40n) }),
        },
        { weight: 1, arbitrary: fc.constant("timeout") },
      ),
      { maxLength: 60, size: "max" },
    ),
  }),
);

const spreadOf = (items) => {
  const times = items.map(({ time }) => Number(time));
  return Math.max(...times) - Math.min(...times);
};

/** Calls `afterEach` with what still waits, by input. Every item must come out exactly once. */
function play({ steps, ...options }, afterEach = (_) => {}) {
  const [items, timeout, outcomes, waiting] = [new Subject(), new Subject(), [], new Set()];
  items.pipe(synchronize({ ...options, timeout })).subscribe((outcome) => {
    outcomes.push(outcome);
    for (const item of (outcome.set ?? outcome.dropped).filter(Boolean)) {
      expect(waiting.delete(item)).toBe(true);
    }
  });
  for (const step of steps) {
    if (step === "timeout") timeout.next();
    else {
      const item = { ...step };
      waiting.add(item);
      items.next(item);
    }
    expect(timeout.observed).toBe(waiting.size > 0);
    const byInput = (_, input) => [...waiting].filter((item) => item.input === input);
    afterEach(Array.from({ length: options.inputs }, byInput));
  }
  items.complete();
  expect([waiting.size, timeout.observed]).toEqual([0, false]);
  return outcomes;
}

describe("synchronize", () => {
  it("gives each item out once, in sets that line up, and bounds its queues", () => {
    const property = fc.property(scenario, (given) => {
      const bounded = (queues) => {
        for (const queue of queues) expect(queue.length).toBeLessThanOrEqual(given.queueSize);
      };
      for (const { set } of play(given, bounded).filter((outcome) => outcome.set)) {
        expect(set).toHaveLength(given.inputs);
        expect(set.every((item, input) => (item ? item.input === input : given.emitsPartial))).toBe(
          true,
        );
        expect(spreadOf(set.filter(Boolean))).toBeLessThanOrEqual(given.delayNs);
      }
    });
    fc.assert(property);
  });

  it("leaves no set waiting that a search of all combinations finds", () => {
    const combinations = (queues) =>
      queues.reduce(
        (sets, queue) => sets.flatMap((set) => queue.map((one) => [...set, one])),
        [[]],
      );
    const property = fc.property(scenario, (given) => {
      play(given, (queues) => {
        expect(combinations(queues).filter((set) => spreadOf(set) <= given.delayNs)).toEqual([]);
      });
    });
    fc.assert(property, { numRuns: 300 });
  });

  it("takes the nearest, and drops what came before it", () => {
    const [a, b, c, d] = [
      [0, 1n],
      [0, 4n],
      [0, 9n],
      [1, 5n],
    ].map(([input, time]) => ({ input, time }));
    expect(play({ inputs: 2, delayNs: 9n, queueSize: 9, steps: [a, b, c, d, "timeout"] })).toEqual([
      { dropped: [a], cause: "unmatched" },
      { set: [b, d] },
      { dropped: [c], cause: "sync_timeout" },
    ]);
  });
});

describe("merging", () => {
  const merge = (members, { exclude = [], nested = true, own = {} } = {}) =>
    JSON.parse(
      JSON.stringify(mergeMembers(members, own, { isExcluded: keyFilter(exclude), nested })),
    );

  it("loses no value, whatever the keys", () => {
    const part = fc.constantFrom(
      "a",
      "b",
      "0",
      "00",
      "1",
      "",
      "name",
      "a~2",
      "__proto__",
      "length",
    );
    const key = fc.array(part, { minLength: 1, maxLength: 3 }).map((parts) => parts.join("."));
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(0, null, {}, []),
        fc.array(tie("value"), { maxLength: 3 }),
        fc.array(fc.tuple(key, tie("value")), { maxLength: 4 }).map(Object.fromEntries),
      ),
    }));
    const members = fc.array(fc.tuple(key, value), { maxLength: 4 });
    const leavesOf = (one) => {
      const inner = typeof one === "object" && one !== null ? Object.values(one) : [];
      return inner.length > 0 ? inner.flatMap(leavesOf) : [JSON.stringify(one)];
    };
    const property = fc.property(members, fc.boolean(), (given, nested) => {
      let n = 0;
      const numbered = JSON.parse(JSON.stringify(given), (_, one) => (one === 0 ? ++n : one));
      const merged = merge(numbered, { nested, own: { name: "own" } });
      expect(merged.name).toBe("own");
      const expected = leavesOf(["own", ...numbered.map(([, data]) => data)]);
      expect(leavesOf(merged).sort()).toEqual(expected.sort());
    });
    fc.assert(property, { numRuns: 500 });
    expect({}.a).toBeUndefined();
  });

  it("nests dotted keys, and keeps one whole beside the value that is in its way", () => {
    expect(merge([["m", { "a.00": 1, "0.a": 2, "b.c": 3, b: 4, list: [{ x: 5 }] }]])).toEqual({
      m: { a: { "00": 1 }, 0: { a: 2 }, b: 4, "b.c": 3, list: [{ x: 5 }] },
    });
  });

  it("leaves out prefixes and globs, nested or flat", () => {
    const members = [
      ["cpu", { average: 1, sorted: [{ pid: 2, cmd: "x" }] }],
      ["os", { kernel: 3 }],
    ];
    const exclude = ["os", "*.c[l-n]?"];
    expect(merge(members, { exclude })).toEqual({ cpu: { average: 1, sorted: [{ pid: 2 }] } });
    expect(merge(members, { exclude, nested: false })).toEqual({
      "cpu.average": 1,
      "cpu.sorted.0.pid": 2,
    });
  });

  it.each([
    ["a*", "a.b.c", true],
    ["*b", "a.bc", false],
    ["[!a]*", "ab", false],
    ["[]]", "]", true],
    ["a[", "a[", true],
    ["[z-a]", "m", false],
    ["a?(", "a.(", true],
    [`${"*a".repeat(200)}b`, "a".repeat(1000), false],
  ])("matches globs as fnmatch does (%#)", (pattern, key, verdict) => {
    expect(keyFilter([pattern])(key)).toBe(verdict);
  });
});
