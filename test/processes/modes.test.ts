import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { SupervisedProcess } from "../../src/actors/processes/supervised.js";
import { systemRuntime } from "../../src/actors/runtime.js";
import { defineSource } from "../../src/index.js";
import { systemClock } from "../../src/support/clock.js";
import { SILENT_LOG } from "../../src/support/logger.js";
import { padding, range, until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { textMessages, writeMcap } from "../support/recordings.js";
import { configFor, ledger, makeEngine, memoryStore, started } from "../support/rig.js";

const holderOf = (dir) => Number(readFileSync(join(dir, "lock.pid"), "utf8"));
const linesOf = (path) => jsonLines(readFileSync(path, "utf8"));

/** A process that nobody has reaped yet is dead too. */
function isAlive(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

/** A configuration, as an object and as a file, that writes every topic to `out`. */
function pipeline(shipper, rest) {
  const root = scratch();
  const [dir, out, file] = ["data", "out.jsonl", "c.yaml"].map((name) => join(root, name));
  const destinations = [{ id: "out", kind: "file", inputs: ["/**"], config: { path: out } }];
  const config = { shipper: { data_dir: dir, ...shipper }, destinations, ...rest };
  writeFileSync(file, JSON.stringify(config));
  return { dir, out, file, config };
}

/** Emits numbers, several at a time, until it is told to end. Resolves to how many. */
function keepEmitting(engine) {
  let [count, going] = [0, true];
  const emitting = (async () => {
    for (; going; count += 20)
      await Promise.all(range(20, count).map((n) => engine.emit("/a", { n })));
    return count;
  })();
  const advances = () => {
    const from = count;
    return until(() => expect(count).toBeGreaterThan(from + 100));
  };
  const end = () => {
    going = false;
    return emitting;
  };
  return { advances, end };
}

test("a child Shipper that is killed or hung is replaced, and every Record is stored once", async () => {
  const port = await freePort();
  const { dir, out, config } = pipeline(
    { mode: "child", heartbeat_timeout: "3s" },
    { console: { listen: port } },
  );
  const readiness = async () => (await fetch(`http://127.0.0.1:${port}/ready`)).status;
  const engine = await started(config);
  const { advances, end } = keepEmitting(engine);
  for (const signal of ["SIGKILL", "SIGSTOP", "SIGKILL"]) {
    await advances();
    await until(async () => expect(await readiness()).toBe(200));
    const pid = holderOf(dir);
    expect(pid).not.toBe(process.pid);
    process.kill(pid, signal);
    await until(async () => expect(await readiness()).toBe(503));
    await until(() => expect(holderOf(dir)).not.toBe(pid));
  }
  const count = await end();
  await engine.stop();
  expect(isAlive(holderOf(dir))).toBe(false);
  expect(linesOf(out).map(({ data }) => data.n)).toEqual(range(count));
  expect(await ledger(engine)).toMatchObject({
    emit: { received: count },
    out: { routed: count, delivered: count },
  });
  expect(engine.logged.join("\n")).toMatch(/has ended \(SIGKILL\).*is hung.*crash loop/s);
});

test("a child does not outlive a killed Bridge, even when it is frozen", async () => {
  const { dir, file } = pipeline({ mode: "child" });
  const { child } = startCli(["run", file]);
  expect((await cli(["ready", file])).code).toBe(0);
  const pid = holderOf(dir);
  process.kill(pid, "SIGSTOP");
  child.kill("SIGKILL");
  await until(() => expect(isAlive(pid)).toBe(false));
});

test("a child that cannot start fails the start with its own cause", async () => {
  const { dir, config } = pipeline({ mode: "child" });
  await started(configFor(dir, [memoryStore()]));
  await expect((await makeEngine(config)).start()).rejects.toThrow(/in use by another dc-engine/);
  const inline = await makeEngine(
    configFor(scratch(), [memoryStore()], { shipper: { mode: "child" } }),
  );
  await expect(inline.start()).rejects.toThrow(/only from a module/);
});

test("an external Shipper is waited for, can be restarted, and outlives its Bridge", async () => {
  const { out, file, config } = pipeline({ mode: "external" });
  const engine = await makeEngine(config);
  const starting = engine.start();
  let shipper = startCli(["shipper", file]);
  await starting;
  const { advances, end } = keepEmitting(engine);
  for (const signal of ["SIGTERM", "SIGKILL"]) {
    await advances();
    shipper.child.kill(signal);
    await shipper.ended;
    shipper = startCli(["shipper", file]);
  }
  const count = await end();
  await engine.finished();
  const second = await makeEngine({ ...config, ready: { timeout_s: 0.5 } });
  await expect(second.start()).rejects.toThrow(/another Bridge is attached/);
  await engine.stop();
  expect(linesOf(out).map(({ data }) => data.n)).toEqual(range(count));
  expect((await cli(["ready", file])).code).toBe(0);
  const other = await makeEngine({
    ...config,
    destinations: [{ ...config.destinations[0], id: "else" }],
  });
  await expect(other.start()).rejects.toThrow(/has no Destination or lane "else"/);
});

test("what an absent Shipper never acknowledged is refused and told at the stop", async () => {
  const { file, config } = pipeline({ mode: "external" }, { shutdown_timeout: "50ms" });
  const shipper = startCli(["shipper", file]);
  const engine = await started(config);
  shipper.child.kill("SIGKILL");
  await shipper.ended;
  const refused = expect(engine.emit("/a", 1)).rejects.toThrow(/stopped/);
  await engine.stop();
  await refused;
  expect(engine.logged).toContain(
    "the engine stops with 1 Records that the Shipper has not acknowledged",
  );
});

test("past the gate's deadline everything shuts down with the cause, and no Source has started", async () => {
  const sources = [{ id: "bag", kind: "mcap", config: { paths: ["never-opened.mcap"] } }];
  const { dir, file } = pipeline({ mode: "external" }, { sources, ready: { timeout_s: 0.3 } });
  for (const flags of [[], ["--respawn"]]) {
    const { code, stderr } = await cli(["run", file, ...flags]);
    expect([code, stderr]).toEqual([
      1,
      expect.stringContaining(`not ready after 0.3 s: no Shipper serves the data folder ${dir}`),
    ]);
  }
  const gate = await cli([
    "ready",
    "--data-dir",
    dir,
    "--timeout-s",
    "0.2",
    "--poll-interval-s",
    "0.05",
  ]);
  expect(gate).toMatchObject({ code: 1, stderr: expect.stringContaining("no engine answers") });
});

test("a signal ends the wait at the gate", async () => {
  const { child, output, ended } = startCli(["run", pipeline({ mode: "external" }).file]);
  await until(() => expect(output.stderr).toContain("cannot reach the Shipper"));
  child.kill("SIGTERM");
  expect((await ended).code).toBe(0);
});

test("a full log is not ready, while the process stays healthy", async () => {
  const [port, store] = [await freePort(), memoryStore()];
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
  store.down = true;
  const engine = await started(
    configFor(scratch(), [store], { shipper: { max_size: "4KiB" }, console: { listen: port } }),
  );
  await engine.emit("/a", padding(5000));
  const waiting = engine.emit("/a", 1);
  await until(async () =>
    expect(await (await get("/ready")).json()).toEqual({
      ready: false,
      cause: expect.stringContaining("max_size"),
    }),
  );
  expect([(await get("/health")).status, (await get("/else")).status]).toEqual([200, 404]);
  store.down = false;
  await waiting;
  expect((await get("/ready")).status).toBe(200);
});

test("run --respawn restarts a dead Bridge, and ends when that is done", async () => {
  const path = join(scratch(), "run.mcap");
  await writeMcap(path, textMessages(300, { step: 10_000_000n }));
  const sources = [{ id: "bag", kind: "mcap", config: { paths: [path], pace: "realtime" } }];
  const { dir, out, file } = pipeline({ commit_interval: "20ms" }, { sources });
  const { child, ended } = startCli(["run", "--respawn", file]);
  await until(() => expect(linesOf(out).length).toBeGreaterThan(0));
  expect(holderOf(dir)).not.toBe(child.pid);
  process.kill(holderOf(dir), "SIGKILL");
  expect(await ended).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("the Bridge has ended (SIGKILL)"),
  });
  expect(linesOf(out).map(({ data }) => data.data)).toEqual(range(300).map((n) => `message ${n}`));
});

