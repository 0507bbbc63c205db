import { type Counts, plus } from "../../../record/ledger.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import type { PluginContext } from "../../api/context.js";

const REPEAT_MS = 10_000;

/** A sender that is being set up can have a few different faults in a row, and each needs a line. */
const FIRST_LINES = 10;

export type Cause =
  "connections" | "handshake" | "tls" | "frame" | "pending" | "cut_short" | "token" | "revoked";

interface Count {
  total: number;
  logged: number;
}

/** Counts the refused connections, and logs them at a rate that no sender can raise. */
export class Refusals {
  readonly #context: PluginContext;
  readonly #limiter: LogLimiter;
  readonly #counts = new Map<Cause, Count>();
  /** The refusals that no batch has carried to the Ledger yet. */
  unreported: Counts | undefined;

  constructor(context: PluginContext) {
    this.#context = context;
    this.#limiter = new LogLimiter(context.log, context.clock, { periodMs: REPEAT_MS });
  }

  note(cause: Cause, sender: string, reason: string): void {
    const count = this.#counts.get(cause) ?? { total: 0, logged: 0 };
    this.#counts.set(cause, count);
    const total = ++count.total;
    this.unreported = plus(this.unreported ?? {}, { [`refused_${cause}`]: 1 });
    if (total >= FIRST_LINES && !this.#limiter.allows(cause)) return;
    count.logged = total;
    this.#context.log.warn({ cause, sender, total }, `refused ${sender}: ${reason}`);
  }

  takeUnreported(): Counts | undefined {
    const { unreported } = this;
    this.unreported = undefined;
    return unreported;
  }

  /** Logs the totals of the refusals that got no line of their own. */
  flush(): void {
    for (const [cause, { total, logged }] of this.#counts) {
      if (total > logged) this.#context.log.warn({ cause, total }, `refused ${total} in all`);
    }
    this.#counts.clear();
  }
}
