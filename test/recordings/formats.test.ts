import { mkdirSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { fieldDropper } from "../../src/formats/drop-fields.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { typeHash } from "../../src/formats/msg/type-hash.js";
import { codecFor } from "../../src/formats/payload.js";
import { openRecordings, playRecordings } from "../../src/formats/recordings/play.js";
import { loadZstd } from "../../src/formats/zstd.js";
import { Player } from "../../src/protocols/ros/player.js";
import { db3Bytes, mcapBytes, textMessages } from "../support/recordings.js";
import { bagBytes, ros1Text } from "../support/ros1-bag.js";
import { PROTOBUF, ROS1 } from "../support/typed-messages.js";
import { idOf, replay, scratchFiles } from "./support.js";

const RULE = "=".repeat(80);
const FIXTURES = join(import.meta.dirname, "../fixtures/ros1");

/** `data` has the reason in place of a message that cannot be decoded. */
async function read(path: string, msgDirs: string[] = []) {
  const recordings = await openRecordings([path], msgDirs);
  const [messages, faults] = [[], []];
  for await (const group of playRecordings(recordings, {
    onUnreadable: (fault) => faults.push(fault),
  })) {
    messages.push(...group);
  }
  const data = messages.map(({ channel, payload }) => {
    try {
      return JSON.parse(codecFor(channel).json(payload));
    } catch (error) {
      return error.message;
    }
  });
  return { ...recordings, messages, faults, data };
}

const readBytes = (bytes: Uint8Array, msgDirs?) => read(scratchFiles().write("in", bytes), msgDirs);

function folderOf(files: Record<string, string | Uint8Array>) {
  const { dir, write } = scratchFiles();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    write(name, content);
  }
  return dir;
}

const cdr = (hex: string) => Buffer.from(`00010000${hex}`, "hex");
const message = (type: string, payload: Uint8Array, rest = {}) => ({
  topic: "/t",
  time: 1n,
  type,
  payload,
  ...rest,
});

describe("ROS 1", () => {
  const texts = Array.from({ length: 30 }, (_, at) =>
    ros1Text(at % 3 ? "/a" : "b", 1000 + at, `text ${at}`),
  );
  const expected = texts.map((_, at) => ({ data: `text ${at}` }));

  test.each(["bz2", "lz4"])(
    "reads a %s bag that rosbags wrote, and plays it as the ROS 2 type",
    async (name) => {
      const handlers = process.listenerCount("uncaughtException");
      const { data, faults, messages } = await read(join(FIXTURES, `${name}.bag`));
      expect([faults, messages.map(({ sequence }) => sequence)]).toEqual([[], [7, 8, 9]]);
      expect(data[2]).toEqual({
        header: { stamp: { sec: 5, nanosec: 2 }, frame_id: "map" },
        point: { x: 2, y: 0.5, z: -2 },
      });
      expect(process.listenerCount("uncaughtException")).toBe(handlers);
      const player = new Player(
        { advertise: (typed, qos) => ({ ...typed, ...qos }) },
        { blocking: false },
      );
      const { name: type, typeHash } = openDefinitions([]).schemaFor("geometry_msgs/PointStamped");
      expect(player.publisherFor(messages[0].channel)).toMatchObject({
        type,
        typeHash,
        durability: "transient_local",
      });
    },
  );

  test("gives every kind of field its ROS 2 form, from a bag and from MCAP", async () => {
    for (const bytes of [bagBytes([ROS1]), await mcapBytes([ROS1])]) {
      const { data, messages } = await readBytes(bytes);
      expect([data, messages[0].channel.schema.name]).toEqual([[ROS1.data], "acme/msg/Pack"]);
    }
  });

  test("keeps the bytes of a message that does not fit, and names the field", async () => {
    const payload = ROS1.payload.subarray(0, 30);
    const { data, messages } = await readBytes(bagBytes([{ ...ROS1, payload }, ROS1]));
    expect(data).toEqual([expect.stringMatching(/acme\/msg\/Pack at cells/), ROS1.data]);
    expect([messages[0].channel.encoding, [...messages[0].payload]]).toEqual([
      "ros1",
      [...payload],
    ]);
  });

  test.each(["none", "lz4"])(
    "reads all of an unclosed bag, and the start of a cut one (%s)",
    async (compression) => {
      const unclosed = await readBytes(bagBytes(texts, { compression, unclosed: true }));
      expect([unclosed.data, unclosed.faults]).toEqual([
        expected,
        [expect.stringContaining("cut short")],
      ]);
      const whole = bagBytes(texts, { compression });
      let count = 0;
      for (let size = 5; size < whole.length; size += 97) {
        const { data, faults } = await readBytes(whole.subarray(0, size));
        expect([data, faults.length]).toEqual([expected.slice(0, Math.max(count, data.length)), 1]);
        count = data.length;
      }
      expect(count).toBe(texts.length);
    },
  );

  test.each([false, true])("loses only a damaged chunk (unclosed: %s)", async (unclosed) => {
    const bytes = bagBytes(texts, { unclosed });
    const second = bytes.indexOf("compression=", bytes.indexOf("text 3"));
    const { data, faults } = await readBytes(bytes.fill(0xff, second - 8, second + 8));
    expect(faults[0]).toContain(`offset ${second - 8}`);
    expect([data[0], data.at(-1), data.length]).toEqual([expected[0], expected.at(-1), 24]);
  });

  test("gives each message once and under one id, as a bag is recorded and closed", async () => {
    const { write } = scratchFiles();
    const positions = {};
    const ids = [];
    const whole = bagBytes(texts);
    for (const bytes of [
      bagBytes(texts.slice(0, 14), { unclosed: true }),
      whole,
      whole.subarray(0, 1500),
    ]) {
      const { records } = await replay(write("run.bag", bytes), { positions });
      ids.push(records.map(idOf));
    }
    expect([ids.map(({ length }) => length), new Set(ids.flat()).size]).toEqual([[14, 16, 0], 30]);
  });
});

