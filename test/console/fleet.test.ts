import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readingsTable } from "../../src/fleet/file/translate.js";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, memoryStore, started } from "../support/rig.js";
import { nanosAt, odometry, SQLITE, withConsole } from "./support.js";

const FLEET = { robots: [{ id: "tb1", model: "burger", color: "1 0.5 0 1" }, { id: "tb2" }] };

async function openAlert(dir, robot, timeMs) {
  const store = await openFleetStore({ dataDir: dir });
  onTestFinished(() => store.close());
  const opening = { action: "open", robot, type: "stuck_robot", time: nanosAt(timeMs) };
  const [{ id }] = await store.apply([{ ...opening, position: { x: 1, y: 2 }, message: "still" }]);
  return { store, id };
}

test("robots have their colour, pose and trail, and later updates hold only what changed", async () => {
  const { engine, events, get } = await withConsole({
    fleet: FLEET,
    rules: [],
    destinations: [SQLITE],
  });
  const seen = await events("streams=fleet");
  const told = () =>
    seen.of("fleet").flatMap(({ robots }) => robots.filter(({ id }) => id === "tb1"));
  await until(() =>
    expect(told()).toMatchObject([{ color: "#ff8000", model: "burger", online: false }]),
  );
  for (const x of [1, 2, 3]) {
    await engine.emit("/tb1/odom", odometry(x, 5, { yaw: 1.5, speed: 0.2 }));
    await until(() => expect(told().at(-1).pose).toEqual({ x, y: 5, heading: 1.5, speed: 0.2 }));
  }
  const trail = [1, 2, 3].map((x) => [x, 5]);
  expect(told().flatMap((robot) => robot.trail)).toEqual(trail);
  expect(
    seen.of("fleet").flatMap(({ robots }) => robots.filter(({ id }) => id === "tb2")),
  ).toHaveLength(1);
  expect((await get("/api/fleet")).robots).toMatchObject([
    { id: "tb1", online: true, trail },
    {
      id: "tb2",
      online: false,
      last_seen_ms: null,
      pose: null,
      color: expect.stringMatching(/^#\w{6}$/),
    },
  ]);
});

test("a thousand robots on one topic are all there, with short trails", async () => {
  const { engine, get } = await withConsole(configFor(scratch(), [memoryStore()]));
  const reading = (n) => ({
    robot_id: `r${n}`,
    position: { x: n, y: 0 },
    linear_velocity: { x: 1 },
  });
  await Promise.all(
    range(1000).map((n) => engine.emit("/robot_odom", reading(n), { origin: `r${n}` })),
  );
  await until(async () => expect((await get("/api/fleet")).robots).toHaveLength(1000));
  const { robots, trail_points } = await get("/api/fleet");
  expect(trail_points).toBe(20);
  expect(robots.filter(({ id, pose, online }) => online && id === `r${pose.x}`)).toHaveLength(1000);
});

const crowdAt = (engine, x) =>
  Promise.all(
    range(100).map((y) =>
      engine.emit("/robot_odom", {
        robot_id: `r${y}`,
        position: { x, y },
        linear_velocity: { x: 1 },
      }),
    ),
  );

test("robots that share one sender each get a trail", async () => {
  const { engine, get } = await withConsole({ fleet: {}, rules: [] });
  let x = 0;
  await until(async () => {
    await crowdAt(engine, x++);
    const { robots } = await get("/api/fleet");
    expect(robots.filter(({ trail }) => trail.length >= 2)).toHaveLength(100);
  });
});

test("a stored crowd on one topic has the ends of its trails", async () => {
  const dir = scratch();
  const keys = { fleet: {}, rules: [], destinations: [SQLITE] };
  const first = await started({ ...keys, shipper: { data_dir: dir } });
  for (const x of range(60)) await crowdAt(first, x);
  await first.stop();
  const { robots } = await (await withConsole(keys, dir)).get("/api/fleet");
  expect(robots.map(({ trail }) => trail.length)).toEqual(range(100).map(() => 60));
});

test.each([
  ["/odom", "/wheel_odom"],
  ["/wheel_odom", "/odom"],
])("the stored trail is the later recording's, with %s before %s", async (earlier, later) => {
  const dir = scratch();
  const keys = { destinations: [SQLITE] };
  const first = await started({ ...keys, shipper: { data_dir: dir } });
  for (const x of [1, 2]) {
    await first.emit(earlier, odometry(x, 0), { time: nanosAt(1e12 + x) });
    await first.emit(later, odometry(x, 9), { time: nanosAt(1.5e12 + x) });
  }
  await first.stop();
  const { robots } = await (await withConsole(keys, dir)).get("/api/fleet");
  expect(robots.map(({ trail }) => trail)).toEqual([[1, 2].map((x) => [x, 9])]);
});

test("an Alert is acknowledged and resolved, which its machine and /dc/alerts follow", async () => {
  const { engine, events, post, get } = await withConsole({
    fleet: FLEET,
    rules: [{ id: "far", kind: "threshold", config: { field: "x", above: 5 } }],
    destinations: [SQLITE],
  });
  const published = [];
  engine.records("/dc/alerts").subscribe(({ data }) => published.push(data.status));
  const seen = await events("streams=alerts");
  await engine.emit("/tb2/odom", odometry(6, 0));
  const id = 1;
  const statuses = () =>
    seen.of("alerts").flatMap(({ alerts }) => alerts.map(({ status }) => status));
  const machine = async () =>
    (await get("/api/trace")).actors.find(({ chart }) => chart === "alert");
  await until(() => expect(statuses()).toEqual(["open"]));
  expect(await machine()).toMatchObject({
    path: ["engine", "bridge", "rules", "alerts", "tb2 far"],
    value: "open",
  });

  expect((await post(`/api/alerts/${id}/ack`)).json).toMatchObject({
    status: "acknowledged",
    detail: "x is 6, above 5",
  });
  await until(async () => expect(await machine()).toMatchObject({ value: "acknowledged" }));
  expect((await post(`/api/alerts/${id}/ack`)).status).toBe(409);
  expect((await post("/api/alerts/99/resolve")).status).toBe(404);
  expect((await post(`/api/alerts/${id}/resolve`)).json.resolved_ms).toBeGreaterThan(0);
  await until(async () => expect(await machine()).toMatchObject({ value: "snoozed" }));
  await engine.emit("/tb2/odom", odometry(0, 0));
  expect(await machine()).toMatchObject({ value: "resolved", status: "done" });
  const [{ timeline }, actor] = [await get("/api/trace"), await machine()];
  const taken = timeline.filter((entry) => entry.actor === actor.id).map(({ event }) => event);
  expect(taken).toEqual(["init", "open", "acknowledge", "resolve", "recover"]);
  await until(() =>
    expect([statuses().at(-1), published]).toEqual([
      "resolved",
      ["open", "acknowledged", "resolved"],
    ]),
  );
});

test("an Alert opens onto its robot's motion around its time, and onto its capture alone", async () => {
  const { engine, dir, get, ask } = await withConsole({
    fleet: FLEET,
    rules: [],
    destinations: [SQLITE],
  });
  const atMs = 1_700_000_000_000;
  for (const s of [-90, -30, 0, 30, 90]) {
    const time = nanosAt(atMs + s * 1000);
    await engine.emit("/tb2/odom", odometry(s, 0, { speed: 0.5 }), { time });
    await engine.emit("/tb1/odom", odometry(7, 7), { time });
  }
  const { store, id } = await openAlert(dir, "tb2", atMs);
  await until(async () => {
    const { series, capture } = await get(`/api/alerts/${id}`);
    expect(series.map(({ values }) => values)).toEqual([
      [0.5, 0.5, 0.5],
      [-30, 0, 30],
      [0, 0, 0],
    ]);
    expect(capture).toBeNull();
  });

  const folder = join(dir, "captures", "incident");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "one.mcap"), "the capture");
  writeFileSync(join(dir, "outside.mcap"), "not a capture");
  symlinkSync(join(dir, "outside.mcap"), join(folder, "link.mcap"));
  symlinkSync(dir, join(dir, "captures", "up"));
  for (const file of [join(folder, "one.mcap"), "s3://bucket/captures/tb2/one.mcap"]) {
    await store.linkFile(id, file);
    const { capture } = await get(`/api/alerts/${id}`);
    expect(capture).toMatchObject({ name: "one.mcap", bytes: 11 });
    expect((await ask(capture.url)).text).toBe("the capture");
  }
  for (const file of [
    join(dir, "outside.mcap"),
    "../outside.mcap",
    join(folder, "link.mcap"),
    "..",
  ]) {
    await store.linkFile(id, file);
    expect((await get(`/api/alerts/${id}`)).capture).toMatchObject({ url: null });
    expect((await ask(`/api/alerts/${id}/capture`)).status, file).toBe(404);
  }
});

