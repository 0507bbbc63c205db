import { expect, test } from "vitest";
import { committed, eventually, fleetOnServers, shipped } from "./fleet-rig.js";
import { messagesOf } from "./kafka-rig.js";
import { sql } from "./questdb-rig.js";

const [RATE_HZ, SECONDS] = [5, 25];

function idleRobotsOf({ robots }) {
  const idle = robots.filter(({ drive }) => !drive).map(({ id }) => id);
  if (idle.length > 0) return idle.sort();
  throw new Error("the smoke test needs a robot with drive: null, or no Alert would show");
}

test("the smoke test refuses a fleet with no idle robot", () => {
  const robots = shipped.robots.filter(({ drive }) => drive);
  expect(() => idleRobotsOf({ robots })).toThrow("needs a robot with drive: null");
});

test("the smoke test: every reading is stored, and the idle robot has its Alert", async () => {
  const idle = idleRobotsOf(shipped);
  const ids = shipped.robots.map(({ id }) => id).sort();
  const expected = ids.length * RATE_HZ * SECONDS;
  const fleet = await fleetOnServers();
  // All three start at once, and a new group reads from the earliest offset.
  const services = [fleet.start("storage"), fleet.start("detection")];
  const sent = await fleet.json("fleet", "mock", `--rate=${RATE_HZ}`, `--duration=${SECONDS}`);
  expect(sent).toEqual([{ robots: ids.length, readings: expected, malformed: 0 }]);

  await eventually(async () => expect(await committed(fleet.storage, fleet.topic)).toBe(expected));
  expect(await fleet.rows()).toBe(expected);
  const stuck = `SELECT robot_id FROM ${fleet.events} WHERE event = 'stuck' ORDER BY robot_id`;
  await eventually(async () =>
    expect(await sql(stuck)).toEqual(idle.map((robot_id) => ({ robot_id }))),
  );
  // Once the mock has ended, every robot is rightly silent.
  const alerts =
    "SELECT robot_id, alert_type, status FROM alerts WHERE alert_type <> 'silent_robot'";
  expect(await fleet.sql(`${alerts} ORDER BY 1`)).toEqual(
    idle.map((robot_id) => ({ robot_id, alert_type: "stuck_robot", status: "open" })),
  );
  const robots = await fleet.json("robots", "--config", "fleet.yaml");
  expect(robots.map(({ robot_id }) => robot_id)).toEqual(ids);
  expect(await messagesOf(fleet.dlq)).toEqual([]);
  for (const { stop } of services) expect((await stop()).code).toBe(0);
}, 120_000);
