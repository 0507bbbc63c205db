/** The Alerts of a replay. The store may also have those of other recordings. */
import { dirname } from "node:path";
import type { McapSource, TimeSpan } from "../plugins/sources/mcap/source.js";
import { type Alert, nanosOf } from "../record/alert.js";
import { ODOMETRY_TYPES } from "../record/reading.js";
import { print, printTable } from "./output.js";

/** Alerts keep microseconds, and a silence opens one some time after the last message. */
const ROUNDING_NS = 1_000_000n;
const SILENCE_NS = 60_000_000_000n;

interface ReplayAlerts {
  /** The oldest first. */
  readonly alerts: readonly Alert[];
  /** The log time of the first Odometry. */
  readonly start: bigint;
}

/** It reads every row of the topics, so it is only for what an earlier replay has stored. */
async function storedSpans(
  store: string,
  topics: string[],
  idPrefixes: string[],
): Promise<TimeSpan[]> {
  const { openSqliteToRead } = await import("../storage/sqlite.js");
  const database = openSqliteToRead(store);
  try {
    const spans = database.prepare<[string, string], TimeSpan>(
      `SELECT min(time) AS first, max(time) AS last
       FROM (SELECT time, substr(id, 1, instr(id, '-') - 1) AS file FROM records
             WHERE topic IN (SELECT value FROM json_each(?)))
       WHERE file IN (SELECT value FROM json_each(?)) GROUP BY file`,
    );
    return spans.safeIntegers().all(JSON.stringify(topics), JSON.stringify(idPrefixes));
  } finally {
    database.close();
  }
}

function isWithin({ alert_type, created_at }: Alert, { first, last }: TimeSpan): boolean {
  const time = nanosOf(created_at);
  const slack = alert_type === "silent_robot" ? SILENCE_NS : ROUNDING_NS;
  return time >= first - ROUNDING_NS && time <= last + slack;
}

/** Undefined when the recordings have no Odometry. */
export async function alertsOfReplay(
  source: McapSource,
  store: string,
): Promise<ReplayAlerts | undefined> {
  const odometry = source.counts().filter((row) => row.count && ODOMETRY_TYPES.includes(row.type));
  if (odometry.length === 0) return undefined;
  const { openFleetStore } = await import("../plugins/fleet-store.js");
  const fleet = await openFleetStore({ dataDir: dirname(store), visitor: true });
  const reading = Promise.all([fleet.alerts(), fleet.recordingsOf()]);
  const [all, recordings] = await reading.finally(() => fleet.close());
  all.reverse();
  const topics = odometry.map(({ topic }) => topic);
  const isResumed = all.length > 0 && odometry.some(({ earlier }) => earlier > 0);
  const spans = isResumed
    ? await storedSpans(store, topics, source.idPrefixes())
    : source.spans(topics);
  spans.sort((left, right) => Number(left.first - right.first));
  const own = new Set(source.idPrefixes());
  const alerts = all.filter((alert) => {
    const recording = recordings.get(alert.id);
    return recording === undefined
      ? spans.some((span) => isWithin(alert, span))
      : own.has(recording);
  });
  const start = spans[0]?.first ?? 0n;
  return { alerts, start };
}

export async function printAlerts({ alerts, start }: ReplayAlerts): Promise<void> {
  const count = alerts.length === 1 ? "1 Alert" : `${alerts.length} Alerts`;
  if (alerts.length === 0) return print("\nNo Alerts\n");
  const since = (time: string | null): string =>
    time === null ? "still open" : `${(Number(nanosOf(time) - start) / 1e9).toFixed(1)} s`;
  await print(`\n${count}, timed from the first odometry:\n`);
  await printTable(
    ["id", "robot", "type", "opened", "resolved", "message"],
    alerts.map((alert) => [
      alert.id,
      alert.robot_id,
      alert.alert_type,
      since(alert.created_at),
      since(alert.recovered_at ?? alert.resolved_at),
      alert.message ?? "",
    ]),
  );
}
