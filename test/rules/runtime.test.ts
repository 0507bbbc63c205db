import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseConfigObject } from "../../src/config/parse.js";
import { defineCondition, defineRule } from "../../src/index.js";
import { systemClock } from "../../src/support/clock.js";
import { noise, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, ledger, memoryStore, started } from "../support/rig.js";
import {
  alertsIn,
  driving,
  during,
  emitAll,
  handFed,
  inOrder,
  nanos,
  odometryRecords,
  recordsOf,
  START_S,
  twist,
  visit,
} from "./support.js";

const STUCK = { id: "stuck_robot", kind: "stuck_robot" };

async function watching(keys = {}, dir = scratch()) {
  const sink = memoryStore();
  const engine = await started(configFor(dir, [sink], { rules: [STUCK], ...keys }));
  const drive = (topic, samples, extras) =>
    emitAll(engine, odometryRecords(topic, samples, extras));
  const published = (topic = "/dc/alerts") => sink.records.filter((one) => one.topic === topic);
  const events = () => published().map(({ data }) => data.event);
  const faults = async () => (await ledger(engine)).dc_alerts.causes.faults;
  return { engine, dir, drive, published, events, faults, alerts: () => alertsIn(dir) };
}

describe("an Alert", () => {
  test("is a Record on /dc/alerts at each transition, an operator's included", async () => {
    const { dir, drive, published, events } = await watching();
    await drive("/tb2/odom", during(0, 12, { x: 1, y: 2 }));
    await visit(dir, (store) => store.acknowledge(1, systemClock.wallNs()));
    await until(() => expect(events()).toEqual(["stuck", "acknowledged"]));
    await drive("/tb2/odom", during(12, 14, { x: 2, y: 2 }));
    await until(() => expect(events()).toEqual(["stuck", "acknowledged", "recovered"]));
    const [opening] = published();
    expect(opening).toMatchObject({ origin: "tb2", time: nanos(10) });
    expect(opening.data).toMatchObject({ alert_id: 1, robot_id: "tb2", pos_x: 1, pos_y: 2 });
    expect(new Set(published().map(({ id }) => id)).size).toBe(3);
  });

  test("is not doubled by a restart, and resolves if the robot moved meanwhile", async () => {
    const first = await watching();
    for (const robot of ["a", "b"]) await first.drive(`/${robot}/odom`, during(0, 12));
    await visit(first.dir, (store) => store.acknowledge(1, systemClock.wallNs()));
    await first.engine.stop();
    const { drive, alerts, dir, events } = await watching({}, first.dir);
    await drive("/a/odom", during(60, 80));
    await drive("/b/odom", during(60, 62, { x: 5 }));
    expect(await alerts()).toEqual([
      ["a", "stuck_robot", 10, null],
      ["b", "stuck_robot", 10, 60],
    ]);
    expect((await visit(dir, (store) => store.alert(1))).status).toBe("acknowledged");
    await until(() => expect(events()).toEqual(["recovered"]));
  });

  test("that is resolved by hand opens anew if its cause lasts", async () => {
    const rules = [{ ...STUCK, config: { reopen_after: "30s" } }];
    const { dir, drive, alerts, events } = await watching({ rules });
    await drive("/a/odom", during(0, 12));
    await visit(dir, (store) => store.resolve(1, nanos(12)));
    await until(() => expect(events()).toEqual(["stuck", "resolved"]));
    await drive("/a/odom", during(12, 60));
    expect(await alerts()).toEqual([
      ["a", "stuck_robot", 10, 12],
      ["a", "stuck_robot", 41.9, null],
    ]);
  });

  test("resolves although the robot's clock has gone back", async () => {
    const { drive, alerts } = await watching();
    await drive("/a/odom", [...during(0, 12), ...during(-500, -497, driving(1, -500))]);
    expect(await alerts()).toEqual([["a", "stuck_robot", 10, 10]]);
  });

  test("holds its batch back while the store is away, and is stored afterwards", async () => {
    const { engine, dir, drive, alerts } = await watching({
      fleet: { heartbeat_sources: [] },
    });
    await drive("/a/odom", during(0, 2));
    const lock = new Database(join(dir, "dc.sqlite"));
    onTestFinished(() => lock.close());
    lock.exec("CREATE TRIGGER away BEFORE INSERT ON alerts BEGIN SELECT RAISE(FAIL, 'away'); END");
    let isStored = false;
    const storing = drive("/a/odom", during(2, 12)).then(() => (isStored = true));
    await until(() => expect(engine.logged.join()).toMatch(/cannot keep Alerts/));
    expect(isStored).toBe(false);
    lock.exec("DROP TRIGGER away");
    await storing;
    expect(await alerts()).toEqual([["a", "stuck_robot", 10, null]]);
  });

  test("holds no live Source back while the store is unavailable, and is stored afterwards", async () => {
    const { send, plugin, entry } = handFed({ live: true });
    const { dir, published, alerts } = await watching({ plugins: [plugin], sources: [entry] });
    const drive = (samples) => send({ records: odometryRecords("/a/odom", samples) });
    await drive(during(0, 2));
    const lock = new Database(join(dir, "dc.sqlite"));
    onTestFinished(() => lock.close());
    lock.exec("CREATE TRIGGER away BEFORE INSERT ON alerts BEGIN SELECT RAISE(FAIL, 'away'); END");
    await drive(during(2, 12));
    await drive(during(12, 14, { x: 1 }));
    await until(() => expect(published("/a/odom")).toHaveLength(140));
    lock.exec("DROP TRIGGER away");
    await until(async () => expect(await alerts()).toEqual([["a", "stuck_robot", 10, 12]]));
  });

  test("of a backlog has its own times, and can be kept from paging", async () => {
    const { engine, drive, published, alerts } = await watching({
      rules: undefined,
      fleet: {},
      conditions: [
        { id: "current", kind: "compare", config: { key: "late", comparison: "eq", value: false } },
      ],
      measurements: [
        {
          id: "pages",
          kind: "topic",
          config: { topic: "/dc/alerts", timer_based: false, if_all: ["current"] },
        },
      ],
    });
    await drive("/old/odom", [...during(0, 12), ...during(100, 101, driving(0.5, 100, 1))]);
    expect(await alerts()).toEqual([["old", "stuck_robot", 10, 100]]);
    const now = Math.round(Date.now() / 1000) - START_S;
    await drive("/new/odom", during(now - 11, now));
    const stuck = (topic) => published(topic).filter(({ data }) => data.event === "stuck");
    await until(() => expect(stuck("/dc/measurement/pages")).toHaveLength(1));
    await engine.stop();
    expect(stuck().map(({ data }) => data.late)).toEqual([true, false]);
    expect(stuck("/dc/measurement/pages").map(({ data }) => data.robot_id)).toEqual(["new"]);
  });
});

