import { assign, setup } from "xstate";
import { CHILD_TRANSITIONS, type Step, step } from "./steps.js";

export type Transition = "configure" | "activate" | "deactivate" | "cleanup" | "shutdown";

/** What a node does on each transition. `recover` frees what it holds after any of them failed. */
export type LifecycleHooks = Partial<Record<Transition | "recover", () => Promise<void> | void>>;

interface LifecycleContext {
  readonly hooks: LifecycleHooks;
  /** What took it to `errorProcessing`, until it is configured again. */
  readonly error?: unknown;
}

type LifecycleEvent = { type: Transition } | { type: "error"; error: unknown };

const lifecycle = setup({
  types: {
    context: {} as LifecycleContext,
    events: {} as LifecycleEvent,
    input: {} as LifecycleHooks,
  },
  actors: {
    configure: step,
    activate: step,
    deactivate: step,
    cleanup: step,
    shutdown: step,
    recover: step,
  },
  actions: {
    keepError: assign({ error: ({ event }) => ("error" in event ? event.error : undefined) }),
  },
});

interface BusyState<Name> {
  readonly tags: "busy";
  readonly invoke: {
    readonly src: Name;
    input(args: { context: LifecycleContext }): { run: Step | undefined };
    readonly onDone: string;
    readonly onError: { readonly target: string; readonly actions?: "keepError" };
  };
}

function running<Name extends keyof LifecycleHooks>(hook: Name, onDone: string): BusyState<Name> {
  const onError: BusyState<Name>["invoke"]["onError"] =
    hook === "recover"
      ? { target: "finalized" }
      : { target: "errorProcessing", actions: "keepError" };
  return {
    tags: "busy",
    invoke: { src: hook, input: ({ context }) => ({ run: context.hooks[hook] }), onDone, onError },
  };
}

/** The states of a ROS 2 managed node. */
export const lifecycleMachine = lifecycle.createMachine({
  id: "lifecycle",
  context: ({ input }) => ({ hooks: input }),
  initial: "unconfigured",
  on: CHILD_TRANSITIONS,
  states: {
    unconfigured: {
      on: { configure: { target: "configuring", actions: "keepError" }, shutdown: "finalized" },
    },
    configuring: running("configure", "inactive"),
    inactive: { on: { activate: "activating", cleanup: "cleaningUp", shutdown: "shuttingDown" } },
    activating: running("activate", "active"),
    active: {
      on: {
        deactivate: "deactivating",
        error: { target: "errorProcessing", actions: "keepError" },
      },
    },
    deactivating: running("deactivate", "inactive"),
    cleaningUp: running("cleanup", "unconfigured"),
    shuttingDown: running("shutdown", "finalized"),
    errorProcessing: running("recover", "unconfigured"),
    finalized: { type: "final" },
  },
});
