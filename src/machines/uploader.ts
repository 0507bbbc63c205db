/**
 * The root of the Uploader's actor tree. Its children:
 *
 *   uploader
 *   ├─ the breaker of each Files Destination   machines/circuit-breaker.ts
 *   └─ each live intent                        machines/upload-intent.ts
 */
import { assign, setup } from "xstate";
import { CHILD_TRANSITIONS, type Step, step } from "./steps.js";

export interface UploaderInput {
  /** Prepares the queue's folders. */
  readonly open: Step;
  /** Works on the queue until `interrupt`. */
  readonly run: Step;
  /** Aborts all transfers. The next start resumes them. */
  interrupt(): void;
  /** Waits until every intent has released its claim. */
  readonly drain: Step;
  /** Closes the connections to the engine and to the stores. */
  readonly close: Step;
}

interface UploaderContext {
  readonly input: UploaderInput;
  /** Why the Uploader could not start, or could not go on. */
  readonly runError?: unknown;
  readonly stopError?: unknown;
}

const errorOf = (event: object): unknown => (event as { error?: unknown }).error;

export const uploaderMachine = setup({
  types: {
    context: {} as UploaderContext,
    events: {} as { type: "stop" },
    input: {} as UploaderInput,
  },
  actors: { open: step, run: step, drain: step, close: step },
  actions: {
    interrupt: ({ context }) => context.input.interrupt(),
    keepRunError: assign({ runError: ({ event }) => errorOf(event) }),
    keepStopError: assign({ stopError: ({ event }) => errorOf(event) }),
  },
}).createMachine({
  id: "uploader",
  context: ({ input }) => ({ input }),
  initial: "starting",
  on: CHILD_TRANSITIONS,
  states: {
    starting: {
      invoke: {
        src: "open",
        input: ({ context }) => ({ run: context.input.open }),
        onDone: "running",
        onError: { target: "stopped", actions: "keepRunError" },
      },
    },
    running: {
      invoke: {
        src: "run",
        input: ({ context }) => ({ run: context.input.run }),
        onError: { target: "draining", actions: "keepRunError" },
      },
      on: { stop: "draining" },
    },
    draining: {
      entry: "interrupt",
      invoke: {
        src: "drain",
        input: ({ context }) => ({ run: context.input.drain }),
        onDone: "closing",
        onError: { target: "closing", actions: "keepStopError" },
      },
    },
    closing: {
      invoke: {
        src: "close",
        input: ({ context }) => ({ run: context.input.close }),
        onDone: "stopped",
        onError: { target: "stopped", actions: "keepStopError" },
      },
    },
    stopped: { type: "final" },
  },
});
