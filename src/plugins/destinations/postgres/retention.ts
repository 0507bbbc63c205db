/** Drops the partitions that are past a Destination's retention. */
import { sleep } from "../../../support/clock.js";
import { OutageLog } from "../../../support/outage-log.js";
import type { DestinationContext } from "../../api/destination.js";
import type { Retention } from "../../api/options.js";
import type { Server } from "./connection.js";
import type { LocalState } from "./local-state.js";
import { LOCK_LAYOUT } from "./own-tables.js";
import { partitionsOf, serverSeconds } from "./partitions.js";
import { PostgresSession } from "./session.js";

const SWEEP_MS_MIN = 500;
const SWEEP_MS_MAX = 600_000;

/** A drop that waits for a reader holds up every write to the table, so it soon gives up. */
const LOCK_WAIT_MS = 1000;

/** A larger partition is not read just to count its rows; the planner's estimate is used. */
const COUNTED_BYTES_MAX: number = 256 * 1024 * 1024;

interface Candidate {
  readonly table: string;
  readonly name: string;
  readonly writtenUntilS: number;
  readonly bytes: number;
  readonly estimatedRows: number;
}

async function candidatesIn(session: PostgresSession, table: string): Promise<Candidate[]> {
  const own = (await partitionsOf(session, table)).filter((one) => one.writtenUntilS !== undefined);
  const sizes = await session.query<Pick<Candidate, "name" | "bytes" | "estimatedRows">>(
    `SELECT name, pg_total_relation_size(oid)::float8 AS bytes,
       greatest(reltuples, 0)::float8 AS "estimatedRows"
     FROM unnest($1::text[]) AS name JOIN pg_class ON oid = to_regclass(name)`,
    [own.map(({ name }) => name)],
  );
  const untilS = new Map(own.map(({ name, writtenUntilS }) => [name, writtenUntilS as number]));
  return sizes.map((size) => ({ ...size, table, writtenUntilS: untilS.get(size.name) as number }));
}

/** How many rows it had. Undefined if it has been written to or dropped meanwhile. */
async function drop(session: PostgresSession, candidate: Candidate): Promise<number | undefined> {
  const { table, name, writtenUntilS, bytes, estimatedRows } = candidate;
  const count = `SELECT count(*)::float8 AS rows FROM ${name}`;
  const [counted] =
    bytes > COUNTED_BYTES_MAX ? [] : await session.query<{ rows: number }>(count, []);
  return session.transaction(async () => {
    await session.query(`${LOCK_LAYOUT}; SET LOCAL lock_timeout = ${LOCK_WAIT_MS}`);
    const present = (await partitionsOf(session, table)).find((one) => one.name === name);
    if (present?.writtenUntilS !== writtenUntilS) return undefined;
    await session.query(`DROP TABLE ${name}`);
    return counted?.rows ?? Math.round(estimatedRows);
  });
}

/** Each sweep has a connection of its own, so it delays no write and needs none to go on. */
export class PartitionSweeper {
  readonly #server: Server;
  readonly #retention: Retention;
  readonly #local: LocalState;
  readonly #context: DestinationContext;
  readonly #outage: OutageLog;
  readonly #stop = new AbortController();
  readonly #running: Promise<void>;

  constructor(
    server: Server,
    retention: Retention,
    local: LocalState,
    context: DestinationContext,
  ) {
    this.#server = server;
    this.#retention = retention;
    this.#local = local;
    this.#context = context;
    this.#outage = new OutageLog(context.log, context.clock, "drop old partitions");
    this.#running = this.#run(this.#stop.signal);
  }

  stop(): Promise<void> {
    this.#stop.abort();
    return this.#running;
  }

  async #run(signal: AbortSignal): Promise<void> {
    const restMs = Math.min(Math.max(this.#retention.max_age / 10, SWEEP_MS_MIN), SWEEP_MS_MAX);
    while (!signal.aborted) {
      try {
        await this.#sweep(signal);
        this.#outage.worked();
      } catch (error) {
        if (!signal.aborted) this.#outage.failed(error);
      }
      await sleep(this.#context.clock, restMs, signal);
    }
  }

  async #sweep(signal: AbortSignal): Promise<void> {
    const tables = await this.#local.retainedTables();
    if (tables.length === 0) return;
    const session = await PostgresSession.open(this.#server, signal);
    try {
      const candidates: Candidate[] = [];
      for (const table of tables) candidates.push(...(await candidatesIn(session, table)));
      await this.#dropOldest(session, candidates);
    } finally {
      await session.close();
    }
  }

  async #dropOldest(session: PostgresSession, candidates: Candidate[]): Promise<void> {
    const { max_age, max_size } = this.#retention;
    const nowS = await serverSeconds(session);
    let bytes = candidates.reduce((sum, candidate) => sum + candidate.bytes, 0);
    for (const candidate of candidates.sort((a, b) => a.writtenUntilS - b.writtenUntilS)) {
      const ageMs = (nowS - candidate.writtenUntilS) * 1000;
      if (ageMs <= 0 || (ageMs < max_age && bytes <= max_size)) return;
      const rows = await drop(session, candidate);
      if (rows === undefined) continue;
      bytes -= candidate.bytes;
      this.#context.reportExpired(rows);
      this.#context.log.info({ rows }, `the retention has dropped ${candidate.name}`);
    }
  }
}
