/** For each machine: how it can be started, and what its events can carry. */
import { vi } from "vitest";
import { createMachine } from "xstate";

export interface Walk {
  inputs: unknown[];
  /** By a part of an event's type: each payload to try. Other events carry nothing. */
  payloads?: Record<string, object[]>;
  /** The part of the context that its guards read. Counters that only grow must be left out. */
  guarded?: string[];
}

const backoff = { min_backoff: 10, max_backoff: 100 };
const random = () => 0.5;
const spies = (...names: string[]) => Object.fromEntries(names.map((name) => [name, vi.fn()]));
const outputs = (...all: string[]) => all.map((output) => ({ output }));
const intents = [{ intent: "a" }, { intent: "b" }];
const error = new Error("it failed");

const children = { spawn: [{ id: "child", logic: createMachine({}) }] };

export const WALKS: Record<string, Walk> = {
  engine: {
    inputs: [{ ...spies("interrupt", "abortSteps"), shutdownTimeoutMs: () => 10 }],
    payloads: { ...children, error: [{ error }] },
  },
  shipper: { inputs: [spies("beginDrain")], payloads: { ...children, error: [{ error }] } },
  alert: {
    inputs: [undefined],
    payloads: {
      load: [true, false].map((isAcknowledged) => ({ stored: { isAcknowledged } })),
      resolve: [{}, { reopenMs: 20 }, { reopenMs: 10 }],
    },
    guarded: ["stored", "reopenMs"],
  },
  "alert-group": { inputs: [undefined], payloads: children },
  capture: { inputs: [{}], payloads: { error: [{ error }] }, guarded: ["failures"] },
  committer: { inputs: [undefined] },
  connection: {
    inputs: [backoff, undefined].map((waits) => ({ ...spies("failed"), backoff: waits, random })),
    payloads: { error: [{ error }, { error: { retryAfterMs: 500 } }] },
    guarded: ["lost", "askedMs"],
  },
  incident: {
    inputs: [0, 10].flatMap((postRollMs) =>
      [0, 10].map((cooldownMs) => ({ postRollMs, cooldownMs })),
    ),
    payloads: { flush: [{ releaseMs: 0 }, { releaseMs: 5 }] },
    guarded: ["releaseMs"],
  },
  lifecycle: { inputs: [{}], payloads: { ...children, error: [{ error }] } },
  lifecycleManager: {
    inputs: [0, 10].map((respawnMs) => ({ ...spies("gaveUp"), respawnMs })),
    payloads: { ...children, error: [{ error }] },
  },
  readiness: {
    inputs: [{ timeoutMs: 10 }],
    payloads: { shipper: [{ refusal: undefined }, { refusal: "the disk is full" }] },
    guarded: ["refusal"],
  },
  supervision: {
    inputs: [{ ...spies("spawn", "probe", "kill", "report"), silentBeatsMax: 3, random }],
    payloads: { exited: [true, false].map((final) => ({ cause: "status 1", final })) },
    guarded: ["silentBeats"],
  },
  uploader: { inputs: [spies("interrupt")], payloads: { ...children, error: [{ error }] } },
  "circuit-breaker": {
    inputs: [{ ...spies("onRecovery"), backoff, random, failedIntentsMax: 2 }],
    payloads: { failure: intents, begin: intents, end: intents },
    guarded: ["failed", "probe"],
  },
  "upload-intent": {
    inputs: [{ steps: {}, backoff, random }],
    payloads: {
      error: [{ error }],
      "done.actor.0.upload-intent.queued": outputs("upload", "shed", "corrupt", "gone"),
      "done.actor.0.upload-intent.reporting": outputs("done", "missing", "failed", "shed", "gone"),
    },
  },
};