describe("a reading", () => {
  test.each([
    ["its namespace", {}, "/tb9/odom", {}, "tb9"],
    [
      "a listed namespace",
      { fleet: { robots: [{ id: "r" }] } },
      "/r/odometry/raw",
      { origin: "pc" },
      "r",
    ],
    ["its origin", {}, "/base/odom", { origin: "r17" }, "r17"],
    ["the configured origin", { origin: "r18" }, "/base/odom", {}, "r18"],
    [
      "a namespace, on a server",
      { origin: "hq", fleet: { robots: [{ id: "r" }] } },
      "/s/odom",
      {},
      "s",
    ],
    [
      "the engine, not a controller",
      { origin: "hq", fleet: { robots: [{ id: "r" }] } },
      "/diff_controller/odom",
      {},
      "hq",
    ],
    [
      "its origin, on a listed topic",
      { fleet: { odometry: ["/pose"] } },
      "/pose",
      { origin: "r" },
      "r",
    ],
  ])("belongs to %s", async (_, keys, topic, extras, robot) => {
    const { drive, alerts } = await watching(keys);
    await drive(topic, during(0, 11), extras);
    expect(await alerts()).toEqual([[robot, "stuck_robot", 10, null]]);
  });

  test("in the fleet's JSON belongs to its robot_id, and goes by its stamp", async () => {
    const { engine, alerts } = await watching();
    const robot_id = 'a "b"\n__proto__';
    const records = during(0, 25).map(({ t }) => {
      const timestamp = new Date((START_S + t) * 1000).toISOString().replace("Z", "000+00:00");
      const data = { robot_id, timestamp, stamp: 1 + t / 2, position: { x: 0, y: 0 } };
      return { topic: "/robot_odom", data };
    });
    await emitAll(engine, records);
    expect(await alerts()).toEqual([[robot_id, "stuck_robot", 20, null]]);
  });

  test("of each of a robot's topics is judged alone, for one Alert", async () => {
    const first = await watching({ rules: undefined, fleet: {}, origin: "r" });
    const both = ({ engine }, samples) =>
      emitAll(
        engine,
        samples.flatMap((sample) => [
          ...odometryRecords("/wheel_odometry", [sample]),
          ...odometryRecords("/stereo/odometry", [{ ...sample, y: 50 }]),
        ]),
      );
    await both(first, during(0, 12));
    await first.engine.stop();
    const second = await watching({ rules: undefined, fleet: {}, origin: "r" }, first.dir);
    await both(second, [...during(12, 25), ...during(25, 28, driving(0.45, 25))]);
    expect(await second.alerts()).toEqual([["r", "stuck_robot", 10, 25.5]]);
  });

  test("of another topic resolves the Alert of one that has ended", async () => {
    const { drive, alerts } = await watching({ origin: "r" });
    await drive("/odom", during(0, 12));
    await drive("/odometry/filtered", during(12, 80, driving()));
    expect(await alerts()).toEqual([["r", "stuck_robot", 10, 72]]);
  });

  test("that is broken is counted, and stops no other", async () => {
    const { engine, drive, alerts, faults } = await watching();
    await engine.emit("/robot_odom", { robot_id: "a", position: null });
    await engine.emit("/robot_odom", { robot_id: "", position: { x: 0, y: 0 } });
    await engine.emit("/odom_notes", "text");
    await drive(
      "/a/odom",
      during(0, 11, (t) => ({ x: t === 4 ? Number.NaN : 0 })),
    );
    expect(await alerts()).toEqual([["a", "stuck_robot", 10, null]]);
    await until(async () => expect(await faults()).toEqual({ reading: 1, robot: 1 }));
  });
});

