/** The report of what each robot did by day, for `report` and the console. */
import { timeOption } from "../../formats/recordings/selection.js";
import type { Alert } from "../../record/alert.js";
import { millisOf } from "../../record/record.js";
import type { ReportRow } from "../../record/report.js";
import type { DailyActivity, FleetStore } from "../../storage/alerts/types.js";
import { ConfigError } from "../../support/errors.js";
import { INTERVENTION } from "./activity.js";

/** Each bound is a date or a time, and `until` is not included. */
export interface ReportSelection {
  readonly since?: string | undefined;
  readonly until?: string | undefined;
  readonly robot?: string | undefined;
}

export interface ReportRange {
  readonly since: bigint;
  readonly until: bigint;
}

/** Further from 1970 than any time of a Record. */
const UNBOUNDED_NS: bigint = 2n ** 64n;

/** One robot's day, in UTC. */
interface Day {
  readonly robot_id: string;
  readonly day: string;
  distance_m: number;
  moving_s: number;
  /** By mission outcome, and for interventions. */
  readonly counts: Map<string, number>;
  readonly alerts: Alert[];
}

export const REPORT_COLUMNS = [
  "robot_id",
  "day",
  "distance_m",
  "moving_s",
  "missions_succeeded",
  "missions_failed",
  "missions_cancelled",
  "missions_aborted",
  "interventions",
  "alerts",
  "alerts_unresolved",
  "mean_time_to_acknowledge_s",
  "mean_time_to_resolve_s",
] as const satisfies readonly (keyof ReportRow)[];

function daysOf({ travel, events }: DailyActivity, alerts: readonly Alert[]): Day[] {
  const days = new Map<string, Day>();
  const dayOf = (robot_id: string, timeMs: number): Day => {
    const day = new Date(timeMs).toISOString().slice(0, 10);
    const key = `${day} ${robot_id}`;
    const found: Day = days.get(key) ?? {
      robot_id,
      day,
      distance_m: 0,
      moving_s: 0,
      counts: new Map(),
      alerts: [],
    };
    days.set(key, found);
    return found;
  };
  for (const { robot, hour_ms, distance_m, moving_s } of travel) {
    const day = dayOf(robot, hour_ms);
    day.distance_m += distance_m;
    day.moving_s += moving_s;
  }
  for (const { robot, time_ms, kind } of events) {
    const { counts } = dayOf(robot, time_ms);
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
  }
  for (const alert of alerts)
    dayOf(alert.robot_id, Date.parse(alert.created_at)).alerts.push(alert);
  const { compare } = new Intl.Collator("en", { numeric: true });
  return [...days.values()].sort(
    (a, b) => compare(a.robot_id, b.robot_id) || compare(a.day, b.day),
  );
}

/** Over the Alerts that have got there. Null when none has. */
function meanSeconds(
  alerts: readonly Alert[],
  end: "acknowledged_at" | "resolved_at",
): number | null {
  const waits = alerts.flatMap((alert) => {
    const time = alert[end];
    return time === null ? [] : Math.max(0, Date.parse(time) - Date.parse(alert.created_at));
  });
  if (waits.length === 0) return null;
  return Math.round(waits.reduce((sum, ms) => sum + ms) / waits.length / 100) / 10;
}

function rowOf({ robot_id, day, distance_m, moving_s, counts, alerts }: Day): ReportRow {
  return {
    robot_id,
    day,
    distance_m: Number(distance_m.toFixed(2)),
    moving_s: Number(moving_s.toFixed(1)),
    missions_succeeded: counts.get("succeeded") ?? 0,
    missions_failed: counts.get("failed") ?? 0,
    missions_cancelled: counts.get("cancelled") ?? 0,
    missions_aborted: counts.get("aborted") ?? 0,
    interventions: counts.get(INTERVENTION) ?? 0,
    alerts: alerts.length,
    alerts_unresolved: alerts.filter(({ status }) => status !== "resolved").length,
    mean_time_to_acknowledge_s: meanSeconds(alerts, "acknowledged_at"),
    mean_time_to_resolve_s: meanSeconds(alerts, "resolved_at"),
  };
}

/** Robots choose their names, and a spreadsheet would run one that starts like a formula. */
function csvField(value: string | number | null): string {
  if (typeof value !== "string") return String(value ?? "");
  const text = value.replace(/^[=+\-@\t\r]/, "'$&");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function csvOf(rows: readonly ReportRow[]): string {
  const cells = rows.map((row) => REPORT_COLUMNS.map((column) => row[column]));
  return [REPORT_COLUMNS, ...cells].map((row) => `${row.map(csvField).join(",")}\n`).join("");
}

/** Throws a `ConfigError`, in which each bound's name has the `prefix`. */
export function reportRangeOf(selection: ReportSelection, prefix = ""): ReportRange {
  const boundOf = (name: "since" | "until", fallback: bigint): bigint => {
    const text = selection[name];
    if (text === undefined) return fallback;
    return timeOption(prefix + name, /^\d{4}-\d\d-\d\d$/.test(text) ? `${text}T00:00:00Z` : text);
  };
  const [since, until] = [boundOf("since", -UNBOUNDED_NS), boundOf("until", UNBOUNDED_NS)];
  if (until < since) throw new ConfigError(`${prefix}until is before ${prefix}since`);
  return { since, until };
}

/** In order of robot, and then of day. */
export async function readReport(
  store: FleetStore,
  { since, until }: ReportRange,
  robot?: string,
): Promise<ReportRow[]> {
  const alerts = await store.alerts({ robot, opened: [since, until] });
  const activity = await store.activity(millisOf(since), millisOf(until), robot);
  return daysOf(activity, alerts).map(rowOf);
}
