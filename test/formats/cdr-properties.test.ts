import { parse } from "@foxglove/rosmsg";
import { MessageReader, MessageWriter } from "@foxglove/rosmsg2-serialization";
import fc from "fast-check";
import { expect, test } from "vitest";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { stringifyJson } from "../../src/formats/json/json.js";
import { JsonText, NUMBER_BYTES_MAX, writeNumber } from "../../src/formats/json/text.js";
import { codecFor } from "../../src/formats/payload.js";
import { valueAt } from "../../src/formats/payload-value.js";
import { BadRecordError } from "../../src/support/errors.js";
import { randomMessage, withPlainArrays } from "./cdr-support.js";

const runs = { numRuns: 400 };
const codec = (schema) => codecFor({ encoding: "cdr", schema });
// Without a name, Foxglove takes the root for a duplicate of any type with the same fields.
const definitions = ({ text }) => parse(`MSG: p/Root\n${text}`, { ros2: true });

function unaligned(bytes, offset) {
  const padded = new Uint8Array(offset + bytes.length + 9).fill(0xee);
  padded.set(bytes, offset);
  return padded.subarray(offset, offset + bytes.length);
}

test("decodes what Foxglove writes, at any offset in a buffer", () => {
  fc.assert(
    fc.property(randomMessage, fc.nat(7), ({ schema, value }, offset) => {
      // Foxglove's writer cuts other strings short. Its reader is right, and covers them below.
      fc.pre(/^[ -~]*$/.test(stringifyJson(value)));
      const bytes = new MessageWriter(definitions(schema)).writeMessage(value);
      expect(codec(schema).decode(unaligned(bytes, offset))).toStrictEqual(value);
    }),
    runs,
  );
});

test("encodes what Foxglove reads", () => {
  fc.assert(
    fc.property(randomMessage, ({ schema, value }) => {
      const bytes = encoderFor(schema)(value);
      const reader = new MessageReader(definitions(schema));
      expect(withPlainArrays(reader.readMessage(bytes))).toStrictEqual(value);
      expect(reader.lastReadByteLength()).toBe(bytes.length);
    }),
    runs,
  );
});

test("JSON made from the bytes is the JSON of the value", () => {
  fc.assert(
    fc.property(randomMessage, ({ schema, value }) => {
      expect(codec(schema).json(encoderFor(schema)(value))).toBe(stringifyJson(value));
    }),
    runs,
  );
});

test("selecting paths gives what picking them from the whole value gives", () => {
  const steps = fc.constantFrom("f0", "f0", "f1", "f2", "f5", "0", "2", "sec");
  const somePaths = fc.array(fc.array(steps, { maxLength: 4 }), { maxLength: 8 });
  fc.assert(
    fc.property(randomMessage, somePaths, ({ schema, value }, paths) => {
      const { select, typeAt } = codec(schema);
      const expected = paths.map((path) => (typeAt(path) ? valueAt(value, path) : undefined));
      expect(select(paths)(encoderFor(schema)(value))).toStrictEqual(expected);
    }),
    runs,
  );
});

test("every reader refuses a message that is cut short, and says where", () => {
  fc.assert(
    fc.property(randomMessage, fc.nat(), ({ schema, value }, cut) => {
      const bytes = encoderFor(schema)(value);
      const { decode, json, select } = codec(schema);
      // This leaves the rest of the message in the shared scratch buffer.
      decode(bytes);
      for (const read of [decode, json, select([["f0"]])]) {
        const attempt = () => read(bytes.subarray(0, cut % bytes.length));
        expect(attempt).toThrow(BadRecordError);
        expect(attempt).toThrow(/(too early|bytes left|a CDR header) \(byte \d+ of \d+\)$/);
      }
    }),
    runs,
  );
});

test("the readers agree on a damaged message, and throw only BadRecordError", () => {
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
  const outcome = (read) => {
    try {
      return read();
    } catch (error) {
      expect(error).toBeInstanceOf(BadRecordError);
      expect(error.message).not.toMatch(/DataView|last field.*-|: -\d/);
      return error.message;
    }
  };
  fc.assert(
    fc.property(randomMessage, damage, ({ schema, value }, changes) => {
      const bytes = encoderFor(schema)(value);
      for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
      const { decode, json, select } = codec(schema);
      const expected = outcome(() => stringifyJson(decode(bytes)));
      expect(outcome(() => json(bytes))).toBe(expected);
      expect(outcome(() => select([])(bytes) && expected)).toBe(expected);
    }),
    { numRuns: 800 },
  );
});

test("numbers are written as String writes them, and few are left to it", () => {
  const bytes = Buffer.alloc(NUMBER_BYTES_MAX);
  const view = new DataView(bytes.buffer);
  const double = new Float64Array(1);
  const pattern = new BigUint64Array(double.buffer);
  const wrong = [];
  let written = 0;
  let tried = 0;
  const checkAround = (value) => {
    for (const step of [-1n, 0n, 1n]) {
      double[0] = value;
      pattern[0] += step;
      const end = writeNumber(view, 0, double[0]);
      tried++;
      if (end < 0) continue;
      written++;
      if (bytes.toString("latin1", 0, end) !== String(double[0])) wrong.push(double[0]);
    }
  };
  for (let exponent = -102; exponent < 18; exponent++) {
    for (let digits = 1; digits < 100; digits++) checkAround(Number(`${digits}e${exponent}`));
  }
  for (let exponent = -340; exponent < 60; exponent++) checkAround(2 ** exponent);
  for (let index = 0; index < 50_000; index++) {
    const value = Math.sin(index) * 10 ** ((index % 40) - 27);
    for (const variant of [value, Math.fround(value), Math.round(value)]) checkAround(variant);
  }
  expect(wrong).toEqual([]);
  expect(written / tried).toBeGreaterThan(0.75);
});

test("an integer of 64 bits is written as String writes it", () => {
  const nearWholeSecond = fc
    .tuple(fc.bigInt(0n, 9_223_372_035n), fc.bigInt(-2048n, 2048n))
    .map(([seconds, nanos]) => seconds * 10n ** 9n + nanos);
  const anywhere = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n);
  const out = new JsonText();
  const property = fc.property(fc.oneof(anywhere, nearWholeSecond), (value) => {
    out.clear();
    out.int64(value);
    expect(String(out)).toBe(String(value));
  });
  fc.assert(property, { numRuns: 5000 });
});
