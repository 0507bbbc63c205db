import { assign, setup } from "xstate";
import type { LifecycleCommand } from "../record/lifecycle.js";
import type { Transition } from "./lifecycle.js";
import { CHILD_TRANSITIONS, type Step, step } from "./steps.js";

export interface ManagerInput {
  /** Takes every node through one transition. Only those that bring nodes up may throw. */
  transition(transition: Transition): Promise<void>;
  /** Resolves when a node has not answered its heartbeat for too long. */
  bondLost(signal: AbortSignal): Promise<void>;
  /** Resolves when every node answers. */
  bondsAnswer(signal: AbortSignal): Promise<void>;
  /** Replaces some of the nodes. It does not throw. */
  readonly reload: Step;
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

/** The steps that take every node through transitions. Each runs on all nodes before the next. */
const TRANSITIONS = {
  configureAll: ["configure"],
  activateAll: ["activate"],
  deactivateAll: ["deactivate"],
  resetAll: ["deactivate", "cleanup"],
  shutDownAll: ["deactivate", "shutdown"],
} as const;

const manager = setup({
  types: {
    context: {} as ManagerContext,
    events: {} as { type: LifecycleCommand | "reload" },
    input: {} as ManagerInput,
  },
  actors: {
    configureAll: step,
    activateAll: step,
    deactivateAll: step,
    resetAll: step,
    shutDownAll: step,
    bondLost: step,
    bondsAnswer: step,
    reload: step,
  },
  actions: {
    keepError: assign({ error: ({ event }) => ("error" in event ? event.error : undefined) }),
    giveUp: ({ context, event }) =>
      context.input.gaveUp("error" in event ? event.error : undefined),
  },
  guards: { waitsForNodes: ({ context }) => context.input.respawnMs > 0 },
  delays: { respawn: ({ context }) => context.input.respawnMs },
});

interface Invocation<Name> {
  readonly src: Name;
  input(args: { context: ManagerContext }): { run: Step };
}

function onAll<Name extends keyof typeof TRANSITIONS>(src: Name): Invocation<Name> {
  return {
    src,
    input: ({ context }) => ({
      async run(): Promise<void> {
        for (const transition of TRANSITIONS[src]) await context.input.transition(transition);
      },
    }),
  };
}

function awaiting<Name extends "bondLost" | "bondsAnswer" | "reload">(src: Name): Invocation<Name> {
  return { src, input: ({ context }) => ({ run: context.input[src] }) };
}

const undo = { target: "resetting", actions: "keepError" } as const;
const teardown = { reset: "resetting", shutdown: "shuttingDown" } as const;

/** The Bridge: the manager of the collecting nodes, after Nav2's. The nodes are its children. */
export const lifecycleManagerMachine = manager.createMachine({
  id: "lifecycleManager",
  context: ({ input }) => ({ input }),
  initial: "unconfigured",
  on: CHILD_TRANSITIONS,
  states: {
    unconfigured: {
      on: { startup: { target: "configuring", actions: "keepError" }, shutdown: "shuttingDown" },
    },
    configuring: {
      tags: "busy",
      invoke: { ...onAll("configureAll"), onDone: "activating", onError: undo },
    },
    activating: {
      tags: "busy",
      invoke: { ...onAll("activateAll"), onDone: "active", onError: undo },
    },
    active: {
      invoke: { ...awaiting("bondLost"), onDone: "suspending" },
      on: { pause: "deactivating", reload: "reloading", ...teardown },
    },
    reloading: { tags: "busy", invoke: { ...awaiting("reload"), onDone: "active" } },
    deactivating: { tags: "busy", invoke: { ...onAll("deactivateAll"), onDone: "inactive" } },
    inactive: { on: { resume: "activating", startup: "activating", ...teardown } },
    suspending: {
      tags: "busy",
      invoke: {
        ...onAll("deactivateAll"),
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
        ...onAll("activateAll"),
        onDone: "active",
        onError: { target: "resetting", actions: "giveUp" },
      },
    },
    resetting: {
      tags: "busy",
      invoke: { ...onAll("resetAll"), onDone: "unconfigured" },
    },
    shuttingDown: {
      tags: "busy",
      invoke: { ...onAll("shutDownAll"), onDone: "finalized" },
    },
    finalized: { type: "final" },
  },
});
