import { assign, setup } from "xstate";
import { messageOf } from "../support/errors.js";
import { type Backoff, backoffMs } from "../support/retry.js";
import { step, stepWithResult } from "./steps.js";

/** What to do with an intent after its claim. `gone`: another Uploader has finished the intent. */
export type ClaimResult = "upload" | "shed" | "corrupt" | "gone";

/** How an intent has ended, which is the worst outcome among its Files. */
export type IntentResult = "done" | "missing" | "failed" | "shed" | "gone";

/** A step that throws has released the claim, and the intent is tried again later. */
export interface UploadSteps {
  /** Waits for a free slot, then claims and reads the intent. */
  claim(): Promise<ClaimResult>;
  upload(): Promise<void>;
  verify(): Promise<void>;
  /** Gives up the Files that are still to be sent, and deletes them. */
  shed(): Promise<void>;
  /** Reports each new outcome to the Shipper. Throws while any File has no outcome. */
  report(): Promise<IntentResult>;
}

interface UploadIntentInput {
  readonly steps: UploadSteps;
  readonly backoff: Backoff;
  random(): number;
  /** Names the intent's Files, once a claim has read them. */
  title?(): string | undefined;
}

interface UploadIntentContext {
  readonly input: UploadIntentInput;
  readonly failures: number;
  readonly error?: string;
  /** For the inspector. */
  readonly title?: string;
}

type UploadIntentEvent =
  /** Ends a wait early. */
  | { type: "retry" }
  /** Too many intents wait. This intent stays in the queue, and gets a new actor later. */
  | { type: "defer" }
  /** The Uploader stops. The intent stays in the queue. */
  | { type: "stop" };

const onError = { target: "backoff", actions: "countFailure" } as const;

export const uploadIntentMachine = setup({
  types: {
    context: {} as UploadIntentContext,
    events: {} as UploadIntentEvent,
    input: {} as UploadIntentInput,
    tags: {} as "sending",
  },
  actors: { claim: stepWithResult, upload: step, verify: step, shed: step, report: stepWithResult },
  actions: {
    noteTitle: assign({ title: ({ context }) => context.input.title?.() }),
    countFailure: assign(({ context, event }) => ({
      failures: context.failures + 1,
      error: messageOf((event as { error?: unknown }).error),
    })),
  },
  guards: {
    resultIs: ({ event }, output: ClaimResult | IntentResult) =>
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
  on: { stop: ".stopped" },
  states: {
    queued: {
      tags: "sending",
      exit: "noteTitle",
      invoke: {
        src: "claim",
        input: ({ context }) => ({ run: context.input.steps.claim }),
        onDone: [
          { guard: { type: "resultIs", params: "upload" }, target: "uploading" },
          { guard: { type: "resultIs", params: "shed" }, target: "shedding" },
          { guard: { type: "resultIs", params: "corrupt" }, target: "failed" },
          { target: "released" },
        ],
        onError,
      },
    },
    uploading: {
      tags: "sending",
      invoke: {
        src: "upload",
        input: ({ context }) => ({ run: context.input.steps.upload }),
        onDone: "verifying",
        onError,
      },
    },
    verifying: {
      tags: "sending",
      invoke: {
        src: "verify",
        input: ({ context }) => ({ run: context.input.steps.verify }),
        onDone: "reporting",
        onError,
      },
    },
    shedding: {
      invoke: {
        src: "shed",
        input: ({ context }) => ({ run: context.input.steps.shed }),
        onDone: "reporting",
        onError,
      },
    },
    reporting: {
      invoke: {
        src: "report",
        input: ({ context }) => ({ run: context.input.steps.report }),
        onDone: [
          { guard: { type: "resultIs", params: "done" }, target: "done" },
          { guard: { type: "resultIs", params: "missing" }, target: "missing" },
          { guard: { type: "resultIs", params: "failed" }, target: "failed" },
          { guard: { type: "resultIs", params: "shed" }, target: "shed" },
          { target: "released" },
        ],
        onError,
      },
    },
    backoff: {
      after: { backoff: "queued" },
      on: { retry: "queued", defer: "deferred" },
    },
    done: { type: "final" },
    missing: { type: "final" },
    failed: { type: "final" },
    shed: { type: "final" },
    released: { type: "final" },
    deferred: { type: "final" },
    stopped: { type: "final" },
  },
});
