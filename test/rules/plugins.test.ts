import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { varianceWarning } from "../../src/plugins/rules/stuck.js";
import { driving, during, edgesOf } from "./support.js";

describe("stuck_robot", () => {
  const stuck = (samples, options) => edgesOf("stuck_robot", samples.flat(), options);

  test.each([1, 5, 30, 200])("opens once after 10 s of standing, at %i Hz", async (rate) => {
    expect(await stuck([during(0, 60, {}, rate)])).toEqual(["open 10"]);
  });

  test("counts the time of a robot that reports every few seconds", async () => {
    expect(await stuck([during(0, 40, {}, 0.25)])).toEqual(["open 16"]);
  });

  test("opens for a wedged robot that rocks within the bounds", async () => {
    const rocking = (t) => ({ x: 0.04 * Math.sin(3 * t), yaw: 0.08 * Math.sin(t), speed: 0.1 });
    expect(await stuck([during(0, 20, rocking)])).toEqual(["open 10"]);
  });

  test.each([
    ["creeps", driving(0.011)],
    ["turns in place", (t) => ({ yaw: Math.atan2(Math.sin(t / 40), Math.cos(t / 40)) })],
    ["reports a speed and no position", { speed: 0.06 }],
    ["drives on after its pose has frozen", (t) => ({ x: Math.min(t, 3.05) / 2, speed: 0.5 })],
  ])("stays quiet for a robot that %s", async (_, pose) => {
    expect(await stuck([during(0, 200, pose)])).toEqual([]);
  });

  test("does not take a heading that wraps around for a turn", async () => {
    const wrapping = (t) => ({ yaw: Math.round(t * 10) % 4 < 2 ? 3.13 : -3.13 });
    expect(await stuck([during(0, 12, wrapping)])).toEqual(["open 10"]);
  });

  test("counts from the last speed when there is no position", async () => {
    expect(await stuck([during(0, 20, { speed: 1 }), during(20, 40)])).toEqual(["open 29.9"]);
  });

  test("is not put off by a speed that lags behind the stop", async () => {
    expect(await stuck([during(0, 0.7, { speed: 0.2 }), during(0.7, 12)])).toEqual(["open 10"]);
  });

  test.each([
    [{ x: 0.19 }, []],
    [{ yaw: 0.39 }, []],
    [{ speed: 1 }, []],
    [{ x: 0.21 }, ["resolve 15"]],
    [{ yaw: -0.41 }, ["resolve 15"]],
  ])("resolves only beyond twice the bounds: %o", async (pose, edges) => {
    expect(await stuck([during(0, 15), during(15, 20, pose)])).toEqual(["open 10", ...edges]);
  });

  test("opens again when the robot stops again", async () => {
    const edges = await stuck([during(0, 15), during(15, 30, { x: 1 })]);
    expect(edges).toEqual(["open 10", "resolve 15", "open 25.1"]);
  });

  test("does not count a gap, and is not resolved by one", async () => {
    expect(await stuck([during(0, 6), during(66, 80), during(200, 210)])).toEqual(["open 70.1"]);
  });

  test("is neither delayed nor resolved by a single outlier", async () => {
    const outliers = (t) => ({ x: t === 5 || t === 15 || t === 17 ? 40 : 0 });
    expect(await stuck([during(0, 20, outliers)])).toEqual(["open 10.1"]);
  });

  test.each([
    ["the frame changes", () => ({ frame: "map" })],
    ["time runs backwards", (t) => ({ stamp: t - 100 })],
  ])("starts afresh when %s, and resolves nothing then", async (_, change) => {
    expect(await stuck([during(0, 8), during(8, 20, change)])).toEqual(["open 18"]);
    const elsewhere = (t) => ({ x: 30, ...change(t) });
    expect(await stuck([during(0, 12), during(12, 20, elsewhere)])).toEqual(["open 10"]);
  });

  test("goes by the stamp, and not by the Record's time", async () => {
    expect(await stuck([during(0, 30, (t) => ({ stamp: t / 2 }))])).toEqual(["open 20"]);
  });

  test("resolves an earlier run's Alert only if the robot is no longer there", async () => {
    const inherited = { x: 3, y: 4 };
    expect(await stuck([during(0, 20, { x: 3, y: 4.1, yaw: 2 })], { inherited })).toEqual([]);
    expect(await stuck([during(0, 5, { x: 5, y: 4 })], { inherited })).toEqual(["resolve 0"]);
  });
});

