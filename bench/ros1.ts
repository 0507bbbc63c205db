/** `cat` of a ROS 1 bag beside the same messages as MCAP, and the memory that a large bag takes. */
import { closeSync, openSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import { parse } from "@foxglove/rosmsg";
import { MessageWriter } from "@foxglove/rosmsg-serialization";
import { McapWriter } from "@mcap/core";
import { openDefinitions } from "../src/formats/msg/definitions.js";
import { messageTypeOf } from "../src/formats/msg/message-type.js";
import { cdrConverter } from "../src/formats/ros1/to-cdr.js";
import { bagPieces } from "../test/support/ros1-bag.js";
import { interleave, report, reportLimit, side } from "./measure.js";
import { CLI, type Finished, inScratch, timed } from "./processes.js";

const MEBIBYTES = 100;
const LARGE_MEBIBYTES = 2048;
const PEAK_MEBIBYTES_MAX = 200;
const CHUNK_BYTES: number = 768 * 1024;
const TYPE = "sensor_msgs/msg/Imu";

const DEFINITION: string = [
  [
    "Header header",
    "Quaternion orientation",
    "Vector3 angular_velocity",
    "Vector3 linear_acceleration",
  ]
    .map((line, at) =>
      at === 0 ? line : `geometry_msgs/${line}\nfloat64[9] ${line.split(" ")[1]}_covariance`,
    )
    .join("\n"),
  "MSG: std_msgs/Header\nuint32 seq\ntime stamp\nstring frame_id",
  "MSG: geometry_msgs/Quaternion\nfloat64 x\nfloat64 y\nfloat64 z\nfloat64 w",
  "MSG: geometry_msgs/Vector3\nfloat64 x\nfloat64 y\nfloat64 z",
].join(`\n${"=".repeat(80)}\n`);

function* messages(mebibytes: number): Generator<{
  topic: string;
  time: bigint;
  payload: Uint8Array;
  type: string;
  definition: string;
}> {
  const writer = new MessageWriter(parse(DEFINITION));
  const payloads = Array.from({ length: 1000 }, (_, seq) => {
    const vector = { x: Math.sin(seq), y: Math.cos(seq), z: seq / 7 };
    const header = { seq, stamp: { sec: 1_700_000_000, nsec: seq }, frame_id: "imu_link" };
    const orientation = { ...vector, w: 1 };
    const covariance = [0.01, 0, 0, 0, 0.01, 0, 0, 0, 0.01];
    return writer.writeMessage({
      orientation_covariance: covariance,
      angular_velocity_covariance: covariance,
      linear_acceleration_covariance: covariance,
      header,
      orientation,
      angular_velocity: vector,
      linear_acceleration: vector,
    });
  });
  // A message takes 378 bytes of the bag.
  for (let at = 0; at < (mebibytes * 2 ** 20) / 378; at++) {
    const time = 1_700_000_000_000_000_000n + BigInt(at) * 5_000_000n;
    yield {
      topic: "/imu",
      time,
      payload: payloads[at % 1000] as Uint8Array,
      type: "sensor_msgs/Imu",
      definition: DEFINITION,
    };
  }
}

function writeBag(path: string, mebibytes: number): void {
  const file = openSync(path, "w");
  const pieces = bagPieces(messages(mebibytes), { chunkSize: CHUNK_BYTES });
  let step = pieces.next();
  for (; !step.done; step = pieces.next()) writeSync(file, step.value);
  writeSync(file, step.value, 0, step.value.length, 0);
  closeSync(file);
}

async function writeMcap(path: string): Promise<void> {
  const file = openSync(path, "w");
  let position = 0n;
  const write = async (bytes: Uint8Array): Promise<void> => {
    position += BigInt(writeSync(file, bytes));
  };
  const writer = new McapWriter({
    writable: { write, position: () => position },
    chunkSize: CHUNK_BYTES,
  });
  const schema = openDefinitions([]).schemaFor(TYPE);
  const toCdr = cdrConverter(messageTypeOf(schema));
  await writer.start({ profile: "ros2", library: "bench" });
  const schemaId = await writer.registerSchema({
    name: TYPE,
    encoding: "ros2msg",
    data: Buffer.from(schema.text),
  });
  const channelId = await writer.registerChannel({
    topic: "/imu",
    schemaId,
    messageEncoding: "cdr",
    metadata: new Map(),
  });
  for (const { time, payload } of messages(MEBIBYTES)) {
    await writer.addMessage({
      channelId,
      sequence: 0,
      logTime: time,
      publishTime: time,
      data: toCdr(payload),
    });
  }
  await writer.end();
  closeSync(file);
}

async function measureMemory(dir: string): Promise<void> {
  const bag = join(dir, "large.bag");
  writeBag(bag, LARGE_MEBIBYTES);
  const outputs = { JSON: [], Parquet: ["--output", join(dir, "imu.parquet")] };
  for (const [name, args] of Object.entries(outputs)) {
    const { peakMebibytes, seconds } = await timed(process.execPath, [CLI, "cat", bag, ...args]);
    const job = `A ROS 1 bag of 2 GB into ${name}: peak memory`;
    const note = `${(statSync(bag).size / 1e9).toFixed(2)} GB in ${seconds.toFixed(1)} s`;
    reportLimit(job, [peakMebibytes], PEAK_MEBIBYTES_MAX, "MiB", note);
  }
}

export async function run(): Promise<void> {
  await inScratch(async (dir) => {
    const paths = [join(dir, "run.bag"), join(dir, "run.mcap")] as const;
    writeBag(paths[0], MEBIBYTES);
    await writeMcap(paths[1]);
    const tasks = paths.map(
      (path) => (): Promise<Finished> => timed(process.execPath, [CLI, "cat", path]),
    );
    const [bag = [], mcap = []] = await interleave(tasks, 3);
    const peak = (runs: Finished[]): number => Math.max(...runs.map((one) => one.peakMebibytes));
    report({
      job: `cat ${MEBIBYTES} MiB of Imu from a ROS 1 bag`,
      unit: "CPU s",
      ours: side(
        "ROS 1 bag",
        bag.map((one) => one.cpuSeconds),
      ),
      peer: side(
        "MCAP",
        mcap.map((one) => one.cpuSeconds),
      ),
      ratio: "ours/peer",
      target: { atMost: 1.5 },
      note: `peaks of ${peak(bag)} and ${peak(mcap)} MiB`,
    });
    await measureMemory(dir);
  });
}
