import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { systemDisk } from "../../src/storage/disk.js";
import { markDataFolder } from "../../src/storage/folder.js";
import { during, odometryMessages } from "../rules/support.js";
import { until } from "../support/basics.js";
import { cli, cliPath, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { textMessage, textMessages, writeMcap } from "../support/recordings.js";
import { smallDisk } from "../support/small-disk.js";

const holderOf = (dir) => Number(readFileSync(join(dir, "lock.pid"), "utf8"));
const readyLines = ({ output }) => output.stderr.split('"msg":"ready"').length - 1;

function configFile(dir, mode, rest = {}) {
  const file = join(scratch(), "c.yaml");
  const destinations = [{ id: "out", kind: "console", inputs: ["/**"] }];
  writeFileSync(file, JSON.stringify({ shipper: { data_dir: dir, mode }, destinations, ...rest }));
  return file;
}

test("run --respawn goes on trying a Bridge that has run, and now fails its start", async () => {
  const [dir, port] = [scratch(), await freePort()];
  const engine = startCli([
    "run",
    "--respawn",
    configFile(dir, "inline", { console: { listen: port } }),
  ]);
  await until(() => expect(readyLines(engine)).toBe(1));
  engine.child.kill("SIGSTOP");
  process.kill(holderOf(dir), "SIGKILL");
  const squatter = createServer();
  onTestFinished(() => void squatter.close());
  await until(() => once(squatter.listen(port, "127.0.0.1"), "listening"));
  engine.child.kill("SIGCONT");
  await until(() => expect(engine.output.stderr).toMatch(/the Bridge has ended \(exit status/));
  squatter.close();
  await until(() => expect(readyLines(engine)).toBe(2));
  engine.child.kill("SIGTERM");
  expect((await engine.ended).code).toBe(0);
});

test("a Bridge with a child Shipper refuses a folder that a standalone Shipper holds", async () => {
  const dir = scratch();
  const shipper = startCli(["shipper", configFile(dir, "external")]);
  await until(() => expect(readyLines(shipper)).toBe(1));
  expect(await cli(["run", configFile(dir, "child")])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`in use by another dc-engine (pid ${shipper.child.pid})`),
  });
});

test("a child Shipper serves no Bridge but its parent", async () => {
  const dir = scratch();
  const parent = startCli(["run", configFile(dir, "child")]);
  await until(() => expect(readyLines(parent)).toBe(1));
  const other = startCli(["run", configFile(dir, "external")]);
  const refusal = `in use by another dc-engine (pid ${holderOf(dir)})`;
  await until(() => expect(other.output.stderr).toContain(refusal));
});

/** Runs commands whose data folder is the disk. */
function commandsOn(disk) {
  const [nsenter, ...enter] = [...disk.enter, process.execPath, cliPath];
  return (...args) => promisify(execFile)(nsenter, [...enter, ...args, "--data-dir", disk.path]);
}

test("query reads the store on a disk without a free byte, and still cannot write", async () => {
  const [disk, recording] = [await smallDisk("128m"), join(scratch(), "run.mcap")];
  const onDisk = commandsOn(disk);
  await writeMcap(recording, textMessages(3));
  await onDisk("replay", recording);
  rmSync(join(disk.outside, "dc.sqlite-shm"), { force: true });
  disk.fill();
  for (const write of ["DELETE FROM records RETURNING id", "PRAGMA journal_mode = DELETE"]) {
    await expect(onDisk("query", write)).rejects.toThrow("query is read-only");
  }
  const { stdout } = await onDisk("query", "--json", "SELECT count(*) AS n FROM records");
  expect(stdout).toBe('{"n":3}\n');
});

test("every command that only reads answers on a disk without a free byte", async () => {
  const [disk, recording] = [await smallDisk("128m"), join(scratch(), "run.mcap")];
  const onDisk = commandsOn(disk);
  const odometry = await odometryMessages("/tb1/odom", during(0, 11));
  const cut = { ...textMessage("/cut", odometry[0].time, ""), payload: Buffer.from([0, 1, 0, 0]) };
  await writeMcap(recording, [cut, ...odometry]);
  await onDisk("replay", recording).catch(({ stdout }) => expect(stdout).toContain("1 Alert"));
  for (const name of ["dc", "dead-letters"]) {
    rmSync(join(disk.outside, `${name}.sqlite-shm`), { force: true });
  }
  disk.fill();
  const read = async (...args) => jsonLines((await onDisk(...args, "--json")).stdout);
  expect(await read("alerts")).toMatchObject([{ robot_id: "tb1", alert_type: "stuck_robot" }]);
  expect(await read("robots")).toMatchObject([{ robot_id: "tb1" }]);
  expect(await read("dead-letters", "list")).toMatchObject([{ topic: "/cut" }]);
  expect((await read("status"))[0].dead_letters).toEqual({ kept: 1, expired: 0 });
  expect((await onDisk("buffer", "inspect")).stdout).toBe("The log is empty.\n");
  const copy = join(scratch(), "copy.mcap");
  const empty = { code: 3, stdout: expect.stringContaining(copy) };
  await expect(onDisk("export", copy)).rejects.toMatchObject(empty);
});

test("dead letters whose file a full disk left empty are none", async () => {
  const dir = scratch();
  await markDataFolder(systemDisk, dir);
  writeFileSync(join(dir, "dead-letters.sqlite"), "");
  expect(await cli(["dead-letters", "list", "--data-dir", dir])).toMatchObject({
    code: 0,
    stdout: "There are no dead letters.\n",
  });
});
