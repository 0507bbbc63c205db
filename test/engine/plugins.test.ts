import { once } from "node:events";
import { expect, test } from "vitest";
import { defineSource, z } from "../../src/index.js";
import { padding, range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, emitEach, ledger, makeEngine, memoryStore, started } from "../support/rig.js";

function withSources(store, sources, extras) {
  const plugins = Object.entries(sources).map(([kind, create]) => defineSource({ kind, create }));
  const entries = plugins.map(({ kind }) => ({ id: kind, kind }));
  return configFor(scratch(), [store], { plugins, sources: entries, ...extras });
}

const record = (n) => ({ topic: "/a", data: { n } });
const aborted = (signal) => (signal.aborted ? undefined : once(signal, "abort"));

test("parts start in order and stop in reverse, and a Source's last batch is delivered", async () => {
  const store = memoryStore();
  const source = (name, n) => () => ({
    configure: () => void store.calls.push(`configure ${name}`),
    async *read(signal) {
      store.calls.push(`read ${name}`);
      await aborted(signal);
      yield { records: [record(n)] };
    },
    close: () => void store.calls.push(`close ${name}`),
  });
  const engine = await started(
    withSources(store, { one: source("one", 1), two: source("two", 2) }),
  );
  await until(() => expect(store.calls).toContain("read two"));
  expect((await ledger(engine)).one).toMatchObject({ state: "active", connection: "connected" });
  await engine.stop();
  expect(store.calls).toEqual([
    "connect",
    "configure one",
    "configure two",
    "read one",
    "read two",
    "close two",
    "close one",
    "close",
  ]);
  expect(store.values()).toEqual([2, 1]);
});

test("a Source that cannot be configured fails the start, and leaves nothing open", async () => {
  const store = memoryStore();
  const closed = [];
  const good = () => ({ read: async function* () {}, close: () => void closed.push("good") });
  const bad = () => ({
    configure: () => Promise.reject(new Error("no device")),
    close: () => void closed.push("bad"),
  });
  const config = withSources(store, { good, bad });
  await expect((await makeEngine(config)).start()).rejects.toThrow("sources[1]: no device");
  expect([closed, store.calls]).toEqual([
    ["bad", "good"],
    ["connect", "close"],
  ]);
  await started({ ...config, sources: [] });
});

test("a Source that fails keeps what it gave, and stops no other", async () => {
  const store = memoryStore();
  const broken = () => ({
    async *read() {
      yield { records: [record(1)] };
      throw new Error("it broke");
    },
  });
  const engine = await started(withSources(store, { broken }));
  expect(await engine.finished()).toEqual({
    failed: ['the Source "broken" failed: it broke'],
    unreadable: [],
  });
  await emitEach(engine, [2]);
  expect((await ledger(engine)).broken).toMatchObject({
    state: "unconfigured",
    last_error: "it broke",
  });
  await engine.stop();
  expect(store.values()).toEqual([1, 2]);
});

test("a Source with a connection is waited for, and read again after each loss", async () => {
  const store = memoryStore();
  const calls = [];
  const flaky = (_, context) => ({
    reconnect: { min_backoff: 1, max_backoff: 4 },
    connect() {
      if (calls.push("connect") < 4) throw new Error("refused at postgres://me:hunter2@db/x");
    },
    async *read() {
      const n = context.positions().next ?? 0;
      yield { records: [record(n)], positions: { next: n + 1 }, gaps: 2 };
      if (n < 2) throw new Error("lost");
    },
    disconnect: () => void calls.push("disconnect"),
  });
  const engine = await started(
    withSources(store, { flaky }, { shipper: { commit_interval: "1h" } }),
  );
  await engine.finished();
  expect(store.values()).toEqual(range(3));
  expect(calls.join()).toBe(Array(5).fill("connect,disconnect").join());
  expect((await ledger(engine)).flaky).toMatchObject({ received: 3, gaps: 6 });
  expect(engine.logged[0]).toBe("cannot read: refused at postgres://me:***@db/x");
});

test("a Source's bad Record is parked alone", async () => {
  const store = memoryStore();
  const sloppy = () => ({
    async *read() {
      yield {
        records: [
          record(0),
          { topic: "a", data: 1 },
          null,
          { ...record(9), time: 2n ** 63n },
          record(1),
        ],
      };
    },
  });
  const engine = await started(withSources(store, { sloppy }));
  await engine.finished();
  expect(store.values()).toEqual([0, 1]);
  expect((await ledger(engine)).sloppy).toMatchObject({
    received: 5,
    causes: { dead: { invalid: 3 } },
  });
});

