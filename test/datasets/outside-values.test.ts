import { expect, test } from "vitest";
import { datasetConfig } from "../../src/plugins/datasets/config.js";
import { Dataset } from "../../src/plugins/datasets/dataset.js";

const parse = (...fields) =>
  datasetConfig.safeParse({
    id: "a",
    match: { topic: "/a" },
    fields: fields.map((field, at) => ({ id: 1000 + at, name: `f${at}`, ...field })),
  });

test("a field can be the origin, or have a default in the payload's unit", () => {
  const speed = { type: "f64", default: 36, unit: "km/h", convert_to: "m/s", required: true };
  const dataset = new Dataset(parse({ type: "str", from_origin: true }, speed).data);
  const channel = { topic: "/a", encoding: "json", origin: "r17" };
  const rowOf = (text) => dataset.row({ channel, time: 0n, payload: Buffer.from(text) }).data;
  expect(rowOf('{"f0":"other","f1":null}')).toEqual({ f0: "r17", f1: 10 });
  expect(rowOf('{"f1":0}')).toEqual({ f0: "r17", f1: 0 });
});

test.each([
  [{ type: "u8", default: 256 }, "256 does not fit u8"],
  [{ type: "f64", from_origin: true }, "an origin is a str"],
  [{ type: "str", from_origin: true, from: "/b" }, 'give either "from" or "from_origin"'],
])("%j is refused", (field, message) => {
  expect(parse(field).error.issues[0].message).toBe(message);
});
