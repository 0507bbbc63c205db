import { parse } from "@foxglove/rosmsg";
import { MessageWriter } from "@foxglove/rosmsg2-serialization";
import { describe, expect, test } from "vitest";
import { stringifyJson } from "../../src/formats/json/json.js";
import { packValue } from "../../src/formats/msgpack/index.js";
import { datasetConfig } from "../../src/plugins/datasets/config.js";
import { Dataset } from "../../src/plugins/datasets/dataset.js";
import { BadRecordError } from "../../src/support/errors.js";

function dataset(fields, keys = {}) {
  const numbered = fields.map((field, index) => ({ id: 1000 + index, ...field }));
  return new Dataset(
    datasetConfig.parse({ id: "d", match: { topic: "/t" }, fields: numbered, ...keys }),
  );
}

const json = (data, channel = {}) => ({
  channel: { topic: "/t", encoding: "json", ...channel },
  time: 5_000_000_000n,
  payload: Buffer.from(stringifyJson(data)),
});

const convert = (type, x, keys = {}) =>
  dataset([{ name: "x", type, ...keys }]).row(json({ x })).data.x;

test("matches a topic or glob, from one Source or any", () => {
  const fields = [{ name: "x", type: "f64" }];
  const one = dataset(fields, { match: { source: "robot", topic: "/*/imu" } });
  expect([
    one.matches("robot", "/a/imu"),
    one.matches("bag", "/a/imu"),
    one.matches("robot", "/imu"),
  ]).toEqual([true, false, false]);
  expect(dataset(fields).matches("bag", "/t")).toBe(true);
});

