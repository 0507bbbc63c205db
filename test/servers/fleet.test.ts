import { join } from "node:path";
import { expect, test } from "vitest";
import { partitionOf } from "../../src/protocols/kafka/partitioner.js";
import { writeOdometry } from "../fleet/support.js";
import { range } from "../support/basics.js";
import { startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { brokerRelay } from "./delivery-rig.js";
import {
  committed,
  eventually,
  expectMembers,
  fleetOnServers,
  produce,
  reading,
} from "./fleet-rig.js";
import { brokers, messagesOf, newTopic } from "./kafka-rig.js";
import { column, port, sql, url } from "./questdb-rig.js";
import { tcpRelay } from "./tcp-relay.js";
import { newDomain, shared } from "./zenoh-rig.js";

const rule = (kind, config) => ({ id: kind, kind, config });
const T0 = Date.UTC(2024, 4, 17, 9, 30);

test("after a kill the other process takes over, with nothing lost, doubled or left open", async () => {
  const rules = [rule("stuck_robot", { after: "2s" }), rule("silent_robot", { after: "3s" })];
  const fleet = await fleetOnServers({ robots: [], rules, kafka: { session_timeout: "4s" } });
  const [doomed] = [fleet.start("storage,detection"), fleet.start("storage,detection")];
  await eventually(() =>
    Promise.all([fleet.storage, fleet.detection].map((group) => expectMembers(group, 2))),
  );
  // Each partition has a robot that stays stuck, and one that moves on during the takeover.
  const ids = range(40, 1).map((number) => `robot_${number}`);
  const pairs = range(6).map((at) => ids.filter((id) => partitionOf(id, 6) === at).slice(0, 2));
  const faults = pairs.flatMap(([stays, moves]) => [
    `--fault=stuck:${stays}@0`,
    `--fault=stuck:${moves}@0+6s`,
  ]);
  const mock = fleet.json("fleet", "mock", "--robots=40", "--rate=10", "--duration=13", ...faults);
  const alerts = () =>
    fleet.sql("SELECT robot_id, alert_type, status FROM alerts ORDER BY status, robot_id");
  await eventually(async () => expect((await alerts()).length).toBeGreaterThanOrEqual(12));
  doomed.child.kill("SIGKILL");

  expect(await mock).toMatchObject([{ readings: 5200 }]);
  const endedAt = new Date().toISOString();
  for (const group of [fleet.storage, fleet.detection]) {
    await eventually(async () => expect(await committed(group, fleet.topic)).toBe(5200));
  }
  expect(await fleet.rows()).toBe(5200);
  const stuck = (status, side) =>
    pairs
      .map((pair) => pair[side])
      .sort()
      .map((robot_id) => ({ robot_id, alert_type: "stuck_robot", status }));
  expect((await alerts()).filter(({ alert_type }) => alert_type === "stuck_robot")).toEqual([
    ...stuck("open", 0),
    ...stuck("resolved", 1),
  ]);
  const early = `SELECT robot_id FROM alerts WHERE alert_type = 'silent_robot' AND created_at < '${endedAt}'`;
  expect(await fleet.sql(early)).toEqual([]);
}, 120_000);

test("a broker's outage makes no robot look silent", async () => {
  const relay = await brokerRelay(brokers);
  const rules = [rule("silent_robot", { after: "1s" })];
  const fleet = await fleetOnServers({ robots: [], rules }, { KAFKA_BOOTSTRAP: relay.address });
  const detection = fleet.start("detection");
  await eventually(() => expectMembers(fleet.detection, 1));
  startCli(["fleet", "mock", "--robots=3", "--rate=10"], fleet.where);
  const read = () => committed(fleet.detection, fleet.topic);
  await eventually(async () => expect(await read()).toBeGreaterThan(10));
  relay.down();
  const downMs = Date.now();
  await eventually(() =>
    expect([detection.output.stderr.includes("cannot read"), Date.now() - downMs > 2500]).toEqual([
      true,
      true,
    ]),
  );
  await relay.up();
  const before = await read();
  await eventually(async () => expect(await read()).toBeGreaterThan(before + 120));
  expect(await fleet.sql("SELECT * FROM alerts")).toEqual([]);
});

test("storage adopts a table without deduplication, and commits only what QuestDB confirms", async () => {
  const relay = await tcpRelay(port);
  const fleet = await fleetOnServers({ robots: [] }, { QUESTDB_HTTP_PORT: relay.port });
  const fields = "pos_x=1,pos_y=2,pos_z=0,vel_x=0.25,vel_y=0,ang_vel_z=0.5";
  const body = `${fleet.odom},robot_id=old ${fields} ${T0}000000\n`;
  expect((await fetch(`${url}/write`, { method: "POST", body })).status).toBe(204);
  const odd = ['a "b", c=d\\', "line\nbreak", "röbot'); DROP TABLE robots;--", "__proto__"];
  const sparse = { position: { x: 3, y: 4 }, linear_velocity: { x: 5 }, orientation: undefined };
  const messages = [
    reading("old", T0, { x: 1 }),
    ...odd.map((id) => reading(id, T0)),
    reading("sparse", T0, sparse),
  ];
  await newTopic({ topic: fleet.topic, numPartitions: 2 });
  await produce(fleet.topic, [...messages, ...messages]);
  relay.down();
  const storage = fleet.start("storage");
  await eventually(async () => {
    const [status] = await fleet.json("status", "--data-dir", storage.folder);
    expect(status.destinations.questdb).toMatchObject({
      pending: 12,
      last_error: expect.any(String),
    });
  });
  expect(await committed(fleet.storage, fleet.topic)).toBe(0);

  await relay.up();
  await eventually(async () => expect(await committed(fleet.storage, fleet.topic)).toBe(12));
  const ids = ["old", "sparse", ...odd].sort();
  expect((await column(`SELECT robot_id FROM ${fleet.odom}`)).sort()).toEqual(ids);
  expect(await sql(`${fleet.odom} WHERE robot_id = 'sparse'`)).toEqual([
    {
      ...{ robot_id: "sparse", timestamp: "2024-05-17T09:30:00.000000Z" },
      ...{ pos_x: 3, pos_y: 4, pos_z: 0, vel_x: 5, vel_y: 0, ang_vel_z: 0.5 },
    },
  ]);
  await eventually(async () =>
    expect((await fleet.sql("TABLE robots")).map((row) => row.robot_id).sort()).toEqual(ids),
  );
});

test("a malformed message reaches the dead-letter topic once, whichever roles run", async () => {
  const fleet = await fleetOnServers({ robots: [], rules: [rule("stuck_robot", {})] });
  const bad = (value) => ({ key: "tb1", value });
  const empty = reading("tb1", T0, { position: {} });
  await newTopic({ topic: fleet.topic, numPartitions: 3 });
  // Without keys, one robot's readings lie in every partition.
  const standing = range(60).map((step) => ({
    ...reading("tb2", T0 + 200 * step, { linear_velocity: { x: 0 } }),
    key: null,
    partition: step % 3,
  }));
  await produce(fleet.topic, [
    empty,
    bad(Buffer.of(0xff, 0x41)),
    bad("x".repeat(900_000)),
    ...standing,
  ]);
  const letters = async () => (await messagesOf(fleet.dlq)).map(({ value }) => JSON.parse(value));
  const caughtUp = (group, count) =>
    eventually(async () => expect(await committed(group, fleet.topic)).toBe(count));

  const detection = fleet.start("detection");
  await caughtUp(fleet.detection, 63);
  expect((await letters()).sort((left, right) => left.offset - right.offset)).toMatchObject([
    { error: '"position.x" is missing', raw: empty.value, topic: fleet.topic },
    { error: expect.stringContaining("not UTF-8"), raw: "\ufffdA", raw_base64: "/0E=" },
    { cut_from: 900_000 },
  ]);
  expect(await fleet.sql("SELECT robot_id, alert_type FROM alerts")).toEqual([
    { robot_id: "tb2", alert_type: "stuck_robot" },
  ]);

  fleet.start("storage");
  await caughtUp(fleet.storage, 63);
  await produce(fleet.topic, [bad(null), reading("tb1", T0)]);
  await Promise.all([caughtUp(fleet.storage, 65), caughtUp(fleet.detection, 65)]);
  expect([(await letters()).length, await fleet.rows()]).toEqual([4, 61]);
  const [status] = await fleet.json("status", "--data-dir", detection.folder);
  expect(status.sources.detection).toMatchObject({
    received: 65,
    causes: { dead: { malformed: 4 } },
  });
});

test("the producer sends each robot's odometry, recorded or live, keyed by its id", async () => {
  const recording = join(scratch(), "run.mcap");
  await writeOdometry(recording, ["/tb1/odom", "/wheels", "/guest/odom"], 2);
  const robots = [{ id: "tb1" }, { id: "tb2", odom_topic: "/wheels" }];
  const recorded = await fleetOnServers({ robots, producer: { recordings: [recording] } });
  expect((await recorded.start("producer").ended).code).toBe(0);
  const messages = await messagesOf(recorded.topic);
  expect(messages.map(({ key }) => key).sort()).toEqual([
    "guest",
    "guest",
    "tb1",
    "tb1",
    "tb2",
    "tb2",
  ]);
  expect(JSON.parse(messages.findLast(({ key }) => key === "tb2").value)).toEqual({
    robot_id: "tb2",
    timestamp: "2023-11-14T22:13:20.100000+00:00",
    position: { x: 1.2346, y: -2, z: 0 },
    orientation: { x: 0, y: 0, z: 0, w: 1 },
    linear_velocity: { x: 0.025, y: 0 },
    angular_velocity_z: 0.05,
    stamp: { sec: 7, nanosec: 100_000_000 },
  });

  const ros = { endpoint: shared.tcp, domain: newDomain() };
  const live = await fleetOnServers({ robots, ros, producer: { stamp: false } });
  live.start("producer");
  startCli(["play", recording, "--loop", "--endpoint", ros.endpoint, "--domain", `${ros.domain}`]);
  await eventually(async () => {
    const values = (await messagesOf(live.topic)).map(({ value }) => JSON.parse(value));
    expect(new Set(values.map(({ robot_id }) => robot_id))).toEqual(
      new Set(["tb1", "tb2", "guest"]),
    );
    expect(values[0]).not.toHaveProperty("stamp");
    expect(Date.parse(values[0].timestamp)).toBeGreaterThan(T0);
  });
});
