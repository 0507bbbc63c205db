import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { systemDisk } from "../../src/storage/disk.js";
import { systemClock } from "../../src/support/clock.js";
import { markDisposable } from "../../src/support/disposable-bytes.js";
import { at, readMcap, staticTransform } from "../blackbox/support.js";
import { range, until } from "../support/basics.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { ledger, memoryStore } from "../support/rig.js";
import { between, blob, expectSame, exported, robot, second, topicsIn } from "./support.js";

const MIB = 2 ** 20;

const segmentsOf = (dir) =>
  readdirSync(dir, { recursive: true }).flatMap((name) =>
    /\.log$/.test(name) ? join(dir, name) : [],
  );
const logBytes = (dir) =>
  segmentsOf(dir).reduce(
    (sum, path) => sum + (statSync(path, { throwIfNoEntry: false })?.size ?? 0),
    0,
  );

/** A disk of that size above `min_free`, of which only the log takes any. */
const diskOf = (dir, room) => ({
  ...systemDisk,
  freeBytes: () => 64 * MIB + room() - logBytes(dir),
});

/** A clock that the test can move. */
function movable() {
  const clock = { ...systemClock, aheadMs: 0, wallShiftNs: 0n };
  clock.monotonicMs = () => systemClock.monotonicMs() + clock.aheadMs;
  clock.wallNs = () =>
    systemClock.wallNs() + BigInt(clock.aheadMs) * 1_000_000n + clock.wallShiftNs;
  return clock;
}

test.each([
  ["no Destination", []],
  ["a Destination of every topic", ["/**"]],
  ["a Destination of a thinned topic", [{ topic: "/odom", max_rate_hz: 1 }, "/camera"]],
])("with %s, the heavy topic gives up its oldest and the light one nothing", async (_, inputs) => {
  const [dir, store] = [scratch(), memoryStore()];
  const destinations = inputs.length > 0 ? [{ id: "memory", kind: "memory", inputs }] : [];
  const records = [];
  for (const first of [0, 30]) {
    const engine = await robot(dir, { max_size: "1MiB" }, { stores: [store], destinations });
    records.push(...(await engine.drive(range(30, first))));
    await engine.stop();
    expect(logBytes(dir)).toBeLessThanOrEqual(MIB);
    expect((await ledger(engine)).ros.accepted).toBe(records.length);
    const { "/camera": camera } = await topicsIn(dir);
    const removed = { max_size: records.length / 3 - camera.records };
    expect((await engine.status()).history).toEqual({ bytes: logBytes(dir), removed });
  }
  const { "/odom": odom, "/camera": camera } = await topicsIn(dir);
  expect(odom).toMatchObject({ first_time: at(0), last_time: at(59.9), records: 600 });
  expect(camera.first_time).toBeGreaterThanOrEqual(at(50));
  expect(camera.bytes).toBeGreaterThan(0.6 * MIB);
  const recent = await exported(dir, { start: at(55), end: at(58) });
  expect(recent.truncated).toEqual([]);
  expectSame(recent.file, between(records, at(55), at(58)));
  const old = await exported(dir, { start: at(10), end: at(40) });
  expect(old).toMatchObject({ truncated: ["evicted"], evicted: ["/camera"], messages: 301 });
  expect(
    (await exported(dir, { start: at(10), end: at(40), topics: ["/odom"] })).truncated,
  ).toEqual([]);
  if (inputs[0] === "/**") expect(store.records).toHaveLength(records.length);
});

test("a heavy topic of small messages, and one that starts late, cost a light one nothing", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  const destinations = [{ id: "memory", kind: "memory", inputs: ["/battery", "/camera"] }];
  const engine = await robot(dir, { max_size: "1MiB" }, { stores: [store], destinations });
  for (const n of range(40)) {
    const flood = range(50).map((tick) => blob("/flood", at(n + tick / 50), 2000));
    const light = [blob("/battery", at(n), 20), blob("/mode", at(n), 20)];
    await engine.give([...light, ...flood, ...(n > 10 ? second(n) : [])]);
  }
  await engine.stop();
  const topics = await topicsIn(dir);
  expect([topics["/battery"].records, topics["/mode"].records]).toEqual([40, 40]);
  expect(topics["/flood"].first_time).toBeGreaterThan(at(30));
  expect(topics["/flood"].bytes / topics["/camera"].bytes).toBeCloseTo(1, 0);
});

