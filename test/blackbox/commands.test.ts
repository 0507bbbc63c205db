import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exportLog } from "../../src/actors/black-box/export.js";
import { systemRuntime } from "../../src/actors/runtime.js";
import { parseJson } from "../../src/formats/json/json.js";
import { SILENT_LOG } from "../../src/support/logger.js";
import { range, until } from "../support/basics.js";
import { cli, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { writeMcap } from "../support/recordings.js";
import { configFor, memoryStore, segmentsIn, started } from "../support/rig.js";
import {
  at,
  bag,
  boxed,
  drive,
  emitAt,
  essence,
  filesIn,
  numbersIn,
  readMcap,
  staticTransform,
  within,
} from "./support.js";

/** An engine whose Destination is away, so that its log keeps everything, in two lanes. */
async function backlog(dir) {
  const away = Object.assign(memoryStore(), { down: true });
  const shipper = { lanes: [{ id: "other", topics: ["/b"] }] };
  const engine = await started(configFor(dir, [away], { shipper, shutdown_timeout: 0 }));
  for (const n of range(10)) {
    await emitAt(engine, [n], { origin: "tb1" });
    await emitAt(engine, [n + 0.25], { origin: "tb2" });
    await emitAt(engine, [n + 0.5], { topic: "/b", origin: "tb1" });
  }
  return engine;
}

test("export writes a range of a running engine's log, and of a stopped one's", async () => {
  const [dir, out] = [scratch(), join(scratch(), "out é.mcap")];
  const engine = await backlog(dir);
  const times = ["--start", "2017-07-14T02:40:03Z", "--end", String(at(4.25))];
  const running = await cli(["export", out, "--data-dir", dir, "--json", ...times]);
  expect(running).toMatchObject({ code: 0, stderr: "" });
  expect(parseJson(running.stdout)).toMatchObject({ path: out, messages: 5, first_time: at(3) });
  const file = await readMcap(out);
  expect(numbersIn(file)).toEqual([3, 3.25, 3.5, 4, 4.25]);
  expect(file.map(({ origin }) => origin)).toEqual(["tb1", "tb2", "tb1", "tb1", "tb2"]);
  await engine.stop();

  const again = ["export", out, "--data-dir", dir, "--topic", "a", "--origin", "tb1"];
  expect(await cli(again)).toMatchObject({ code: 2, stderr: expect.stringContaining("--force") });
  expect((await cli([...again, "--force"])).stdout).toContain("Wrote 10 messages");
  expect(numbersIn(await readMcap(out))).toEqual(range(10));
});

test("export passes over a damaged block, names its file, and exits with 3", async () => {
  const [dir, out] = [scratch(), join(scratch(), "out.mcap")];
  await (await backlog(dir)).stop();
  const [segment] = segmentsIn(dir, "other");
  const bytes = readFileSync(segment);
  bytes[Math.floor(bytes.length * 0.45)] ^= 0xff;
  writeFileSync(segment, bytes);
  const { code, stderr } = await cli(["export", out, "--data-dir", dir]);
  expect([code, stderr]).toEqual([3, expect.stringContaining(segment)]);
  expect(await readMcap(out)).toHaveLength(29);
});

test("export refuses what is no data folder, and says when the range is empty", async () => {
  const [dir, out] = [scratch(), join(scratch(), "out.mcap")];
  const refused = await cli(["export", out, "--data-dir", dir]);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("not a data folder") });
  expect(existsSync(out)).toBe(false);
  await (await started({ shipper: { data_dir: dir } })).stop();
  const empty = await cli(["export", out, "--data-dir", dir]);
  expect(empty).toMatchObject({ code: 3, stderr: expect.stringContaining("no Records") });
  expect(await readMcap(out)).toHaveLength(0);
});

test("export exits with 3 for what the log does not have, and names what it has", async () => {
  const [dir, out] = [scratch(), join(scratch(), "out.mcap")];
  await (await backlog(dir)).stop();
  const exported = (...options) => cli(["export", out, "--force", "--data-dir", dir, ...options]);
  const gone = await exported("--topic", "/a", "--end", String(at(-5)), "--json");
  const there = "2017-07-14T02:40:00.000Z to 2017-07-14T02:40:09.250Z of /a";
  expect(gone).toMatchObject({ code: 3, stderr: expect.stringContaining(there) });
  expect(parseJson(gone.stdout)).toMatchObject({
    messages: 0,
    truncated: ["no_messages"],
    available: [{ start: at(0), end: at(9.25), topics: ["/a"] }],
  });
  const typo = await exported("--topic", "/a", "--topic", "/bb");
  expect(typo).toMatchObject({ code: 3, stderr: expect.stringContaining("matches /bb") });
  const [start, , end] = there.split(" ");
  const named = await exported("--topic", "/a", "--start", start, "--end", end);
  expect(named).toMatchObject({ code: 0, stderr: "" });
});

