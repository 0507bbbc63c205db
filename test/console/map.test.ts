import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { inflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { cellsOf } from "../../src/console/map/cells.js";
import { nearestTo } from "../../src/console/map/topics.js";
import { fitted } from "../../src/console/page/fleet/camera.js";
import { until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { started } from "../support/rig.js";
import { localised, occupancyGrid, odometry, SQLITE, serving, withConsole } from "./support.js";

const inflated = ({ cells }) => [...new Int8Array(inflateSync(Buffer.from(cells, "base64")))];
const driving = { header: { frame_id: "odom" }, ...odometry(1, 0) };
const QUARTER = Math.PI / 2;
const near = (x, y, yaw) => ({
  x: expect.closeTo(x),
  y: expect.closeTo(y),
  yaw: expect.closeTo(yaw),
});

// biome-ignore format: the rows of the grid, the lowest first
const GRID = occupancyGrid({ width: 4, resolution: 0.5, x: 10, y: 20, yaw: QUARTER }, [
  -1, -1, -1, -1,
  -1, -1, 0, 100,
  -1, -1, 40, -1,
]);

async function publish(engine, origin, shift = 3) {
  await engine.emit("/map", GRID, { origin });
  await engine.emit("/tf", localised(shift, 4, QUARTER), { origin });
  await engine.emit("/odom", driving, { origin });
}

const WHOLE = {
  robot: "r1",
  topic: "/map",
  grid: { frame: "map", width: 2, height: 2, resolution: 0.5, pose: near(9.5, 21, QUARTER) },
  frames: { r1: near(3, 4, QUARTER) },
};

test("a robot's map is cut to what is known, keeps its place, and is sent once", async () => {
  const { engine, get, ask } = await withConsole({ destinations: [SQLITE] });
  expect(await get("/api/map")).toEqual({ robot: null, topic: null, grid: null, frames: {} });
  await publish(engine, "r1");
  await engine.emit("/odom", driving, { origin: "mapless" });
  await until(async () => expect(await get("/api/map")).toMatchObject(WHOLE));
  const { grid } = await get("/api/map?robot=r1");
  expect(inflated(grid)).toEqual([0, 100, 40, -1]);
  expect((await get("/api/map?robot=mapless")).grid).toBeNull();
  expect((await ask("/api/map?other=1")).status).toBe(400);

  await engine.emit("/tf", localised(5, 6, 0), { origin: "r1" });
  const again = await get(`/api/map?known=${encodeURIComponent(grid.version)}`);
  expect([again.grid.cells, again.frames]).toEqual([undefined, { r1: near(5, 6, 0) }]);

  for (const [info, cause] of [
    [{ width: 5 }, "5 by 3 cells, but has 12"],
    [{ width: 60_000, height: 60_000 }, "the limit is"],
    [{ resolution: 0 }, "its resolution is 0"],
  ]) {
    await engine.emit("/map", { ...GRID, info: { ...GRID.info, ...info } }, { origin: "r1" });
    await until(async () =>
      expect(await get("/api/map")).toMatchObject({
        grid: null,
        error: expect.stringContaining(cause),
      }),
    );
  }
});

test("a map and a transform that are only in the history are found, for each of many robots", async () => {
  const dir = scratch();
  const keys = { history: {}, destinations: [{ ...SQLITE, inputs: ["/odom"] }] };
  const first = await started({ ...keys, shipper: { data_dir: dir, commit_interval: "1ms" } });
  await publish(first, "r1", -9);
  await first.emit("/tf", localised(3, 4, QUARTER), { origin: "r1" });
  for (let n = 0; n < 17; n++) await publish(first, `s${n}`, n);
  await first.stop();
  const { get } = await withConsole(keys, dir);
  expect(await get("/api/map?robot=r1")).toMatchObject(WHOLE);
  expect(await get("/api/map?robot=s16")).toMatchObject({ frames: { s16: near(16, 4, QUARTER) } });
});

test("a map that is only in the store is found, with no engine", async () => {
  const dir = scratch();
  const engine = await started({ destinations: [SQLITE], shipper: { data_dir: dir } });
  await publish(engine, "r1");
  await engine.stop();
  const bare = scratch();
  await (await started({ destinations: [SQLITE], shipper: { data_dir: bare } })).stop();
  copyFileSync(join(dir, "dc.sqlite"), join(bare, "dc.sqlite"));
  const { get } = await serving(["console", "--data-dir", bare]);
  expect(await get("/api/map")).toMatchObject(WHOLE);
});

test("a large grid is merged to fit a canvas, and keeps a wall that is one cell thick", async () => {
  const [width, height] = [5000, 3];
  const cells = new Uint8Array(width * height);
  cells[width + 4000] = 100;
  const grid = await cellsOf({
    width,
    height,
    resolution: 1,
    origin: { x: 0, y: 0, yaw: 0 },
    cells,
  });
  expect(grid).toMatchObject({ width: 1667, height: 1, resolution: 3 });
  expect(inflated(grid).indexOf(100)).toBe(1333);
});

test("a robot has the map of its own namespace, then the shared one, and never another robot's", () => {
  const robot = { id: "tb1", origin: "base", topic: "/tb1/odom", frame: "odom" };
  const chosen = (...topics) =>
    nearestTo(
      robot,
      [{ origin: "far", topic: "/tb1/map" }, ...topics.map((topic) => ({ origin: "base", topic }))],
      (id) => id.startsWith("tb"),
    )?.topic;
  expect(chosen("/map", "/tb1/map", "/tb2/map")).toBe("/tb1/map");
  expect(chosen("/rtabmap/map", "/map", "/tb2/map")).toBe("/map");
  expect(chosen("/tb2/map", "/rtabmap/map")).toBe("/rtabmap/map");
  expect(chosen("/tb2/map")).toBeUndefined();
});

test("the map fits a room whole, and keeps to the robots in a large hall", () => {
  const robots = [{ pose: { x: 0, y: 0 }, trail: [] }];
  const centre = (side) => fitted(robots, [[side, side]], { width: 800, height: 800 }).x;
  expect([centre(10), centre(300)]).toEqual([5, 0]);
});
