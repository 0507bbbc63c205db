import fc from "fast-check";
import { expect, test } from "vitest";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { JsonLines } from "../../src/formats/json/lines.js";
import { packValue } from "../../src/formats/msgpack/index.js";
import { RecordView } from "../../src/formats/record-view.js";
import { RECORD_SHAPE, TIME_FORMATS } from "../../src/record/shape.js";
import { BadRecordError } from "../../src/support/errors.js";

const text = fc.string({ unit: "grapheme", maxLength: 6 });
const schema = { name: "a/msg/B", encoding: "ros2msg", text: "string s\nfloat64 x" };
const content = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }).map((value) => ["msgpack", packValue(value)]),
  fc.json({ maxDepth: 2 }).map((json) => ["json", Buffer.from(json)]),
  fc.record({ s: text, x: fc.double() }).map((value) => ["cdr", encoderFor(schema)(value)]),
);
const record = fc
  .record({
    names: fc.record({ topic: text, origin: text, idPrefix: text }),
    content,
    attr: fc.option(text),
    time: fc.bigInt(-(2n ** 62n), 2n ** 62n),
    serial: fc.maxSafeNat(),
  })
  .map(({ names, content: [encoding, payload], attr, ...rest }) => ({
    ...{ ...rest, payload, attrValues: [attr] },
    channel: { ...names, encoding, schema, attrNames: ["é"] },
  }));
const shape = fc.record({
  format: fc.constantFrom("record", "flat"),
  time_key: text,
  time_format: fc.constantFrom(...TIME_FORMATS),
});

test("a batch's bytes are each Record's JSON, a line each", () => {
  const property = fc.property(fc.array(record, { maxLength: 5 }), shape, (records, shape) => {
    const views = records.map((record) => new RecordView(record, shape));
    const lines = new JsonLines(shape);
    lines.add(views);
    const texts = views.map((_, at) => String(lines.bytes(at, at + 1)));
    expect(texts).toEqual(views.map((view) => `${view.json()}\n`));
    expect(lines.count).toBe(views.length);
  });
  fc.assert(property, { numRuns: 300 });
});

test("a payload that cannot be read refuses its batch, and leaves nothing in the next", () => {
  const channel = { topic: "/t", origin: "r", idPrefix: "p", encoding: "cdr", schema };
  const viewOf = (payload) => new RecordView({ channel, payload, time: 1n, serial: 2 });
  const good = encoderFor(schema)({ s: "text", x: 1 });
  const lines = new JsonLines(RECORD_SHAPE);
  expect(() => lines.add([viewOf(good), viewOf(good.subarray(0, 14))])).toThrow(BadRecordError);
  lines.clear();
  lines.add([viewOf(good)]);
  expect(String(lines.bytes(0, lines.count))).toBe(
    '{"id":"p-2","origin":"r","topic":"/t","time":1,"data":{"s":"text","x":1}}\n',
  );
});