describe("zstd", () => {
  const texts = textMessages(20);
  const expected = texts.map((_, at) => ({ data: `message ${at}` }));

  test("reads a split bag that is compressed by file, with the ids of the unpacked one", async () => {
    const zstd = await loadZstd();
    const [first, second] = [db3Bytes(texts.slice(0, 10)), await mcapBytes(texts.slice(10))];
    const files = {
      "a_0.db3.zstd": zstd.compress(first),
      "a_1.mcap.zstd": zstd.compress(second),
      "metadata.yaml":
        "rosbag2_bagfile_information: {relative_file_paths: [a_0.db3.zstd, a_1.mcap.zstd]}",
    };
    const dir = folderOf(files);
    expect(await read(dir)).toMatchObject({ data: expected, faults: [] });
    const plain = folderOf({ "a_0.db3": first, "a_1.mcap": second });
    expect((await replay(dir)).records.map(idOf)).toEqual((await replay(plain)).records.map(idOf));
    expect(readdirSync(dir)).toEqual(Object.keys(files));
  });

  test("reads the start of a file that is cut or damaged, and says so", async () => {
    const many = textMessages(9000);
    const packed = Buffer.from(
      (await loadZstd()).compress(await mcapBytes(many, { chunkSize: 9000 })),
    );
    const cut = await readBytes(packed.subarray(0, packed.length * 0.8));
    expect([cut.data.length > 2000, cut.faults]).toEqual([
      true,
      [expect.stringContaining("cut short")],
    ]);
    const junk = await readBytes(Buffer.concat([packed, Buffer.alloc(40, 7)]));
    expect([junk.data.length, junk.faults]).toEqual([
      9000,
      [expect.stringContaining("is damaged")],
    ]);
  });

  test("reads compressed messages a few at a time, and reports one that is damaged", async () => {
    const zstd = await loadZstd();
    const packed = texts.map((one) => ({
      ...one,
      payload: Buffer.from(zstd.compress(one.payload)),
    }));
    packed[0].payload = packed[0].payload.subarray(0, -3);
    const faults = [expect.stringContaining("/a at 1000 is left out")];
    expect(await readBytes(db3Bytes(packed))).toMatchObject({ data: expected.slice(1), faults });
    const payload = zstd.compress(Buffer.alloc(3 * 2 ** 20));
    const path = scratchFiles().write("large", db3Bytes(texts.map((one) => ({ ...one, payload }))));
    const sizes = [];
    for await (const group of playRecordings(await openRecordings([path]), {}))
      sizes.push(group.length);
    expect(sizes).toEqual(Array(10).fill(2));
  });
});

describe("encodings", () => {
  test("decodes protobuf, knows its types, and drops a field of it", async () => {
    const { data, messages } = await readBytes(await mcapBytes([PROTOBUF]));
    expect(data).toEqual([PROTOBUF.data]);
    const [{ channel, payload }] = messages;
    expect(codecFor(channel).typeAt(["children", "values"])).toEqual({
      type: "float32",
      arrayDepth: 2,
    });
    expect(codecFor(channel).fieldPaths()).toEqual([
      ...Object.keys(PROTOBUF.data),
      "at.sec",
      "at.nanosec",
    ]);
    const dropper = fieldDropper(channel, ["raw"]);
    expect(JSON.parse(codecFor(dropper).json(dropper.drop(payload)))).toEqual({
      ...PROTOBUF.data,
      raw: undefined,
    });
  });

  test("takes a bare NaN in JSON for a number, and leaves strings alone", () => {
    const codec = codecFor({ encoding: "json" });
    const bytes = Buffer.from('{"a": NaN, "b": [-Infinity], "c": "\\":NaN,"}');
    expect(codec.decode(bytes)).toEqual({ a: Number.NaN, b: [-Infinity], c: '":NaN,' });
    expect(JSON.parse(codec.json(bytes))).toEqual({ a: "NaN", b: ["-Infinity"], c: '":NaN,' });
  });
});

