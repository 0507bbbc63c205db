import type { Clock } from "./clock.js";
import type { Logger } from "./logger.js";
import { redact } from "./redact.js";

interface LogLimits {
  /** A kind's period starts with its first line. With Infinity, a kind is never logged again. */
  readonly periodMs: number;
  readonly linesPerPeriod: number;
  /** Further kinds are not logged until a period ends, so that no input can flood the log. */
  readonly kindsMax: number;
}

const DEFAULT_LIMITS: LogLimits = { periodMs: 60_000, linesPerPeriod: 1, kindsMax: 32 };

/** Limits a warning that repeats. By default, each kind is logged at most once a minute. */
export class LogLimiter {
  readonly #log: Logger;
  readonly #clock: Clock;
  readonly #limits: LogLimits;
  /** By kind, oldest first. */
  readonly #periods = new Map<string, { readonly startMs: number; lines: number }>();

  constructor(log: Logger, clock: Clock, limits: Partial<LogLimits> = {}) {
    this.#log = log;
    this.#clock = clock;
    this.#limits = { ...DEFAULT_LIMITS, ...limits };
  }

  /** Without a `kind`, warnings with equal fields are of one kind. */
  warn(fields: object, message: string, kind: string = JSON.stringify(fields)): void {
    if (this.allows(kind)) this.#log.warn(fields, redact(message));
  }

  /** Counts one line of this kind, for a caller that writes the line itself. */
  allows(kind: string = ""): boolean {
    const { periodMs, linesPerPeriod, kindsMax } = this.#limits;
    const nowMs = this.#clock.monotonicMs();
    for (const [oldest, { startMs }] of this.#periods) {
      if (nowMs - startMs < periodMs) break;
      this.#periods.delete(oldest);
    }
    const period = this.#periods.get(kind);
    if (period) return ++period.lines <= linesPerPeriod;
    if (this.#periods.size >= kindsMax) return false;
    this.#periods.set(kind, { startMs: nowMs, lines: 1 });
    return true;
  }
}
