import { assign, setup } from "xstate";

interface ReadinessContext {
  readonly timeoutMs: number;
  /** Why the Shipper takes no Records, or undefined while it does. */
  readonly refusal: string | undefined;
}

type ReadinessEvent =
  | { type: "shipper"; refusal: string | undefined }
  /** The collecting nodes are active. */
  | { type: "started" }
  | { type: "stop" };

/** The gate opens once, when the Shipper first accepts Records. Readiness then follows it. */
export const readinessMachine = setup({
  types: {
    context: {} as ReadinessContext,
    events: {} as ReadinessEvent,
    input: {} as Pick<ReadinessContext, "timeoutMs">,
  },
  guards: {
    accepting: ({ context }) => context.refusal === undefined,
    refusing: ({ context }) => context.refusal !== undefined,
  },
  delays: { deadline: ({ context }) => context.timeoutMs },
}).createMachine({
  id: "readiness",
  context: ({ input }) => ({ ...input, refusal: "the Shipper is starting" }),
  initial: "gated",
  on: { shipper: { actions: assign({ refusal: ({ event }) => event.refusal }) }, stop: ".stopped" },
  states: {
    gated: { always: { guard: "accepting", target: "starting" }, after: { deadline: "timedOut" } },
    starting: { on: { started: "ready" } },
    ready: { always: { guard: "refusing", target: "unready" } },
    unready: { always: { guard: "accepting", target: "ready" } },
    timedOut: { type: "final" },
    stopped: { type: "final" },
  },
});