describe("silent_robot", () => {
  const silent = (...samples) => edgesOf("silent_robot", samples.flat());

  test("opens after 5 s, and resolves on the next message", async () => {
    const edges = await silent(during(0, 3), during(7, 9), during(20, 21));
    expect(edges).toEqual(["open 13.9", "resolve 20"]);
  });

  test("waits ten usual periods for a slow robot", async () => {
    const edges = await silent(during(0, 20, {}, 0.5), during(37, 41, {}, 0.5), { t: 70 });
    expect(edges).toEqual(["open 59", "resolve 70"]);
  });

  test("does not grow patient from one dropout", async () => {
    expect(await silent(during(0, 1), during(61, 62), { t: 68 })).toHaveLength(4);
  });
});

describe("velocity_spike", () => {
  const spikes = (speedAt, config) =>
    edgesOf(
      "velocity_spike",
      during(0, 20, (t) => ({ speed: speedAt(t) })),
      { config },
    );

  test.each([
    ["a spike", (t) => (t === 3 ? 2.1 : 0.5), ["open 3", "resolve 8"]],
    ["a dip", (t) => (t === 3 ? 0.4 : 2), ["open 3", "resolve 8"]],
    ["two spikes close together", (t) => (t === 3 || t === 6 ? 3 : 0), ["open 3", "resolve 11"]],
    ["a deviation within the limit", (t) => (t === 3 ? 1.9 : 0.5), []],
    ["hard acceleration", (t) => 4 * t, []],
    ["a start without five samples before it", (t) => (t === 0.4 ? 9 : 0), []],
  ])("judges %s", async (_, speedAt, edges) => {
    expect(await spikes(speedAt)).toEqual(edges);
  });

  test("opens above the robot's own maximum", async () => {
    const edges = await spikes((t) => (t < 4 ? 0.3 : 0.2), { max_speed: 0.22 });
    expect(edges).toEqual(["open 0", "resolve 8.9"]);
  });

  test("takes no gap for quiet seconds", async () => {
    const samples = [...during(0, 2), { t: 2, speed: 3 }, ...during(30, 40)];
    expect(await edgesOf("velocity_spike", samples)).toEqual(["open 2", "resolve 35"]);
  });

  test("opens exactly when a speed is that far from the median of the five before", async () => {
    const speeds = fc.array(fc.double({ min: 0, max: 5, noNaN: true }), {
      minLength: 6,
      maxLength: 6,
    });
    await fc.assert(
      fc.asyncProperty(speeds, async (given) => {
        const middle = given.slice(0, 5).sort((a, b) => a - b)[2];
        const edges = await edgesOf(
          "velocity_spike",
          given.map((speed, n) => ({ t: n, speed })),
        );
        expect(edges).toEqual(Math.abs(given[5] - middle) > 1.5 ? ["open 5"] : []);
      }),
    );
  });
});

describe("pose_jump", () => {
  const jumps = (...samples) => edgesOf("pose_jump", samples.flat());

  test("opens on a step that the speed does not explain, and resolves 5 s later", async () => {
    const before = during(0, 3, driving(1));
    expect(await jumps(before, during(3, 10, driving(1, 0, 0.26)))).toEqual([
      "open 3",
      "resolve 8",
    ]);
    expect(await jumps(before, during(3, 10, driving(1, 0, 0.24)))).toEqual([]);
  });

  test("explains a long step by the greater of the two speeds", async () => {
    expect(
      await jumps({ t: 0, speed: 4 }, { t: 0.3, x: 1.3 }, { t: 0.6, x: 2.6, speed: 4 }),
    ).toEqual([]);
  });

  test.each([
    ["a burst in Record time", during(0, 1, (t) => ({ stamp: 5 * t, x: 10 * t, speed: 2 }))],
    ["a repeated stamp that stays", [{ t: 0 }, { t: 0, x: 5 }, { t: 0.1, x: 5 }]],
    ["a repeated stamp that returns", [{ t: 0 }, { t: 0, x: 5 }, { t: 0.1 }]],
    ["time that runs backwards", [{ t: 9 }, { t: 10, stamp: 1, x: 5 }, { t: 11, stamp: 2, x: 5 }]],
    ["a new frame", [{ t: 0 }, ...during(0.1, 1, { x: 5, frame: "map" })]],
  ])("sees no jump in %s", async (_, samples) => {
    expect(await jumps(samples)).toEqual([]);
  });
});

