/** Every trigger gets a File, and a File that lacks something says so. */
import { join } from "node:path";
import { expect, test } from "vitest";
import { defineSource } from "../../src/plugins/api/source.js";
import { systemDisk } from "../../src/storage/disk.js";
import { systemClock } from "../../src/support/clock.js";
import { Notifier } from "../../src/support/notifier.js";
import { padding, range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { writeMcap } from "../support/recordings.js";
import { ledger, memoryStore, started } from "../support/rig.js";
import {
  alert,
  at,
  bag,
  boxed,
  drive,
  emitAt,
  FAULT,
  fileOf,
  hurried,
  numbersIn,
} from "./support.js";

const DEFAULTS = { topics: ["/a"], alerts: ["*"] };
const WINDOW = { topics: ["/a"], before: 3, after: 2 };

const alertsOf = ({ alert_id, covered_alerts = [] }) => [alert_id, ...covered_alerts];

test.each([
  ["log", false],
  ["memory", false],
  ["log", true],
])(
  "under the defaults each Alert has its whole window: %s, restarts %s",
  async (keep, restarts) => {
    const box = boxed(scratch(), { ...DEFAULTS, keep });
    let engine = await started(box.config);
    const times = [40, 54, 60, 69, 78, 87, 110];
    let next = 0;
    for (const time of times) {
      await emitAt(engine, range(time + 1 - next, next));
      next = time + 1;
      await alert(engine, "r1", time, { alert_id: time });
      if (!restarts) continue;
      await engine.stop();
      engine = await started(box.config);
    }
    await emitAt(engine, range(20, next));
    await engine.finished();
    expect(box.reports().map(alertsOf)).toEqual([[40], [54, 60, 69, 78], [87], [110]]);
    for (const time of times) {
      const report = box.reports().find((one) => alertsOf(one).includes(time));
      expect(numbersIn(await fileOf(report))).toEqual(expect.arrayContaining(range(41, time - 30)));
      expect(report.truncated).toEqual(restarts ? ["restart"] : []);
    }
    expect((await ledger(engine)).captures.causes.filtered).toEqual({ shared: 3 });
  },
);

test("Conditions share Files too, and max_size keeps what is near each trigger", async () => {
  const path = await writeMcap(join(scratch(), "run.mcap"), drive(100, [40, 49, 63]));
  const keys = { topics: ["/scan"], max_size: "32KiB", ...FAULT.trigger };
  const box = boxed(scratch(), keys, { conditions: FAULT.conditions, sources: [bag(path)] });
  await (await started(box.config)).finished();
  expect(box.reports()).toMatchObject([
    { time: at(40), end: at(59), truncated: ["max_size"] },
    { time: at(63), end: at(73) },
  ]);
  const times = (await fileOf(box.reports()[0])).map(({ time }) => time);
  expect(times).toEqual(expect.arrayContaining([at(39.5), at(40.5), at(48.5), at(49.5)]));
});

test("400 robots that alert at once are all covered, through a restart", async () => {
  const box = boxed(scratch(), DEFAULTS);
  const robots = range(400).map((n) => `tb${n}`);
  const emitAll = (engine, seconds) =>
    Promise.all([...robots, "bystander"].map((origin) => emitAt(engine, seconds, { origin })));
  const first = await started(box.config);
  await emitAll(first, [0, 10, 40]);
  await Promise.all(robots.map((robot, n) => alert(first, robot, 40, { alert_id: n })));
  await first.stop();
  const second = await started(box.config);
  await emitAll(second, [50, 51]);
  await second.finished();
  expect(
    box
      .reports()
      .flatMap(alertsOf)
      .sort((a, b) => a - b),
  ).toEqual(range(400));
  expect(box.reports()).toHaveLength(66);
  for (const report of box.reports()) {
    const expected = alertsOf(report).flatMap((n) => Array(3).fill(robots[n]));
    expect((await fileOf(report)).map(({ origin }) => origin).sort()).toEqual(expected.sort());
  }
}, 120_000);

/** A Source that yields the batches that the test gives it. */
function manualSource(traits = {}) {
  const [batches, arrived] = [[], new Notifier()];
  async function* read(signal) {
    while (!signal.aborted) {
      await arrived.until(() => batches.length > 0, signal);
      while (batches.length > 0) yield batches.shift();
    }
  }
  const give = (seconds, { pad = 0, topic = "/a", ...counts } = {}) => {
    const records = seconds.map((n) => ({ topic, time: at(n), data: { n, pad: padding(pad) } }));
    batches.push({ records, ...counts });
    arrived.notify();
  };
  const plugin = defineSource({ kind: "manual", create: () => ({ read, ...traits }) });
  return { give, plugin, sources: [{ id: "manual", kind: "manual" }] };
}

const received = (engine, count) =>
  until(async () => expect((await ledger(engine)).manual.received).toBe(count));

const parked = {
  channel: { topic: "/a", encoding: "cdr" },
  time: at(10),
  payload: Buffer.alloc(4),
};

test.each([
  ["overflow", { overflow: 1 }, 1],
  ["gaps", { gaps: 1 }, 0],
  ["dead", { dead: [{ record: parked, cause: "type_hash", reason: "unknown" }] }, 1],
])(
  "a Source's %s truncates the window that it falls in, and no other",
  async (cause, loss, more) => {
    const { give, plugin, sources } = manualSource();
    const box = boxed(scratch(), WINDOW, { sources, plugins: [plugin] });
    const engine = await started(box.config);
    give(range(10));
    give([], loss);
    give(range(20, 11));
    await received(engine, 30 + more);
    for (const [index, seconds] of [4, 10, 20].entries()) {
      await engine.capture("box", { time: at(seconds) });
      expect((await box.reported(index + 1)).truncated).toEqual(seconds === 10 ? [cause] : []);
    }
  },
);

test("a steady input that was silent in the middle of a window is `stalled`", async () => {
  const box = boxed(scratch(), { ...WINDOW, before: 10 });
  const engine = await started(box.config);
  await emitAt(
    engine,
    [...range(50), ...range(80, 90)].map((n) => n / 10),
  );
  await engine.capture("box", { time: at(12) });
  expect(await box.reported()).toMatchObject({ truncated: ["stalled"] });
});

test("a window that closes while its Source waits for a full lane says so", async () => {
  const { give, plugin, sources } = manualSource({ resumes: true });
  const away = Object.assign(memoryStore("away"), { down: true });
  const destinations = [{ id: "away", kind: "away", inputs: ["/a"] }];
  const lanes = [{ id: "small", topics: ["/a"], max_size: "64KiB" }];
  const rest = { sources, destinations, plugins: [plugin, away.plugin], shipper: { lanes } };
  const box = boxed(scratch(), { ...WINDOW, after: 30 }, { ...rest, shutdown_timeout: 0 });
  const engine = await started(box.config, { clock: hurried(20) });
  for (const n of range(100)) give([n], { pad: 8000 });
  await until(async () => expect((await ledger(engine)).lanes.small.blocked).toBeDefined());
  const [answer] = await engine.capture("box", { time: at(3) });
  expect(answer.truncated).toEqual(["backpressure"]);
  const report = await box.reported();
  expect(report.truncated).toEqual(["backpressure"]);
  expect(report.messages).toBeGreaterThan(3);
});

test("live Records that were dropped at min_free truncate their window", async () => {
  const { give, plugin, sources } = manualSource({ live: true });
  const box = boxed(scratch(), WINDOW, { sources, plugins: [plugin] });
  let isFull = false;
  const disk = { ...systemDisk, freeBytes: () => (isFull ? 0 : 1e9) };
  const engine = await started(box.config, { disk });
  give(range(10));
  await received(engine, 10);
  isFull = true;
  await until(async () => {
    give([10]);
    expect((await ledger(engine)).manual.overflow).toBeGreaterThan(0);
  });
  isFull = false;
  give(range(10, 11));
  await until(async () =>
    expect((await ledger(engine)).manual.origins.r1.last_time).toBe(String(at(20))),
  );
  await engine.capture("box", { time: at(10) });
  expect(await box.reported()).toMatchObject({ truncated: ["overflow"] });
  await engine.capture("box", { time: at(17) });
  expect(await box.reported(2)).toMatchObject({ messages: 6, truncated: [] });
});

test("a live window that reaches back over a restart says so", async () => {
  const box = boxed(scratch(), { topics: ["/a"], before: "1h", after: 0 });
  const first = await started(box.config);
  await first.emit("/a", { n: 1 });
  await first.stop();
  const second = await started(box.config);
  await second.emit("/a", { n: 2 });
  await second.capture("box", { time: systemClock.wallNs() });
  expect(await box.reported()).toMatchObject({ messages: 2, truncated: ["restart"] });
});
