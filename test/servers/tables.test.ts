import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "@foxglove/rosmsg";
import { MessageWriter } from "@foxglove/rosmsg2-serialization";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createEngine, readRecording } from "../../src/index.js";
import { sqliteDestination } from "../../src/plugins/destinations/sqlite/destination.js";
import { Harness, record } from "../destinations/support.js";
import { range } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessage, writeMcap } from "../support/recordings.js";
import { available, DRIVE_MCAP, recordingPath } from "../support/sample-recordings.js";
import { ask, readParquet } from "../tables/readers.js";
import { database } from "./postgres-rig.js";
import { newBucket, withClient } from "./s3-rig.js";

const TIME = 1_700_000_000_123_456_789n;
const RULE = "=".repeat(80);

function rosMessages(topic, definition, values) {
  const writer = new MessageWriter(parse(definition, { ros2: true }));
  return values.map((value, at) => {
    const payload = writer.writeMessage(value).slice();
    return { topic, time: TIME + BigInt(at), type: "demo/msg/Own", definition, payload };
  });
}

const jsonMessages = (topic, texts) =>
  texts.map((text, at) => {
    return { topic, time: TIME + BigInt(at), encoding: "json", payload: Buffer.from(text) };
  });

async function cat(messages, name, ...flags) {
  const dir = scratch();
  const [input, path] = [await writeMcap(join(scratch(), "in.mcap"), messages), join(dir, name)];
  return { ...(await cli(["cat", input, "--output", path, ...flags])), dir, path, input };
}

const EVERY_TYPE = `bool flag
int8 i8
uint16 u16
uint32 u32
int64 i64
uint64 u64
float32 f32
float64[] floats
string time
uint8[] blob
bool[] flags
builtin_interfaces/Time stamp
builtin_interfaces/Duration wait
Part[] parts
${RULE}
MSG: demo/Part
string name
int16[] counts
uint8[2] pair`;

const FULL = {
  ...{ flag: true, i8: -128, u16: 65535, u32: 2 ** 32 - 1, i64: -(2n ** 63n), u64: 2n ** 64n - 1n },
  ...{ f32: 0.5, floats: [0.1, NaN, -Infinity], time: '=1+1, "e"\nz', blob: [0, 255] },
  flags: range(11).map((n) => n % 3 === 0),
  stamp: { sec: 1_700_000_000, nanosec: 999_999_999 },
  wait: { sec: -2, nanosec: 1 },
  parts: [
    { name: "a", counts: [], pair: [1, 2] },
    { name: "", counts: [-1, 2], pair: [3, 4] },
  ],
};

