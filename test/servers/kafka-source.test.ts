import { expect, test } from "vitest";
import { padding, range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, ledger, memoryStore, started } from "../support/rig.js";
import { brokerRelay, pipeline, run, setting, watch } from "./delivery-rig.js";
import { committed, eventually, expectMembers, produce } from "./fleet-rig.js";
import {
  brokers,
  kafka,
  newTopic,
  password,
  saslBrokers,
  unique,
  username,
  using,
} from "./kafka-rig.js";

const numbered = (numbers, pad = "") =>
  numbers.map((n) => ({ key: `k${n}`, value: JSON.stringify({ n, pad }) }));
const sorted = (numbers) => numbers.toSorted((left, right) => left - right);

async function reader(
  topic,
  config = {},
  { dir = scratch(), store = memoryStore(), shipper = {} } = {},
) {
  const sources = [
    { id: "in", kind: "kafka", config: { brokers, topic, group: topic, ...config } },
  ];
  return { dir, store, engine: await started(configFor(dir, [store], { sources, shipper })) };
}

test("it reads every compression of another producer, with ids from partition and offset", async () => {
  const topic = await newTopic();
  const codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
  await produce(topic, numbered(range(300), "é".repeat(500)), { codecs });
  const { store } = await reader(topic, { brokers: saslBrokers, sasl: { username, password } });
  await until(() => expect(store.values()).toEqual(codecs.flatMap(() => range(300))));
  expect(store.records[301]).toMatchObject({
    ...{ id: expect.stringMatching(/^\w{16}\.0-301$/), topic: `/${topic}` },
    ...{ attrs: { "kafka.key": "k1" }, data: { n: 1, pad: "é".repeat(500) } },
  });
});

test("it reads the Java client's frames too", async () => {
  const topic = await newTopic();
  const lines = numbered(range(200), "x".repeat(400)).map(({ value }) => `${value}\n`);
  const java = ["-XX:TieredStopAtLevel=1", "-cp", `${setting("DC_TEST_KAFKA_JARS")}/*`];
  const tool = [
    "org.apache.kafka.tools.ConsoleProducer",
    "--bootstrap-server",
    brokers,
    "--topic",
    topic,
  ];
  const sending = ["snappy", "lz4", "zstd"].map((codec) => {
    const flags = ["--compression-codec", codec, "--batch-size", "200000"];
    const running = run(setting("DC_TEST_JAVA"), [...java, ...tool, ...flags]);
    running.child.stdin.end(lines.join(""));
    return running;
  });
  await Promise.all(sending);
  const { store } = await reader(topic);
  await until(() => expect(sorted(store.values())).toEqual(range(200).flatMap((n) => [n, n, n])));
});

test("it leaves out aborted transactions and tombstones, and parks what is not JSON", async () => {
  const topic = await newTopic();
  const [first, aborted, last] = numbered([1, 2, 3]);
  const kept = [first, { key: "k1", value: null }, { value: "{" }, last].map((one) => ({
    ...one,
    transaction: "commit",
  }));
  await produce(topic, kept.toSpliced(1, 0, { ...aborted, transaction: "abort" }));
  const { store, engine } = await reader(topic);
  await until(() => expect(store.values()).toEqual([1, 3]));
  const causes = { filtered: { tombstone: 1 }, dead: { malformed: 1 } };
  expect((await ledger(engine)).in).toMatchObject({ received: 4, causes });
});

test("it creates its topic, and reads back the Records of the kafka Destination", async () => {
  const topic = unique();
  const { store } = await reader(topic, { value: "record", partitions: 3 });
  await eventually(() => expectMembers(topic, 1));
  expect(await using(kafka.admin(), (admin) => admin.fetchTopicOffsets(topic))).toHaveLength(3);
  const { engine } = await watch(pipeline("kafka", { brokers, topic }));
  const sent = { time: 1_700_000_000_123_456_789n, attrs: { shift: "night" } };
  await engine.emit("/gripper", { n: 2n ** 63n - 1n }, sent);
  await until(() => expect(store.records).toHaveLength(1));
  expect(store.records[0]).toMatchObject({
    ...sent,
    topic: "/gripper",
    origin: "r17",
    data: { n: 2n ** 63n - 1n },
  });
});

test("a new group can start at the latest offset, and a restart goes on from there", async () => {
  const topic = await newTopic();
  await produce(topic, numbered([1]));
  const first = await reader(topic, { start: "latest" });
  await eventually(async () => expect(await committed(topic, topic)).toBe(1));
  await first.engine.stop();
  await produce(topic, numbered([2]));
  const { store } = await reader(topic, { start: "latest" });
  await until(() => expect(store.values()).toEqual([2]));
});

test("what is in the log is not read again when its commit was lost", async () => {
  const topic = await newTopic();
  await produce(topic, numbered([1, 2]));
  const relay = await brokerRelay(brokers);
  const OFFSET_COMMIT = 8;
  let commits = 0;
  relay.onRequest = (bytes) => bytes.readInt16BE(4) !== OFFSET_COMMIT || ++commits === 1;
  const config = { brokers: relay.address, session_timeout: "1s" };
  const { dir, store, engine } = await reader(topic, config);
  await until(() => expect(store.values()).toEqual([1, 2]));
  relay.down();
  await engine.stop();
  expect(await committed(topic, topic)).toBe(0);
  await produce(topic, numbered([3]));
  await reader(topic, {}, { dir, store });
  await eventually(async () => expect(await committed(topic, topic)).toBe(3));
  await until(() => expect(store.values()).toEqual([1, 2, 3]));
});

