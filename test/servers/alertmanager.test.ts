/** Against the real Alertmanager, whose pages a webhook receives. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../src/support/clock.js";
import { startHub, startRobot } from "../forward/link-rig.js";
import { goalStatuses, odometryOf, START_S, twist } from "../rules/support.js";
import { until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { configFor, started } from "../support/rig.js";

async function startAlertmanager() {
  const [dir, port, pages] = [scratch(), await freePort(), []];
  const hook = createServer(async (request, response) => {
    pages.push(...(await json(request)).alerts);
    response.end();
  }).listen(0, "127.0.0.1");
  await once(hook, "listening");
  const route = { receiver: "hook", group_by: ["..."], group_wait: "0s", group_interval: "1s" };
  const receivers = [
    { name: "hook", webhook_configs: [{ url: `http://127.0.0.1:${hook.address().port}` }] },
  ];
  writeFileSync(join(dir, "config.yml"), JSON.stringify({ route, receivers }));
  const url = `http://127.0.0.1:${port}`;
  const flags = [
    `--config.file=${dir}/config.yml`,
    `--storage.path=${dir}`,
    `--web.listen-address=127.0.0.1:${port}`,
    "--cluster.listen-address=",
  ];
  const active = async () => (await fetch(`${url}/api/v2/alerts`)).json();
  let child;
  const start = async () => {
    child = spawn("prometheus-alertmanager", flags, {
      stdio: "ignore",
      env: { PATH: process.env.PATH },
    });
    await once(child, "spawn");
    await until(active);
  };
  const stop = () => child.kill("SIGKILL") && once(child, "exit");
  onTestFinished(async () => {
    await stop();
    hook.close();
  });
  await start();
  const paged = (status = "firing") =>
    pages.filter((page) => page.status === status).map(({ labels }) => labels.alertname);
  return { url, active, paged, start, stop };
}

const pagerOf = ({ url }, config = {}) => ({
  id: "pager",
  kind: "alertmanager",
  inputs: ["/dc/alerts"],
  config: { url, ...config },
});

const ESTOP = {
  id: "estop",
  kind: "threshold",
  config: { topic: "/estop", field: "data", above: 0.5, message: "its e-stop is pressed" },
};

test("an open Alert outlives restarts of both sides, and is resolved", async () => {
  const manager = await startAlertmanager();
  const destinations = [pagerOf(manager, { resend_interval: "200ms", labels: { site: "north" } })];
  const config = configFor(scratch(), [], { origin: "r1", rules: [ESTOP], destinations });
  const first = await started(config);
  await first.emit("/estop", { data: true });
  const labels = { alertname: "estop", robot: "r1", severity: "high", site: "north" };
  const isFiring = async () =>
    expect(await manager.active()).toMatchObject([
      { labels, annotations: { description: "its e-stop is pressed" } },
    ]);
  await until(isFiring);
  await first.stop();
  const second = await started(config);
  await until(async () =>
    expect((await second.status()).destinations.pager.connection).toBe("connected"),
  );
  await manager.stop();
  await manager.start();
  await until(isFiring);
  await second.emit("/estop", { data: false });
  await until(() => expect(manager.paged("resolved")).toEqual(["estop"]));
  expect(await manager.active()).toEqual([]);
});

/** Both engines and the robot run ten times as fast as life. */
const SPEED = 10;

function fastClock() {
  const [wallNs, startMs] = [systemClock.wallNs(), systemClock.monotonicMs()];
  const monotonicMs = () => (systemClock.monotonicMs() - startMs) * SPEED;
  return {
    ...systemClock,
    monotonicMs,
    wallNs: () => wallNs + BigInt(Math.round(monotonicMs() * 1e6)),
    setTimeout: (callback, delayMs) => systemClock.setTimeout(callback, delayMs / SPEED),
  };
}

test("a robot's bad day gives exactly three pages: wedged, offline and e-stop", async () => {
  const [manager, clock] = [await startAlertmanager(), fastClock()];
  // At this speed, half a second in which the test is not scheduled is a real silence of 5 s.
  const fleet = { robots: [{ id: "r17", rules: { silent_robot: { after: "25s" } } }] };
  const hub = await startHub(
    { tokens: true },
    { fleet, destinations: [pagerOf(manager)] },
    { clock },
  );
  const kinds = ["stuck_robot", "frozen_odometry", "pose_jump", "diagnostics", "low_battery"];
  const robot = await startRobot(
    hub,
    { token: await hub.enroll("r17"), health_interval: "5s", batch_interval: "1s" },
    {
      rules: [...kinds.map((kind) => ({ id: kind, kind })), ESTOP],
      uplink: { inputs: [{ topic: "/odom", max_rate_hz: 2 }, "/dc/**"] },
      runtime: { clock },
    },
  );
  const state = { x: 0, speed: 0, charge: 0.5, isCharging: false, level: 0, isStopped: false };
  let lastMs = clock.monotonicMs();
  /** Publishes the robot's topics for so many of its seconds. */
  async function live(seconds, change) {
    Object.assign(state, change);
    for (const endMs = clock.monotonicMs() + seconds * 1000; lastMs < endMs; ) {
      await new Promise((resolve) => clock.setTimeout(resolve, 250));
      const nowMs = clock.monotonicMs();
      state.x += (state.speed * (nowMs - lastMs)) / 1000;
      lastMs = nowMs;
      const messages = {
        "/odom": odometryOf({ ...state, t: Number(clock.wallNs()) / 1e9 - START_S }),
        "/battery_state": {
          percentage: state.charge,
          power_supply_status: state.isCharging ? 1 : 2,
        },
        "/diagnostics": { status: [{ name: "motor", level: state.level }] },
        "/estop": { data: state.isStopped },
        ...(state.speed > 0 && { "/cmd_vel": twist(state.speed) }),
      };
      await Promise.all(
        Object.entries(messages).map(([topic, data]) => robot.engine.emit(topic, data)),
      );
    }
  }
  await live(5, { speed: 0.5 });
  await live(15, { speed: 0 });
  await live(12, { charge: 0.1, isCharging: true });
  const { id } = await hub.fleet.silence({
    robot: "r17",
    reason: "maintenance",
    durationMs: 3_600_000,
  });
  await live(5, { charge: 0.9, isCharging: false, level: 2 });
  await live(12, { level: 0 });
  await hub.fleet.unsilence(id);
  await robot.engine.emit("/navigate_to_pose/_action/status", goalStatuses([1, 2]));
  await live(15, {});
  robot.link.isDown = true;
  robot.link.reset();
  await live(40, {});
  await live(50, { isStopped: true });
  robot.link.isDown = false;
  await until(async () => {
    await live(1, {});
    const logs = [...hub.engine.logged, ...robot.engine.logged, ...manager.paged()].join("\n");
    expect(manager.paged("resolved"), logs).toContain("offline_robot");
    expect((await robot.counts()).pending).toBeLessThan(20);
  });
  expect(manager.paged()).toEqual(["stuck_robot", "offline_robot", "estop"]);
  const types = (await hub.fleet.alerts()).map(({ alert_type }) => alert_type).sort();
  expect(types).toEqual(["diagnostics:motor", "estop", "offline_robot", "stuck_robot"]);
}, 120_000);
