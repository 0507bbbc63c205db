import { expect, test } from "vitest";
import { Throttle } from "../../src/support/throttle.js";

test("max_rate holds each piece back for its share, and an idle hour earns a tenth of a second", async () => {
  const waits = [];
  let nowMs = 0;
  const clock = {
    monotonicMs: () => nowMs,
    clearTimeout: clearImmediate,
    setTimeout(callback, delayMs) {
      waits.push(delayMs);
      nowMs += delayMs;
      return setImmediate(callback);
    },
  };
  const [throttle, { signal }] = [new Throttle(clock, 1000), new AbortController()];
  for (const bytes of [500, 250]) await throttle.pay(bytes, signal);
  nowMs += 3_600_000;
  for (const bytes of [50, 500]) await throttle.pay(bytes, signal);
  await new Throttle(clock).pay(1e12, signal);
  expect(waits).toEqual([400, 250, 450]);
});
