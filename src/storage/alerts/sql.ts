/**
 * The store's operations are generators that yield statements, so that each is written once.
 * PostgreSQL awaits each statement. SQLite runs a transaction without a pause, since the `sqlite`
 * Destination shares its file and its thread, and would block on the lock.
 */
import { createHash, randomBytes } from "node:crypto";
import { ALERT_STATUSES } from "../../record/alert.js";
import { ConfigError } from "../../support/errors.js";

interface Statement {
  /** With `$1`, `$2` and so on. */
  readonly text: string;
  readonly values: readonly unknown[];
}

export type Work<Result> = Generator<Statement, Result, unknown[]>;

export function* rows<Row>(text: string, ...values: unknown[]): Work<Row[]> {
  return (yield { text, values }) as Row[];
}

/** Where the two stores differ. */
export interface Dialect {
  readonly robots: string;
  readonly alerts: string;
  readonly timeType: string;
  /** An expression for a time column as `isoTime` writes it. */
  timeText(column: string): string;
  /** A table of the elements of the JSON array `$1`, in the column `value`. */
  readonly elements: string;
  hasTable(name: string): Work<boolean>;
  /** Locks out other writers of Alerts until the transaction ends. */
  lockAlerts(): Work<unknown>;
  /** Up to `limit` of the oldest events that no other engine holds. */
  claimEvents(engine: string, limit: number): Work<EventRow[]>;
  /** Deletes old resolved Alerts. Called after the Alert with this id has opened. */
  trimAlerts?(newest: number): Work<unknown>;
}

export interface EventRow {
  readonly store_id: string;
  readonly serial: number | string;
  readonly time: string;
  readonly payload: string;
}

export interface FleetDatabase {
  readonly name: string;
  /** `write` is one durable transaction. `read` may be several, and need not be durable. */
  run<Result>(mode: "read" | "write", work: (sql: Dialect) => Work<Result>): Promise<Result>;
  close(): Promise<void>;
}

/** Two names fit an index entry of PostgreSQL, which holds about 2,700 bytes. */
const NAME_BYTES_MAX = 1024;

/** Text that both stores hold: neither takes a lone surrogate, and PostgreSQL no NUL. */
export function storedText(text: string): string {
  return text.toWellFormed().replaceAll("\0", "\uFFFD");
}

/**
 * A robot's id or an Alert's type as it is stored. One that cannot be kept as it is ends in a hash,
 * and so stays apart from any other. A stored name maps to itself.
 */
export function storedName(name: string): string {
  const text = storedText(name);
  if (text === name && Buffer.byteLength(text) <= NAME_BYTES_MAX) return name;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(NAME_BYTES_MAX - 9));
  const hash = createHash("sha256").update(name, "utf16le").digest("hex");
  return `${text.slice(0, read)}~${hash.slice(0, 8)}`;
}

export function finite(value: number | null | undefined): number | null {
  return Number.isFinite(value) ? (value as number) : null;
}

/**
 * The fleet's tables, format 1. Beside `robots` and `alerts`:
 *
 *   _dc_fleet         one row: the version, and a random id that the events' Record ids start with
 *   _dc_alert_events  the outbox: transitions that are not yet in an engine's log
 */

const FORMAT = 1;

export const STATUS_CHECK: string = `CHECK (status IN ('${ALERT_STATUSES.join("', '")}'))`;

export type Columns = Readonly<Record<string, string>>;

export interface Types {
  /** The type of a key that counts up, and never gives a number twice. */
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
