import type { Clock } from "./clock.js";
import type { Logger } from "./logger.js";
import { withoutPasswords } from "./outage-log.js";

const REPEAT_MS = 60_000;

/** Past this many kinds in a minute the Ledger alone tells, so the log cannot be flooded. */
const KINDS_MAX = 32;

/** Logs each kind of loss when it first happens, and then at most once a minute. */
export class LogLimiter {
  readonly #log: Logger;
  readonly #clock: Clock;
  readonly #logged = new Set<string>();
  #sinceMs = 0;

  constructor(log: Logger, clock: Clock) {
    this.#log = log;
    this.#clock = clock;
  }

  /** `fields` tell one kind from another. */
  warn(fields: Readonly<Record<string, string>>, message: string): void {
    const now = this.#clock.monotonicMs();
    if (now - this.#sinceMs >= REPEAT_MS) this.#logged.clear();
    if (this.#logged.size === 0) this.#sinceMs = now;
    const kind = JSON.stringify(fields);
    if (this.#logged.has(kind) || this.#logged.size >= KINDS_MAX) return;
    this.#logged.add(kind);
    this.#log.warn(fields, withoutPasswords(message));
  }
}
