import { readdirSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { STAGE_KINDS } from "../../src/actors/bridge/stage-kinds.js";
import { isSameSetting } from "../../src/config/changes.js";
import { defineSource } from "../../src/index.js";
import { loadConfigFile } from "../../src/load-config.js";
import { changeText } from "../../src/record/lifecycle.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { configFor, emitEach, ledger, memoryStore, started } from "../support/rig.js";

/** A live Source that numbers its Records from 0 at each start, for as long as it runs. */
function counter() {
  const source = { starts: 0, count: 0 };
  const create = () => ({
    live: true,
    async *read(signal) {
      source.starts++;
      for (source.count = 0; !signal.aborted; await new Promise((go) => setTimeout(go, 1))) {
        yield { records: [{ topic: "/live", data: { n: source.count++ } }] };
      }
    },
  });
  const flows = () => {
    const from = source.count;
    return until(() => expect(source.count).toBeGreaterThan(from + 5));
  };
  return Object.assign(source, { flows, plugin: defineSource({ kind: "counter", create }) });
}

async function running(stores, rest = {}) {
  const [dir, live] = [scratch(), counter()];
  const base = configFor(dir, stores, {
    plugins: [live.plugin],
    shipper: { commit_interval: "5ms" },
  });
  const first = { ...base, sources: [{ id: "live", kind: "counter" }], ...rest };
  const engine = await started(first);
  const reload = async (changes) => {
    const changed = await engine.reload({ ...first, ...changes });
    return changed.map(changeText).sort();
  };
  return { dir, live, engine, first, reload };
}

const to = (id, kind = id, keys = {}) => ({ id, kind, inputs: ["/**"], ...keys });
const liveIn = (store) =>
  store.records.filter(({ topic }) => topic === "/live").map(({ data }) => data.n);

test("a live Source and its Destination run on while every other kind of part changes", async () => {
  const [kept, added] = [memoryStore("kept"), memoryStore("added")];
  const { live, engine, first, reload } = await running([kept, added], {
    destinations: [to("kept")],
  });
  const more = {
    destinations: [to("added"), to("kept")],
    measurements: [{ id: "up", kind: "uptime", config: { polling_interval: "10ms" } }],
    rules: [{ id: "high", kind: "threshold", config: { topic: "/live", field: "n", above: 1 } }],
    captures: [{ id: "box", config: { topics: ["/live"], before: "1s", after: 0 } }],
    shipper: { ...first.shipper, max_size: "10MiB" },
  };
  await live.flows();
  expect(await reload({})).toEqual([]);
  expect(await reload(more)).toEqual([
    ...["captures: started", "destination added: started", "measurements: started"],
    ...["rules: started", "shipper: updated"],
  ]);
  const topics = () => [...new Set(added.records.map(({ topic }) => topic))].sort();
  await engine.capture();
  await until(() =>
    expect(topics()).toEqual(["/dc/alerts", "/dc/captures", "/dc/measurement/up", "/live"]),
  );
  expect(await reload(more)).toEqual([]);
  expect(
    await reload({ ...more, captures: [{ id: "other", config: { topics: ["/x"] } }] }),
  ).toEqual(["captures: restarted"]);
  expect(await reload({})).toHaveLength(5);
  await live.flows();
  expect(Object.keys((await engine.status()).sources).sort()).toEqual(["live"]);
  await engine.stop();
  expect([live.starts, kept.calls]).toEqual([1, ["connect", "close"]]);
  expect(liveIn(kept)).toEqual(range(live.count));
  await ledger(engine);
});

test("when one Destination takes another's place, each Record goes to just one of them", async () => {
  const [old, next] = [memoryStore("old"), memoryStore("next")];
  const { live, engine, reload } = await running([old, next], { destinations: [to("old")] });
  await live.flows();
  await reload({ destinations: [to("next")] });
  await live.flows();
  await engine.stop();
  expect([...liveIn(old), ...liveIn(next)]).toEqual(range(live.count));
  expect(Math.min(old.records.length, next.records.length)).toBeGreaterThan(0);
});

test("a changed Destination hands its backlog on, and a new drop holds for that", async () => {
  const store = memoryStore();
  const { engine, reload } = await running([store], { sources: [] });
  const released = {};
  const writing = new Promise((resolve) => {
    store.before = () => {
      resolve();
      return new Promise((go) => Object.assign(released, { go }));
    };
  });
  await emitEach(engine, [0]);
  await writing;
  await emitEach(engine, [1, 2]);
  store.before = () => {};
  const inputs = [{ topic: "/a", drop: ["pad"] }];
  const reloading = reload({
    destinations: [to("b", "memory", { inputs, renamed_from: "memory" })],
  });
  await until(async () => expect((await ledger(engine)).memory.state).toBe("deactivating"));
  released.go();
  expect(await reloading).toEqual(["destination b: started", "destination memory: stopped"]);
  await engine.finished();
  expect(store.records.map(({ data }) => data)).toEqual([{ n: 0, pad: "" }, { n: 1 }, { n: 2 }]);
  expect((await ledger(engine)).b).toMatchObject({ routed: 3, delivered: 3 });
});

test("a Destination that hangs is left at shutdown_timeout, and its batch comes again", async () => {
  const [stuck, next] = [memoryStore("stuck"), memoryStore("next")];
  stuck.before = vi.fn(() => new Promise(() => {}));
  const { live, engine, reload } = await running([stuck, next], {
    ...{ destinations: [to("out", "stuck")], shutdown_timeout: "300ms" },
  });
  await until(() => expect(stuck.before).toHaveBeenCalled());
  expect(await reload({ destinations: [to("out", "next")] })).toEqual([
    "destination out: restarted",
  ]);
  await until(() => expect(liveIn(next).slice(0, 5)).toEqual(range(5)));
  expect(live.starts).toBe(1);
  await ledger(engine);
});

test("a wrong configuration is refused, and one that cannot start is undone", async () => {
  const store = memoryStore();
  const { live, engine, first, reload } = await running([store]);
  await expect(reload({ sorces: [] })).rejects.toThrow('did you mean "sources"?');
  await expect(reload({ origin: "other" })).rejects.toThrow("origin: a reload cannot change this");
  const missing = { id: "bag", kind: "mcap", config: { paths: [join(scratch(), "no.mcap")] } };
  await expect(reload({ sources: [missing] })).rejects.toThrow("does not exist");
  expect(store.calls).toEqual(["connect"]);
  const [port, taken] = [await freePort(), createServer()];
  await new Promise((listening) => taken.listen(port, "127.0.0.1", listening));
  onTestFinished(() => taken.close());
  const failing = reload({
    sources: [...first.sources, { id: "in", kind: "forward", config: { listen: String(port) } }],
    destinations: [to("renamed", "memory", { renamed_from: "memory" })],
  });
  await expect(failing).rejects.toThrow(String(port));
  await live.flows();
  const { sources, destinations } = await engine.status();
  expect([Object.keys(sources).sort(), Object.keys(destinations)]).toEqual([["live"], ["memory"]]);
  await engine.stop();
  expect([live.starts, liveIn(store)]).toEqual([1, range(live.count)]);
});

test("a server's Forward Source is restarted with its links, and the Uploader with its plan", async () => {
  const [store, port] = [memoryStore(), await freePort()];
  const sources = [{ id: "in", kind: "forward", config: { listen: String(port) } }];
  const { engine, reload } = await running([store], { sources });
  const robot = await started({
    shipper: { data_dir: scratch(), retry: { min_backoff: "5ms", max_backoff: "20ms" } },
    destinations: [to("up", "forward", { config: { address: String(port) } })],
  });
  await emitEach(robot, [0]);
  const keys = { access_key_id: "test", secret_access_key: "test", endpoint: "http://127.0.0.1:1" };
  const more = (bucket) => ({
    fleet: { robots: [{ id: "r1" }] },
    destinations: [
      to("memory", "memory", { inputs: ["/a"] }),
      to("s", "s3", { receives: "files", config: { bucket, ...keys } }),
    ],
  });
  expect(await reload(more("one"))).toEqual([
    ...["destination memory: restarted", "links: restarted", "rules: started"],
    ...["source in: restarted", "uploader: started"],
  ]);
  expect(await reload(more("two"))).toEqual(["uploader: restarted"]);
  await emitEach(robot, [1]);
  await until(() => expect(store.values()).toEqual([0, 1]));
  await ledger(engine);
});

test("a paused engine stays paused, and to remove the last Source is no end", async () => {
  const { live, engine, reload } = await running([memoryStore()]);
  const finished = vi.fn();
  void engine.finished().then(finished);
  await engine.lifecycle("pause");
  await reload({ sources: [{ id: "other", kind: "counter" }] });
  expect([(await ledger(engine)).other.state, live.starts]).toEqual(["inactive", 1]);
  await engine.lifecycle("resume");
  await until(() => expect(live.starts).toBe(2));
  expect(await reload({ sources: [] })).toEqual(["source other: stopped"]);
  await reload({});
  await until(() => expect(live.starts).toBe(3));
  expect(finished).not.toHaveBeenCalled();
});

test("a stop during a reload ends both, and loses nothing", async () => {
  const store = memoryStore();
  const { live, engine, reload } = await running([store]);
  await live.flows();
  const reloading = reload({ destinations: [to("memory", "memory", { exclude: ["/x"] })] });
  await until(() => expect(store.calls).toContain("close"));
  await Promise.all([engine.stop(), reloading]);
  expect(liveIn(store)).toEqual(range(live.count));
});

test("the console moves to its new address, and shows the new parts", async () => {
  const { engine, reload } = await running([memoryStore()]);
  const console = { listen: String(await freePort()) };
  expect(await reload({ console })).toEqual(["console: updated"]);
  const pipeline = async () => (await fetch(new URL("/api/pipeline", engine.consoleUrl))).text();
  expect(await pipeline()).not.toContain("/only/this");
  await reload({ console, destinations: [to("memory", "memory", { inputs: ["/only/this"] })] });
  expect(await pipeline()).toContain("/only/this");
  await reload({});
  expect(engine.consoleUrl).toBeUndefined();
});

test("no part of an example configuration differs from itself", async () => {
  const dir = new URL("../../config", import.meta.url).pathname;
  const load = (name) => loadConfigFile(join(dir, name)).catch(() => undefined);
  const partsOf = (config) => [
    [config.sources, config.destinations],
    Object.values(STAGE_KINDS).map((kind) => kind.settings(config)),
  ];
  let loaded = 0;
  for (const name of readdirSync(dir, { recursive: true }).filter((one) => one.endsWith(".yaml"))) {
    const [one, two] = [await load(name), await load(name)];
    if (one) expect(isSameSetting(partsOf(one), partsOf(two)), name).toBe(true);
    if (one) loaded++;
  }
  expect(loaded).toBeGreaterThan(2);
});

test("a reload names a change of the history's topics, and can make an engine a server", async () => {
  const { engine, reload } = await running([], { sources: [], history: { topics: ["/a"] } });
  expect(await reload({ history: { topics: ["/b"] } })).toEqual(["history: updated"]);
  await expect(engine.fetches()).rejects.toThrow(/forward Source/);
  const listen = `127.0.0.1:${await freePort()}`;
  await reload({ sources: [{ id: "in", kind: "forward", config: { listen } }] });
  expect(await engine.fetches()).toEqual([]);
});
