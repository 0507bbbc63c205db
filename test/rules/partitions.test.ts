import { expect, test } from "vitest";
import { Heartbeats, ROBOTS_MAX } from "../../src/actors/rules/robot-registry.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { started } from "../support/rig.js";
import { alertsIn, driving, during, handFed, nanos, readingOf, START_S, visit } from "./support.js";

/** An engine on partitions that are named after the first letter of their robots' ids. */
async function consumer(keys = {}, dir = scratch()) {
  const { send, plugin, entry } = handFed({ partitioned: true });
  const base = { shipper: { data_dir: dir }, plugins: [plugin], sources: [entry], fleet: {} };
  const engine = await started({ ...base, ...keys });
  const shareOf = (id) => ({ id, has: (robot) => robot[0] === id });
  const read = (id, upTo, samples = []) =>
    send({
      readings: samples.map(readingOf),
      partition: { ...shareOf(id), readUpTo: nanos(upTo) },
    });
  /** A batch a second, with a reading of each of the robots. */
  const follow = (id, from, to, robots = []) =>
    Promise.all(
      range(to - from, from).map((t) =>
        read(
          id,
          t,
          robots.flatMap((robot) => during(t - 0.5, t, (at) => ({ robot, ...driving()(at) }))),
        ),
      ),
    );
  const release = (id) => send({ partition: { ...shareOf(id), isReleased: true } });
  return { engine, dir, read, follow, release, alerts: () => alertsIn(dir) };
}

const listing = (...ids) => ({ fleet: { robots: ids.map((id) => ({ id })) } });

test("a robot is silent by how far its partition has been read", async () => {
  const { follow, alerts } = await consumer(listing("a1", "a2", "a3", "b1"));
  await follow("a", 0, 4, ["a1", "a2"]);
  await follow("a", 4, 20, ["a1"]);
  await follow("a", 20, 37, ["a1", "a2"]);
  expect(await alerts()).toEqual([
    ["a3", "silent_robot", 5, null],
    ["a2", "silent_robot", 8, 20],
  ]);
});

test("the clock makes nobody silent, before the first batch or between two", async () => {
  const rules = [
    { id: "silent_robot", kind: "silent_robot", config: { after: "1ms", periods: 0 } },
  ];
  const { engine, follow, alerts } = await consumer({ rules, ...listing("a1", "b1") });
  await follow("a", 0, 1, ["a1"]);
  // A robot that is heard live shows that the clock has had its turn.
  await engine.emit("/robot_odom", { robot_id: "live", position: { x: 0, y: 0 } });
  await until(async () => expect(await alerts()).not.toEqual([]));
  expect((await alerts()).map(([robot]) => robot)).toEqual(["live"]);
});

test("neither an outage nor a rebalance makes a robot silent", async () => {
  const { follow, release, alerts } = await consumer(listing("a1"));
  await follow("a", 0, 3, ["a1"]);
  await follow("a", 60, 62);
  await follow("a", 62, 64, ["a1"]);
  await follow("a", 64, 68);
  await release("a");
  await follow("a", 200, 204);
  expect(await alerts()).toEqual([]);
});

test("a robot that is not listed is missed by the process that takes it over", async () => {
  const dir = scratch();
  const time = BigInt(Date.now()) * 1_000_000n;
  const beats = [
    { robot: "a1", time },
    { robot: "a_retired", time: nanos(0) },
  ];
  await visit(dir, (store) => store.heartbeat(beats));
  const { follow, alerts } = await consumer({}, dir);
  await follow("a", 0, 8);
  expect(await alerts()).toEqual([["a1", "silent_robot", 5, null]]);
});

test("an Alert that another process opened is resolved by what comes after it", async () => {
  const { dir, read, follow, alerts } = await consumer();
  await follow("b", 0, 1, ["b1"]);
  const opening = { action: "open", robot: "a1", time: nanos(30), position: { x: 0, y: 0 } };
  const types = ["stuck_robot", "silent_robot"];
  await visit(dir, (store) => store.apply(types.map((type) => ({ ...opening, type }))));
  const far = (t) => ({ robot: "a1", ...driving(1, 0, 100)(t) });
  await read("a", 40, during(10, 12, far));
  expect((await alerts()).map((alert) => alert[3])).toEqual([null, null]);
  await read("a", 41, during(40, 41, far));
  await follow("a", 42, 58, ["a1"]);
  expect((await alerts()).slice(0, 2).map((alert) => alert[3])).toEqual([40, 41]);
});

test.each(["stuck_robot", "stuck_variance"])(
  "readings that are read again, from any point, change no Alert of %s",
  async (kind) => {
    const { read, release, alerts } = await consumer({ rules: [{ id: "stuck_robot", kind }] });
    const x = (t) => Math.min(t, 5) + Math.min(Math.max(t - 20, 0), 5);
    const samples = during(0, 40, (t) => ({ robot: "a1", x: x(t) }), 5);
    await read("a", 40, samples);
    const before = await alerts();
    expect(before.map((alert) => alert[3] === null)).toEqual([false, true]);
    for (const from of [0, 24, 25, 26, 60, 99, 110, 125, 126, 199]) {
      await release("a");
      await read("a", 40, samples.slice(from));
    }
    expect(await alerts()).toEqual(before);
  },
);

test("the registry gets a robot at once, and then its newest reading every 5 s", () => {
  let nowMs = 0;
  const clock = { monotonicMs: () => nowMs, wallNs: () => nanos(nowMs / 1000) };
  const heartbeats = new Heartbeats([{ id: "r1", model: "husky" }], clock);
  const beats = during(0, 11).flatMap(({ t }) => {
    nowMs = t * 1000;
    heartbeats.note([readingOf({ t: t < 8 ? t : 1e6, x: t })], false);
    return heartbeats.take();
  });
  const beatAt = (t) => ({ robot: "r1", model: "husky", time: nanos(t), position: { x: t } });
  expect(beats).toMatchObject([0, 5, 10].map(beatAt));
});

test("a robot that the registry has no room for is counted, and a listed one always has room", () => {
  const clock = { monotonicMs: () => 0, wallNs: () => nanos(0) };
  const heartbeats = new Heartbeats([{ id: "listed" }], clock);
  const causes = [];
  const ids = [...range(ROBOTS_MAX + 1).map(String), "listed"];
  const readings = ids.map((robot) => readingOf({ t: 0, robot }));
  heartbeats.note(readings, false, { fault: (cause) => causes.push(cause) });
  expect([heartbeats.take().at(-1).robot, causes]).toEqual(["listed", ["robot"]]);
});

test("an Alert that a wrong clock dated in the future is resolved by the present", async () => {
  const dir = scratch();
  const now = Math.round(Date.now() / 1000) - START_S;
  const opening = { action: "open", robot: "a1", type: "stuck_robot", position: { x: 0, y: 0 } };
  await visit(dir, (store) => store.apply([{ ...opening, time: nanos(now + 86_400) }]));
  const { read, alerts } = await consumer({}, dir);
  const far = (t) => ({ robot: "a1", ...driving(1, now, 100)(t) });
  await read("a", now, during(now - 3600, now - 3599, far));
  expect((await alerts()).map((alert) => alert[3])).toEqual([null]);
  await read("a", now, during(now + 10, now + 11, far));
  expect((await alerts()).map((alert) => alert[3])).toEqual([now + 86_400]);
});
