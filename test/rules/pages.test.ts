/** What pages, and what does not. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parseConfigObject } from "../../src/config/parse.js";
import { defineRule } from "../../src/index.js";
import { systemClock } from "../../src/support/clock.js";
import { range, until } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { recordings, scratch } from "../support/files.js";
import { writeMcap } from "../support/recordings.js";
import { configFor, memoryStore, started } from "../support/rig.js";
import {
  driving,
  during,
  emitAll,
  goalStatuses,
  inOrder,
  messagesOf,
  odometryMessages,
  odometryRecords,
  recordsOf,
  START_S,
  secondsOf,
  twist,
  visit,
} from "./support.js";

const odom = (...samples) => odometryRecords("/odom", samples.flat());
const commands = (samples, x, z = 0, topic = "/cmd_vel") =>
  recordsOf(topic, samples, () => twist(x, z));
const goal = (t, status) =>
  recordsOf("/navigate_to_pose/_action/status", [{ t }], () => goalStatuses([1, status]));
const only = (kind, config = {}) => ({ rules: [{ id: kind, kind, config }] });

async function robot(keys = {}, dir = scratch()) {
  const [sink, time] = [memoryStore(), { skewMs: 0 }];
  const clock = { ...systemClock, monotonicMs: () => systemClock.monotonicMs() + time.skewMs };
  const engine = await started(configFor(dir, [sink], { origin: "r", fleet: {}, ...keys }), {
    clock,
  });
  const events = () =>
    sink.records.filter(({ topic }) => topic === "/dc/alerts").map(({ data }) => data);
  const pages = () =>
    events()
      .filter(({ late }) => !late)
      .map(({ event }) => event);
  const rows = async () => (await visit(dir, (store) => store.alerts())).reverse();
  return {
    engine,
    dir,
    time,
    events,
    pages,
    rows,
    send: (...lists) => emitAll(engine, inOrder(...lists)),
  };
}

/** Such as `["stuck_robot 10", "pose_jump 3-8"]`. */
async function alertsOf(lists, keys = {}) {
  const { send, rows, engine } = await robot(keys);
  await send(...lists);
  await engine.stop();
  const span = (row) => [row.created_at, row.resolved_at ?? []].flat().map(secondsOf).join("-");
  return (await rows()).map((row) => `${row.alert_type} ${span(row)}`);
}

/** Seeded, and about normal. */
function noise(n) {
  const uniform = (k) => Math.abs((Math.sin(n * 12.9898 + k * 78.233) * 43758.5453) % 1);
  return [1, 2, 3, 4].reduce((sum, k) => sum + uniform(k) - 0.5, 0) * 1.7;
}

const LOST = {
  pose: { pose: { position: { x: 0, y: 0, z: 0 }, orientation: { x: 0, y: 0, z: 0, w: 0 } } },
};
const charging = recordsOf("/battery_state", during(0, 30, {}, 1), () => ({
  power_supply_status: 1,
}));