describe("stuck_variance", () => {
  const variance = (samples, warn = () => {}) => edgesOf("stuck_variance", samples, { warn });

  test("says nothing before its fifth sample", async () => {
    expect(await variance(during(0, 3, {}, 5))).toEqual(["open 0.8"]);
  });

  test("follows the population variance of the last ten positions", async () => {
    const point = fc.record({
      x: fc.integer({ min: 0, max: 70 }),
      y: fc.integer({ min: 0, max: 70 }),
    });
    const spread = (values) => {
      const mean = values.reduce((sum, value) => sum + value) / values.length;
      return values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / values.length;
    };
    await fc.assert(
      fc.asyncProperty(fc.array(point, { minLength: 20, maxLength: 40 }), async (points) => {
        const samples = points.map(({ x, y }, t) => ({ t, x: x / 997, y: y / 997 }));
        const expected = [];
        for (let t = 4; t < samples.length; t++) {
          const last = samples.slice(Math.max(0, t - 9), t + 1);
          const isStuck = spread(last.map(({ x }) => x)) + spread(last.map(({ y }) => y)) < 0.001;
          if (isStuck !== (expected.length % 2 === 1))
            expected.push(`${isStuck ? "open" : "resolve"} ${t}`);
        }
        expect(await variance(samples)).toEqual(expected);
      }),
    );
  });

  test("misfires at 30 Hz and says so once, and does neither at 5 Hz", async () => {
    const warnings = [];
    const warn = (_, message) => warnings.push(message);
    expect(await variance(during(0, 10, driving(0.2), 5), warn)).toEqual([]);
    expect(warnings).toEqual([]);
    expect(await variance(during(0, 10, driving(0.2), 30), warn)).toHaveLength(1);
    expect(warnings).toEqual([expect.stringMatching(/30 Hz .* 0\.33 m\/s/)]);
  });

  test("warns only of a speed that it would call stuck", () => {
    const keys = { window_size: 10, stuck_variance_threshold: 0.001 };
    expect(varianceWarning(keys, 10, 0.1)).toMatch(/0\.11 m\/s/);
    expect(varianceWarning(keys, 10, 0.15)).toBeUndefined();
  });
});

describe("threshold", () => {
  const config = { field: "charge", below: 20, sustain: "3s", hysteresis: 5 };
  const low = (charges, keys = config) =>
    edgesOf(
      "threshold",
      charges.map((charge, t) => ({ t, charge })),
      { config: keys },
    );

  test("opens once the limit has been passed for long enough", async () => {
    expect(await low([30, 19, 19, 19, 21, 19, 19, 19, 19, 19])).toEqual(["open 8"]);
  });

  test("resolves only past the hysteresis", async () => {
    expect(await low([9, 9, 9, 9, 21, 19, 24.9, 25])).toEqual(["open 3", "resolve 7"]);
  });

  test("skips what was not measured", async () => {
    expect(await low([9, 9, 9, 9, Number.NaN, null, undefined])).toEqual(["open 3"]);
  });

  test("takes an upper limit, a band, and a boolean", async () => {
    const band = { field: "charge", below: 0, above: 10 };
    expect(await low([5, 11, 10, -1], band)).toEqual(["open 1", "resolve 2", "open 3"]);
    expect(await low([false, true], { field: "charge", above: 0 })).toEqual(["open 1"]);
  });

  test("refuses text", async () => {
    await expect(low(["9"])).rejects.toThrow('"charge" is not a number');
  });
});