test("a robot that is known only by its heartbeat is given no heading", async () => {
  const { dir, get } = await withConsole({ fleet: FLEET, rules: [] });
  const { store } = await openAlert(dir, "tb1", Date.now());
  await store.heartbeat([{ robot: "tb1", time: nanosAt(Date.now()), position: { x: 1, y: 2 } }]);
  await until(async () =>
    expect((await get("/api/fleet")).robots[0].pose).toMatchObject({ x: 1, has_heading: false }),
  );
});

test("without a store of Records, an Alert has the motion that the console saw", async () => {
  const { engine, dir, get } = await withConsole(
    configFor(scratch(), [memoryStore()], { fleet: FLEET, rules: [] }),
  );
  const nowMs = Date.now();
  for (const x of [1, 2]) {
    await engine.emit("/tb1/odom", odometry(x, 0), { time: nanosAt(nowMs + x * 2000) });
    // The pose may come from the fleet store, before the console has sampled the Record.
    await until(async () => expect((await get("/api/fleet")).robots[0].trail).toHaveLength(x));
  }
  const { id } = await openAlert(dir, "tb1", nowMs);
  expect((await get(`/api/alerts/${id}`)).series[1].values).toEqual([1, 2]);
});

test("a threshold's Alert also plots its field, and a fleet's table stands in for the topic", async () => {
  const { engine, get } = await withConsole({
    fleet: FLEET,
    rules: [
      {
        id: "low",
        kind: "threshold",
        config: { topic: "/battery", field: "/cell/level", below: 5 },
      },
    ],
    datasets: [readingsTable("robot_odom", { topic: "/*/odom" }, "odometry")],
    destinations: [{ ...SQLITE, inputs: ["robot_odom", "/*/battery"] }],
  });
  for (const s of [9, 6, 3]) {
    const time = nanosAt(Date.now() - s * 1000);
    await engine.emit("/tb1/odom", odometry(s, 0), { origin: "tb1", time });
    await engine.emit("/tb1/battery", { cell: { level: s } });
    await engine.emit("/tb2/battery", { cell: { level: 99 } });
  }
  await until(async () =>
    expect((await get("/api/alerts/1")).series).toMatchObject([
      { topic: "/tb1/battery", field: "cell.level", values: [9, 6, 3] },
      { topic: "robot_odom", field: "vel_x" },
      { field: "pos_x", values: [9, 6, 3] },
      { field: "pos_y" },
    ]),
  );
});
