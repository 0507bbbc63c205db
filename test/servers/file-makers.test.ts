import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { flushEventDefinition } from "../../src/protocols/ros/flush-event.js";
import { node, saved } from "../dc/support.js";
import { distance, filesIn, grid, image, QUARTERS, quartersOf } from "../makers/support.js";
import { until } from "../support/basics.js";
import { jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { mcapBytes, textMessages } from "../support/recordings.js";
import { newBucket, withClient } from "./s3-rig.js";
import { newDomain, shared, startPeer } from "./zenoh-rig.js";

async function store() {
  const { batch: _, ...config } = (await newBucket()).config;
  const bytesAt = (Key) =>
    withClient(async (s3) => {
      const { Body } = await s3.getObject({ Bucket: config.bucket, Key });
      return Buffer.from(await Body.transformToByteArray());
    });
  return { config: { ...config, region: "us-east-1", force_path_style: true }, bytesAt };
}

const hexOf = (schema, message) => Buffer.from(encoderFor(schema)(message)).toString("hex");

it("a DC file uploads a latched map, and the image from before a FlushEvent", async () => {
  const [HOME, domain, peer, { config, bytesAt }] = [
    scratch(),
    newDomain(),
    startPeer(),
    await store(),
  ];
  const advertise = async (topic, schema, options = {}) => {
    const publisher = await peer("advertise", { domain, topic, type: schema.name, ...options });
    return async (message, { latched = false } = {}) => {
      if (!latched) await peer("matched", publisher);
      await peer("send", { ...publisher, payload: hexOf(schema, message) });
    };
  };
  const { schemaFor } = openDefinitions([]);
  const sendMap = await advertise("/map", schemaFor("nav_msgs/msg/OccupancyGrid"), { depth: 1 });
  await sendMap(grid([[0, 100]]), { latched: true });
  const inputs = ["/dc/measurement/camera", "/dc/measurement/map"];
  const file = saved({
    measurement_server: node({
      ...{ save_local_base_path: "$HOME/data/%Y", all_base_path: "r1" },
      measurement_plugins: ["camera", "map"],
      camera: {
        ...{ plugin: "dc_measurements/Camera", cam_name: "c", cam_topic: "/cam" },
        ...{ save_raw_img: true, remote_keys: ["minio"], remote_prefixes: ["images"] },
        ...{ polling_interval: 50, buffer_duration_sec: 600, post_roll_duration_sec: 600 },
      },
      map: {
        ...{ plugin: "dc_measurements/Map", polling_interval: 3_600_000, save_path: "map" },
        remote_keys: ["minio"],
      },
    }),
    dc_bridge: node({
      destinations: ["out", "minio"],
      out: { type: "console", inputs },
      minio: { type: "s3", receives: "files", inputs, ...config },
      files: { metadata_destination: "out" },
    }),
  });
  const env = { HOME, ROS_DOMAIN_ID: String(domain) };
  const { output } = startCli(["run", file, "--ros-endpoint", shared.tcp], { env });
  await (await advertise("/cam", schemaFor("sensor_msgs/msg/Image")))(image());
  await until(() => expect(filesIn(HOME).filter((path) => path.endsWith(".jpg"))).toHaveLength(1));
  expect(output.stdout).not.toContain("camera_name");
  const flush = flushEventDefinition();
  const definition = "string incident_id\nbuiltin_interfaces/Time stamp";
  const hash = await peer("hash_of", { type: flush.name, definition });
  await (await advertise("/dc/flush", flush, { hash }))({ incident_id: "bump" });

  const printed = (test) => jsonLines(output.stdout).filter(test);
  await until(() => expect(printed(({ kind }) => kind === "group_complete")).toHaveLength(2));
  const [camera] = printed(({ camera_name }) => camera_name);
  expect(camera.incident_id).toBe("bump");
  expect(camera.remote_paths.minio.raw).toMatch(/^r1\/images\/camera\/raw\/.*\.jpg$/);
  const jpeg = await bytesAt(camera.remote_paths.minio.raw);
  expect(jpeg).toEqual(readFileSync(camera.local_paths.raw));
  expect(distance(quartersOf(jpeg).colours, QUARTERS)).toBeLessThan(6);
  expect((await bytesAt("r1/map.pgm")).toString("latin1")).toBe("P5\n2 1\n255\n\xfe\x00");
});

it("a bag's splits reach the bucket and leave the disk, the last one too", async () => {
  const [dir, { config, bytesAt }] = [scratch(), await store()];
  const bags = join(dir, "bags");
  const file = saved({
    origin: "r1",
    shipper: { data_dir: join(dir, "data") },
    sources: [{ id: "bags", kind: "directory", config: { path: bags, polling_interval: "50ms" } }],
    destinations: [
      {
        ...{ id: "store", kind: "s3", receives: "files", inputs: ["/dc/directory"] },
        config: { ...config, delete_when_sent: true },
      },
    ],
  });
  const { output } = startCli(["run", file]);
  mkdirSync(join(bags, "run é"), { recursive: true });
  for (const split of [0, 1]) {
    const [path, bytes] = [`run é/run_${split}.mcap`, await mcapBytes(textMessages(9 + split))];
    writeFileSync(join(bags, path), bytes);
    await until(() => expect(existsSync(join(bags, path)), output.stderr).toBe(false));
    expect(await bytesAt(`r1/${path}`)).toEqual(Buffer.from(bytes));
  }
});
