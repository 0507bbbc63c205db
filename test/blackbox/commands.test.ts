import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exportLog } from "../../src/actors/blackbox/export.js";
import { systemDisk } from "../../src/storage/disk.js";
import { logFilesIn } from "../../src/storage/log/range.js";
import { parseJson } from "../../src/wire/json.js";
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
  expect(empty).toMatchObject({ code: 0, stderr: expect.stringContaining("no Records") });
  expect(await readMcap(out)).toHaveLength(0);
});

test("an export has what a capture keeps, and opens with the static transforms", async () => {
  const [dir, path] = [scratch(), join(scratch(), "out.mcap")];
  const [transform, messages] = [staticTransform(at(0), "laser"), drive(20)];
  const sources = [bag(await writeMcap(join(scratch(), "run.mcap"), [transform, ...messages]))];
  const engine = await started(boxed(dir, { topics: ["/**"] }, { sources }).config);
  await engine.finished();
  await engine.stop();
  const files = logFilesIn(systemDisk, dir);
  await exportLog(files, { path });
  expect(essence(await readMcap(path))).toEqual(essence([transform, ...messages]));
  const part = { start: at(5), end: at(6) };
  expect(await exportLog(files, { path, ...part })).toMatchObject({ latched: 1, damaged: [] });
  const opening = { ...transform, time: at(5), publishTime: at(0) };
  expect(essence(await readMcap(path))).toEqual(essence([opening, ...within(messages, part)]));

  writeFileSync(join(dir, "latched"), "rubbish, and more of it");
  const damaged = [join(dir, "latched")];
  expect(await exportLog(files, { path, ...part })).toMatchObject({ latched: 0, damaged });
});

test("capture reaches a Bridge through an external Shipper, and survives kill -9", async () => {
  const [dir, path] = [scratch(), join(scratch(), "run.mcap")];
  const messages = drive(60);
  await writeMcap(path, messages);
  const configOf = (pace) => {
    const file = join(dir, `${pace}.yaml`);
    const captures = [{ id: "box", config: { topics: ["/scan"], before: "1h", after: 50 } }];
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
  expect((await cli(asked)).stdout).toBe(`box: ignored, within the cooldown of ${answer.id}\n`);
  bridge.child.kill("SIGKILL");
  await bridge.ended;

  expect((await cli(["run", configOf("max")])).code).toBe(0);
  expect(filesIn(join(dir, "data"))).toEqual([`${answer.id}.mcap`]);
  const scans = within(messages, answer).filter(({ topic }) => topic === "/scan");
  expect(essence(await readMcap(answer.path))).toEqual(essence(scans));
});
