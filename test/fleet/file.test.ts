import { expect, onTestFinished, test, vi } from "vitest";
import { loadFleetFile } from "../../src/fleet/file/load.js";
import { loadConfigFile } from "../../src/load-config.js";
import { fleetFolder } from "./support.js";

const ROBOTS = `robots:
  - id: tb1
    model: turtlebot3_burger
    color: "0.9 0.5 0.0 1"
    spawn: {x: 0.0, y: 1.0, yaw: 0.0}
    drive: {linear: 0.15, angular: 0.3}
  - {id: tb2, drive: null}
`;

const FULL = `${ROBOTS}kafka: {bootstrap: "localhost:9092", odom_topic: robot_odom, dlq_topic: robot_odom_dlq}
questdb: {host: localhost, ilp_port: 9009, http_port: 9000}
postgres: {host: localhost, port: 5432, user: fleet, password: 007, database: fleet}
detector: {window_size: 10, stuck_variance_threshold: 0.001, min_samples: 5}
drive_rate_hz: 10.0
`;

const load = (text, options) => loadConfigFile(fleetFolder(text).file, options);
const ids = (entries) => entries.map(({ id }) => id);

test("a file that names no server is one Source and SQLite, with the default Rules", async () => {
  const { sources, destinations, ruleEngine } = await load(ROBOTS);
  expect([ids(sources), ids(destinations), ruleEngine.postgres]).toEqual([
    ["producer"],
    ["sqlite"],
    undefined,
  ]);
  expect(ids(ruleEngine.rules)).toEqual([
    "stuck_robot",
    "silent_robot",
    "velocity_spike",
    "pose_jump",
    "frozen_odometry",
    "offline_robot",
  ]);
});

test.each([
  ["as typed", FULL],
  ["with a BOM and CRLF", `\ufeff${FULL.replaceAll("\n", "\r\n")}`],
])("a file with every server, %s, has all roles and the variance detector", async (_, text) => {
  const { sources, destinations, ruleEngine } = await load(text);
  expect(sources.map(({ id, config }) => [id, config.group])).toEqual([
    ["producer", undefined],
    ["storage", "questdb_writer"],
    ["detection", "anomaly_detector"],
  ]);
  expect(ids(destinations)).toEqual(["kafka", "questdb"]);
  expect(ruleEngine.postgres).toMatchObject({ host: "localhost", password: "007" });
  expect(ruleEngine.rules.find(({ id }) => id === "stuck_robot").definition.kind).toBe(
    "stuck_variance",
  );
});

test.each([
  ["producer", ["kafka"], undefined],
  ["storage", ["questdb"], 0],
  ["detection", ["questdb"], 6],
])("the role %s has only its own parts", async (role, outs, rules) => {
  const { sources, destinations, ruleEngine } = await load(FULL, { roles: [role] });
  expect([ids(sources), ids(destinations), ruleEngine?.rules.length]).toEqual([
    [role],
    outs,
    rules,
  ]);
});

test("the environment comes first, and a host alone names its server", async () => {
  const variables = { KAFKA_BOOTSTRAP: "a:1,b", QUESTDB_ILP_PORT: "9", PG_PORT: "6", PG_USER: "" };
  expect(await loadFleetFile(fleetFolder(FULL).file, variables)).toMatchObject({
    kafka: {
      bootstrap: [
        { host: "a", port: 1 },
        { host: "b", port: 9092 },
      ],
    },
    questdb: { ilp_port: 9 },
    postgres: { port: 6, user: "fleet" },
  });
  const bare = await loadFleetFile(fleetFolder(ROBOTS).file, variables);
  expect([!!bare.kafka, bare.questdb, bare.postgres]).toEqual([true, undefined, undefined]);
});

test("a fault in a variable is blamed on the variable", async () => {
  vi.stubEnv("PG_PORT", "many");
  onTestFinished(() => vi.unstubAllEnvs());
  await expect(load(FULL)).rejects.toThrow(
    "the environment variable PG_PORT: postgres.port: expected a number",
  );
});

test("the file's own sections are kept beside the fleet's", async () => {
  const { destinations, console } = await load(`${ROBOTS}console: {}
destinations: [{id: out, kind: console, inputs: [robot_odom, /dc/alerts]}]`);
  expect([ids(destinations), console.listen.port]).toEqual([["out", "sqlite"], 8420]);
});

test.each([
  ['robots: [{id: "tb 1"}]', "1:11: robots[0].id: an id is a ROS name"],
  ['robots: [{id: "a\\nb"}]', "robots[0].id: an id is a ROS name"],
  ["robots: [{id: a}, {id: a}]", 'robots[1].id: duplicate id "a"'],
  ["robots: [{id: a, colour: red}]", 'robots[0].colour: unknown key; did you mean "color"'],
  ["robots: [{id: a, color: 255 0 0}]", "robots[0].color: a color is red"],
  ["robots: []\ndestination: []", '2:1: destination: unknown key; did you mean "destinations"'],
  ["robots: []\nkafka: {dlq_topic: robot_odom}", "2:9: kafka.dlq_topic: malformed messages would"],
  ["robots: []\ndetector: {min_samples: 11}", "2:12: detector.min_samples: min_samples is above"],
  ["robots: []\nquestdb: {host: 'a b'}", "2:11: questdb.host: "],
  ["robots: []\nquestdb: {odom_table: 'a b'}", "2:11: questdb.odom_table: "],
  ["robots: []\nproducer: {recordings: [a], pace: slow}", "2:29: producer.pace: "],
  [
    "robots:\n- {id: a, rules: {stuck_robot: {aftr: 1}}}",
    "2:33: robots[0].rules.stuck_robot.aftr: unknown key",
  ],
  [
    "robots: []\nrules: [{id: stuck_robot, kind: stuck_robot}]\ndetector: {}",
    "2:10: rules[0].id: detector defines",
  ],
  [
    "robots: []\ndestinations: [{id: a, kind: nope, inputs: [/a]}]",
    "2:24: destinations[0].kind: unknown kind",
  ],
  [
    "robots: []\ndestinations: [{id: sqlite, kind: sqlite, inputs: [/a]}]",
    '2:17: destinations[0].id: the fleet has a "sqlite"',
  ],
  ["robots: []\nsources: 3", "2:1: sources: expected a list"],
])("%j is refused at its own line", async (text, message) => {
  await expect(load(text)).rejects.toThrow(message);
});

test("a section with nothing under it is as if it were left out", async () => {
  const own = "datasets: [{id: d, match: {topic: /a}, fields: [{id: 1000, name: n, type: i8}]}]";
  const config = await load(`${FULL}${own}\ndestinations:\nshipper:\nfleet:\nros:\n`);
  expect(config.destinations[0]).toMatchObject({ id: "local", inputs: ["d"] });
  expect([config.shipper.retry.max_backoff, config.joinsRos]).toEqual([2000, true]);
});

test("a role needs a fleet file with Kafka", async () => {
  await expect(load(ROBOTS, { roles: ["storage"] })).rejects.toThrow("--role needs Kafka");
  await expect(load("sources: []", { roles: ["storage"] })).rejects.toThrow(
    "--role is for a fleet file",
  );
});
