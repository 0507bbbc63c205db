import { parse } from "@foxglove/rosmsg";
import { MessageReader, MessageWriter } from "@foxglove/rosmsg2-serialization";
import { expect, test } from "vitest";
import { fieldDropper } from "../../src/formats/drop-fields.js";
import { packValue } from "../../src/formats/msgpack/index.js";
import { codecFor } from "../../src/formats/payload.js";

const RULE = "=".repeat(80);
const text = `uint8 flag
string<=9 name
Point a
float64[] none
Point[] path
Point[2] pair
Empty empty
string[<=3] words
uint8[] blob
int16 small
float64 last
${RULE}
MSG: t/Point
bool ok
float64 x
${RULE}
MSG: t/Empty
`;
const channel = {
  topic: "/t",
  encoding: "cdr",
  schema: { name: "t/msg/T", encoding: "ros2msg", text },
};
const point = (x) => ({ ok: true, x });
const message = () => ({
  ...{ flag: 1, name: "secret", a: point(1.5), none: [], path: [point(2), point(3), point(4)] },
  ...{ pair: [point(5), point(6)], empty: {}, words: ["a", "bcd"], blob: [1, 2, 3] },
  ...{ small: -2, last: 7.25 },
});
const definitionsOf = (source) => parse(source, { ros2: true });
const payload = new MessageWriter(definitionsOf(text)).writeMessage(message());

function without(value, [name, ...rest]) {
  if (Array.isArray(value)) for (const item of value) without(item, [name, ...rest]);
  else if (rest.length === 0) delete value[name];
  else if (value[name]) without(value[name], rest);
}

const plain = (value) =>
  JSON.parse(JSON.stringify(value, (_, item) => (ArrayBuffer.isView(item) ? [...item] : item)));

test("each field and each pair of fields leaves CDR that another library reads and writes alike", () => {
  const paths = [...Object.keys(message()), "a.ok", "a.x", "path.ok", "path.x", "pair.x"];
  for (const fields of paths.flatMap((one, at) => paths.slice(at).map((two) => [one, two]))) {
    const { schema, drop } = fieldDropper(channel, fields);
    const expected = message();
    for (const field of fields) without(expected, field.split("."));
    const [definitions, reduced] = [definitionsOf(schema.text), drop(payload)];
    expect(plain(new MessageReader(definitions).readMessage(reduced))).toEqual(expected);
    expect([...reduced]).toEqual([...new MessageWriter(definitions).writeMessage(expected)]);
    expect(plain(codecFor({ encoding: "cdr", schema }).decode(reduced))).toEqual(expected);
  }
});

test("big-endian messages and both widths of a wstring keep their bytes", () => {
  const schema = { ...channel.schema, text: "uint8 gone\nwstring w\nuint16 n" };
  const { drop } = fieldDropper({ ...channel, schema }, ["gone"]);
  for (const rest of ["00000001 00000041 0102", "00000001 0041 0102"]) {
    const bytes = (hex) => Buffer.from(hex.replaceAll(" ", ""), "hex");
    expect(drop(bytes(`00000000 09000000 ${rest}`))).toEqual(bytes(`00000000 ${rest}`));
  }
});

test("a field that the type lacks, an index, and a damaged message are refused", () => {
  expect(() => fieldDropper(channel, ["lastt"])).toThrow('to drop; did you mean "last"?');
  expect(() => fieldDropper(channel, ["path.0.x"])).toThrow("leave the index out");
  expect(() => fieldDropper({ ...channel, encoding: "flatbuffer" }, ["x"])).toThrow(
    "not supported",
  );
  const { drop } = fieldDropper(channel, ["name"]);
  for (let length = 0; length < payload.length; length++) {
    expect(() => drop(payload.subarray(0, length))).toThrow("cannot decode t/msg/T");
  }
});

test.each([
  ["json", (value) => Buffer.from(JSON.stringify(value))],
  ["msgpack", packValue],
])("%s loses a field in every way that it can be written", (encoding, encode) => {
  const untyped = { topic: "/t", encoding };
  const { drop, unseen } = fieldDropper(untyped, ["a.b", "list.1", "never"]);
  const value = { a: [{ b: 1, c: 2 }], "a.b": 3, "a/b/c": 4, "a.c": 5, list: [6, 7], b: 8 };
  expect(codecFor(untyped).decode(drop(encode(value)))).toEqual({
    ...{ a: [{ c: 2 }], "a.c": 5, list: [6, null], b: 8 },
  });
  expect([...unseen]).toEqual(["never"]);
});

test("JSON keeps every digit, and a repeated key hides no field", () => {
  const { drop } = fieldDropper({ topic: "/t", encoding: "json" }, ["a.b"]);
  const dropped = drop(Buffer.from('{"a":{"b":"secret"},"a":{},"n":18446744073709551615}'));
  expect(String(dropped)).toBe('{"a":{},"n":18446744073709551615}');
});
