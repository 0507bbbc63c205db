import { describe, expect, it } from "vitest";
import { LiveTimeline, RecordedTimeline } from "../../src/actors/measurements/timeline.js";
import { range } from "../support/basics.js";
import { MS, manualClock } from "./support.js";

describe("live ticks", () => {
  it("do not drift, however late each timer fires", () => {
    const clock = manualClock(7);
    const times = [];
    new LiveTimeline(clock).every(100, false, () => void times.push(clock.monotonicMs()));
    clock.advance(100_050);
    expect(times).toEqual(range(1000, 1).map((n) => n * 100 + 7));
  });

  it("share a wake-up when they fall together, and leave no timer when cancelled", () => {
    const clock = manualClock();
    const timeline = new LiveTimeline(clock);
    let ticks = 0;
    const cancels = range(20).map((n) => {
      clock.advance(3);
      return timeline.every(n % 2 ? 1000 : 2000, false, () => void ticks++);
    });
    clock.advance(10_000);
    expect([ticks, clock.wakeups]).toEqual([150, 10]);
    for (const cancel of cancels) cancel();
    expect(clock.timers.size).toBe(0);
  });

  it("tell how many were missed in a stall, and do not come in a burst", () => {
    const clock = manualClock();
    const missed = [];
    new LiveTimeline(clock).every(100, true, (count) => void missed.push(count));
    clock.stall(450);
    clock.advance(100);
    expect(missed).toEqual([0, 3, 0]);
  });
});

describe("recorded ticks", () => {
  async function ticksOver(times, atOnce = false) {
    const timeline = new RecordedTimeline(() => undefined);
    const ticks = [];
    timeline.every(10, atOnce, () => void ticks.push(Number(timeline.now() / MS)));
    for (const time of times) await timeline.advanceTo(BigInt(time) * MS);
    await timeline.finish();
    return ticks;
  }

  it("count from the first Record, and one more follows the last", async () => {
    expect(await ticksOver([1003, 1004, 1030])).toEqual([1013, 1023, 1033]);
    expect(await ticksOver([1003, 1013], true)).toEqual([1003, 1013]);
    expect(await ticksOver([])).toEqual([]);
  });

  it("skip years of silence, in either direction", async () => {
    const later = 1_700_000_000_000;
    expect(await ticksOver([0, later, later + 5])).toEqual([10, later, later + 10]);
    expect(await ticksOver([later, 0, 15])).toEqual([10, 20]);
  });

  it("keep a timeout's length when a Record is a little out of order", async () => {
    const timeline = new RecordedTimeline(() => undefined);
    const fired = [];
    await timeline.advanceTo(10n * MS);
    timeline.after(10, () => void fired.push(timeline.now() / MS));
    for (const time of [15n, 5n, 30n]) await timeline.advanceTo(time * MS);
    expect(fired).toEqual([20n]);
  });

  it("are not repeated when a Record is a little out of order", async () => {
    expect(await ticksOver([0, 15, 5, 25])).toEqual([10, 20, 30]);
  });
});
