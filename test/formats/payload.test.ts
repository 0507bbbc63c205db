import { expect, test } from "vitest";
import { packValue } from "../../src/formats/msgpack/index.js";
import { codecFor } from "../../src/formats/payload.js";
import { BadRecordError } from "../../src/support/errors.js";
import { hex, schemaOf } from "./cdr-support.js";

const value = { n: 2n ** 63n, items: [{ x: 1 }, { y: 2 }], by: { 7: "seven" }, none: null };
const text = '{"n":9223372036854775808,"items":[{"x":1},{"y":2}],"by":{"7":"seven"},"none":null}';

test.each([
  ["json", Buffer.from(`\ufeff${text}\r\n`)],
  ["msgpack", packValue(value)],
])("%s is decoded, written as JSON and picked from", (encoding, bytes) => {
  const codec = codecFor({ encoding });
  expect(codec.decode(bytes)).toEqual(value);
  expect(codec.json(bytes)).toBe(text);
  expect(codec.typeAt).toBeUndefined();
  const select = (...paths) => codec.select(paths.map((path) => path.split(".")))(bytes);
  expect(select("items.x", "items.1.y", "by.7", "none")).toEqual([
    [1, undefined],
    2,
    "seven",
    null,
  ]);
  const absent = ["items.z", "items.2", "items.length", "none.a", "by.constructor", "by.7.0"];
  expect(select(...absent)).toEqual(absent.map(() => undefined));
});

test("JSON that is not UTF-8 is refused", () => {
  expect(() => codecFor({ encoding: "json" }).json(hex("22ff22"))).toThrow(/not UTF-8/);
});

test.each([
  [{ encoding: "flatbuffer" }, /message encoding "flatbuffer" is not supported/],
  [{ encoding: "ros1", schema: schemaOf("") }, /is "ros2msg", not "ros1msg"/],
  [{ encoding: "cdr" }, /without a schema/],
  [{ encoding: "cdr", schema: { ...schemaOf(""), encoding: "ros2idl" } }, /encoding "ros2idl"/],
  [{ encoding: "cdr", schema: { ...schemaOf(""), text: null } }, /p\/msg\/Root.*msg_dirs/],
  [{ encoding: "cdr", schema: schemaOf("#".repeat(5_000_000)) }, /longer than/],
])("a channel that cannot be decoded says why (%#)", (channel, reason) => {
  expect(() => codecFor(channel)).toThrow(BadRecordError);
  expect(() => codecFor(channel)).toThrow(reason);
});

test("equal schemas share a codec, until many others have been used", () => {
  const codecOf = (name) => codecFor({ encoding: "cdr", schema: schemaOf(`bool ${name}`) });
  const first = codecOf("a");
  expect(codecOf("a")).toBe(first);
  for (let index = 0; index < 512; index++) codecOf(`b${index}`);
  expect(codecOf("a")).not.toBe(first);
});

test("a schema that fails is not parsed again", () => {
  let reads = 0;
  const schema = Object.defineProperty(schemaOf(""), "text", { get: () => `bad${reads++ * 0}` });
  expect(() => codecFor({ encoding: "cdr", schema })).toThrow(/is not of the form/);
  const before = reads;
  expect(() => codecFor({ encoding: "cdr", schema })).toThrow(/is not of the form/);
  expect(reads).toBe(before);
});

test("a Header of the first ROS 1 releases, which had it in roslib, is read as any other", () => {
  const text = `Header header\nuint8 level\n${"=".repeat(80)}\nMSG: roslib/Header\nuint32 seq\ntime stamp\nstring frame_id`;
  const schema = { name: "p/Root", encoding: "ros1msg", text };
  const payload = Buffer.from("090000000100000002000000010000006107", "hex");
  expect(codecFor({ encoding: "ros1", schema }).decode(payload)).toEqual({
    header: { stamp: { sec: 1, nanosec: 2 }, frame_id: "a" },
    level: 7,
  });
});