test("only the chosen topics are kept, and a Record that is delivered too is written once", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  const destinations = [{ id: "memory", kind: "memory", inputs: ["/camera"] }];
  const history = { topics: ["/camera", "/o*"], exclude: ["/other"] };
  const engine = await robot(dir, history, { stores: [store], destinations });
  await engine.drive(range(5));
  await engine.give([blob("/other", at(1), 9), blob("/rest", at(1), 9)]);
  await engine.stop();
  expect(Object.keys(await topicsIn(dir))).toEqual(["/camera", "/odom"]);
  expect((await ledger(engine)).ros.causes.filtered).toEqual({ unrouted: 2 });
  expect(store.records).toHaveLength(25);
  expect(logBytes(dir)).toBeLessThan(25 * 20_000 * 1.05);
});

test("a message of an unknown type is kept, whether or not a Destination has to park it", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  const destinations = [{ id: "memory", kind: "memory", inputs: ["/taken"] }];
  const engine = await robot(dir, {}, { stores: [store], destinations });
  const schema = { name: "own/msg/New", encoding: "ros2msg", text: null };
  const records = ["/taken", "/left"].map((topic) => {
    return { ...blob(topic, at(1), 9), channel: { topic, encoding: "cdr", schema } };
  });
  await engine.give([], {
    dead: records.map((record) => ({ record, cause: "type_hash", reason: "?" })),
  });
  expect((await ledger(engine)).ros).toMatchObject({ accepted: 1, dead: 1 });
  expectSame((await exported(dir)).file, records);
});

test("an export has the definition that came after the message, by its hash or where it fits", async () => {
  const dir = scratch();
  const engine = await robot(dir, {});
  const message = (topic, schema) => ({
    ...blob(topic, at(1), 9),
    channel: { topic, encoding: "cdr", schema: { encoding: "ros2msg", ...schema } },
  });
  const early = [
    message("/hashed", { name: "own/msg/A", text: null, typeHash: "RIHS01_a" }),
    message("/other_hash", { name: "own/msg/A", text: null, typeHash: "RIHS01_b" }),
    message("/fits", { name: "own/msg/B", text: null }),
    message("/misfit", { name: "own/msg/C", text: null }),
  ];
  await engine.give([], {
    dead: early.map((record) => ({ record, cause: "type_hash", reason: "?" })),
  });
  await engine.give([
    message("/late", { name: "own/msg/A", text: "uint8[] a", typeHash: "RIHS01_a" }),
    message("/late", { name: "own/msg/B", text: "float64[9] old" }),
    message("/late", { name: "own/msg/B", text: "uint8[] b" }),
    message("/late", { name: "own/msg/C", text: "float64[9] old" }),
  ]);
  const { file } = await exported(dir, { topics: early.map(({ channel }) => channel.topic) });
  expect(Object.fromEntries(file.map(({ topic, definition }) => [topic, definition]))).toEqual({
    "/hashed": "uint8[] a",
    "/other_hash": "",
    "/fits": "uint8[] b",
    "/misfit": "",
  });
});

test("what is older than max_age goes, by the time that the machine has been on", async () => {
  const [dir, clock] = [scratch(), movable()];
  const engine = await robot(dir, { max_age: "1h" }, { machine: { clock } });
  await engine.drive([0]);
  clock.wallShiftNs = 10n ** 17n;
  clock.aheadMs += 40 * 60_000;
  await engine.drive([1]);
  expect((await topicsIn(dir, { clock }))["/odom"].records).toBe(20);
  clock.aheadMs += 40 * 60_000;
  await until(async () => expect((await engine.status()).history.removed).toEqual({ max_age: 15 }));
  await engine.stop();
  expect((await topicsIn(dir, { clock }))["/odom"].records).toBe(10);
});

test("the history yields to min_free, and a backlog gets the share that it has without one", async () => {
  const pendingWith = async (history) => {
    const [dir, store] = [scratch(), Object.assign(memoryStore(), { down: true })];
    const destinations = [{ id: "memory", kind: "memory", inputs: ["/upload"] }];
    const machine = { disk: diskOf(dir, () => 3 * MIB) };
    const engine = await robot(dir, history, {
      stores: [store],
      destinations,
      machine,
      shutdown_timeout: 0,
    });
    await engine.drive(range(50));
    if (history) expect(logBytes(dir)).toBeGreaterThan(2 * MIB);
    for (const n of range(80)) await engine.give([blob("/upload", at(n), 50_000)]);
    expect(logBytes(dir)).toBeLessThan(3 * MIB);
    const status = await engine.status();
    expect(status.sources.ros.overflow).toBe(0);
    if (history) expect(Object.keys(status.history.removed)).toEqual(["min_free"]);
    if (history) expect((await topicsIn(dir))["/odom"].records).toBe(500);
    return status.destinations.memory.pending;
  };
  const [without, beside] = [
    await pendingWith(undefined),
    await pendingWith({ exclude: ["/upload"] }),
  ];
  expect(without).toBeGreaterThan(50);
  expect(beside).toBeGreaterThanOrEqual(without - 2);
});

