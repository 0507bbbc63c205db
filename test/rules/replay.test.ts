import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { writeMcap } from "../support/recordings.js";
import { makeEngine, started } from "../support/rig.js";
import { available, DRIVE_DB3, DRIVE_MCAP, recordingPath } from "../support/sample-recordings.js";
import {
  alertsIn,
  driving,
  during,
  emitAll,
  inOrder,
  messagesOf,
  odometryMessages,
  odometryRecords,
  visit,
} from "./support.js";

/** It stands from 5 to 20 s, has a spike at 25 s, and jumps at 35 s. */
const FAULTY = during(0, 45, (t) => ({
  x: (Math.min(t, 5) + Math.max(t - 20, 0)) * 0.45 + (t >= 35 ? 1 : 0),
  speed: t === 25 ? 3 : t < 5 || t >= 20 ? 0.45 : 0,
}));

const FAULTS = [
  ["tb1", "stuck_robot", 14.8, 20.3],
  ["tb1", "velocity_spike", 25, 30],
  ["tb1", "pose_jump", 35, 40],
];

async function filesOf(...contents) {
  const dir = scratch();
  return Promise.all(contents.map((list, n) => writeMcap(join(dir, `${n}.mcap`), list)));
}

async function replayed(paths, keys = {}) {
  const dir = scratch();
  const sources = [{ id: "bag", kind: "mcap", config: { paths } }];
  const engine = await started({ shipper: { data_dir: dir }, sources, fleet: {}, ...keys });
  await engine.finished();
  await engine.stop();
  return dir;
}

const alertsOf = async (contents, keys) =>
  alertsIn(await replayed(await filesOf(...contents), keys));

test("injected faults give the same Alerts live, in a recording, and in a split one", async () => {
  const dir = scratch();
  const engine = await started({ shipper: { data_dir: dir }, fleet: {} });
  await emitAll(engine, odometryRecords("/tb1/odom", FAULTY));
  await engine.stop();
  expect(await alertsIn(dir)).toEqual(FAULTS);
  const messages = await odometryMessages("/tb1/odom", FAULTY);
  expect(await alertsOf([messages])).toEqual(FAULTS);
  expect(await alertsOf([messages.slice(0, 100), messages.slice(100)])).toEqual(FAULTS);
});

test("a recording's silence goes by its log time, whatever the stamps say", async () => {
  const moving = (t) => ({ ...driving()(t), stamp: t - 1.6e9 });
  const messages = inOrder(
    await odometryMessages("/a/odom", [...during(0, 3, moving), ...during(12, 30, moving)]),
    await odometryMessages("/b/odom", during(0, 20, moving)),
  );
  expect(await alertsOf([messages], { fleet: { robots: [{ id: "c" }] } })).toEqual([
    ["c", "silent_robot", 5, null],
    ["a", "silent_robot", 7.9, 12],
    ["b", "silent_robot", 24.9, null],
  ]);
});

test("the end of a file is no silence, and the next file's start no jump", async () => {
  const runs = [
    await odometryMessages("/a/odom", during(0, 5, driving())),
    await odometryMessages("/b/odom", during(2, 40, driving())),
    await odometryMessages("/a/odom", during(30, 35, driving(0.5, 30, 900))),
  ];
  expect(await alertsOf(runs)).toEqual([]);
});

test("recordings of one topic that overlap in time do not look like jumps", async () => {
  const runs = [0, 0.05].map((from) =>
    odometryMessages(
      "/odom",
      during(from, from + 9, (t) => ({ x: t * (from ? 1 : -1), speed: 1 })),
    ),
  );
  expect(await alertsOf(await Promise.all(runs))).toEqual([]);
});

test("a threshold reads a field of a recorded ROS message", async () => {
  const levels = during(0, 10, (t) => ({ percentage: t < 3 ? 0.5 : 0.125 }), 1);
  const messages = await messagesOf(
    "/battery",
    "sensor_msgs/msg/BatteryState",
    levels,
    ({ percentage }) => ({ percentage }),
  );
  const config = { topic: "/battery", field: "percentage", below: 0.2, sustain: "4s" };
  const rules = [{ id: "low_battery", kind: "threshold", config }];
  expect(await alertsOf([messages], { rules, origin: "r" })).toEqual([
    ["r", "low_battery", 7, null],
  ]);
});

test("an Alert links to the File of the capture that it triggers", async () => {
  const paths = await filesOf(await odometryMessages("/tb1/odom", during(0, 15)));
  const captures = [
    {
      id: "incident",
      config: { topics: ["/tb1/odom"], alerts: ["stuck_robot"], before: "3s", after: "2s" },
    },
  ];
  const dir = await replayed(paths, { captures });
  const [{ file }] = await visit(dir, (store) => store.alerts());
  expect(jsonLines((await cli(["cat", file, "--topic", "/tb1/odom"])).stdout)).toHaveLength(51);
});

test("replay prints the Alerts of its own recordings, and doubles none", async () => {
  const later = during(500, 512);
  const [faulty, parked] = await filesOf(
    await odometryMessages("/tb1/odom", FAULTY),
    await odometryMessages("/tb1/odom", later),
  );
  const dir = scratch();
  const replay = (...args) => cli(["replay", "--data-dir", dir, ...args]);
  expect((await replay(faulty)).stdout).toMatch(/tb1 +stuck_robot +14\.8 s +20\.3 s/);
  const { alerts } = JSON.parse((await replay(parked, "--json")).stdout);
  expect(alerts).toMatchObject([{ id: 4, robot_id: "tb1", status: "open" }]);
  const again = await replay(faulty, "--again");
  expect(again).toMatchObject({ code: 0, stdout: expect.stringMatching(/^3 Alerts/m) });
  expect(await alertsIn(dir)).toEqual([...FAULTS, ["tb1", "stuck_robot", 510, null]]);
});

describe("a robot's recordings", () => {
  test.each(
    available([
      [DRIVE_MCAP, [[25, 27.55]]],
      [DRIVE_DB3, [[25, 27.55]]],
      ["husky-parking-lot.mcap", [[245.6, 247.7]]],
      ["ardrone-flight.mcap", [[133.8]]],
      ["wheel-and-stereo-odometry.mcap", []],
      ["jackal-sim.mcap", []],
      ["turtlebot3-roomba-sim.db3", []],
      ["turtlebot3-teleop-sim.mcap", []],
      ["turtlebot3-walker-sim.mcap", []],
    ]),
  )("%s has the standstills %j and no other Alert", async (name, standstills) => {
    const dir = scratch();
    const sources = [{ id: "bag", kind: "mcap", config: { paths: [await recordingPath(name)] } }];
    const engine = await makeEngine({ shipper: { data_dir: dir }, sources, fleet: {} });
    let firstMs;
    engine.records("/**odom**").subscribe(({ time }) => (firstMs ??= Number(time) / 1e6));
    await engine.start();
    await engine.finished().finally(() => engine.stop());
    const alerts = (await visit(dir, (store) => store.alerts())).map((alert) => [
      alert.alert_type,
      ...[alert.created_at, alert.resolved_at ?? []]
        .flat()
        .map((at) => (Date.parse(at) - firstMs) / 1000),
    ]);
    const near = (times) => ["stuck_robot", ...times.map((time) => expect.closeTo(time, 1))];
    expect(alerts).toEqual(standstills.map(near));
  });
});
