import type { Mark } from "../../../streams/sequence-gaps.js";
import type { PluginContext } from "../../api/context.js";

const GAP_LINES_PER_WINDOW = 10;
const WINDOW_MS = 10_000;
const OVERFLOWS_PER_LINE = 10_000;

/** Says what was lost, at a rate that cannot make an overload worse. */
export class SampleLossLog {
  readonly #context: PluginContext;
  #windowEndMs: number = Number.NEGATIVE_INFINITY;
  #lines = 0;
  #unlogged = { gaps: 0, lost: 0 };
  #overflow = 0;

  constructor(context: PluginContext) {
    this.#context = context;
  }

  gap({ topic, gid, sequence }: Mark, lost: number): void {
    const nowMs = this.#context.clock.monotonicMs();
    if (nowMs >= this.#windowEndMs) {
      this.flush();
      this.#windowEndMs = nowMs + WINDOW_MS;
      this.#lines = 0;
    }
    if (this.#lines++ < GAP_LINES_PER_WINDOW) {
      const message = `gap on ${topic}: ${lost} published and never received`;
      this.#context.log.warn({ topic, gid, sequence, lost }, message);
    } else {
      this.#unlogged.gaps++;
      this.#unlogged.lost += lost;
    }
  }

  overflow(topic: string): void {
    const overflow = ++this.#overflow;
    if (overflow > 1 && overflow % OVERFLOWS_PER_LINE !== 0) return;
    const message = `the queue is full, so new messages are dropped: ${overflow} overflow so far`;
    this.#context.log.warn({ topic, overflow }, message);
  }

  /** Sums up the gaps that got no line of their own. */
  flush(): void {
    const { gaps, lost } = this.#unlogged;
    if (gaps === 0) return;
    this.#context.log.warn(
      { gaps, lost },
      `${gaps} more gaps: ${lost} published and never received`,
    );
    this.#unlogged = { gaps: 0, lost: 0 };
  }
}