test("a batch waits for commit_interval unless its Source waits for it, and its losses show meanwhile", async () => {
  const store = memoryStore();
  let proceed;
  let acknowledged = false;
  const live = () => ({
    async *read(signal) {
      yield { records: [record(0)], overflow: 3 };
      await new Promise((resolve) => (proceed = resolve));
      yield { records: [record(1)], acknowledge: () => (acknowledged = true) };
      await aborted(signal);
    },
    unreported: () => ({ gaps: 4 }),
  });
  const engine = await started(
    withSources(store, { live }, { shipper: { commit_interval: "1h" } }),
  );
  await until(() => expect(proceed).toBeDefined());
  expect((await ledger(engine)).live).toMatchObject({
    accepted: 0,
    in_flight: 1,
    overflow: 3,
    gaps: 4,
  });
  proceed();
  await until(() => expect(acknowledged).toBe(true));
  expect((await ledger(engine)).live).toMatchObject({ accepted: 2, in_flight: 0, overflow: 3 });
});

test("a plugin's config is parsed by its own schema", async () => {
  const seen = [];
  const plugin = defineSource({
    kind: "own",
    config: z.strictObject({ rate: z.number().default(5), name: z.string() }),
    create: (config) => seen.push(config) && { read: async function* () {} },
  });
  const config = (given) =>
    configFor(scratch(), [], {
      plugins: [plugin],
      sources: [{ id: "s", kind: "own", config: given }],
    });
  await started(config({ name: "x" }));
  expect(seen).toEqual([{ rate: 5, name: "x" }]);
  await expect(makeEngine(config({ nme: "x" }))).rejects.toThrow(
    /config.name: this key is required\n.*config.nme: unknown key; did you mean "name"/,
  );
});

test("a Destination that wants large batches gets one when it is full, urgent or awaited", async () => {
  const store = memoryStore("memory", { batching: { bytes: 20_000, ageMs: 3_600_000 } });
  const engine = await started(configFor(scratch(), [store]));
  await emitEach(engine, range(20), { pad: 1000 });
  await until(() => expect(store.batches).toHaveLength(1));
  expect(store.batches[0]).toBeGreaterThan(10);
  await emitEach(engine, [-1], { topic: "/dc/alerts" });
  await until(() => expect(store.values()).toContain(-1));
  await engine.finished();
  expect(store.records).toHaveLength(21);
});

test("max_rate spaces the writes by the bytes that were sent", async () => {
  const [store, waits] = [memoryStore(), []];
  let now = 0;
  const clock = {
    wallNs: () => 0n,
    monotonicMs: () => now,
    clearTimeout,
    setTimeout(callback, delay) {
      if (delay !== 2500) return setTimeout(callback, delay);
      waits.push(delay);
      now += delay;
      return setTimeout(callback);
    },
  };
  store.before = ({ sent }) => sent(10_000);
  const destinations = [
    { id: "memory", kind: "memory", inputs: ["/**"], config: { max_rate: "4kB/s" } },
  ];
  const engine = await started(configFor(scratch(), [store], { destinations }), { clock });
  await Promise.all(range(8).map((n) => engine.emit("/a", { n, pad: padding(500) })));
  await engine.finished();
  expect([store.batches, waits]).toEqual([
    [2, 2, 2, 2],
    [2500, 2500, 2500],
  ]);
});

test.each([
  [
    { time_key: "ts", time_format: "double" },
    { n: 1 },
    '"topic":"/a/b","ts":1700000000.000000042,"data":{"n":1}}',
  ],
  [{ format: "flat" }, { n: 1 }, '{"n":1,"tag":"a.b","date":1700000000000000042}'],
  [
    { format: "flat", time_format: "iso8601" },
    [1],
    '{"message":[1],"tag":"a.b","date":"2023-11-14T22:13:20.000000042"}',
  ],
  [
    { format: "flat" },
    { tag: "x", _tag: "y", date: 1 },
    '{"__tag":"x","_tag":"y","_date":1,"tag":"a.b","date":1700000000000000042}',
  ],
])("the keys %o shape a Record's JSON", async (config, data, expected) => {
  const store = memoryStore();
  const destinations = [{ id: "memory", kind: "memory", inputs: ["/**"], config }];
  const engine = await started(configFor(scratch(), [store], { destinations }));
  await engine.emit("/a/b", data, { time: 1700000000000000042n });
  await engine.stop();
  expect(store.records[0].json().slice(-expected.length)).toBe(expected);
});
