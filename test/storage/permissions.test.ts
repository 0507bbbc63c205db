import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { createEngine } from "../../src/index.js";
import { until } from "../support/basics.js";
import { cli, cliPath, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";

const isRoot = process.getuid() === 0;
/** Only root can take another user's part, or give a folder to a group that it is not in. */
const GROUP = isRoot ? 61234 : process.getgid();
const MEMBER = { uid: 61235, gid: GROUP };
const STRANGER = { uid: 61236, gid: 61236 };

const COUNT = "SELECT count(*) AS n FROM records WHERE topic = '/a'";

const modeOf = (path) => statSync(path).mode & 0o7777;

function entriesOf(dir) {
  return ["", ...readdirSync(dir, { recursive: true })].map((name) => ({
    name,
    stats: statSync(join(dir, name)),
  }));
}

const namesWith = (dir, bits) =>
  entriesOf(dir).flatMap(({ name, stats }) => (stats.mode & bits ? name : []));

let program = [process.execPath, cliPath];

// The checkout, or Node itself, may be in a home folder that is closed to other users.
beforeAll(() => {
  const tried = spawnSync(process.execPath, [cliPath, "--version"], isRoot ? STRANGER : {});
  if (tried.status === 0) return;
  const copy = mkdtempSync(join(tmpdir(), "dc-engine-"));
  const parts = ["dist", "node_modules", "package.json"].map((name) =>
    join(cliPath, "../../..", name),
  );
  execFileSync("cp", ["-RL", process.execPath, ...parts, copy]);
  execFileSync("chmod", ["-R", "a+rX", copy]);
  program = [join(copy, basename(process.execPath)), join(copy, "dist/cli/main.js")];
  return () => rmSync(copy, { recursive: true });
});

function place(umask = 0o022) {
  const before = process.umask(umask);
  onTestFinished(() => void process.umask(before));
  const home = scratch();
  chmodSync(home, 0o755);
  const dir = join(home, "data");
  const as = (user, ...args) => {
    const command = [program[1], ...args, "--data-dir", dir, "--json"];
    const options = { ...(isRoot && user), cwd: home };
    if (program[1] === cliPath) return cli(command.slice(1), options);
    const child = spawn(program[0], command, options);
    return Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]).then(
      ([stdout, stderr, [code]]) => ({ stdout, stderr, code }),
    );
  };
  return { home, dir, as };
}

async function record(dir, shipper = {}, warnings = []) {
  const quiet = () => undefined;
  const logger = {
    debug: quiet,
    info: quiet,
    error: quiet,
    warn: (_, message) => warnings.push(message),
    child: () => logger,
  };
  const engine = await createEngine(
    {
      shipper: { data_dir: dir, ...shipper },
      destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }],
      captures: [{ id: "box", config: { topics: ["/a"], before: "5s", after: "0s" } }],
      fleet: {},
    },
    { logger },
  );
  onTestFinished(() => engine.stop());
  await engine.start();
  await engine.emit("/a", { n: 1 });
  const [{ path }] = await engine.capture("box");
  await until(async () => {
    expect(existsSync(path)).toBe(true);
    expect((await engine.status()).destinations.local.pending).toBe(0);
  });
  return engine;
}

test("a new data folder, and all in it, is closed to others, and the umask is left alone", async () => {
  const { dir, as } = place(0o002);
  const engine = await record(dir);
  expect(readdirSync(dir)).toEqual(expect.arrayContaining(["dc.sqlite-wal", "captures", "log"]));
  expect(namesWith(dir, 0o077)).toEqual([]);
  expect(process.umask()).toBe(0o002);
  await engine.stop();
  expect(namesWith(dir, 0o077)).toEqual([]);
  if (isRoot) expect((await as(STRANGER, "query", COUNT)).stderr).toContain("permission denied");
});

test("an Uploader that starts first makes the folder private, but not those above it", async () => {
  const { home } = place();
  const config = {
    bucket: "maps",
    endpoint: `http://127.0.0.1:${await freePort()}`,
    access_key_id: "id",
    secret_access_key: "key",
  };
  const destinations = [{ id: "maps", kind: "s3", receives: "files", inputs: ["/**"], config }];
  const file = join(home, "robot.yaml");
  writeFileSync(file, JSON.stringify({ shipper: { data_dir: "above/data" }, destinations }));
  const { output } = startCli(["uploader", file]);
  await until(() => expect(output.stderr).toContain("ready"));
  expect(namesWith(join(home, "above"), 0o077)).toEqual([""]);
});

test("a folder that exists keeps its mode, and others can read what is made in it", async () => {
  const { dir, as } = place();
  mkdirSync(dir);
  const warnings = [];
  await record(dir, { group: GROUP }, warnings);
  expect(modeOf(dir)).toBe(0o755);
  expect(warnings.filter((text) => text.includes("group"))).toEqual([
    expect.stringMatching(/shipper.group: .* keeps its mode/),
  ]);
  expect(await as(STRANGER, "query", COUNT)).toMatchObject({ stdout: '{"n":1}\n' });
});

test.each([
  ["from the start", 0],
  ["later", 1],
])("shipper.group, given %s, lets its members read and no more", async (_, earlier) => {
  const { home, dir, as } = place(0o077);
  const out = join(home, "out");
  mkdirSync(out);
  chmodSync(out, 0o777);
  if (earlier) {
    await (await record(dir)).stop();
    writeFileSync(join(dir, "vector.toml"), "");
  }
  const engine = await record(dir, { group: GROUP });
  for (const running of [true, false]) {
    if (!running) await engine.stop();
    expect(await as(MEMBER, "query", COUNT)).toMatchObject({ stdout: `{"n":${earlier + 1}}\n` });
    expect(JSON.parse((await as(MEMBER, "status")).stdout)).toMatchObject({ running });
    const commands = ["alerts", "robots", "buffer verify", "dead-letters list"];
    if (running) commands.push("ready", `export ${out}/a.mcap`);
    for (const command of commands) {
      expect(await as(MEMBER, ...command.split(" ")), command).toMatchObject({ code: 0 });
    }
    expect(modeOf(dir)).toBe(0o2750);
    expect(namesWith(dir, 0o027)).toEqual(running ? ["status.sock"] : []);
    const hidden = entriesOf(dir).filter(
      ({ stats }) => stats.gid !== GROUP || !(stats.mode & 0o040),
    );
    expect(hidden.map(({ name }) => name).filter((name) => !name.endsWith(".sock"))).toEqual(
      earlier ? ["vector.toml"] : [],
    );
    if (!isRoot) continue;
    expect(await as(MEMBER, "buffer", "forget", "local")).toMatchObject({ code: 1 });
    expect(await as(STRANGER, "status")).toMatchObject({ code: 1 });
  }
});

test("a group that does not exist fails the start, and leaves the folder closed", async () => {
  const { dir } = place();
  await expect(record(dir, { group: "no-such-group" })).rejects.toThrow(
    /shipper.group: cannot share .*: there is no such group/,
  );
  expect(modeOf(dir)).toBe(0o700);
});
