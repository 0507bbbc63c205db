import fc from "fast-check";
import { expect, test } from "vitest";
import { createActor, SimulatedClock, waitFor } from "xstate";
import { connectionMachine } from "../../src/machines/connection.js";
import { backoffMs } from "../../src/support/retry.js";

const backoff = { min_backoff: 1000, max_backoff: 30_000 };

const isIn = ({ value }, state) => (value.open?.link ?? value) === state;

function connection(steps) {
  const clock = new SimulatedClock();
  const calls = [];
  const step = (name) => () => calls.push(name) && steps[name]?.();
  const input = {
    ...{ connect: step("connect"), work: step("work"), disconnect: step("disconnect") },
    ...{ failed: () => {}, random: () => 1, backoff, ...steps.input },
  };
  const actor = createActor(connectionMachine, { input, clock }).start();
  const reach = (state) => waitFor(actor, (snapshot) => isIn(snapshot, state));
  /** How long it waits before its next attempt. */
  const wait = async () => {
    await reach("waiting");
    let waited = 0;
    for (; isIn(actor.getSnapshot(), "waiting"); waited += 500) clock.increment(500);
    return waited;
  };
  return { actor, calls, reach, wait };
}

const refuse = (fields) => () => Promise.reject(Object.assign(new Error("refused"), fields));

test("every wait lies between min_backoff and max_backoff, and chance spreads it", () => {
  const fraction = fc.double({ min: 0, max: 1, noNaN: true });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 5000 }), fraction, (failures, random) => {
      expect(backoffMs(backoff, failures, random)).toBeGreaterThanOrEqual(1000);
      expect(backoffMs(backoff, failures, random)).toBeLessThanOrEqual(30_000);
      expect(backoffMs(backoff, failures, 1)).toBe(2 * backoffMs(backoff, failures, 0));
    }),
  );
});

test("the waits double up to the cap, and are short again once something got through", async () => {
  const steps = { connect: refuse() };
  const { actor, reach, wait } = connection(steps);
  const waits = [];
  for (let attempt = 0; attempt < 5; attempt++) waits.push(await wait());
  let lose;
  Object.assign(steps, { connect() {}, work: () => new Promise((_, reject) => (lose = reject)) });
  waits.push(await wait());
  await reach("connected");
  actor.send({ type: "healthy" });
  lose(new Error("lost"));
  expect([...waits, await wait()]).toEqual([2000, 4000, 8000, 16_000, 30_000, 30_000, 2000]);
});

test("a wait that the server asked for is kept, also by a drain", async () => {
  const { actor, calls, reach, wait } = connection({ work: refuse({ retryAfterMs: 90_000 }) });
  expect(await wait()).toBe(90_000);
  await reach("waiting");
  actor.send({ type: "drain" });
  expect([actor.getSnapshot().value, calls.length]).toEqual(["ended", 6]);
});

test.each([
  ["stop", "ended", 1],
  ["drain", "failed", 2],
])("%s during a wait leads to %s after %i attempts", async (type, state, attempts) => {
  const { actor, calls, reach } = connection({ connect: refuse() });
  await reach("waiting");
  actor.send({ type });
  await reach(state);
  expect(calls).toEqual(Array(attempts).fill(["connect", "disconnect"]).flat());
});

test("without waits, the first failure is the end", async () => {
  const { calls, reach } = connection({ work: refuse(), input: { backoff: undefined } });
  await reach("failed");
  expect(calls).toEqual(["connect", "work", "disconnect"]);
});

test("a drain and then a stop change the mode, and leave the work running", async () => {
  const { actor, reach } = connection({ work: () => new Promise(() => {}) });
  await reach("connected");
  const states = ["drain", "stop", "drain"].map((type) => {
    actor.send({ type });
    return actor.getSnapshot().value.open;
  });
  const modes = ["draining", "stopping", "stopping"];
  expect(states).toEqual(modes.map((mode) => ({ link: "connected", mode })));
});