describe("the default Rules", () => {
  test.each([
    [
      "is told to stop",
      [odom(during(0, 30)), commands(during(0, 3), 0.3), commands([{ t: 3 }], 0)],
    ],
    ["gets no more commands", [odom(during(0, 30)), commands(during(0, 3), 0.3)]],
    ["has reached its goal", [odom(during(0, 30)), goal(0, 2), goal(5, 4)]],
    ["charges", [odom(during(0, 30)), charging]],
    ["is told to creep", [odom(during(0, 30, driving(0.005))), commands(during(0, 30), 0.005)]],
    ["leaves its twist at zero", [odom(during(0, 20, (t) => ({ x: 3 * t })))]],
    [
      "has a noisy position",
      [odom(during(0, 60, (t) => ({ x: t + 0.3 * noise(t), y: 0.3 * noise(-t), speed: 1 })))],
    ],
    ["rides a lift", [odom(during(0, 30, (t) => ({ z: t / 2 })))]],
    [
      "loses track",
      [odom(during(0, 5, driving()), during(5, 20, LOST), during(20, 25, driving(0.5, 20, 40)))],
    ],
    [
      "loses track with its camera while its wheels turn",
      [
        odom(during(0, 25, driving())),
        odometryRecords("/vo/odom", [
          ...during(0, 5, driving()),
          ...during(5, 20, { pose: { ...LOST.pose, covariance: [9999] } }),
          ...during(20, 25, driving()),
        ]),
      ],
    ],
    [
      "drives, is told to stop, and stands",
      [
        odom(during(0, 5, driving()), during(5, 30, { x: 2.5 })),
        commands(during(0, 5), 0.5),
        commands([{ t: 5 }], 0),
      ],
    ],
    [
      "doubts its pose",
      [odom(during(0, 5, driving()), during(5, 20, { x: 9, pose: { covariance: [1e6] } }))],
    ],
  ])("open nothing for a robot that %s", async (_, lists) => {
    expect(await alertsOf(lists)).toEqual([]);
  });

  const drives = during(0, 5, driving());
  test.each([
    ["is told to turn", [odom(during(0, 30)), commands(during(5, 30), 0, 0.5)], "stuck_robot 15"],
    [
      "has a controller's topic",
      [odom(during(0, 30)), commands(during(5, 30), 0.3, 0, "/base_controller/cmd_vel")],
      "stuck_robot 15",
    ],
    [
      "has a goal and gets zeros",
      [odom(during(0, 30)), goal(2, 2), commands(during(0, 30), 0)],
      "stuck_robot 12",
    ],
    [
      "has a first pose that is far away",
      [odom([{ t: 0, x: 1e9, speed: 0.5 }], during(0.1, 4, driving()))],
      "pose_jump 0.1",
    ],
    [
      "spins its wheels while its lidar sees no motion",
      [
        odometryRecords("/wheel/odom", during(0, 15, driving())),
        odometryRecords("/lidar/odom", during(0, 15)),
      ],
      "stuck_robot 10",
    ],
    [
      "always has a huge covariance",
      [odom(during(0, 12, { x: 9, pose: { covariance: [1e6] } }))],
      "stuck_robot 10",
    ],
    [
      "repeats a message",
      [odom(drives, during(5, 20, { x: 2.45, speed: 0.5, stamp: 4.9 }))],
      "frozen_odometry 9.9",
    ],
    [
      "has a frozen stamp",
      [
        odom(
          drives,
          during(5, 20, (t) => ({ ...driving()(t), stamp: 4.9 })),
        ),
      ],
      "frozen_odometry 9.9",
    ],
    ["has a NaN pose", [odom(drives, during(5, 20, { x: Number.NaN }))], "frozen_odometry 9.9"],
    [
      "jumps with a twist of zero",
      [odom(during(0, 4, (t) => ({ x: 3 * t + (t >= 3 ? 2 : 0) })))],
      "pose_jump 3",
    ],
  ])("open one Alert for a robot that %s", async (_, lists, alert) => {
    expect(await alertsOf(lists)).toEqual([alert]);
  });

  test.each([
    ["one stop command", commands([{ t: 5 }], 0), []],
    ["commands to turn", commands(during(5, 30), 0, 0.5), [expect.stringMatching(/^stuck_robot /)]],
  ])("behind a Condition on the commands, judge a standstill after %s", async (_, told, alerts) => {
    const config = { odom_topic: "/cmd_vel", speed_threshold: 0.01 };
    const keys = {
      conditions: [{ id: "commanded", kind: "moving", config }],
      ...only("stuck_robot", { if_all: ["commanded"] }),
    };
    const lists = [odom(drives, during(5, 30, { x: 2.5 })), commands(during(0, 5), 0.5), told];
    expect(await alertsOf(lists, keys)).toEqual(alerts);
  });

  test("say when they judge by standstill, and open again after a second boot into 1970", async () => {
    const { send, rows } = await robot(only("stuck_robot"));
    const boot = [...during(60, 75), ...during(75, 80, driving(1, 75))].map((one) => ({
      ...one,
      t: one.t - START_S,
    }));
    for (const _ of [1, 2]) await send(odom(boot));
    expect((await rows()).map(({ message }) => message)).toEqual(
      Array(2).fill(expect.stringMatching("judged by standstill")),
    );
  });

  test("subscribe to commands beside a ROS Source, and offer them to nothing else", async () => {
    const own = { endpoint: "tcp/127.0.0.1:1", domain: 7, topics: [{ name: "/odom" }] };
    const { sources } = await parseConfigObject({
      fleet: {},
      sources: [{ id: "ros", kind: "ros2_live", config: own }],
    });
    expect(sources[1]).toMatchObject({
      id: "dc_rules",
      config: { endpoint: own.endpoint, domain: 7 },
    });
    expect(sources[1].config.topics.map(({ name }) => name)).toContain("/**/cmd_vel");
    expect(sources[1].definition.topics(sources[1].config)).toEqual([]);
  });
});

