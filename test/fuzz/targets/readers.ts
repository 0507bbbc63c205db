/** What looks into a payload on its way: a Destination's `drop`, the latched messages and the tables. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { encoderFor } from "../../../src/formats/cdr/encoder.js";
import { fieldDropper } from "../../../src/formats/drop-fields.js";
import { openDefinitions } from "../../../src/formats/msg/definitions.js";
import { codecFor } from "../../../src/formats/payload.js";
import { tableFormatOf } from "../../../src/formats/tables/table-file.js";
import { TopicTables } from "../../../src/formats/tables/topic-tables.js";
import { Latched } from "../../../src/storage/latched.js";
import { range } from "../../support/basics.js";
import { MemoryDisk } from "../../support/memory-disk.js";
import { mutateBytes, mutateText } from "../mutate.js";
import { attempt, checkClear, type Target } from "../target.js";
import { mutateJson, packMutated } from "./payloads.js";

const transform = (child_frame_id) => ({
  header: { stamp: { sec: 1, nanosec: 2 }, frame_id: "map" },
  child_frame_id,
  transform: { translation: { x: 1.5, y: 0, z: -2 } },
});
const VALUE = { transforms: [transform("base"), transform("é")] };

/** Gives damaged static transforms in any encoding, some of them with a damaged type. */
function recordMaker() {
  const schema = openDefinitions([]).schemaFor("tf2_msgs/msg/TFMessage");
  const cdr = encoderFor(schema)(VALUE);
  const texts = ["int8 transforms", "string transforms", "int8[] transforms", schema.text];
  const makers = [
    (random) => ["cdr", mutateBytes(random, cdr)],
    (random) => ["cdr", cdr, mutateText(random, random.pick(texts), ["[]", "[2]", "#"])],
    (random) => ["json", mutateJson(random, JSON.stringify(VALUE))],
    (random) => ["msgpack", packMutated(random, VALUE)],
  ];
  return (random) => {
    const [encoding, payload, text = schema.text] = random.pick(makers)(random);
    const own = text === schema.text ? schema : { name: schema.name, encoding: "ros2msg", text };
    return { channel: { topic: "/tf_static", encoding, schema: own }, time: 1n, payload };
  };
}

const decoded = ({ channel, payload }) => attempt(() => codecFor(channel).decode(payload));

/** A payload loses the field if and only if it can be read, and of CDR the rest stays as it was. */
export const drop: Target = () => {
  const recordOf = recordMaker();
  return (random) => {
    const record = recordOf(random);
    const [dropper] = attempt(() => fieldDropper(record.channel, ["transforms.header.frame_id"]));
    if (!dropper) return false;
    const [before, after] = [decoded(record), attempt(() => dropper.drop(record.payload))];
    if (after.length === 0) return false;
    assert.equal(before.length, 1, "a payload that cannot be read has passed");
    const left = codecFor(dropper).decode(after[0]);
    assert.equal(left?.transforms?.[0]?.header?.frame_id, undefined);
    if (dropper.encoding === "cdr" && Array.isArray(left.transforms)) {
      for (const { header } of before[0].transforms) delete header.frame_id;
      assert.deepEqual(left, before[0]);
    }
    return true;
  };
};

/** A latched message is kept, whatever is in it. */
export const latched: Target = (dir) => {
  const recordOf = recordMaker();
  return async (random) => {
    const kept = await Latched.read({ dir, disk: new MemoryDisk() });
    const record = recordOf(random);
    assert.deepEqual([kept.offer(record), kept.offer(record)], ["kept", "known"]);
    return decoded(record).length > 0;
  };
};

/** Each message is a row, or is left out with a clear cause. */
export const tables: Target = async (dir) => {
  const recordOf = recordMaker();
  const paths = ["out.parquet", "out.csv"].map((name) => join(dir, name));
  const formats = await Promise.all(paths.map(tableFormatOf));
  return async (random) => {
    const [index, causes] = [random.below(paths.length), []];
    const output = new TopicTables({
      ...{ path: paths[index], format: formats[index], replaces: true },
      onUndecodable: (_, error) => causes.push(error.message),
    });
    try {
      for (const _ of range(3)) output.add(recordOf(random));
      const rows = (await output.end()).reduce((sum, table) => sum + table.rows, 0);
      assert.equal(rows + causes.length, 3);
    } finally {
      output.discard();
    }
    causes.forEach(checkClear);
    return causes.length === 0;
  };
};
