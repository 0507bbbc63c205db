/**
 * The life of one Rule's Alert for one robot. In an engine, an actor runs it for each unresolved
 * Alert. The fleet store applies the same chart to its rows, in the transaction that decides
 * between processes.
 */
import { assign, setup, transition } from "xstate";
import { ALERT_STATUSES, type NextStatus } from "../record/alert.js";
import { CHILD_TRANSITIONS } from "./steps.js";

/** An unresolved Alert that an earlier run or another process has opened. */
export interface StoredAlert {
  readonly id: number;
  readonly isAcknowledged: boolean;
  readonly openedMs: number;
  readonly message: string | undefined;
  readonly position: { readonly x: number; readonly y: number } | undefined;
  /** The id prefix of the recording that opened it. */
  readonly recording?: string | undefined;
}

/** All times are those of the robot's readings, in milliseconds since 1970. */
export interface AlertContext {
  readonly openedMs?: number | undefined;
  readonly message?: string | undefined;
  /** Set until the readings reach the stored Alert's opening. Earlier readings are history. */
  readonly stored?: StoredAlert | undefined;
  /** Set while `snoozed`. */
  readonly reopenMs?: number | undefined;
}

export type AlertMachineEvent =
  // From the Rule.
  | { readonly type: "open"; readonly timeMs?: number; readonly message?: string | undefined }
  | { readonly type: "recover" | "reopen"; readonly timeMs?: number }
  // From an operator. `reopenMs` is given where the Rule still sees the cause.
  | { readonly type: "acknowledge" }
  | { readonly type: "resolve"; readonly reopenMs?: number }
  // From the engine.
  | { readonly type: "load"; readonly stored: StoredAlert }
  | { readonly type: "takeOver" | "release" };

const alert = setup({
  types: { context: {} as AlertContext, events: {} as AlertMachineEvent },
  guards: {
    hasStored: ({ context }) => context.stored !== undefined,
    wasAcknowledged: ({ context }) => context.stored?.isAcknowledged === true,
    causeLasts: ({ event }) => "reopenMs" in event,
    // The robot's clock has gone back.
    reopensSooner: ({ context, event }) =>
      "reopenMs" in event && Number(event.reopenMs) < Number(context.reopenMs),
  },
  actions: {
    keepOpening: assign(({ context, event }) => ({
      openedMs: "timeMs" in event ? event.timeMs : undefined,
      message: "message" in event ? event.message : context.message,
      reopenMs: undefined,
    })),
    keepStored: assign({ stored: ({ event }) => ("stored" in event ? event.stored : undefined) }),
    adoptStored: assign(({ context: { stored } }) => ({
      openedMs: stored?.openedMs,
      message: stored?.message,
      stored: undefined,
    })),
    scheduleReopening: assign(({ event }) => ({
      reopenMs: "reopenMs" in event ? event.reopenMs : undefined,
      stored: undefined,
    })),
  },
});

const WHILE_UNRESOLVED = {
  resolve: [
    { guard: "causeLasts", target: "snoozed", actions: "scheduleReopening" },
    { target: "resolved" },
  ],
  // With a stored Alert still ahead, this was an earlier episode that is being read again.
  recover: [{ guard: "hasStored", target: "stored" }, { target: "resolved" }],
  takeOver: { guard: "hasStored", actions: "adoptStored" },
} as const;

export const alertMachine = alert.createMachine({
  id: "alert",
  context: {},
  initial: "new",
  on: { release: ".released" },
  states: {
    new: {
      on: {
        open: { target: "open", actions: "keepOpening" },
        load: { target: "stored", actions: "keepStored" },
      },
    },
    // The store has an unresolved Alert, and the readings have not reached its opening yet.
    stored: {
      on: {
        takeOver: [
          { guard: "wasAcknowledged", target: "acknowledged", actions: "adoptStored" },
          { target: "open", actions: "adoptStored" },
        ],
        load: { actions: "keepStored" },
        open: { target: "open", actions: "keepOpening" },
        resolve: "resolved",
      },
    },
    open: { tags: "raised", on: { acknowledge: "acknowledged", ...WHILE_UNRESOLVED } },
    acknowledged: { tags: "raised", on: WHILE_UNRESOLVED },
    // An operator has resolved the Alert, but the Rule still sees the cause.
    snoozed: {
      tags: "raised",
      on: {
        reopen: { target: "open", actions: "keepOpening" },
        resolve: { guard: "reopensSooner", actions: "scheduleReopening" },
        recover: "resolved",
      },
    },
    resolved: { type: "final" },
    // Another process now has the robot's partition.
    released: { type: "final" },
  },
});

/** The chart's decision for a row of the store. Undefined where it has no such transition. */
export const nextAlertStatus: NextStatus = (status, type) => {
  const state = alertMachine.resolveState({ value: status, context: {} });
  if (!state.can({ type })) return undefined;
  const [{ value }] = transition(alertMachine, state, { type });
  return ALERT_STATUSES.find((stored) => stored === value);
};

/** The parent of a bounded number of Alerts. Its end stops them. */
export const alertGroupMachine = setup({}).createMachine({
  id: "alert-group",
  initial: "running",
  on: CHILD_TRANSITIONS,
  states: { running: { on: { stop: "stopped" } }, stopped: { type: "final" } },
});
