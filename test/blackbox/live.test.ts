import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Capture } from "../../src/actors/black-box/capture.js";
import { GRACE_MS } from "../../src/actors/black-box/progress.js";
import { systemDisk } from "../../src/storage/disk.js";
import { during, emitAll, nanos, odometryRecords, visit } from "../rules/support.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { OLDER_FORWARD } from "../support/older-forward.js";
import { textMessage, writeMcap } from "../support/recordings.js";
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
  filesIn,
  hurried,
  numbersIn,
} from "./support.js";

const WINDOW = { topics: ["/a"], before: 3, after: 2 };

test.each(["inline", "child"])(
  "capture() writes values as JSON, with the Shipper %s",
  async (mode) => {
    const dir = scratch();
    const { captures } = boxed(dir, { ...WINDOW, after: 100, cooldown: 30 }).config;
    const engine = await started({ shipper: { data_dir: dir, mode }, captures });
    const reports = [];
    engine.records("/dc/captures").subscribe(({ data }) => reports.push(data));
    await emitAt(engine, range(11));
    const [answer] = await engine.capture("box", { reason: "bump" });
    expect(answer).toMatchObject({ capture: "box", time: at(10), start: at(7), end: at(110) });
    await emitAt(engine, [11, 110, 111]);
    await engine.finished();
    expect(reports).toMatchObject([{ id: answer.id, trigger: "command", reason: "bump" }]);
    const file = await fileOf(reports[0]);
    expect(numbersIn(file)).toEqual([7, 8, 9, 10, 11, 110]);
    expect(file[0]).toMatchObject({ encoding: "cdr", type: "std_msgs/msg/String" });
    const again = await engine.capture("box", { time: at(39) });
    expect(again).toMatchObject([{ id: answer.id, ignored: "cooldown" }]);
  },
);

test("a live topic that goes quiet does not keep its window open", async () => {
  const box = boxed(scratch(), { topics: ["/a"], before: "1h", after: "100ms" });
  const engine = await started(box.config);
  await engine.emit("/a", { n: 1 });
  await engine.emit("/dc/flush", { incident_id: "i-9" });
  const report = await box.reported();
  expect(report).toMatchObject({ trigger: "flush", incident_id: "i-9", truncated: ["late_start"] });
  expect(numbersIn(await fileOf(report))).toEqual([1]);
});

test("an Alert captures its own robot's Records, once, and only as it opens", async () => {
  const box = boxed(scratch(), { ...WINDOW, alerts: ["stuck_robot"] });
  const engine = await started(box.config);
  await emitAt(engine, range(20), { origin: "tb1" });
  await emitAt(engine, range(20, 0.5), { origin: "tb2" });
  await alert(engine, "tb1", 5, { alert_type: "pose_jump" });
  await alert(engine, "tb1", 6, { status: "resolved" });
  await engine.emit("/dc/alerts", null);
  for (const origin of ["tb2", "tb2", "tb1"]) await alert(engine, origin, 10);
  await engine.finished();
  expect(box.store.records.map(({ origin, time }) => [origin, time])).toEqual([
    ["tb2", at(10)],
    ["tb1", at(10)],
  ]);
  const [second, first] = box.reports();
  expect(first).toMatchObject({ trigger: "alert", reason: "stuck_robot", alert_id: 7 });
  expect(numbersIn(await fileOf(first))).toEqual([7, 8, 9, 10, 11, 12]);
  expect(numbersIn(await fileOf(second))).toEqual([7.5, 8.5, 9.5, 10.5, 11.5]);
  expect((await ledger(engine)).captures).toMatchObject({ received: 2 });
});

test("the Alert of a lone robot captures the engine's Records, whatever its id", async () => {
  const box = boxed(scratch(), { ...WINDOW, topics: ["/**"], alerts: ["*"] });
  const engine = await started(box.config);
  await emitAt(engine, range(20));
  await alert(engine, "tb1", 10);
  expect(await box.reported()).toMatchObject({ messages: 6 });
});

