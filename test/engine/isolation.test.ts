/** A fault costs only the part that has it. */
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { BadRecordError, defineSource } from "../../src/index.js";
import { systemDisk } from "../../src/storage/disk.js";
import { Notifier } from "../../src/support/notifier.js";
import { numbersIn, readMcap } from "../blackbox/support.js";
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

/** A live Source that gives what the test pushes. */
function sensor(traits = { live: true }) {
  const [batches, pushed] = [[], new Notifier()];
  async function* read(signal) {
    for (;;) {
      await pushed.until(() => batches.length > 0, signal);
      if (signal.aborted) return;
      yield { records: batches.shift() };
    }
  }
  const push = (records) => {
    batches.push(records);
    pushed.notify();
  };
  return {
    push,
    plugins: [defineSource({ kind: "sensor", create: () => ({ ...traits, read }) })],
    sources: [{ id: "sensor", kind: "sensor" }],
    /** Records of 1 kB, each once the store has the one before. */
    async feed(store, numbers) {
      for (const n of numbers) {
        push([{ topic: "/a", data: { n, pad: padding(1000) } }]);
        while (!store.values().includes(n)) await store.grown.wait();
      }
    },
  };
}

/** A local store that takes each Record at once, and an uplink that is down. */
async function robot({ shipper, traits, runtime, ...rest } = {}) {
  const local = memoryStore("local", { batching: { bytes: 1, ageMs: 0 } });
  const [dir, uplink, source] = [scratch(), memoryStore("uplink"), sensor(traits)];
  local.grown = new Notifier();
  local.before = () => void setImmediate(() => local.grown.notify());
  uplink.down = true;
  const { plugins, sources } = source;
  const settings = { max_size: "32KiB", commit_interval: "1ms", ...shipper };
  const config = configFor(dir, [local, uplink], { shipper: settings, plugins, sources, ...rest });
  return { dir, local, uplink, source, config, engine: await started(config, runtime) };
}

test.each([
  ["block", (kept) => range(kept)],
  ["drop_oldest", (kept) => range(kept, 100 - kept)],
])(
  "under %s, only the Destination that is down loses live Records",
  async (when_full, expected) => {
    const { dir, local, uplink, source, engine, config } = await robot({ shipper: { when_full } });
    await source.feed(local, range(100));
    expect(bytesOf(segmentsIn(dir))).toBeLessThan(44 * 1024);
    await engine.stop();

    const counts = await ledger(engine);
    const { pending } = counts.uplink;
    expect(pending).toBeGreaterThan(10);
    expect(counts).toMatchObject({
      sensor: { accepted: 100, overflow: 0 },
      local: { routed: 100, delivered: 100, evicted: 0 },
      uplink: { routed: 100, causes: { evicted: { max_size: 100 - pending } } },
    });
    uplink.down = false;
    await started(config);
    await until(() => expect(uplink.values()).toEqual(expected(pending)));
  },
);

test("status says whose backlog is full, and that Destination gets live Records once it is back", async () => {
  const { local, uplink, source, engine } = await robot();
  await source.feed(local, range(50));
  expect((await ledger(engine)).lanes.default.blocked).toMatch(/max_size.*"uplink"$/);
  uplink.down = false;
  await until(async () => expect((await ledger(engine)).uplink.pending).toBe(0));
  expect((await ledger(engine)).lanes.default.blocked).toBeUndefined();
  await source.feed(local, [50]);
  await until(() => expect(uplink.values().at(-1)).toBe(50));
});

test("a Source that reports its own losses is live without saying so", async () => {
  const { local, source } = await robot({ traits: { unreported: () => ({}) } });
  await source.feed(local, range(50));
  expect(local.values()).toEqual(range(50));
});

test("input that can wait waits for its own Destinations only, and loses nothing", async () => {
  const destinations = [
    { id: "local", kind: "local", inputs: ["/**"] },
    { id: "uplink", kind: "uplink", inputs: ["/a"] },
  ];
  const { local, uplink, source, engine } = await robot({ destinations });
  await source.feed(local, range(50));
  await emitEach(engine, [-2], { topic: "/b", pad: 5000 });
  const waiting = emitEach(engine, [-1], { pad: 5000 });
  await until(() => expect(engine.logged.join()).toContain("cannot take Records"));
  await source.feed(local, range(5, 50));
  expect(local.values()).not.toContain(-1);
  uplink.down = false;
  await waiting;
  await until(() => expect(uplink.values()).toContain(-1));
});

