/**
 * A robot's drive, made in code with Foxglove's CDR writer, as MCAP and as `.db3`. The tests that run on the
 * public recordings run on these too, so a clone without `../shared/` covers the same behaviour.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "@foxglove/rosmsg";
import { MessageWriter } from "@foxglove/rosmsg2-serialization";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { range } from "./basics.js";
import { hasRecordings, recordings, scratch } from "./files.js";
import { type TestMessage, writeDb3, writeMcap } from "./recordings.js";

export const DRIVE_MCAP = "own-drive.mcap";
/** As Humble writes it: without definitions. */
export const DRIVE_DB3 = "own-drive.db3";

const START_S = 1_700_000_000;
const SECONDS = 40;
const [SPEED, RADIUS] = [0.4, 4];

/** The robot follows a circle that begins along x and bends to the right. It stands from 15 to 27 s. */
function motionAt(seconds: number) {
  const yaw = (-(Math.min(seconds, 15) + Math.max(seconds - 27, 0)) * SPEED) / RADIUS;
  const speed = seconds >= 15 && seconds < 27 ? 0 : SPEED;
  return {
    position: { x: -RADIUS * Math.sin(yaw), y: RADIUS * (Math.cos(yaw) - 1), z: 0 },
    orientation: { x: 0, y: 0, z: Math.sin(yaw / 2), w: Math.cos(yaw / 2) },
    twist: { linear: { x: speed, y: 0, z: 0 }, angular: { x: 0, y: 0, z: 0 - speed / RADIUS } },
  };
}

function headerAt(seconds: number, frame_id: string) {
  const stamp = { sec: START_S + Math.floor(seconds), nanosec: Math.round((seconds % 1) * 1e9) };
  return { stamp, frame_id };
}

const transform = (seconds, parent, child_frame_id, translation, rotation = { w: 1 }) => ({
  ...{ header: headerAt(seconds, parent), child_frame_id },
  transform: { translation, rotation },
});

/** Each topic's type, its rate, and its message at a time. A rate of 0 is one latched message. */
const TOPICS = {
  "/tf_static": [
    "tf2_msgs/msg/TFMessage",
    0,
    (t) => ({
      transforms: [
        transform(t, "base_footprint", "base_link", { z: 0.01 }),
        transform(t, "base_link", "base_scan", { x: 0.1, z: 0.2 }),
      ],
    }),
  ],
  "/rosout": ["rcl_interfaces/msg/Log", 0, () => ({ level: 20, name: "base", msg: "prêt" })],
  "/odom": [
    "nav_msgs/msg/Odometry",
    20,
    (t, { twist, ...pose }) => ({
      ...{ header: headerAt(t, "odom"), child_frame_id: "base_footprint" },
      ...{ pose: { pose }, twist: { twist } },
    }),
  ],
  "/tf": [
    "tf2_msgs/msg/TFMessage",
    20,
    (t, { position, orientation }) => ({
      transforms: [transform(t, "odom", "base_footprint", position, orientation)],
    }),
  ],
  "/imu/data": [
    "sensor_msgs/msg/Imu",
    5,
    (t, { orientation, twist }) => ({
      ...{ header: headerAt(t, "base_link"), orientation, angular_velocity: twist.angular },
      linear_acceleration: { x: Math.sin(t * 7) / 9, y: 0, z: 9.81 },
    }),
  ],
  "/scan": [
    "sensor_msgs/msg/LaserScan",
    1,
    (t) => ({
      ...{ header: headerAt(t, "base_scan"), angle_increment: Math.PI / 45, range_max: 8 },
      ranges: range(90).map((n) => (n % 30 === 0 ? Infinity : 2 + Math.sin(n + t))),
    }),
  ],
  "/battery": [
    "sensor_msgs/msg/BatteryState",
    1,
    (t) => ({ header: headerAt(t, ""), voltage: 24, capacity: NaN, percentage: 90 - t / 8 }),
  ],
  "/velocity": [
    "geometry_msgs/msg/TwistStamped",
    2,
    (t, { twist }) => ({ header: headerAt(t, "base_link"), twist }),
  ],
};

function messagesOf(topic, [type, hz, valueAt]): TestMessage[] {
  const definition = openDefinitions([]).schemaFor(type).text;
  const writer = new MessageWriter(parse(definition, { ros2: true }));
  const profiles = `- history: 1\n  depth: 10\n  reliability: 1\n  durability: ${hz ? 2 : 1}`;
  const metadata = new Map([["offered_qos_profiles", profiles]]);
  return range(hz * SECONDS || 1).map((n) => {
    const seconds = n && n / hz;
    const time = BigInt(START_S) * 10n ** 9n + BigInt(Math.round(seconds * 1e9));
    const payload = writer.writeMessage(valueAt(seconds, motionAt(seconds))).slice();
    return { topic, type, definition, metadata, time, payload };
  });
}

let made: TestMessage[] | undefined;

function driveMessages(): TestMessage[] {
  made ??= Object.entries(TOPICS)
    .flatMap(([topic, plan]) => messagesOf(topic, plan))
    .sort((left, right) => Number(left.time - right.time));
  return made;
}

export const isOwn = (name: string): boolean => name === DRIVE_MCAP || name === DRIVE_DB3;

/** Leaves out the cases of the public recordings where those are absent. A case begins with a name. */
export const available = <Case>(cases: Case[]): Case[] =>
  cases.filter((one) => hasRecordings || isOwn([one].flat()[0]));

/** The path of a recording. One of our own is removed when the calling test ends. */
export async function recordingPath(name: string): Promise<string> {
  if (!isOwn(name)) return join(recordings, name);
  const path = join(scratch(), name);
  if (name === DRIVE_DB3) return writeDb3(path, driveMessages());
  return writeMcap(path, driveMessages(), { compression: "zstd", chunkSize: 16_384 });
}

/** The drive as MCAP, with some topics under other names. */
export function renamedDrive(names: Record<string, string>): Promise<string> {
  const messages = driveMessages().map((one) => ({ ...one, topic: names[one.topic] ?? one.topic }));
  return writeMcap(join(scratch(), DRIVE_MCAP), messages);
}

/** The drive as MCAP, without the topics that match. */
export function driveWithout(topics: RegExp): Promise<string> {
  const messages = driveMessages().filter(({ topic }) => !topics.test(topic));
  return writeMcap(join(scratch(), DRIVE_MCAP), messages);
}

const publicContents = hasRecordings
  ? JSON.parse(readFileSync(join(recordings, "expected.json"), "utf8"))
  : {};

export const RECORDINGS: string[] = [DRIVE_MCAP, DRIVE_DB3, ...Object.keys(publicContents)];

/** Each topic's type, count and times: what was written, or what Python finds in a public recording. */
export function contentsOf(name: string) {
  if (!isOwn(name)) return publicContents[name];
  const topics = {};
  for (const { topic, type, time } of driveMessages()) {
    topics[topic] ??= { type, count: 0, first_log_time: `${time}` };
    topics[topic].count++;
    topics[topic].last_log_time = `${time}`;
  }
  return { message_count: driveMessages().length, topics };
}
