import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInspector } from "@statelyai/inspect";
import { expect, onTestFinished, test } from "vitest";
import { and, createMachine, not } from "xstate";
import { mermaidOf, statechartsPage } from "../../scripts/statecharts.js";
import { ActorRegistry } from "../../src/actors/inspector/actor-registry.js";
import { chartOf } from "../../src/actors/inspector/chart.js";
import { InspectorLog } from "../../src/actors/inspector/inspector-log.js";
import { recordActors } from "../../src/actors/inspector/recorder.js";
import { spawn } from "../../src/actors/spawn.js";
import { readTrace } from "../../src/console/trace-file.js";
import { createEngine, defineSource } from "../../src/index.js";
import { connectionMachine } from "../../src/machines/connection.js";
import { supervisionMachine } from "../../src/machines/supervision.js";
import { systemClock } from "../../src/support/clock.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, memoryStore, started } from "../support/rig.js";
import { ask, SQLITE, withConsole } from "./support.js";

const arrowsOf = (machine) =>
  chartOf(machine).chart.transitions.map(
    ({ source, label, targets }) => `${source}: ${label} > ${targets}`,
  );

test("a chart has the machine's nested states, guards, delays and eventless transitions", () => {
  expect(arrowsOf(connectionMachine)).toEqual(
    expect.arrayContaining([
      "connection.open.link.connected: healthy > ",
      "connection.open.link.connecting: error connect > connection.open.link.disconnecting",
      "connection.open.link.disconnected: always [and(hasBackoff, isRunning)] > connection.open.link.waiting",
      "connection.open.link.waiting: after backoff > connection.open.link.connecting",
    ]),
  );
  expect(chartOf(supervisionMachine).chart.root.states[0]).toMatchObject({
    id: "supervision.alive",
    initial: "supervision.alive.starting",
    entry: ["assign", "spawn"],
    states: [{ key: "starting", entry: ["probe"], exit: [] }, { key: "running" }, { key: "hung" }],
  });
  const composed = createMachine({
    id: "m",
    on: { go: { guard: and(["a", not({ type: "b", params: { is: 1 } })]) } },
  });
  expect(arrowsOf(composed)).toEqual(["m: go [and(a, not(b(1)))] > "]);
});

test("the docs draw every machine from the same chart", async () => {
  expect(mermaidOf(chartOf(supervisionMachine).chart)).toContain(
    "  supervision_alive_running --> supervision_alive_hung: after beat [fellSilent]\n",
  );
  const page = await statechartsPage();
  for (const file of readdirSync("src/machines").filter((name) => name !== "steps.ts"))
    expect(page).toContain(`[src/machines/${file}]`);
});

test("the timeline shows a Destination go into backoff and come back", async () => {
  const store = memoryStore();
  const { engine, events } = await withConsole(configFor(scratch(), [store]));
  const seen = await events("streams=inspector");
  await until(() => expect(seen.of("inspector")).not.toEqual([]));
  const [first] = seen.of("inspector");
  const actor = first.actors.find(
    ({ path }) => path.join("/") === "engine/shipper/memory/connection",
  );
  expect([first.reset, actor.value]).toEqual([true, "connected"]);
  const steps = () =>
    seen
      .of("inspector")
      .flatMap(({ timeline }) => timeline.filter((entry) => entry.actor === actor.id));
  store.down = true;
  await engine.emit("/a", { n: 1 });
  await until(() => expect(steps().map(({ value }) => value)).toContain("waiting"));
  store.down = false;
  await until(() =>
    expect(steps().at(-1)).toMatchObject({ value: "connected", context: { failures: 0 } }),
  );
  expect(steps().slice(0, 3)).toMatchObject([
    {
      from: "connected",
      event: "error deliver",
      data: { error: "it is down" },
      value: "disconnecting",
    },
    {
      value: "waiting",
      active: expect.arrayContaining(["connection.open.link.waiting"]),
      context: { failures: 1 },
    },
    { event: "after backoff", value: "connecting" },
  ]);
  const { transitions } = first.charts.find(({ id }) => id === actor.chart);
  const taken = steps()[1].transitions.map((id) => transitions.find((one) => one.id === id).label);
  expect(taken).toEqual(["done disconnect", "always [and(hasBackoff, isRunning)]"]);
});

test("history is bounded, heartbeats push out no change, and ended actors go with their entries", () => {
  const machine = createMachine({
    id: "job",
    initial: "on",
    states: { on: { on: { beat: {}, end: "off" } }, off: { type: "final" } },
  });
  const [runtime, inspectorLog] = [
    { clock: systemClock, registry: new ActorRegistry() },
    new InspectorLog(),
  ];
  onTestFinished(recordActors({ process: "p", inspectorLog, mask: String, runtime }));
  const next = inspectorLog.follow();
  const lasting = spawn(machine, { name: "lasting" }, runtime).actor;
  for (const _ of range(3000)) lasting.send({ type: "beat" });
  expect(inspectorLog.read().timeline.map(({ event }) => event)).toEqual([
    "init",
    ...Array(500).fill("beat"),
  ]);
  spawn(machine, { name: "first" }, runtime).actor.send({ type: "end" });
  const ended = next().actors.at(-1).id;
  expect(next()).toBeUndefined();
  for (const n of range(2000))
    spawn(machine, { name: `job ${n}` }, runtime).actor.send({ type: "end" });
  expect(inspectorLog.read().timeline).toHaveLength(2000);
  expect(inspectorLog.read().actors.length).toBeLessThan(1000);
  expect(next().removed).toEqual([ended]);
});

