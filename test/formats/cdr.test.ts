import { describe, expect, test } from "vitest";
import { literal } from "../../src/formats/cdr/compile.js";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { stringifyJson } from "../../src/formats/json/json.js";
import { BadRecordError } from "../../src/support/errors.js";
import { cdr, codecOf, hex, schemaOf } from "./cdr-support.js";

function expectRead(codec, bytes, value) {
  expect(codec.decode(bytes)).toStrictEqual(value);
  expect(codec.json(bytes)).toBe(stringifyJson(value));
  const paths = Object.keys(value).map((key) => [key]);
  expect(codec.select(paths)(bytes)).toStrictEqual(Object.values(value));
}

function expectRefused(codec, bytes, reason) {
  for (const read of [codec.decode, codec.json, codec.select([])]) {
    expect(() => read(bytes)).toThrow(BadRecordError);
    expect(() => read(bytes)).toThrow(reason);
  }
}

describe("reading", () => {
  test("reads big-endian messages", () => {
    const codec = codecOf("int16 a\nstring s\nfloat64[1] d\nint64[] n\nfloat32 f");
    const body = "fffe0000 00000003 68690000 00000000 3ff8000000000000 00000001 00000000";
    const bytes = hex(`00000000 ${body} 0000000000000102 40200000`);
    expectRead(codec, bytes, { a: -2, s: "hi", d: [1.5], n: [258n], f: 2.5 });
  });

  test.each([
    ["0002", /parameter list/],
    ["0003", /parameter list/],
    ["0006", /XCDR2/],
    ["0007", /XCDR2/],
    ["000b", /XCDR2/],
    ["7b22", /0x7b22 is not that of CDR/],
  ])("refuses the header %s by name", (header, reason) => {
    expectRefused(codecOf("uint8 a"), hex(`${header} 0000 01`), reason);
  });

  test("does not align the items of an empty sequence", () => {
    expectRead(codecOf("float64[] a\nuint8 b"), cdr("00000000 07"), { a: [], b: 7 });
  });

  test("an empty or constants-only type takes one byte, also when nested", () => {
    expectRead(codecOf(""), cdr("00"), {});
    const codec = codecOf("E[2] e\nK k\nuint8 b", { "p/E": "", "p/K": "int32 ONE=1" });
    expectRead(codec, cdr("00 00 00 09"), { e: [{}, {}], k: {}, b: 9 });
  });

  test.each([
    ["of length 0", "00000000", ""],
    ["without a terminator", "02000000 6869", "hi"],
    ["with invalid UTF-8", "04000000 61ff62 00", "a\ufffdb"],
    ["that needs escapes", "06000000 225c0a0001 00", '"\\\n\0\x01'],
    ["that starts with a byte order mark", "05000000 efbbbf61 00", "\ufeffa"],
  ])("reads a string %s", (_, body, s) => expectRead(codecOf("string s"), cdr(body), { s }));

  test("tells apart short strings that share a slot of the cache", () => {
    for (const s of ["Aa", "BB", "Aa"]) {
      expectRead(codecOf("string s"), encoderFor(schemaOf("string s"))({ s }), { s });
    }
  });

  test("reads a wstring of four bytes a unit, or of two", () => {
    const codec = codecOf("wstring w\nuint8 b");
    const value = { w: "é😀", b: 5 };
    const wide = cdr("03000000 e9000000 3dd80000 00de0000 05");
    expectRead(codec, wide, value);
    expectRead(codec, cdr("03000000 e900 3dd8 00de 05"), value);
    expect(Buffer.from(encoderFor(schemaOf("wstring w\nuint8 b"))(value))).toEqual(wide);
  });

  test("does not take a wide wstring that is cut short for a narrow one", () => {
    expectRefused(codecOf("wstring w"), cdr("02000000 61000000 6200"), /at w: a length of 2/);
  });

  test("holds sequences and strings to their bounds", () => {
    expectRefused(codecOf("uint8[<=2] a"), cdr("03000000 010203"), /at a: .*3 is over the bound/);
    expectRefused(codecOf("string<=2 s"), cdr("04000000 61626300"), /at s: .*over the bound of 2/);
    expectRefused(codecOf("wstring<=1 w"), cdr("02000000 61000000 62000000"), /over the bound/);
    expectRead(codecOf("string<=2 s"), cdr("05000000 c3a9c3a9 00"), { s: "éé" });
  });

  test("allows three bytes of any padding or any number of zeros, and takes more for another definition", () => {
    expectRead(codecOf("uint8 a"), cdr("01 aabbcc"), { a: 1 });
    expectRead(codecOf("uint8 a"), cdr("01 00000000"), { a: 1 });
    expectRefused(codecOf("uint8 a"), cdr("01 00000001"), /4 bytes follow the last field/);
  });

  test.each(["uint8[]", "float64[]", "string[]", "string", "wstring", "E[]"])(
    "checks the length of %s against the bytes that are left",
    (type) => {
      const codec = codecOf(`${type} a`, { "p/E": "" });
      expectRefused(codec, cdr("ffffffff 00"), /at a: a length of 4294967295 does not fit/);
    },
  );

  test("names the field and the byte at fault", () => {
    const codec = codecOf("Item[] items", { "p/Item": "uint32 id\nstring label" });
    const bytes = cdr("02000000 01000000 00000000 02000000 09000000 61");
    expectRefused(
      codec,
      bytes,
      "cannot decode p/msg/Root at items[1].label: a length of 9 does not fit in the 1 bytes left (byte 24 of 25)",
    );
  });

  test("writes JSON by the engine's rules", () => {
    const schema = schemaOf("time t\nint64 i\nuint64 u\nfloat32[] f\nbyte[] b\nint8[] s");
    const bytes = encoderFor(schema)({
      t: { sec: -1, nanosec: 4_000_000_000 },
      i: -(2n ** 63n),
      u: 2n ** 64n - 1n,
      f: [NaN, Infinity, -Infinity, 0.1],
      b: [255, 0, 1],
      s: [-1],
    });
    expect(codecOf(schema.text).json(bytes)).toBe(
      '{"t":{"sec":-1,"nanosec":4000000000},"i":-9223372036854775808,"u":18446744073709551615,' +
        '"f":["NaN","Infinity","-Infinity",0.10000000149011612],"b":"/wAB","s":[-1]}',
    );
  });

  test("reads a large unaligned message, whose bytes it copies", () => {
    const text = "string s\nuint8[] image\nfloat64[] d\nfloat64[300] fixed";
    const d = Array.from({ length: 40_000 }, (_, at) => Math.sin(at));
    const image = new Uint8Array(300_000).map((_, at) => at);
    const value = { s: "ü".repeat(200_000), image, d, fixed: d.slice(0, 300) };
    const bytes = Buffer.concat([hex("00"), encoderFor(schemaOf(text))(value)]).subarray(1);
    expect(codecOf(text).json(bytes) === stringifyJson(value)).toBe(true);
    const decoded = codecOf(text).decode(bytes);
    bytes.fill(0);
    expect(stringifyJson(decoded) === stringifyJson(value)).toBe(true);
  });
});