describe("cat --output", () => {
  test("Parquet keeps every type, list and digit", async () => {
    const { path, code } = await cat(rosMessages("/a", EVERY_TYPE, [FULL, {}]), "a.parquet");
    const [{ types, rows }] = readParquet(path);
    expect(code).toBe(0);
    expect(types).toEqual({
      ...{ _time: "timestamp[ns]", flag: "bool", i8: "int8", u16: "uint16", u32: "uint32" },
      ...{ i64: "int64", u64: "uint64", f32: "float", floats: "list<double>", time: "string" },
      ...{ blob: "binary", flags: "list<bool>", stamp: "timestamp[ns]", wait: "int64" },
      "parts.name": "list<string>",
      "parts.counts": "list<list<int16>>",
      "parts.pair": "list<binary>",
    });
    const { parts: _, ...flat } = FULL;
    expect(rows[0]).toEqual({
      ...flat,
      ...{ _time: `${TIME}`, i64: `${FULL.i64}`, u64: `${FULL.u64}`, blob: "00ff" },
      ...{ floats: [0.1, "NaN", "-Infinity"], stamp: "1700000000999999999", wait: -1_999_999_999 },
      ...{ "parts.name": ["a", ""], "parts.counts": [[], [-1, 2]], "parts.pair": ["0102", "0304"] },
    });
    expect(rows[1]).toMatchObject({ flag: false, floats: [], blob: "", "parts.counts": [] });
  });

  test("CSV keeps its digits, and no text is a formula", async () => {
    const { path } = await cat(rosMessages("/a", EVERY_TYPE, [FULL]), "a.csv");
    const texts = ["=A1", "+1", "-1", "@x", "\tx", "\rx", " =1", "a=b", "é😀", ""];
    const odd = await cat(
      jsonMessages(
        "/a",
        texts.map((text) => JSON.stringify({ "=k": text, n: -1 })),
      ),
      "b.csv",
    );
    const answers = ask({ arrow: path }, { sql: `FROM '${path}'` }, { arrow: odd.path });
    for (const { rows } of answers.slice(0, 2)) {
      expect(rows).toMatchObject([
        {
          ...{ _time: `${TIME}`, i64: `${FULL.i64}`, flag: true, i8: -128, f32: 0.5, blob: "AP8=" },
          ...{ time: `'${FULL.time}`, stamp: "1700000000999999999", "parts.counts": "[[],[-1,2]]" },
        },
      ]);
    }
    expect(answers[2].rows.map((row) => [row["'=k"], row.n])).toEqual(
      texts.map((text, at) => [at < 7 ? `'${text}` : text, -1]),
    );
  });

  test("bytes in CSV are plain base64, even where that starts with a plus", async () => {
    const { path } = await cat(rosMessages("/a", "uint8[] blob", [{ blob: [248, 0] }]), "a.csv");
    expect(readFileSync(path, "utf8")).toBe(`"time","blob"\n${TIME},"+AA="\n`);
  });

  test("without a schema, every message has a say in the columns", async () => {
    const texts = [
      ...range(3000).map((n) => `{"n":${n},"speed":1,"mixed":1,"pad":"${"x".repeat(100)}"}`),
      `{"n":-1,"speed":0.5,"mixed":"a","late":{"big":18446744073709551615},"constructor":2}`,
      `{"speed":"NaN","items":[{"x":1},null,{"y":[true,null]}],"late.big":1,"__proto__":3}`,
    ];
    const { path, dir } = await cat(jsonMessages("/a", texts), "a.parquet");
    const [{ types, rows }] = readParquet(path);
    expect(Object.entries(types)).toEqual([
      ...Object.entries({ time: "timestamp[ns]", n: "int64", speed: "double", mixed: "string" }),
      ...Object.entries({ pad: "string", "late.big": "uint64", constructor: "int64" }),
      ...Object.entries({ "items.x": "list<int64>", "items.y": "list<list<bool>>" }),
      ["late.big:1", "int64"],
      ["__proto__", "int64"],
    ]);
    expect(rows.slice(2999)).toMatchObject([
      { n: 2999, speed: 1, mixed: "1", "late.big": null, constructor: null, "items.x": null },
      { n: -1, speed: 0.5, mixed: '"a"', "late.big": "18446744073709551615", constructor: 2 },
      { n: null, speed: "NaN", "items.x": [1, null, null], "items.y": [null, null, [true, null]] },
    ]);
    expect(readdirSync(dir)).toEqual(["a.parquet"]);
  });

  test("nested lists with nulls come back as they went in", async () => {
    const list = (item) => fc.option(fc.array(item, { maxLength: 4 }));
    const value = fc.record({
      floats: list(list(fc.option(fc.integer().map((n) => n + 0.5)))),
      texts: list(list(list(fc.option(fc.string({ unit: "grapheme", maxLength: 80 }))))),
      flag: fc.option(fc.boolean()),
    });
    const values = fc.sample(value, { numRuns: 400, seed: 1 });
    const { path } = await cat(
      jsonMessages(
        "/a",
        values.map((one) => JSON.stringify(one)),
      ),
      "a.parquet",
    );
    expect(readParquet(path)[0].rows).toMatchObject(JSON.parse(JSON.stringify(values)));
  });

  test("keys that never repeat, and payloads that are no objects, become one column", async () => {
    const messages = [
      ...jsonMessages(
        "/keys",
        range(4100).map((n) => `{"n":${n},"by":{"k${n}":1}}`),
      ),
      ...jsonMessages("/bare", ["1.5", "null"]),
    ];
    const { dir } = await cat(messages, "a.parquet");
    const [keys, bare] = readParquet(join(dir, "a.keys.parquet"), join(dir, "a.bare.parquet"));
    expect(keys.rows[7]).toEqual({ time: `${TIME + 7n}`, n: 7, by: '{"k7":1}' });
    expect(bare.rows.map(({ data }) => data)).toEqual([1.5, null]);
  });

  test("a long topic has several row groups, whose times a reader can skip by", async () => {
    const values = range(200).map((n) => ({ n, blob: randomBytes(100_000) }));
    const { path } = await cat(rosMessages("/a", "uint32 n\nuint8[] blob", values), "a.parquet");
    const [groups, found] = ask(
      { sql: `SELECT stats_min_value FROM parquet_metadata('${path}') WHERE column_id = 0` },
      { sql: `SELECT n, blob FROM '${path}' WHERE time = make_timestamp_ns(${TIME + 150n})` },
    );
    expect(groups.rows.filter((row) => row.stats_min_value).length).toBeGreaterThan(1);
    expect(found.rows).toEqual([{ n: 150, blob: values[150].blob.toString("hex") }]);
  });

  test("each topic gets a file in the same folder, and a bad message costs only itself", async () => {
    const messages = [
      ...["/a/b", "/a.b", "/../x y"].map((topic, at) => textMessage(topic, at, topic)),
      { ...textMessage("/a/b", 9, ""), payload: Buffer.of(0, 1) },
    ];
    const { code, stdout, stderr, dir, input, path } = await cat(messages, "t.csv", "--json");
    expect(readdirSync(dir).sort()).toEqual(["t....x_y.csv", "t.a.b.csv", "t.a.b~2.csv"]);
    expect(JSON.parse(stdout).files[1]).toMatchObject({ topic: "/a/b", rows: 1 });
    expect(readFileSync(join(dir, "t.a.b~2.csv"), "utf8")).toBe('"time","data"\n1,"/a.b"\n');
    expect([code, stderr]).toEqual([3, expect.stringContaining("/a/b: 1 message could not be")]);
    const again = await cli(["cat", input, "--output", path]);
    expect([again.code, again.stderr]).toEqual([2, expect.stringContaining("--force")]);
    expect(readdirSync(dir)).toHaveLength(3);
    expect((await cli(["cat", input, "--output", path, "--force"])).code).toBe(3);
  });

  test("no message is an empty table and status 3, and an unknown ending is refused", async () => {
    const messages = [textMessage("/a", 1, "x")];
    const empty = await cat(messages, "a.parquet", "--topic", "/b");
    expect([empty.code, readParquet(empty.path)[0].rows]).toEqual([3, []]);
    const wrong = await cat(messages, "a.xlsx");
    expect([wrong.code, readdirSync(wrong.dir)]).toEqual([2, []]);
  });

  test("an MCAP file has the chosen messages", async () => {
    const messages = ["/a", "/b", "/a"].map((topic, at) => textMessage(topic, at, `m${at}`));
    const { path } = await cat(messages, "a.mcap", "--topic", "/a");
    const read = [];
    for await (const { time, data } of readRecording(path)) read.push([time, data.data]);
    expect(read).toEqual([
      [0n, "m0"],
      [2n, "m2"],
    ]);
  });
});

