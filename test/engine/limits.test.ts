import { cpSync } from "node:fs";
import { expect, test } from "vitest";
import { EMITS_WAITING_MAX } from "../../src/actors/bridge/emitter.js";
import { defineSource } from "../../src/index.js";
import { padding, range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import {
  bytesOf,
  configFor,
  emitEach,
  ledger,
  memoryStore,
  segmentsIn,
  started,
} from "../support/rig.js";

const blocked = (engine) =>
  until(async () => expect((await ledger(engine)).lanes.default.blocked).toMatch(/max_size/));

/** Gives `total` Records of 1 kB, ten a batch, and tells in `state` how many it has given. */
function flood(total, resumes) {
  const state = { given: 0 };
  const create = (_, context) => ({
    resumes,
    async *read(signal) {
      for (let next = context.positions().next ?? 0; next < total && !signal.aborted; next += 10) {
        state.given += 10;
        const records = range(10, next).map((n) => ({
          topic: "/a",
          data: { n, pad: padding(1000) },
        }));
        yield { records, positions: { next: next + 10 } };
      }
    },
  });
  const extras = {
    plugins: [defineSource({ kind: "flood", create })],
    sources: [{ id: "flood", kind: "flood" }],
  };
  return { state, extras };
}

test("a full log makes emit wait, stays within max_size, and loses nothing", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  store.down = true;
  const engine = await started(configFor(dir, [store], { shipper: { max_size: "32KiB" } }));
  const emitting = emitEach(engine, range(100), { pad: 1000 });
  await blocked(engine);
  expect(bytesOf(segmentsIn(dir))).toBeLessThan(33 * 1024);
  expect(engine.logged).toContain(
    'cannot take Records: lane "default" is at max_size, with Records that wait for "memory"',
  );
  store.down = false;
  await emitting;
  await engine.finished();
  expect(store.values()).toEqual(range(100));
});

test("a full log stops asking a Source, which goes on from there after a restart", async () => {
  const [dir, store, { state, extras }] = [scratch(), memoryStore(), flood(2000, true)];
  const config = configFor(dir, [store], { shipper: { max_size: "256KiB" }, ...extras });
  store.down = true;
  const first = await started(config);
  await blocked(first);
  expect(state.given).toBeLessThan(450);
  await first.stop();
  expect((await ledger(first)).flood.overflow).toBe(0);
  store.down = false;
  const second = await started(config);
  await second.finished();
  expect(store.values()).toEqual(range(2000));
  expect((await ledger(second)).flood.received).toBe(2000);
});

test("what finds no room by the stop, and cannot be read again, is overflow", async () => {
  const [store, { state, extras }] = [memoryStore(), flood(2000, false)];
  store.down = true;
  const engine = await started(
    configFor(scratch(), [store], { shipper: { max_size: "64KiB" }, ...extras }),
  );
  await blocked(engine);
  const refused = expect(engine.emit("/a", "x".repeat(30_000))).rejects.toThrow(/no room/);
  await engine.stop();
  await refused;
  const counts = await ledger(engine);
  expect(counts.flood.received).toBe(state.given);
  expect(counts.flood.overflow).toBeGreaterThan(0);
  expect(counts.emit).toMatchObject({ received: 1, overflow: 1 });
  expect(engine.logged).not.toContain("can take Records again");
});

test("drop_oldest keeps the newest Records, and counts the rest as evicted", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  store.down = true;
  const engine = await started(
    configFor(dir, [store], { shipper: { max_size: "32KiB", when_full: "drop_oldest" } }),
  );
  await emitEach(engine, range(100), { pad: 1000 });
  expect(bytesOf(segmentsIn(dir))).toBeLessThan(33 * 1024);
  store.down = false;
  await engine.finished();
  const { evicted, causes } = (await ledger(engine)).memory;
  expect(evicted).toBeGreaterThan(70);
  expect(causes.evicted).toEqual({ max_size: evicted });
  expect(store.values()).toEqual(range(100 - evicted, evicted));
});

test("a crash brings no evicted Record back once a later one has arrived", async () => {
  const [dir, crashed, store, afterCrash] = [scratch(), scratch(), memoryStore(), memoryStore()];
  // The history keeps the segments of the evicted Records.
  const keys = { history: {}, shipper: { max_size: "32KiB", when_full: "drop_oldest" } };
  store.down = true;
  const engine = await started(configFor(dir, [store], keys));
  await emitEach(engine, range(60), { pad: 1000 });
  store.before = () => {
    store.before = () => {};
    cpSync(dir, crashed, { recursive: true, filter: (path) => !/(lock|sock)$/.test(path) });
  };
  store.down = false;
  await engine.finished();
  await (await started(configFor(crashed, [afterCrash], keys))).finished();
  expect(store.values()[0]).toBeGreaterThan(0);
  expect(afterCrash.values()).toEqual(store.values());
});

