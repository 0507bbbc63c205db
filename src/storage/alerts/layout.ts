/**
 * The fleet's tables, format 1. Beside `robots` and `alerts`:
 *
 *   _dc_fleet         one row: the version, and a random id that the events' Record ids start with
 *   _dc_alert_events  the outbox: transitions that are not yet in an engine's log
 */
import { randomBytes } from "node:crypto";
import { ALERT_STATUSES } from "../../record/alert.js";
import { ConfigError } from "../../support/errors.js";
import { type Dialect, rows, type Work } from "./sql.js";

const FORMAT = 1;

export const STATUS_CHECK: string = `CHECK (status IN ('${ALERT_STATUSES.join("', '")}'))`;

export type Columns = Readonly<Record<string, string>>;

export interface Types {
  /** Of a key that counts up, and never gives a number twice. */
  readonly serial: string;
  readonly now: string;
}

export function robotColumns({ timeType }: Dialect, { now }: Types): Columns {
  return {
    robot_id: "TEXT NOT NULL PRIMARY KEY",
    model: "TEXT NOT NULL DEFAULT 'turtlebot3_burger'",
    first_seen: `${timeType} NOT NULL DEFAULT ${now}`,
    last_seen: `${timeType} NOT NULL DEFAULT ${now}`,
    pos_x: "DOUBLE PRECISION",
    pos_y: "DOUBLE PRECISION",
    speed: "DOUBLE PRECISION",
  };
}

export function alertColumns({ robots, timeType }: Dialect, { serial, now }: Types): Columns {
  return {
    id: serial,
    robot_id: `TEXT NOT NULL REFERENCES ${robots} (robot_id)`,
    alert_type: "TEXT NOT NULL",
    severity: "TEXT NOT NULL DEFAULT 'high'",
    pos_x: "DOUBLE PRECISION",
    pos_y: "DOUBLE PRECISION",
    status: `TEXT NOT NULL DEFAULT 'open' ${STATUS_CHECK}`,
    created_at: `${timeType} NOT NULL DEFAULT ${now}`,
    acknowledged_at: timeType,
    resolved_at: timeType,
    recovered_at: timeType,
    message: "TEXT",
    file: "TEXT",
  };
}

export function createTable(name: string, columns: Columns): Work<unknown> {
  const definitions = Object.entries(columns).map((column) => column.join(" "));
  return rows(`CREATE TABLE ${name} (${definitions.join(", ")})`);
}

export function* createOwnTables({ timeType }: Dialect, { serial }: Types): Work<void> {
  yield* createTable("_dc_fleet", { version: "INTEGER NOT NULL", store_id: "TEXT NOT NULL" });
  yield* rows("INSERT INTO _dc_fleet VALUES ($1, $2)", FORMAT, randomBytes(6).toString("hex"));
  yield* createTable("_dc_alert_events", {
    serial,
    time: "TEXT NOT NULL",
    payload: "TEXT NOT NULL",
    claimed_by: "TEXT",
    claimed_until: timeType,
  });
}

export function* createIndexes({ alerts }: Dialect): Work<void> {
  for (const index of [
    `UNIQUE INDEX IF NOT EXISTS alerts_unresolved_idx ON ${alerts} (robot_id, alert_type)
     WHERE status <> 'resolved'`,
    `INDEX IF NOT EXISTS alerts_history_idx ON ${alerts} (robot_id, alert_type, created_at)`,
    `INDEX IF NOT EXISTS alerts_robot_status_idx ON ${alerts} (robot_id, status)`,
    `INDEX IF NOT EXISTS alerts_created_idx ON ${alerts} (created_at DESC)`,
  ]) {
    yield* rows(`CREATE ${index}`);
  }
}

export function* checkFormat(store: string): Work<void> {
  const [row] = yield* rows<{ version: number }>("SELECT version FROM _dc_fleet");
  if (row?.version === FORMAT) return;
  throw new ConfigError(
    `the fleet's tables in ${store} have format ${row?.version}, and this dc-engine knows ` +
      `format ${FORMAT}: use a newer dc-engine`,
  );
}
