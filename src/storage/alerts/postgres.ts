import type { NextStatus } from "../../record/alert.js";
import type { Clock } from "../../support/clock.js";
import { checkFormat } from "./layout.js";
import { hasTable, prepareTables } from "./postgres-tables.js";
import { type Dialect, type EventRow, type FleetDatabase, rows, type Work } from "./sql.js";
import { AlertRefusal } from "./types.js";

/** "dc-fleet" in ASCII. */
const ALERTS_LOCK = "7233675344415647092";

/** Long enough for a slow commit, and short enough that a dead engine's events are still news. */
const CLAIM_SECONDS = 10;

const DIALECT: Dialect = {
  robots: "robots",
  alerts: "alerts",
  timeType: "TIMESTAMPTZ",
  timeText: (column) => `to_char(${column} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`,
  elements: "jsonb_array_elements($1)",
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
      // The next call starts afresh, and makes the tables again if they are gone.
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
