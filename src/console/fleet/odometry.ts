/** The forms of a robot's odometry, in live Records and in the store. */
import { headingOf } from "../../record/reading.js";
import type { Pose } from "../api.js";
import { numberAt } from "../data/fields.js";

/** The names of the form's fields. */
export interface OdometryForm {
  readonly speed: string;
  readonly sideways: string;
  readonly x: string;
  readonly y: string;
  readonly orientation?: string;
}

/** A row of the table `robot_odom`. */
export const ROW_FORM: OdometryForm = { speed: "vel_x", sideways: "vel_y", x: "pos_x", y: "pos_y" };

const FORMS: readonly OdometryForm[] = [
  // nav_msgs/msg/Odometry
  {
    speed: "twist.twist.linear.x",
    sideways: "twist.twist.linear.y",
    x: "pose.pose.position.x",
    y: "pose.pose.position.y",
    orientation: "pose.pose.orientation",
  },
  // A message of Kafka's `robot_odom`
  {
    speed: "linear_velocity.x",
    sideways: "linear_velocity.y",
    x: "position.x",
    y: "position.y",
    orientation: "orientation",
  },
  ROW_FORM,
];

export interface Odometry extends Omit<Pose, "heading"> {
  readonly form: OdometryForm;
  /** Undefined in a form that has no orientation. */
  readonly heading: number | undefined;
}

export function odometryOf(data: unknown): Odometry | undefined {
  for (const form of FORMS) {
    const [x, y, forward] = [form.x, form.y, form.speed].map((name) => numberAt(data, name));
    if (x === undefined || y === undefined || forward === undefined) continue;
    const turn = (axis: string): number => numberAt(data, `${form.orientation}.${axis}`) ?? 0;
    const hasTurn = numberAt(data, `${form.orientation}.w`) !== undefined;
    const heading = hasTurn ? headingOf(turn("x"), turn("y"), turn("z"), turn("w")) : undefined;
    return { form, x, y, heading, speed: Math.hypot(forward, numberAt(data, form.sideways) ?? 0) };
  }
  return undefined;
}
