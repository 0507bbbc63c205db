import fc from "fast-check";
import { expect, test } from "vitest";
import { stringifyJson } from "../../src/formats/json/json.js";
import { msgpackToJson, packValue, unpackValue } from "../../src/formats/msgpack/index.js";
import { Scanner } from "../../src/formats/msgpack/scanner.js";

const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const bytes = (size) => fc.uint8Array({ minLength: size, maxLength: size });

/** Every header that can say the length, not only the shortest. */
function header(length, fix, ...wide) {
  const forms = wide.map(([tag, width]) => {
    const head = Buffer.alloc(1 + width, tag);
    head.writeUIntBE(length, 1, width);
    return head;
  });
  return fc.constantFrom(...(fix && length < 16 ? [Buffer.of(fix | length)] : []), ...forms);
}

const sized = (contents, fix, tag) =>
  contents.chain((content) =>
    header(content.length, fix, [tag, 1], [tag + 1, 2], [tag + 2, 4]).map((h) => join(h, content)),
  );
const listed = (lists, fix, tag) =>
  lists.chain((items) =>
    header(items.length, fix, [tag, 2], [tag + 1, 4]).map((head) => join(head, ...items)),
  );
const text = (strings) =>
  sized(
    strings.map((string) => Buffer.from(string, "latin1")),
    0xa0,
    0xd9,
  );

const SIZES = [4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17];
const scalar = fc.oneof(
  fc.constantFrom(0xc0, 0xc2, 0xc3, 0x00, 0x7f, 0xe0, 0xff).map((tag) => Buffer.of(tag)),
  fc.nat(14).chain((at) => bytes(SIZES[at]).map((content) => join([0xca + at], content))),
  fc.oneof(fc.double(), fc.maxSafeInteger(), fc.string({ unit: "binary" })).map(packValue),
  sized(fc.uint8Array(), 0xa0, 0xd9),
  sized(fc.uint8Array(), 0, 0xc4),
);
const key = fc.oneof(
  { weight: 20, arbitrary: text(fc.stringMatching(/^[a-z_]{3,9}$/)) },
  {
    weight: 4,
    arbitrary: text(fc.constantFrom("a", "", "1", "0", "\xff", "\xfe", "__proto__", '"')),
  },
  { weight: 1, arbitrary: scalar },
);
const { encoded } = fc.letrec((tie) => ({
  encoded: fc.oneof(
    { maxDepth: 3 },
    scalar,
    listed(fc.array(tie("encoded"), { maxLength: 5 }), 0x90, 0xdc),
    listed(
      fc.array(
        fc.tuple(key, tie("encoded")).map((pair) => join(...pair)),
        { maxLength: 6 },
      ),
      0x80,
      0xde,
    ),
  ),
}));

function outcome(convert, payload) {
  try {
    return convert(payload);
  } catch (error) {
    return `${error.name}: ${error.message}`;
  }
}

function expectSame(payload) {
  // Neighbours in the same memory must never be read.
  const within = join([0xa1], payload, Buffer.alloc(20, 1)).subarray(1, 1 + payload.length);
  const plain = outcome((given) => stringifyJson(unpackValue(given)), within);
  expect(outcome(msgpackToJson, within)).toBe(plain);
}

test("JSON straight from MessagePack is that of the decoded value, and so is each refusal", () => {
  fc.assert(
    fc.property(encoded, fc.nat(), fc.nat(255), (payload, at, byte) => {
      expectSame(payload);
      expectSame(payload.subarray(0, at % payload.length));
      expectSame(Uint8Array.from(payload).with(at % payload.length, byte));
    }),
    { numRuns: 2000 },
  );
});

test.each([2, 32, 33, 500])("the last of a repeated key wins in a map of %i", (count) => {
  const members = Array.from({ length: count }, (_, n) => [`k${n % (count - 1)}`, { n }]);
  const payload = join([0xde, count >> 8, count & 0xff], ...members.flat().map(packValue));
  expect(msgpackToJson(payload)).toBe(JSON.stringify(Object.fromEntries(members)));
});

test.each([64, 65])("nesting of %i levels is treated as the decoder treats it", (depth) => {
  expectSame(join(Buffer.alloc(depth, 0x91), [1]));
  expectSame(join(Buffer.alloc(3 * depth, Buffer.of(0x81, 0xa1, 0x6b)), [1]));
});

test("the scanner finds the end of a value that arrives a byte at a time", () => {
  const limits = { bytes: Infinity, depth: 64 };
  fc.assert(
    fc.property(encoded, (payload) => {
      const [scanner, stream] = [new Scanner(), join([0], payload, payload)];
      const ends = Array.from(payload, (_, at) =>
        scanner.scan(stream.subarray(0, at + 2), 1, limits),
      );
      expect(ends).toEqual([...Array(payload.length - 1).fill(-1), 1 + payload.length]);
      expect(scanner.scan(stream, 1 + payload.length, limits)).toBe(stream.length);
    }),
    { numRuns: 300 },
  );
});

test("a payload that is like many before it, or nearly, gives what the plain path gives", () => {
  const plain = (payload) => stringifyJson(unpackValue(payload));
  const change = fc.tuple(fc.nat(), fc.nat(255), fc.nat(3));
  const property = fc.property(encoded, encoded, fc.array(change), (one, other, changes) => {
    const shaped = (value) => join([0x82, 0xa1, 0x6b], value, [0xa2, 0xc3, 0xa9], one);
    const usual = shaped(one);
    for (let count = 0; count < 70; count++) outcome(msgpackToJson, usual);
    const near = changes.map(([at, byte, cut]) =>
      Uint8Array.from(usual)
        .with(at % usual.length, byte)
        .subarray(0, usual.length - cut),
    );
    for (const payload of [usual, shaped(other), join(usual, [0]), ...near]) {
      const amidOthers = join(payload, usual).subarray(0, payload.length);
      expect(outcome(msgpackToJson, amidOthers)).toEqual(outcome(plain, payload));
    }
  });
  fc.assert(property, { numRuns: 400 });
});
