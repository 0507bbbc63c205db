/**
 * The partitions of a table that was made under a retention. Each covers a range of the Records'
 * time, so that the key still finds a repeat. But a robot's clock can be wrong and its backlog old,
 * so a partition's age is that of its last write, by the server's clock. A writer notes that ahead:
 *
 *   on a partition   dc-engine partition written until <seconds since 1970>
 */
import type { Clock } from "../../../support/clock.js";
import type { Retention } from "../../api/options.js";
import { quoteName } from "../sql-layout.js";
import type { Table } from "./catalog.js";
import { fitted, LOCK_LAYOUT } from "./own-tables.js";
import type { PostgresSession } from "./session.js";

const HOUR_MS = 3_600_000;
const HOUR = 3_600_000_000_000n;
const DAY: bigint = 24n * HOUR;
const YEAR: bigint = 365n * DAY;

/** Stand for MINVALUE and MAXVALUE. No time is outside them. */
const LOWEST: bigint = -(2n ** 63n);
const PAST_HIGHEST: bigint = 2n ** 63n;

/** Up to this `max_age`, a partition covers an hour and not a day. */
const HOURLY_AGE_MS_MAX: number = 7 * 24 * HOUR_MS;

const WRITTEN_UNTIL = /dc-engine partition written until (\d+)/;

export interface Partition {
  /** Quoted for SQL. */
  readonly name: string;
  readonly from: bigint;
  readonly to: bigint;
  /** Undefined for a partition that someone else has made, which is never dropped. */
  readonly writtenUntilS: number | undefined;
}

function floorTo(time: bigint, width: bigint): bigint {
  return time - (((time % width) + width) % width);
}

/** The hours in which some Records' times lie. Every partition is whole hours. */
export class HourSet {
  readonly starts: Set<bigint> = new Set();
  #from = 0n;
  #to = 0n;

  add(time: bigint): void {
    if (time >= this.#from && time < this.#to) return;
    this.#from = floorTo(time, HOUR);
    this.#to = this.#from + HOUR;
    this.starts.add(this.#from < LOWEST ? LOWEST : this.#from);
  }
}

/** `table` is SQL. A DEFAULT partition is left out. */
export async function partitionsOf(session: PostgresSession, table: string): Promise<Partition[]> {
  const rows = await session.query<{ name: string; bounds: string; comment: string | null }>(
    `SELECT oid::regclass::text AS name, pg_get_expr(relpartbound, oid) AS bounds,
       obj_description(oid, 'pg_class') AS comment
     FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = to_regclass($1)`,
    [table],
  );
  return rows.flatMap(({ name, bounds, comment }) => {
    const [, from, to] = /FROM \('?([-\w]+)'?\) TO \('?([-\w]+)'?\)/.exec(bounds) ?? [];
    if (from === undefined || to === undefined) return [];
    const [, until] = WRITTEN_UNTIL.exec(comment ?? "") ?? [];
    return {
      name,
      from: from === "MINVALUE" ? LOWEST : BigInt(from),
      to: to === "MAXVALUE" ? PAST_HIGHEST : BigInt(to),
      writtenUntilS: until === undefined ? undefined : Number(until),
    };
  });
}

export async function serverSeconds(session: PostgresSession): Promise<number> {
  const sql = "SELECT extract(epoch FROM clock_timestamp())::float8 AS now";
  return ((await session.query<{ now: number }>(sql, []))[0] as { now: number }).now;
}

/** Times far from the present share wide partitions, so wrong clocks cannot make ever more of them. */
function widthAt(time: bigint, now: bigint, { max_age }: Retention): bigint {
  if (time < now - 2n * YEAR || time > now + 5n * YEAR) return YEAR;
  const isNear = time > now - 2n * DAY && time < now + DAY;
  return isNear && max_age <= HOURLY_AGE_MS_MAX ? HOUR : DAY;
}

/** Makes the partitions that a table's Records need, and notes that they are written to. */
export class PartitionManager {
  readonly #retention: Retention;
  readonly #clock: Clock;
  /** How far ahead a write is noted. It is noted again after half of that. */
  readonly #aheadMs: number;
  /** By table and hour: until when, on the monotonic clock, it needs nothing. */
  readonly #readyUntilMs = new Map<string, number>();

  constructor(retention: Retention, clock: Clock) {
    this.#retention = retention;
    this.#clock = clock;
    this.#aheadMs = Math.min(Math.max(retention.max_age / 8, 1000), HOUR_MS);
  }

  forget(): void {
    this.#readyUntilMs.clear();
  }

  /** Call it before the batch's transaction. */
  async cover(session: PostgresSession, table: Table, hours: HourSet): Promise<void> {
    const nowMs = this.#clock.monotonicMs();
    for (const [key, untilMs] of this.#readyUntilMs) {
      if (untilMs <= nowMs) this.#readyUntilMs.delete(key);
    }
    for (const hour of hours.starts) {
      const key = `${table.oid} ${hour}`;
      if (this.#readyUntilMs.has(key)) continue;
      await session.transaction(() => this.#coverHour(session, table, hour));
      this.#readyUntilMs.set(key, nowMs + this.#aheadMs / 2);
    }
  }

  async #coverHour(session: PostgresSession, table: Table, hour: bigint): Promise<void> {
    await session.query(LOCK_LAYOUT);
    const [partitions, nowS] = [
      await partitionsOf(session, table.name),
      await serverSeconds(session),
    ];
    const found = partitions.find(({ from, to }) => from <= hour && hour < to);
    const untilS = Math.ceil(nowS + this.#aheadMs / 1000);
    if (found && (found.writtenUntilS ?? untilS) >= untilS) return;
    if (!table.owned) {
      throw new Error(`the table ${table.name} has a retention, so the role must own it`);
    }
    const name = found?.name ?? (await this.#create(session, table, hour, nowS, partitions));
    await session.query(
      `COMMENT ON TABLE ${name} IS 'dc-engine partition written until ${untilS}'`,
    );
  }

  /** To attach a new table waits for no reader, as `PARTITION OF` would. */
  async #create(
    session: PostgresSession,
    table: Table,
    hour: bigint,
    nowS: number,
    others: readonly Partition[],
  ): Promise<string> {
    const width = widthAt(hour, BigInt(Math.floor(nowS)) * 1_000_000_000n, this.#retention);
    let from = floorTo(hour, width);
    let to = from + width;
    for (const other of others) {
      if (other.to <= hour && other.to > from) from = other.to;
      if (other.from > hour && other.from < to) to = other.from;
    }
    const [own] = await session.query<{ schema: string; table: string }>(
      "SELECT relnamespace::regnamespace::text AS schema, relname AS table FROM pg_class WHERE oid = $1",
      [table.oid],
    );
    const start = new Date(Number(from / 1_000_000n)).toISOString().slice(0, 13);
    // The oid keeps the names apart from those of an earlier table that was renamed.
    const plain = `${own?.table}_${start.replaceAll("-", "").replace("T", "_")}_${table.oid}`;
    const name = `${own?.schema}.${quoteName(fitted(plain))}`;
    const bounds = [from <= LOWEST ? "MINVALUE" : from, to >= PAST_HIGHEST ? "MAXVALUE" : to];
    await session.query(
      `CREATE TABLE ${name} (LIKE ${table.name} INCLUDING ALL EXCLUDING INDEXES EXCLUDING COMMENTS
         EXCLUDING IDENTITY EXCLUDING STATISTICS);
       ALTER TABLE ${table.name} ATTACH PARTITION ${name} FOR VALUES FROM (${bounds.join(") TO (")})`,
    );
    return name;
  }
}