test("a member that is held back stays in the group, and gives up half at a rebalance", async () => {
  const topic = await newTopic({ numPartitions: 2 });
  await produce(
    topic,
    range(400).flatMap((n) => numbered([n], padding(1000))),
  );
  const config = { session_timeout: "2s", commit: "delivered" };
  const held = Object.assign(memoryStore(), { down: true });
  await reader(topic, config, { store: held, shipper: { max_size: "16KiB" } });
  await eventually(() => expectMembers(topic, 1));
  const { store } = await reader(topic, config);
  await eventually(() => expectMembers(topic, 2));
  await until(() => expect(store.records.length).toBeGreaterThan(0));
  await eventually(async () => expect(await committed(topic, topic)).toBe(store.records.length));
  expect(store.records.length).toBeLessThan(400);
  held.down = false;
  await eventually(async () => expect(await committed(topic, topic)).toBe(400));
  expect(sorted([...new Set([...held.values(), ...store.values()])])).toEqual(range(400));
});

test("offsets that retention took are counted as gaps, and a new topic has new ids", async () => {
  const topic = await newTopic();
  await produce(topic, numbered([0]));
  const first = await reader(topic);
  await until(() => expect(first.store.values()).toEqual([0]));
  await first.engine.stop();
  await produce(topic, numbered([1, 2, 3]));
  const partitions = [{ partition: 0, offset: "3" }];
  await using(kafka.admin(), async (admin) => {
    // kafkajs looks for the leaders in metadata that it has not loaded.
    await admin.fetchTopicOffsets(topic);
    await admin.deleteTopicRecords({ topic, partitions });
  });
  const { store, engine } = await reader(topic, {}, first);
  await until(() => expect(store.values()).toEqual([0, 3]));
  expect((await ledger(engine)).in.gaps).toBe(2);

  await using(kafka.admin(), (admin) => admin.deleteTopics({ topics: [topic] }));
  await produce(topic, numbered([4]));
  await until(() => expect(store.values()).toEqual([0, 3, 4]));
  expect(new Set(store.records.map(({ id }) => id)).size).toBe(3);
});

test("a large message does not wait for another partition's backlog", async () => {
  const topic = await newTopic({ numPartitions: 2 });
  const backlog = numbered(range(6000), "x".repeat(1000)).map((one) => ({ ...one, partition: 0 }));
  const large = { ...numbered([-1], "x".repeat(700_000))[0], partition: 1 };
  await produce(topic, [...backlog, large]);
  const { store } = await reader(topic);
  await until(() => expect(store.records).toHaveLength(6001));
  expect(store.values().indexOf(-1)).toBeLessThan(2000);
});

async function groupOffset(topic) {
  const [{ partitions }] = await using(kafka.admin(), (admin) =>
    admin.fetchOffsets({ groupId: topic, topics: [topic] }),
  );
  return partitions[0];
}

async function recreate(topic) {
  await using(kafka.admin(), (admin) => admin.deleteTopics({ topics: [topic] }));
  await newTopic({ topic });
}

test("a topic that is made again while the reader waits is read once, from its start", async () => {
  const topic = await newTopic();
  await produce(topic, numbered(range(5)));
  const relay = await brokerRelay(brokers);
  const { store } = await reader(topic, { brokers: relay.address });
  await eventually(async () => expect(await committed(topic, topic)).toBe(5));
  const FETCH = 1;
  let resume;
  relay.onRequest = (bytes, send) => {
    if (resume || bytes.readInt16BE(4) !== FETCH) return true;
    resume = send;
  };
  await until(() => expect(resume).toBeDefined());
  await recreate(topic);
  await produce(topic, numbered(range(10, 100)));
  resume();
  await eventually(() => expect(store.values()).toEqual([...range(5), ...range(10, 100)]));
});

test("a topic that was made again is read from its start, whatever `start` says", async () => {
  const topic = await newTopic();
  const first = await reader(topic, { start: "latest" });
  await eventually(() => expectMembers(topic, 1));
  await eventually(async () => expect((await groupOffset(topic)).offset).toBe("0"));
  await first.engine.stop();
  await recreate(topic);
  await produce(topic, numbered([1, 2]));
  const { store } = await reader(topic, { start: "latest" }, first);
  await until(() => expect(store.values()).toEqual([1, 2]));
});

test("an offset that was committed for the deleted topic is not followed in the new one", async () => {
  const topic = await newTopic();
  await produce(topic, numbered([1, 2]));
  const first = await reader(topic);
  await until(() => expect(first.store.values()).toEqual([1, 2]));
  await first.engine.stop();
  const stale = await groupOffset(topic);
  await recreate(topic);
  await produce(topic, numbered([3, 4, 5]));
  await using(kafka.consumer({ groupId: topic, maxWaitTimeInMs: 10 }), async (consumer) => {
    await consumer.subscribe({ topic });
    await consumer.run({ autoCommit: false, eachMessage: async () => {} });
    await consumer.commitOffsets([{ topic, ...stale }]);
  });
  const { store } = await reader(topic);
  await until(() => expect(store.values()).toEqual([3, 4, 5]));
});