test.each(available([DRIVE_MCAP, "husky-parking-lot.mcap"]))(
  "DuckDB agrees with query on %s",
  async (name) => {
    const [dir, recording] = [scratch(), await recordingPath(name)];
    const path = join(dir, "imu.parquet");
    await cli(["cat", recording, "--topic", "/imu/data", "--output", path]);
    await cli(["replay", recording, "--topic", "/imu/data", "--data-dir", join(dir, "data")]);
    const sql = `SELECT max(data ->> '$.linear_acceleration.x') AS x, count(*) AS n FROM records WHERE topic = '/imu/data'`;
    const { stdout } = await cli(["query", "--json", "--data-dir", join(dir, "data"), sql]);
    const [{ rows }] = ask({
      sql: `SELECT max("linear_acceleration.x") x, count(*) n FROM '${path}'`,
    });
    expect(rows[0].n).toBeGreaterThan(100);
    expect(rows).toEqual(jsonLines(stdout));
  },
);

test("export writes each topic of the history with its origins", async () => {
  const dir = scratch();
  const engine = await createEngine({ shipper: { data_dir: join(dir, "data") }, history: {} });
  await engine.start();
  await engine.emit("/a", { v: { x: 1.5 } }, { time: TIME, origin: "r1" });
  await engine.emit("/b", { ok: true }, { time: TIME + 1n, origin: "r2" });
  await engine.stop();
  const flags = ["--data-dir", join(dir, "data"), "--topic", "/a", "--topic", "/b", "--json"];
  const { code, stdout } = await cli(["export", join(dir, "x.parquet"), ...flags]);
  const { files, messages } = JSON.parse(stdout);
  expect([code, messages]).toEqual([0, 2]);
  expect(readParquet(...files.map(({ path }) => path)).map(({ rows }) => rows)).toEqual([
    [{ time: `${TIME}`, origin: "r1", "v.x": 1.5 }],
    [{ time: `${TIME + 1n}`, origin: "r2", ok: true }],
  ]);
});

