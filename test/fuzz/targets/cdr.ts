import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { cdrCodec } from "../../../src/formats/cdr/codec.js";
import { encoderFor } from "../../../src/formats/cdr/encoder.js";
import { stringifyJson } from "../../../src/formats/json/json.js";
import { openDefinitions } from "../../../src/formats/msg/definitions.js";
import { typeHash } from "../../../src/formats/msg/type-hash.js";
import { valueAt } from "../../../src/formats/payload-value.js";
import { RULE, randomMessage, schemaOf } from "../../formats/cdr-support.js";
import { mutateBytes, mutateText } from "../mutate.js";
import { attempt, type Target } from "../target.js";

const WORDS = [
  ...["bool", "char", "uint8", "int16", "int64", "float32", "float64", "string", "wstring", "time"],
  ...["[]", "[3]", "[<=2]", "[256]", "[65536]", "[9999999999]", "<=4", "=", "#", "---", "'", ","],
  ...["Header", "Root", "p/Root", "T0", "p/T0[] more\n", `\n${RULE}\nMSG: p/T0\n`, "MSG:", "0x1f"],
];

const ODD = `# Every kind of line.
int32 LIMIT=5
wstring name "wide"
wstring<=4[<=2] names ["a", 'b']
string<=8 text 'it' # remark
float64[3] spread [1.5, -inf, nan]
int64 count -3
bool on true
uint8[] data [1, 2]
T0[2] inner`;

function seeds() {
  const bundled = openDefinitions([]);
  const real = (name, value) => ({ schema: bundled.schemaFor(name), value });
  const header = { frame_id: "map" };
  const odd = { schema: schemaOf(ODD, { "p/T0": "" }), value: {} };
  return [
    ...fc.sample(randomMessage, { seed: 1, numRuns: 24 }),
    ...[odd, odd, odd],
    real("nav_msgs/msg/Odometry", { header, child_frame_id: "base" }),
    real("tf2_msgs/msg/TFMessage", { transforms: [{ header }, { header }] }),
    real("sensor_msgs/msg/JointState", { name: ["a", "é"], position: [1, 2] }),
    real("sensor_msgs/msg/PointCloud2", { fields: [{ name: "x" }], data: new Uint8Array(5000) }),
  ].map(({ schema, value }) => ({ schema, bytes: encoderFor(schema)(value) }));
}

function readersOf(schema) {
  const codec = cdrCodec(schema);
  const some = codec.fieldPaths().filter((_, index) => index % 3 === 0 && index < 30);
  const paths = some.map((path) => path.split("."));
  return { codec, paths, select: codec.select(paths) };
}

/** The three readers are compiled apart, and must agree on every message. */
function readAllWays({ codec, paths, select }, bytes) {
  const decoded = attempt(() => codec.decode(bytes));
  const json = attempt(() => codec.json(bytes));
  const selected = attempt(() => select(bytes));
  assert.deepEqual([json.length, selected.length], [decoded.length, decoded.length]);
  if (decoded.length === 0) return false;
  assert.deepEqual(JSON.parse(json[0]), JSON.parse(stringifyJson(decoded[0])));
  const wanted = paths.map((path) => valueAt(decoded[0], path));
  assert.deepEqual(selected[0], wanted);
  return true;
}

export const cdr: Target = () => {
  const all = seeds().map(({ schema, bytes }) => ({ readers: readersOf(schema), bytes }));
  return (random) => {
    const { readers, bytes } = random.pick(all);
    return readAllWays(readers, mutateBytes(random, bytes));
  };
};

export const cdrSchema: Target = () => {
  const all = seeds();
  return (random) => {
    const seed = random.pick(all);
    const schema = { ...seed.schema, text: mutateText(random, seed.schema.text, WORDS) };
    const [readers] = attempt(() => readersOf(schema));
    if (!readers) return false;
    assert.match(typeHash(schema), /^RIHS01_[0-9a-f]{64}$/);
    const [own] = attempt(() => encoderFor(schema)({}));
    if (own) assert(readAllWays(readers, own), "what the encoder wrote cannot be read");
    readAllWays(readers, seed.bytes);
    readAllWays(readers, mutateBytes(random, own?.length < 50_000 ? own : seed.bytes));
    return true;
  };
};

export const msg: Target = (dir) => {
  const folder = join(dir, "p", "msg");
  mkdirSync(folder, { recursive: true });
  const definitions = openDefinitions([dir]);
  return (random) => {
    const changed = random.pick(["Root", "Root", "T0"]);
    for (const [name, text] of Object.entries({ Root: ODD, T0: "Header header\nint8 x 1" })) {
      const mutated = random.oneIn(4)
        ? mutateBytes(random, Buffer.from(text))
        : mutateText(random, text, WORDS);
      writeFileSync(join(folder, `${name}.msg`), name === changed ? mutated : text);
    }
    const [schema] = attempt(() => definitions.schemaFor("p/msg/Root"));
    if (schema) attempt(() => encoderFor(schema)({}));
    return schema !== undefined;
  };
};
