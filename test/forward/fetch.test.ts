import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { defineRule } from "../../src/index.js";
import { systemDisk } from "../../src/storage/disk.js";
import { at, readMcap, valueIn } from "../blackbox/support.js";
import { range, until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { startHub, startRobot } from "./link-rig.js";

const ALL = { allow_fetch: ["/**"] };
const WINDOW = { start: at(2), end: at(7) };

/** A robot with ten seconds of `/a` and `/b` in its history, which sends neither. */
async function start(options = ALL, { server, bytes = 0, ...rest } = {}) {
  const hub = await startHub({ tokens: true }, server);
  const keys = { history: {}, uplink: { inputs: ["/odom"] }, ...rest };
  const robot = await startRobot(hub, { token: await hub.enroll("r1"), ...options }, keys);
  const emit = (topic, n) =>
    robot.engine.emit(topic, { n, place: "secret", noise: randomBytes(bytes) }, { time: at(n) });
  await Promise.all(range(10).flatMap((n) => [emit("/a", n), emit("/b", n)]));
  return { hub, robot };
}

const linesOf = async (path) =>
  (await readMcap(path)).map((one) => `${one.topic} ${valueIn(one).n}`);
const causesOf = ({ contents }) => contents.missing.map(({ cause }) => cause);
const latest = async ({ engine }) => (await engine.fetches())[0];
const heldBy = ({ dir }) => readdirSync(join(dir, "uplinks/uplink/fetches"));

test("the command waits for an offline robot, and the file goes on through a restart of each end", async () => {
  const { hub, robot } = await start(ALL, { bytes: 30_000, badness: { isDown: true } });
  const out = join(scratch(), "out.mcap");
  const times = ["--start", String(WINDOW.start), "--end", String(WINDOW.end)];
  const command = startCli(["fetch", "r1", out, ...times, "--data-dir", hub.dir]);
  await until(async () => expect(await latest(hub)).toMatchObject({ state: "waiting" }));
  for (const [end, bytes] of [
    [hub, 50_000],
    [robot, 180_000],
  ]) {
    Object.assign(robot.link, { isDown: false, resetAfterBytes: 130_000 });
    robot.link.onUp = () => Object.assign(robot.link, { isDown: true });
    await until(async () => expect((await latest(hub)).received_bytes).toBeGreaterThan(bytes));
    await end.restart();
  }
  await until(async () => expect((await latest(hub)).state).toBe("waiting"));
  const listed = await cli(["fetches", "--data-dir", hub.dir]);
  expect(listed.stdout).toMatch(/1 +r1 .* waiting +0\.\d of 0\.4 MB/);
  Object.assign(robot.link, { isDown: false, onUp: undefined, resetAfterBytes: undefined });
  expect(await command.ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/Wrote 12 messages/),
  });
  const own = join(scratch(), "own.mcap");
  await cli(["export", own, ...times, "--data-dir", robot.dir]);
  expect(readFileSync(out).equals(readFileSync(own))).toBe(true);
  expect(robot.link.up).toBeLessThan(1.4 * statSync(out).size);
  await until(() => expect(heldBy(robot)).toEqual([]));
  await until(() => expect(hub.on("/dc/fetches").map(({ data }) => data.state)).toEqual(["done"]));
  expect(hub.health("r1").history).toEqual({
    start: "2017-07-14T02:40:00.000000Z",
    end: "2017-07-14T02:40:09.000000Z",
  });
});

test("a part that has gone wrong on the server's disk is fetched again", async () => {
  const { hub, robot } = await start(ALL, { bytes: 10_000 });
  robot.link.bytesPerSecond = 50_000;
  await hub.engine.fetch("r1", { ...WINDOW, wait: false });
  await until(async () => expect((await latest(hub)).received_bytes).toBeGreaterThan(0));
  const [part] = readdirSync(join(hub.dir, "fetches"));
  writeFileSync(join(hub.dir, "fetches", part), "wrong", { flag: "r+" });
  robot.link.bytesPerSecond = undefined;
  await until(async () => expect((await latest(hub)).state).toBe("done"));
  expect(await linesOf((await latest(hub)).path)).toHaveLength(12);
});

test("the robot gives nothing by default, and no more than its limit", async () => {
  for (const [options, cause] of [
    [{}, /no allow_fetch/],
    [{ ...ALL, max_fetch_size: "20KiB" }, /max_fetch_size/],
  ]) {
    const { hub } = await start(options, { bytes: 10_000 });
    const fetch = await hub.engine.fetch("r1", WINDOW);
    expect(fetch).toMatchObject({
      state: "failed",
      path: null,
      error: expect.stringMatching(cause),
    });
  }
});