test("query --output gives a Dataset's columns their types back", async () => {
  const fields = Object.entries({ "a.b": "u64", l: "list<f64>", on: "bool", f: "f64", no: "i32" });
  const datasets = [{ id: "imu", fields: fields.map(([name, type], id) => ({ id, name, type })) }];
  const store = await new Harness(sqliteDestination, scratch()).open({}, datasets);
  const data = { "a.b": 2n ** 64n - 1n, l: [1, NaN], on: true, f: NaN };
  await store.write([record(1, data, { dataset: "imu", time: TIME }), record(2, { n: 1 })]);
  const query = (name, sql) =>
    cli(["query", "--data-dir", store.dir, "-o", join(store.dir, name), sql]);
  await query("a.parquet", 'SELECT time, "a.b", l, "on", f, no, count(*) AS n, 1 AS "0" FROM imu');
  await query("b.parquet", "SELECT time, data FROM records WHERE 0");
  const [full, empty] = readParquet(join(store.dir, "a.parquet"), join(store.dir, "b.parquet"));
  expect(full.rows).toEqual([
    {
      time: `${TIME}`,
      "a.b": `${data["a.b"]}`,
      l: [1, "NaN"],
      on: true,
      f: "NaN",
      no: null,
      n: 1,
      0: 1,
    },
  ]);
  expect(full.types).toMatchObject({ time: "timestamp[ns]", f: "double", no: "int64" });
  expect(empty).toEqual({ types: { time: "timestamp[ns]", data: "string" }, rows: [] });
  await query("c.mcap", "SELECT * FROM records");
  const { stdout } = await cli(["cat", join(store.dir, "c.mcap")]);
  expect(jsonLines(stdout)).toMatchObject([{ topic: "/t", time: 1 }]);
  expect((await query("d.mcap", "SELECT id FROM records")).code).toBe(2);
  expect(readdirSync(store.dir).filter((name) => /^d\.|part/.test(name))).toEqual([]);
});

