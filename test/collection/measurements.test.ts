import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { ledger } from "../support/rig.js";
import { condition, MS, measurement, running } from "./support.js";

const plugins = [
  ...["a", "b", "c"].map((key) => condition(key, async (sample) => sample.is.includes(key))),
  condition("broken", (sample) => {
    if (sample.is.includes("!")) throw new Error("it broke");
    return true;
  }),
];
const conditions = plugins.map(({ kind }) => ({ id: kind, kind }));

/** What a Measurement makes of these samples, and its counts after the stop. */
async function relayed(config, samples, keys = {}, dir?) {
  const measurements = [{ id: "m", kind: "relay", config }];
  const engine = await running({ plugins, conditions, measurements, ...keys }, dir);
  await Promise.all(samples.map((sample) => engine.emit("/in", sample)));
  await engine.stop();
  return { data: engine.dataOf("m"), counts: (await ledger(engine)).m, engine };
}

describe("Conditions", () => {
  it.each([
    [{ if_all: ["a", "b"] }, "a ab b abc", [1, 3], { condition: 2 }],
    [{ if_any_conditions: ["a", "b"], if_none: ["c"] }, "a - b ac", [0, 2], { condition: 2 }],
    [{ gate_condition: "a" }, "- - a -", [2, 3], { gate_condition: 2 }],
    [{ if_all: ["a"], init_max_measurements: 0 }, "- a -", [0, 1, 2], {}],
    [{ if_all: ["a"], init_max_measurements: 2 }, "- - - a", [0, 1, 3], { condition: 1 }],
    [
      { init_max_measurements: 1, gate_condition: "a" },
      "- a a",
      [1],
      { gate_condition: 1, init_max_measurements: 1 },
    ],
    [{ init_max_measurements: -1 }, "a", [], { init_max_measurements: 1 }],
    [
      { if_all: ["a"], condition_max_measurements: 2 },
      "a a a - a",
      [0, 1, 4],
      { condition: 1, condition_max_measurements: 1 },
    ],
    [
      { if_all: ["a"], init_max_measurements: 1, condition_max_measurements: -1 },
      "a a",
      [0],
      { init_max_measurements: 1 },
    ],
    [{ if_all: ["broken"] }, "- ! -", [0, 2], { condition_error: 1 }],
  ])("%j over %s", async (config, words, passed, filtered) => {
    const samples = words.split(" ").map((is, n) => ({ is, n }));
    const { data, counts } = await relayed(config, samples);
    expect(data.map(({ n }) => n)).toEqual(passed);
    expect([counts.received, counts.causes.filtered]).toEqual([samples.length, filtered]);
  });
});

describe("a Record's data", () => {
  it("is the sample alone, unless more is asked for; an empty sample makes none", async () => {
    const { data } = await relayed({}, [{ a: 1 }, {}, null, 5]);
    expect(data).toEqual([{ a: 1 }, { message: 5 }]);
  });

  it("can have all of DC's keys, with a run id that counts on", async () => {
    const dir = scratch();
    writeFileSync(join(dir, "id"), "\uFEFFabc\r\n");
    const config = {
      ...{ nested: true, flatten: true, include_shape: true, tags: ["t"], measurement_name: "x" },
      ...{ include_measurement_name: true, include_measurement_plugin: true, plugin_name: "dc/X" },
    };
    const custom_keys = [
      { name: "robot_name" },
      { name: "id", value_from_file: join(dir, "id") },
      { name: "name", value: "loses" },
      { name: "plugin", value: "wins", force_override: true },
    ];
    const enrich = { run_id: "counter", custom_keys, include_custom_key_names: true };
    const run = () =>
      relayed(config, [{ "a/b": [1, {}] }], { origin: "r1", enrich }, join(dir, "data"));
    await run();
    expect((await run()).data).toEqual([
      {
        ...{ "/x/a~1b/0": 1, "/x/a~1b/1": null, nested: true, flattened: true, run_id: "2" },
        ...{ tags: ["t"], name: "x", plugin: "wins", robot_name: "r1", id: "abc" },
        custom_keys: ["robot_name", "id", "name", "plugin"],
      },
    ]);
  });

  it.each([
    [true, 0],
    [false, 1],
  ])("against the schema %s has %i faults", async (schema, faults) => {
    const json_schema_path = join(scratch(), "schema.json");
    writeFileSync(json_schema_path, String(schema));
    const { counts } = await relayed({ json_schema_path }, [{ n: 1 }]);
    expect([counts.received, counts.causes?.faults?.schema ?? 0]).toEqual([1, faults]);
  });

  it("is published though it fails its schema, which is counted, and logged once", async () => {
    const json_schema_path = join(scratch(), "schema.json");
    const $schema = "http://json-schema.org/draft-07/schema#";
    writeFileSync(
      json_schema_path,
      JSON.stringify({ $schema, properties: { n: { type: "integer" } } }),
    );
    const samples = [{ n: 1 }, { n: 2n ** 60n }, { n: "x" }, { n: 0.5 }];
    const { data, counts, engine } = await relayed({ json_schema_path }, samples);
    expect([data, counts.causes.faults]).toEqual([samples, { schema: 2 }]);
    expect(engine.logged.filter((line) => line.includes("sample/n must be integer"))).toHaveLength(
      1,
    );
  });
});