test("a fetch waits while the robot's disk is full, and fails if it alone would fill the disk", async () => {
  const minFree = 2 ** 20;
  let fetchesFree = minFree - 1;
  const freeBytes = (dir) => (dir.endsWith("fetches") ? fetchesFree : systemDisk.freeBytes(dir));
  const { hub } = await start(ALL, {
    ...{ bytes: 10_000, shipper: { commit_interval: "20ms", min_free: minFree } },
    runtime: { disk: { ...systemDisk, freeBytes } },
  });
  await hub.engine.fetch("r1", { ...WINDOW, wait: false });
  await until(async () => expect((await latest(hub)).error).toMatch(/down to min_free/));
  fetchesFree = 2 * minFree;
  await until(async () => expect(await latest(hub)).toMatchObject({ state: "done", error: null }));
  fetchesFree = minFree + 50_000;
  expect(await hub.engine.fetch("r1", WINDOW)).toMatchObject({
    state: "failed",
    error: expect.stringMatching(/space for only 5\d{4} bytes.*ask for less/),
  });
});

test("the robot gives only the topics that it allows, without the fields that it drops", async () => {
  const uplink = { inputs: [{ topic: "/a", max_rate_hz: 0.1, drop: ["place"] }] };
  const { hub } = await start({ allow_fetch: ["/a", "/c"] }, { uplink });
  const [all, named, forbidden] = await Promise.all(
    [undefined, ["/a", "/b", "/c"], ["/b"]].map((topics) =>
      hub.engine.fetch("r1", { ...WINDOW, topics }),
    ),
  );
  const messages = await readMcap(all.path);
  expect(messages.map(valueIn)).toEqual(range(6, 2).map((n) => ({ n, noise: "" })));
  expect(JSON.stringify(all)).not.toContain('"/b"');
  expect([causesOf(all), causesOf(named)]).toEqual([[], ["not_allowed", "unmatched"]]);
  expect(forbidden.error).toMatch(/lists none of those topics/);
});

test("a file that was written before the robot allowed less is not sent on", async () => {
  const { hub, robot } = await start(ALL, { bytes: 10_000 });
  robot.link.bytesPerSecond = 20_000;
  await hub.engine.fetch("r1", { ...WINDOW, wait: false });
  await until(async () => expect((await latest(hub)).received_bytes).toBeGreaterThan(0));
  robot.config.destinations[0].config.allow_fetch = ["/b"];
  await robot.restart();
  robot.link.bytesPerSecond = undefined;
  await until(async () => expect((await latest(hub)).state).toBe("done"));
  expect(await linesOf((await latest(hub)).path)).toEqual(range(6, 2).map((n) => `/b ${n}`));
});

test("the command says what was not there, and refuses what cannot work", async () => {
  const { hub } = await start();
  const dir = scratch();
  const run = (robot, file, start, end, ...more) =>
    cli([
      "fetch",
      robot,
      join(dir, file),
      "--start",
      `${at(start)}`,
      "--end",
      `${at(end)}`,
      ...more,
      "--data-dir",
      hub.dir,
    ]);
  const [partly, typo, backwards, both, neither] = await Promise.all([
    run("r1", "a.mcap", -100, 1, "--topic", "/a", "--json"),
    run("r2", "b.mcap", 0, 1),
    run("r1", "c.mcap", 1, 0),
    run("r1", "d.mcap", 0, 1, "--last", "1m"),
    cli(["fetch", "r1", join(dir, "e.mcap"), "--start", "0", "--data-dir", hub.dir]),
  ]);
  expect([partly, typo, backwards, both, neither].map(({ code }) => code)).toEqual([3, 1, 2, 2, 2]);
  expect(partly.stderr).toMatch(
    /begins before the robot's history.*the robot has 2017-07-14T02:40:00/s,
  );
  expect(causesOf(jsonLines(partly.stdout)[0])).toEqual(["late_start"]);
  expect(await linesOf(join(dir, "a.mcap"))).toEqual(["/a 0", "/a 1"]);
  expect(typo.stderr).toMatch(/r2 is not enrolled/);
});

test("what the robot has is one span, though its topics lie in two lanes", async () => {
  const { hub, robot } = await start();
  await robot.engine.emit("/odom", { n: 0 }, { time: at(3) });
  const { contents } = await hub.engine.fetch("r1", { start: at(-100), end: at(1) });
  expect(contents.available).toHaveLength(1);
});