test("an export says which part of its range is missing, and a rare topic lacks none", async () => {
  const [dir, path] = [scratch(), join(scratch(), "out.mcap")];
  const away = Object.assign(memoryStore(), { down: true });
  const shipper = { max_size: "1MiB" };
  const engine = await started(configFor(dir, [away], { shipper, shutdown_timeout: 0 }));
  for (const n of range(10)) {
    await emitAt(engine, [n], { pad: 40_000 });
    if (n === 2) await emitAt(engine, [2.5], { topic: "/estop" });
  }
  await engine.stop();
  const machine = await systemRuntime(SILENT_LOG);
  const exported = (start, end, more) =>
    exportLog(machine, dir, { path, start: at(start), end: at(end), ...more });
  const lack = async (...asked) => (await exported(...asked)).truncated;
  expect(await lack(0, 9)).toEqual([]);
  expect(await lack(1, 4, { topics: ["/estop"] })).toEqual([]);
  expect(await lack(-1, 4)).toEqual(["late_start"]);
  expect(await lack(4, 10)).toEqual(["early_end"]);
  expect(await exported(0, 9, { origins: ["nobody"] })).toMatchObject({ unmatched: ["nobody"] });

  rmSync(segmentsIn(dir, "default")[5]);
  expect(await lack(0, 4)).toEqual([]);
  expect(await exported(3, 8)).toMatchObject({
    truncated: ["evicted"],
    available: [
      { start: at(0), end: at(4) },
      { start: at(6), end: at(9) },
    ],
  });
  expect((await exportLog(machine, dir, { path })).truncated).toEqual([]);
});

test("capture of a time without data says so, and exits with 3", async () => {
  const dir = scratch();
  const box = boxed(dir, { topics: ["/a"], before: 3, after: 2 });
  await emitAt(await started(box.config), range(20));
  const capture = (seconds) =>
    cli(["capture", "--data-dir", dir, "--json", "--time", String(at(seconds))]);
  const truncated = ["late_start", "no_messages"];
  const early = await capture(-100);
  expect(early).toMatchObject({ code: 3, stderr: expect.stringContaining("no messages") });
  expect(parseJson(early.stdout)).toMatchObject({ truncated });
  expect(await box.reported(1)).toMatchObject({ messages: 0, truncated });
  expect(await capture(1)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("late_start"),
  });
  expect(await box.reported(2)).toMatchObject({ messages: 4, truncated: ["late_start"] });
  expect(await capture(10)).toMatchObject({ code: 0, stderr: "" });
  expect(await box.reported(3)).toMatchObject({ messages: 6, truncated: [] });
});

test("an export has what a capture keeps, and opens with the static transforms", async () => {
  const [dir, path] = [scratch(), join(scratch(), "out.mcap")];
  const [transform, messages] = [staticTransform(at(0), "laser"), drive(20)];
  const sources = [bag(await writeMcap(join(scratch(), "run.mcap"), [transform, ...messages]))];
  const engine = await started(boxed(dir, { topics: ["/**"] }, { sources }).config);
  await engine.finished();
  await engine.stop();
  const machine = await systemRuntime(SILENT_LOG);
  await exportLog(machine, dir, { path });
  expect(essence(await readMcap(path))).toEqual(essence([transform, ...messages]));
  const part = { start: at(5), end: at(6) };
  expect(await exportLog(machine, dir, { path, ...part })).toMatchObject({
    latched: 1,
    damaged: [],
  });
  const opening = { ...transform, time: at(5), publishTime: at(0) };
  expect(essence(await readMcap(path))).toEqual(essence([opening, ...within(messages, part)]));

  writeFileSync(join(dir, "latched"), "rubbish, and more of it");
  const damaged = [join(dir, "latched")];
  expect(await exportLog(machine, dir, { path, ...part })).toMatchObject({ latched: 0, damaged });
});

test("capture reaches a Bridge through an external Shipper, and survives kill -9", async () => {
  const [dir, path] = [scratch(), join(scratch(), "run.mcap")];
  const messages = drive(60);
  await writeMcap(path, messages);
  const configOf = (pace) => {
    const file = join(dir, `${pace}.yaml`);
    const captures = [
      { id: "box", config: { topics: ["/scan"], before: "1h", after: 50, cooldown: 30 } },
    ];
    const shipper = { data_dir: "data", mode: "external" };
    writeFileSync(file, JSON.stringify({ shipper, sources: [bag(path, { pace })], captures }));
    return file;
  };
  const slow = configOf("realtime");
  const alone = await cli(["capture", "-c", slow]);
  expect(alone).toMatchObject({ code: 1, stderr: expect.stringContaining("no engine answers") });
  startCli(["shipper", slow]);
  const bridge = startCli(["run", slow]);
  await until(async () => expect((await cli(["ready", "-c", slow])).code).toBe(0));
  expect((await cli(["capture", "bix", "-c", slow])).code).toBe(2);
  const asked = ["capture", "box", "-c", slow, "--time", String(at(1))];
  const answer = parseJson((await cli([...asked, "--json"])).stdout);
  expect(answer).toMatchObject({ capture: "box", time: at(1), end: at(51) });
  const ignored = `box: ignored, within the cooldown of ${answer.id}\n`;
  expect(await cli(asked)).toMatchObject({ code: 3, stdout: ignored });
  bridge.child.kill("SIGKILL");
  await bridge.ended;

  expect((await cli(["run", configOf("max")])).code).toBe(0);
  expect(filesIn(join(dir, "data"))).toEqual([`${answer.id}.mcap`]);
  const scans = within(messages, answer).filter(({ topic }) => topic === "/scan");
  expect(essence(await readMcap(answer.path))).toEqual(essence(scans));
});