describe("a replay", () => {
  const replay = async (dir, messages) => {
    const path = await writeMcap(join(scratch(), "in.mcap"), messages);
    const { alerts } = JSON.parse(
      (await cli(["replay", path, "--json", "--data-dir", dir])).stdout,
    );
    return alerts.map(({ id, alert_type }) => `${id} ${alert_type}`);
  };

  test("takes neither the wait for a first command nor a log time of 0 for a fault", async () => {
    const moves = await odometryMessages("/odom", during(0, 20));
    const late = await messagesOf(
      "/cmd_vel",
      "geometry_msgs/msg/TwistStamped",
      during(18, 20),
      () => ({ twist: twist(1) }),
    );
    const early = moves.map((message, n) => (n < 3 ? { ...message, time: 0n } : message));
    expect(await replay(scratch(), inOrder(early, late))).toEqual([]);
  });

  test("gives a second robot's recording in one folder its own Alert", async () => {
    const dir = scratch();
    expect(await replay(dir, await odometryMessages("/odom", during(0, 15)))).toEqual([
      "1 stuck_robot",
    ]);
    expect(await replay(dir, await odometryMessages("/odom", during(0, 14)))).toEqual([
      "2 stuck_robot",
    ]);
  });

  // The tests above have each of these situations, made in code.
  const cases = join(recordings, "../cases");
  const names = existsSync(cases)
    ? readdirSync(cases).filter((name) => name.startsWith("alert-"))
    : [];
  test.runIf(names.length > 0).each(names)("of the case %s has its Alerts", async (name) => {
    const {
      command,
      alerts,
      never = [],
    } = JSON.parse(readFileSync(join(cases, name, "expected.json"), "utf8"));
    const dir = scratch();
    expect(
      await cli([...command.split(" "), "--data-dir", dir], { cwd: join(cases, name) }),
    ).toMatchObject({ code: 0 });
    const types = [
      ...new Set((await visit(dir, (store) => store.alerts())).map((one) => one.alert_type)),
    ];
    expect(types).toEqual(alerts ?? types.filter((type) => !never.includes(type)));
  });
});