describe("on a timer", () => {
  it("one that throws, hangs or gives no data is counted, and disturbs no other", async () => {
    const signals = [];
    const loop = {};
    loop.loop = loop;
    const faulty = [
      measurement("throws", { sample: () => Promise.reject(new Error("no sensor")) }),
      measurement("hangs", { sample: (signal) => new Promise(() => signals.push(signal)) }),
      measurement("loops", { sample: () => loop }),
    ];
    const config = { polling_interval: "10ms", timeout: "100ms" };
    const measurements = ["throws", "hangs", "loops", "counter"].map((id) => ({
      id,
      kind: id,
      config,
    }));
    const engine = await running({ plugins: faulty, measurements });
    await until(async () =>
      expect((await ledger(engine)).hangs.causes.faults.timeout).toBeGreaterThan(4),
    );
    await until(() => expect(engine.store.records.length).toBeGreaterThan(10));
    await engine.stop();
    const { throws, hangs, loops, counter } = await ledger(engine);
    for (const { causes } of [throws, loops]) expect(causes.faults.error).toBeGreaterThan(1);
    expect(hangs.causes.faults.overrun).toBeGreaterThan(0);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
    expect(engine.store.values()).toEqual(range(counter.accepted, 1));
    expect(engine.logged.filter((line) => line === "no sensor")).toHaveLength(1);
  });

  it("one that hung once goes on", async () => {
    let n = 0;
    const once = measurement("once", { sample: () => (n++ % 2 ? { n } : new Promise(() => {})) });
    const config = { polling_interval: "5ms", timeout: "10ms" };
    const engine = await running({
      plugins: [once],
      measurements: [{ id: "m", kind: "once", config }],
    });
    await until(() => expect(engine.dataOf("m").length).toBeGreaterThan(3));
  });

  it("init_collect samples at activation, and a spent one is no longer sampled", async () => {
    let calls = 0;
    const spy = measurement("spy", { sample: () => ({ n: ++calls }) });
    const engine = await running({
      plugins: [spy],
      measurements: [
        { id: "now", kind: "counter", config: { polling_interval: "1h", topic_output: "/now" } },
        { id: "later", kind: "counter", config: { polling_interval: "1h", init_collect: false } },
        { id: "twice", kind: "spy", config: { polling_interval: "2ms", init_max_measurements: 2 } },
        { id: "clock", kind: "counter", config: { polling_interval: "2ms" } },
      ],
    });
    await until(() => expect(engine.dataOf("clock").length).toBeGreaterThan(10));
    expect([engine.on("/now").length, engine.dataOf("later").length, calls]).toEqual([1, 0, 2]);
  });
});

it("what finds no room before a slow Measurement is its overflow", async () => {
  let release;
  const held = new Promise((resolve) => {
    release = resolve;
  });
  const receive = (_, publish) => held.then(() => publish({ n: 1 }));
  const slow = measurement("slow", { receive }, { inputs: () => [{ topic: "/in" }] });
  const measurements = [{ id: "m", kind: "slow", config: { timeout: "1m" } }];
  const engine = await running({ plugins: [slow], measurements, destinations: [] });
  for (const _ of range(6)) await engine.emit("/in", new Uint8Array(10 * 2 ** 20));
  release();
  await engine.stop();
  expect((await ledger(engine)).m).toMatchObject({ received: 6, overflow: 2 });
});

describe("a Group", () => {
  const groups = (config) => [
    { id: "g", config: { inputs: ["/dc/measurement/m", "/x/y"], ...config } },
  ];

  it("merges each robot's Records under their keys, and counts the unmatched", async () => {
    const config = { group_key: "k", tags: ["lost"], include_measurement_plugin: true };
    const engine = await running({
      measurements: [{ id: "m", kind: "relay", config }],
      groups: groups({ sync_delay: "1s", tags: [""], include_group_name: true }),
    });
    await engine.emit("/x/y", { n: 0 }, { time: 0n, origin: "r1" });
    await engine.emit("/x/y", { n: 1 }, { time: 5000n * MS, origin: "r1" });
    await engine.emit("/x/y", { n: 2 }, { time: 5500n * MS, origin: "r2" });
    await engine.emit("/in", { n: 3 }, { time: 6000n * MS, origin: "r1" });
    await engine.stop();
    const data = {
      k: { n: 3, plugin: "relay" },
      x_y: { n: 1 },
      tags: [""],
      plugins: ["relay"],
      name: "g",
    };
    expect(engine.on("/dc/group/g").map((one) => [one.origin, one.data])).toEqual([["r1", data]]);
    expect((await ledger(engine)).g).toMatchObject({
      accepted: 1,
      causes: { filtered: { unmatched: 2 } },
    });
  });

  it("emits a partial set, or drops it, at sync_timeout", async () => {
    const [partial] = groups({ sync_timeout: "20ms", on_sync_timeout: "emit_partial" });
    const engine = await running({
      groups: [partial, { ...groups({ sync_timeout: "20ms" })[0], id: "h" }],
    });
    await engine.emit("/x/y", { n: 1 });
    const data = { x_y: { n: 1 }, partial: true, missing_inputs: ["/dc/measurement/m"] };
    await until(() => expect(engine.on("/dc/group/g").map((one) => one.data)).toEqual([data]));
    await until(async () =>
      expect((await ledger(engine)).h.causes.filtered).toEqual({ sync_timeout: 1 }),
    );
  });
});
