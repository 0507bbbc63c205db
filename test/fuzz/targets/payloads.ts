import assert from "node:assert/strict";
import { parseJson, stringifyJson } from "../../../src/formats/json/json.js";
import { ReadingParser, readingJson } from "../../../src/formats/json/reading.js";
import { packValue } from "../../../src/formats/msgpack/index.js";
import { codecFor } from "../../../src/formats/payload.js";
import { mutateBytes, mutateText, mutateValue } from "../mutate.js";
import { attempt, hexes, type Target } from "../target.js";

export const MSGPACK_TOKENS = hexes(
  "c0 c1 c3 80 81 90 91 a0 a161 c400 c700ff c70cff d40000 d6ff d700 d7ff ca cb cf d3 d9 dcffff ddffffffff dfffffffff dbffffffff a95f5f70726f746f5f5f",
);

const JSON_TOKENS = [
  ..."[]{}:,.-e",
  '"a":',
  ...["null", "NaN", "-Infinity"],
  "\\u",
  "\\ud800",
  "18446744073709551616",
  "00",
];

const VALUES = [
  { pose: { x: 1.5, y: -2, frame: "map" }, ok: true, none: null, list: [1, 300, 70_000, -40] },
  { text: 'é😀\n"\\', long: "x".repeat(300), big: 2n ** 63n, bytes: Buffer.from("abc"), 7: 1e-7 },
  [[], {}, [{ a: [] }], -(2n ** 60n), 0.1],
];

/** Going straight to JSON must give what decoding gives, and refuse what it refuses. */
function readBothWays(encoding: string, bytes: Uint8Array) {
  const codec = codecFor({ encoding });
  const decoded = attempt(() => codec.decode(bytes));
  const text = attempt(() => codec.json(bytes));
  attempt(() => codec.select([["pose", "x"], ["list", "1"], ["__proto__"]])(bytes));
  assert.equal(text.length, decoded.length);
  if (decoded.length === 0) return false;
  const direct = stringifyJson(parseJson(text[0]));
  assert.deepEqual(JSON.parse(direct), JSON.parse(stringifyJson(decoded[0])));
  return true;
}

/** A mutated value as MessagePack. One that the packer refuses stays as it was. */
export function packMutated(random, value) {
  const [packed = packValue(value)] = attempt(() => packValue(mutateValue(random, value)));
  return Buffer.from(packed);
}

export const msgpack: Target = () => (random) => {
  const value = random.pick(VALUES);
  const bytes = random.oneIn(2) ? packMutated(random, value) : packValue(value);
  const given = random.oneIn(4) ? bytes : mutateBytes(random, bytes, MSGPACK_TOKENS);
  return readBothWays("msgpack", given);
};

export function mutateJson(random, text: string) {
  if (random.oneIn(3)) return mutateBytes(random, Buffer.from(text));
  if (random.oneIn(2)) return Buffer.from(mutateText(random, text, JSON_TOKENS));
  return Buffer.from(JSON.stringify(mutateValue(random, JSON.parse(text))));
}

export const json: Target = () => (random) =>
  readBothWays("json", mutateJson(random, stringifyJson(random.pick(VALUES))));

export const reading: Target = () => {
  const numbers = [1.5, -2.25, 0, 0, 0, 0.6, 0.8, 0.5, 0, -0.1];
  const texts = [undefined, { sec: 12, nanosec: 5 }].map((stamp) =>
    readingJson("robot-1", 1_700_000_000_123_456_000n, numbers, stamp),
  );
  const parser = new ReadingParser();
  const read = (bytes) =>
    attempt(() => parser.read(bytes)).map(({ robot, timeMs, x, y, z }) => [robot, timeMs, x, y, z]);
  return (random) => {
    const bytes = mutateJson(random, random.pick(texts));
    const scanned = read(bytes);
    // A leading space keeps it from the scanner, and so it goes to the JSON parser.
    assert.deepEqual(scanned, read(Buffer.concat([Buffer.from(" "), bytes])));
    return scanned.length > 0;
  };
};