test("query --config reads the file's PostgreSQL, and never writes to it", async () => {
  const [db, dir] = [await database(), scratch()];
  await db.sql(`CREATE TABLE t AS SELECT 9223372036854775807 AS big, true AS ok, '{"a":1}'::jsonb AS j,
    1.25 AS exact, '2024-05-17 09:30:00.000001+00'::timestamptz AS at, '{1.5,NULL}'::float8[] AS l,
    '\\x01'::bytea AS b, NULL::text AS none; CREATE SEQUENCE s`);
  const other = { id: "x", kind: "mine", inputs: ["/a"], config: { key: "$".concat("{UNSET}") } };
  const destinations = [
    other,
    { id: "db", kind: "postgres", inputs: ["/**"], config: { url: db.url } },
  ];
  writeFileSync(join(dir, "c.yaml"), JSON.stringify({ destinations }));
  const query = (...args) => cli(["query", "--config", join(dir, "c.yaml"), ...args]);
  const refused = ["DELETE FROM t", "SELECT nextval('s')", "SELECT 1; DROP TABLE t", "SELECT nope"];
  for (const { code } of await Promise.all(refused.map((sql) => query(sql)))) expect(code).toBe(2);
  expect((await query("--json", "SELECT * FROM t;")).stdout).toBe(
    '{"big":9223372036854775807,"ok":true,"j":{"a": 1},"exact":1.25,"at":"2024-05-17T09:30:00.000001Z","l":[1.5,null],"b":"AQ==","none":null}\n',
  );
  const many = await query("--json", "SELECT n, repeat('x', 500) FROM generate_series(0, 19999) n");
  expect(jsonLines(many.stdout).map(({ n }) => n)).toEqual(range(20_000));
  await query("--output", join(dir, "t.parquet"), "SELECT * FROM t");
  expect(readParquet(join(dir, "t.parquet"))[0].rows).toEqual([
    {
      ...{ big: "9223372036854775807", ok: true, j: '{"a": 1}', exact: 1.25, l: [1.5, null] },
      ...{ at: "1715938200000001000", b: "01", none: null },
    },
  ]);
});

test("the s3 Destination writes topics and Datasets as partitioned Parquet, each Record once", async () => {
  const [bucket, dir] = [await newBucket(), scratch()];
  const values = range(50).map((n) => ({ n, origin: "map" }));
  const messages = [
    ...rosMessages("/ros", "uint8 n\nstring origin", values),
    ...jsonMessages("/json", ['{"v":1}', "{"]),
  ];
  const paths = [await writeMcap(join(dir, "in.mcap"), messages)];
  const fields = [{ id: 1000, name: "n", type: "i32" }];
  const engine = await createEngine({
    ...{ origin: "r17", shipper: { data_dir: join(dir, "data") } },
    sources: [{ id: "bag", kind: "mcap", config: { paths } }],
    datasets: [{ id: "counts", match: { topic: "/ros" }, fields }],
    destinations: [
      {
        id: "lake",
        kind: "s3",
        inputs: ["counts", "/ros", "/json"],
        config: { ...bucket.config, encoding: "parquet" },
      },
    ],
  });
  await engine.start();
  await engine.finished().finally(() => engine.stop());
  await withClient(async (s3) => {
    const Bucket = bucket.config.bucket;
    for (const { Key } of (await s3.listObjectsV2({ Bucket })).Contents) {
      mkdirSync(dirname(join(dir, Key)), { recursive: true });
      const { Body } = await s3.getObject({ Bucket, Key });
      writeFileSync(join(dir, Key), await Body.transformToByteArray());
    }
  });
  const from = (part) => ({
    sql: `SELECT * REPLACE (date::text AS date) FROM '${dir}/${part}/**/*.parquet' ORDER BY time`,
  });
  const [ros, json, counts, arrow] = ask(
    ...["records/*/topic=%2Fros", "records/*/topic=%2Fjson", "datasets/counts"].map(from),
    { arrow: join(dir, "datasets/counts") },
  );
  const place = { origin: "r17", topic: "/ros", date: "2023-11-14" };
  expect(ros.rows).toMatchObject(range(50).map((n) => ({ ...place, n, _origin: "map" })));
  expect(JSON.parse(ros.rows[1].attrs)).toMatchObject({ "mcap.log_time": `${TIME + 1n}` });
  expect(json).toMatchObject({ types: { v: "double" }, rows: [{ v: 1, time: `${TIME}` }] });
  expect(counts.rows).toMatchObject(ros.rows.map(({ id, n }) => ({ ...place, id, n })));
  expect([arrow.types.n, arrow.rows.length]).toEqual(["int32", 50]);
});
