import { expect, test, vi } from "vitest";
import { createActor, SimulatedClock } from "xstate";
import { circuitBreakerMachine } from "../../src/machines/circuit-breaker.js";

const OPEN_MS = 4000;

function breaker() {
  const [clock, onRecovery] = [new SimulatedClock(), vi.fn()];
  const backoff = { min_backoff: 1000, max_backoff: 60_000 };
  const input = { failedIntentsMax: 2, backoff, random: () => 1, onRecovery };
  const actor = createActor(circuitBreakerMachine, { input, clock }).start();
  const state = () => actor.getSnapshot().value;
  /** Takes events such as "failure a", and returns the state after the last. */
  const after = (...events) => {
    for (const [type, intent] of events.map((text) => text.split(" "))) {
      actor.send({ type, intent });
    }
    return state();
  };
  return { clock, onRecovery, state, after };
}

test("only different intents that fail in a row open the breaker", () => {
  const { after, onRecovery } = breaker();
  expect(after("failure a", "failure a", "success", "failure b")).toBe("closed");
  expect(onRecovery).not.toHaveBeenCalled();
  expect(after("failure a")).toBe("open");
});

test("a late failure keeps the breaker open for longer", () => {
  const { after, clock, state } = breaker();
  after("failure a", "failure b");
  clock.increment(OPEN_MS - 1);
  after("failure c");
  clock.increment(OPEN_MS - 1);
  expect(state()).toBe("open");
  clock.increment(1);
  expect(state()).toEqual({ halfOpen: "ready" });
});

test("one intent at a time probes the store, and a success closes the breaker", () => {
  const { after, clock, onRecovery } = breaker();
  after("failure a", "failure b");
  clock.increment(OPEN_MS);
  expect(after("begin a", "failure b", "end b")).toEqual({ halfOpen: "probing" });
  expect(after("end a")).toEqual({ halfOpen: "ready" });
  expect(after("begin b", "failure b", "end b")).toBe("open");
  clock.increment(OPEN_MS);
  expect(after("begin a", "success", "end a", "failure a")).toBe("closed");
  expect(onRecovery).toHaveBeenCalledOnce();
});