describe("a Rule", () => {
  test("takes a robot's own keys", async () => {
    const robots = [
      { id: "slow", rules: { stuck_robot: { after: "15s", severity: "low" } } },
      { id: "parked", rules: { stuck_robot: { enabled: false } } },
    ];
    const rules = [{ ...STUCK, config: { after: "5s", distance: 3 } }];
    const { dir, drive, alerts } = await watching({ rules, fleet: { robots } });
    for (const id of ["slow", "parked", "other"])
      await drive(`/${id}/odom`, during(0, 20, driving(0.1)));
    expect(await alerts()).toEqual([
      ["other", "stuck_robot", 5, null],
      ["slow", "stuck_robot", 15, null],
    ]);
    const severities = (await visit(dir, (store) => store.alerts())).map((one) => one.severity);
    expect(severities).toEqual(["low", "high"]);
  });

  test("counts only while its Condition holds for that robot, and resolves regardless", async () => {
    const { engine, alerts } = await watching({
      conditions: [{ id: "commanded", kind: "moving", config: { odom_topic: "/cmd_vel" } }],
      rules: [{ ...STUCK, config: { if_all: ["commanded"], when: "always" } }],
    });
    const records = inOrder(
      recordsOf("/a/cmd_vel", during(20, 35), () => twist(0.3)),
      odometryRecords("/a/odom", [...during(0, 40), ...during(40, 60, { x: 1 })]),
      odometryRecords("/b/odom", during(0, 35)),
    );
    await emitAll(engine, records);
    expect(await alerts()).toEqual([["a", "stuck_robot", 30, 40]]);
  });

  test("waits for a Condition's answer, and is not silenced by one that fails", async () => {
    const dock = defineCondition({
      kind: "dock",
      create: () => ({
        holds: async ({ x }) => (x > 5 ? Promise.reject(new Error("lost")) : x < 1),
      }),
    });
    const { drive, alerts, faults } = await watching({
      plugins: [dock],
      conditions: [{ id: "docked", kind: "dock" }],
      rules: [{ ...STUCK, config: { if_none: ["docked"] } }],
    });
    for (const x of [0, 2, 6]) await drive(`/at${x}/odom`, during(0, 11, { x }));
    expect((await alerts()).map(([robot]) => robot)).toEqual(["at2", "at6"]);
    await until(async () => expect(await faults()).toEqual({ condition: 110 }));
  });

  test("on another topic is kept apart for each robot", async () => {
    const config = {
      topic: "/battery",
      field: "percentage",
      below: 0.2,
      sustain: 2,
      hysteresis: 0.1,
    };
    const { engine, alerts } = await watching({
      rules: [{ id: "low_battery", kind: "threshold", config }],
      fleet: { robots: [{ id: "a" }, { id: "b" }] },
    });
    const charge = (topic, levels, origin) =>
      levels.map((percentage, t) => ({ topic, data: { percentage }, time: nanos(t), origin }));
    await emitAll(engine, [
      ...charge("/a/battery", [0.5, 0.1, 0.1, 0.1, 0.25, 0.9]),
      ...charge("/b/battery", [0.1, 0.9, 0.1, 0.9]),
      ...charge("/battery", [0.1, 0.1, 0.1], "c"),
      ...charge("/arm/battery", [0.1, 0.1, 0.1], "d"),
    ]);
    expect(await alerts()).toEqual([
      ["c", "low_battery", 2, null],
      ["a", "low_battery", 3, 5],
    ]);
  });

  test("of the user's is edge-triggered, and its failure stops no other", async () => {
    const outside = defineRule({
      kind: "outside",
      create: () => ({
        read({ x }, alert) {
          if (x === 7) throw new Error("unlucky");
          if (x > 5) alert.open("it has left the yard");
          else alert.resolve();
        },
      }),
    });
    const { engine, drive, alerts, faults } = await watching({
      plugins: [outside],
      rules: [{ id: "left", kind: "outside" }, STUCK],
    });
    await drive("/a/odom", [{ t: -3, x: 6 }, { t: -2, x: 7 }, { t: -1, x: 8 }, ...during(0, 11)]);
    expect(await alerts()).toEqual([
      ["a", "left", -3, 0],
      ["a", "stuck_robot", 10, null],
    ]);
    await until(async () => expect(await faults()).toEqual({ rule: 1 }));
    expect(engine.logged.join()).toMatch('the Rule "left" failed: unlucky');
  });

  test("misses a listed robot that never reports, by the clock", async () => {
    const { dir, drive, events } = await watching({
      rules: [{ id: "silent_robot", kind: "silent_robot", config: { after: "300ms", settle: 0 } }],
      fleet: { robots: [{ id: "a", model: "jackal" }] },
    });
    await until(() => expect(events()).toEqual(["opened"]));
    const robots = await visit(dir, (store) => store.robots());
    expect(robots).toMatchObject([{ robot_id: "a", model: "jackal", last_seen: null }]);
    await drive("/a/odom", during(0, 0.1));
    await until(() => expect(events()).toEqual(["opened", "recovered", "opened"]));
  });
});

