import type { NextStatus } from "../../record/alert.js";
import type { Clock } from "../../support/clock.js";
import { ConfigError } from "../../support/errors.js";
import {
  alertColumns,
  type Columns,
  checkFormat,
  createIndexes,
  createOwnTables,
  createTable,
  type Dialect,
  type EventRow,
  type FleetDatabase,
  robotColumns,
  rows,
  STATUS_CHECK,
  type Types,
  type Work,
} from "./sql.js";
import { AlertTable } from "./tables.js";
import { AlertRefusal } from "./types.js";

/** "dc-fleet" in ASCII. */
const ALERTS_LOCK = "7233675344415647092";

/** Long enough for a slow commit, and short enough that a dead engine's events are not late. */
const CLAIM_SECONDS = 10;

const DIALECT: Dialect = {
  robots: "robots",
  alerts: "alerts",
  timeType: "TIMESTAMPTZ",
  timeText: (column) => `to_char(${column} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`,
  elements: "jsonb_array_elements($1)",
  hasTable,
  lockAlerts: () => rows(`SELECT pg_advisory_xact_lock(${ALERTS_LOCK})`),
  claimEvents: (engine, limit) =>
    rows<EventRow>(
      `WITH free AS MATERIALIZED (
         SELECT serial FROM _dc_alert_events
         WHERE claimed_by IS NULL OR claimed_by = $1 OR claimed_until < now()
         ORDER BY serial LIMIT $2 FOR UPDATE SKIP LOCKED),
       claimed AS (
         UPDATE _dc_alert_events SET claimed_by = $1, claimed_until = now() + '${CLAIM_SECONDS} s'
         WHERE serial IN (SELECT serial FROM free) RETURNING serial, time, payload)
       SELECT * FROM claimed, _dc_fleet ORDER BY serial`,
      engine,
      limit,
    ),
};

interface PostgresSession {
  query<Row>(text: string, values: readonly unknown[]): Promise<Row[]>;
  transaction<Result>(work: () => Promise<Result>): Promise<Result>;
  close(): Promise<void>;
}

interface PostgresOptions {
  readonly name: string;
  /** The session ends any wait when the signal aborts. */
  connect(signal: AbortSignal): Promise<PostgresSession>;
  readonly next: NextStatus;
  readonly clock: Clock;
}

async function drive<Result>(session: PostgresSession, work: Work<Result>): Promise<Result> {
  let step = work.next();
  while (!step.done) step = work.next(await session.query(step.value.text, step.value.values));
  return step.value;
}

export class PostgresFleetDatabase implements FleetDatabase {
  readonly name: string;
  readonly #options: PostgresOptions;
  readonly #closed = new AbortController();
  #session: PostgresSession | undefined;

  constructor(options: PostgresOptions) {
    this.name = options.name;
    this.#options = options;
  }

  async run<Result>(mode: "read" | "write", work: (sql: Dialect) => Work<Result>): Promise<Result> {
    try {
      const session = this.#session ?? (await this.#connect());
      const run = (): Promise<Result> => drive(session, work(DIALECT));
      return await (mode === "write" ? session.transaction(run) : run());
    } catch (error) {
      // The next call reconnects, and creates the tables again if they are gone.
      if (!(error instanceof AlertRefusal)) await this.#disconnect();
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.#disconnect();
  }

  async #connect(): Promise<PostgresSession> {
    const { name, connect, next, clock } = this.#options;
    const session = await connect(this.#closed.signal);
    this.#session = session;
    if (await drive(session, hasTable("_dc_fleet"))) await drive(session, checkFormat(name));
    const preparation = { store: name, next, now: clock.wallNs() };
    await session.transaction(() => drive(session, prepareTables(DIALECT, preparation)));
    return session;
  }

  async #disconnect(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    await session?.close();
  }
}

const TYPES: Types = { serial: "BIGSERIAL PRIMARY KEY", now: "now()" };

/** A table without these columns is for something else. The others are added. */
const REQUIRED: Readonly<Record<string, Columns>> = {
  robots: { robot_id: "text", last_seen: "timestamptz" },
  alerts: {
    id: "int",
    robot_id: "text",
    alert_type: "text",
    status: "text",
    created_at: "timestamptz",
  },
};

