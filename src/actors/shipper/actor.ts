import { type Actor, toPromise, waitFor } from "xstate";
import { type ShipperInput, shipperMachine } from "../../machines/shipper.js";
import type { Runtime } from "../runtime.js";
import { spawn } from "../spawn.js";
import type { Shipping } from "./port.js";

/** Runs the Shipper's statechart over a Shipper of any mode. */
export class ShipperActor<Opened extends Shipping = Shipping> {
  /** Undefined until the Shipper is open. */
  shipping: Opened | undefined;
  readonly #actor: Actor<typeof shipperMachine>;

  /** `open` gets the runtime of this actor's children. After a failure it leaves nothing open. */
  constructor(runtime: Runtime, open: (runtime: Runtime) => Promise<Opened>) {
    const input: ShipperInput = {
      open: async () => {
        this.shipping = await open(spawned.runtime);
      },
      beginDrain: () => this.shipping?.beginStop(),
      close: () => this.shipping?.stop(),
    };
    const spawned = spawn(shipperMachine, { name: "shipper", input }, runtime);
    this.#actor = spawned.actor;
  }

  async opened(): Promise<Opened> {
    const { context } = await waitFor(this.#actor, (state) => !state.matches("opening"));
    if (!this.shipping) throw context.error;
    return this.shipping;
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