describe("paths", () => {
  const used = { "p/Item": "time at\nfloat32[2] xy\nbyte[] raw" };
  const text = "Item[] items\nItem one\nstring name";
  const codec = codecOf(text, used);
  const pathsOf = (...dotted) => dotted.map((path) => path.split("."));

  test("an index picks from an array, and a name maps over it", () => {
    const items = [{ xy: [1, 2], raw: [7] }, { xy: [3, 4] }];
    const bytes = encoderFor(schemaOf(text, used))({ items, name: "n" });
    const paths = ["items.xy", "items.1.xy.0", "items.xy.1", "items.0.raw.0", "items.2.xy"];
    expect(codec.select(pathsOf(...paths, "name", "name.length", "no"))(bytes)).toEqual([
      items.map(({ xy }) => xy),
      ...[3, [2, 4], 7, undefined, "n", undefined, undefined],
    ]);
  });

  test.each([
    ["one", { type: "struct", arrayDepth: 0 }],
    ["one.at", { type: "time", arrayDepth: 0 }],
    ["one.at.sec", { type: "int32", arrayDepth: 0 }],
    ["items.raw", { type: "uint8", arrayDepth: 2 }],
    ["items.9.xy", { type: "float32", arrayDepth: 1 }],
    ["one.xy.1", { type: "float32", arrayDepth: 0 }],
    ["one.xy.2", undefined],
    ["one.0", undefined],
    ["one.constructor", undefined],
  ])("the type at %s", (path, type) => expect(codec.typeAt(path.split("."))).toEqual(type));

  test("lists the fields, the shallow ones first", () => {
    expect(codec.fieldPaths().slice(0, 4)).toEqual(["items", "one", "name", "items.at"]);
    expect(codec.fieldPaths()).toContain("one.at.nanosec");
  });
});

