/**
 * What a server keeps of its robots' links. Each table is made when it gets its first row.
 *
 *   _dc_health         each robot's latest report, as JSON
 *   _dc_joined_alerts  for each Alert that a robot has sent: ours, and the status that the robot has
 */
import type { Health } from "../../record/health.js";
import { createTable, type Dialect, rows, storedName, type Work } from "./sql.js";
import type { OwedAction, RemoteAlert } from "./types.js";

/** A robot sends a resolved Alert again only after it has lost its cursor. */
const JOINED_KEPT = 100_000;

export function* saveHealth(sql: Dialect, reports: readonly Health[]): Work<void> {
  if (!(yield* sql.hasTable("_dc_health"))) {
    yield* sql.lockAlerts();
    const columns = { robot_id: "TEXT NOT NULL PRIMARY KEY", report: "TEXT NOT NULL" };
    if (!(yield* sql.hasTable("_dc_health"))) yield* createTable("_dc_health", columns);
  }
  // The rows are sorted, so that two writers cannot deadlock.
  const pairs = reports
    .map((health) => [storedName(health.robot_id), JSON.stringify(health)])
    .sort();
  yield* rows(
    `INSERT INTO _dc_health SELECT value ->> 0, value ->> 1 FROM ${sql.elements} WHERE true
     ON CONFLICT (robot_id) DO UPDATE SET report = excluded.report`,
    JSON.stringify(pairs),
  );
}

export function* listHealth(sql: Dialect): Work<Health[]> {
  if (!(yield* sql.hasTable("_dc_health"))) return [];
  const stored = yield* rows<{ report: string }>("SELECT report FROM _dc_health");
  return stored.map(({ report }) => JSON.parse(report));
}

/** Clones of one disk number their Alerts alike, so the time is a part of the key. */
const OF_REMOTE = "sender = $1 AND remote_id = $2 AND remote_created_at = $3";

/** The caller holds the lock on the Alerts. */
export class JoinedAlerts {
  readonly #sql: Dialect;

  constructor(sql: Dialect) {
    this.#sql = sql;
  }

  *create(): Work<void> {
    if (yield* this.#exists()) return;
    yield* createTable("_dc_joined_alerts", {
      sender: "TEXT NOT NULL",
      remote_id: "BIGINT NOT NULL",
      remote_created_at: "TEXT NOT NULL",
      remote_status: "TEXT NOT NULL",
      alert_id: "BIGINT NOT NULL",
      "PRIMARY KEY": "(sender, remote_id, remote_created_at)",
    });
    yield* rows("CREATE INDEX _dc_joined_alerts_idx ON _dc_joined_alerts (alert_id)");
    yield* rows(
      `CREATE INDEX _dc_joined_unresolved_idx ON _dc_joined_alerts (alert_id)
       WHERE remote_status <> 'resolved'`,
    );
  }

  /** The id of our Alert for the robot's. */
  *find(sender: string, { id, created_at }: RemoteAlert): Work<number | undefined> {
    const text = `SELECT alert_id FROM _dc_joined_alerts WHERE ${OF_REMOTE}`;
    const [row] = yield* rows<{ alert_id: number }>(text, storedName(sender), id, created_at);
    return row && Number(row.alert_id);
  }

  /** The statuses that robots have for our Alert. Empty for one that only our own Rule has seen. */
  *statusesOf(alertId: number): Work<string[]> {
    if (!(yield* this.#exists())) return [];
    const text = "SELECT remote_status FROM _dc_joined_alerts WHERE alert_id = $1";
    return (yield* rows<{ remote_status: string }>(text, alertId)).map((row) => row.remote_status);
  }

  *save(sender: string, { id, created_at, status }: RemoteAlert, alertId: number): Work<void> {
    yield* rows(
      `INSERT INTO _dc_joined_alerts VALUES ($1, $2, $3, $4, $5)
       ON CONFLICT (sender, remote_id, remote_created_at)
       DO UPDATE SET remote_status = excluded.remote_status, alert_id = excluded.alert_id`,
      ...[storedName(sender), id, created_at, status, alertId],
    );
    yield* rows(
      "DELETE FROM _dc_joined_alerts WHERE alert_id <= $1 AND remote_status = 'resolved'",
      alertId - JOINED_KEPT,
    );
  }

  /** Each comes with the id of our own Alert. */
  *owed(): Work<(OwedAction & { alertId: number })[]> {
    if (!(yield* this.#exists())) return [];
    const owed = yield* rows<Omit<OwedAction, "action"> & { status: string; alert_id: number }>(
      `SELECT sender, remote_id AS id, remote_created_at AS created_at, status, alert_id
       FROM _dc_joined_alerts JOIN ${this.#sql.alerts} AS alert ON alert.id = alert_id
       WHERE remote_status <> 'resolved' AND status NOT IN ('open', remote_status)`,
    );
    return owed.map(({ sender, id, created_at, status, alert_id }) => {
      const action = status === "resolved" ? "resolve" : "acknowledge";
      return { sender, id: Number(id), created_at, action, alertId: Number(alert_id) };
    });
  }

  *settle({ sender, id, created_at, action }: OwedAction): Work<void> {
    yield* rows(
      `UPDATE _dc_joined_alerts SET remote_status = $4
       WHERE ${OF_REMOTE} AND remote_status <> 'resolved'`,
      ...[sender, id, created_at, action === "resolve" ? "resolved" : "acknowledged"],
    );
  }

  #exists(): Work<boolean> {
    return this.#sql.hasTable("_dc_joined_alerts");
  }
}
