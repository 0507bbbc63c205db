/** Makes the fleet's tables in PostgreSQL, or adopts those that another program made. */
import type { NextStatus } from "../../record/alert.js";
import { ConfigError } from "../../support/errors.js";
import { AlertTable } from "./alerts.js";
import {
  alertColumns,
  type Columns,
  createIndexes,
  createOwnTables,
  createTable,
  robotColumns,
  STATUS_CHECK,
  type Types,
} from "./layout.js";
import { type Dialect, rows, type Work } from "./sql.js";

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

export function* hasTable(table: string): Work<boolean> {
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

/** Of a robot's unresolved Alerts of one type, the first that was acknowledged stays, or the first. */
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

/** In one transaction, so a refusal changes nothing. Of several processes, the first does it. */
export function* prepareTables(sql: Dialect, { store, next, now }: Preparation): Work<void> {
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
  yield* resolveDuplicates(new AlertTable(sql, next), now);
  yield* createIndexes(sql);
}