describe("awkward schemas", () => {
  /** T0 has `count` fields of T1, and so on down to `leaf`. */
  function chain(levels, count, leaf = "uint8 x", suffix = "") {
    const uses = (level) => Array.from({ length: count }, (_, at) => `T${level}${suffix} f${at}`);
    const types = Array.from({ length: levels }, (_, level) => [
      `p/T${level}`,
      level === levels - 1 ? leaf : uses(level + 1).join("\n"),
    ]);
    return Object.fromEntries(types);
  }

  test("names that mean something in JavaScript are own properties", () => {
    const names = ["__proto__", "constructor", "toJSON", "c", "p", "class"];
    const schema = schemaOf(names.map((name) => `T ${name}`).join("\n"), { "p/T": "uint8 x" });
    const value = Object.fromEntries(names.map((name, x) => [name, { x }]));
    const codec = codecOf(schema.text);
    const bytes = encoderFor(schema)(value);
    expect(Object.entries(codec.decode(bytes))).toEqual(Object.entries(value));
    expect(Object.getPrototypeOf(codec.decode(bytes))).toBe(Object.prototype);
    expect(codec.json(bytes)).toBe(JSON.stringify(value));
    expect(codec.select([["__proto__", "x"]])(bytes)).toEqual([0]);
  });

  test("a name reaches generated source only as escapes", () => {
    const text = '"; `\\\u2028😀';
    expect(literal(text)).toMatch(/^"(\\u[0-9a-f]{4})*"$/);
    expect(JSON.parse(literal(text))).toBe(text);
  });

  test("refuses a type that doubles at every level, or that holds a huge array", () => {
    expect(() => codecOf("T0 t", chain(60, 2))).toThrow(/more than 256 MiB once decoded/);
    expect(() => codecOf("float64[4000000000] a")).toThrow(/fits in a Record/);
  });

  test("compiles a type once, however many paths lead to it", () => {
    const codec = codecOf("T0[] t", chain(30, 8, "uint8 x", "[]"));
    expectRead(codec, cdr("00000000"), { t: [] });
    expect(codec.fieldPaths()).toHaveLength(5000);
  });

  test("allocates nothing for a fixed array that the message lacks", () => {
    expectRefused(codecOf("float64[8000000] a"), cdr("00"), /does not fit in the 1 bytes left/);
  });

  test("refuses a small message that would decode to gigabytes", () => {
    const bytes = Buffer.concat([cdr("40420f00"), Buffer.alloc(1_000_000)]);
    expectRefused(codecOf("T0[] t", chain(60, 1, "")), bytes, /at t: .*256 MiB once decoded/);
  });

  test("reads 64 levels and refuses 65", () => {
    expect(codecOf("T0 t", chain(63, 1)).json(cdr("07"))).toContain('{"x":7}');
    expect(() => codecOf("T0 t", chain(64, 1))).toThrow(/nested more than 64 levels/);
    expect(() => codecOf("T0[] t", chain(63, 1))).toThrow(/nested more than 64 levels/);
    expect(() => codecOf("T0 t", chain(9000, 1))).toThrow(/nested more than 64 levels/);
  });

  test("reads 10,000 fields and refuses more", () => {
    const lines = Array.from({ length: 10_000 }, (_, at) => `uint8 f${at}`).join("\n");
    const bytes = cdr("01".repeat(10_000));
    const codec = codecOf(lines);
    expect(codec.json(bytes)).toBe(JSON.stringify(codec.decode(bytes)));
    expect(() => codecOf(`${lines}\nbool more`)).toThrow(/more than 10000 fields/);
  });
});

describe("encoding", () => {
  test("a missing field takes its default, else zero", () => {
    const schema = schemaOf(
      [
        "bool on True",
        "int64 big -9223372036854775808 # the least",
        'string quoted "a # \\"b\\"" # a comment',
        "string bare two words",
        "float64[] floats [1.5, -inf] # a comment, with a comma",
        `string[] names ["a,b", 'c', ""]`,
        "int8[] none []",
        "int16[2] zeros",
        "Q[1] nested",
      ].join("\n"),
      { "p/Q": "float64 x\nfloat64 w 1" },
    );
    expect(codecOf(schema.text).decode(encoderFor(schema)({}))).toEqual({
      on: true,
      big: -(2n ** 63n),
      quoted: 'a # "b"',
      bare: "two words",
      floats: [1.5, -Infinity],
      names: ["a,b", "c", ""],
      none: [],
      zeros: [0, 0],
      nested: [{ x: 0, w: 1 }],
    });
  });

  test("writes the response of a Trigger as ROS does", () => {
    const encode = encoderFor(schemaOf("bool success\nstring message"));
    const expected = cdr("01000000 03000000 6f6b00");
    expect(Buffer.from(encode({ success: true, message: "ok" }))).toEqual(expected);
  });

  test.each([
    ["uint8[] a", { a: [1, 256] }, /at a\[1\]: 256 is out of the range of uint8/],
    ["int32 a", { a: 1.5 }, /at a: an integer is needed/],
    ["float64 a", { a: "1" }, /a number is needed/],
    ["float64[2] a", { a: [1] }, /2 items are needed, not 1/],
    ["bool[<=1] a", { a: [true, true] }, /over the bound of 1/],
    ["string<=1 a", { a: "ab" }, /over the bound of 1/],
    ["time a", { a: { nsec: 1 } }, /Time has no field "nsec"/],
    ["int32 a 1.5", {}, /its default "1.5" is no int32/],
  ])("refuses a value that does not fit %s", (text, value, reason) => {
    expect(() => encoderFor(schemaOf(text))(value)).toThrow(BadRecordError);
    expect(() => encoderFor(schemaOf(text))(value)).toThrow(reason);
  });
});
