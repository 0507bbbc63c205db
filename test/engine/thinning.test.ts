import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseConfigObject } from "../../src/config/parse.js";
import { renderVector } from "../../src/config/vector/render.js";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { fieldDropper } from "../../src/formats/drop-fields.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { defineSource } from "../../src/index.js";
import { rawSource } from "../destinations/engine.js";
import { range, until } from "../support/basics.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { configFor, ledger, memoryStore, started } from "../support/rig.js";

const atMs = (ms) => 1_700_000_000_000_000_000n + BigInt(ms) * 1_000_000n;

/** Ten seconds at 50 Hz. */
const emitStream = (engine, topic, { fromMs = 0, ...options } = {}) =>
  Promise.all(
    range(500).map((n) => engine.emit(topic, { n }, { ...options, time: atMs(fromMs + 20 * n) })),
  );

function thinned(dir, stores, keys, rest = {}) {
  const config = configFor(dir, stores, rest);
  Object.assign(config.destinations[0], keys);
  return config;
}

const countOn = (store, topic) => store.records.filter((one) => one.topic === topic).length;

const schema = openDefinitions([]).schemaFor("sensor_msgs/msg/NavSatFix");
const fix = {
  channel: { topic: "/fix", encoding: "cdr", schema },
  time: 1n,
  payload: encoderFor(schema)({ header: { frame_id: "SECRET" }, latitude: 48.5, altitude: 9 }),
};

/** A Source whose types are not known at the start. */
const unannounced = (records) => {
  const create = () => ({
    async *read() {
      yield { records };
    },
  });
  return {
    plugins: [defineSource({ kind: "raw", create })],
    sources: [{ id: "raw", kind: "raw" }],
  };
};

test("one Destination is thinned, the other gets everything, and the counts outlast a restart", async () => {
  const [up, local] = [memoryStore("up"), memoryStore("local")];
  const inputs = [{ topic: "/odom", max_rate_hz: 2 }, "/**"];
  const config = thinned(scratch(), [up, local], { inputs, exclude: ["/camera/*"] });
  const engine = await started(config);
  for (const topic of ["/odom", "/imu", "/camera/left"]) await emitStream(engine, topic);
  await emitStream(engine, "/odom", { origin: "other" });
  await engine.stop();
  expect(["/odom", "/imu", "/camera/left"].map((one) => countOn(up, one))).toEqual([42, 500, 0]);
  expect(local.records).toHaveLength(2000);
  expect(await ledger(await started(config))).toMatchObject({
    emit: { accepted: 2000, filtered: 0 },
    up: { routed: 542, filtered: 1458, causes: { filtered: { exclude: 500, max_rate_hz: 958 } } },
  });
});

test("what no Destination takes is its Source's filtered, and a clock may be set back", async () => {
  const store = memoryStore();
  const keys = { inputs: [{ topic: "/a/*", max_rate_hz: 1 }], exclude: ["/a/no"] };
  const engine = await started(thinned(scratch(), [store], keys));
  for (const topic of ["/a/yes", "/a/no", "/b"]) await emitStream(engine, topic);
  await emitStream(engine, "/a/yes", { fromMs: -3_600_000 });
  expect((await ledger(engine)).emit).toMatchObject({
    accepted: 22,
    causes: { filtered: { max_rate_hz: 978, exclude: 500, unrouted: 500 } },
  });
});

test("the closest input sets the rate, a Dataset has its own, and a glob thins no Alert", async () => {
  const store = memoryStore();
  const datasets = [
    { id: "ns", match: { topic: "/a" }, fields: [{ id: 1000, name: "n", type: "i64" }] },
  ];
  const inputs = [{ topic: "/**", max_rate_hz: 1 }, "/fast/**", { topic: "ns", max_rate_hz: 5 }];
  const engine = await started(thinned(scratch(), [store], { inputs }, { datasets }));
  for (const topic of ["/a", "/fast/b", "/dc/alerts"]) await emitStream(engine, topic);
  await engine.stop();
  const rows = store.records.filter(({ dataset }) => dataset).length;
  expect([rows, countOn(store, "/a") - rows]).toEqual([51, 11]);
  expect([countOn(store, "/fast/b"), countOn(store, "/dc/alerts")]).toEqual([500, 500]);
});

test("a dropped field does not reach a server's log in raw CDR, nor from an older backlog", async () => {
  const [robotDir, serverDir, port] = [scratch(), scratch(), await freePort()];
  const robot = (inputs, rest) => ({
    shipper: { data_dir: robotDir, retry: { min_backoff: "5ms", max_backoff: "20ms" } },
    destinations: [{ id: "up", kind: "forward", inputs, config: { address: String(port) } }],
    ...rest,
  });
  const before = await started(robot(["/fix"], rawSource([fix])));
  await until(async () => expect((await ledger(before)).up.pending).toBe(1));
  await before.stop();
  const store = memoryStore();
  const sources = [{ id: "in", kind: "forward", config: { listen: String(port) } }];
  await started(configFor(serverDir, [store], { sources }));
  const inputs = ["/**", { topic: "/fix", drop: ["altitude", "header.frame_id"] }];
  const engine = await started(robot(inputs, rawSource([fix])));
  await until(() => expect(store.records).toHaveLength(2));
  for (const { data } of store.records) {
    expect(data).toMatchObject({ latitude: 48.5, position_covariance: Array(9).fill(0) });
    expect([data.altitude, Object.keys(data.header)]).toEqual([undefined, ["stamp"]]);
  }
  const files = readdirSync(serverDir, { recursive: true, withFileTypes: true });
  for (const file of files.filter((one) => one.isFile())) {
    expect(readFileSync(join(file.parentPath, file.name)).includes("SECRET")).toBe(false);
  }
  expect((await ledger(engine)).up).toMatchObject({ routed: 2, redacted: 1 });
});

