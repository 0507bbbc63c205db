/** How much each robot needs a human. */
import type { Alert, Robot } from "../../api.js";
import type { Tone } from "../ui/parts.js";

export interface Standing extends Robot {
  /** Its most pressing Alert that is not resolved. */
  readonly alert: Alert | undefined;
  /** Lower is more pressing. */
  readonly rank: number;
}

export const ALERT_TONES: Readonly<Record<Alert["status"], Tone>> = {
  open: "bad",
  acknowledged: "warn",
  resolved: "good",
};

/** The rank of a robot that needs nobody. */
export const WELL = 3;

function rankOf(robot: Robot, alert: Alert | undefined): number {
  if (alert) return alert.status === "open" ? 0 : 1;
  return robot.online ? WELL : 2;
}

export function standings(robots: readonly Robot[], alerts: readonly Alert[]): Standing[] {
  const pressing = new Map<string, Alert>();
  for (const status of ["acknowledged", "open"]) {
    for (const alert of alerts) if (alert.status === status) pressing.set(alert.robot_id, alert);
  }
  return robots.map((robot) => {
    const alert = pressing.get(robot.id);
    return { ...robot, alert, rank: rankOf(robot, alert) };
  });
}
