import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { beforeAll, expect, test } from "vitest";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { until } from "../support/basics.js";
import { cli, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { run, setting } from "./delivery-rig.js";
import { newDomain, shared, startPeer } from "./zenoh-rig.js";

const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const checkWorld = (path) => run(inRepository("scripts/gz"), ["sdf", "--check", path]);

const ROBOTS = `robots:
  - { id: tb1, drive: { linear: 0.15, angular: -0.3 }, spawn: { y: -1 }, odom_topic: /one/odometry }
  - { id: world, model: turtlebot3_waffle_pi }
`;

function fleetFile(rest = "") {
  const file = join(scratch(), "fleet.yaml");
  writeFileSync(file, ROBOTS + rest);
  return file;
}

// The first call installs it.
beforeAll(() => checkWorld(inRepository("config/fleet.sdf")), 600_000);

test("Gazebo accepts a generated world, and not a broken one", async () => {
  const file = fleetFile();
  const world = file.replace(/yaml$/, "sdf");
  await cli(["fleet", "generate", file]);
  expect((await checkWorld(world)).stdout).toContain("Valid");
  writeFileSync(world, '<sdf version="1.9"><model name="a"/></sdf>');
  await expect(checkWorld(world)).rejects.toThrow();
});

test("the launch file plans a bridge, and a state publisher and a frame for each robot", async () => {
  const file = fleetFile();
  const script = `import json, pathlib, runpy, sys, xml.dom.minidom
command, nodes = runpy.run_path(sys.argv[1])["plan"](pathlib.Path(sys.argv[2]), gui=False)
xml.dom.minidom.parseString(nodes[1]["parameters"][0]["robot_description"])
print(json.dumps([command, nodes]))`;
  const plan = () =>
    run(setting("DC_TEST_PYTHON"), ["-c", script, inRepository("config/fleet.launch.py"), file]);
  await cli(["fleet", "generate", file]);
  const [command, [bridge, state, frame, ...others]] = JSON.parse((await plan()).stdout);
  expect(command).toEqual(["gz", "sim", "-r", "-s", file.replace(/yaml$/, "sdf")]);
  expect(bridge.arguments).toHaveLength(9);
  expect(bridge.remappings).toContainEqual(["/tb1/odom", "/one/odometry"]);
  expect(state).toMatchObject({ namespace: "tb1", parameters: [{ frame_prefix: "tb1/" }, {}] });
  expect(frame.arguments.join(" ")).toBe(
    "--x 0 --y -1 --yaw 0 --frame-id map --child-frame-id tb1/odom",
  );
  expect(others.map((node) => node.namespace ?? node.package)).toEqual(["world", "world", "rviz2"]);
  appendFileSync(file, "  - id: tb4\n");
  await expect(plan()).rejects.toThrow("fleet generate");
});

test.each(["Twist", "TwistStamped"])(
  "fleet drive publishes a %s, and stops the robot",
  async (name) => {
    const domain = newDomain();
    const peer = startPeer();
    await peer("subscribe", { key: `${domain}/**` });
    const file = fleetFile(`ros: { endpoint: ${shared.tcp}, domain: ${domain} }`);
    const { child, ended } = startCli([
      "fleet",
      "drive",
      file,
      ...(name === "Twist" ? [] : ["--stamped"]),
    ]);
    await until(async () => expect((await peer("received")).length).toBeGreaterThan(2));
    child.kill("SIGINT");
    expect((await ended).code).toBe(0);
    const { name: type, text: definition } = openDefinitions([]).schemaFor(
      `geometry_msgs/msg/${name}`,
    );
    const twistAt = async (index) => {
      const { payload } = (await peer("received")).at(index);
      const fields = await peer("fields_of", { type, definition, payload });
      return fields.twist ?? fields;
    };
    expect(await twistAt(0)).toMatchObject({ linear: { x: 0.15 }, angular: { z: -0.3 } });
    await until(async () =>
      expect(await twistAt(-1)).toMatchObject({ linear: { x: 0 }, angular: { z: 0 } }),
    );
    for (const { key } of await peer("received")) expect(key).toContain(`${domain}/tb1/cmd_vel/`);
  },
);

test("fleet drive fails when its time is up and there never was a router", async () => {
  const endpoint = `tcp/127.0.0.1:${await freePort()}`;
  const args = ["fleet", "drive", fleetFile(), "--ros-endpoint", endpoint, "--duration", "200ms"];
  expect(await cli(args)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no robot was driven"),
  });
});
