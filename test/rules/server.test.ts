/** A server's Rules, over the links of its robots. */

import { expect, test } from "vitest";
import { TokenStore } from "../../src/storage/tokens.js";
import { systemClock } from "../../src/support/clock.js";
import { startHub, startRobot } from "../forward/link-rig.js";
import { range, until } from "../support/basics.js";
import { twist } from "./support.js";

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

test("a robot whose token is revoked is not offline", async () => {
  const rules = [{ id: "offline_robot", kind: "offline_robot", config: { after: "600ms" } }];
  const hub = await startHub({ tokens: true }, { rules, fleet: {} });
  const robot = await startRobot(hub, { token: await hub.enroll("r17") });
  await until(async () => expect(await hub.fleet.health()).toHaveLength(1));
  await robot.engine.stop();
  await until(async () => expect(await hub.fleet.alerts()).toMatchObject([{ status: "open" }]));
  const tokens = new TokenStore(hub.dir);
  tokens.revoke("r17", new Date().toISOString());
  tokens.close();
  await until(async () => expect(await hub.fleet.alerts()).toMatchObject([{ status: "resolved" }]));
});

test.each([
  [true, []],
  [false, ["stuck_robot"]],
])("a parked robot's first backlog is left to its own Rule, if on: %s", async (enabled, types) => {
  const stuck = { id: "stuck_robot", kind: "stuck_robot" };
  const hub = await startHub({ tokens: true }, { rules: [stuck], fleet: {} });
  const robot = await startRobot(
    hub,
    { token: await hub.enroll("r17") },
    {
      rules: [{ ...stuck, config: { enabled } }],
      uplink: { inputs: ["/odom"] },
      badness: { isDown: true },
    },
  );
  const secondsAgo = (seconds) => ({ time: systemClock.wallNs() - BigInt(seconds * 1e9) });
  await robot.engine.emit("/cmd_vel", twist(0, 0), secondsAgo(31));
  await Promise.all(range(30).map((n) => robot.at(0, secondsAgo(30 - n))));
  robot.link.isDown = false;
  await until(() => expect(hub.on("/odom")).toHaveLength(30));
  expect((await hub.fleet.alerts()).map(({ alert_type }) => alert_type)).toEqual(types);
  await until(() => expect(hub.health("r17")).toBeDefined());
  expect(hub.health("r17").rules).toEqual(enabled ? ["stuck_robot"] : undefined);
});