test("a Shipper that comes back with another configuration is told of once", async () => {
  const { file, config } = pipeline({ mode: "external" });
  const shipper = startCli(["shipper", file]);
  let waits = 0;
  const setTimeout = (...timer) => ++waits && systemClock.setTimeout(...timer);
  const engine = await started(config, { clock: { ...systemClock, setTimeout } });
  const destinations = [{ ...config.destinations[0], id: "else" }];
  writeFileSync(file, JSON.stringify({ ...config, destinations }));
  shipper.child.kill("SIGKILL");
  await shipper.ended;
  startCli(["shipper", file]);
  const told = () => engine.logged.filter((line) => line.includes("cannot start"));
  await until(() => expect(told()).not.toEqual([]));
  const before = waits;
  await until(() => expect(waits).toBeGreaterThan(before + 4));
  expect(told()).toEqual([expect.stringContaining('no Destination or lane "out"')]);
});

test("a child's Destination may log what cannot cross to the parent", async () => {
  const module = join(scratch(), "chatty.mjs");
  const create = `(_, { log }) => ({ write: () => log.warn({ close() {} }, "written") })`;
  writeFileSync(
    module,
    `import { defineDestination } from "${new URL("../../dist/index.js", import.meta.url)}";
     export default defineDestination({ kind: "chatty", create: ${create} });`,
  );
  const destinations = [{ id: "out", kind: "chatty", inputs: ["/**"] }];
  const engine = await started(
    pipeline({ mode: "child" }, { plugins: [module], destinations }).config,
  );
  await engine.emit("/a", 1);
  await until(() => expect(engine.logged).not.toEqual([]));
  await engine.stop();
  expect(engine.logged).toEqual(["written"]);
});

