import { type Counts, plus } from "../../../record/ledger.js";
import type { PluginContext } from "../../api/context.js";

const REPEAT_MS = 10_000;

export type Cause = "connections" | "handshake" | "tls" | "frame" | "pending" | "cut_short";

interface Count {
  total: number;
  logged: number;
  loggedMs: number;
}

/** Counts the connections that are given up, and logs them at a rate that no sender can raise. */
export class Refusals {
  readonly #context: PluginContext;
  readonly #counts = new Map<Cause, Count>();
  /** Those that no batch has carried to the Ledger yet. */
  unreported: Counts | undefined;

  constructor(context: PluginContext) {
    this.#context = context;
  }

  note(cause: Cause, sender: string, reason: string): void {
    const nowMs = this.#context.clock.monotonicMs();
    const count = this.#counts.get(cause) ?? { total: 0, logged: 0, loggedMs: -Infinity };
    this.#counts.set(cause, count);
    const total = ++count.total;
    this.unreported = plus(this.unreported ?? {}, { [`refused_${cause}`]: 1 });
    // A few different faults in a row, as when a sender is being set up, should each be named.
    if (total > 10 && nowMs - count.loggedMs < REPEAT_MS) return;
    Object.assign(count, { logged: total, loggedMs: nowMs });
    this.#context.log.warn({ cause, sender, total }, `refused ${sender}: ${reason}`);
  }

  takeUnreported(): Counts | undefined {
    const { unreported } = this;
    this.unreported = undefined;
    return unreported;
  }

  /** Sums up those that got no line of their own. */
  flush(): void {
    for (const [cause, { total, logged }] of this.#counts) {
      if (total > logged) this.#context.log.warn({ cause, total }, `refused ${total} in all`);
    }
    this.#counts.clear();
  }
}
