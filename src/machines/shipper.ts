import { assign, setup } from "xstate";
import { CHILD_TRANSITIONS, type Step, step } from "./steps.js";

export interface ShipperInput {
  readonly open: Step;
  /** From now on, nothing waits that need not. The Sources still hand in their last batches. */
  beginDrain(): void;
  /** Commits what waits, delivers until the deadline, and closes the log. */
  readonly close: Step;
}

interface ShipperContext {
  readonly input: ShipperInput;
  /** Why it has failed. */
  readonly error?: unknown;
}

/** The Shipper, in any mode. Its children are its Destinations, or its link and its process. */
export const shipperMachine = setup({
  types: {
    context: {} as ShipperContext,
    events: {} as { type: "drain" | "stop" },
    input: {} as ShipperInput,
  },
  actors: { open: step, close: step },
  actions: {
    beginDrain: ({ context }) => context.input.beginDrain(),
    keepError: assign({ error: ({ event }) => (event as { error?: unknown }).error }),
  },
}).createMachine({
  id: "shipper",
  context: ({ input }) => ({ input }),
  initial: "opening",
  on: CHILD_TRANSITIONS,
  states: {
    opening: {
      invoke: {
        src: "open",
        input: ({ context }) => ({ run: context.input.open }),
        onDone: "running",
        onError: { target: "failed", actions: "keepError" },
      },
    },
    running: { on: { drain: "draining", stop: "stopping" } },
    draining: { entry: "beginDrain", on: { stop: "stopping" } },
    stopping: {
      invoke: {
        src: "close",
        input: ({ context }) => ({ run: context.input.close }),
        onDone: "stopped",
        onError: { target: "failed", actions: "keepError" },
      },
    },
    stopped: { type: "final" },
    failed: { type: "final" },
  },
});