test("the actors are one tree, whose parents have their children", async () => {
  let root;
  const inspect = (event) => {
    root ??= event.actorRef;
  };
  const source = defineSource({
    kind: "idle",
    create: () => ({
      async *read(signal) {
        await once(signal, "abort");
        yield { records: [] };
      },
    }),
  });
  // The Source has the name of a stage.
  const extras = { plugins: [source], sources: [{ id: "rules", kind: "idle" }], fleet: {} };
  const engine = await started(configFor(scratch(), [memoryStore()], extras), { inspect });
  const treeOf = (actor) =>
    Object.entries(actor.getSnapshot().children).flatMap(([id, child]) =>
      child.getSnapshot().machine ? [id, ...treeOf(child).map((path) => `${id}/${path}`)] : [],
    );
  expect(root.getSnapshot().value).toEqual({ started: { work: "running", stop: "notRequested" } });
  expect(treeOf(root)).toEqual([
    ...[
      "readiness",
      "shipper",
      "shipper/committer",
      "shipper/memory",
      "shipper/memory/connection",
      "bridge",
    ],
    ...["bridge/rules", "bridge/dc_alerts", "bridge/dc_alerts/connection"],
    ...["bridge/rules (2)", "bridge/rules (2)/connection"],
  ]);
  await engine.stop();
  expect([root.getSnapshot().value, treeOf(root)]).toEqual(["stopped", []]);
});

test("nothing is observed until a view is asked for, whatever /ready and /metrics are asked", async () => {
  const registry = new ActorRegistry();
  const watch = registry.watch.bind(registry);
  let watchers = 0;
  registry.watch = (listener) => ++watchers && watch(listener);
  const keys = configFor(scratch(), [memoryStore()], { console: { listen: 0 } });
  const { consoleUrl } = await started(keys, { registry });
  for (const path of ["/health", "/ready", "/metrics"])
    expect((await ask(consoleUrl, path)).status).toBe(200);
  expect(watchers).toBe(0);
  expect((await ask(consoleUrl, "/api/trace")).json.actors.map(({ chart }) => chart)).toContain(
    "readiness",
  );
  expect(watchers).toBe(1);
});

test.each(["configuration", "options"])(
  "Stately's inspector can be given in the %s",
  async (place) => {
    const sent = [];
    const { inspect } = createInspector({ send: (event) => sent.push(event) });
    const keys = configFor(scratch(), [memoryStore()]);
    const engine = await (place === "options"
      ? createEngine(keys, { inspect })
      : createEngine({ ...keys, inspect }));
    onTestFinished(() => engine.stop());
    await engine.start();
    await until(() => {
      const actor = sent.find(
        ({ type, name }) => type === "@xstate.actor" && name === "connection",
      );
      expect(Object.keys(JSON.parse(actor.definition).states.open.states.link.states)).toContain(
        "waiting",
      );
      const snapshots = sent.filter(
        ({ type, sessionId }) => type === "@xstate.snapshot" && sessionId === actor.sessionId,
      );
      expect(snapshots.at(-1).snapshot.value.open.link).toBe("connected");
    });
  },
);

test("an observer that throws stops no statechart, and what is no observer is refused", async () => {
  const [store, warnings] = [memoryStore(), []];
  const logger = {
    debug() {},
    info() {},
    error() {},
    warn: (_, text) => warnings.push(text),
    child: () => logger,
  };
  const inspect = () => {
    throw new Error("oops");
  };
  const engine = await createEngine({ ...configFor(scratch(), [store]), inspect }, { logger });
  onTestFinished(() => engine.stop());
  await engine.start();
  await engine.emit("/a", { n: 1 });
  await until(() => expect(store.values()).toEqual([1]));
  expect(warnings).toEqual([expect.stringContaining("oops")]);
  await expect(createEngine({ inspect: true })).rejects.toThrow(
    /^inspect: it is an XState observer/,
  );
});

test("a saved trace is read back, with a BOM and CRLF too, and a bad file says what is wrong", async () => {
  const { ask, engine } = await withConsole({ destinations: [SQLITE] });
  await engine.lifecycle("pause");
  const { json: trace, text, headers } = await ask("/api/trace");
  expect(headers["content-disposition"]).toMatch(
    /^attachment; filename="dc-engine-[\w.-]+\.trace\.json"$/,
  );
  const file = join(scratch(), "saved.json");
  const read = (content) => {
    writeFileSync(file, typeof content === "string" ? content : JSON.stringify(content));
    return readTrace(file);
  };
  expect(await read(`\uFEFF${JSON.stringify(trace, null, 1).replaceAll("\n", "\r\n")}`)).toEqual(
    trace,
  );
  const deep = `{"format":"dc-engine-trace","x":${"[".repeat(1e5)}${"]".repeat(1e5)}}`;
  for (const [content, cause] of [
    ["", "it is empty"],
    ["a: 1", "it is not a trace: not JSON"],
    ["null", "it is not a trace"],
    [text.slice(0, 500), "the trace is cut short or damaged"],
    [deep, "the trace is nested too deeply"],
    [{ ...trace, version: 2 }, "the trace has version 2, and this dc-engine reads 1"],
    [{ ...trace, timeline: [{}] }, "the trace is damaged at timeline.0.active"],
    [{ ...trace, charts: [] }, "the trace is damaged: it has no chart"],
    [{ ...trace, actors: [] }, "the trace is damaged: it has no actor"],
  ]) {
    await expect(read(content)).rejects.toThrow(`${file}: ${cause}`);
  }
  await expect(readTrace(`${file}.gone`)).rejects.toThrow("there is no such file");
  await expect(readTrace(scratch())).rejects.toThrow("it is not a file");
});