test("a misspelt field stops the start, or else parks the Records until it is corrected", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  const dropping = (field, rest) =>
    thinned(dir, [store], { inputs: [{ topic: "/**", drop: [field] }] }, rest);
  await expect(started(dropping("altitud", rawSource([fix])))).rejects.toThrow(
    'inputs[0].drop[0]: sensor_msgs/msg/NavSatFix on /fix has no field "altitud" to drop; did you mean "altitude"?',
  );
  const torn = { ...fix, payload: fix.payload.subarray(0, 40) };
  const wrong = await started(dropping("altitud", unannounced([fix, torn])));
  await wrong.finished();
  expect((await ledger(wrong)).memory.causes.dead).toEqual({ drop: 1, undecodable: 1 });
  await wrong.stop();
  expect(store.records).toEqual([]);
  const engine = await started(dropping("altitude"));
  await cli(["dead-letters", "retry", "--data-dir", dir]);
  await engine.finished();
  expect(store.records.map(({ data }) => [data.latitude, data.altitude])).toEqual([
    [48.5, undefined],
  ]);
  expect((await ledger(engine)).memory.causes.dead).toEqual({ undecodable: 1 });
});

test("a Dataset's row lacks a dropped field too, and a value without the field is warned of", async () => {
  const store = memoryStore();
  const datasets = [
    { id: "ns", match: { topic: "/a" }, fields: [{ id: 1000, name: "n", type: "i64" }] },
  ];
  const inputs = ["ns", { topic: "/a", drop: ["n", "typo"] }];
  const engine = await started(thinned(scratch(), [store], { inputs }, { datasets }));
  await engine.emit("/a", { n: 1, m: 2 });
  await engine.stop();
  expect(store.records.map(({ data }) => data)).toEqual([{ m: 2 }, { n: null }]);
  expect(engine.logged.filter((line) => line.includes("to drop"))).toEqual([
    'no Record of /a has had the field "typo" to drop so far',
  ]);
});

test("thinning that could not be applied is refused, and Vector gets no thinned topic", async () => {
  const inputs = [{ topic: "/fix", drop: ["altitude"] }];
  const parsed = (entry, shipper) =>
    parseConfigObject({ shipper, destinations: [{ id: "d", kind: "console", inputs, ...entry }] });
  const refusals = [
    [{ inputs: [{ topic: "/a", max_rate: 2 }] }, {}, 'did you mean "max_rate_hz"?'],
    [{ inputs: [{ topic: "/a", max_rate_hz: 0 }] }, {}, "inputs[0].max_rate_hz"],
    [{ inputs: [{ topic: "poses", drop: ["x"] }] }, {}, "drop is for a topic"],
    [{ kind: "s3", receives: "files", config: { bucket: "b" } }, {}, "a File is sent whole"],
    [{}, { mode: "external", address: "24224" }, "would get every Record whole"],
  ];
  for (const [entry, shipper, message] of refusals) {
    await expect(parsed(entry, shipper)).rejects.toThrow(message);
  }
  const rendering = await renderVector(await parsed({}, { mode: "vector" }));
  expect([rendering.inputs, rendering.own.map(({ id }) => id)]).toEqual([[], ["d"]]);
});

test("an Alert's text does not repeat the fields that are dropped", async () => {
  const store = memoryStore();
  const inputs = [{ topic: "/dc/alerts", drop: ["pos_x", "pos_y", "message"] }];
  const rules = [{ id: "far", kind: "threshold", config: { field: "x", above: 1 } }];
  const engine = await started(thinned(scratch(), [store], { inputs }, { origin: "r", rules }));
  await engine.emit("/odom", { pose: { pose: { position: { x: 47, y: 11 } } } });
  await until(() => expect(store.records).toHaveLength(1));
  expect(store.records[0].data.text).toBe("r: far (Alert 1) opened");
});

test("odometry whose position was dropped is a fault in status, and no frozen driver", async () => {
  const whole = openDefinitions([]).schemaFor("nav_msgs/msg/Odometry");
  const { schema, drop } = fieldDropper({ encoding: "cdr", schema: whole }, ["pose.pose.position"]);
  const channel = { topic: "/odom", encoding: "cdr", schema };
  const payload = drop(encoderFor(whole)({}));
  const records = range(100).map((n) => ({ channel, time: atMs(100 * n), payload }));
  const store = memoryStore();
  const engine = await started(
    configFor(scratch(), [store], { fleet: {}, ...unannounced(records) }),
  );
  await engine.finished();
  expect([countOn(store, "/odom"), countOn(store, "/dc/alerts")]).toEqual([100, 0]);
  expect(JSON.stringify((await engine.status()).sources.dc_alerts)).toMatch(/has no position/);
});
