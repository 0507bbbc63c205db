import { assign, setup } from "xstate";
import { type Backoff, backoffMs } from "../support/retry.js";
import { step } from "./steps.js";

export interface ConnectionInput {
  connect(): Promise<void> | void;
  /** Uses the connection. It returns when there is no more to do, and throws when that is lost. */
  work(): Promise<void>;
  /** Follows every `connect`. */
  disconnect(): Promise<void> | void;
  /** Told of each failure, as it happens. */
  failed(error: unknown): void;
  /** Without these waits, the first failure is the end. */
  readonly backoff?: Backoff;
  random(): number;
}

interface ConnectionContext {
  readonly input: ConnectionInput;
  /** Since it last worked. */
  readonly failures: number;
  readonly lost: boolean;
  /** What the last error's `retryAfterMs` asked for. */
  readonly askedMs: number;
  readonly stopping: boolean;
}

type ConnectionEvent =
  /** Something got through, so the next wait is a short one again. */
  | { type: "healthy" }
  /** No more attempts. It is for `connect` and `work` to return. */
  | { type: "stop" }
  /** Like `stop`, but a wait ends in one last attempt. */
  | { type: "drain" };

/** A connection that has lasted this long has worked, even if it carried nothing. */
const STABLE_MS = 60_000;

export const connectionMachine = setup({
  types: {
    context: {} as ConnectionContext,
    events: {} as ConnectionEvent,
    input: {} as ConnectionInput,
  },
  actors: { connect: step, deliver: step, disconnect: step },
  actions: {
    countFailure: assign(({ context, event }) => ({
      failures: context.failures + 1,
      lost: true,
      askedMs: Number((event as { error?: { retryAfterMs?: number } }).error?.retryAfterMs) || 0,
    })),
    report: ({ context, event }) => context.input.failed((event as { error?: unknown }).error),
    forgetFailures: assign({ failures: 0 }),
    markStopping: assign({ stopping: true }),
  },
  guards: {
    isDone: ({ context }) => !context.lost,
    wasAskedToWait: ({ context }) => context.askedMs > 0,
    mayRetry: ({ context }) => context.input.backoff !== undefined && !context.stopping,
  },
  delays: {
    backoff: ({ context: { input, failures, askedMs } }) =>
      Math.max(askedMs, input.backoff ? backoffMs(input.backoff, failures, input.random()) : 0),
    stable: STABLE_MS,
  },
}).createMachine({
  id: "connection",
  context: ({ input }) => ({ input, failures: 0, lost: false, askedMs: 0, stopping: false }),
  initial: "connecting",
  on: { stop: { actions: "markStopping" }, drain: { actions: "markStopping" } },
  states: {
    connecting: {
      entry: assign({ lost: false }),
      invoke: {
        src: "connect",
        input: ({ context }) => ({ run: context.input.connect }),
        onDone: "connected",
        onError: { target: "disconnecting", actions: ["countFailure", "report"] },
      },
    },
    connected: {
      invoke: {
        src: "deliver",
        input: ({ context }) => ({ run: context.input.work }),
        onDone: "disconnecting",
        onError: { target: "disconnecting", actions: ["countFailure", "report"] },
      },
      on: { healthy: { actions: "forgetFailures" } },
      after: { stable: { actions: "forgetFailures" } },
    },
    disconnecting: {
      invoke: {
        src: "disconnect",
        input: ({ context }) => ({ run: context.input.disconnect }),
        onDone: "disconnected",
        onError: { target: "disconnected", actions: "report" },
      },
    },
    disconnected: {
      always: [
        { guard: "isDone", target: "ended" },
        { guard: "mayRetry", target: "waiting" },
        { target: "failed" },
      ],
    },
    waiting: {
      after: { backoff: "connecting" },
      on: {
        stop: "ended",
        drain: [
          { guard: "wasAskedToWait", target: "ended" },
          { target: "connecting", actions: "markStopping" },
        ],
      },
    },
    ended: { type: "final" },
    failed: { type: "final" },
  },
});
