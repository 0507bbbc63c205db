/** All that happens to Files while no store can be reached. */
import { execFileSync, spawnSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ActorRegistry } from "../../src/actors/inspector/actor-registry.js";
import { contentKeyOf } from "../../src/actors/uploads/uploader/transfer.js";
import { defineSource } from "../../src/index.js";
import { systemDisk } from "../../src/storage/disk.js";
import { IntentQueue } from "../../src/storage/intents/queue.js";
import { systemClock } from "../../src/support/clock.js";
import { range, until } from "../support/basics.js";
import { cli } from "../support/cli.js";
import { ledger } from "../support/rig.js";
import { absentBucket, filesRig } from "./support.js";

const offline = async (keys = {}, rest = {}) =>
  filesRig({ store: { ...(await absentBucket()), ...keys } }, rest);

test("a Record is acknowledged only once its intent is durable, and a full disk holds it back", async () => {
  const rig = await offline();
  let isFull = true;
  const open = (path, mode) =>
    isFull && path.includes("uploads/queue")
      ? Promise.reject(new Error("ENOSPC"))
      : systemDisk.open(path, mode);
  const engine = await rig.startEngine({ disk: { ...systemDisk, open } });
  const emitting = rig.send(rig.write("a", "12345"), "a");
  await until(() => expect(engine.logged.join()).toMatch(/cannot queue Files for upload: ENOSPC/));
  expect((await ledger(engine)).emit?.accepted ?? 0).toBe(0);
  isFull = false;
  await emitting;
  expect(rig.namesIn("queue")).toHaveLength(1);
  expect((await ledger(engine)).emit).toMatchObject({ accepted: 1, filtered: 0 });
  await engine.stop();
  const { stdout } = await cli(["status", "--json", "--data-dir", rig.data]);
  const files = { queued: 1, queued_bytes: 5, oldest_age_s: expect.any(Number), active: [] };
  expect(JSON.parse(stdout).files).toMatchObject(files);
  expect((await cli(["status", "--data-dir", rig.data])).stdout).toMatch(/files +1 +5 +0/);
});

test("only the topics that a Files Destination lists make intents, and /dc/files never does", async () => {
  const rig = await offline({ inputs: ["/maps", "/dc/**"] });
  const engine = await rig.startEngine();
  const data = { local_paths: { file: rig.write("a") } };
  for (const topic of ["/other", "/dc/files"]) await engine.emit(topic, data);
  await engine.emit("/maps", { note: "no local_paths here" });
  expect(rig.namesIn("queue")).toEqual([]);
});

test("a Record that a Source repeats after a restart makes no second intent", async () => {
  const channel = { topic: "/maps", encoding: "json", idPrefix: "bag" };
  const payload = Buffer.from('{"local_paths":{"f":"/x"}}');
  const records = [0, 1].map((serial) => ({ channel, serial, time: 1n, payload }));
  const create = () => ({
    async *read() {
      yield { records };
    },
  });
  const plugins = [defineSource({ kind: "again", create })];
  const rig = await offline({}, { plugins, sources: [{ id: "again", kind: "again" }] });
  for (const _ of range(2)) {
    const engine = await rig.startEngine();
    await engine.finished();
    await engine.stop();
  }
  expect(rig.namesIn("queue")).toHaveLength(2);
});

test("what is no regular file under a root is refused, reported once, and left alone", async () => {
  const rig = await offline({ delete_when_sent: true });
  const { root, dir } = rig;
  const secret = join(dir, "secret");
  mkdirSync(`${root}-twin`);
  for (const path of [secret, `${root}-twin/a`]) writeFileSync(path, "keep");
  symlinkSync(secret, join(root, "link"));
  symlinkSync(dir, join(root, "up"));
  symlinkSync(join(root, "loop"), join(root, "loop"));
  mkdirSync(join(root, "folder"));
  execFileSync("mkfifo", [join(root, "fifo")]);
  const cases = [
    ...[secret, `${root}-twin/a`, `${root}/../secret`, `${root}/link`, `${root}/up/secret`]
      .concat(join(dir, "absent"))
      .map((path) => [path, "outside_roots"]),
    ...[root, `${root}/folder`, `${root}/fifo`].map((path) => [path, "not_a_file"]),
    ...[`${root}/loop`, `${root}/a\0b`, `${root}/${"x".repeat(300)}`, 7].map((path) => [
      path,
      "invalid_path",
    ]),
  ];
  await rig.start();
  await Promise.all(cases.map(([path]) => rig.send(path, "key")));
  const statuses = await rig.drained();
  expect(statuses.map(({ local_path, cause }) => [local_path, cause]).sort()).toEqual(
    cases.map(([path, cause]) => [String(path), cause]).sort(),
  );
  for (const status of statuses) {
    expect(status).toMatchObject({ outcome: "refused", uploaded: false, deleted: false });
  }
  expect([secret, `${root}/link`, `${root}/fifo`].map(existsSync)).toEqual([true, true, true]);
  expect(await rig.files()).toMatchObject({
    refused: cases.length,
    causes: { refused: { outside_roots: 6, not_a_file: 3, invalid_path: 4 } },
  });
  expect(rig.namesIn("failed")).toHaveLength(cases.length);
});

