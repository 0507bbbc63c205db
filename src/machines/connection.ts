import { and, assign, setup, stateIn } from "xstate";
import { type Backoff, backoffMs } from "../support/retry.js";
import { step } from "./steps.js";

export interface ConnectionInput {
  connect(): Promise<void> | void;
  /** Uses the connection. Returns when there is no more to do, and throws when it is lost. */
  work(): Promise<void>;
  /** Follows every `connect`. */
  disconnect(): Promise<void> | void;
  /** Called at each failure. */
  failed(error: unknown): void;
  /** Without these waits, the first failure is the end. */
  readonly backoff?: Backoff;
  random(): number;
}

interface ConnectionContext {
  readonly input: ConnectionInput;
  /** Failures since the connection last worked. */
  readonly failures: number;
  readonly lost: boolean;
  /** What the last error's `retryAfterMs` asked for. */
  readonly askedMs: number;
}

type ConnectionEvent =
  /** Something got through, so the next wait is a short one again. */
  | { type: "healthy" }
  /** No more attempts. `connect` and `work` are expected to return. */
  | { type: "stop" }
  /** A stop is coming. A wait ends in one last attempt, and the next failure is final. */
  | { type: "drain" };

/** A connection that has lasted this long has worked, even if it carried nothing. */
const STABLE_MS = 60_000;

/** `link` is the connection itself. `mode` says how near its stop is, and `work` may read it. */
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
  },
  guards: {
    isDone: ({ context }) => !context.lost,
    wasAskedToWait: ({ context }) => context.askedMs > 0,
    hasBackoff: ({ context }) => context.input.backoff !== undefined,
    isRunning: stateIn({ open: { mode: "running" } }),
  },
  delays: {
    backoff: ({ context: { input, failures, askedMs } }) =>
      Math.max(askedMs, input.backoff ? backoffMs(input.backoff, failures, input.random()) : 0),
    stable: STABLE_MS,
  },
}).createMachine({
  id: "connection",
  context: ({ input }) => ({ input, failures: 0, lost: false, askedMs: 0 }),
  initial: "open",
  states: {
    open: {
      type: "parallel",
      states: {
        link: {
          initial: "connecting",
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
                { guard: "isDone", target: "#connection.ended" },
                { guard: and(["hasBackoff", "isRunning"]), target: "waiting" },
                { target: "#connection.failed" },
              ],
            },
            waiting: {
              after: { backoff: "connecting" },
              on: {
                stop: "#connection.ended",
                drain: [
                  { guard: "wasAskedToWait", target: "#connection.ended" },
                  { target: "connecting" },
                ],
              },
            },
          },
        },
        mode: {
          initial: "running",
          states: {
            running: { on: { drain: "draining", stop: "stopping" } },
            draining: { on: { stop: "stopping" } },
            stopping: {},
          },
        },
      },
    },
    ended: { type: "final" },
    failed: { type: "final" },
  },
});