test("a Condition with inputs of its own triggers for each robot as it begins to hold", async () => {
  const conditions = [
    { id: "moves", kind: "moving", config: { count_hysteresis: 1, count_limit: 1 } },
  ];
  const keys = {
    topics: ["/odom"],
    before: 1,
    after: 0,
    cooldown: 0,
    conditions: [{ id: "moves" }],
  };
  const box = boxed(scratch(), keys, { conditions });
  const engine = await started(box.config);
  const speeds = { a: [1, 1, 0, 0, 1, 1], b: [0, 0, 1, 1, 1, 1] };
  for (const second of range(6)) {
    for (const [origin, { [second]: x }] of Object.entries(speeds)) {
      const twist = { linear: { x, y: 0, z: 0 }, angular: { x: 0, y: 0, z: 0 } };
      await engine.emit("/odom", twist, { origin, time: at(second) });
    }
  }
  await engine.finished();
  const triggers = box.store.records.map(({ origin, time }) => [origin, time]);
  expect(triggers.sort()).toEqual([
    ["a", at(0)],
    ["a", at(5)],
    ["b", at(3)],
  ]);
});

test.each(["log", "memory"])("a trigger survives a restart, kept in %s", async (keep) => {
  const dir = scratch();
  const box = boxed(dir, { ...WINDOW, after: "1h", keep });
  const first = await started(box.config);
  await emitAt(first, range(11));
  const [{ id }] = await first.capture();
  await emitAt(first, [11]);
  await first.stop();
  expect(box.reports()).toEqual([]);

  const second = await started(box.config);
  await emitAt(second, [12, 4000]);
  await second.finished();
  await second.stop();
  await (await started(box.config)).finished();
  expect(box.reports()).toMatchObject([{ id, truncated: ["restart"] }]);
  expect(filesIn(dir)).toEqual([`${id}.mcap`]);
  expect(numbersIn(await fileOf(box.reports()[0]))).toEqual([7, 8, 9, 10, 11, 12]);
});

test("a stop finishes the File that is being written, and delivers its Record", async () => {
  const box = boxed(scratch(), WINDOW);
  const engine = await started(box.config);
  await emitAt(engine, range(20));
  await engine.capture("box", { time: at(10) });
  await engine.stop();
  expect(box.reports()).toMatchObject([{ messages: 6, truncated: [] }]);
});

test("a trigger whose capture has been removed is dropped, and counted", async () => {
  const { config } = boxed(scratch(), { ...WINDOW, after: "1h" });
  const first = await started(config);
  const [{ id }] = await first.capture();
  await first.stop();
  const second = await started({ ...config, captures: [{ id: "other", config: WINDOW }] });
  await second.stop();
  expect(second.logged).toContainEqual(expect.stringContaining(`the trigger ${id} is dropped`));
  expect((await ledger(second)).captures.causes.filtered).toEqual({ removed: 1 });
});

test("a Record that a Condition cannot read is a fault, and the next still triggers", async () => {
  const broken = { ...textMessage("/state", at(0.5), ""), payload: Buffer.from([0, 1, 0, 0, 9]) };
  const path = await writeMcap(join(scratch(), "run.mcap"), [broken, ...drive(5, [2])]);
  const rest = { conditions: FAULT.conditions, sources: [bag(path)] };
  const box = boxed(scratch(), { topics: ["/scan"], ...FAULT.trigger }, rest);
  const engine = await started(box.config);
  await engine.finished();
  expect(box.reports()).toMatchObject([{ time: at(2) }]);
  expect((await ledger(engine)).captures.causes.faults).toEqual({ trigger: 1 });
});

test("a trigger just after a restart has what came before it", async () => {
  const box = boxed(scratch(), WINDOW);
  const first = await started(box.config);
  await emitAt(first, range(10));
  await first.stop();
  const second = await started(box.config);
  await emitAt(second, [10]);
  await second.capture();
  await emitAt(second, [13]);
  expect(await box.reported()).toMatchObject({ first_time: at(7), messages: 4, truncated: [] });
});

test("a Condition that still holds after a restart does not trigger again", async () => {
  const conditions = [
    { id: "big", kind: "compare", config: { key: "n", comparison: "gt", value: 5 } },
  ];
  const keys = { ...WINDOW, cooldown: 0, conditions: [{ id: "big", topic: "/a" }] };
  const box = boxed(scratch(), keys, { conditions });
  for (const seconds of [range(10), range(10, 10)]) {
    const engine = await started(box.config);
    await emitAt(engine, seconds);
    await engine.finished();
    await engine.stop();
  }
  expect(box.reports()).toMatchObject([{ time: at(6) }]);
});

