import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { LifecycleManager } from "../../src/actors/bridge/lifecycle-manager.js";
import { ManagedNode } from "../../src/actors/managed-node.js";
import { defineMeasurement, defineSource } from "../../src/index.js";
import { range, until } from "../support/basics.js";
import { cli, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { ledger } from "../support/rig.js";
import { collecting, manualClock, running } from "./support.js";

const often = { polling_interval: "5ms" };
const stateOf = async (engine, id = "m") => (await ledger(engine))[id].state;

describe("the manager", () => {
  function managed(failing?) {
    const calls = [];
    const hooksOf = (id) =>
      Object.fromEntries(
        ["configure", "activate", "deactivate", "cleanup", "shutdown"].map((name) => [
          name,
          async () => {
            calls.push(`${name} ${id}`);
            if (calls.at(-1) === failing) throw new Error("it cannot");
          },
        ]),
      );
    const nodes = ["a", "b"].map((id) => new ManagedNode(id, {}, hooksOf(id)));
    const runtime = { clock: manualClock(), log: { warn() {} } };
    const parts = { nodes: () => nodes, bonds: () => [], configured() {} };
    const manager = new LifecycleManager(
      { bond_timeout: 4000 },
      runtime,
      new AbortController().signal,
    );
    manager.manage(parts);
    return { manager, taken: () => calls.splice(0).join(", "), timers: runtime.clock.timers };
  }

  it("runs each transition on all nodes before the next, and tears down in reverse", async () => {
    const { manager, taken, timers } = managed();
    await expect(manager.command("resume")).rejects.toThrow("unconfigured; use startup");
    await expect(manager.command("paws")).rejects.toThrow('did you mean "pause"');
    await manager.command("startup");
    expect([taken(), timers.size]).toEqual(["configure a, configure b, activate a, activate b", 0]);
    const states = await Promise.all(
      ["pause", "pause", "resume"].map((one) => manager.command(one)),
    );
    expect(states).toEqual(["inactive", "inactive", "active"]);
    expect(taken()).toBe("deactivate b, deactivate a, activate a, activate b");
    await manager.command("reset");
    expect(taken()).toBe("deactivate b, deactivate a, cleanup b, cleanup a");
    await manager.command("startup");
    await manager.command("shutdown");
    expect(taken()).toMatch(/deactivate b, deactivate a, shutdown b, shutdown a$/);
    await expect(manager.command("startup")).rejects.toThrow("shut down");
  });

  it("undoes a startup that fails", async () => {
    const { manager, taken } = managed("activate b");
    await expect(manager.command("startup")).rejects.toThrow("it cannot");
    expect(taken()).toMatch(/activate b, deactivate a, cleanup a$/);
    expect(manager.state).toBe("unconfigured");
  });

  it("goes on past a node that fails to come down", async () => {
    const { manager, taken } = managed("deactivate b");
    await manager.command("startup");
    await manager.command("shutdown");
    expect(taken()).toMatch(/deactivate b, deactivate a, shutdown a$/);
  });
});

it("a pause keeps a Measurement's state, and a reset begins a new run", async () => {
  const measurements = [{ id: "m", kind: "counter", config: often }];
  const keys = { measurements, enrich: { run_id: "counter" }, lifecycle: { autostart: false } };
  const engine = await running(keys);
  const moreThan = (count) => until(() => expect(engine.dataOf("m").length).toBeGreaterThan(count));
  await engine.emit("/a", {});
  expect([await stateOf(engine), engine.dataOf("m")]).toEqual(["unconfigured", []]);
  await engine.lifecycle("startup");
  await moreThan(1);
  await engine.lifecycle("pause");
  const atPause = engine.dataOf("m").length;
  for (const _ of range(5)) await engine.emit("/a", {});
  expect((await ledger(engine)).m).toMatchObject({ state: "inactive", accepted: atPause });
  await engine.lifecycle("resume");
  await moreThan(atPause);
  await engine.lifecycle("reset");
  const first = engine.dataOf("m");
  expect(first).toEqual(range(first.length, 1).map((n) => ({ n, run_id: "1" })));
  await engine.lifecycle("startup");
  await moreThan(first.length);
  expect(engine.dataOf("m")[first.length]).toEqual({ n: 1, run_id: "2" });
});

it("a Source that has ended is not read again at a resume", async () => {
  const read = async function* () {
    yield { records: [{ topic: "/in", data: { n: 1 } }] };
  };
  const plugins = [defineSource({ kind: "once", create: () => ({ read }) })];
  const measurements = [{ id: "m", kind: "relay" }];
  const engine = await running({ plugins, sources: [{ id: "s", kind: "once" }], measurements });
  await engine.finished();
  expect(engine.store.records).toHaveLength(2);
  for (const command of ["pause", "resume", "shutdown"]) await engine.lifecycle(command);
  expect(await ledger(engine)).toMatchObject({ s: { received: 1 }, m: { received: 1 } });
});

it("nothing is created or sampled while the gate is shut", async () => {
  let created = 0;
  const spy = defineMeasurement({
    kind: "spy",
    create: () => ({ sample: () => ({ n: ++created }) }),
  });
  const measurements = [{ id: "m", kind: "spy" }];
  const keys = { shipper: { mode: "external" }, ready: { timeout_s: 0.3 } };
  const engine = await collecting({ plugins: [spy], measurements, ...keys });
  await expect(engine.start()).rejects.toThrow("not ready");
  expect(created).toBe(0);
});

describe("a lost heartbeat", () => {
  async function bonded(lifecycle) {
    const device = { beat: () => true };
    const create = () => ({ sample: () => ({ n: 1 }), heartbeat: () => device.beat() });
    const engine = await running({
      plugins: [defineMeasurement({ kind: "device", create })],
      measurements: [
        { id: "d", kind: "device" },
        { id: "m", kind: "counter", config: often },
      ],
      lifecycle: { bond_timeout: "80ms", ...lifecycle },
    });
    const becomes = (state) => until(async () => expect(await stateOf(engine)).toBe(state));
    return { engine, device, becomes };
  }

  it.each([
    ["it answers false", () => false],
    ["unplugged", () => Promise.reject(new Error("unplugged"))],
    ["it does not answer", () => new Promise(() => {})],
  ])("deactivates all nodes until it is back: %s", async (cause, beat) => {
    const { engine, device, becomes } = await bonded({ bond_respawn_max_duration: "1m" });
    device.beat = beat;
    await becomes("inactive");
    expect(engine.logged.join()).toContain(`the heartbeat of "d" is lost: ${cause}`);
    const count = engine.dataOf("m").length;
    device.beat = () => undefined;
    await until(() => expect(engine.dataOf("m")[count]).toEqual({ n: count + 1 }));
    await becomes("active");
  });

  it.each([{ bond_respawn_max_duration: "50ms" }, { attempt_respawn_reconnection: false }])(
    "leaves them down until startup, with %j",
    async (lifecycle) => {
      const { engine, device, becomes } = await bonded(lifecycle);
      device.beat = () => false;
      await becomes("unconfigured");
      device.beat = () => true;
      expect(engine.logged.at(-1)).toContain("lifecycle startup");
      expect(await engine.lifecycle("startup")).toBe("active");
    },
  );
});

it.each(["inline", "child"])(
  "the CLI steers a running engine whose Shipper is %s",
  async (mode) => {
    const dir = scratch();
    const config = {
      shipper: { mode, data_dir: "dc-data" },
      measurements: [{ id: "up", kind: "uptime" }],
      destinations: [{ id: "out", kind: "console", inputs: ["/dc/measurement/up"] }],
    };
    writeFileSync(join(dir, "c.yaml"), JSON.stringify(config));
    const run = startCli(["run", "c.yaml"], { cwd: dir });
    const ask = (...args) => cli(["lifecycle", ...args], { cwd: dir });
    await until(() => expect(run.output.stdout).toContain("/dc/measurement/up"));
    expect(await ask("reset", "--json")).toMatchObject({
      code: 0,
      stdout: '{"state":"unconfigured"}\n',
    });
    expect(await ask("pause")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("use startup"),
    });
    expect(await ask("shutdown")).toMatchObject({ code: 0, stdout: "finalized\n" });
    expect((await run.ended).code).toBe(0);
    expect(await ask("startup")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("no engine"),
    });
  },
);
