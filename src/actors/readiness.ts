import { type Actor, waitFor } from "xstate";
import { readinessMachine } from "../machines/readiness.js";
import type { Runtime } from "./runtime.js";
import { spawn } from "./spawn.js";

export interface Readiness {
  readonly ready: boolean;
  /** Why the engine is not ready. */
  readonly cause?: string;
}

const CAUSES: Readonly<Record<string, string>> = {
  starting: "the Sources are starting",
  stopped: "the engine is stopping",
};

/** The readiness machine, and the gate that a start waits at. */
export class ReadinessGate {
  readonly #actor: Actor<typeof readinessMachine>;
  readonly #runtime: Runtime;
  #failure: Error | undefined;

  constructor(timeoutMs: number, runtime: Runtime) {
    this.#runtime = runtime;
    this.#actor = spawn(
      readinessMachine,
      { name: "readiness", input: { timeoutMs } },
      runtime,
    ).actor;
  }

  answer(): Readiness {
    const { value, context } = this.#actor.getSnapshot();
    if (value === "ready") return { ready: true };
    return { ready: false, cause: CAUSES[value] ?? context.refusal };
  }

  refusing(refusal: string | undefined): void {
    if (refusal === undefined && this.#actor.getSnapshot().matches("unready"))
      this.#failure = undefined;
    if (refusal !== this.#actor.getSnapshot().context.refusal)
      this.#send({ type: "shipper", refusal });
  }

  /** Ends a wait at the gate. Once that has opened, the Shipper is tried again for ever. */
  failed(error: Error): void {
    const isNews = error.message !== this.#failure?.message;
    this.#failure = error;
    if (this.#actor.getSnapshot().matches("gated")) this.stop();
    else if (isNews) this.#runtime.log.error({}, `the Shipper cannot start: ${error.message}`);
  }

  /** Resolves when the Shipper accepts Records, and throws the cause when it will not. */
  async opened(): Promise<void> {
    const { value, context } = await waitFor(this.#actor, (state) => !state.matches("gated"));
    if (value === "stopped") throw this.#failure ?? new Error("stopped before it was ready");
    if (value !== "timedOut") return;
    throw new Error(`not ready after ${context.timeoutMs / 1000} s: ${context.refusal}`);
  }

  started(): void {
    this.#send({ type: "started" });
  }

  stop(): void {
    this.#send({ type: "stop" });
  }

  #send(event: Parameters<Actor<typeof readinessMachine>["send"]>[0]): void {
    if (this.#actor.getSnapshot().status === "active") this.#actor.send(event);
  }
}