describe("a ROS 2 message", () => {
  const text = [
    "std_msgs/Header header\nfloat64 speed\nuint64 count\nuint8[] blob\ngeometry_msgs/Point32[] points",
    "MSG: std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id",
    "MSG: builtin_interfaces/Time\nint32 sec\nuint32 nanosec",
    "MSG: geometry_msgs/Point32\nfloat32 x\nfloat32 y\nfloat32 z",
  ].join(`\n${"=".repeat(80)}\n`);
  const channel = {
    topic: "/t",
    encoding: "cdr",
    schema: { name: "p/msg/T", encoding: "ros2msg", text },
  };
  const payload = new MessageWriter(parse(text, { ros2: true })).writeMessage({
    header: { stamp: { sec: 1_700_000_000, nanosec: 123_456_789 }, frame_id: "base" },
    speed: 2.5,
    count: 2n ** 64n - 1n,
    blob: [1, 2],
    points: [
      { x: 1, y: 2, z: 3 },
      { x: 4, y: 5, z: 6 },
    ],
  });
  const record = { channel, time: 1n, payload };

  test("gives typed fields and its stamp as the time", () => {
    const all = dataset(
      [
        { name: "header.stamp", type: "ts", unit: "ns", required: true },
        { name: "header.stamp.sec", type: "i32" },
        { name: "stamp_s", from: "/header/stamp", type: "f64", unit: "ns", convert_to: "s" },
        { name: "frame", from: "/header.frame_id", type: "str" },
        { name: "speed", type: "f32", unit: "m/s", convert_to: "km/h" },
        { name: "count", type: "u64" },
        { name: "blob", type: "bytes" },
        { name: "octets", from: "blob", type: "list<u8>" },
        { name: "points.x", type: "list<f64>" },
        { name: "points.1.y", type: "f64" },
        { name: "points.2.y", type: "f64" },
      ],
      { decode: "ros2", time: { field: "/header.stamp" } },
    );
    expect(all.check(channel)).toEqual([]);
    const { time, data } = all.row(record);
    expect(time).toBe(1_700_000_000_123_456_789n);
    expect({ ...data, blob: [...data.blob] }).toEqual({
      "header.stamp": time,
      "header.stamp.sec": 1_700_000_000,
      stamp_s: expect.closeTo(1_700_000_000.123457, 5),
      frame: "base",
      speed: 9,
      count: 2n ** 64n - 1n,
      blob: [1, 2],
      octets: [1, 2],
      "points.x": [1, 4],
      "points.1.y": 5,
      "points.2.y": null,
    });
  });

  test("an optional field that the type lacks is reported, and NULL", () => {
    const lacking = dataset([{ name: "sped", type: "f64" }]);
    const message =
      'p/msg/T on /t has no field "sped", so its column is NULL; did you mean "speed"?';
    expect(lacking.check(channel)).toEqual([
      { path: ["fields", 0, "name"], message, fatal: false },
    ]);
    expect(lacking.row(record)).toEqual({ dataset: "d", time: 1n, data: { sped: null } });
  });

  test.each([
    [
      { from: "header.frame", type: "str", required: true },
      {},
      "fields.0.from",
      /mean "header.frame_id"/,
    ],
    [{ type: "str" }, {}, "fields.0.type", /type float64, which cannot become str$/],
    [{ type: "i32" }, {}, "fields.0.type", /cannot become i32/],
    [{ name: "points.x" }, {}, "fields.0.type", /type float32\[\], which/],
    [{ name: "header" }, {}, "fields.0.type", /type message.*did you mean "header.stamp"/],
    [{}, { time: { field: "/header.stmp" } }, "time.field", /did you mean "header.stamp"/],
    [{}, { time: { field: "/blob" } }, "time.field", /cannot become ts/],
    [{}, { time: { attr: "when" } }, "time.attr", /no attribute "when"/],
    [{}, { decode: "json" }, "decode", /decode is json, but \/t carries ros2/],
  ])("%j with %j is fatal, and parks each Record", (field, keys, path, message) => {
    const wrong = dataset([{ name: "speed", type: "f64", ...field }], keys);
    const faults = wrong.check(channel);
    expect(faults.map((fault) => [fault.path.join("."), fault.fatal])).toEqual([[path, true]]);
    expect(faults[0].message).toMatch(message);
    expect(() => wrong.row(record)).toThrow(message);
  });

  test("a damaged payload or an unusable schema is the Record's fault, not the Dataset's", () => {
    const speed = dataset([{ name: "speed", type: "f64" }]);
    const unknown = { ...channel, schema: { ...channel.schema, text: "no/Such thing" } };
    expect(speed.check(unknown)).toEqual([]);
    expect(() => speed.row({ ...record, channel: unknown })).toThrow(BadRecordError);
    expect(() => speed.row({ ...record, payload: payload.subarray(0, 20) })).toThrow(
      BadRecordError,
    );
  });
});

