import { assign, fromPromise, setup } from "xstate";
import type { LifecycleCommand } from "../record/lifecycle.js";
import type { Transition } from "./lifecycle.js";

export interface ManagerInput {
  /** Takes every node through one transition. Only those that bring nodes up may throw. */
  transition(transition: Transition): Promise<void>;
  /** Resolves when a node has not answered its heartbeat for too long. */
  bondLost(signal: AbortSignal): Promise<void>;
  /** Resolves when every node answers. */
  bondsAnswer(signal: AbortSignal): Promise<void>;
  /** The nodes will stay down until `startup`, and no command is there to be told. */
  gaveUp(error?: unknown): void;
  /** How long to wait for lost nodes. 0 is not at all. */
  readonly respawnMs: number;
}

interface ManagerContext {
  readonly input: ManagerInput;
  /** Why the last command failed. */
  readonly error?: unknown;
}

type Step = (signal: AbortSignal) => Promise<void>;

const manager = setup({
  types: {
    context: {} as ManagerContext,
    events: {} as { type: LifecycleCommand },
    input: {} as ManagerInput,
  },
  actors: { step: fromPromise<void, Step>(({ input, signal }) => input(signal)) },
  actions: {
    keepError: assign({ error: ({ event }) => ("error" in event ? event.error : undefined) }),
    giveUp: ({ context, event }) =>
      context.input.gaveUp("error" in event ? event.error : undefined),
  },
  guards: { waitsForNodes: ({ context }) => context.input.respawnMs > 0 },
  delays: { respawn: ({ context }) => context.input.respawnMs },
});

interface Stepping {
  readonly src: "step";
  input(args: { context: ManagerContext }): Step;
}

/** Each transition runs on all the nodes before the next begins. */
function onAll(...transitions: Transition[]): Stepping {
  return {
    src: "step",
    input:
      ({ context }) =>
      async () => {
        for (const transition of transitions) await context.input.transition(transition);
      },
  };
}

function awaiting(change: "bondLost" | "bondsAnswer"): Stepping {
  return { src: "step", input: ({ context }) => context.input[change] };
}

const undo = { target: "resetting", actions: "keepError" } as const;
const teardown = { reset: "resetting", shutdown: "shuttingDown" } as const;

/** The manager of the collecting nodes, after Nav2's. */
export const lifecycleManagerMachine = manager.createMachine({
  id: "lifecycleManager",
  context: ({ input }) => ({ input }),
  initial: "unconfigured",
  states: {
    unconfigured: {
      on: { startup: { target: "configuring", actions: "keepError" }, shutdown: "shuttingDown" },
    },
    configuring: {
      tags: "busy",
      invoke: { ...onAll("configure"), onDone: "activating", onError: undo },
    },
    activating: { tags: "busy", invoke: { ...onAll("activate"), onDone: "active", onError: undo } },
    active: {
      invoke: { ...awaiting("bondLost"), onDone: "suspending" },
      on: { pause: "deactivating", ...teardown },
    },
    deactivating: { tags: "busy", invoke: { ...onAll("deactivate"), onDone: "inactive" } },
    inactive: { on: { resume: "activating", startup: "activating", ...teardown } },
    suspending: {
      tags: "busy",
      invoke: {
        ...onAll("deactivate"),
        onDone: [
          { guard: "waitsForNodes", target: "reconnecting" },
          { target: "resetting", actions: "giveUp" },
        ],
      },
    },
    reconnecting: {
      invoke: {
        ...awaiting("bondsAnswer"),
        onDone: "reactivating",
      },
      after: { respawn: { target: "resetting", actions: "giveUp" } },
      on: { pause: "inactive", resume: "activating", startup: "activating", ...teardown },
    },
    reactivating: {
      tags: "busy",
      invoke: {
        ...onAll("activate"),
        onDone: "active",
        onError: { target: "resetting", actions: "giveUp" },
      },
    },
    resetting: {
      tags: "busy",
      invoke: { ...onAll("deactivate", "cleanup"), onDone: "unconfigured" },
    },
    shuttingDown: {
      tags: "busy",
      invoke: { ...onAll("deactivate", "shutdown"), onDone: "finalized" },
    },
    finalized: { type: "final" },
  },
});