test("a capture is whole while the uplink's backlog is full", async () => {
  const captures = [{ id: "box", config: { topics: ["/a"], before: "1h", after: 0 } }];
  const { local, source, engine } = await robot({ captures, shipper: { max_size: "64KiB" } });
  await source.feed(local, range(60));
  expect((await ledger(engine)).uplink.evicted).toBeGreaterThan(0);
  const [{ path }] = await engine.capture();
  await until(() => expect(local.records.at(-1).topic).toBe("/dc/captures"));
  expect(numbersIn(await readMcap(path))).toEqual(range(60));
});

test("on a small disk a backlog stops at its share, and the local store goes on", async () => {
  let logBytes = () => 0;
  const disk = { ...systemDisk, freeBytes: () => 1_900_000 - logBytes() };
  const shipper = { max_size: "1GiB", min_free: 1_000_000 };
  const { dir, local, source, engine } = await robot({ shipper, runtime: { disk } });
  await source.feed(local, [0]);
  logBytes = () => bytesOf(segmentsIn(dir));
  for (const n of range(60, 1)) {
    source.push([{ topic: "/a", data: { n, pad: padding(20_000) } }]);
    await until(() => expect(local.values()).toContain(n));
  }
  const { uplink } = await ledger(engine);
  expect(uplink.pending).toBeGreaterThan(30);
  expect(uplink.causes.evicted).toEqual({ min_free: 61 - uplink.pending });
  expect(disk.freeBytes()).toBeGreaterThan(1_000_000);
});

test("at min_free live Records are counted and dropped, and an Alert still gets through", async () => {
  let free = 900_000;
  const disk = { ...systemDisk, freeBytes: () => free };
  const { local, source, engine } = await robot({ shipper: { min_free: 1e6 }, runtime: { disk } });
  const seen = [];
  engine.records("/a").subscribe((record) => seen.push(record.data.n));
  for (const n of range(100)) source.push([{ topic: "/a", data: { n, pad: padding(1000) } }]);
  await until(async () => expect((await ledger(engine)).sensor.overflow).toBe(100));
  expect(seen).toEqual(range(100));
  await emitEach(engine, [-1], { topic: "/dc/alerts" });
  free = 1e9;
  await source.feed(local, [100]);
  expect(local.values()).toEqual([-1, 100]);
});

test("a Record that is parked after the dead letters were deleted is kept", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  store.before = () => Promise.reject(new BadRecordError("no"));
  const engine = await started(configFor(dir, [store]));
  for (const n of range(2)) {
    for (const name of readdirSync(dir)) if (name.startsWith("dead")) rmSync(join(dir, name));
    await emitEach(engine, [n]);
    await engine.finished();
  }
  await engine.stop();
  expect((await engine.status()).dead_letters.kept).toBe(1);
});

test.each(["log", "log/default", "schemas", "state.0", "format", "."])(
  "what is acknowledged after %s was deleted is delivered, also after a restart",
  async (part) => {
    const schema = await (await openDefinitions([])).schemaFor("std_msgs/msg/Int32");
    const channel = { topic: "/a", encoding: "cdr", schema };
    const { dir, uplink, source, engine, config } = await robot({ shipper: { max_size: "1GiB" } });
    const send = async (numbers) => {
      source.push(
        numbers.map((data) => ({ channel, time: 1n, payload: encoderFor(schema)({ data }) })),
      );
      await until(async () =>
        expect((await ledger(engine)).uplink.routed).toBe(numbers.at(-1) + 1),
      );
    };
    await send(range(5));
    rmSync(join(dir, part), { recursive: true });
    await send(range(200, 5));
    await engine.stop();

    uplink.down = false;
    const second = await started(config);
    await until(async () => expect((await ledger(second)).uplink.pending).toBe(0));
    const lost = /^log|^\.$/.test(part) ? 5 : 0;
    expect(uplink.records.map(({ data }) => data.data)).toEqual(range(205 - lost, lost));
    expect((await ledger(second)).uplink.dead).toBe(lost);
    expect(readdirSync(dir)).toEqual(expect.arrayContaining(["format", "state.0", "state.1"]));
  },
);
