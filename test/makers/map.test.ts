import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { PNG } from "pngjs";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { running } from "../collection/support.js";
import { jsonRecord, measurement, publisher } from "../measurements/plugins/support.js";
import { scratch } from "../support/files.js";
import { filesIn, grid, START, tape } from "./support.js";

const TYPE = "nav_msgs/msg/OccupancyGrid";
const cdr = publisher("/map", TYPE);

/** From the bottom. */
const ROWS = [
  [0, 25, 26, 64],
  [65, 100, 101, -1],
];
const GREYS = [0, 0, 205, 205, 254, 254, 205, 205];

it.each([cdr, (value) => jsonRecord("/map", value)])(
  "writes the Files of map_saver, top row first: %#",
  async (recordOf) => {
    const keys = { save_path: "m/a #1: é", remote_keys: ["s"], save_base64: true };
    const map = await measurement("map", keys, { folder: scratch() });
    map.receive(recordOf(grid(ROWS, { yaw: 0.5, x: 1e-7, y: -1234.56 })));
    const { local_paths, remote_paths, base64, ...rest } = await map.sample();
    expect(rest).toEqual({
      resolution: 0.05,
      origin: { x: 1e-7, y: -1234.56 },
      width: 4,
      height: 2,
    });
    expect(remote_paths.s.yaml).toBe("m/a #1: é.yaml");
    expect([...readFileSync(local_paths.pgm)]).toEqual([
      ...Buffer.from("P5\n4 2\n255\n"),
      ...GREYS,
    ]);
    const png = readFileSync(local_paths.png);
    expect([...PNG.sync.read(png).data].filter((_, at) => at % 4 === 0)).toEqual(GREYS);
    expect(base64.png).toBe(png.toString("base64"));
    expect(base64.yaml).toBe(readFileSync(local_paths.yaml, "base64"));
    expect(parse(readFileSync(local_paths.yaml, "utf8"), { version: "1.1" })).toEqual({
      ...{ image: basename(local_paths.pgm), mode: "trinary", resolution: 0.05, negate: 0 },
      ...{
        origin: [1e-7, -1234.56, expect.closeTo(0.5)],
        occupied_thresh: 0.65,
        free_thresh: 0.196,
      },
    });
  },
);

it.each([
  [cdr({ ...grid(ROWS), data: [0] }), /is 4 by 2 cells, but has 1/],
  [cdr({ info: { ...grid(ROWS).info, width: 2 ** 30 }, data: [] }), /the limit is/],
  [cdr(grid(ROWS, { x: Number.NaN })), /not an OccupancyGrid with a finite pose/],
  [jsonRecord("/map", { data: "text" }), /not an OccupancyGrid/],
])("refuses a bad map, and takes the next: %#", async (record, message) => {
  const folder = scratch();
  const map = await measurement("map", {}, { folder });
  map.receive(record);
  await expect(map.sample()).rejects.toThrow(message);
  expect(filesIn(folder)).toEqual([]);
  map.receive(cdr(grid(ROWS)));
  expect(await map.sample()).toMatchObject({ width: 4 });
});

it("says so when no map has come within save_map_timeout", async () => {
  const map = await measurement("map", { save_map_timeout: 2 });
  expect([await map.sample(10), await map.sample(12)]).toEqual([undefined, undefined]);
  await expect(map.sample(13)).rejects.toThrow("no map has come on /map");
});

it("saves the first map as it comes, and then the newest at every tick", async () => {
  const engine = await running({
    ...tape([
      [0, "/other", {}],
      [200, "/map", grid([[0]]), TYPE],
      [2500, "/map", grid([[0, 0]]), TYPE],
    ]),
    measurements: [{ id: "map", kind: "map" }],
  });
  await engine.finished();
  const records = engine.on("/dc/measurement/map");
  expect(records.map(({ time, data }) => [Number(time - START) / 1e6, data.width])).toEqual([
    [200, 1],
    [1000, 1],
    [2000, 1],
    [3000, 2],
  ]);
  expect(filesIn(`${engine.dir}/files`)).toHaveLength(12);
});