test("Records that are evicted during their write count as delivered", async () => {
  const store = memoryStore();
  let release;
  const engine = await started(
    configFor(scratch(), [store], { shipper: { max_size: "16KiB", when_full: "drop_oldest" } }),
  );
  store.before = () => new Promise((resolve) => (release = resolve));
  await emitEach(engine, [0]);
  await until(() => expect(release).toBeDefined());
  await emitEach(engine, range(40, 1), { pad: 1000 });
  store.before = () => {};
  release();
  await engine.finished();
  expect(store.values()[0]).toBe(0);
  expect((await ledger(engine)).memory).toMatchObject({
    routed: 41,
    delivered: store.records.length,
  });
});

test("under drop_oldest a recording waits for a Destination that works, not for a dead one", async () => {
  const [slow, dead, { extras }] = [memoryStore("slow"), memoryStore("dead"), flood(1000, true)];
  slow.before = () => new Promise(setImmediate);
  dead.down = true;
  const shipper = { max_size: "64KiB", when_full: "drop_oldest" };
  const engine = await started(configFor(scratch(), [slow, dead], { shipper, ...extras }));
  await until(() => expect(slow.records.at(-1)?.data.n).toBe(999));
  expect(slow.values()).toEqual(range(1000));
  expect((await ledger(engine)).dead.evicted).toBeGreaterThan(900);
});

test("the note of a write whose Records were evicted meanwhile is given to no later write", async () => {
  const store = memoryStore();
  const notes = [];
  let goOn: () => void;
  const evicted = new Promise((resolve) => {
    goOn = resolve;
  });
  store.before = async ({ remember, remembered }) => {
    notes.push(remembered);
    await evicted;
    await remember("begun");
  };
  const shipper = { max_size: "16KiB", when_full: "drop_oldest" };
  const engine = await started(configFor(scratch(), [store], { shipper }));
  await emitEach(engine, [0]);
  await until(() => expect(notes).toHaveLength(1));
  await emitEach(engine, range(40, 1), { pad: 1000 });
  expect((await ledger(engine)).memory.evicted).toBeGreaterThan(1);
  goOn();
  await until(() => expect(store.values().at(-1)).toBe(40));
  expect(notes.filter(Boolean)).toEqual([]);
});

test("a dead Destination keeps only the segments that have its Records", async () => {
  const [busy, dead] = [memoryStore("busy"), memoryStore("dead")];
  const destinations = [
    { id: "busy", kind: "busy", inputs: ["/a"] },
    { id: "dead", kind: "dead", inputs: ["/rare"] },
  ];
  dead.down = true;
  const engine = await started(
    configFor(scratch(), [busy, dead], { shipper: { max_size: "32KiB" }, destinations }),
  );
  await emitEach(engine, [-1], { topic: "/rare" });
  await emitEach(engine, range(100), { pad: 1000 });
  dead.down = false;
  await engine.finished();
  expect([busy.values(), dead.values()]).toEqual([range(100), [-1]]);
});

test("a full lane holds up no other, and Alerts are delivered first", async () => {
  const store = memoryStore();
  store.down = true;
  const lanes = [
    {
      id: "images",
      topics: ["/camera/**"],
      max_size: "8KiB",
      when_full: "drop_oldest",
      priority: -1,
    },
  ];
  const engine = await started(
    configFor(scratch(), [store], { shipper: { max_size: "32KiB", lanes } }),
  );
  const emitting = emitEach(engine, range(40), { pad: 1000 });
  await blocked(engine);
  await emitEach(engine, range(20, 100), { topic: "/camera/raw", pad: 1000 });
  await emitEach(engine, [-1], { topic: "/dc/alerts" });
  store.down = false;
  await emitting;
  await engine.finished();
  expect(store.values().slice(0, 3)).toEqual([-1, 0, 1]);
  expect(store.values().filter((n) => n >= 0 && n < 100)).toEqual(range(40));
  expect(store.values()).toContain(119);
  expect(store.values()).not.toContain(100);
});

test("a Record larger than its lane passes alone", async () => {
  const store = memoryStore();
  const engine = await started(configFor(scratch(), [store], { shipper: { max_size: "4KiB" } }));
  await emitEach(engine, range(3), { pad: 100_000 });
  await engine.finished();
  expect(store.values()).toEqual(range(3));
});

test("emits that nobody awaits are bounded, and those past the bound are refused and counted", async () => {
  const engine = await started(configFor(scratch(), [memoryStore()]));
  const results = await Promise.allSettled(
    range(EMITS_WAITING_MAX.items + 5).map((n) => engine.emit("/a", n)),
  );
  expect(results.filter(({ status }) => status === "rejected")).toHaveLength(5);
  await engine.finished();
  expect((await ledger(engine)).emit).toMatchObject({
    accepted: EMITS_WAITING_MAX.items,
    overflow: 5,
  });
});