test("a full log makes no robot silent", async () => {
  const [robot, sink, dir] = [handFed(), memoryStore(), scratch()];
  const keys = { plugins: [robot.plugin], sources: [robot.entry], shipper: { max_size: "1MiB" } };
  const rules = [{ id: "silent_robot", kind: "silent_robot" }];
  // From when it hurries, each of the clock's timers takes a second.
  let [isHurried, skewMs] = [false, 0];
  const clock = {
    ...systemClock,
    monotonicMs: () => systemClock.monotonicMs() + skewMs,
    setTimeout(callback, delayMs) {
      if (!isHurried || delayMs > 1000) return systemClock.setTimeout(callback, delayMs);
      skewMs += 1000;
      return systemClock.setTimeout(callback, 5);
    },
  };
  sink.down = true;
  const engine = await started(configFor(dir, [sink], { ...keys, rules }), { clock });
  const scan = () => ({ topic: "/scan", data: noise(100_000) });
  const sent = during(0, 5).map((sample) =>
    robot.send({ records: [...odometryRecords("/a/odom", [sample]), scan()] }),
  );
  await until(() => expect(engine.logged.join()).toMatch(/is at max_size/));
  isHurried = true;
  await until(() => expect(skewMs).toBeGreaterThan(100_000));
  isHurried = false;
  expect(await alertsIn(dir)).toEqual([]);
  sink.down = false;
  await Promise.all(sent);
});