test("a root that holds the data folder does not open the log, nor a missing folder a link", async () => {
  const rig = await offline();
  rig.config.destinations[1].config.roots = [rig.root, rig.data];
  writeFileSync(join(rig.dir, "secret"), "keep");
  symlinkSync(rig.dir, join(rig.root, "up"));
  await rig.start();
  await rig.send(join(rig.data, "format"), "a");
  await rig.drained();
  await rig.send(`${rig.root}/absent/../up/secret`, "b");
  await rig.drained();
  expect(rig.outcomes()).toEqual(["refused", "missing"]);
});

test.each(["latched", "vector.toml", "fleet-store.json"])(
  "the data folder's %s is no File",
  async (name) => {
    const rig = await offline();
    rig.config.destinations[1].config.roots = [rig.data];
    await rig.start();
    await rig.send(join(rig.data, name), "a");
    expect(await rig.drained()).toMatchObject([{ cause: "outside_roots" }]);
  },
);

test("Files of one name under two roots get two keys, and what lies between the roots none", async () => {
  const rig = await offline();
  rig.config.destinations[1].config.roots = ["left", "right"].map((one) => join(rig.root, one));
  await rig.start();
  for (const folder of ["left", "right", "middle"]) await rig.send(join(rig.root, folder, "a"));
  const keys = (await rig.drained()).map(({ remote_path, cause }) => remote_path ?? cause);
  expect(keys.sort()).toEqual([
    "outside_roots",
    "s3://nowhere/r17/left/a",
    "s3://nowhere/r17/right/a",
  ]);
});

test("a start with mended roots queues the Files that they admit, and no other", async () => {
  const rig = await offline();
  const { config } = rig.config.destinations[1];
  config.roots = [join(rig.root, "old")];
  await rig.start();
  await rig.send(rig.write("new/a", "12345"), "a");
  await rig.send(rig.write("elsewhere/b"), "b");
  await rig.send(rig.write("old/c"), "../c");
  await rig.drained();
  await rig.uploader.stop();
  const restart = () => rig.engine.stop().then(() => rig.startEngine());
  await restart();
  expect(rig.namesIn("failed")).toHaveLength(3);
  config.roots.push(join(rig.root, "new"));
  await restart();
  expect(await rig.files()).toMatchObject({ queued: 1, queued_bytes: 5 });
  expect(rig.namesIn("failed")).toHaveLength(2);
});

test.each([
  ["../other", /has a part/],
  ["a/\n", /control character/],
  ["folder/", /no name/],
  ["k".repeat(1025), /over 1024 bytes/],
  [5, /a key is text/],
])("a bad key is refused (%#)", async (key, error) => {
  const rig = await (await offline({ key_prefix: "r17/" })).start();
  await rig.send(rig.write("a"), key);
  const refusal = { cause: "invalid_key", error: expect.stringMatching(error) };
  expect(await rig.drained()).toMatchObject([refusal]);
});

test("a File with a key for no Destination that lists the topic is reported, not dropped", async () => {
  const rig = await (await offline()).start();
  await rig.send(rig.write("a"), undefined, { remote_paths: { stroe: { file: "a" } } });
  expect(await rig.drained()).toMatchObject([{ outcome: "refused", cause: "no_key" }]);
});

test("a Record past the limits is refused in one status, however much it names", async () => {
  const rig = await offline();
  const engine = await rig.startEngine();
  const paths = range(20_000).map((n) => `/f${n}`);
  await engine.emit("/maps", { local_paths: { ["k".repeat(1_000_000)]: paths } });
  await engine.emit("/maps", { local_paths: paths, remote_paths: { store: paths.map(() => 0) } });
  const queue = new IntentQueue(systemDisk, rig.data);
  const [long, many] = await Promise.all((await queue.list()).map((name) => queue.read(name)));
  expect(long.files).toMatchObject([{ targets: [{ refusal: { cause: "invalid_path" } }] }]);
  expect([many.files.length, many.files.at(-1).targets[0].refusal]).toEqual([
    4097,
    { cause: "too_many", error: expect.stringContaining("15903 after it") },
  ]);
});