test("a window is pinned while it waits its turn, and a cancelled fetch leaves nothing", async () => {
  const history = { max_size: "1MiB" };
  const { hub, robot } = await start(ALL, { bytes: 10_000, history });
  // The first must still be on its way when it is cancelled, however busy the machine is.
  robot.link.bytesPerSecond = 1000;
  const first = await hub.engine.fetch("r1", { start: at(8), end: at(9), wait: false });
  const second = hub.engine.fetch("r1", WINDOW);
  await until(() => expect(heldBy(robot).filter((name) => name.endsWith(".json"))).toHaveLength(2));
  await until(async () => {
    for (const topic of ["/a", "/b"])
      await robot.engine.emit(topic, randomBytes(100_000), { time: at(100) });
    expect((await robot.engine.status()).history.removed.max_size).toBeGreaterThan(30);
  });
  expect((await cli(["fetches", "cancel", `${first.id}`, "--data-dir", hub.dir])).code).toBe(0);
  robot.link.bytesPerSecond = undefined;
  const { path, contents } = await second;
  expect([(await linesOf(path)).length, contents.missing]).toEqual([12, []]);
  await until(() => expect(heldBy(robot)).toEqual([]));
  expect(readdirSync(join(hub.dir, "fetches"))).toHaveLength(1);
  await expect(hub.engine.cancelFetch(first.id)).rejects.toThrow(/it is cancelled/);
});

test("a robot has at most 16 unfinished fetches, and learns of one that was cancelled while it was offline", async () => {
  const { hub, robot } = await start(ALL, { bytes: 10_000 });
  robot.link.bytesPerSecond = 10_000;
  const ask = () => hub.engine.fetch("r1", { ...WINDOW, wait: false });
  await ask();
  await until(() => expect(heldBy(robot)).toHaveLength(2));
  Object.assign(robot.link, { isDown: true, bytesPerSecond: undefined }).reset();
  await hub.restart();
  for (const _ of range(15)) await ask();
  await expect(ask()).rejects.toThrow(/too many unfinished fetches/);
  for (const id of range(16, 1)) await hub.engine.cancelFetch(id);
  robot.link.isDown = false;
  await until(() => expect(heldBy(robot)).toEqual([]));
});

test("the console's API asks, lists and downloads, and the retention keeps the newest file", async () => {
  const server = { console: { listen: "127.0.0.1:0" }, fetches: { retention: { max_size: 1 } } };
  const { hub } = await start(ALL, { server });
  const call = (path, body) =>
    fetch(
      new URL(`/api/fetches${path}`, hub.engine.consoleUrl),
      body && { method: "POST", body: JSON.stringify(body) },
    );
  const older = await hub.engine.fetch("r1", WINDOW);
  const body = { robot_id: "r1", start: "2017-07-14T02:40:03Z", end: `${at(3)}`, topics: ["/b"] };
  const { id } = await (await call("", body)).json();
  await until(async () => expect((await (await call(`/${id}`)).json()).state).toBe("done"));
  expect(await linesOf(Buffer.from(await (await call(`/${id}/file`)).arrayBuffer()))).toEqual([
    "/b 3",
  ]);
  await until(() => expect(existsSync(older.path)).toBe(false));
  expect((await (await call("")).json()).fetches).toMatchObject([
    { id },
    { id: older.id, path: null },
  ]);
  const refusals = [
    call("", { ...body, output: "/x" }),
    call("", { ...body, end: "soon" }),
    call("/9"),
    call(`/${id}/cancel`, {}),
  ];
  expect((await Promise.all(refusals)).map(({ status }) => status)).toEqual([400, 400, 404, 409]);
});

test("an Alert on the server fetches the window around it, once that has passed", async () => {
  const always = defineRule({
    kind: "always",
    create: () => ({ read: (_, alert) => alert.open() }),
  });
  const on_alert = [{ alerts: ["always"], before: "1m", after: "1s", topics: ["/a"] }];
  const server = {
    plugins: [always],
    rules: [{ id: "always", kind: "always" }],
    fetches: { on_alert },
  };
  const { hub, robot } = await start(ALL, { server });
  const time = BigInt(Date.now()) * 1_000_000n;
  await robot.engine.emit("/a", { n: 20 }, { time: time - 1n });
  await robot.at(0, { time });
  await until(async () => expect(await latest(hub)).toMatchObject({ alert_id: 1 }));
  await robot.engine.emit("/a", { n: 21 }, { time: time + 1n });
  await until(async () => expect((await hub.fleet.alert(1)).file).not.toBeNull());
  expect(await linesOf((await hub.fleet.alert(1)).file)).toEqual(["/a 20", "/a 21"]);
  expect(await hub.engine.fetches()).toHaveLength(1);
});