test("latched messages are in every window, as they were then, after their segments have gone", async () => {
  const dir = scratch();
  const latched = { "ros2.qos": "transient_local depth=1" };
  const transform = (time, child, x) => {
    const { topic, type, definition, payload } = staticTransform(time, child, x);
    const schema = { name: type, encoding: "ros2msg", text: definition };
    return { channel: { topic, encoding: "cdr", schema }, time, payload: Buffer.from(payload) };
  };
  const [laser, wheel, moved] = [
    transform(at(0), "laser", 1),
    transform(at(0), "wheel", 1),
    transform(at(300), "laser", 2),
  ];
  const maps = range(400).map((n) => blob("/map", at(n + 0.5), 600, latched));
  const description = blob("/robot_description", at(0), 100, latched);
  for (const first of [0, 200]) {
    const engine = await robot(dir, { max_size: "128KiB" });
    if (first === 0) await engine.give([laser, wheel, description]);
    for (const n of range(50).map((step) => first + 4 * step)) {
      const poses = range(4, n).map((one) => blob("/odom", at(one), 40));
      await engine.give([...(n === 300 ? [moved] : []), ...poses, ...maps.slice(n, n + 4)]);
    }
    await engine.stop();
  }
  expect((await topicsIn(dir))["/robot_description"]).toBeUndefined();
  for (const [start, inForce] of [
    [280, laser],
    [350, moved],
  ]) {
    const { file, truncated } = await exported(dir, { start: at(start), end: at(start + 2) });
    const opening = [inForce, wheel, description, maps[start - 1]].map((one) => ({
      ...one,
      time: at(start),
    }));
    const own = file.filter(({ topic }) => topic !== "/odom");
    expectSame(own, [...opening, ...maps.slice(start, start + 2)]);
    expect(truncated).toEqual([]);
  }
});

test("a robot that boots in 1970 and learns the time has those minutes at their real time", async () => {
  const [dir, clock] = [scratch(), movable()];
  clock.wallShiftNs = BigInt(Math.round(clock.monotonicMs())) * 1_000_000n - clock.wallNs();
  const real = [];
  const stamp = (engine) => {
    real.push(clock.wallNs() - clock.wallShiftNs);
    const given = engine.give([
      blob("/odom", clock.wallNs(), 9),
      blob("/replayed", at(real.length), 9),
    ]);
    return given.then(() => (clock.aheadMs += 10_000));
  };
  for (const isSet of [false, true]) {
    const engine = await robot(dir, {}, { machine: { clock } });
    for (const _ of range(3)) await stamp(engine);
    if (isSet) clock.wallShiftNs = 0n;
    await stamp(engine);
    await engine.stop();
  }
  const later = { bootId: "another boot" };
  const topics = await topicsIn(dir, later);
  expect(Math.abs(Number(topics["/odom"].first_time - real[0]))).toBeLessThan(1e8);
  expect(topics["/replayed"].first_time).toBe(at(1));
  const second = 10n ** 9n;
  const { file } = await exported(dir, { start: real[1] - second, end: real[7] + second }, later);
  expect(file.map(({ time }, n) => Math.abs(Number(time - real[n + 1])) < 1e8)).toEqual(
    Array(7).fill(true),
  );
});

test("a range over a restart says when nothing was recorded", async () => {
  const dir = scratch();
  const times = [];
  for (const _ of range(2)) {
    const engine = await robot(dir, {});
    for (const _ of range(2))
      await engine.give([blob("/odom", times[times.push(systemClock.wallNs()) - 1], 9)]);
    await engine.stop();
  }
  expect(await exported(dir, { start: times[0], end: times[3] })).toMatchObject({
    ...{ messages: 4, truncated: ["not_running"] },
    pauses: [{ start: times[1], end: times[2] }],
  });
  expect((await exported(dir, { start: times[2], end: times[3] })).truncated).toEqual([]);
});

