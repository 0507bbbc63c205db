import { assign, fromPromise, setup } from "xstate";
import { messageOf } from "../support/errors.js";
import { backoffMs } from "../support/retry.js";

/** What there is to do with an intent that was asked for. `gone`: another Uploader has done it. */
export type Claimed = "upload" | "shed" | "corrupt" | "gone";

/** How an intent has ended, by the worst that became of any of its Files. */
export type Verdict = "done" | "missing" | "failed" | "shed" | "gone";

/** A step that throws has let go of the claim, and the intent is tried again later. */
export interface UploadSteps {
  /** Waits for its turn, then claims and reads the intent. */
  claim(): Promise<Claimed>;
  upload(): Promise<void>;
  verify(): Promise<void>;
  /** Gives up the Files that are still to be sent, and deletes them. */
  shed(): Promise<void>;
  /** Has the Shipper acknowledge all that is settled. It throws while any File is not. */
  report(): Promise<Verdict>;
}

interface UploadIntentInput {
  readonly steps: UploadSteps;
  readonly backoff: { readonly min_backoff: number; readonly max_backoff: number };
  random(): number;
}

interface UploadIntentContext {
  readonly input: UploadIntentInput;
  readonly failures: number;
  readonly error?: string;
}

type UploadIntentEvent =
  /** Ends a wait early. */
  | { type: "retry" }
  /** Too many wait. This one stays in the queue, and gets a new machine later. */
  | { type: "shelve" };

const onError = { target: "backoff", actions: "countFailure" } as const;

export const uploadIntentMachine = setup({
  types: {
    context: {} as UploadIntentContext,
    events: {} as UploadIntentEvent,
    input: {} as UploadIntentInput,
    tags: {} as "sending",
  },
  actors: {
    step: fromPromise<unknown, () => Promise<unknown>>(({ input }) => input()),
  },
  actions: {
    countFailure: assign(({ context, event }) => ({
      failures: context.failures + 1,
      error: messageOf((event as { error?: unknown }).error),
    })),
  },
  guards: {
    gave: ({ event }, output: Claimed | Verdict) =>
      (event as { output?: unknown }).output === output,
  },
  delays: {
    backoff: ({ context: { input, failures } }) =>
      backoffMs(input.backoff, failures - 1, input.random()),
  },
}).createMachine({
  id: "upload-intent",
  context: ({ input }) => ({ input, failures: 0 }),
  initial: "queued",
  states: {
    queued: {
      tags: "sending",
      invoke: {
        src: "step",
        input: ({ context }) => context.input.steps.claim,
        onDone: [
          { guard: { type: "gave", params: "upload" }, target: "uploading" },
          { guard: { type: "gave", params: "shed" }, target: "shedding" },
          { guard: { type: "gave", params: "corrupt" }, target: "failed" },
          { target: "released" },
        ],
        onError,
      },
    },
    uploading: {
      tags: "sending",
      invoke: {
        src: "step",
        input: ({ context }) => context.input.steps.upload,
        onDone: "verifying",
        onError,
      },
    },
    verifying: {
      tags: "sending",
      invoke: {
        src: "step",
        input: ({ context }) => context.input.steps.verify,
        onDone: "reporting",
        onError,
      },
    },
    shedding: {
      invoke: {
        src: "step",
        input: ({ context }) => context.input.steps.shed,
        onDone: "reporting",
        onError,
      },
    },
    reporting: {
      invoke: {
        src: "step",
        input: ({ context }) => context.input.steps.report,
        onDone: [
          { guard: { type: "gave", params: "done" }, target: "done" },
          { guard: { type: "gave", params: "missing" }, target: "missing" },
          { guard: { type: "gave", params: "failed" }, target: "failed" },
          { guard: { type: "gave", params: "shed" }, target: "shed" },
          { target: "released" },
        ],
        onError,
      },
    },
    backoff: {
      after: { backoff: "queued" },
      on: { retry: "queued", shelve: "shelved" },
    },
    done: { type: "final" },
    missing: { type: "final" },
    failed: { type: "final" },
    shed: { type: "final" },
    released: { type: "final" },
    shelved: { type: "final" },
  },
});
