import { randomBytes } from "node:crypto";
import { createRequire } from "node:module";
import { describe, expect, test } from "vitest";
import { defineRule } from "../../src/index.js";
import { systemClock } from "../../src/support/clock.js";
import { range, until } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { startHub, startRobot } from "./link-rig.js";

const { version } = createRequire(import.meta.url)("../../package.json");

describe("health", () => {
  test("shows in robots, in /metrics and on /dc/health, with the pose ahead of a backlog", async () => {
    const hub = await startHub(
      { tokens: true },
      { fleet: {}, rules: [], console: { listen: "127.0.0.1:0" } },
    );
    const runtime = {
      clock: { ...systemClock, wallNs: () => systemClock.wallNs() - 120n * 10n ** 9n },
    };
    const token = await hub.enroll("r1");
    const robot = await startRobot(hub, { token }, { runtime, badness: { isDown: true } });
    for (const x of range(3)) {
      await robot.at(x);
      await robot.engine.emit("/image", randomBytes(x === 0 ? 10_000 : 2_000_000));
    }
    Object.assign(robot.link, { isDown: false, bytesPerSecond: 100_000 });
    await until(() => expect(hub.on("/odom").length).toBeGreaterThan(0));
    const reports = hub.on("/dc/health").length;
    await until(() => expect(hub.on("/dc/health").length).toBeGreaterThan(reports + 3));
    const [row] = jsonLines((await cli(["robots", "--json", "--data-dir", hub.dir])).stdout);
    const health = { robot_id: "r1", version, machines: 1, losses: {}, alerts: [] };
    expect(row).toMatchObject({ robot_id: "r1", online: true, pos_x: 2, health });
    expect(row.health.backlog.records).toBeGreaterThan(1);
    expect(row.health.disk_free_bytes).toBeGreaterThan(0);
    expect(Math.abs(row.health.clock_offset_s + 120)).toBeLessThan(2);
    expect(hub.health("r1")).toMatchObject({ ...health, pose: { x: 2, y: 0 } });
    expect(hub.health("r1").backlog.age_s).toBeGreaterThan(0);
    const metrics = await (await fetch(new URL("/metrics", hub.engine.consoleUrl))).text();
    expect(metrics).toContain('dc_robot_up{robot="r1"} 1');
    expect(metrics).toContain('dc_robot_position_x_meters{robot="r1"} 2');
    expect((await cli(["robots", "--data-dir", hub.dir])).stdout).toMatch(
      new RegExp(`r1 .* online .* ${version} .* GiB +-\\d+[ms]`),
    );
  });

  test("counts losses by cause, and leaves out a pose that the uplink drops", async () => {
    const hub = await startHub({ tokens: true, max_frame_size: "4KiB" });
    const uplink = { inputs: ["/**", { topic: "/odom", drop: ["pose.pose.position"] }] };
    const robot = await startRobot(hub, { token: await hub.enroll("r1") }, { uplink });
    await robot.at(3);
    await robot.engine.emit("/image", randomBytes(5000));
    await until(() => expect(hub.health("r1").losses).toEqual({ "dead.rejected": 1 }));
    expect(hub.health("r1").pose).toBeNull();
  });

  test("goes on when the robot's position has diverged", async () => {
    const hub = await startHub();
    const robot = await startRobot(hub, { token: await hub.enroll("r1") });
    await robot.at(Number.MAX_VALUE);
    const reports = hub.on("/dc/health").length;
    await until(() => expect(hub.on("/dc/health").length).toBeGreaterThan(reports + 2));
    expect(hub.health("r1").pose).toBeNull();
  });

  test("makes no Records on a server that only relays", async () => {
    const hub = await startHub({});
    await startRobot(hub);
    await until(async () => expect(await hub.fleet.health()).toMatchObject([{ robot_id: "r17" }]));
    expect(Object.keys((await hub.engine.status()).sources)).not.toContain("dc_link");
  });
});

test("two clones are reported as such, and not as a robot that jumps", async () => {
  const rules = [{ id: "pose_jump", kind: "pose_jump" }];
  const hub = await startHub({ tokens: true }, { fleet: {}, rules });
  const token = await hub.enroll("r1");
  const silence = await hub.fleet.silence({ robot: "r1", durationMs: 3_600_000 });
  const clones = [await startRobot(hub, { token }), await startRobot(hub, { token })];
  await until(async () => {
    await Promise.all(clones.map((clone, n) => clone.at(100 * n)));
    expect(await hub.fleet.alerts()).not.toEqual([]);
  });
  expect(await hub.fleet.alerts()).toMatchObject([
    { robot_id: "r1", alert_type: "duplicate_robot" },
  ]);
  expect(hub.engine.logged.join()).toMatch(/2 machines send as r1 at once/);
  await until(() => expect(hub.health("r1").machines).toBe(2));
  // Like any other Alert, it pages if it outlasts its Silence.
  await hub.fleet.unsilence(silence.id);
  await until(() =>
    expect(hub.on("/dc/alerts").map(({ data }) => data.late)).toEqual([true, false]),
  );
});

