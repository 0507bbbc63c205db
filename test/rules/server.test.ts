/** A server's Rules, over the links of its robots. */
import { expect, test } from "vitest";
import { startHub, startRobot } from "../forward/link-rig.js";
import { until } from "../support/basics.js";

const RULES = [
  { id: "silent_robot", kind: "silent_robot", config: { after: "1500ms", periods: 0 } },
  { id: "offline_robot", kind: "offline_robot", config: { after: "2500ms" } },
];

test("a robot is offline when its link is down, and silent only when its odometry stops", async () => {
  const hub = await startHub({ tokens: true }, { rules: RULES, fleet: {} });
  const robot = await startRobot(hub, { token: await hub.enroll("r17") });
  const alerts = async () =>
    (await hub.fleet.alerts()).map((one) => `${one.alert_type} ${one.status}`);
  const driving = setInterval(() => void robot.at(0).catch(() => {}), 100);
  try {
    await until(async () => expect(await hub.fleet.health()).toHaveLength(1));
    await hub.restart();
    const reports = hub.on("/dc/health").length;
    await until(() => expect(hub.on("/dc/health").length).toBeGreaterThan(reports + 1));
    robot.link.isDown = true;
    robot.link.reset();
    await until(async () => expect(await alerts()).toEqual(["offline_robot open"]));
    robot.link.isDown = false;
    await until(async () => expect(await alerts()).toEqual(["offline_robot resolved"]));
  } finally {
    clearInterval(driving);
  }
  await until(async () =>
    expect(await alerts()).toEqual(["silent_robot open", "offline_robot resolved"]),
  );
});
