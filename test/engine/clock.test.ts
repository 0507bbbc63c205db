import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { systemClock } from "../../src/support/clock.js";

afterEach(() => vi.restoreAllMocks());

/** Both clocks of a machine. Each reading of either takes the next of the pauses. */
function machineWith(pausesUs) {
  const machine = { sinceBootUs: 5e6, bootUs: 1.7e15 };
  const pause = () => {
    machine.sinceBootUs += pausesUs.shift() ?? 1;
    return machine.sinceBootUs;
  };
  vi.spyOn(process.hrtime, "bigint").mockImplementation(() => BigInt(pause()) * 1000n);
  vi.spyOn(Date, "now").mockImplementation(() => Math.floor((machine.bootUs + pause()) / 1000));
  return machine;
}

test("the wall time never steps back because the process was paused", () => {
  const pauses = fc.array(fc.constantFrom(1, 300, 2500, 40_000), { minLength: 40, maxLength: 40 });
  const property = fc.property(pauses, (pausesUs) => {
    machineWith(pausesUs);
    const times = Array.from({ length: 20 }, () => systemClock.wallNs());
    expect(times).toEqual(times.toSorted((left, right) => Number(left - right)));
  });
  fc.assert(property);
});

test.each([3.6e9, -3.6e9, 5000, -5000])("it follows a clock that is set by %i µs", (stepUs) => {
  const machine = machineWith([]);
  systemClock.wallNs();
  machine.bootUs += stepUs;
  const timeUs = Number(systemClock.wallNs() / 1000n);
  expect(Math.abs(timeUs - machine.bootUs - machine.sinceBootUs)).toBeLessThan(1000);
});
