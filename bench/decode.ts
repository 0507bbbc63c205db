import { deepStrictEqual } from "node:assert";
import { parse } from "@foxglove/rosmsg";
import { MessageReader } from "@foxglove/rosmsg2-serialization";
import { encoderFor } from "../src/formats/cdr/encoder.js";
import { openDefinitions } from "../src/formats/msg/definitions.js";
import { codecFor } from "../src/formats/payload.js";
import { valueAt } from "../src/formats/payload-value.js";
import { type Contender, measure, report } from "./measure.js";

const MESSAGE_COUNT = 4096;
const ROUND_MS = 150;

interface Case {
  readonly typeName: string;
  readonly paths: readonly string[];
  message(index: number): object;
}

const CASES: readonly Case[] = [
  {
    typeName: "sensor_msgs/msg/Imu",
    paths: ["header.stamp", "angular_velocity.z", "linear_acceleration.x"],
    message: (index) => ({
      header: header(index, "imu_link"),
      orientation: { ...vector(index), w: Math.cos(index) },
      orientation_covariance: covariance(3),
      angular_velocity: vector(index + 0.1),
      angular_velocity_covariance: covariance(3),
      linear_acceleration: vector(index + 0.2),
      linear_acceleration_covariance: covariance(3),
    }),
  },
  {
    typeName: "nav_msgs/msg/Odometry",
    paths: ["header.stamp", "pose.pose.position.x", "twist.twist.linear.x"],
    message: (index) => ({
      header: header(index, "odom"),
      child_frame_id: "base_link",
      pose: {
        pose: { position: vector(index), orientation: { ...vector(-index), w: Math.cos(index) } },
        covariance: covariance(6),
      },
      twist: {
        twist: { linear: vector(index + 0.1), angular: vector(index + 0.2) },
        covariance: covariance(6),
      },
    }),
  },
];

/** Results are kept, so that the compiler cannot leave out the work of building them. */
const kept: unknown[] = new Array(16);

export async function run(): Promise<void> {
  for (const { typeName, paths, message } of CASES) {
    const schema = openDefinitions([]).schemaFor(typeName);
    const encode = encoderFor(schema);
    const messages = packed(Array.from({ length: MESSAGE_COUNT }, (_, at) => encode(message(at))));
    const codec = codecFor({ encoding: "cdr", schema });
    const reader = new MessageReader(parse(schema.text, { ros2: true }));
    const fields = paths.map((path) => path.split("."));
    const selectFields = codec.select(fields);
    for (const bytes of messages) {
      const expected = JSON.parse(JSON.stringify(reader.readMessage(bytes), withPlainArrays));
      // Through JSON, which has no -0.
      const plain = (value: unknown): unknown => JSON.parse(JSON.stringify(value));
      deepStrictEqual(plain(codec.decode(bytes)), expected);
      deepStrictEqual(JSON.parse(codec.json(bytes)), expected);
      deepStrictEqual(
        plain(selectFields(bytes)),
        fields.map((path) => valueAt(expected, path)),
      );
    }
    const [peer, decode, select, peerJson, json] = await measure([
      contender("Foxglove", messages, (bytes) => reader.readMessage(bytes)),
      contender("dc-engine", messages, codec.decode),
      contender("dc-engine", messages, selectFields),
      contender("Foxglove and JSON.stringify", messages, (bytes) =>
        JSON.stringify(reader.readMessage(bytes), withPlainArrays),
      ),
      contender("dc-engine", messages, codec.json),
    ]);
    const name = typeName.split("/").at(-1);
    const costs = { unit: "CPU ns", peer, ratio: "peer/ours" } as const;
    report({ ...costs, job: `CDR decode of ${name}`, ours: decode, target: { atLeast: 8 } });
    report({ ...costs, job: `Three fields of ${name}`, ours: select, target: { atLeast: 15 } });
    report({ ...costs, job: `CDR to JSON text, ${name}`, ours: json, peer: peerJson });
  }
}

function contender(
  name: string,
  messages: readonly Uint8Array[],
  read: (bytes: Uint8Array) => unknown,
): Contender {
  const round = (): number => {
    let count = 0;
    for (const end = performance.now() + ROUND_MS; performance.now() < end; ) {
      for (const bytes of messages) kept[count++ % kept.length] = read(bytes);
    }
    return count;
  };
  return { name, round };
}

/** Messages lie in one buffer at any alignment, as they do in a recording's chunk. */
function packed(messages: readonly Uint8Array[]): Uint8Array[] {
  const recordHeader = Buffer.alloc(31);
  const chunk = Buffer.concat(messages.flatMap((bytes) => [recordHeader, bytes]));
  let end = 0;
  return messages.map(({ length }) => {
    end += recordHeader.length + length;
    return chunk.subarray(end - length, end);
  });
}

function withPlainArrays(_key: string, value: unknown): unknown {
  return value instanceof Float64Array ? Array.from(value) : value;
}

function header(index: number, frame: string): object {
  return { stamp: { sec: 1_700_000_000 + index, nanosec: index * 244_133 }, frame_id: frame };
}

function vector(phase: number): object {
  return { x: Math.sin(phase), y: Math.sin(phase * 1.7) / 40, z: 9.81 + Math.sin(phase * 2.3) };
}

function covariance(side: number): number[] {
  return Array.from({ length: side * side }, (_, at) => (at % (side + 1) === 0 ? 0.001 : 0));
}
