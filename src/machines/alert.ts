import { setup, transition } from "xstate";
import type { AlertAction, AlertStatus } from "../record/alert.js";

/** An Alert's life. Its state is kept in the fleet store, so no actor runs it. */
export const alertMachine = setup({
  types: { events: {} as { type: AlertAction } },
}).createMachine({
  id: "alert",
  initial: "open",
  states: {
    open: { on: { acknowledge: "acknowledged", resolve: "resolved", recover: "resolved" } },
    acknowledged: { on: { resolve: "resolved", recover: "resolved" } },
    resolved: { type: "final" },
  },
});

/** Undefined where the statechart has no such transition. */
export function nextAlertStatus(status: AlertStatus, type: AlertAction): AlertStatus | undefined {
  const state = alertMachine.resolveState({ value: status });
  return state.can({ type }) ? transition(alertMachine, state, { type })[0].value : undefined;
}