describe("other Rules", () => {
  const statuses = (samples, name) =>
    recordsOf("/diagnostics", samples, ({ level }) => ({
      status: [{ name, level, message: "hot" }],
    }));

  test("diagnostics has one Alert for each part, however it flaps and whoever shares the topic", async () => {
    const lists = [
      statuses(
        during(0, 30, (t) => ({ level: t >= 2 && t < 13 && t % 2 === 0 ? 2 : 0 }), 1),
        "motor",
      ),
      statuses(
        during(0.5, 30, (t) => ({ level: t > 5 ? 3 : 1 }), 1),
        "lidar",
      ),
    ];
    expect(await alertsOf(lists, only("diagnostics"))).toEqual([
      "diagnostics:motor 2-13",
      "diagnostics:lidar 5.5",
    ]);
  });

  test("a part's Alert is resolved by a later run", async () => {
    const first = await robot(only("diagnostics"));
    await first.send(statuses([{ t: 0, level: 2 }], "motor"));
    await first.engine.stop();
    const { send, rows } = await robot(only("diagnostics"), first.dir);
    await send(statuses(during(10, 20, { level: 0 }, 1), "motor"));
    expect(await rows()).toMatchObject([{ status: "resolved", message: "motor is at ERROR: hot" }]);
  });

  test("topic_rate finds a sensor that stops or slows, and passes over commands", async () => {
    const ticks = (topic, ...samples) => recordsOf(topic, samples.flat(), () => ({}));
    const lists = [
      ticks("/scan", during(0, 10)),
      ticks("/imu", during(0, 20), during(20, 40, {}, 2)),
      ticks("/camera/image", during(0, 40)),
      commands(during(0, 10), 1),
    ];
    expect(await alertsOf(lists, only("topic_rate"))).toEqual([
      expect.stringMatching(/^topic_rate:\/scan 1[23]/),
      expect.stringMatching(/^topic_rate:\/imu 2[34]/),
    ]);
    const given = only("topic_rate", { topic: "/camera/image", min_rate_hz: 15 });
    expect(await alertsOf(lists, given)).toEqual([expect.stringMatching(/^topic_rate 5/)]);
  });

  test("topic_rate watches a sensor however many other topics came first", async () => {
    const others = range(300).map((n) => recordsOf(`/other_${n}`, [{ t: 0 }], () => ({})));
    const scan = recordsOf("/scan", during(1, 10), () => ({}));
    const alerts = await alertsOf([...others, scan, odom(during(0, 20))], only("topic_rate"));
    expect(alerts).toEqual([expect.stringMatching(/^topic_rate:\/scan/)]);
  });

  test.each([1, 100])("low_battery opens only off the charger, on a scale to %i", async (full) => {
    const battery = recordsOf("/battery_state", during(0, 40, {}, 1), ({ t }) => ({
      percentage: full * (t < 2 ? 0.9 : 0.1),
      power_supply_status: t < 20 || t >= 30 ? 1 : 2,
    }));
    expect(await alertsOf([battery], only("low_battery"))).toEqual(["low_battery 25-30"]);
  });

  test("a Condition on a topic's latest value goes stale", async () => {
    const config = {
      topic: "/mode",
      key: "data",
      comparison: "eq",
      value: "idle",
      stale_after: "5s",
    };
    const keys = {
      ...only("stuck_robot", { if_none: ["idle"] }),
      conditions: [{ id: "idle", kind: "latest", config }],
    };
    const modes = recordsOf("/mode", during(0, 16, {}, 1), () => ({ data: "idle" }));
    expect(await alertsOf([modes, odom(during(0, 40))], keys)).toEqual(["stuck_robot 30.1"]);
  });

  test("a Rule's timer runs without Records, and its message can be a template", async () => {
    const overdue = defineRule({
      kind: "overdue",
      inputs: () => [{ topic: "/job" }],
      create() {
        let dueMs = Number.POSITIVE_INFINITY;
        return {
          receive({ time }) {
            dueMs = Number(time) / 1e6 + 300;
          },
          tick: (nowMs, alert) => nowMs > dueMs && alert.open("too slow"),
        };
      },
    });
    const estop = {
      topic: "/estop",
      field: "data",
      above: 0.5,
      message: "{robot} was stopped by {by}",
    };
    const rules = [
      { id: "overdue", kind: "overdue" },
      { id: "estop", kind: "threshold", config: estop },
    ];
    const { engine, rows } = await robot({ plugins: [overdue], rules });
    await engine.emit("/estop", { data: true, by: "the bumper" });
    await engine.emit("/job", {});
    await until(async () =>
      expect((await rows()).map(({ message }) => message)).toEqual([
        "r was stopped by the bumper",
        "too slow",
      ]),
    );
  });

  test("a field that the type lacks stops the start, and one that JSON lacks is named in the status", async () => {
    const config = { topic: "/battery", field: "percentge", below: 0.2 };
    await expect(
      robot(only("threshold", { ...config, type: "sensor_msgs/msg/BatteryState" })),
    ).rejects.toThrow(/rules\[0\]\.config\.field: .*no field "percentge".*percentage/);
    const { send, engine } = await robot(only("threshold", config));
    await send(recordsOf("/battery", during(0, 1), () => ({ percentage: 1 })));
    expect((await engine.status()).sources.dc_alerts.warnings).toEqual([
      expect.stringMatching(/"threshold".*"percentge"/),
    ]);
  });
});

