/** The Rules and the missions beside a real ROS 2 node. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { visit } from "../rules/support.js";
import { until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { newHost, startEngine, startNode } from "./dds-rig.js";

test("stuck_robot finds the commands by itself, waits for the first, and stores none", async () => {
  const host = await newHost();
  const node = startNode(host);
  const rules = [{ id: "stuck_robot", kind: "stuck_robot", config: { after: "500ms" } }];
  await node("advertise", { topic: "/cmd_vel", type: "geometry_msgs/msg/TwistStamped" });
  await node("advertise", { topic: "/odom", type: "nav_msgs/msg/Odometry" });
  const engine = await startEngine(host, { topics: [{ name: "/odom" }] }, { rules });
  for (const topic of ["/cmd_vel", "/odom"]) await node("await_reader", { topic });
  const alerts = () => visit(engine.dataDir, (store) => store.alerts());
  await until(async () => {
    await node("publish", { topic: "/odom", values: {} });
    const rows = engine.rows("/odom");
    expect(rows.length).toBeGreaterThan(100);
  });
  expect(await alerts()).toEqual([]);
  await until(async () => {
    await node("publish", { topic: "/cmd_vel", values: { twist: { linear: { x: 1 } } } });
    await node("publish", { topic: "/odom", values: {} });
    expect(await alerts()).toMatchObject([{ message: expect.stringMatching(/^told to move/) }]);
  });
  expect(engine.rows("/cmd_vel")).toEqual([]);
});

test("a mission has the result that its action's server gives", async () => {
  const [host, dir] = [await newHost(), scratch()];
  // The result has the layout of Humble's FollowWaypoints.
  mkdirSync(join(dir, "test_msgs/action"), { recursive: true });
  writeFileSync(
    join(dir, "test_msgs/action/Fibonacci.action"),
    "int32 order\n---\nint32[] missed_waypoints\n---\nint32[] sequence\n",
  );
  const measurements = [{ id: "mission", kind: "mission_nav2", config: { action_name: "patrol" } }];
  const engine = await startEngine(
    host,
    { topics: [{ name: "/odom" }] },
    { dir, measurements, ros: { msg_dirs: ["."] } },
  );
  await startNode(host)("act", { action: "/patrol" });
  await until(() =>
    expect(
      engine.rows("/dc/measurement/mission").map(({ data }) => data),
      engine.output.stderr,
    ).toMatchObject([
      { event: "mission_start" },
      { event: "mission_end", outcome: "succeeded", missed_waypoints: [{ index: 2 }] },
    ]),
  );
});
