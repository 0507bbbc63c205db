import { assign, fromPromise, setup } from "xstate";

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
    hook: fromPromise<void, Hook>(async ({ input }) => {
      await input?.();
    }),
  },
  actions: {
    keepError: assign({ error: ({ event }) => ("error" in event ? event.error : undefined) }),
  },
});

type Hook = (() => unknown) | undefined;

interface BusyState {
  readonly tags: "busy";
  readonly invoke: {
    readonly src: "hook";
    input(args: { context: LifecycleContext }): Hook;
    readonly onDone: string;
    readonly onError: { readonly target: string; readonly actions?: "keepError" };
  };
}

function running(hook: keyof LifecycleHooks, onDone: string): BusyState {
  const onError: BusyState["invoke"]["onError"] =
    hook === "recover"
      ? { target: "finalized" }
      : { target: "errorProcessing", actions: "keepError" };
  return {
    tags: "busy",
    invoke: { src: "hook", input: ({ context }) => context.hooks[hook], onDone, onError },
  };
}

/** The states of a ROS 2 managed node. */
export const lifecycleMachine = lifecycle.createMachine({
  id: "lifecycle",
  context: ({ input }) => ({ hooks: input }),
  initial: "unconfigured",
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
