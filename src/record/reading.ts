export const ODOMETRY_TYPES: readonly string[] = ["nav_msgs/msg/Odometry", "nav_msgs/Odometry"];

/** As long as an origin can be. */
export const ROBOT_ID_LENGTH_MAX = 255;

/** One message of a robot's odometry, as the Rules see it. A Rule must not keep `data`. */
export interface Reading {
  readonly robot: string;
  /** The Record's time, in milliseconds since 1970. Alerts are dated by it. */
  readonly timeMs: number;
  /** The header stamp in milliseconds, or `timeMs` without one. Motion is measured by it. */
  readonly stampMs: number;
  /** The frame of the pose. Empty where the message names none. */
  readonly frame: string;
  /** Metres. */
  readonly x: number;
  readonly y: number;
  readonly z: number;
  /** Radians. */
  readonly yaw: number;
  /** The reported speed, in m/s. */
  readonly speed: number;
  /** The reported turn about z, in rad/s. */
  readonly turnRate: number;
  /** The variance of `x`, in m², where the message has one. @internal */
  readonly variance?: number;
  /** Set for a quaternion of four zeros, which is no orientation. @internal */
  readonly hasNullOrientation?: boolean;
  /** The whole message. */
  readonly data: unknown;
}

/** What a reading takes from a message of `robot_odom`. */
export interface FleetMessage {
  readonly robot_id: string;
  /** The header stamp: a ROS time, seconds, or ISO 8601. */
  readonly stamp?: { readonly sec: number; readonly nanosec: number } | number | string | null;
  readonly position: { readonly x: number; readonly y: number; readonly z?: number };
  readonly orientation?: Partial<Record<"x" | "y" | "z" | "w", number>>;
  readonly linear_velocity?: { readonly x?: number; readonly y?: number };
  readonly angular_velocity_z?: number;
}

/** The heading of a quaternion of any length. It is 0 for one that is not made of numbers. */
export function headingOf(x: number, y: number, z: number, w: number): number {
  return Math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z) || 0;
}

/** A stamp of zero is one that the publisher never set. */
export function stampMsOf(stamp: FleetMessage["stamp"], fallbackMs: number): number {
  if (stamp === undefined || stamp === null) return fallbackMs;
  if (typeof stamp === "string") return Date.parse(stamp) || fallbackMs;
  const ms = typeof stamp === "number" ? stamp * 1e3 : stamp.sec * 1e3 + stamp.nanosec / 1e6;
  return ms !== 0 && Number.isFinite(ms) ? ms : fallbackMs;
}

/** For a message whose robot and position have been checked. `timeMs` is its `timestamp`. */
export function fleetReading(message: FleetMessage, timeMs: number): Reading {
  const { position, orientation: turn, linear_velocity: velocity } = message;
  const forward = velocity?.x ?? 0;
  const sideways = velocity?.y ?? 0;
  return {
    robot: message.robot_id,
    timeMs,
    stampMs: stampMsOf(message.stamp, timeMs),
    frame: "",
    x: position.x,
    y: position.y,
    z: position.z ?? 0,
    yaw: turn ? headingOf(turn.x ?? 0, turn.y ?? 0, turn.z ?? 0, turn.w ?? 1) : 0,
    speed: Math.sqrt(forward * forward + sideways * sideways),
    turnRate: message.angular_velocity_z ?? 0,
    data: message,
  };
}