test("a process that the system cannot even create is tried again", async () => {
  const causes = [];
  const plan = { name: "it", command: "true", args: ["x".repeat(2 ** 22)], silenceMs: 1000 };
  const exited = (cause) => causes.push(cause) === 2;
  await new SupervisedProcess({ ...plan, probe() {}, exited }, await systemRuntime(SILENT_LOG))
    .ended;
  expect(causes).toEqual(["spawn E2BIG", "spawn E2BIG"]);
});

test.each([
  ["child", []],
  ["inline", ["--respawn"]],
  ["child", ["--respawn"]],
])("mode %s with %j ends quietly when the reader of its output has gone", async (mode, flags) => {
  const measurements = [{ id: "up", kind: "uptime", config: { polling_interval: "20ms" } }];
  const destinations = [{ id: "out", kind: "console", inputs: ["/**"] }];
  const { file } = pipeline({ mode, commit_interval: "20ms" }, { measurements, destinations });
  const { child, output } = startCli(["run", file, ...flags]);
  await until(() => expect(output.stdout).toContain("\n"));
  child.stdout.destroy();
  await until(() => expect(child.exitCode !== null || /has ended/.test(output.stderr)).toBe(true));
  expect([child.exitCode, output.stderr]).toEqual([0, expect.not.stringContaining("has ended")]);
});

test("a stop ends a start that hangs past the gate", async () => {
  let isAsked = false;
  const configure = () => new Promise(() => (isAsked = true));
  const stuck = defineSource({ kind: "stuck", create: () => ({ configure, async *read() {} }) });
  const open = vi.fn();
  const next = defineSource({ kind: "next", create: () => ({ open, async *read() {} }) });
  const plugins = [stuck, next];
  const sources = plugins.map(({ kind }) => ({ id: kind, kind }));
  const { config } = pipeline({}, { plugins, sources, shutdown_timeout: "50ms" });
  const engine = await makeEngine(config);
  const refused = expect(engine.start()).rejects.toThrow("stopped before it was ready");
  await until(() => expect(isAsked).toBe(true));
  await engine.stop();
  await refused;
  expect(open).not.toHaveBeenCalled();
});
