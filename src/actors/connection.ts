import { type Actor, toPromise } from "xstate";
import { type ConnectionInput, connectionMachine } from "../machines/connection.js";
import type { NodeHealth } from "../record/ledger.js";
import { within } from "../support/deadline.js";
import type { OutageLog } from "../support/outage-log.js";
import type { Runtime } from "./runtime.js";
import { spawn } from "./spawn.js";

interface ConnectionSteps extends Omit<ConnectionInput, "failed" | "random"> {
  readonly outage: OutageLog;
  /** No step is waited for after this signal aborts. */
  readonly deadline: AbortSignal;
}

/** One run of the connection machine. */
export class Connection {
  /** Resolves to whether the connection ended without a failure. */
  readonly ended: Promise<boolean>;
  readonly #actor: Actor<typeof connectionMachine>;
  readonly #outage: OutageLog;

  constructor(name: string, runtime: Runtime, steps: ConnectionSteps) {
    const { deadline, outage, backoff } = steps;
    const input: ConnectionInput = {
      connect: () => within(deadline, steps.connect()),
      work: () => within(deadline, steps.work()),
      disconnect: () => within(deadline, steps.disconnect()),
      failed: (error) => outage.failed(error),
      random: runtime.random.fraction,
      backoff,
    };
    this.#outage = outage;
    this.#actor = spawn(connectionMachine, { name, input }, runtime).actor;
    this.ended = toPromise(this.#actor).then(() => this.#actor.getSnapshot().matches("ended"));
  }

  get running(): boolean {
    return this.#actor.getSnapshot().status === "active";
  }

  get mode(): "running" | "draining" | "stopping" {
    const { value } = this.#actor.getSnapshot();
    return typeof value === "string" ? "stopping" : value.open.mode;
  }

  /** Cheap enough to call for every batch. */
  worked(): void {
    this.#outage.worked();
    if (this.#actor.getSnapshot().context.failures > 0) this.send("healthy");
  }

  send(type: "healthy" | "stop" | "drain"): void {
    if (this.running) this.#actor.send({ type });
  }

  health(): NodeHealth {
    const { value } = this.#actor.getSnapshot();
    const connection = typeof value === "string" ? value : value.open.link;
    return { connection, last_error: this.#outage.cause };
  }
}
