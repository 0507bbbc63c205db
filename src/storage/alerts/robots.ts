/** The statements on the table of robots. */
import { isoTime, type Robot } from "../../record/alert.js";
import { type Dialect, finite, rows, storedName, storedText, type Work } from "./sql.js";
import type { Heartbeat } from "./types.js";

/** The time columns take no NULL, so this time marks a robot that has never reported. */
const NEVER: string = isoTime(0n);

const UNKNOWN_MODEL = "unknown";

/** A stored time that is further ahead of the clock was written before the clock was set back. */
const SKEW_NS_MAX = 60_000_000_000n;

type Beat = Omit<Robot, "first_seen" | "last_seen"> & { first_seen: string; last_seen: string };

/**
 * Gives one row for each robot, because a statement may change a row only once. The rows are
 * sorted, so that two writers cannot deadlock.
 */
function merged(beats: readonly Heartbeat[]): Beat[] {
  const byRobot = new Map<string, Beat>();
  for (const { robot, model, time, position, speed } of beats) {
    const robot_id = storedName(robot);
    const known = byRobot.get(robot_id);
    const seen = time === undefined ? NEVER : isoTime(time);
    const [pos_x, pos_y] = [finite(position?.x), finite(position?.y)];
    const fresh = { last_seen: seen, pos_x, pos_y, speed: finite(speed) };
    const times = [seen, known?.first_seen ?? NEVER].filter((text) => text !== NEVER);
    byRobot.set(robot_id, {
      ...(known && known.last_seen > seen ? known : fresh),
      robot_id,
      model: model === undefined ? (known?.model ?? UNKNOWN_MODEL) : storedText(model),
      first_seen: times.sort()[0] ?? NEVER,
    });
  }
  return [...byRobot.values()].sort((a, b) => (a.robot_id < b.robot_id ? -1 : 1));
}

function insertRobots(
  sql: Dialect,
  beats: readonly Heartbeat[],
  onConflict: string,
  ...values: unknown[]
): Work<unknown> {
  const cast = (type: string, ...keys: string[]): string =>
    keys.map((key) => `CAST(value ->> '${key}' AS ${type})`).join(", ");
  return rows(
    `INSERT INTO ${sql.robots} AS old (robot_id, model, first_seen, last_seen, pos_x, pos_y, speed)
     SELECT ${cast("TEXT", "robot_id", "model")}, ${cast(sql.timeType, "first_seen", "last_seen")},
       ${cast("DOUBLE PRECISION", "pos_x", "pos_y", "speed")}
     FROM ${sql.elements} WHERE true ON CONFLICT (robot_id) ${onConflict}`,
    JSON.stringify(merged(beats)),
    ...values,
  );
}

export function registerUnknown(sql: Dialect, robots: readonly string[]): Work<unknown> {
  const beats = robots.map((robot) => ({ robot }));
  return insertRobots(sql, beats, "DO NOTHING");
}

export function heartbeat(sql: Dialect, beats: readonly Heartbeat[], now?: bigint): Work<unknown> {
  const isMisdated = `old.last_seen > CAST($2 AS ${sql.timeType}) AND excluded.last_seen <> '${NEVER}'`;
  const isNewer = `(excluded.last_seen > old.last_seen OR ${isMisdated})`;
  const isFirst = `excluded.first_seen <> '${NEVER}'
    AND (old.first_seen = '${NEVER}' OR excluded.first_seen < old.first_seen)`;
  const hasModel = `excluded.model NOT IN ('${UNKNOWN_MODEL}', old.model)`;
  const take = (column: string, when: string): string =>
    `${column} = CASE WHEN ${when} THEN coalesce(excluded.${column}, old.${column}) ELSE old.${column} END`;
  const latest = ["last_seen", "pos_x", "pos_y", "speed"].map((column) => take(column, isNewer));
  return insertRobots(
    sql,
    beats,
    `DO UPDATE SET ${take("model", hasModel)}, ${take("first_seen", isFirst)}, ${latest.join(", ")}
     WHERE ${isNewer} OR ${hasModel} OR (${isFirst})`,
    now === undefined ? null : isoTime(now + SKEW_NS_MAX),
  );
}

export function* listRobots(sql: Dialect): Work<Robot[]> {
  const seen = (column: string): string =>
    `nullif(${sql.timeText(column)}, '${NEVER}') AS ${column}`;
  const robots = yield* rows<Robot>(
    `SELECT robot_id, model, ${seen("first_seen")}, ${seen("last_seen")}, pos_x, pos_y, speed
     FROM ${sql.robots}`,
  );
  // Sorted here, so that tb2 comes before tb10 whatever the server's collation is.
  const { compare } = new Intl.Collator("en", { numeric: true });
  return robots.sort((a, b) => compare(a.robot_id, b.robot_id));
}
