import { type Actor, toPromise, waitFor } from "xstate";
import { type ShipperInput, shipperMachine } from "../../machines/shipper.js";
import type { Runtime } from "../runtime.js";
import { spawn } from "../spawn.js";
import type { ShipperActorScope, ShipperPort } from "./port.js";

/** Runs the Shipper's statechart over a Shipper of any mode. */
export class ShipperActor<Opened extends ShipperPort = ShipperPort> {
  /** Undefined until the Shipper is open. */
  port: Opened | undefined;
  readonly #actor: Actor<typeof shipperMachine>;

  /** After a failure, `open` must leave nothing open. */
  constructor(runtime: Runtime, open: (scope: ShipperActorScope) => Promise<Opened>) {
    const stopping = new AbortController();
    const input: ShipperInput = {
      open: async () => {
        this.port = await open({
          runtime: spawned.runtime,
          isDraining: () => this.#actor.getSnapshot().matches("draining"),
          stopping: stopping.signal,
        });
      },
      beginDrain: () => this.port?.beginStop(),
      close: () => {
        stopping.abort();
        return this.port?.stop();
      },
    };
    const spawned = spawn(shipperMachine, { name: "shipper", input }, runtime);
    this.#actor = spawned.actor;
  }

  async opened(): Promise<Opened> {
    const { context } = await waitFor(this.#actor, (state) => !state.matches("opening"));
    if (!this.port) throw context.error;
    return this.port;
  }

  drain(): void {
    if (this.#actor.getSnapshot().matches("running")) this.#actor.send({ type: "drain" });
  }

  async stop(): Promise<void> {
    if (this.#actor.getSnapshot().status !== "active") return;
    this.#actor.send({ type: "stop" });
    await toPromise(this.#actor);
    const state = this.#actor.getSnapshot();
    if (state.matches("failed")) throw state.context.error;
  }
}
