import { type Clock, sleep } from "../../support/clock.js";
import { withTimeout } from "../../support/deadline.js";
import { messageOf } from "../../support/errors.js";

const BEATS_PER_TIMEOUT = 4;
const BEAT_MS_MAX = 1000;

/** A node that can say whether it still works. */
export interface Bond {
  readonly id: string;
  /** The node has answered unless this throws, hangs or gives false. */
  heartbeat(signal: AbortSignal): unknown;
}

/** Asks the nodes for their heartbeats. Without such nodes it sets no timer. */
export class Bonds {
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  readonly #beatMs: number;

  constructor(clock: Clock, timeoutMs: number) {
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
    this.#beatMs = Math.min(BEAT_MS_MAX, timeoutMs / BEATS_PER_TIMEOUT);
  }

  /** Resolves to which node was lost, and why. Until then, or once the signal aborts, it waits. */
  lost(bonds: readonly Bond[], signal: AbortSignal): Promise<string> {
    return new Promise((resolve) => {
      if (this.#timeoutMs > 0) for (const bond of bonds) void this.#watch(bond, signal, resolve);
    });
  }

  /** Resolves when all have answered in one round, or when the signal aborts. */
  async answering(bonds: readonly Bond[], signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(this.#clock, this.#beatMs, signal);
      if (signal.aborted) return;
      const faults = await Promise.all(
        bonds.map((bond) => this.#ask(bond, this.#timeoutMs, signal)),
      );
      if (faults.every((fault) => fault === undefined)) return;
    }
  }

  async #watch(bond: Bond, signal: AbortSignal, lose: (why: string) => void): Promise<void> {
    let answeredMs = this.#clock.monotonicMs();
    const leftMs = (): number => answeredMs + this.#timeoutMs - this.#clock.monotonicMs();
    for (;;) {
      await sleep(this.#clock, this.#beatMs, signal);
      if (signal.aborted) return;
      // After the whole process has stood still, the node still gets a fair chance.
      const limitMs = Math.ceil(Math.max(leftMs(), this.#beatMs));
      const fault = await this.#ask(bond, limitMs, signal);
      if (fault === undefined) answeredMs = this.#clock.monotonicMs();
      else if (leftMs() <= 1) return lose(`the heartbeat of "${bond.id}" is lost: ${fault}`);
    }
  }

  /** Why it did not answer, or undefined when it did. */
  async #ask(bond: Bond, limitMs: number, signal: AbortSignal): Promise<string | undefined> {
    let fault: string | undefined = "it does not answer";
    const asking = async (deadline: AbortSignal): Promise<void> => {
      fault = (await bond.heartbeat(deadline)) === false ? "it answers false" : undefined;
    };
    try {
      await withTimeout(this.#clock, limitMs, asking, signal);
      return fault;
    } catch (error) {
      return messageOf(error);
    }
  }
}