test("what is older than `before` is freed, and all of it when the capture is removed", async () => {
  const dir = scratch();
  const box = boxed(
    dir,
    { topics: ["/a"], before: 100, after: 0 },
    { shipper: { max_size: "1MiB" } },
  );
  const clock = hurried(GRACE_MS / 25);
  const engine = await started(box.config, { clock });
  await emitAt(engine, range(50), { pad: 8000 });
  await until(async () =>
    expect((await ledger(engine)).lanes.captures.bytes).toBeLessThan(140_000),
  );
  await engine.capture("box", { time: at(30) });
  expect(await box.reported()).toMatchObject({
    truncated: ["evicted", "late_start", "no_messages"],
    messages: 0,
  });
  await engine.stop();

  const holding = await started(box.config);
  await emitAt(holding, range(50, 1000), { pad: 8000 });
  await holding.stop();
  expect((await ledger(holding)).lanes.captures.bytes).toBeGreaterThan(300_000);
  const without = await started({ ...box.config, captures: [] });
  await without.stop();
  expect((await ledger(without)).lanes.captures.bytes).toBe(0);
});

test("what only a capture wants takes no room from a Destination that is away", async () => {
  const away = Object.assign(memoryStore("away"), { down: true });
  const destinations = [{ id: "away", kind: "away", inputs: ["/b"] }];
  const rest = { destinations, plugins: [away.plugin], shipper: { max_size: "64KiB" } };
  const engine = await started({ ...boxed(scratch(), WINDOW, rest).config, shutdown_timeout: 0 });
  for (const n of range(30)) {
    await emitAt(engine, [n], { pad: 8000 });
    await emitAt(engine, [n], { topic: "/b" });
  }
  expect((await ledger(engine)).away).toMatchObject({ pending: 30, evicted: 0 });
});

test("a hold gives up its lane before min_free stops another", async () => {
  const dir = scratch();
  const box = boxed(
    dir,
    { ...WINDOW, before: "1h" },
    { shipper: { min_free: 1000, max_size: "1MiB" } },
  );
  let isTight = false;
  const remove = (path) => {
    if (path.includes(join("log", "captures"))) isTight = false;
    return systemDisk.remove(path);
  };
  const disk = { ...systemDisk, remove, freeBytes: () => (isTight ? 0 : 1e9) };
  const engine = await started(box.config, { disk });
  await emitAt(engine, range(40), { pad: 8000 });
  isTight = true;
  await engine.emit("/dc/captures", { n: 1 });
  const { bytes } = (await ledger(engine)).lanes.captures;
  expect(bytes).toBeGreaterThan(100_000);
  expect(bytes).toBeLessThan(320_000);
});

test.each([
  [1, { messages: 6 }],
  [3, { messages: 0, error: "ENOSPC: no space" }],
])(
  "a File that fails %i times is tried again, or reported as failed",
  async (failures, outcome) => {
    const dir = scratch();
    const box = boxed(dir, WINDOW);
    let left = failures;
    const open = async (path, mode) => {
      const file = await systemDisk.open(path, mode);
      const fails = path.endsWith(".part") && left-- > 0;
      return fails ? { ...file, sync: () => Promise.reject(new Error("ENOSPC: no space")) } : file;
    };
    const engine = await started(box.config, { disk: { ...systemDisk, open }, clock: hurried(50) });
    await emitAt(engine, range(20));
    await engine.capture("box", { time: at(10) });
    const report = await box.reported();
    expect(report).toMatchObject(outcome);
    expect(report.local_paths === undefined).toBe(failures === 3);
    expect(filesIn(dir)).toHaveLength(failures === 3 ? 0 : 1);
  },
);

test("past 1024 open windows a trigger is ignored, and counted", async () => {
  expect(Capture.windowsMax).toBe(1024);
  // Opening and closing so many takes seconds.
  const limit = vi.spyOn(Capture, "windowsMax", "get").mockReturnValue(100);
  onTestFinished(() => limit.mockRestore());
  const engine = await started(boxed(scratch(), { ...WINDOW, after: "1h", alerts: ["*"] }).config);
  await emitAt(engine, [0], { origin: "tb1" });
  await Promise.all(range(100).map((n) => alert(engine, "tb1", 100 * n)));
  expect(await engine.capture()).toMatchObject([{ ignored: "busy" }]);
  await until(async () => expect((await ledger(engine)).captures.overflow).toBe(1));
});

