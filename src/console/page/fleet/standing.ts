/** How much each robot needs a human. */
import type { Alert, Robot } from "../../api.js";
import type { Tone } from "../ui/parts.js";

export interface Standing extends Robot {
  /** Its most pressing Alert that is not resolved. */
  readonly alert: Alert | undefined;
  /** Of all its unresolved Alerts. */
  readonly alertTypes: readonly string[];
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
  const unresolved = new Map<string, Alert[]>();
  for (const alert of alerts) {
    if (alert.status === "resolved") continue;
    if (!unresolved.get(alert.robot_id)?.push(alert)) unresolved.set(alert.robot_id, [alert]);
  }
  return robots.map((robot) => {
    const own = unresolved.get(robot.id) ?? [];
    const alert = own.find(({ status }) => status === "open") ?? own[0];
    const alertTypes = own.map(({ alert_type }) => alert_type);
    return { ...robot, alert, alertTypes, rank: rankOf(robot, alert) };
  });
}
