/**
 * The root of the actor tree. Its children:
 *
 *   engine
 *   ├─ readiness
 *   ├─ shipper                     machines/shipper.ts
 *   │  └─ each Destination         machines/lifecycle.ts
 *   │     └─ connection            machines/connection.ts
 *   └─ bridge                      machines/lifecycle-manager.ts
 *      ├─ each Source              machines/lifecycle.ts
 *      │  └─ connection
 *      └─ each stage: measurements, rules, black-box, files
 */
import { assign, raise, setup, stateIn } from "xstate";
import { CHILD_TRANSITIONS, type Step, step } from "./steps.js";

const STEPS = {
  openShipper: step,
  waitForShipper: step,
  startBridge: step,
  checkReload: step,
  applyReload: step,
  undoReload: step,
  drainBridge: step,
  drainShipper: step,
  close: step,
};

export interface EngineInput extends Record<keyof typeof STEPS, Step> {
  /** Ends a start's wait for the Shipper. */
  interrupt(): void;
  /** Makes every step give up. */
  abortSteps(): void;
  shutdownTimeoutMs(): number;
}

interface EngineContext {
  readonly input: EngineInput;
  readonly startError?: unknown;
  readonly stopError?: unknown;
  /** Why the last reload was refused or undone. */
  readonly reloadError?: unknown;
}

const errorOf = (event: object): unknown => (event as { error?: unknown }).error;

const engine = setup({
  types: {
    context: {} as EngineContext,
    events: {} as { type: "start" | "reload" | "stop" },
    input: {} as EngineInput,
  },
  actors: STEPS,
  actions: {
    keepStartError: assign({ startError: ({ event }) => errorOf(event) }),
    keepStopError: assign({
      stopError: ({ context, event }) => context.stopError ?? errorOf(event),
    }),
    keepReloadError: assign({ reloadError: ({ event }) => errorOf(event) }),
    requestStop: raise({ type: "stop" }),
    interrupt: ({ context }) => context.input.interrupt(),
    abortSteps: ({ context }) => context.input.abortSteps(),
  },
  guards: { isStopRequested: stateIn("#stopRequested") },
  delays: { shutdownTimeout: ({ context }) => context.input.shutdownTimeoutMs() },
});

interface Invocation<Name extends keyof typeof STEPS> {
  readonly src: Name;
  input(args: { context: EngineContext }): { run: Step };
  readonly onDone: string;
  readonly onError: {
    readonly target: string;
    readonly actions: "keepStartError" | "keepStopError" | "keepReloadError";
  };
}

/** A start that fails is undone by the same steps as a stop. */
function starts<Name extends keyof typeof STEPS>(src: Name, onDone: string): Invocation<Name> {
  const onError = { target: "#draining", actions: "keepStartError" } as const;
  return { src, input: ({ context }) => ({ run: context.input[src] }), onDone, onError };
}

/** A stop goes on after a step that fails, so that nothing stays open. */
function stops<Name extends keyof typeof STEPS>(src: Name, onDone: string): Invocation<Name> {
  return { ...starts(src, onDone), onError: { target: onDone, actions: "keepStopError" } };
}

/** A reload that fails leaves the engine running. */
function reloads<Name extends keyof typeof STEPS>(
  src: Name,
  onDone: string,
  onError: string,
): Invocation<Name> {
  return { ...starts(src, onDone), onError: { target: onError, actions: "keepReloadError" } };
}

export const engineMachine = engine.createMachine({
  id: "engine",
  context: ({ input }) => ({ input }),
  initial: "idle",
  on: CHILD_TRANSITIONS,
  states: {
    idle: { on: { start: "started", stop: "stopped" } },
    started: {
      type: "parallel",
      states: {
        work: {
          initial: "starting",
          states: {
            starting: {
              tags: "starting",
              initial: "shipper",
              states: {
                shipper: { invoke: starts("openShipper", "gate") },
                gate: { invoke: starts("waitForShipper", "bridge") },
                bridge: { invoke: starts("startBridge", "#running") },
              },
            },
            running: {
              id: "running",
              always: { guard: "isStopRequested", target: "draining" },
              on: { reload: { target: "reloading", actions: "keepReloadError" } },
            },
            reloading: {
              tags: "reloading",
              initial: "checking",
              states: {
                checking: { invoke: reloads("checkReload", "applying", "#running") },
                applying: { invoke: reloads("applyReload", "#running", "undoing") },
                undoing: { invoke: reloads("undoReload", "#running", "#running") },
              },
            },
            draining: {
              id: "draining",
              entry: "requestStop",
              initial: "bridge",
              states: {
                bridge: { invoke: stops("drainBridge", "shipper") },
                shipper: { invoke: stops("drainShipper", "#closing") },
              },
            },
            closing: { id: "closing", invoke: stops("close", "#stopped") },
          },
        },
        // A stop can be requested at any time. The step that runs gets `shutdown_timeout` to end.
        stop: {
          initial: "notRequested",
          states: {
            notRequested: { on: { stop: "requested" } },
            requested: {
              id: "stopRequested",
              tags: "stopping",
              entry: "interrupt",
              initial: "inTime",
              states: {
                inTime: { after: { shutdownTimeout: "overdue" } },
                overdue: { entry: "abortSteps" },
              },
            },
          },
        },
      },
    },
    stopped: { id: "stopped", tags: "stopping", type: "final" },
  },
});
