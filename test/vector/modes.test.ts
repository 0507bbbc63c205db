import { existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { pino } from "pino";
import { expect, it, onTestFinished } from "vitest";
import { createEngine } from "../../src/index.js";
import { askControl } from "../../src/protocols/local/control.js";
import { padding, until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";

const binary = fileURLToPath(new URL("stand-in.mjs", import.meta.url));
const linesOf = (path) => (existsSync(path) ? jsonLines(readFileSync(path, "utf8")) : []);

async function setUp(vector = {}, rest = {}) {
  const dir = join(scratch(), "data");
  mkdirSync(dir);
  const port = await freePort();
  const retry = { min_backoff: "20ms", max_backoff: "100ms" };
  const shipper = { mode: "vector", data_dir: dir, address: port, heartbeat_timeout: "2s", retry };
  const store = { url: "http://dc:hunter2@127.0.0.1:1/" };
  const config = {
    shipper: { ...shipper, vector: { binary, ...vector } },
    destinations: [{ id: "web", kind: "http", inputs: ["/a/**"], config: store }],
    ...rest,
  };
  const events = () => linesOf(join(dir, "events.jsonl"));
  return {
    ...{ dir, port, config, events },
    pids: () => events().flatMap(({ args, pid }) => (args?.[0] === "--config" ? [pid] : [])),
    records: () => events().flatMap(({ record }) => record ?? []),
    ready: async () => {
      const request = { command: "bridge", request: { ask: "ready" } };
      return (await askControl(dir, request, AbortSignal.timeout(10_000))).result;
    },
  };
}

async function engineOf(config) {
  const logged = [];
  const logger = pino({ level: "warn" }, { write: (line) => logged.push(JSON.parse(line).msg) });
  const engine = await createEngine(config, { logger });
  onTestFinished(() => engine.stop());
  return Object.assign(engine, { logged });
}

/** A zombie has ended too; nothing may be there to reap it. */
function isRunning(pid) {
  return existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
}

it("validates, starts Vector, sends it the Records, and stops it after the drain", async () => {
  const { dir, config, events, pids } = await setUp();
  const engine = await engineOf(config);
  await engine.start();
  await engine.emit(
    "/a/b",
    { tag: "elsewhere", timestamp: "noon", n: 1 },
    { time: 5_000_000_001n },
  );
  await engine.emit("/unrouted", { n: 2 });
  await engine.stop();
  const file = join(dir, "vector.toml");
  expect(events()).toMatchObject([
    { args: ["validate", "--no-environment", file] },
    { args: ["--config", file] },
    { tag: "a.b", seconds: 5 },
    { stopped: true },
  ]);
  const { timestamp, ...own } = events()[2].record;
  expect([Number(timestamp), own]).toEqual([
    5_000_000_001,
    { _tag: "elsewhere", _timestamp: "noon", n: 1 },
  ]);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(isRunning(pids()[0])).toBe(false);
  expect((await engine.status()).destinations.vector).toMatchObject({ delivered: 1, pending: 0 });
  expect(engine.logged).toEqual([]);
});

it.each([
  ["crashes", "SIGKILL", /Vector has ended \(SIGKILL\)/],
  ["stops listening", "SIGUSR2", /Vector is hung/],
])("a Vector that %s is started again, and gets what waited", async (_, signal, news) => {
  const { config, pids, records, ready } = await setUp();
  const engine = await engineOf(config);
  await engine.start();
  process.kill(pids()[0], signal);
  await until(async () =>
    expect(await ready()).toEqual({ ready: false, cause: expect.stringContaining("Vector") }),
  );
  await engine.emit("/a/b", { n: 1 });
  await until(async () => expect([pids().length, await ready()]).toEqual([2, { ready: true }]));
  await until(() => expect(records()).toMatchObject([{ n: 1 }]));
  expect(engine.logged).toContainEqual(expect.stringMatching(news));
  expect(isRunning(pids()[0])).toBe(false);
});

it("Vector does not outlive a killed engine", async () => {
  const { dir, config, pids } = await setUp();
  const file = join(dir, "..", "robot.yaml");
  writeFileSync(file, JSON.stringify(config));
  const { child, output } = startCli(["run", file]);
  await until(() => expect(output.stderr).toContain('"ready"'));
  child.kill("SIGKILL");
  await until(() => expect(isRunning(pids()[0])).toBe(false));
});

it("the start fails at the gate's deadline if Vector never listens, and ends it", async () => {
  const { dir, config, pids } = await setUp({}, { ready: { timeout_s: 3 } });
  writeFileSync(join(dir, "deaf"), "");
  await expect((await engineOf(config)).start()).rejects.toThrow(
    /not ready after 3 s: Vector at .* accepts no connections/,
  );
  expect(pids().filter(isRunning)).toEqual([]);
});

it("a missing binary fails the start with the remedy, and frees the data folder", async () => {
  const { config } = await setUp({ binary: "no-such-vector" });
  const engine = await engineOf(config);
  const remedy = /shipper\.vector\.binary: cannot run no-such-vector: .*install Vector/;
  await expect(engine.start()).rejects.toThrow(remedy);
  await expect(engine.start()).rejects.toThrow(remedy);
});

it("Vector's own refusal is shown without the secrets, and it is not started", async () => {
  const { dir, config, pids } = await setUp();
  writeFileSync(join(dir, "refuse"), "");
  const error = await (await engineOf(config)).start().catch((thrown) => thrown);
  expect(error).toMatchObject({
    name: "ConfigError",
    message: expect.stringContaining("unknown field"),
  });
  expect(error.message).not.toContain("hunter2");
  expect(pids()).toEqual([]);
});

it("another program on the port does not pass for Vector", async () => {
  const { config, port } = await setUp();
  const stranger = createServer().listen(port, "127.0.0.1");
  onTestFinished(() => void stranger.close());
  await expect((await engineOf(config)).start()).rejects.toThrow(/which is in use/);
});

it.each(["vector", "external"])(
  "mode %s waits for a Forward server that someone else runs",
  async (mode) => {
    const { dir, port, config, events, ready } = await setUp({ managed: false });
    const robot = await engineOf({ ...config, shipper: { ...config.shipper, mode } });
    const starting = robot.start();
    await until(async () => expect((await ready()).cause).toContain("accepts no connections"));
    const out = join(scratch(), "out.jsonl");
    const server = await engineOf({
      shipper: { data_dir: scratch() },
      sources: [{ id: "in", kind: "forward", config: { listen: `127.0.0.1:${port}` } }],
      destinations: [{ id: "out", kind: "file", inputs: ["/**"], config: { path: out } }],
    });
    await server.start();
    await starting;
    await robot.emit("/a/b", { n: 1 });
    await until(() => expect(linesOf(out)).toMatchObject([{ topic: "/a/b", data: { n: 1 } }]));
    expect([existsSync(join(dir, "vector.toml")), events()]).toEqual([mode === "vector", []]);
  },
);

it("the engine delivers where Vector's sink would drop, and sends Vector only what it reads", async () => {
  const [snippet, blocked] = ["search.toml", "blocked"].map((name) => join(scratch(), name));
  writeFileSync(snippet, '[sinks.search]\ntype = "elasticsearch"\ninputs = ["dc.f.read"]');
  writeFileSync(blocked, "");
  const path = join(blocked, "out.jsonl");
  const { dir, config, events } = await setUp({ snippets: [snippet] });
  const log = { id: "log", kind: "file", inputs: ["/f/**"], config: { path } };
  const engine = await engineOf({ ...config, destinations: [...config.destinations, log] });
  await engine.start();
  for (const topic of ["/a/b", "/f/read", "/f/other"])
    await engine.emit(topic, { n: 1 }, { time: 5n });
  await until(async () =>
    expect((await engine.status()).destinations).toMatchObject({
      vector: { routed: 2, delivered: 2 },
      log: { delivered: 0, pending: 2, last_error: expect.stringContaining(blocked) },
    }),
  );
  expect(events().flatMap(({ tag }) => tag ?? [])).toEqual(["a.b", "f.read"]);
  rmSync(blocked);
  await until(() =>
    expect(linesOf(path)).toEqual(["f.read", "f.other"].map((tag) => ({ tag, date: 5, n: 1 }))),
  );
  expect(engine.logged).toContainEqual(expect.stringMatching(/"search" has no retry_strategy/));
  expect((await cli(["status", "--data-dir", dir])).stdout).toContain("vector: delivered means");
});

it("no Vector is started, or waited for, when nothing needs it", async () => {
  const destinations = [{ id: "local", kind: "sqlite", inputs: ["/**"] }];
  const { config, events } = await setUp({}, { destinations });
  const engine = await engineOf(config);
  await engine.start();
  await engine.emit("/a", { n: 1 });
  await engine.stop();
  expect((await engine.status()).destinations).toEqual({
    local: expect.objectContaining({ delivered: 1 }),
  });
  expect(events()).toEqual([]);
});

it("a backlog that Vector no longer has a sink for is parked, not called delivered", async () => {
  const { port, config, records } = await setUp({}, { shutdown_timeout: "50ms" });
  const mute = createServer((socket) => socket.on("error", () => {}).resume()).listen(
    port,
    "127.0.0.1",
  );
  const before = await engineOf({
    ...config,
    shipper: { ...config.shipper, vector: { managed: false } },
  });
  await before.start();
  await before.emit("/a/gone", { n: 1 });
  await before.emit("/a/kept", { n: 2 });
  await before.stop();
  await new Promise((resolve) => mute.close(resolve));
  const destinations = [{ ...config.destinations[0], inputs: ["/a/kept"] }];
  const after = await engineOf({ ...config, destinations });
  await after.start();
  await until(async () =>
    expect((await after.status()).destinations.vector).toMatchObject({ delivered: 1, dead: 1 }),
  );
  expect(records()).toMatchObject([{ n: 2 }]);
});

it("the kind vector needs the mode", async () => {
  const edge = { id: "edge", kind: "vector", inputs: ["/a"], config: { address: "127.0.0.1:1" } };
  const engine = await engineOf({ shipper: { data_dir: scratch() }, destinations: [edge] });
  await expect(engine.start()).rejects.toThrow(/destinations\[0\]: .*set shipper\.mode: vector/);
});

it("is not ready while its own log is full, though the server's port is open", async () => {
  const { port, config, ready } = await setUp({ managed: false }, { shutdown_timeout: "50ms" });
  const mute = createServer((socket) => socket.on("error", () => {}).resume());
  mute.listen(port, "127.0.0.1");
  onTestFinished(() => void mute.close());
  const engine = await engineOf({ ...config, shipper: { ...config.shipper, max_size: "4KiB" } });
  await engine.start();
  await engine.emit("/a/b", padding(5000));
  engine.emit("/a/b", 1).catch(() => {});
  await until(() => expect(engine.logged.join()).toContain("max_size"));
  expect(await ready()).toEqual({ ready: false, cause: expect.stringContaining("max_size") });
});

it("a vector validate that hangs is ended by the gate's deadline, and by a stop", async () => {
  const [hung, noted] = ["hung", "pid"].map((name) => join(scratch(), name));
  writeFileSync(hung, `#!/bin/sh\necho $$ > ${noted}\nexec sleep 600\n`, { mode: 0o755 });
  const { config } = await setUp({ binary: hung });
  const stopped = await engineOf(config);
  const refused = expect(stopped.start()).rejects.toThrow("stopped before it was ready");
  await until(() => expect(readFileSync(noted, "utf8")).toContain("\n"));
  await stopped.stop();
  await refused;
  await until(() => expect(isRunning(Number(readFileSync(noted, "utf8")))).toBe(false));
  const late = await engineOf({ ...config, ready: { timeout_s: 0.3 } });
  await expect(late.start()).rejects.toThrow("not ready after 0.3 s");
});

it("restarts Vector at a reload only if its configuration changes, and undoes one that it refuses", async () => {
  const { dir, config, pids, records } = await setUp();
  const engine = await engineOf(config);
  await engine.start();
  expect([await engine.reload(config), pids().length]).toEqual([[], 1]);
  const taking = (...inputs) => ({
    ...config,
    destinations: [{ ...config.destinations[0], inputs }],
  });
  await engine.reload(taking("/a/**", "/b"));
  await engine.emit("/b", { n: 1 });
  await until(() => expect(records()).toMatchObject([{ n: 1 }]));
  expect(pids().map(isRunning)).toEqual([false, true]);
  await expect(engine.reload(taking("/refused"))).rejects.toThrow("Vector refuses");
  await engine.emit("/b", { n: 2 });
  await until(() => expect(records()).toHaveLength(2));
  expect(readFileSync(join(dir, "vector.toml"), "utf8")).not.toContain("refused");
});