test("a start, status and a short export read few segments, and a lost index is made anew", async () => {
  const dir = scratch();
  const engine = await robot(dir, { max_size: "8MiB" });
  const records = await engine.drive(range(70));
  await engine.stop();
  expect(segmentsOf(dir).length).toBeGreaterThan(30);
  const read = new Set();
  const open = async (path, mode) => {
    const file = await systemDisk.open(path, mode);
    return { ...file, read: (...place) => read.add(path) && file.read(...place) };
  };
  const machine = { disk: { ...systemDisk, open } };
  const readingOfAll = async () => {
    read.clear();
    const again = await robot(dir, { max_size: "8MiB" }, { machine });
    expect((await again.ask("history")).records).toBe(records.length);
    await again.stop();
    const { file } = await exported(dir, { start: at(30), end: at(31) }, machine);
    expectSame(file, between(records, at(30), at(31)));
    return [...read].filter((path) => path.endsWith(".log")).length;
  };
  expect(await readingOfAll()).toBeLessThanOrEqual(4);
  const index = join(dir, "index");
  writeFileSync(index, readFileSync(index).fill(0, 1000, 3000));
  expect(await readingOfAll()).toBeGreaterThan(4);
  rmSync(index);
  expect(await readingOfAll()).toBeGreaterThan(30);
  expect(await readingOfAll()).toBeLessThanOrEqual(4);
});

test("damage costs an export one block, and is reported only for its own time", async () => {
  const dir = scratch();
  const engine = await robot(dir, { max_size: "8MiB" });
  const records = await engine.drive(range(20));
  await engine.stop();
  const path = segmentsOf(dir)
    .sort()
    .find((name) => name.includes("large"));
  writeFileSync(path, readFileSync(path).fill(0, 0, 100));
  const whole = await exported(dir);
  expect(whole).toMatchObject({ damaged: [path], messages: records.length - 5 });
  expect((await exported(dir, { start: at(10), end: at(12) })).truncated).toEqual([]);
});

test("a pin keeps its window through the quota's turnover and a restart, until it is taken away", async () => {
  const dir = scratch();
  const first = await robot(dir, { max_size: "1MiB" });
  const records = await first.drive(range(5));
  const window = { start: String(at(2)), end: String(at(3)), topics: ["/cam*"] };
  await first.ask("pinHistory", { id: "fetch", ...window, forMs: 600_000 });
  await first.drive(range(15, 5));
  await first.stop();
  const engine = await robot(dir, { max_size: "1MiB" });
  await engine.drive(range(15, 20));
  const { file, truncated } = await exported(dir, { start: at(2), end: at(3), ask: engine.ask });
  expect(truncated).toEqual([]);
  expectSame(file, between(records, at(2), at(3)));
  expect(await engine.ask("history")).toMatchObject({ first_time: at(0), last_time: at(34.9) });
  await engine.ask("unpinHistory", { id: "fetch" });
  await until(async () =>
    expect((await topicsIn(dir))["/camera"].first_time).toBeGreaterThan(at(20)),
  );
});

test("a capture reads the history's Records, and holds its window against the quota", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  const engine = await robot(
    dir,
    { max_size: "256KiB" },
    {
      stores: [store],
      destinations: [{ id: "memory", kind: "memory", inputs: ["/dc/captures"] }],
      captures: [{ id: "box", config: { topics: ["/odom", "/camera"], before: 10, after: 0 } }],
    },
  );
  const records = await engine.drive(range(12));
  expect(logBytes(dir)).toBeLessThan(12 * 100_000 * 1.05);
  const [{ path }] = await engine.capture("box", { time: at(11) });
  await until(() => expect(store.records[0].data.truncated).toEqual([]));
  expectSame(await readMcap(path), between(records, at(1), at(11)));
});

test("a configuration without the section deletes no history, and `buffer forget history` does", async () => {
  const dir = scratch();
  for (const history of [{}, undefined]) {
    const engine = await robot(dir, history);
    await engine.drive([history ? 0 : 1]);
    await engine.stop();
    expect((await topicsIn(dir))["/odom"].records).toBe(10);
  }
  const { stdout } = await cli(["buffer", "forget", "history", "--data-dir", dir]);
  expect(stdout).toBe("Dropped the history: 15 Records.\n");
  expect([await topicsIn(dir), logBytes(dir)]).toEqual([{}, 0]);
});

