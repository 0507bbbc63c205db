import { type Command, Option } from "commander";
import { INTERVENTION } from "../actors/rules/activity.js";
import { timeOption } from "../formats/recordings/selection.js";
import type { Alert } from "../record/alert.js";
import { millisOf } from "../record/record.js";
import type { Activity } from "../storage/alerts/types.js";
import { ConfigError } from "../support/errors.js";
import { printRows, withFleet, withFleetOptions } from "./operator.js";
import type { DataOptions } from "./options.js";
import { print, printTable, warn } from "./output.js";

interface ReportOptions extends DataOptions {
  readonly since?: string;
  readonly until?: string;
  readonly robot?: string;
  readonly csv?: boolean;
}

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

const COLUMNS = [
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
] as const;

const HEADINGS: readonly string[] = [
  ...["robot", "day", "distance (m)", "moving (s)", "succeeded", "failed", "cancelled", "aborted"],
  ...["interventions", "Alerts", "unresolved", "to ack (s)", "to resolve (s)"],
];

type Row = Record<(typeof COLUMNS)[number], string | number | null>;

function daysOf({ travel, events }: Activity, alerts: readonly Alert[]): Day[] {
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

function rowOf({ robot_id, day, distance_m, moving_s, counts, alerts }: Day): Row {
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

function boundOf(flag: string, text: string | undefined, fallbackMs: number): number {
  if (text === undefined) return fallbackMs;
  return millisOf(timeOption(flag, /^\d{4}-\d\d-\d\d$/.test(text) ? `${text}T00:00:00Z` : text));
}

async function report(options: ReportOptions): Promise<void> {
  const sinceMs = boundOf("--since", options.since, Number.MIN_SAFE_INTEGER);
  const untilMs = boundOf("--until", options.until, Number.MAX_SAFE_INTEGER);
  if (untilMs < sinceMs) throw new ConfigError("--until is before --since");
  await withFleet(options, async ({ store }) => {
    const { robot } = options;
    const alerts = (await store.alerts({ robot })).filter(({ created_at }) => {
      const timeMs = Date.parse(created_at);
      return timeMs >= sinceMs && timeMs < untilMs;
    });
    const days = daysOf(await store.activity(sinceMs, untilMs), alerts);
    const rows = days.filter(({ robot_id }) => robot_id === (robot ?? robot_id)).map(rowOf);
    if (rows.length === 0)
      warn(
        "nothing is recorded for that time; an engine keeps this only while it has a fleet section or Rules",
      );
    if (options.json) return printRows(rows);
    const cells = rows.map((row) => COLUMNS.map((column) => row[column]));
    if (!options.csv)
      return printTable(
        HEADINGS,
        cells.map((row) => row.map((cell) => cell ?? "")),
      );
    return print([COLUMNS, ...cells].map((row) => `${row.map(csvField).join(",")}\n`).join(""));
  });
}

export function register(program: Command): void {
  withFleetOptions(program.command("report"))
    .description("show each robot's distance, moving time, missions and Alerts, by day")
    .option("--since <time>", "from this date or time (days are in UTC)")
    .option("--until <time>", "up to this date or time, which is not included")
    .option("--robot <id>", "only this robot")
    .addOption(new Option("--csv", "print CSV").conflicts("json"))
    .action(report);
}
