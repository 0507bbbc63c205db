import { expect, test } from "vitest";
import { createActor, SimulatedClock, waitFor } from "xstate";
import { uploadIntentMachine } from "../../src/machines/upload-intent.js";

function intent(given) {
  const done = async () => {};
  const steps = { claim: async () => "upload", upload: done, verify: done, shed: done };
  const input = {
    steps: { ...steps, report: async () => "done", ...given },
    backoff: { min_backoff: 1000, max_backoff: 4000 },
    random: () => 1,
  };
  const clock = new SimulatedClock();
  const actor = createActor(uploadIntentMachine, { input, clock });
  const visited = [];
  actor.subscribe(({ value }) => visited.push(value));
  actor.start();
  const rests = () => waitFor(actor, (now) => now.status === "done" || now.matches("backoff"));
  return { actor, clock, visited, rests };
}

const gives = (value) => async () => value;
const fails = () => Promise.reject(new Error("no"));
const SENT = ["queued", "uploading", "verifying", "reporting"];

test.each([
  [{}, [...SENT, "done"]],
  [{ report: gives("missing") }, [...SENT, "missing"]],
  [{ report: gives("failed") }, [...SENT, "failed"]],
  [{ report: gives("gone") }, [...SENT, "released"]],
  [{ claim: gives("gone") }, ["queued", "released"]],
  [{ claim: gives("corrupt") }, ["queued", "failed"]],
  [{ claim: gives("shed"), report: gives("shed") }, ["queued", "shedding", "reporting", "shed"]],
  [{ claim: fails }, ["queued", "backoff"]],
  [{ upload: fails }, ["queued", "uploading", "backoff"]],
  [{ verify: fails }, ["queued", "uploading", "verifying", "backoff"]],
  [{ report: fails }, [...SENT, "backoff"]],
  [{ claim: gives("shed"), shed: fails }, ["queued", "shedding", "backoff"]],
])("an intent goes the way that its steps say (%#)", async (steps, states) => {
  const { visited, rests } = intent(steps);
  await rests();
  expect(visited).toEqual(states);
});

test("the waits double up to the cap, and the cause is kept", async () => {
  const { actor, clock, rests } = intent({ upload: fails });
  for (const waitMs of [1000, 2000, 4000, 4000]) {
    await rests();
    clock.increment(waitMs - 1);
    expect(actor.getSnapshot().value).toBe("backoff");
    clock.increment(1);
    expect(actor.getSnapshot().value).toBe("queued");
  }
  expect(actor.getSnapshot().context).toMatchObject({ failures: 4, error: "no" });
});

test.each([
  ["retry", "queued"],
  ["defer", "deferred"],
  ["stop", "stopped"],
])("%s ends a wait", async (type, state) => {
  const { actor, rests } = intent({ upload: fails });
  await rests();
  actor.send({ type });
  expect(actor.getSnapshot().value).toBe(state);
});
