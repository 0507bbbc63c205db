/**
 * The store's operations are generators that yield statements, so that each is written once.
 * PostgreSQL awaits each statement. SQLite runs a transaction without a pause, since the `sqlite`
 * Destination shares its file and its thread, and would block on the lock.
 */
import { createHash } from "node:crypto";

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
  /** Makes the writers of Alerts take turns until the transaction ends. */
  lockAlerts(): Work<unknown>;
  /** Up to `limit` of the oldest events that no other engine holds. */
  claimEvents(engine: string, limit: number): Work<EventRow[]>;
  /** Follows the opening of the Alert with this id. */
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
