import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { numbersIn, readMcap } from "../blackbox/support.js";
import { rawSource } from "../destinations/engine.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { ODD_RECORDS, rosRecord, writeRecords } from "../support/recordings.js";
import { ledger, started } from "../support/rig.js";
import { readInPython } from "./mcap-rig.js";
import { newBucket, withClient } from "./s3-rig.js";

test("Python's mcap and rosbags decode every form of Record, with its QoS", async () => {
  const records = [...ODD_RECORDS, rosRecord("/scan", 10, { "ros2.qos": "best_effort" })];
  const path = await writeRecords(join(scratch(), "a.mcap"), records);
  const { indexed, streamed, rosbags } = await readInPython(path, "indexed", "streamed", "rosbags");
  expect(streamed).toEqual(indexed);
  expect(indexed.map(({ encoding }) => encoding)).toEqual(records.map(() => "cdr"));
  expect(rosbags.map(({ text, bytes }) => text ?? bytes)).toEqual([
    '{"n":18446744073709551615}',
    '{"ü": 1}',
    ...records.slice(2, 6).map(({ payload }) => [...payload]),
    "9",
    "10",
  ]);
  expect(rosbags.slice(-2)).toMatchObject([
    { reliability: "RELIABLE", durability: "VOLATILE" },
    { reliability: "BEST_EFFORT", durability: "VOLATILE" },
  ]);
});

test("rosbags reads the mcap Destination's folder as one bag", async () => {
  const dir = scratch();
  const records = range(30).map((n) => {
    const attrs = n % 2 ? { "ros2.qos": "transient_local depth=1" } : undefined;
    const { channel, ...rest } = rosRecord(`/t${n % 2}`, n * 1e9, attrs);
    const schema = { ...channel.schema, typeHash: `RIHS01_${"0".repeat(64)}` };
    return { ...rest, channel: { ...channel, schema } };
  });
  const config = { path: join(dir, "bag"), max_duration: "10s" };
  const engine = await started({
    ...{ shipper: { data_dir: join(dir, "data") }, ...rawSource(records) },
    destinations: [{ id: "bag", kind: "mcap", inputs: ["/**"], config }],
  });
  await engine.finished();
  await engine.emit("/dc/alerts", { n: 30 });
  await engine.stop();
  const { rosbags } = await readInPython(config.path, "rosbags");
  expect(rosbags.map(({ text }) => text)).toEqual([
    ...range(30).map((n) => `${n * 1e9}`),
    '{"n":30}',
  ]);
  expect(rosbags[1].durability).toBe("TRANSIENT_LOCAL");
});

test("a finished split is uploaded and deleted, and its reports open no further split", async () => {
  const dir = scratch();
  const { batch: _, ...bucket } = (await newBucket()).config;
  const path = join(dir, "bag");
  const engine = await started({
    shipper: { data_dir: join(dir, "data") },
    uploader: { quiet_period: "10ms" },
    destinations: [
      { id: "bag", kind: "mcap", inputs: ["/**"], config: { path, max_duration: "200ms" } },
      {
        ...{ id: "store", kind: "s3", receives: "files", inputs: ["/dc/bags/bag"] },
        config: { ...bucket, delete_when_sent: true },
      },
    ],
  });
  const reports = [];
  engine.records("/dc/files").subscribe(({ data }) => reports.push(data));
  await engine.emit("/a", { n: 7 });
  await until(() => expect(reports).not.toEqual([]));
  await until(() => expect(readdirSync(path)).toEqual([".dc-engine-commit"]));
  const stored = await withClient(async (client) => {
    const { Contents } = await client.listObjectsV2({ Bucket: bucket.bucket });
    const splits = Contents.filter(({ Key }) => Key.endsWith(".mcap"));
    expect(splits).toHaveLength(1);
    const { Body } = await client.getObject({ Bucket: bucket.bucket, Key: splits[0].Key });
    return Buffer.from(await Body.transformToByteArray());
  });
  expect(numbersIn(await readMcap(stored))).toEqual([7]);
  expect((await ledger(engine)).bag).toMatchObject({ routed: 1, delivered: 1 });
});
