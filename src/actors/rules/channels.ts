import type { Config } from "../../config/model.js";
import type { RuleEngineSettings } from "../../config/rule-engine.js";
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
import { matchesTopic } from "../../record/record.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import type { Faults } from "./faults.js";

/** How the Rules use one channel. */
export interface ChannelUse {
  /** The channel's robot, unless a message names another. */
  readonly robot: string;
  /** The first part of the topic, where that may turn out to be a robot's id. */
  readonly namespace: string | undefined;
  /** Whether a Rule or a Condition names the topic. */
  readonly isInput: boolean;
  /** Whether a Rule or a Condition names the topic without its namespace. */
  readonly isInputBelow: boolean;
  /** Whether a Rule's observer wants the topic, as that of `stuck_robot` wants commands. */
  readonly isObserved: boolean;
  read: ReadOdometry | undefined;
}

/** ros2_control publishes under its controller's name, which is the same on every robot. */
const ROBOT_ODOMETRY = /^\/(?![^/]*_(?:controller|cont)\/)[^/]+\/odom$/;

/** Decides, once for each channel, which robot it belongs to and how the Rules use it. */
export class RuleChannels {
  readonly #uses = new WeakMap<RoutedChannel, ChannelUse>();
  readonly #settings: RuleEngineSettings;
  readonly #faults: Faults;
  readonly #listed: ReadonlySet<string>;
  readonly #inputs: readonly string[];
  readonly #observed: readonly string[];
  /** The engine's own origin, unless that names a robot. */
  readonly #host: string | undefined;

  constructor(config: Config, settings: RuleEngineSettings, faults: Faults) {
    this.#settings = settings;
    this.#faults = faults;
    this.#listed = new Set(settings.robots.map(({ id }) => id));
    const rules = new Set([settings, ...settings.robots].flatMap((owner) => owner.rules));
    const inputs = [...rules]
      .flatMap((rule) => [rule, ...rule.conditions])
      .flatMap((listener) => listener.inputs.map(({ topic }) => topic));
    this.#inputs = [...new Set(inputs)];
    this.#observed = settings.observed ?? [];
    const isRobot =
      this.#listed.size === 0
        ? config.raw.input.origin !== undefined
        : this.#listed.has(config.origin);
    this.#host = isRobot ? undefined : config.origin;
  }

  get hasInputs(): boolean {
    return this.#inputs.length > 0 || this.#observed.length > 0;
  }

  useOf(channel: RoutedChannel): ChannelUse {
    let use = this.#uses.get(channel);
    if (!use) {
      use = this.#decide(channel);
      this.#uses.set(channel, use);
    }
    return use;
  }

  /** Whether a Rule, or a Condition that one asks, listens to the channel. */
  isListenedTo(channel: RoutedChannel): boolean {
    const { isInput, isInputBelow, isObserved, namespace } = this.#decide(channel);
    return isObserved || isInput || (isInputBelow && namespace !== undefined);
  }

  /** The robot that a command on the channel is for. A namespace names one only if it is known. */
  observerOf({ namespace, robot }: ChannelUse, isKnown: (id: string) => boolean): string {
    return namespace !== undefined && isKnown(namespace) ? namespace : robot;
  }

  /** The readings, each at the index of its Record. Undefined when there are none. */
  readingsOf(records: readonly RoutedRecord[]): (Reading | undefined)[] | undefined {
    let readings: (Reading | undefined)[] | undefined;
    for (let index = 0; index < records.length; index++) {
      const record = records[index] as RoutedRecord;
      try {
        const reading = this.useOf(record.channel).read?.(record);
        if (!reading) continue;
        readings ??= new Array(records.length);
        readings[index] = reading;
      } catch (error) {
        const { topic } = record.channel;
        this.#faults.fault("reading", `the Rules cannot read ${topic}: ${messageOf(error)}`);
      }
    }
    return readings;
  }

