import fc from "fast-check";
import { expect, test } from "vitest";
import { gist, indent } from "../../src/console/page/data/payload.js";
import { fitted, toScreen, zoomed } from "../../src/console/page/fleet/camera.js";
import { standings } from "../../src/console/page/fleet/standing.js";
import { bytes, clock, fixed, rate } from "../../src/console/page/format.js";
import { actorsAt } from "../../src/console/page/inspector/history.js";
import { windowOfAlert } from "../../src/console/page/robot/ranges.js";
import { apply, NOTHING_KNOWN } from "../../src/console/page/state.js";

const size = { width: 800, height: 500 };

test("a payload is indented as JSON.stringify would", () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      expect(indent(JSON.stringify(value))).toBe(JSON.stringify(value, null, 2));
    }),
  );
});

test("a payload's gist drops the ROS header and long decimals, and leaves text alone", () => {
  const header = { stamp: { sec: 1, nanosec: 2 }, frame_id: "odom" };
  const json = JSON.stringify({ header, x: 1.23456789, note: "a,b 0.123456", at: { y: 2 } });
  expect(gist(json)).toBe('x: 1.2345, note: "a,b 0.123456", at: {y: 2}');
  expect(indent('{"a":1,"b":"cut, {short')).toBe('{\n  "a": 1,\n  "b": "cut, {short');
  for (const end of ['"y', '"y"']) expect(gist(`{"at":{"x":1,${end}`)).toBe("at: {x: 1");
});

test("numbers and times at their edges are still readable", () => {
  expect([fixed(-0.001, 2), fixed(null, 2), clock(1e300)]).toEqual(["0.00", "–", "–"]);
  expect([0, 0.25, 9.96, 12345.6].map(rate)).toEqual(["0/s", "0.3/s", "10/s", "12,346/s"]);
  expect([0, 1023, 1536].map(bytes)).toEqual(["0 B", "1023 B", "1.5 KiB"]);
});

test("the fitted map holds every robot, wherever they are", () => {
  const metres = fc.double({ min: -1e9, max: 1e9, noNaN: true });
  fc.assert(
    fc.property(fc.array(fc.record({ x: metres, y: metres }), { minLength: 1 }), (poses) => {
      const camera = fitted(
        poses.map((pose) => ({ pose, trail: [] })),
        [],
        size,
      );
      for (const { x, y } of poses) {
        const [right, down] = toScreen(camera, size, [x, y]);
        expect(right > 0 && right < size.width && down > 0 && down < size.height).toBe(true);
      }
    }),
  );
});

test("zooming keeps the place under the pointer still", () => {
  const camera = { x: 1, y: 2, pixelsPerMetre: 50 };
  expect(toScreen(camera, size, [3, 3])).toEqual([500, 200]);
  expect(toScreen(zoomed(camera, 2, [100, -50]), size, [3, 3])).toEqual([500, 200]);
});

test("an open Alert ranks before an acknowledged one, and that before being offline", () => {
  const robots = ["well", "offline", "seen", "open"].map((id) => ({
    id,
    online: id !== "offline",
  }));
  const alerts = [
    { robot_id: "open", status: "open" },
    { robot_id: "open", status: "acknowledged" },
    { robot_id: "seen", status: "acknowledged" },
    { robot_id: "well", status: "resolved" },
  ];
  expect(standings(robots, alerts).map(({ rank }) => rank)).toEqual([3, 2, 1, 0]);
});

test("an Alert's window is a minute that holds what is zoomed to, and waits for no future", () => {
  expect(windowOfAlert(100_000, undefined, 900_000)).toEqual([55_000, 115_000]);
  expect(windowOfAlert(100_000, undefined, 103_500)).toEqual([43_000, 103_000]);
  expect(windowOfAlert(100_000, [89_500, 90_500], 900_000)).toEqual([60_000, 120_000]);
  expect(windowOfAlert(100_000, [10_500, 300_000], 200_200)).toEqual([10_000, 201_000]);
});

test("trails and the timeline grow by each update, and heartbeats push no change out", () => {
  const fleet = (reset, trail) => ({
    name: "fleet",
    data: { reset, now_ms: 0, trail_points: 3, robots: [{ id: "a", trail }] },
  });
  const inspector = (reset, timeline, actors, removed) => ({
    name: "inspector",
    data: { reset, charts: [], actors, removed, timeline, timeline_max: 4 },
  });
  const change = (seq) => ({ seq, from: "a", value: "b" });
  const beat = (seq) => ({ seq, from: "b", value: "b", status: "active" });
  const known = [
    fleet(true, [1, 2]),
    fleet(false, [3, 4]),
    inspector(true, [1, 2, 3, 4].map(change), [{ id: "old" }], []),
    inspector(false, [5, 6, 7].map(beat), [{ id: "new" }], ["old"]),
  ].reduce(apply, NOTHING_KNOWN);
  expect(known.fleet.robots).toEqual([{ id: "a", trail: [2, 3, 4] }]);
  expect(known.inspector).toMatchObject({
    actors: [{ id: "new" }],
    timeline: [2, 3, 4, 7].map((seq) => ({ seq })),
  });
});

test("an actor that starts again takes the place of the one that had its name", () => {
  const inspection = {
    actors: [
      { id: "second", since_seq: 2 },
      { id: "first", since_seq: 1, until_seq: 2, status: "stopped" },
    ].map((actor) => ({ ...actor, path: ["shipper", "connection"] })),
    timeline: [
      { seq: 1, actor: "first", event: "init", status: "active" },
      { seq: 2, actor: "second", event: "init", status: "active" },
    ],
  };
  expect(actorsAt(inspection)).toMatchObject([{ id: "second" }]);
  expect(actorsAt(inspection, 1)).toMatchObject([{ id: "first" }]);
});

test("stepping back gives each actor the state that it had then", () => {
  const inspection = {
    actors: ["a", "b", "late", "quiet"].map((id) => ({
      id,
      path: [id],
      value: "now",
      context: "now",
    })),
    timeline: [
      { seq: 1, actor: "a", event: "go", value: "one", context: 1 },
      { seq: 2, actor: "b", event: "go", from: "earlier", value: "now" },
      { seq: 3, actor: "late", event: "init", value: "now" },
      { seq: 4, actor: "a", event: "go", value: "now" },
    ],
  };
  expect(actorsAt(inspection, 1).map(({ id, value, context }) => [id, value, context])).toEqual([
    ["a", "one", 1],
    ["b", "earlier", undefined],
    ["quiet", "now", "now"],
  ]);
  expect(actorsAt(inspection).map(({ value }) => value)).toEqual(["now", "now", "now", "now"]);
});
