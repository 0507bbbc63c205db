import type { Clock } from "./clock.js";
import { messageOf } from "./errors.js";
import { LogLimiter } from "./log-limiter.js";
import type { Logger } from "./logger.js";
import { redact } from "./redact.js";

/** OpenSSL wraps its reason in addresses and the names of its own files. */
export function withPlainTls(text: string): string {
  const wrapped = /(?:\w+ EPROTO )?\w+:error:\w+:SSL routines:\w*:([^:]+):.*\n?/;
  return text.replace(wrapped, (_, reason: string) =>
    /wrong version number|packet length too long/.test(reason)
      ? "the server does not speak TLS on this port"
      : `TLS failed: ${reason}`,
  );
}

/** Logs a fault that repeats: at first, then once a minute, and when it is over. */
export class OutageLog {
  /** The cause of the present outage, if there is one. */
  cause: string | undefined;
  readonly #log: Logger;
  readonly #clock: Clock;
  readonly #limiter: LogLimiter;
  readonly #what: string;
  readonly #graceMs: number;
  #beganMs = 0;
  #loggedMs = Number.NEGATIVE_INFINITY;

  /**
   * `what` is what cannot be done meanwhile, such as "write to the log". A fault that is over
   * within `graceMs` is not logged.
   */
  constructor(log: Logger, clock: Clock, what: string, graceMs: number = 0) {
    this.#log = log;
    this.#clock = clock;
    this.#limiter = new LogLimiter(log, clock);
    this.#what = what;
    this.#graceMs = graceMs;
  }

  failed(error: unknown): void {
    const now = this.#clock.monotonicMs();
    if (this.cause === undefined) this.#beganMs = now;
    this.cause = withPlainTls(redact(messageOf(error)));
    if (now - this.#beganMs < this.#graceMs || !this.#limiter.allows()) return;
    this.#loggedMs = now;
    const fields = now > this.#beganMs ? { for_s: Math.round((now - this.#beganMs) / 1000) } : {};
    this.#log.warn(fields, `cannot ${this.#what}: ${this.cause}`);
  }

  worked(): void {
    if (this.cause === undefined) return;
    this.cause = undefined;
    if (this.#loggedMs < this.#beganMs) return;
    const seconds = Math.round((this.#clock.monotonicMs() - this.#beganMs) / 1000);
    this.#log.info({ after_s: seconds }, `can ${this.#what} again`);
  }
}