test("an Alert in the cooldown is listed by the window that it lies in, through a restart", async () => {
  const box = boxed(scratch(), { ...WINDOW, after: 20, cooldown: 30, alerts: ["*"] });
  const first = await started(box.config);
  for (const origin of ["tb1", "tb2"]) await emitAt(first, range(11), { origin });
  await alert(first, "tb1", 10);
  await alert(first, "tb2", 10, { alert_id: 20 });
  for (const _ of range(2)) await alert(first, "tb1", 12, { alert_id: 8 });
  await alert(first, "tb1", 31, { alert_id: 9 });
  await first.stop();
  const second = await started(box.config);
  for (const origin of ["tb1", "tb2"]) await emitAt(second, [40], { origin });
  await box.reported(2);
  const covered = box.reports().map((report) => [report.alert_id, report.covered_alerts]);
  expect(Object.fromEntries(covered)).toEqual({ 7: [8], 20: undefined });
});

test.each([
  ["is linked to no Alert here that has its id", false],
  ["shares its File with an Alert here that has its id and lies in its window", true],
])("the capture of a forwarded Alert %s", async (_, isWithin) => {
  const [dir, port] = [scratch(), await freePort()];
  const rules = [{ id: "stuck", kind: "stuck_robot" }];
  const window = { ...WINDOW, after: 100, cooldown: 100, alerts: ["*"] };
  const sources = [{ id: "hop", kind: "forward", config: { listen: `127.0.0.1:${port}` } }];
  const box = boxed(dir, window, { rules, sources });
  const server = await started(box.config);
  const config = { address: `127.0.0.1:${port}` };
  // On a link the Alert would join the server's store, and get an id of that store.
  const destinations = [{ id: "up", kind: OLDER_FORWARD.kind, inputs: ["/dc/alerts"], config }];
  const plugins = [OLDER_FORWARD];
  const robot = await started({ shipper: { data_dir: scratch() }, rules, plugins, destinations });
  const alerts = [];
  server.records("/dc/alerts").subscribe((record) => alerts.push(record));
  const stickAt = async (engine, seconds) => {
    const count = alerts.length;
    await server.emit("/a", {}, { time: nanos(seconds) });
    await emitAll(engine, odometryRecords("/tb1/odom", during(seconds, seconds + 11)));
    await until(() => expect(alerts).toHaveLength(count + 1));
  };
  const reportAt = async (seconds, count) => {
    await server.emit("/a", {}, { time: nanos(seconds) });
    return box.reported(count);
  };
  const file = async () => (await visit(dir, (store) => store.alert(1))).file;
  if (isWithin) {
    await stickAt(robot, 0);
    await stickAt(server, 20);
  } else {
    await stickAt(server, 0);
    await reportAt(200, 1);
    await stickAt(robot, 300);
  }
  const last = await reportAt(500, isWithin ? 1 : 2);
  const named = alerts.slice(isWithin ? 0 : 1).map(({ id }) => ({ alert_id: 1, record_id: id }));
  expect(last).toMatchObject({ alert_id: 1, alert_records: named });
  expect(await file()).toBe(box.reports()[0].local_paths.mcap);
});

test.each([
  ["a steady input that falls silent in a window is `stalled`", 0.01, ["stalled"]],
  ["an input whose next Record is not yet due is only quiet", 1, []],
])("%s", async (_, interval, truncated) => {
  const box = boxed(scratch(), { ...WINDOW, before: "100ms" });
  const engine = await started(box.config, { clock: hurried(10) });
  await emitAt(
    engine,
    range(20).map((n) => n * interval),
  );
  await engine.capture();
  expect(await box.reported()).toMatchObject({ truncated });
});

test("the status of a File does not make a lone robot's id look like a sender", async () => {
  const box = boxed(scratch(), { ...WINDOW, topics: ["/**"], alerts: ["*"] });
  const engine = await started(box.config);
  await engine.emit("/dc/files", {}, { origin: "tb1", time: at(9) });
  await emitAt(engine, range(20));
  await alert(engine, "tb1", 10);
  expect(await box.reported()).toMatchObject({ topics: [{ topic: "/a", messages: 6 }] });
});
