/** The Datasets of a fleet. Their fields' ids are part of the stored format. */
import type { DatasetInput } from "../../plugins/datasets/config.js";
import { ALERTS_TOPIC } from "../../record/alert.js";

type Field = DatasetInput["fields"][number];

const ROBOT_ID: Field = { id: 1000, name: "robot_id", type: "str", from_origin: true };

/** Each column, with its path in a reading and in Odometry. */
const COLUMNS = [
  ["pos_x", "position.x", "pose.pose.position.x"],
  ["pos_y", "position.y", "pose.pose.position.y"],
  ["pos_z", "position.z", "pose.pose.position.z"],
  ["vel_x", "linear_velocity.x", "twist.twist.linear.x"],
  ["vel_y", "linear_velocity.y", "twist.twist.linear.y"],
  ["ang_vel_z", "angular_velocity_z", "twist.twist.angular.z"],
] as const;

export function readingsTable(
  id: string,
  match: DatasetInput["match"],
  payload: "reading" | "odometry",
): DatasetInput {
  const numbers = COLUMNS.map(([name, inReading, inOdometry], index): Field => {
    const from = `/${payload === "reading" ? inReading : inOdometry}`;
    return { id: 1001 + index, name, from, type: "f64", default: 0 };
  });
  return { id, match, fields: [ROBOT_ID, ...numbers] };
}

export const ALERT_KEYS: readonly string[] = ["robot_id", "alert_type", "event"];

export function alertsTable(id: string): DatasetInput {
  const texts = [...ALERT_KEYS, "severity"].map((name) => ({ name, type: "str" }));
  const numbers = ["pos_x", "pos_y"].map((name) => ({ name, type: "f64" }));
  const fields = [...texts, ...numbers].map((field, index) => ({ ...field, id: 1000 + index }));
  return { id, match: { topic: ALERTS_TOPIC }, fields };
}

/** Only routes: a topic among the inputs would also take what the file's own Sources have on it. */
export function allOf(id: string, source: string): DatasetInput {
  return { id, match: { source, topic: "/**" }, fields: [ROBOT_ID] };
}
