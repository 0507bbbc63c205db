/** A robot's periodic report to its server. */

export const HEALTH_TOPIC = "/dc/health";

/** The Source of the Records that a server makes of its links. */
export const LINK_SOURCE = "dc_link";

/** The type of the Alert for two machines that send as one robot. */
export const DUPLICATE_ROBOT = "duplicate_robot";

/** A report lists at most so many causes of loss, and so many Alerts. */
export const HEALTH_LIST_MAX = 32;

export interface HealthPose {
  /** Metres, radians and m/s, from the robot's odometry. */
  readonly x: number;
  readonly y: number;
  readonly yaw: number;
  readonly speed: number;
  /** How long before the report that odometry came. */
  readonly age_s: number;
}

/** What the robot says. Null stands for what it does not have or know. */
export interface HealthReport {
  readonly version: string;
  readonly uptime_s: number;
  /** The time between two reports. */
  readonly interval_s: number;
  /** What waits for this server. */
  readonly backlog: { readonly records: number; readonly age_s: number };
  /** Records since the data folder was made, by fate and cause, such as `evicted.max_size`. */
  readonly losses: Readonly<Record<string, number>>;
  readonly disk_free_bytes: number | null;
  /** In ISO 8601, by the robot's clock. */
  readonly history: { readonly start: string; readonly end: string } | null;
  /** How far the robot's clock is ahead of the server's. */
  readonly clock_offset_s: number | null;
  readonly pose: HealthPose | null;
  /** The unresolved ones, newest first. */
  readonly alerts:
    | readonly { readonly type: string; readonly severity: string; readonly status: string }[]
    | null;
  /** The ids of the Rules that it runs itself, where their Alerts travel. */
  readonly rules?: readonly string[] | undefined;
}

/** The payload of a Record on `/dc/health`. */
export interface Health extends HealthReport {
  readonly robot_id: string;
  /** In ISO 8601, by the server's clock. */
  readonly received_at: string;
  readonly address: string;
  /** How many machines send as this robot. More than one is a fault. */
  readonly machines: number;
}

/** Whether no report is overdue. One may be late by as much as the time between two. */
export function isCurrent({ received_at, interval_s }: Health, nowMs: number): boolean {
  return nowMs - Date.parse(received_at) < 2000 * Math.max(interval_s, 5);
}