test("of two Files under one key the second is refused, and one that is named twice is one", async () => {
  const rig = await (await offline()).start();
  const [a, b] = ["a", "b"].map((name) => join(rig.root, name));
  await rig.engine.emit("/maps", {
    local_paths: [a, a, b],
    remote_paths: { store: ["k", "k", "/k"] },
  });
  expect(await rig.drained()).toMatchObject([
    { local_path: a, outcome: "missing" },
    { local_path: b, cause: "invalid_key" },
  ]);
});

test("a missing File is reported once, with DC's fields and the custom keys", async () => {
  const rig = await (await offline({ key_prefix: "fleet" })).start();
  const path = join(rig.root, "gone/a.jpg");
  const custom = { robot_name: "Turtle", id: "m-1", site: "Lyon", kind: "forged" };
  await rig.send(path, "/cam//a.jpg", {
    name: "camera",
    ...custom,
    custom_keys: Object.keys(custom),
  });
  expect(await rig.drained()).toEqual([
    {
      ...{ kind: "file_status", group_name: "camera", robot_name: "Turtle", robot_id: "m-1" },
      ...{ local_path: path, remote_path: "s3://nowhere/fleet/cam/a.jpg", storage_type: "store" },
      ...{ uploaded: false, on_filesystem: false, deleted: false, outcome: "missing" },
      ...{ site: "Lyon", updated_at: expect.closeTo(Date.now() / 1000, -3) },
      record_id: expect.stringMatching(/-0$/),
    },
  ]);
  await rig.engine.stop();
  expect(await rig.files()).toMatchObject({ missing: 1, queued: 0, oldest_age_s: null });
});

test("an intent stays until the engine has acknowledged its status, which a repeat does not double", async () => {
  const rig = await offline();
  await rig.startEngine();
  await rig.send(join(rig.root, "gone"), "a");
  await rig.engine.stop();
  const [name] = rig.namesIn("queue");
  const copy = join(rig.dir, name);
  execFileSync("cp", [join(rig.data, "uploads/queue", name), copy]);
  await rig.startUploader();
  await until(() => expect(rig.logged.join()).toMatch(/missing: the File/));
  expect(rig.namesIn("queue")).toEqual([name]);
  await rig.startEngine();
  await rig.drained();
  // As after a kill between the acknowledgement and the removal.
  execFileSync("mv", [copy, join(rig.data, "uploads/queue")]);
  await rig.drained();
  expect([rig.outcomes(), (await rig.files()).missing]).toEqual([["missing"], 1]);
});

test("an engine that is away is logged only after three seconds, and a stop does not wait for it", async () => {
  const rig = await offline();
  await rig.startEngine();
  await rig.send(join(rig.root, "gone"), "a");
  await rig.engine.stop();
  const [waits, outages] = [[], () => rig.logged.filter((line) => line.includes("cannot report"))];
  let nowMs = 0;
  const clock = {
    ...systemClock,
    monotonicMs: () => nowMs,
    setTimeout(callback, delayMs) {
      waits.push(delayMs);
      return systemClock.setTimeout(callback, delayMs);
    },
  };
  await rig.startUploader({ clock });
  await until(() => expect(waits).toEqual(expect.arrayContaining([50, 100, 200])));
  expect(outages()).toEqual([]);
  nowMs = 3000;
  await until(() => expect(outages()).toHaveLength(1));
  await rig.uploader.stop();
  expect([rig.namesIn("queue").length, rig.namesIn("claims")]).toEqual([1, []]);
});

test("a corrupt intent is set aside, and the others go on", async () => {
  const rig = await offline();
  await rig.startEngine();
  for (const n of range(3)) await rig.send(join(rig.root, `gone-${n}`), "a");
  const [first, second] = rig.namesIn("queue");
  writeFileSync(join(rig.data, "uploads/queue", first), '{"version":1,"rec');
  writeFileSync(join(rig.data, "uploads/queue", second), '{"version":2}');
  writeFileSync(join(rig.data, "uploads/queue/stray.json"), "");
  await rig.startUploader();
  expect(await rig.drained()).toMatchObject([{ local_path: join(rig.root, "gone-2") }]);
  expect(rig.namesIn("corrupt")).toEqual([first, second, "stray.json"]);
  expect((await rig.files()).corrupt).toBe(3);
  expect(rig.logged.join()).toMatch(/corrupt.*no intent of version 1: see version/);
});