test("a large payload is given up after its commit, unless someone has been shown it", async () => {
  const dir = scratch();
  const engine = await robot(dir, {});
  const [unseen, seen] = [1, 2].map((n) => blob("/camera", at(n), 100_000));
  const wanted = [unseen, seen].map((one) => ({ ...one, payload: Buffer.from(one.payload) }));
  for (const { payload } of [unseen, seen]) markDisposable(payload);
  await engine.give([unseen]);
  const views = [];
  engine.records().subscribe((view) => views.push(view));
  await engine.give([seen]);
  expect([unseen.payload.length, views[0].data.data.length]).toEqual([0, 100_000]);
  expectSame((await exported(dir)).file, wanted);
});

test.each(["inline", "child"])(
  "with the Shipper %s, a reload begins a history, and changes its topics and its size",
  async (mode) => {
    const dir = scratch();
    const destinations = [
      { id: "out", kind: "file", inputs: ["/**"], config: { path: join(scratch(), "out") } },
    ];
    const engine = await robot(dir, undefined, { shipper: { mode }, destinations });
    await engine.drive([0]);
    expect(await engine.change({ history: {} })).toContainEqual({
      part: "history",
      change: "updated",
    });
    await engine.drive(range(10, 1));
    expect(await engine.ask("history")).toMatchObject({ first_time: at(1), records: 150 });
    await engine.change({ history: { max_size: "256KiB", exclude: ["/camera"] } });
    await engine.drive([11]);
    await until(() => expect(logBytes(dir)).toBeLessThan(256 * 1024));
    const topics = await topicsIn(dir);
    expect([topics["/odom"].records, topics["/camera"]]).toEqual([110, undefined]);
  },
);

test("a child Shipper keeps the history that its Bridge was started with", async () => {
  const dir = scratch();
  const engine = await robot(dir, { max_size: "256KiB" }, { shipper: { mode: "child" } });
  await engine.drive(range(10));
  await until(() => expect(logBytes(dir)).toBeLessThan(256 * 1024));
  await engine.stop();
  expect((await topicsIn(dir))["/odom"].records).toBe(100);
});

test("`history` lists the topics, and `export --last` counts back from the newest Record", async () => {
  const dir = scratch();
  const run = (...args) => cli([...args, "--data-dir", dir]);
  const engine = await robot(dir, {}, { shipper: { mode: "inline" } });
  expect((await run("history")).stdout).toContain("The history is empty");
  const records = await engine.drive(range(10));
  const [path, other] = [join(scratch(), "last.mcap"), join(scratch(), "long.mcap")];
  const [text, json, last, long, both, status] = await Promise.all([
    run("history"),
    run("history", "--json"),
    run("export", path, "--last", "2s"),
    run("export", other, "--last", "5m"),
    run("export", `${path}2`, "--last", "5m", "--end", "5"),
    run("status"),
  ]);
  expect(text.stdout).toMatch(/\/camera +test\/msg\/Blob +2017-\S+ +2017-\S+ +50 +10\d{5}\n/);
  expect(JSON.parse(json.stdout)).toMatchObject({
    records: 150,
    topics: [{ records: 50 }, { records: 100 }],
  });
  expect(last.code).toBe(0);
  expectSame(await readMcap(path), between(records, at(7.9), at(9.9)));
  expect(long).toMatchObject({ code: 3, stderr: expect.stringContaining("begins before") });
  expect([both.code, existsSync(`${path}2`)]).toEqual([2, false]);
  expect(status.stdout).toMatch(/history: [\d.]+ KiB on disk/);
});

test.each([
  [["--max-size", "lots"], "--max-size"],
  [["--max-size", "1KiB"], "at least 64KiB"],
  [["--duration", "soon"], "--duration"],
  [["--topic", "/a b"], "--topic"],
  [["--topic", "/a", "--exclude", "/a"], "leaves out every"],
  [["--endpoint", "nowhere"], "--endpoint"],
])("record %j is refused before it makes a folder", async (args, cause) => {
  const dir = join(scratch(), "data");
  const { code, stderr } = await cli([
    "record",
    "--endpoint",
    "tcp/127.0.0.1:9",
    "--data-dir",
    dir,
    ...args,
  ]);
  expect([code, existsSync(dir)]).toEqual([2, false]);
  expect(stderr).toContain(cause);
});
