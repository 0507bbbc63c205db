import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { systemRuntime } from "../../src/actors/runtime.js";
import { parseConfigObject } from "../../src/config/parse.js";
import { ConfiguredEngine } from "../../src/engine.js";
import { defineDestination } from "../../src/index.js";
import { padding } from "./basics.js";

/** A Destination that keeps what it gets. It is away while `down`, and awaits `before` each write. */
export function memoryStore(kind = "memory", extras = {}) {
  const store = { records: [], batches: [], calls: [], down: false, before: () => {} };
  store.values = () => store.records.map((record) => record.data.n);
  store.plugin = defineDestination({
    kind,
    create: () => ({
      connect() {
        store.calls.push("connect");
        if (store.down) throw new Error("it is down");
      },
      async write(batch) {
        if (store.down) throw new Error("it is down");
        await store.before(batch);
        store.batches.push(batch.records.length);
        for (const record of batch.records) store.records.push(record);
      },
      close: () => void store.calls.push("close"),
      ...extras,
    }),
  });
  return store;
}

/** A configuration that sends every topic to each of the stores, under its kind as the id. */
export function configFor(dir, stores, { shipper, plugins = [], ...rest } = {}) {
  return {
    shipper: { data_dir: dir, retry: { min_backoff: "5ms", max_backoff: "20ms" }, ...shipper },
    plugins: [...stores.map((store) => store.plugin), ...plugins],
    destinations: stores.map(({ plugin: { kind } }) => ({ id: kind, kind, inputs: ["/**"] })),
    ...rest,
  };
}

/** An engine whose log lines are kept in `logged`. It stops when the calling test ends. */
export async function makeEngine(config, runtime = {}) {
  const logged = [];
  const keep = (_, message) => logged.push(message);
  const log = { debug() {}, info: keep, warn: keep, error: keep, child: () => log };
  const parts = { ...(await systemRuntime(log)), ...runtime };
  const engine = new ConfiguredEngine(await parseConfigObject(config), parts);
  onTestFinished(() => engine.stop().catch(() => {}));
  return Object.assign(engine, { logged });
}

export async function started(config, runtime) {
  const engine = await makeEngine(config, runtime);
  await engine.start();
  return engine;
}

/** Emits `{ n }` for each number, with so much padding, each in a commit of its own. */
export async function emitEach(engine, numbers, { topic = "/a", pad = 0 } = {}) {
  for (const n of numbers) await engine.emit(topic, { n, pad: padding(pad) });
}

export function expectBalanced({ sources, destinations }) {
  for (const { received, accepted, filtered, overflow, dead } of Object.values(sources)) {
    expect(accepted + filtered + overflow + dead).toBe(received);
    expect(Math.min(accepted, filtered, overflow, dead)).toBeGreaterThanOrEqual(0);
  }
  for (const { routed, delivered, pending, dead, evicted } of Object.values(destinations)) {
    expect(delivered + pending + dead + evicted).toBe(routed);
    expect(Math.min(delivered, pending, dead, evicted)).toBeGreaterThanOrEqual(0);
  }
}

/** The Ledger, checked for balance. */
export async function ledger(engine) {
  const status = await engine.status();
  expectBalanced(status);
  return { ...status.sources, ...status.destinations, lanes: status.lanes };
}

export function segmentsIn(dir, lane = "default") {
  const folder = join(dir, "log", lane);
  return readdirSync(folder)
    .sort()
    .map((name) => join(folder, name));
}

export const bytesOf = (paths) =>
  paths.reduce((sum, path) => sum + (statSync(path, { throwIfNoEntry: false })?.size ?? 0), 0);
