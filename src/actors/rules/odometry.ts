/** Makes readings of Records: Odometry in any encoding, and the fleet's `robot_odom` JSON. */

import { type Codec, codecFor } from "../../formats/payload.js";
import { valueAt } from "../../formats/payload-value.js";
import {
  type FleetMessage,
  fleetReading,
  headingOf,
  ODOMETRY_TYPES,
  type Reading,
  stampMsOf,
} from "../../record/reading.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import { BadRecordError } from "../../support/errors.js";

/** Gives undefined for a Record that is no odometry, and throws `BadRecordError` for a broken one. */
export type ReadOdometry = (record: RoutedRecord) => Reading | undefined;

const POSITION = ["pose", "pose", "position"];

/** In the order of `Fields`. */
const PATHS: readonly string[][] = [
  ["header", "stamp"],
  ["header", "frame_id"],
  POSITION,
  ["pose", "pose", "orientation"],
  ["twist", "twist", "linear"],
  ["twist", "twist", "angular", "z"],
];

type Vector = Partial<Record<"x" | "y" | "z" | "w", number>> | null;

type Fields = [
  stamp?: FleetMessage["stamp"],
  frame?: unknown,
  position?: Vector,
  orientation?: Vector,
  linear?: Vector,
  turnRate?: number,
];

export function isOdometry({ schema }: RoutedChannel): boolean {
  return ODOMETRY_TYPES.includes(schema?.name ?? "");
}

class OdometryReading implements Reading {
  readonly robot: string;
  readonly timeMs: number;
  readonly stampMs: number;
  readonly frame: string;
  readonly x: number;
  readonly y: number;
  readonly z: number;
  readonly yaw: number;
  readonly speed: number;
  readonly turnRate: number;
  readonly #record: RoutedRecord;

  constructor(robot: string, record: RoutedRecord, fields: Fields) {
    const [stamp, frame, position, turn, linear, turnRate] = fields;
    this.robot = robot;
    this.timeMs = Number(record.time) / 1e6;
    this.stampMs = stampMsOf(stamp, this.timeMs);
    this.frame = typeof frame === "string" ? frame : "";
    this.x = position?.x as number;
    this.y = position?.y as number;
    this.z = position?.z ?? 0;
    this.yaw = headingOf(turn?.x ?? 0, turn?.y ?? 0, turn?.z ?? 0, turn?.w ?? 1);
    this.speed = Math.sqrt((linear?.x ?? 0) ** 2 + (linear?.y ?? 0) ** 2);
    this.turnRate = turnRate ?? 0;
    this.#record = record;
  }

  get data(): unknown {
    return codecFor(this.#record.channel).decode(this.#record.payload);
  }
}

/** A robot whose odometry has diverged still reports, so that is not the same as silence. */
export function hasPose({ x, y, speed }: Reading): boolean {
  return Number.isFinite(x) && Number.isFinite(y) && Number.isFinite(speed);
}

/** Making one compiles code, and a fleet has many channels of one type. */
const selectors = new WeakMap<Codec, (bytes: Uint8Array) => unknown[]>();

function untypedReading(data: unknown, record: RoutedRecord, robot: string): Reading | undefined {
  const message = (data ?? {}) as Partial<FleetMessage> & { timestamp?: unknown };
  const named = typeof message.robot_id === "string" ? message.robot_id : undefined;
  if (valueAt(data, POSITION) !== undefined) {
    const fields = PATHS.map((path) => valueAt(data, path)) as Fields;
    return new OdometryReading(named ?? robot, record, fields);
  }
  if (named === undefined || message.position === undefined) return undefined;
  if (message.position === null) throw new BadRecordError("its position is null");
  const givenMs = typeof message.timestamp === "string" && isoMs(message.timestamp);
  return fleetReading(message as FleetMessage, givenMs || Number(record.time) / 1e6);
}

/** `Date.parse` drops the microseconds. */
function isoMs(text: string): number {
  return Date.parse(text) + Number(`0.${/\.\d{3}(\d+)/.exec(text)?.[1] ?? 0}`);
}

/** `robot` is whose the channel is, unless a message says. Throws `BadRecordError`. */
export function odometryReader(channel: RoutedChannel, robot: string): ReadOdometry {
  const codec = codecFor(channel);
  if (channel.encoding !== "cdr") {
    return (record) => untypedReading(codec.decode(record.payload), record, robot);
  }
  const select = selectors.get(codec) ?? codec.select(PATHS);
  selectors.set(codec, select);
  return (record) => new OdometryReading(robot, record, select(record.payload) as Fields);
}