const NAMINGS = [{ alert_id: 1 }, { covered_alerts: [1] }];

test.each(NAMINGS)("an Alert links to its capture's File, then to its URL: %j", async (naming) => {
  const feeds = ["captures", "uploader", "forwarded"].map((id) => handFed({}, id));
  const [captures, uploader, forwarded] = feeds;
  const { dir, drive } = await watching({
    plugins: feeds.map(({ plugin }) => plugin),
    sources: feeds.map(({ entry }) => entry),
  });
  const file = async () => (await visit(dir, (store) => store.alert(1))).file;
  await drive("/a/odom", during(0, 11));
  const mcap = join(dir, "captures/incident/1.mcap");
  const record_id = `${await visit(dir, (store) => store.eventIdPrefix())}-1`;
  const alert_records = [{ alert_id: 1, record_id }];
  const capture = {
    topic: "/dc/captures",
    data: { ...naming, alert_records, local_paths: { mcap } },
  };
  await forwarded.send({ records: [capture] });
  expect(await file()).toBeNull();
  await captures.send({ records: [capture] });
  expect(await file()).toBe(mcap);
  const data = { outcome: "uploaded", local_path: mcap, remote_path: "s3://bucket/1.mcap" };
  await uploader.send({ records: [{ topic: "/dc/files", data }] });
  expect(await file()).toBe("s3://bucket/1.mcap");
});

test("each role takes the readings of its own Sources", async () => {
  const [storage, detection] = [handFed({}, "storage"), handFed({}, "detection")];
  const { engine, dir, alerts } = await watching({
    plugins: [storage.plugin, detection.plugin],
    sources: [storage.entry, detection.entry],
    fleet: { rule_sources: ["detection"], heartbeat_sources: ["storage"] },
  });
  await storage.send({ records: odometryRecords("/a/odom", during(0, 11, { x: 3 })) });
  await detection.send({ records: odometryRecords("/b/odom", during(0, 11)) });
  await engine.stop();
  expect(await alerts()).toEqual([["b", "stuck_robot", 10, null]]);
  expect(await visit(dir, (store) => store.robots())).toMatchObject([
    { robot_id: "a", pos_x: 3, last_seen: expect.any(String) },
    { robot_id: "b", last_seen: null },
  ]);
});

test.each([
  [{ rules: [{ id: "a", kind: "stuck_robt" }] }, /rules\[0\]\.kind: unknown kind.*stuck_robot/],
  [{ rules: [STUCK, STUCK] }, /rules\[1\]\.id: duplicate/],
  [
    { rules: [{ ...STUCK, config: { if_all: ["x"] } }] },
    /config\.if_all\[0\]: there is no Condition/,
  ],
  [
    { rules: [{ id: "a", kind: "threshold", config: { field: "x" } }] },
    /give below, above or both/,
  ],
  [
    { rules: [{ id: "a", kind: "stuck_variance", config: { min_samples: 11 } }] },
    /above window_size/,
  ],
  [{ fleet: { robots: [{ id: "a" }, { id: "a" }] } }, /fleet\.robots\[1\]\.id: duplicate/],
  [{ fleet: { robots: [{ id: "a", rules: { stuck: {} } }] } }, /rules\.stuck: there is no Rule/],
  [
    { fleet: { robots: [{ id: "a", rules: { pose_jump: { distanc: 1 } } }] } },
    /robots\[0\]\.rules\.pose_jump\.distanc: unknown key.*distance/,
  ],
  [{ fleet: { rule_sources: ["x"] } }, /rule_sources\[0\]: there is no Source/],
  [{ fleet: { store: { kind: "postgres" } } }, /store\.config: give url/],
  [{ fleet: {}, measurements: [{ id: "dc_alerts", kind: "uptime" }] }, /\/dc\/alerts is counted/],
])("the configuration %j is refused", async (config, message) => {
  await expect(parseConfigObject(config)).rejects.toThrow(message);
});
