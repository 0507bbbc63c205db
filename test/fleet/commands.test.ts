import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { fleetFolder, writeOdometry } from "./support.js";

const ROBOTS = "robots: [{id: tb1, drive: {linear: 0.5}}, {id: tb2}]\n";

const rows = async (where, ...args) => jsonLines((await cli([...args, "--json"], where)).stdout);

test("the mock gives an exact count of readings, for the file's robots and made-up ones", async () => {
  const flags = ["--print", "--rate=100", "--duration=0.2", "--robots=3"];
  const { code, stdout } = await cli(["fleet", "mock", ...flags], fleetFolder(ROBOTS));
  const of = (id) => jsonLines(stdout).filter(({ robot_id }) => robot_id === id);
  expect([code, ...["tb1", "tb2", "robot_3"].map((id) => of(id).length)]).toEqual([0, 20, 20, 20]);
  expect(new Set(of("tb2").map(({ position }) => JSON.stringify(position))).size).toBe(1);
  expect(of("tb1")[19].position.x).toBeCloseTo(0.095, 1);
});

test("without Kafka the mock is stored and watched, and each fault opens its Alert", async () => {
  const where = fleetFolder(`robots: []
rules:
  - {id: stuck_robot, kind: stuck_robot, config: {after: 1s}}
  - {id: silent_robot, kind: silent_robot, config: {after: 1s}}
  - {id: velocity_spike, kind: velocity_spike}
  - {id: pose_jump, kind: pose_jump}
  - {id: low, kind: threshold, config: {field: battery, below: 0.2}}`);
  const kinds = ["stuck", "silent", "spike", "jump", "battery", "malformed"];
  const faults = kinds.map((kind, at) => `--fault=${kind}:robot_${at + 1}@500ms`);
  expect(
    await rows(where, "fleet", "mock", "--robots=6", "--rate=20", "--duration=3", ...faults),
  ).toEqual([{ robots: 6, readings: 310, malformed: 1 }]);
  const events = "SELECT robot_id, alert_type FROM robot_alerts WHERE severity = 'high' ORDER BY 1";
  expect((await rows(where, "query", events)).map(Object.values)).toEqual([
    ["robot_1", "stuck_robot"],
    ["robot_2", "silent_robot"],
    ["robot_3", "velocity_spike"],
    ["robot_4", "pose_jump"],
    ["robot_5", "low"],
  ]);
  expect(await rows(where, "query", "SELECT count(*) AS n FROM robot_odom")).toEqual([{ n: 310 }]);
  expect(await rows(where, "dead-letters", "list")).toMatchObject([{ cause: "malformed" }]);
});

test.each([
  [["fleet", "mock", "--rate=0"], "--rate: "],
  [["fleet", "mock", "--fault=stuck:tb3"], 'there is no robot "tb3"'],
  [["fleet", "mock", "--fault=fire"], "the kinds are stuck"],
  [["run", "fleet.yaml", "--role=store"], "The roles are producer"],
])("%j is bad usage", async (args, message) => {
  expect(await cli(args, fleetFolder(ROBOTS))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
});

test("a fleet file runs on a recording, in one process, and ends with it", async () => {
  const where = fleetFolder(
    "robots: [{id: husky, odom_topic: /wheels}]\nproducer: {recordings: [run.mcap]}",
  );
  await writeOdometry(join(where.cwd, "run.mcap"), ["/wheels", "/husky/odom", "/guest/odom"], 120);
  expect((await cli(["run", "fleet.yaml"], where)).code).toBe(0);
  const stored = "SELECT robot_id, count(*) AS n, max(pos_x) AS x FROM robot_odom GROUP BY 1";
  expect(await rows(where, "query", stored)).toEqual(
    ["guest", "husky"].map((robot_id) => ({ robot_id, n: 120, x: 1.23456 })),
  );
  const alerts = (await rows(where, "alerts")).map(
    ({ robot_id, alert_type }) => `${robot_id} ${alert_type}`,
  );
  expect(alerts.sort()).toEqual(["guest stuck_robot", "husky stuck_robot"]);
});

test("the demo serves its console on another port when its own is taken, and uses no server", async () => {
  // If something else has the port, that does as well.
  const holder = createServer().listen(8420, "127.0.0.1");
  await once(holder, "listening").catch(() => undefined);
  onTestFinished(() => void holder.close());
  const where = { cwd: scratch(), env: { KAFKA_BOOTSTRAP: "not an address" } };
  const { output } = startCli(["demo"], where);
  const url = await until(() => /Console: (\S+)/.exec(output.stdout)[1]);
  expect([output.stderr, (await fetch(`${url}ready`)).status]).toEqual([
    expect.stringContaining("8420 is taken"),
    200,
  ]);
  await until(async () =>
    expect(await rows({ cwd: where.cwd }, "alerts", "--data-dir", "dc-demo")).toMatchObject([
      { robot_id: "tb2", alert_type: "stuck_robot", status: "open" },
    ]),
  );
}, 120_000);