describe("definitions", () => {
  const idl = `${RULE}\nIDL: a/msg/T\nmodule a { module msg { struct T { sequence<int16, 2> v; boolean b; }; }; };`;
  const event = cdr(`00000000${"00".repeat(28)}0100000000000000010000000700000000000000`);

  test.each([
    [
      "IDL",
      "a/msg/T",
      { definition: idl, language: "ros2idl" },
      cdr("01000000050001"),
      { v: [5], b: true },
    ],
    [
      "a nested type left out",
      "a/msg/T",
      { definition: "std_msgs/Bool b" },
      cdr("01"),
      { b: { data: true } },
    ],
    [
      "no line end",
      "a/msg/T",
      { definition: `U u\nbool b${RULE}MSG: a/U\nint8 i` },
      cdr("0201"),
      { u: { i: 2 }, b: true },
    ],
    [
      "a service",
      "a/srv/S_Event",
      { definition: "int32 n\n---\nbool ok" },
      event,
      { request: [{ n: 7 }], response: [] },
    ],
    [
      "an action",
      "a/action/A_FeedbackMessage",
      { definition: "---\n---\nint8 left" },
      cdr(`${"00".repeat(16)}03`),
      { feedback: { left: 3 } },
    ],
    [
      "a stub",
      "std_msgs/msg/Int64",
      { definition: "int8 data" },
      cdr("0000000001000000"),
      { data: 2 ** 32 },
    ],
    ["zero padding", "std_msgs/msg/Int8", {}, cdr(`05${"00".repeat(40)}`), { data: 5 }],
    [
      "a bundled package",
      "ackermann_msgs/msg/AckermannDrive",
      {},
      cdr(`${"00".repeat(16)}0000803f`),
      { jerk: 1 },
    ],
  ])("reads with %s", async (_, type, schema, payload, data) => {
    expect((await readBytes(await mcapBytes([message(type, payload, schema)]))).data).toMatchObject(
      [data],
    );
  });

  test.each([
    ["int8 aint8 b", "runs on"],
    ["int8 A=1int8 b\nint8 a", "runs on"],
    [`int8 a${"=".repeat(20)}\nint8 b`, "runs on"],
    [`int8 a\n${RULE}\nint8 b`, 'no "MSG:" line'],
    ["int8 a", "1 bytes follow the last field"],
  ])("does not pass over a field of %j", async (definition, reason) => {
    const { data } = await readBytes(
      await mcapBytes([message("a/msg/T", cdr("0102"), { definition })]),
    );
    expect(data[0]).toContain(reason);
  });

  test.each([
    ["visualization_msgs/msg/Marker", "galactic", { text: "bay" }],
    ["sensor_msgs/msg/Range", "humble", { range: 2 }],
    ["sensor_msgs/msg/Range", "jazzy", { range: 2, variance: 0 }],
  ])("finds the version of %s that %s wrote", async (type, distro, value) => {
    const schema = openDefinitions([]).schemaFor(type, distro);
    const messages = [message(type, encoderFor(schema)(value))];
    for (const bytes of [db3Bytes(messages), await mcapBytes(messages)]) {
      const result = await readBytes(bytes);
      expect(result).toMatchObject({ data: [value], warnings: [] });
      expect(typeHash(result.messages[0].channel.schema)).toBe(schema.typeHash);
    }
  });

  test("says when two versions fit and differ", async () => {
    const type = "sensor_msgs/msg/Range";
    const range = encoderFor(openDefinitions([]).schemaFor(type, "humble"))({});
    const { warnings } = await readBytes(
      await mcapBytes([message(type, Buffer.concat([range, Buffer.alloc(32)]))]),
    );
    expect(warnings).toEqual([expect.stringContaining(`several versions of ${type} fit`)]);
  });

  test("warns of a given definition that cannot be read, where the recording has its own", async () => {
    const dir = folderOf({ "a/msg/T.msg": "int8" });
    const bytes = await mcapBytes([message("a/msg/T", cdr("01"), { definition: "int8 n" })]);
    const warnings = [expect.stringMatching(/a\/msg\/T is ignored: line 1/)];
    expect(await readBytes(bytes, [dir])).toMatchObject({ data: [{ n: 1 }], warnings });
  });

  test("finds a package in a workspace, and lists those that are missing in one message", async () => {
    const workspace = folderOf({
      "src/repo-main/interfaces/package.xml": "<package><name>acme_msgs</name></package>",
      "src/repo-main/interfaces/msg/power/Cell.msg": "int8 volts",
      "build/acme_msgs/msg/Cell.msg": "int8 stale",
    });
    const types = ["acme_msgs/msg/Cell", "px4_msgs/msg/A", "px4_msgs/msg/B", "moveit_msgs/msg/C"];
    const bytes = db3Bytes(types.map((type, at) => message(type, cdr("04"), { topic: `/t${at}` })));
    const { data, schemas, messages } = await readBytes(bytes, [workspace]);
    expect(data[0]).toEqual({ volts: 4 });
    const advice = schemas.howToSupply(
      messages.map(({ channel }) => channel.schema),
      "--msg-dir",
    );
    expect(advice).toMatch(
      /of moveit_msgs, px4_msgs are missing.*apt install ros-\w+-moveit-msgs ros-\w+-px4-msgs$/,
    );
  });
});