describe("a payload without a schema", () => {
  test("may be JSON or MessagePack, with nested or dotted keys", () => {
    const fields = [
      { name: "a.b", type: "i8" },
      { name: "rate", from: "/m~1s", type: "i8" },
      { name: "toString", type: "str" },
    ];
    const both = dataset(fields, { decode: "json" });
    const data = { "a.b": 1, rate: 2, toString: null };
    expect(both.row(json({ "a.b": 1, "m/s": 2 })).data).toEqual(data);
    const packed = {
      ...json({}, { encoding: "msgpack" }),
      payload: packValue({ a: { b: 1 }, "m/s": 2 }),
    };
    expect(both.row(packed).data).toEqual(data);
  });

  test.each([{}, { x: null }, 5])("%j lacks a required field", (data) => {
    const row = () => dataset([{ name: "x", type: "f64", required: true }]).row(json(data));
    expect(row).toThrow(new BadRecordError('Dataset "d": the field "x" is required and missing'));
  });

  test.each([
    ["i8", -128, -128],
    ["u32", 2 ** 32 - 1, 2 ** 32 - 1],
    ["i64", 5, 5n],
    ["i64", -(2n ** 63n), -(2n ** 63n)],
    ["f32", 0.1, Math.fround(0.1)],
    ["f64", Number.NaN, Number.NaN],
    ["f32", -Infinity, -Infinity],
    ["bool", false, false],
    ["bytes", "AQI=", Buffer.of(1, 2)],
    ["bytes", [1, 255], Uint8Array.of(1, 255)],
    ["list<list<u64>>", [[1, null], []], [[1n, null], []]],
  ])("%s takes %o", (type, value, expected) => {
    expect(convert(type, value)).toEqual(expected);
  });

  test.each([
    ["i8", 128],
    ["u8", -1],
    ["i32", 1.5],
    ["i64", 2n ** 63n],
    ["u64", 2n ** 64n],
    ["i64", Number.NaN],
    ["i32", "12"],
    ["f32", 1e39],
    ["f64", 10n ** 400n],
    ["f64", true],
    ["f64", {}],
    ["bool", 1],
    ["str", 1],
    ["bytes", "not base64"],
    ["bytes", [256]],
    ["list<f64>", 1],
    ["list<f64>", [[1]]],
    ["ts", true],
    ["ts", [1]],
    ["ts", 1e19],
    ["ts", ""],
    ["ts", "2026-02-30T00:00:00Z"],
    ["ts", "2026-02-03T00:00:00"],
  ])("%s refuses %o, naming the field", (type, value) => {
    expect(() => convert(type, value)).toThrow(/^Dataset "d": the field "x": .* does not fit/);
  });

  test.each([
    ["s", 1_700_000_000.123, 1_700_000_000_123_000_000n],
    ["s", -0.5, -500_000_000n],
    ["s", 1e-7, 100n],
    ["s", { sec: 1, nanosec: 2 }, 1_000_000_002n],
    ["ms", "1700000000123", 1_700_000_000_123_000_000n],
    ["us", 7, 7000n],
    ["rfc3339", "2023-11-15T00:13:20.123456789+02:00", 1_700_000_000_123_456_789n],
    ["ns", "2023-11-14 22:13:20z", 1_700_000_000_000_000_000n],
  ])("a ts in %s reads %o", (unit, value, expected) => {
    expect(convert("ts", value, { unit })).toBe(expected);
  });

  test.each([
    [12_345, "mV", "V", 12.345],
    [215, "dCel", "Cel", 21.5],
    [0, "Cel", "K", 273.15],
    [212, "[degF]", "Cel", 100],
    [180, "deg/s", "rad/s", Math.PI],
    [60, "circ/min", "deg/s", 360],
    [1, "[g]", "m.s-2", 9.80665],
    [1, "A.h", "C", 3600],
    [1, "kW.h", "MJ", 3.6],
    [1, "bar", "hPa", 1000],
    [1, "G", "uT", 100],
    [0.5, "1", "%", 50],
    [60, "/min", "Hz", 1],
    [1, "MiBy", "kbit", 8388.608],
  ])("%d %s in %s is %d", (value, unit, convert_to, expected) => {
    expect(convert("f64", value, { unit, convert_to })).toBeCloseTo(expected, 10);
  });

  test("a converted integer is rounded", () => {
    expect(convert("list<i16>", [1.2346], { unit: "V", convert_to: "mV" })).toEqual([1235]);
  });
});

describe("the event time", () => {
  const fields = [{ name: "x", type: "f64" }];

  test("comes from the Record's attribute, or else its channel's", () => {
    const timed = dataset(fields, { time: { attr: "at", unit: "ms" } });
    const own = json({}, { attrNames: ["seq", "at"] });
    expect(timed.row({ ...own, attrValues: ["1", "7"] }).time).toBe(7_000_000n);
    expect(timed.row(json({}, { attrs: { at: "8" } })).time).toBe(8_000_000n);
    expect(() => timed.row({ ...own, attrValues: ["1", null] })).toThrow(
      /attribute "at" is required/,
    );
  });

  test("is flagged past max_skew, and never corrected", () => {
    const timed = dataset(fields, { time: { field: "/t", unit: "s", max_skew: "2s" } });
    expect(timed.layout.fields.at(-1)).toMatchObject({ name: "clock_skew", type: "bool" });
    const rows = [2, 3, 7, 8].map((t) => timed.row(json({ t })));
    expect(rows.map(({ data }) => data.clock_skew)).toEqual([true, false, false, true]);
    expect(rows[0].time).toBe(2_000_000_000n);
  });
});
