import fc from "fast-check";
import { expect, test } from "vitest";
import { jsonLine, parseJson, stringifyJson } from "../../src/formats/json/json.js";
import { BadRecordError } from "../../src/support/errors.js";

const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);

test("writes ordinary values as JSON.stringify does", () => {
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit: "binary" }), (value) => {
      expect(stringifyJson(value)).toBe(JSON.stringify(value));
    }),
  );
});

test("writes every digit, non-finite numbers as text and bytes as base64", () => {
  const bytes = Buffer.from([9, 255, 0, 1]).subarray(1);
  const value = {
    n: 2n ** 64n - 1n,
    f: [NaN, Infinity, -Infinity, undefined],
    bytes,
    no: undefined,
  };
  expect(stringifyJson(value)).toBe(
    '{"n":18446744073709551615,"f":["NaN","Infinity","-Infinity",null],"bytes":"/wAB"}',
  );
});

test("names the place of a cycle", () => {
  const value = { list: [{}] };
  value.list[0].back = value;
  expect(() => stringifyJson(value)).toThrow(/at list\[0\]\.back: it contains itself/);
});

test("reads an integer as a bigint only when a number cannot hold it", () => {
  const text = "[9007199254740991,9007199254740993,-9007199254740993,1234567890123456789.5,1e30]";
  expect(parseJson(text)).toEqual([
    2 ** 53 - 1,
    2n ** 53n + 1n,
    -(2n ** 53n) - 1n,
    Number("1234567890123456789.5"),
    1e30,
  ]);
  expect(parseJson("18446744073709551615")).toBe(2n ** 64n - 1n);
});

test("reads the rest of a text alike with and without a big integer in it", () => {
  const awkward = ['{"__proto__":{"a":1}}', '{"a":1,"a":null}', '"\\\\\\"[[1234567890123456789"'];
  fc.assert(
    fc.property(fc.oneof(fc.json(), fc.constantFrom(...awkward)), (text) => {
      const [value] = parseJson(`[${text},12345678901234567890]`);
      expect(stringifyJson(value)).toBe(stringifyJson(parseJson(text)));
      expect(JSON.parse(stringifyJson(value))).toEqual(JSON.parse(text));
    }),
  );
});

test("puts valid JSON on one line and leaves its numbers alone", () => {
  const text = '{\r\n  "a": 12345678901234567890,\n  "b": "x \\n y",\n  "c": 1.10\n}\n';
  expect(jsonLine(text)).toBe('{"a": 12345678901234567890,"b": "x \\n y","c": 1.10}');
});

test.each([
  ["nothing", ""],
  ["a cut object", '{"a":'],
  ["a cut object with a big integer", '{"a":12345678901234567890'],
  ["two values", "1\n2"],
  ["a bare NaN", "[NaN]"],
  ["a line break in a string", '"a\nb"'],
  ["65 levels", nested(65)],
  ["a million levels", nested(1_000_000)],
  ["a number of 1,001 digits", "9".repeat(1001)],
  ["six million objects", `[${"{},".repeat(6_000_000)}0]`],
])("refuses %s", (_, text) => {
  expect(() => parseJson(text)).toThrow(BadRecordError);
  expect(() => jsonLine(text)).toThrow(BadRecordError);
});

test("reads 64 levels", () => expect(stringifyJson(parseJson(nested(64)))).toBe(nested(64)));
