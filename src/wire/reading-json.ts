/** A reading as the fleet's topic carries it: one JSON object for each message of odometry. */
import { BadRecordError } from "../record/errors.js";
import { type FleetMessage, fleetReading, type Reading } from "../record/reading.js";
import type { RoutedRecord } from "../record/routed.js";
import { type Codec, codecFor } from "./payload.js";
import { quoted } from "./payload-value.js";
import { parseTime } from "./recording/selection.js";

const json = codecFor({ encoding: "json" });

/** The end of the year 2261, where the stores end. */
const SECOND_MS_MAX = 9_214_646_399_000;

/** The length of `2024-05-17T09:30:00`. */
const SECOND_LENGTH = 19;

/** ISO 8601 also allows a comma, more digits, and a zone without a colon or minutes. */
const ISO_8601 = /^(.{19})(?:[.,](\d+))?(?:([Zz])|([+-]\d\d):?(\d\d)?)$/;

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
  if (id.length > 255 || !id.isWellFormed() || id.includes("\0")) {
    throw new BadRecordError('"robot_id" has over 255 characters, a NUL or a lone surrogate');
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

/** Reads messages one after another. Most share their second with the one before, which it keeps. */
export class ReadingParser {
  #second = "?";
  #zone = "";
  #secondMs = 0;
  #secondNs = 0n;
  #nanos = 0;

  /** The `timestamp` of the message that was read last. */
  get timeNs(): bigint {
    return this.#secondNs + BigInt(this.#nanos);
  }

  /** Throws `BadRecordError`, which names the key at fault. */
  read(bytes: Uint8Array): Reading {
    const message = json.decode(bytes) as Members;
    if (typeof message !== "object" || message === null) {
      throw new BadRecordError("it is not a JSON object");
    }
    checkMessage(message);
    const { timestamp } = message;
    if (typeof timestamp !== "string") refuse("timestamp", timestamp, "ISO 8601 text");
    if (!this.#readFraction(timestamp)) this.#readTime(timestamp);
    return fleetReading(message as unknown as FleetMessage, this.#secondMs + this.#nanos / 1e6);
  }

  /** False unless the text is the known second with a plain fraction. */
  #readFraction(text: string): boolean {
    if (!text.startsWith(this.#second) || !text.endsWith(this.#zone)) return false;
    const end = text.length - this.#zone.length;
    if (end <= SECOND_LENGTH + 1 || end > SECOND_LENGTH + 10) return false;
    let nanos = 0;
    for (let at = SECOND_LENGTH + 1; at < SECOND_LENGTH + 10; at++) {
      const digit = at < end ? text.charCodeAt(at) - 0x30 : 0;
      if (digit < 0 || digit > 9) return false;
      nanos = nanos * 10 + digit;
    }
    this.#nanos = nanos;
    return text[SECOND_LENGTH] === "." && this.#zone !== "";
  }

  #readTime(text: string): void {
    const [, second = "", fraction = "", utc, hours, minutes = "00"] = ISO_8601.exec(text) ?? [];
    const ns = parseTime(second + (utc ?? `${hours}:${minutes}`));
    if (typeof ns !== "bigint") {
      const example = "2024-05-17T09:30:00.250000+00:00";
      throw new BadRecordError(`"timestamp" is ${quoted(text)}, not a time like ${example}`);
    }
    const ms = Number(ns / 1_000_000n);
    if (ms < 0 || ms > SECOND_MS_MAX)
      throw new BadRecordError('"timestamp" is not in 1970 to 2261');
    [this.#second, this.#secondMs, this.#secondNs] = [second, ms, ns];
    this.#zone = text.slice(SECOND_LENGTH + (fraction ? fraction.length + 1 : 0));
    this.#nanos = Number(fraction.slice(0, 9).padEnd(9, "0"));
  }
}

/** The numbers of a reading, in the order that `readingJson` takes, as Odometry has them. */
const ODOMETRY_PATHS: readonly string[] = [
  ...["x", "y", "z"].map((axis) => `pose.pose.position.${axis}`),
  ...["x", "y", "z", "w"].map((axis) => `pose.pose.orientation.${axis}`),
  ...["linear.x", "linear.y", "angular.z"].map((part) => `twist.twist.${part}`),
];

export interface RosTime {
  readonly sec: number;
  readonly nanosec: number;
}

function isoText(timeNs: bigint): string {
  const second = new Date(Number(timeNs / 1_000_000n)).toISOString().slice(0, SECOND_LENGTH);
  return `${second}.${String((timeNs / 1000n) % 1_000_000n).padStart(6, "0")}+00:00`;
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
    `{"robot_id":${JSON.stringify(robot)},"timestamp":"${isoText(timeNs)}",` +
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
