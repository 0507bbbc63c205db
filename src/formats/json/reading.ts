/** A reading as the fleet's topic carries it: one JSON object for each message of odometry. */

import {
  type FleetMessage,
  fleetReading,
  headingOf,
  type Reading,
  ROBOT_ID_LENGTH_MAX,
} from "../../record/reading.js";
import type { RoutedRecord } from "../../record/routed.js";
import { bufferOf } from "../../support/bytes.js";
import { BadRecordError } from "../../support/errors.js";
import { type Codec, codecFor } from "../payload.js";
import { ReadingScan } from "./reading-scan.js";
import { hasAt, ReadingTime, timestampText } from "./reading-time.js";

const json = codecFor({ encoding: "json" });

/** A power of two. Ids that share a slot are only read more slowly. */
const ROBOT_SLOTS = 16_384;

type Members = Readonly<Record<string, unknown>>;

function refuse(name: string, value: unknown, expected: string): never {
  if (value === undefined) throw new BadRecordError(`"${name}" is missing`);
  throw new BadRecordError(`"${name}" is not ${expected}`);
}

function objectAt(value: unknown, name: string): Members {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  return isObject ? (value as Members) : refuse(name, value, "an object");
}

function checkNumber(value: unknown, name: string): void {
  if (!Number.isFinite(value)) refuse(name, value, "a finite number");
}

function checkRobot(id: unknown): void {
  if (typeof id !== "string" || id === "") refuse("robot_id", id, "text, or is empty");
  if (id.length > ROBOT_ID_LENGTH_MAX || !id.isWellFormed() || id.includes("\0")) {
    throw new BadRecordError(
      `"robot_id" has over ${ROBOT_ID_LENGTH_MAX} characters, a NUL or a lone surrogate`,
    );
  }
}

function checkStamp(stamp: unknown): void {
  const { sec, nanosec } = objectAt(stamp, "stamp");
  checkNumber(sec, "stamp.sec");
  checkNumber(nanosec, "stamp.nanosec");
}

function checkMessage(message: Members): void {
  checkRobot(message.robot_id);
  const position = objectAt(message.position, "position");
  checkNumber(position.x, "position.x");
  checkNumber(position.y, "position.y");
  checkNumber(position.z ?? 0, "position.z");
  const velocity = objectAt(message.linear_velocity, "linear_velocity");
  checkNumber(velocity.x, "linear_velocity.x");
  checkNumber(velocity.y ?? 0, "linear_velocity.y");
  checkNumber(message.angular_velocity_z, "angular_velocity_z");
  const { stamp = null } = message;
  if (stamp !== null && typeof stamp !== "number" && typeof stamp !== "string") checkStamp(stamp);
  if (message.orientation == null) return;
  const turn = objectAt(message.orientation, "orientation");
  checkNumber(turn.x ?? 0, "orientation.x");
  checkNumber(turn.y ?? 0, "orientation.y");
  checkNumber(turn.z ?? 0, "orientation.z");
  checkNumber(turn.w ?? 1, "orientation.w");
}

/** A reading whose whole message is parsed only if a Rule asks for it. */
class ScannedReading implements Reading {
  readonly robot: string;
  readonly timeMs: number;
  readonly stampMs: number;
  readonly frame = "";
  readonly x: number;
  readonly y: number;
  readonly z: number;
  readonly yaw: number;
  readonly speed: number;
  readonly turnRate: number;
  readonly #bytes: Uint8Array;
  #data: unknown;

  /** `numbers` are in the order of `SCANNED_PATHS`. */
  constructor(robot: string, timeMs: number, numbers: Float64Array, bytes: Uint8Array) {
    const at = (index: number): number => numbers[index] as number;
    this.robot = robot;
    this.timeMs = timeMs;
    this.stampMs = at(10) * 1e3 + at(11) / 1e6 || timeMs;
    this.x = at(0);
    this.y = at(1);
    this.z = at(2);
    this.yaw = headingOf(at(3), at(4), at(5), at(6));
    this.speed = Math.sqrt(at(7) * at(7) + at(8) * at(8));
    this.turnRate = at(9);
    this.#bytes = bytes;
  }

  get data(): unknown {
    this.#data ??= json.decode(this.#bytes);
    return this.#data;
  }
}

