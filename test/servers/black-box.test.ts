import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseJson } from "../../src/formats/json/json.js";
import {
  at,
  bag,
  boxed,
  drive,
  emitAt,
  FAULT,
  fileOf,
  filesIn,
  staticTransform,
} from "../blackbox/support.js";
import { until } from "../support/basics.js";
import { cli, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { writeMcap } from "../support/recordings.js";
import { ledger, started } from "../support/rig.js";
import {
  available,
  DRIVE_MCAP,
  driveWithout,
  recordingPath,
} from "../support/sample-recordings.js";
import { readInPython } from "./mcap-rig.js";
import { newBucket, withClient } from "./s3-rig.js";
import { newDomain, shared } from "./zenoh-rig.js";

const lines = (messages, keys = Object.keys(messages[0])) =>
  messages.map((message) => JSON.stringify(keys.map((key) => message[key]))).sort();

/** Runs the recording with the CLI, and fetches what has reached MinIO when that exits. */
async function capturedInMinio(recording, conditions, capture) {
  const dir = scratch();
  const { batch: _, ...bucket } = (await newBucket()).config;
  const config = {
    ...{ origin: "husky", shipper: { data_dir: "data" }, sources: [bag(recording)], conditions },
    captures: [{ id: "box", config: capture }],
    destinations: [
      { id: "out", kind: "file", inputs: ["/dc/captures"], config: { path: "out.jsonl" } },
      {
        ...{ id: "minio", kind: "s3", receives: "files", inputs: ["/dc/captures"] },
        config: { ...bucket, delete_when_sent: true },
      },
    ],
  };
  writeFileSync(join(dir, "robot.yaml"), JSON.stringify(config));
  const { code, stderr } = await cli(["run", join(dir, "robot.yaml")]);
  expect(code, stderr).toBe(0);
  const reports = readFileSync(join(dir, "out.jsonl"), "utf8").trim().split("\n");
  expect(reports).toHaveLength(1);
  const report = parseJson(reports[0]).data;
  const path = join(dir, "downloaded.mcap");
  await withClient(async (s3) => {
    const { Contents } = await s3.listObjectsV2({ Bucket: bucket.bucket });
    expect(Contents.map(({ Key }) => Key)).toEqual([`husky/box/${report.id}.mcap`]);
    const { Body } = await s3.getObject({ Bucket: bucket.bucket, Key: Contents[0].Key });
    writeFileSync(path, await Body.transformToByteArray());
  });
  expect(filesIn(join(dir, "data"))).toEqual([]);
  return { report, path };
}

async function expectOriginals(recording, { report, path }, isCaptured) {
  const [{ indexed: all }, ours] = await Promise.all([
    readInPython(recording, "indexed"),
    readInPython(path, "indexed", "streamed", "rosbags"),
  ]);
  const expected = all.filter(
    ({ topic, time }) =>
      isCaptured(topic) && BigInt(time) >= report.start && BigInt(time) <= report.end,
  );
  expect(report).toMatchObject({ messages: expected.length, truncated: [] });
  expect(lines(ours.indexed)).toEqual(lines(expected));
  expect(lines(ours.streamed)).toEqual(lines(expected));
  const known = ["topic", "time", "payload"];
  expect(lines(ours.rosbags, known)).toEqual(lines(expected, known));
}

test("a capture during a replay reaches MinIO with exactly the messages of its window", async () => {
  const recording = await writeMcap(join(scratch(), "run.mcap"), drive(300, [200]));
  const keys = { topics: ["/scan", "/chatter"], before: 150, after: 20, ...FAULT.trigger };
  const captured = await capturedInMinio(recording, FAULT.conditions, keys);
  expect(captured.report).toMatchObject({ start: at(50), end: at(220), messages: 4252 });
  await expectOriginals(recording, captured, (topic) => topic !== "/state");
});

test.each(
  available([
    [DRIVE_MCAP, -4.5, "/odom", 6],
    ["husky-parking-lot.mcap", -15, "/husky_velocity_controller/odom", 3],
  ]),
)("so does one of %s, as the robot first passes y = %d", async (name, value, topic, topicCount) => {
  // A capture would add the latched message from before its window.
  const recording = await (name === DRIVE_MCAP ? driveWithout(/tf_static/) : recordingPath(name));
  const config = { key: "pose/pose/position/y", comparison: "lt", value };
  const conditions = [{ id: "south", topic }];
  const keys = { topics: ["/**"], before: 20, after: 10, cooldown: "1h", conditions };
  const captured = await capturedInMinio(
    recording,
    [{ id: "south", kind: "compare", config }],
    keys,
  );
  expect(captured.report.topics).toHaveLength(topicCount);
  expect(captured.report.messages).toBeGreaterThan(1200);
  await expectOriginals(recording, captured, () => true);
});

test("mcap and rosbags read an export of CDR, values and static transforms", async () => {
  const [dir, path] = [scratch(), join(scratch(), "out.mcap")];
  const messages = [staticTransform(at(0), "laser"), ...drive(3)];
  const sources = [bag(await writeMcap(join(scratch(), "run.mcap"), messages))];
  const engine = await started(boxed(dir, { topics: ["/scan", "/a"] }, { sources }).config);
  await emitAt(engine, [1.01]);
  await engine.finished();
  const times = ["--start", String(at(1)), "--end", String(at(1.05))];
  expect((await cli(["export", path, "--data-dir", dir, ...times])).code).toBe(0);
  const { indexed, rosbags } = await readInPython(path, "indexed", "rosbags");
  const topics = ["/tf_static", "/scan", "/a", "/scan"];
  expect(indexed.map(({ topic }) => topic)).toEqual(topics);
  expect(rosbags[2].text).toBe('{"n":1.01,"pad":""}');
  expect(rosbags.map(({ topic }) => topic)).toEqual(topics);
  expect(rosbags[0]).toMatchObject({ time: String(at(1)), durability: "TRANSIENT_LOCAL" });
});

test("a capture subscribes on the ROS graph, and has a transform that was latched before it", async () => {
  const transform = staticTransform(at(0), "laser");
  const messages = [transform, ...drive(120)];
  const path = await writeMcap(join(scratch(), "run.mcap"), messages);
  const ros = { endpoint: shared.tcp, domain: newDomain() };
  const box = boxed(scratch(), { topics: ["/scan"], before: "200ms", after: "200ms" }, { ros });
  const engine = await started(box.config);
  startCli(["play", path, "--endpoint", ros.endpoint, "--domain", String(ros.domain)]);
  await until(async () => expect((await ledger(engine)).ros_graph.accepted).toBeGreaterThan(20));
  await engine.capture();
  const [first, ...scans] = await fileOf(await box.reported());
  expect(first).toMatchObject({ topic: "/tf_static", payload: Buffer.from(transform.payload) });
  expect(scans[0].metadata.get("topic_type_hash")).toMatch(/^RIHS01_/);
  const played = messages.filter(({ topic }) => topic === "/scan").map(({ payload }) => payload);
  const from = played.findIndex((payload) => payload.equals(scans[0].payload));
  expect(scans.map(({ payload }) => payload)).toEqual(played.slice(from, from + scans.length));
});

test("a File that is uploaded is removed before an older one that is not, after a restart too", async () => {
  const { batch: _, ...keys } = (await newBucket()).config;
  const config = { ...keys, delete_when_sent: false };
  const minio = { id: "minio", kind: "s3", receives: "files", inputs: ["/dc/captures"], config };
  const dir = scratch();
  const captureAt = async (seconds, destinations) => {
    const window = { topics: ["/a"], before: 0, after: 0, folder_size: "100KiB" };
    const box = boxed(dir, window, { destinations });
    const engine = await started(box.config);
    await engine.emit(
      "/a",
      { noise: randomBytes(40_000).toString("base64") },
      { time: at(seconds) },
    );
    await engine.capture();
    const report = await box.reported();
    await engine.finished();
    await engine.stop();
    return { ...report, faults: (await ledger(engine)).captures.causes.faults };
  };
  const kept = await captureAt(100, []);
  const uploaded = await captureAt(200, [minio]);
  const newest = await captureAt(300, []);
  expect(newest).toMatchObject({ displaced: [uploaded.id], faults: { removed_uploaded: 1 } });
  expect(filesIn(dir)).toEqual([`${kept.id}.mcap`, `${newest.id}.mcap`]);
});

test("an engine warns when its Files Destinations do not take the captures", async () => {
  const { batch: _, ...config } = (await newBucket()).config;
  const destinations = [{ id: "minio", kind: "s3", receives: "files", inputs: ["/maps"], config }];
  const rest = { destinations, uploader: { run_uploader: false } };
  const engine = await started(boxed(scratch(), { topics: ["/a"] }, rest).config);
  expect(engine.logged).toContainEqual(expect.stringContaining("add /dc/captures to the inputs"));
});