describe("paging", () => {
  const stuckNow = () =>
    odom(
      during(Math.round(Date.now() / 1000) - START_S - 11, Math.round(Date.now() / 1000) - START_S),
    );

  test("of a backlog, only the Alert that still holds pages, and its end does too", async () => {
    const { send, time, events, pages } = await robot(only("stuck_robot"));
    await send(odom(during(0, 12)));
    await send(odom(during(12, 14, driving(1, 12)), during(14, 30, { x: 2 })));
    await until(() => expect(events().map(({ late }) => late)).toEqual([true, true, true]));
    time.skewMs += 6000;
    await until(() => expect(pages()).toEqual(["stuck"]));
    expect(events().at(-1)).toMatchObject({ alert_id: 2, repeated: true });
    await send(odom(during(30, 32, driving(1, 30, 2))));
    await until(() => expect(pages()).toEqual(["stuck", "recovered"]));
  });

  test("a Silence mutes at once and across a restart, and what outlasts it pages once", async () => {
    const first = await robot(only("stuck_robot"));
    const command = async (...args) =>
      jsonLines((await cli([...args, "--json", "--data-dir", first.dir])).stdout);
    await visit(first.dir, (store) => store.robots());
    const made = await command(
      "silence",
      "r",
      "--for",
      "1h",
      "--type",
      "stuck_robot",
      "--reason",
      "new wheel",
    );
    await first.send(stuckNow());
    await until(() => expect(first.events()).toMatchObject([{ late: true, silenced: true }]));
    await first.engine.stop();
    const { pages } = await robot(only("stuck_robot"), first.dir);
    expect(await command("silences")).toEqual(made);
    expect(pages()).toEqual([]);
    await command("unsilence", "1");
    await until(() => expect(pages()).toEqual(["stuck"]));
  });
});

test("the report adds up a robot's day once, without its gaps and jumps", async () => {
  const measurements = [
    { id: "mission", kind: "mission_nav2" },
    { id: "takeover", kind: "intervention", config: { mode_topic: "/mode" } },
  ];
  const { send, engine, dir } = await robot({ ...only("pose_jump"), measurements });
  const way = odom(
    during(0, 10.1, driving(1)),
    during(10.1, 20.1, driving(1, 0, 50)),
    during(100, 110.1, driving(1, 0, 70)),
  );
  await send(
    way,
    goal(1, 2),
    goal(9, 6),
    recordsOf(
      "/mode",
      [
        { t: 1, m: "autonomous" },
        { t: 2, m: "teleop" },
      ],
      ({ m }) => ({ data: m }),
    ),
  );
  await engine.stop();
  const again = await robot(only("pose_jump"), dir);
  await again.send(way);
  await again.engine.stop();
  const rows = jsonLines((await cli(["report", "--json", "--data-dir", dir])).stdout);
  expect(rows[0]).toMatchObject({
    robot_id: "r",
    day: "2023-11-14",
    distance_m: 29.9,
    moving_s: 29.9,
    alerts: 1,
    mean_time_to_resolve_s: 5,
  });
  const total = (column) => rows.reduce((sum, row) => sum + row[column], 0);
  expect([total("missions_aborted"), total("interventions")]).toEqual([1, 1]);
  const csv = await cli(["report", "--csv", "--until", "2023-11-15", "--data-dir", dir]);
  expect(csv.stdout).toMatch(/^robot_id,day,distance_m,.*\nr,2023-11-14,29\.9,.*\n$/);
});