export class ReadingParser {
  /** The `timestamp` of the message that was read last. */
  readonly time: ReadingTime = new ReadingTime();
  readonly #scan = new ReadingScan();
  /** The same text for the same id is found in a Map without being hashed again. */
  readonly #robots: (string | undefined)[] = new Array(ROBOT_SLOTS).fill(undefined);

  /** Throws `BadRecordError`, which names the key at fault. */
  read(bytes: Uint8Array): Reading {
    const scan = this.#scan;
    if (!scan.scan(bytes)) return this.#parse(bytes);
    const robot = this.#robotIn(bytes, scan.robotStart, scan.robotEnd);
    if (!this.time.readBytes(bytes, scan.timeStart, scan.timeEnd)) {
      this.time.readText(bufferOf(bytes).toString("latin1", scan.timeStart, scan.timeEnd));
    }
    return new ScannedReading(robot, this.time.ms, scan.numbers, bytes);
  }

  #robotIn(bytes: Uint8Array, start: number, end: number): string {
    let hash = 0;
    for (let at = start; at < end; at++) hash = Math.imul(hash ^ (bytes[at] as number), 0x01000193);
    const slot = (hash ^ (hash >>> 16)) & (ROBOT_SLOTS - 1);
    const known = this.#robots[slot];
    if (known?.length === end - start && hasAt(bytes, start, known)) return known;
    const robot = bufferOf(bytes).toString("latin1", start, end);
    checkRobot(robot);
    this.#robots[slot] = robot;
    return robot;
  }

  #parse(bytes: Uint8Array): Reading {
    const message = json.decode(bytes) as Members;
    if (typeof message !== "object" || message === null) {
      throw new BadRecordError("it is not a JSON object");
    }
    checkMessage(message);
    const { timestamp } = message;
    if (typeof timestamp !== "string") refuse("timestamp", timestamp, "ISO 8601 text");
    this.time.readText(timestamp);
    return fleetReading(message as unknown as FleetMessage, this.time.ms);
  }
}

/** The numbers of a reading, in the order that `readingJson` takes, as Odometry has them. */
const ODOMETRY_PATHS: readonly string[] = [
  ...["x", "y", "z"].map((axis) => `pose.pose.position.${axis}`),
  ...["x", "y", "z", "w"].map((axis) => `pose.pose.orientation.${axis}`),
  ...["linear.x", "linear.y", "angular.z"].map((part) => `twist.twist.${part}`),
];

interface RosTime {
  readonly sec: number;
  readonly nanosec: number;
}

/** Numbers have four decimals, and the time has microseconds. Throws `BadRecordError`. */
export function readingJson(
  robot: string,
  timeNs: bigint,
  numbers: readonly unknown[],
  stamp?: RosTime,
): string {
  const [x, y, z, qx, qy, qz, qw, forward, sideways, turn] = ODOMETRY_PATHS.map((path, at) => {
    const rounded = Math.round((numbers[at] as number) * 1e4) / 1e4;
    return Number.isFinite(rounded) ? rounded : refuse(path, numbers[at], "a finite number");
  });
  const stamped = stamp ? `,"stamp":{"sec":${stamp.sec},"nanosec":${stamp.nanosec}}` : "";
  return (
    `{"robot_id":${JSON.stringify(robot)},"timestamp":"${timestampText(timeNs)}",` +
    `"position":{"x":${x},"y":${y},"z":${z}},"orientation":{"x":${qx},"y":${qy},"z":${qz},"w":${qw}},` +
    `"linear_velocity":{"x":${forward},"y":${sideways}},"angular_velocity_z":${turn}${stamped}}`
  );
}

const selectors = new WeakMap<Codec, (bytes: Uint8Array) => unknown[]>();

/** The reading of a Record of Odometry, whose origin is the robot. Throws `BadRecordError`. */
export function readingOf({ channel, time, payload }: RoutedRecord, withStamp: boolean): string {
  const codec = codecFor(channel);
  let select = selectors.get(codec);
  if (!select) {
    select = codec.select([...ODOMETRY_PATHS, "header.stamp"].map((path) => path.split(".")));
    selectors.set(codec, select);
  }
  const values = select(payload);
  const stamp = withStamp ? (values.at(-1) as RosTime | undefined) : undefined;
  if (stamp) checkStamp(stamp);
  return readingJson(channel.origin, time, values, stamp);
}
