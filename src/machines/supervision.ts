import { assign, setup } from "xstate";
import { backoffMs } from "../support/retry.js";

/** The parent counts its own beats, so a stall of its own never makes the child look hung. */
export const BEAT_MS = 1000;

/** This many exits with no stable run between them are a crash loop. */
const LOOP_EXITS = 3;
const STABLE_BEATS = 30;

/** Starting takes longer than answering, on a small computer most of all. */
const STARTING_BEATS_MIN = 60;

const BACKOFF = { min_backoff: 250, max_backoff: 30_000 };

export interface SupervisionInput {
  /** Every call leads to one `exited` event. */
  spawn(): void;
  /** Asks for an `answered` event. */
  probe(): void;
  kill(signal: "SIGTERM" | "SIGKILL"): void;
  report(news: "exited" | "crashLoop" | "hung", cause: string): void;
  readonly silentBeatsMax: number;
  random(): number;
}

interface SupervisionContext {
  readonly input: SupervisionInput;
  /** Since the last stable run. */
  readonly exits: number;
  readonly beats: number;
  readonly silentBeats: number;
}

type SupervisionEvent =
  | { type: "answered" }
  /** `final` says that it meant to end. */
  | { type: "exited"; cause: string; final: boolean }
  | { type: "stop" }
  /** Ends the wait for a child that has been told to stop. */
  | { type: "kill" };

export const supervisionMachine = setup({
  types: {
    context: {} as SupervisionContext,
    events: {} as SupervisionEvent,
    input: {} as SupervisionInput,
  },
  actions: {
    spawn: ({ context }) => context.input.spawn(),
    probe: ({ context }) => context.input.probe(),
    terminate: ({ context }) => context.input.kill("SIGTERM"),
    kill: ({ context }) => context.input.kill("SIGKILL"),
    countBeat: assign(({ context: { beats, silentBeats, exits } }) => ({
      beats: beats + 1,
      silentBeats: silentBeats + 1,
      exits: beats - silentBeats >= STABLE_BEATS ? 0 : exits,
    })),
    countExit: assign({ exits: ({ context }) => context.exits + 1 }),
    hear: assign({ silentBeats: 0 }),
    reportExit: ({ context: { input, exits }, event }) => {
      if (event.type === "exited")
        input.report(exits >= LOOP_EXITS ? "crashLoop" : "exited", event.cause);
    },
    reportHung: ({ context: { input, silentBeats } }) =>
      input.report("hung", `no heartbeat for ${(silentBeats * BEAT_MS) / 1000} s`),
  },
  guards: {
    meantToEnd: ({ event }) => event.type === "exited" && event.final,
    neverAnswered: ({ context }) =>
      context.silentBeats >= Math.max(STARTING_BEATS_MIN, context.input.silentBeatsMax),
    fellSilent: ({ context }) => context.silentBeats >= context.input.silentBeatsMax,
  },
  delays: {
    beat: BEAT_MS,
    backoff: ({ context }) => backoffMs(BACKOFF, context.exits, context.input.random()),
  },
}).createMachine({
  id: "supervision",
  context: ({ input }) => ({ input, exits: 0, beats: 0, silentBeats: 0 }),
  initial: "alive",
  states: {
    alive: {
      entry: [assign({ beats: 0, silentBeats: 0 }), "spawn"],
      initial: "starting",
      on: {
        exited: [
          { guard: "meantToEnd", target: "stopped" },
          { target: "waiting", actions: ["countExit", "reportExit"] },
        ],
        stop: "stopping",
      },
      states: {
        starting: {
          entry: "probe",
          on: { answered: { target: "running", actions: "hear" } },
          after: {
            beat: [
              { guard: "neverAnswered", target: "hung" },
              { target: "starting", reenter: true, actions: "countBeat" },
            ],
          },
        },
        running: {
          on: { answered: { actions: "hear" } },
          after: {
            beat: [
              { guard: "fellSilent", target: "hung" },
              { target: "running", reenter: true, actions: ["countBeat", "probe"] },
            ],
          },
        },
        hung: { entry: ["reportHung", "kill"] },
      },
    },
    waiting: { after: { backoff: "alive" }, on: { stop: "stopped" } },
    stopping: { entry: "terminate", on: { kill: { actions: "kill" }, exited: "stopped" } },
    stopped: { type: "final" },
  },
});