test("a claim from before the clock went back does not hold its intent for ever", async () => {
  const rig = await offline();
  await rig.startEngine();
  await rig.send(join(rig.root, "gone"), "a");
  const claim = join(rig.data, "uploads/claims", rig.namesIn("queue")[0]);
  mkdirSync(claim, { recursive: true });
  utimesSync(claim, new Date(2090, 0), new Date(2090, 0));
  await rig.startUploader();
  expect(await rig.drained()).toMatchObject([{ outcome: "missing" }]);
});

test("retention by size sheds the oldest Files, reports each, and shows why the rest wait", async () => {
  const rig = await offline({}, { uploader: { retention: { max_size: 250 } } });
  await rig.startEngine();
  const outside = join(rig.dir, "large");
  writeFileSync(outside, Buffer.alloc(10_000));
  const paths = range(100).map((n) => rig.write(`f${n}`, Buffer.alloc(100)));
  await Promise.all([...paths, outside].map((path, n) => rig.send(path, `k${n}`)));
  await rig.startUploader();
  const shed = (await rig.drained(2)).filter(({ outcome }) => outcome === "shed");
  expect(shed.map(({ local_path }) => local_path).sort()).toEqual(paths.slice(0, 98).sort());
  expect(shed.find(({ local_path }) => local_path === paths[0])).toMatchObject({
    ...{ uploaded: false, on_filesystem: false, deleted: true },
    ...{ cause: "max_size", size: 100, remote_path: "s3://nowhere/k0" },
  });
  expect([readdirSync(rig.root).sort(), existsSync(outside)]).toEqual([["f98", "f99"], true]);
  const errors = { store: expect.stringContaining("ECONNREFUSED") };
  const files = { queued_bytes: 200, shed: 98, causes: { shed: { max_size: 98 } }, errors };
  await until(async () => expect(await rig.files()).toMatchObject(files));
  expect(rig.logged.join()).not.toMatch(/secret-1234/);
});

test("DC's intents are taken over with their age, and a corrupt one is set aside", async () => {
  const rig = await offline({}, { uploader: { retention: { max_age: "1d" } } });
  const dir = join(rig.data, "queue/upload");
  const leave = (n, name, ms) => {
    const payload = { local_paths: { f: rig.write(name) }, remote_paths: { store: { f: name } } };
    const timestamp = new Date(ms).toISOString().replace("Z", "000Z");
    const text = JSON.stringify({ version: 1, tag: "maps", timestamp, payload });
    writeFileSync(join(dir, `0${ms}000000-00000${n}.json`), text);
  };
  mkdirSync(dir, { recursive: true });
  leave(0, "old", Date.now() - 2 * 86_400_000);
  leave(1, "new", Date.now());
  writeFileSync(join(dir, "01700000000000000000-000002.json"), "{");
  await rig.start();
  await until(() => expect(rig.statuses()).toHaveLength(1));
  expect(await rig.drained(1)).toMatchObject([
    { outcome: "shed", cause: "max_age", group_name: "maps", local_path: join(rig.root, "old") },
  ]);
  expect([readdirSync(dir), readdirSync(rig.root)]).toEqual([[], ["new"]]);
  expect(await rig.files()).toMatchObject({ queued: 1, corrupt: 1 });
});

test("with the store down, only the head of a long queue is read", async () => {
  const rig = await offline({}, { uploader: { retry: {} } });
  await rig.startEngine();
  const path = rig.write("a");
  await Promise.all(range(400).map((n) => rig.send(path, `k${n}`)));
  const read = new Set();
  let looks = 0;
  const open = (file, mode) => {
    if (file.includes("uploads/queue/")) read.add(file);
    return systemDisk.open(file, mode);
  };
  const list = (dir) => {
    if (dir.endsWith("queue/upload") && read.size >= 256) looks++;
    return systemDisk.list(dir);
  };
  await rig.startUploader({ disk: { ...systemDisk, open, list } });
  // The Uploader's own timer says that time has passed since.
  await until(() => expect(looks).toBeGreaterThan(0));
  expect(read.size).toBeLessThan(300);
});

