import type { DcRecord } from "../../../record/record.js";
import { fieldReader, finiteFields, unexpected } from "./messages.js";

const AXES = ["x", "y", "z"] as const;

type Vector = Record<(typeof AXES)[number], number>;

interface Velocity {
  readonly linear: Vector;
  readonly angular: Vector;
  /** The speed in the plane. */
  readonly computed: number;
}

/** Where Twist, TwistStamped, and Odometry or TwistWithCovarianceStamped keep their vectors. */
const PLACES = [[], ["twist"], ["twist", "twist"]];

const read = fieldReader(
  ["linear", "angular"].flatMap((vector) => PLACES.map((place) => [...place, vector])),
);

/** Undefined for a message that has no finite twist. `isOdometry` tells a measurement from a command. */
export function twistOf(
  record: DcRecord,
): (Omit<Velocity, "computed"> & { isOdometry: boolean }) | undefined {
  const vectors = read(record);
  const place = vectors.findIndex((vector) => vector !== undefined);
  const linear = finiteFields(vectors[place], AXES);
  const angular = finiteFields(vectors[place + PLACES.length], AXES);
  return linear && angular && { linear, angular, isOdometry: place === PLACES.length - 1 };
}

/** Throws `BadRecordError`. */
export function requiredTwistOf(record: DcRecord): NonNullable<ReturnType<typeof twistOf>> {
  const twist = twistOf(record);
  if (twist) return twist;
  throw unexpected(record, "a twist or an odometry with finite x, y and z in linear and angular");
}

/** Throws `BadRecordError`. */
export function velocityOf(record: DcRecord): Velocity {
  const { linear, angular } = requiredTwistOf(record);
  return { linear, angular, computed: Math.hypot(linear.x, linear.y) };
}
