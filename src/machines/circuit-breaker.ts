import { assign, setup } from "xstate";
import { type Backoff, backoffMs } from "../support/retry.js";

/** The breaker stays open for as long as a backoff waits after this many failures. */
const OPEN_BACKOFF_STEP = 2;

interface BreakerInput {
  /** The breaker opens when this many different intents have failed in a row. */
  readonly failedIntentsMax: number;
  readonly backoff: Backoff;
  random(): number;
  /** Called when the breaker closes again. */
  onRecovery(): void;
}

interface BreakerContext {
  readonly input: BreakerInput;
  /** The intents that have failed since the last success. */
  readonly failed: readonly string[];
  /** The intent that tests the store in `halfOpen.probing`. */
  readonly probe?: string;
}

/** `end` says that an intent's requests are over, whatever their result was. */
interface BreakerEvent {
  readonly type: "begin" | "success" | "failure" | "end";
  readonly intent?: string;
}

function withIntent({ failed }: BreakerContext, { intent = "" }: BreakerEvent): readonly string[] {
  return failed.includes(intent) ? failed : [...failed, intent];
}

const recover = { target: "#closed", actions: ["forgetFailures", "onRecovery"] } as const;

/**
 * The circuit breaker of one Files Destination. `closed` lets all requests through, and `open`
 * rejects all. `halfOpen` lets one intent at a time test whether the store works again.
 */
export const circuitBreakerMachine = setup({
  types: {
    context: {} as BreakerContext,
    events: {} as BreakerEvent,
    input: {} as BreakerInput,
    tags: {} as "rejecting",
  },
  actions: {
    countFailure: assign({ failed: ({ context, event }) => withIntent(context, event) }),
    forgetFailures: assign({ failed: [] }),
    chooseProbe: assign({ probe: ({ event }) => event.intent }),
    onRecovery: ({ context }) => context.input.onRecovery(),
  },
  guards: {
    reachesLimit: ({ context, event }) =>
      withIntent(context, event).length >= context.input.failedIntentsMax,
    isProbe: ({ context, event }) => context.probe === event.intent,
  },
  delays: {
    backoff: ({ context: { input } }) =>
      backoffMs(input.backoff, OPEN_BACKOFF_STEP, input.random()),
  },
}).createMachine({
  id: "circuit-breaker",
  context: ({ input }) => ({ input, failed: [] }),
  initial: "closed",
  states: {
    closed: {
      id: "closed",
      on: {
        success: { actions: "forgetFailures" },
        failure: [{ guard: "reachesLimit", target: "open" }, { actions: "countFailure" }],
      },
    },
    // Requests that began before the breaker opened can still succeed or fail.
    open: {
      id: "open",
      tags: "rejecting",
      after: { backoff: "halfOpen" },
      on: { success: recover, failure: { target: "open", reenter: true } },
    },
    halfOpen: {
      initial: "ready",
      on: { success: recover },
      states: {
        ready: { on: { begin: { target: "probing", actions: "chooseProbe" }, failure: "#open" } },
        probing: {
          tags: "rejecting",
          on: {
            failure: { guard: "isProbe", target: "#open" },
            end: { guard: "isProbe", target: "ready" },
          },
        },
      },
    },
  },
});