describe("a robot's Alerts", () => {
  const tooFar = defineRule({
    kind: "too_far",
    create: () => ({ read: ({ x }, alert) => (x > 10 ? alert.open(`at ${x}`) : alert.resolve()) }),
  });
  const watching = { fleet: {}, plugins: [tooFar], rules: [{ id: "too_far", kind: "too_far" }] };
  const statuses = async ({ fleet }) =>
    (await fleet.alerts()).map(({ status }) => status).reverse();
  const has = (end, ...expected) =>
    until(async () => expect(await statuses(end)).toEqual(expected));
  const events = (hub) =>
    hub.on("/dc/alerts").map(({ data }) => `${data.event}${data.late ? " late" : ""}`);
  const minutesAgo = (minutes) => ({ time: systemClock.wallNs() - BigInt(minutes * 6e10) });
  const cut = ({ link }) => Object.assign(link, { isDown: true }).reset();

  async function start(robotKeys = {}) {
    const hub = await startHub({ tokens: true }, watching);
    const token = await hub.enroll("r1");
    return { hub, robot: await startRobot(hub, { token }, { ...watching, ...robotKeys }) };
  }

  test("join the server's list once, though it runs the same Rule", async () => {
    const { hub, robot } = await start();
    await robot.at(11);
    await until(() => expect(hub.health("r1").alerts).toMatchObject([{ type: "too_far" }]));
    await has(hub, "open");
    await robot.at(0);
    await has(hub, "resolved");
    await until(async () =>
      expect((await hub.counts()).causes.filtered).toEqual({ joined_alert: 2 }),
    );
    await until(() => expect(hub.on("/odom")).toHaveLength(2));
    await until(() => expect(events(hub)).toEqual(["opened", "recovered"]));
    expect(await hub.fleet.alerts()).toMatchObject([{ robot_id: "r1", message: "at 11" }]);
  });

  test("of an outage arrive with their times, and only one that still holds is news", async () => {
    const { hub, robot } = await start({ badness: { isDown: true } });
    await robot.at(11, minutesAgo(9));
    await robot.at(0, minutesAgo(8));
    await robot.at(12, minutesAgo(5));
    await has(robot, "resolved", "open");
    await robot.restart();
    robot.link.isDown = false;
    await until(() => expect(hub.on("/odom")).toHaveLength(3));
    await until(() => expect(events(hub)).toEqual(["opened late", "recovered late", "opened"]));
    const times = async ({ fleet }) =>
      (await fleet.alerts()).map((one) => [one.created_at, one.recovered_at]);
    expect(await times(hub)).toEqual(await times(robot));
  });

  test.each([
    ["hub", "robot"],
    ["robot", "hub"],
  ])(
    "are acknowledged and resolved on the %s, across an outage and restarts",
    async (here, there) => {
      // The Alerts travel though the uplink does not list their topic.
      const ends = await start({ uplink: { inputs: ["/other"] } });
      await ends.robot.at(11);
      await has(ends.hub, "open");
      await cli(["ack", "1", "--note", "on my way", "--data-dir", ends[here].dir]);
      await has(ends[there], "acknowledged");
      cut(ends.robot);
      await ends[here].fleet.resolve(1, systemClock.wallNs(), "freed");
      await Promise.all([ends.hub.restart(), ends.robot.restart()]);
      ends.robot.link.isDown = false;
      await has(ends[there], "resolved");
      expect(await ends[there].fleet.alerts()).toMatchObject([
        { acknowledged_note: "on my way", resolved_note: "freed" },
      ]);
      await until(() => expect(events(ends.hub)).toEqual(["opened", "acknowledged", "resolved"]));
      await until(async () => expect(await ends.hub.fleet.owedActions()).toEqual([]));
    },
  );

  test("pass as Records through a server that keeps no fleet", async () => {
    const hub = await startHub({});
    await (await startRobot(hub, {}, watching)).at(11);
    await until(() => expect(events(hub)).toEqual(["opened"]));
    expect(await statuses(hub)).toEqual([]);
  });
});
