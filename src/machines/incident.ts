import { assign, setup } from "xstate";

interface IncidentSettings {
  readonly postRollMs: number;
  readonly cooldownMs: number;
}

interface Release {
  /** How long the samples from before an incident take to go out. What follows counts from then. */
  readonly releaseMs: number;
}

type IncidentContext = IncidentSettings & Release;

type IncidentEvent = { type: "flush" } & Release;

/** A Measurement that holds its samples until an incident. Only in `postRoll` do they pass. */
export const incidentMachine = setup({
  types: {
    context: {} as IncidentContext,
    events: {} as IncidentEvent,
    input: {} as IncidentSettings,
  },
  guards: {
    hasNoPostRoll: ({ context }) => context.postRollMs === 0,
    hasNoCooldown: ({ context }) => context.releaseMs + context.cooldownMs === 0,
  },
  delays: {
    postRoll: ({ context }) => context.releaseMs + context.postRollMs,
    cooldown: ({ context }) => context.releaseMs + context.cooldownMs,
  },
}).createMachine({
  id: "incident",
  context: ({ input }) => ({ ...input, releaseMs: 0 }),
  initial: "armed",
  states: {
    armed: {
      on: {
        flush: {
          target: "postRoll",
          actions: assign({ releaseMs: ({ event }) => event.releaseMs }),
        },
      },
    },
    postRoll: {
      always: { guard: "hasNoPostRoll", target: "cooldown" },
      after: { postRoll: { target: "cooldown", actions: assign({ releaseMs: 0 }) } },
    },
    cooldown: { always: { guard: "hasNoCooldown", target: "armed" }, after: { cooldown: "armed" } },
  },
});
