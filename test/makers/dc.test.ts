// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are variables of a configuration
import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect, it } from "vitest";
import { convertFile } from "../../src/load-config.js";
import { running } from "../collection/support.js";
import { converted, loaded, node, PARAMS_FILES, params, withFile } from "../dc/support.js";
import { scratch } from "../support/files.js";
import { grid, image, tape } from "./support.js";

const MAP = { plugin: "dc_measurements/Map" };

const keysOf = async (keys) => (await converted(params(keys))).measurements[0].config;

it("fills in =name from the node's parameters and from the custom keys", async () => {
  const server = {
    ...{ site: "50%", save_local_base_path: "$HOME/=site/%Y", all_base_path: "={id}x/=robot_name" },
    custom_keys_str: { id: { name: "id", value: "r7" } },
  };
  expect(await keysOf({ up: MAP, server })).toMatchObject({
    save_local_base_path: "${HOME}/50%%/%Y",
    all_base_path: `r7x/${hostname()}`,
  });
  const { warnings } = await loaded(params({ up: MAP, server: { all_base_path: "=nobody" } }));
  expect(warnings).toEqual([expect.stringMatching(/all_base_path: =nobody stays as it is/)]);
});

it("keeps DC's defaults", async () => {
  const up = { plugin: "dc_measurements/Camera", cam_name: "c", cam_topic: "c" };
  expect(await keysOf({ up })).toMatchObject({
    save_local_base_path: "${HOME}/ros2/data/%Y/%M/%D/%H",
    save_raw_img: false,
  });
});

it("a buffer listens to the flush topic on the graph", async () => {
  const up = { buffer_duration_sec: 0.5, flush_topic: "alarm" };
  const { sources, warnings } = await loaded(params({ up }));
  expect([sources[0].config.topics, warnings]).toMatchObject([[{ name: "/alarm" }], []]);
});

it("refuses a Trigger that it does not know", async () => {
  const trigger_broadcast_node = node({ trigger: { plugin: "mine/Timer" } });
  await expect(loaded(params({ trigger_broadcast_node }))).rejects.toThrow(
    /trigger.plugin: the only/,
  );
});

it.each(
  withFile([
    ["tugger", "Tugger", "Mast", "bucket"],
    ["tb3_simulation_pgsql_minio", "Turtlebot", "Intel Realsense", "rustfs"],
  ]),
)("the Camera and the Map of %s make their Files", async (name, robot, camera_name, remote) => {
  const base = scratch();
  const measurements = (await convertFile(PARAMS_FILES.get(name), {})).measurements
    .filter(({ kind }) => kind === "camera" || kind === "map")
    .map((entry) => ({ ...entry, config: { ...entry.config, save_local_base_path: base } }));
  const engine = await running({
    ...tape([
      [0, "/map", grid([[0]]), "nav_msgs/msg/OccupancyGrid"],
      [0, measurements[0].config.cam_topic, image(), "sensor_msgs/msg/Image"],
    ]),
    measurements,
  });
  await engine.finished();
  const [[camera], [map]] = [engine.dataOf("camera"), engine.dataOf("map")];
  expect(camera).toMatchObject({
    camera_name,
    plugin: "dc_measurements/Camera",
  });
  expect(camera.remote_paths[remote].raw).toMatch(
    new RegExp(String.raw`^${robot}/2023/11/\d\d/\d\d/camera/raw/2023-11-\d\dT\d\d-\d\d-23\.jpg$`),
  );
  expect(map.local_paths.pgm).toBe(join(base, map.remote_paths[remote].pgm));
  expect([camera.local_paths.raw, map.local_paths.pgm].map(existsSync)).toEqual([true, true]);
});