/** A disk that has `spareBytes` above `min_free` once the folder is empty. */
const diskAround = (dir, spareBytes) => ({
  ...systemDisk,
  freeBytes: () => 1000 + spareBytes - 100 * readdirSync(dir).length,
});

test("with a retention, the oldest Files yield to min_free", async () => {
  const rig = await offline({}, { uploader: { retention: { max_age: "7d" } } });
  rig.config.shipper.min_free = 1000;
  await rig.startEngine();
  const paths = range(20).map((n) => rig.write(`f${n}`, Buffer.alloc(100)));
  for (const path of paths) await rig.send(path);
  await rig.startUploader({ disk: diskAround(rig.root, 1800) });
  await rig.drained(16);
  expect(paths.filter(existsSync)).toEqual(paths.slice(4));
  expect(await rig.files()).toMatchObject({ shed: 4, causes: { shed: { min_free: 4 } } });
});

test("enrich.custom_keys reach the status of a File that no Measurement has named", async () => {
  const custom_keys = [
    { name: "site", value: "Lyon" },
    { name: "line", value: "1" },
    { name: "fleet", value: "ours", force_override: true },
    { name: "id", value: "m-1" },
    { name: "robot_name" },
  ];
  const rig = await (await offline({}, { enrich: { custom_keys } })).start();
  const data = { local_paths: { f: join(rig.root, "gone") }, line: "2", fleet: "theirs" };
  await rig.engine.emit("/maps", data, { origin: "r9" });
  expect(await rig.drained()).toMatchObject([
    { site: "Lyon", line: "2", fleet: "ours", robot_id: "m-1", robot_name: "r9" },
  ]);
});

test("status says when no Uploader is running", async () => {
  const rig = await offline();
  await rig.startEngine();
  const isRunning = async () => (await rig.files()).uploader_running;
  expect(await isRunning()).toBe(false);
  expect((await cli(["status", "--data-dir", rig.data])).stdout).toContain(
    "the Uploader is not running",
  );
  const [first, second] = [await rig.startUploader(), await rig.startUploader()];
  await until(() => expect(rig.namesIn("active")).toHaveLength(2));
  await second.stop();
  expect(await isRunning()).toBe(true);
  await first.stop();
  // What a killed Uploader leaves.
  const listen = 'net.createServer().listen("dead.sock", () => process.kill(process.pid, 9))';
  spawnSync(process.execPath, ["-e", listen], { cwd: join(rig.data, "uploads/active") });
  expect([rig.namesIn("active"), await isRunning()]).toEqual([["dead.sock"], false]);
});

test.each([
  ["a/map.pgm", "a/map.0123456789abcdef.pgm"],
  ["a.b/run_0.mcap.zstd", "a.b/run_0.0123456789abcdef.mcap.zstd"],
  ["12.30.jpg", "12.30.0123456789abcdef.jpg"],
  [".hidden", ".hidden.0123456789abcdef"],
  [`${"é".repeat(125)}.jpg`, `${"é".repeat(117)}.0123456789abcdef.jpg`],
])("the content key of %s keeps its folder and ending, within the limits", (key, expected) => {
  expect(contentKeyOf(key, "0123456789abcdef".repeat(4))).toBe(expected);
});

test("the breakers and the intents are the Uploader's children, and end with it", async () => {
  const rig = await offline();
  const registry = new ActorRegistry();
  const actors = new Map();
  registry.watch((actor, path) => actors.set(path.join("/"), actor));
  await rig.startEngine();
  await rig.startUploader({ registry });
  const root = actors.get("uploader");
  const children = () => Object.keys(root.getSnapshot().children);
  await rig.send(join(rig.root, "missing"), "missing");
  await rig.drained();
  await until(() => expect(children().filter((id) => id.startsWith("intent"))).toEqual([]));
  for (const n of range(8)) await rig.send(rig.write(`f${n}`), `f${n}`);
  const breaker = actors.get("uploader/breaker store");
  await until(() => expect(breaker.getSnapshot().value).not.toBe("closed"));
  expect(children().filter((id) => id.startsWith("intent"))).toHaveLength(8);
  const states = [];
  root.subscribe(({ value }) => states.push(value));
  await rig.uploader.stop();
  expect([...new Set(states)]).toEqual(["draining", "closing", "stopped"]);
  expect([...actors.values()].filter((one) => one.getSnapshot().status === "active")).toEqual([]);
  expect(rig.namesIn("claims")).toEqual([]);
  expect(rig.namesIn("queue")).toHaveLength(8);
});
