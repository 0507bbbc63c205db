import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { packValue } from "../../src/formats/msgpack/index.js";
import { openRecordings, playRecordings } from "../../src/formats/recordings/play.js";
import { readMcap } from "../blackbox/support.js";
import { range } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { ODD_RECORDS, rosRecord, writeMcap, writeRecords } from "../support/recordings.js";
import { configFor, memoryStore, started } from "../support/rig.js";

async function played(path) {
  const [messages, faults] = [[], []];
  const onUnreadable = (fault) => faults.push(fault);
  for await (const group of playRecordings(await openRecordings([path]), { onUnreadable })) {
    messages.push(...group);
  }
  return { messages, faults };
}

test("every channel is CDR, with a ROS type, a ROS name and a QoS in numbers", async () => {
  const written = await readMcap(await writeRecords(join(scratch(), "a.mcap"), ODD_RECORDS));
  expect(written.reader.header.profile).toBe("ros2");
  expect(written.map(({ topic, type }) => `${topic} ${type}`)).toEqual([
    "/dc/measurement/cpu_load std_msgs/msg/String",
    "/_7th/j_ std_msgs/msg/String",
    "/torn std_msgs/msg/UInt8MultiArray",
    "/torn std_msgs/msg/UInt8MultiArray",
    "/proto std_msgs/msg/UInt8MultiArray",
    "/untyped std_msgs/msg/UInt8MultiArray",
    "/chatter std_msgs/msg/String",
  ]);
  for (const { encoding, metadata } of written) {
    expect(encoding).toBe("cdr");
    expect(parse(metadata.get("offered_qos_profiles"))).toEqual([
      expect.objectContaining({ history: 1, reliability: 1, durability: 2, liveliness: 1 }),
    ]);
  }
});

test("our reader gives back the Records, and not the messages that carry them", async () => {
  const { messages, faults } = await played(
    await writeRecords(join(scratch(), "a.mcap"), ODD_RECORDS),
  );
  const essence = ({ channel: { topic, encoding, schema }, time, payload }) => {
    return { topic, encoding, type: schema?.name, time, payload: Buffer.from(payload) };
  };
  const [value, ...others] = ODD_RECORDS.map(essence);
  const json = { encoding: "json", payload: Buffer.from('{"n":18446744073709551615}') };
  expect(messages.map(essence)).toEqual([{ ...value, ...json }, ...others]);
  expect(faults).toEqual([]);
});

test("a carrying message that is too short is reported, and costs no other", async () => {
  const [good] = await readMcap(await writeRecords(join(scratch(), "a.mcap"), ODD_RECORDS));
  const { topic, type, definition, metadata, payload } = good;
  const path = await writeMcap(
    join(scratch(), "b.mcap"),
    [payload.subarray(0, 10), payload].map((data) => {
      return { topic, time: 1n, payload: data, metadata, type, definition };
    }),
  );
  const { messages, faults } = await played(path);
  expect(messages).toHaveLength(1);
  expect(faults).toEqual([expect.stringContaining("without the form that its channel states")]);
});

test("a topic's QoS outlasts a file, a replay and the next file", async () => {
  const dir = scratch();
  const attributes = [undefined, "best_effort", "transient_local depth=5"];
  const records = attributes.map((qos, n) => rosRecord(`/t${n}`, n, qos && { "ros2.qos": qos }));
  const path = await writeRecords(join(dir, "a.mcap"), [...records, rosRecord("/tf_static", 9)]);
  const policies = (await readMcap(path)).map(({ metadata }) => {
    const [{ reliability, durability, depth }] = parse(metadata.get("offered_qos_profiles"));
    return [reliability, durability, depth];
  });
  expect(policies).toEqual([
    [1, 2, 10],
    [2, 2, 10],
    [1, 1, 5],
    [1, 1, 1000],
  ]);
  const store = memoryStore();
  const sources = [{ id: "bag", kind: "mcap", config: { paths: [path] } }];
  await (await started(configFor(join(dir, "data"), [store], { sources }))).finished();
  expect(store.records.map(({ attrs }) => attrs["ros2.qos"])).toEqual([
    ...attributes,
    "transient_local depth=1000",
  ]);
});

test("noise is stored as it is, and what follows it is compressed again", async () => {
  const channel = { topic: "/blob", encoding: "msgpack" };
  const { channel: image } = rosRecord("/image", 0);
  const records = [
    ...range(3).map((n) => ({ channel: image, time: BigInt(n), payload: randomBytes(800_000) })),
    { channel, time: 3n, payload: packValue("x".repeat(800_000)) },
  ];
  const written = await readMcap(await writeRecords(join(scratch(), "a.mcap"), records));
  const compressions = written.reader.chunkIndexes.map(({ compression }) => compression);
  expect(compressions.slice(1)).toEqual(["", "", "zstd"]);
  expect(written[1].payload.equals(records[1].payload)).toBe(true);
});

test("a file without messages is whole", async () => {
  const path = await writeRecords(join(scratch(), "a.mcap"), []);
  expect((await readMcap(path)).reader.statistics.messageCount).toBe(0n);
  expect(await played(path)).toEqual({ messages: [], faults: [] });
});