/** Not `to_regclass`, whose cache can miss a table that was made while we waited for the lock. */
const VISIBLE = `SELECT class.oid FROM pg_class AS class JOIN pg_namespace AS space ON space.oid = relnamespace
  WHERE relname = $1 AND nspname = ANY (current_schemas(false))
  ORDER BY array_position(current_schemas(false), nspname) LIMIT 1`;

function* typesOf(table: string): Work<Map<string, string>> {
  const columns = yield* rows<{ name: string; type: string }>(
    `SELECT attname AS name, replace(typname, 'varchar', 'text') AS type
     FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
     WHERE attrelid = (${VISIBLE}) AND attnum > 0 AND NOT attisdropped`,
    table,
  );
  return new Map(columns.map(({ name, type }) => [name, type]));
}

function* hasTable(table: string): Work<boolean> {
  return (yield* rows(VISIBLE, table)).length > 0;
}

function* createOrAdopt(table: string, columns: Columns, store: string): Work<unknown> {
  const existing = yield* typesOf(table);
  if (existing.size === 0) return yield* createTable(table, columns);
  for (const [name, type] of Object.entries(REQUIRED[table] ?? {})) {
    if (existing.get(name)?.startsWith(type)) continue;
    throw new ConfigError(
      `the table "${table}" in ${store} is not a fleet's, as it has no column "${name}" of type ` +
        `${type}: rename it, or give the fleet another database`,
    );
  }
  for (const [name, definition] of Object.entries(columns)) {
    if (!existing.has(name)) yield* rows(`ALTER TABLE ${table} ADD ${name} ${definition}`);
  }
  return undefined;
}

function* checkStatuses(): Work<void> {
  const checks = yield* rows(
    `SELECT 1 FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND conkey = ARRAY[attnum]
     WHERE conrelid = (${VISIBLE}) AND contype = 'c' AND attname = 'status'`,
    "alerts",
  );
  if (checks.length === 0) yield* rows(`ALTER TABLE alerts ADD ${STATUS_CHECK}`);
}

/**
 * Leaves one unresolved Alert for each robot and type: the oldest acknowledged, or else the oldest.
 */
function* resolveDuplicates(table: AlertTable, now: bigint): Work<void> {
  const duplicates = yield* rows<{ id: string; kept: string }>(
    `SELECT id, kept FROM (
       SELECT id, first_value(id) OVER (
         PARTITION BY robot_id, alert_type ORDER BY status = 'open', created_at, id) AS kept
       FROM alerts WHERE status <> 'resolved') AS ranked
     WHERE id <> kept ORDER BY id`,
  );
  for (const { id, kept } of duplicates) {
    const note = "UPDATE alerts SET message = concat_ws('; ', message, $2::text) WHERE id = $1";
    yield* rows(note, id, `a duplicate of Alert ${kept}`);
    yield* table.act(Number(id), "resolve", now);
  }
}

interface Preparation {
  readonly store: string;
  readonly next: NextStatus;
  readonly now: bigint;
}

/**
 * Creates the tables, or adopts those of another program. Runs in one transaction, so a refusal
 * changes nothing. Of several processes, the first does the work.
 */
function* prepareTables(sql: Dialect, { store, next, now }: Preparation): Work<void> {
  yield* sql.lockAlerts();
  const hadAlerts = yield* hasTable("alerts");
  const hadOwn = yield* hasTable("_dc_fleet");
  if (hadOwn && (yield* hasTable("alerts_unresolved_idx")) && (yield* hasTable("robots"))) return;
  // No other writer may add a duplicate before the index is there.
  if (hadAlerts) yield* rows("LOCK TABLE alerts");
  yield* createOrAdopt("robots", robotColumns(sql, TYPES), store);
  yield* createOrAdopt("alerts", alertColumns(sql, TYPES), store);
  if (!hadOwn) yield* createOwnTables(sql, TYPES);
  yield* checkStatuses();
  yield* resolveDuplicates(new AlertTable(sql, next, now), now);
  yield* createIndexes(sql);
}
