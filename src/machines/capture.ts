import { assign, fromPromise, setup } from "xstate";
import { messageOf } from "../support/errors.js";

/**
 * A full disk may have space again soon. After the last attempt, the Record says why there is no
 * File.
 */
const WRITE_ATTEMPTS_MAX = 3;
const WRITE_RETRY_MS = 5000;

interface CaptureSteps {
  /** Writes the File and puts it in its place. */
  write(signal: AbortSignal): Promise<void>;
  /** Resolves when the capture's Record is on disk. */
  report(error: string | undefined): Promise<void>;
}

interface CaptureContext {
  readonly steps: CaptureSteps;
  readonly failures: number;
  readonly error?: string;
}

type CaptureEvent =
  /** Every Record of the window has come, or no more will come. */
  { type: "closed" } | { type: "stop" };

/** One trigger, from its window to its Record. A suspended capture resumes at the next start. */
export const captureMachine = setup({
  types: {
    context: {} as CaptureContext,
    events: {} as CaptureEvent,
    input: {} as CaptureSteps,
  },
  actors: {
    write: fromPromise<void, CaptureContext>(({ input, signal }) => input.steps.write(signal)),
    report: fromPromise<void, CaptureContext>(({ input }) => input.steps.report(input.error)),
  },
  actions: {
    countFailure: assign({
      failures: ({ context }) => context.failures + 1,
      error: ({ event }) => messageOf((event as { error?: unknown }).error),
    }),
    forgetError: assign({ error: undefined }),
  },
  guards: { mayRetry: ({ context }) => context.failures + 1 < WRITE_ATTEMPTS_MAX },
}).createMachine({
  id: "capture",
  context: ({ input }) => ({ steps: input, failures: 0 }),
  initial: "collecting",
  on: { stop: ".suspended" },
  states: {
    collecting: { on: { closed: "writing" } },
    writing: {
      invoke: {
        src: "write",
        input: ({ context }) => context,
        onDone: { target: "reporting", actions: "forgetError" },
        onError: [
          { guard: "mayRetry", target: "backoff", actions: "countFailure" },
          { target: "reporting", actions: "countFailure" },
        ],
      },
    },
    backoff: { after: { [WRITE_RETRY_MS]: "writing" } },
    reporting: { invoke: { src: "report", input: ({ context }) => context, onDone: "done" } },
    done: { type: "final" },
    suspended: { type: "final" },
  },
});