  #decide(channel: RoutedChannel): ChannelUse {
    const { topic, origin } = channel;
    const [, namespace, rest] = /^\/([^/]+)(\/.+)$/s.exec(topic) ?? [];
    const matching = this.#inputs.filter((pattern) => matchesTopic(pattern, topic));
    const isEnrolled = channel.sender?.isEnrolled ?? false;
    const isUnclaimed = origin === this.#host && !isEnrolled;
    const namesRobot =
      ROBOT_ODOMETRY.test(topic) || matching.some((pattern) => pattern.startsWith("/*/"));
    const isNamespaced =
      namespace !== undefined && (this.#listed.has(namespace) || (isUnclaimed && namesRobot));
    const robot = isNamespaced && !isEnrolled ? namespace : origin;
    const use: ChannelUse = {
      robot,
      namespace: isUnclaimed || namespace === robot ? namespace : undefined,
      isInput: matching.length > 0,
      isInputBelow: rest !== undefined && this.#inputs.some((one) => matchesTopic(one, rest)),
      isObserved: this.#observed.some((pattern) => matchesTopic(pattern, topic)),
      read: undefined,
    };
    if (!this.mayHaveReadings(channel)) return use;
    // The reader is made at the first Record, so that a type that cannot be decoded counts as that
    // Record's fault.
    use.read = (record): Reading | undefined => {
      use.read = odometryReader(channel, robot);
      return use.read(record);
    };
    return use;
  }

  mayHaveReadings(channel: RoutedChannel): boolean {
    const { topic, encoding } = channel;
    const { odometry } = this.#settings;
    if (odometry && !odometry.some((pattern) => matchesTopic(pattern, topic))) return false;
    if (encoding !== "json" && encoding !== "msgpack") return isOdometry(channel);
    return odometry !== undefined || isOdometry(channel) || /odom/i.test(topic);
  }
}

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
  ["pose", "covariance", "0"],
];

type Vector = Partial<Record<"x" | "y" | "z" | "w", number>> | null;

type Fields = [
  stamp?: FleetMessage["stamp"],
  frame?: unknown,
  position?: Vector,
  orientation?: Vector,
  linear?: Vector,
  turnRate?: number,
  variance?: number | null,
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
  readonly variance: number;
  readonly hasNullOrientation: boolean;
  readonly #record: RoutedRecord;

  constructor(robot: string, record: RoutedRecord, fields: Fields) {
    const [stamp, frame, position, turn, linear, turnRate, variance] = fields;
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
    this.variance = variance ?? 0;
    this.hasNullOrientation = turn?.w === 0 && !turn.x && !turn.y && !turn.z;
    this.#record = record;
  }

  get data(): unknown {
    return codecFor(this.#record.channel).decode(this.#record.payload);
  }
}

/** False for odometry that has diverged. Such a robot still reports, so it is not silent. */
export function hasPose({ x, y, speed }: Reading): boolean {
  return Number.isFinite(x) && Number.isFinite(y) && Number.isFinite(speed);
}

/** Selectors are shared, because making one compiles code and many channels have the same type. */
const selectors = new WeakMap<Codec, (bytes: Uint8Array) => unknown[]>();

function untypedReading(data: unknown, record: RoutedRecord, robot: string): Reading | undefined {
  const message = (data ?? {}) as Partial<FleetMessage> & { timestamp?: unknown };
  const given = typeof message.robot_id === "string" ? message.robot_id : undefined;
  const named = given !== undefined && record.channel.sender?.isEnrolled ? robot : given;
  if (valueAt(data, POSITION) !== undefined) {
    const fields = PATHS.map((path) => valueAt(data, path)) as Fields;
    return new OdometryReading(named ?? robot, record, fields);
  }
  if (named === undefined || message.position === undefined) return undefined;
  if (message.position === null) throw new BadRecordError("its position is null");
  const givenMs = typeof message.timestamp === "string" && isoMs(message.timestamp);
  const own = named === given ? message : { ...message, robot_id: named };
  return fleetReading(own as FleetMessage, givenMs || Number(record.time) / 1e6);
}

/** `Date.parse` drops the microseconds. */
function isoMs(text: string): number {
  return Date.parse(text) + Number(`0.${/\.\d{3}(\d+)/.exec(text)?.[1] ?? 0}`);
}

/**
 * Reads Odometry in any encoding, and the fleet's `robot_odom` JSON. A reading belongs to `robot`,
 * unless its message names another. Throws `BadRecordError`.
 */
export function odometryReader(channel: RoutedChannel, robot: string): ReadOdometry {
  const codec = codecFor(channel);
  if (channel.encoding !== "cdr") {
    return (record) => untypedReading(codec.decode(record.payload), record, robot);
  }
  // A sender may drop the position, which must not look like a driver that gives NaN.
  if (!["x", "y"].every((axis) => codec.typeAt?.([...POSITION, axis]))) {
    throw new BadRecordError("its type has no position");
  }
  const select = selectors.get(codec) ?? codec.select(PATHS);
  selectors.set(codec, select);
  return (record) => new OdometryReading(robot, record, select(record.payload) as Fields);
}
