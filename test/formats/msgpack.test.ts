import fc from "fast-check";
import { Packr } from "msgpackr";
import { expect, test } from "vitest";
import { stringifyJson } from "../../src/formats/json/json.js";
import { packValue, unpackValue } from "../../src/formats/msgpack/index.js";
import { RECORD_BYTES_MAX } from "../../src/record/record.js";
import { BadRecordError } from "../../src/support/errors.js";
import { hex } from "./cdr-support.js";

const peer = new Packr({ useRecords: false, int64AsType: "auto", variableMapSize: true });
const nested = (depth) => JSON.parse("[".repeat(depth) + "]".repeat(depth));

const { value: anyValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, true, false),
    fc.double().filter((number) => !Object.is(number, -0)),
    fc.integer({ min: -70_000, max: 70_000 }),
    fc.maxSafeInteger(),
    fc.bigInt(2n ** 53n + 1n, 2n ** 64n - 1n),
    fc.bigInt(-(2n ** 63n), -(2n ** 54n)),
    fc.string({ unit: "binary", maxLength: 300 }),
    fc.uint8Array(),
    fc.array(tie("value"), { maxLength: 20, size: "max" }),
    fc.dictionary(fc.stringMatching(/^[a-z]{0,4}$/), tie("value"), { noNullPrototype: true }),
  ),
}));

test("msgpackr reads what we pack, and we read what it packs", () => {
  fc.assert(
    fc.property(anyValue, (value) => {
      expect(unpackValue(packValue(value))).toStrictEqual(value);
      expect(stringifyJson(peer.unpack(packValue(value)))).toBe(stringifyJson(value));
      expect(unpackValue(peer.pack(value))).toStrictEqual(value);
    }),
    { numRuns: 300 },
  );
});

test.each([15, 16, 31, 32, 127, 128, 129, 255, 256, 32768, 32769, 65535, 65536])(
  "packs sizes and integers of %i",
  (size) => {
    const map = Object.fromEntries(Array.from({ length: size }, (_, at) => [`k${at}`, 0]));
    const value = [size, -size, "s".repeat(size), new Uint8Array(size), Array(size).fill(1), map];
    const bytes = packValue(value);
    expect(stringifyJson(peer.unpack(bytes)) === stringifyJson(value)).toBe(true);
    expect(stringifyJson(unpackValue(bytes)) === stringifyJson(value)).toBe(true);
  },
);

test("a large safe integer is packed as an integer", () => {
  expect(packValue(2 ** 40)).toEqual(hex("cf 0000010000000000"));
});

test("gives bytes that later calls leave alone, even a call from toJSON", () => {
  const first = packValue(["a", { toJSON: () => packValue("inner").length }]);
  packValue("b".repeat(100));
  expect(unpackValue(first)).toEqual(["a", 6]);
});

test.each([
  ["undefined", { a: undefined, b: [undefined] }, { b: [null] }],
  ["a Date", [new Date(0), new Date(NaN)], ["1970-01-01T00:00:00.000Z", null]],
  ["a Map", new Map([[1, new Set(["a"])]]), { 1: ["a"] }],
  ["typed arrays", [Float32Array.of(1.5), BigInt64Array.of(-1n)], [[1.5], [-1]]],
  ["an ArrayBuffer", Uint8Array.of(1).buffer, Uint8Array.of(1)],
  ["a Buffer", Buffer.from([1]), Uint8Array.of(1)],
  ["an Error", new RangeError("far"), { name: "RangeError", message: "far" }],
  ["toJSON", new URL("file:///a"), "file:///a"],
  ["a lone surrogate", "\ud800", "\ufffd"],
  ["one object twice", Array(2).fill({ a: 1 }), [{ a: 1 }, { a: 1 }]],
  ["64 levels", nested(64), nested(64)],
])("stores %s", (_, value, stored) => expect(unpackValue(packValue(value))).toStrictEqual(stored));

test("keeps __proto__ as an own key", () => {
  const text = '{"a":1,"__proto__":{"b":2},"constructor":3}';
  const value = unpackValue(packValue(JSON.parse(text)));
  expect(JSON.stringify(value)).toBe(text);
  expect(Object.getPrototypeOf(value)).toBe(Object.prototype);
});

const cycle = { a: [] };
cycle.a.push(cycle);
const doubling = Array.from({ length: 40 }).reduce((inner) => [inner, inner], 0);

test.each([
  ["a cycle", () => cycle, /at a\[0\]: it contains itself/],
  ["65 levels", () => nested(65), /nested more than 64 levels/],
  ["a function", () => ({ a: [0, () => 1] }), /at a\[1\]: a function is not data/],
  ["a symbol", () => ({ s: Symbol() }), /at s: a symbol is not data/],
  ["a Promise", () => ({ p: Promise.resolve() }), /at p: a Promise is not data/],
  ["an object as a key", () => new Map([[{}, 1]]), /a key of a map/],
  ["65 bits", () => ({ n: 2n ** 64n }), /at n: an integer must fit in 64 bits/],
  ["too many bytes", () => ({ b: new Uint8Array(RECORD_BYTES_MAX) }), /at b: .*at most 64 MiB/],
  ["a huge sparse array", () => new Array(2 ** 32 - 1), /256 MiB once decoded/],
  ["a value that doubles at every level", () => doubling, /256 MiB once decoded/],
])("refuses to pack %s", (_, make, reason) => {
  expect(() => packValue(make())).toThrow(
    expect.objectContaining({ name: "BadRecordError", message: expect.stringMatching(reason) }),
  );
});

test("reads timestamps, Fluent's EventTime and unknown extensions", () => {
  const dates = [new Date(5000), new Date(2 ** 33 * 1000 + 250), new Date(-1000)];
  expect(unpackValue(new Packr({ useTimestamp32: false }).pack(dates))).toEqual([
    { sec: 5, nanosec: 0 },
    { sec: 2 ** 33, nanosec: 250_000_000 },
    { sec: -1, nanosec: 0 },
  ]);
  expect(unpackValue(hex("d700 00000001 00000002"))).toEqual({ sec: 1, nanosec: 2 });
  expect(unpackValue(hex("d572 0102"))).toEqual({ type: 0x72, data: Uint8Array.of(1, 2) });
  expect(unpackValue(peer.pack([undefined]))).toEqual([null]);
});

test.each([
  ["", /1 bytes are needed and 0 are left/],
  ["dd ffffffff", /4294967295 values cannot fit/],
  ["c6 ffffffff", /4294967295 bytes are needed/],
  ["01 02", /at byte 1: more bytes follow/],
  ["c1", /starts no value/],
  ["81 90 01", /a key of a map/],
  [`${"91".repeat(65)}00`, /nested more than 64 levels/],
])("refuses the bytes %s", (bytes, reason) => {
  expect(() => unpackValue(hex(bytes))).toThrow(reason);
});

test("random bytes give a value or a BadRecordError", () => {
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 12 }), (bytes) => {
      try {
        JSON.parse(stringifyJson(unpackValue(bytes)));
      } catch (error) {
        expect(error).toBeInstanceOf(BadRecordError);
      }
    }),
    { numRuns: 2000 },
  );
});
