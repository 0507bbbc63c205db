/**
 * What the robots have done, for `report`. The tables are made when they get their first rows.
 *
 *   _dc_travel  for each robot, hour and recording: distance and moving time, up to `until_ms`
 *   _dc_events  the end of each mission, and the start of each intervention
 */
import { createTable, type Dialect, rows, storedName, storedText, type Work } from "./sql.js";
import type { Activity, ActivityEvent, DailyActivity, Travel } from "./types.js";

/** Bounds each table in SQLite: over a year of a hundred robots. */
const ROWS_KEPT = 1_000_000;

const HOUR_MS = 3_600_000;

const REAL = "DOUBLE PRECISION";

function* createTables(sql: Dialect): Work<void> {
  if (yield* sql.hasTable("_dc_travel")) return;
  yield* sql.lockAlerts();
  if (yield* sql.hasTable("_dc_travel")) return;
  yield* createTable("_dc_travel", {
    robot: "TEXT NOT NULL",
    hour_ms: `${REAL} NOT NULL`,
    recording: "TEXT NOT NULL",
    from_ms: `${REAL} NOT NULL`,
    until_ms: `${REAL} NOT NULL`,
    distance_m: `${REAL} NOT NULL`,
    moving_s: `${REAL} NOT NULL`,
    "PRIMARY KEY": "(hour_ms, robot, recording)",
  });
  yield* createTable("_dc_events", {
    robot: "TEXT NOT NULL",
    id: "TEXT NOT NULL",
    time_ms: `${REAL} NOT NULL`,
    kind: "TEXT NOT NULL",
    "PRIMARY KEY": "(robot, id)",
  });
}

function columns(...types: string[]): string {
  return types.map((type, index) => `CAST(value ->> ${index} AS ${type})`).join(", ");
}

/** Travel from before what a row has already counted is input that is being read again. */
export function* saveActivity(sql: Dialect, { travel, events }: Activity): Work<void> {
  yield* createTables(sql);
  // The rows are sorted, so that two writers cannot deadlock.
  const spans = travel
    .map((one) => [
      storedName(one.robot),
      one.hour_ms,
      one.recording,
      one.from_ms,
      one.until_ms,
      one.distance_m,
      one.moving_s,
    ])
    .sort();
  // Of a span that overlaps the row, the share after the row's end is taken.
  const share = `CASE WHEN excluded.from_ms >= old.until_ms THEN 1
    ELSE (excluded.until_ms - old.until_ms) / (excluded.until_ms - excluded.from_ms) END`;
  yield* rows(
    `INSERT INTO _dc_travel AS old SELECT ${columns("TEXT", REAL, "TEXT", REAL, REAL, REAL, REAL)}
     FROM ${sql.elements} WHERE true ON CONFLICT (hour_ms, robot, recording) DO UPDATE
     SET distance_m = old.distance_m + excluded.distance_m * ${share},
       moving_s = old.moving_s + excluded.moving_s * ${share}, until_ms = excluded.until_ms
     WHERE excluded.until_ms > old.until_ms`,
    JSON.stringify(spans),
  );
  if (events.length > 0) {
    const values = events.map(({ robot, id, time_ms, kind }) => [
      storedName(robot),
      storedName(id),
      time_ms,
      storedText(kind),
    ]);
    yield* rows(
      `INSERT INTO _dc_events SELECT ${columns("TEXT", "TEXT", REAL, "TEXT")}
       FROM ${sql.elements} WHERE true ON CONFLICT DO NOTHING`,
      JSON.stringify(values.sort()),
    );
  }
  if (!sql.trimAlerts) return;
  for (const table of ["_dc_travel", "_dc_events"]) {
    yield* rows(
      `DELETE FROM ${table} WHERE rowid <= (SELECT max(rowid) FROM ${table}) - ${ROWS_KEPT}`,
    );
  }
}

/** Travel counts if a part of its hour's readings is in the range. */
export function* listActivity(
  sql: Dialect,
  sinceMs: number,
  untilMs: number,
  robot?: string,
): Work<DailyActivity> {
  if (!(yield* sql.hasTable("_dc_travel"))) return { travel: [], events: [] };
  const values = [sinceMs, untilMs, ...(robot === undefined ? [] : [storedName(robot)])];
  const ofRobot = robot === undefined ? "" : "AND robot = $3";
  return {
    // The bounds on `hour_ms` follow from the others, and let the key be used.
    travel: yield* rows<Travel>(
      `SELECT robot, min(hour_ms) AS hour_ms, sum(distance_m) AS distance_m, sum(moving_s) AS moving_s
       FROM _dc_travel WHERE until_ms >= $1 AND from_ms < $2 ${ofRobot}
         AND hour_ms >= CAST($1 AS ${REAL}) - ${HOUR_MS} AND hour_ms < $2
       GROUP BY robot, floor(hour_ms / ${24 * HOUR_MS})`,
      ...values,
    ),
    events: yield* rows<ActivityEvent>(
      `SELECT * FROM _dc_events WHERE time_ms >= $1 AND time_ms < $2 ${ofRobot}`,
      ...values,
    ),
  };
}

export function* latestEvents(sql: Dialect, robot: string, limit: number): Work<ActivityEvent[]> {
  if (!(yield* sql.hasTable("_dc_events"))) return [];
  const text = "SELECT * FROM _dc_events WHERE robot = $1 ORDER BY time_ms DESC LIMIT $2";
  return yield* rows<ActivityEvent>(text, storedName(robot), limit);
}
