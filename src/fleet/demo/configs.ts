/** The demo is a server and an engine for each robot, linked on loopback as a real fleet is. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import type { Config } from "../../config/model.js";
import { parseConfigObject } from "../../config/parse.js";
import { DEFAULT_RULES } from "../../config/rule-engine.js";
import type { Fleet } from "../file/schema.js";
import { alertsTable, readingsTable } from "../file/translate.js";
import { simulatedRobot } from "./robot.js";

/** In the server's data folder. It has a data folder for each robot. */
const ROBOTS_FOLDER = "demo-robots";

const ODOMETRY = { topic: "/*/odom" };

const ODOM_FIELDS = [
  { id: 1000, name: "x", from: "/pose.pose.position.x", type: "f64" },
  { id: 1001, name: "y", from: "/pose.pose.position.y", type: "f64" },
  { id: 1002, name: "speed", from: "/twist.twist.linear.x", type: "f64" },
];

const RULE_KEYS: Readonly<Record<string, object>> = {
  // The robots are meant to drive all the time.
  stuck_robot: { when: "always" },
  // The robots start after their server, which takes a while on a slow computer.
  silent_robot: { after: "1m" },
};

/** Not tokens: enrolling would replace those of real robots in a folder that has some. */
interface DemoLink {
  readonly address: string;
  readonly shared_key: string;
}

function serverKeys({ robots }: Fleet, { address, shared_key }: DemoLink): object {
  const datasets = [
    readingsTable("robot_odom", ODOMETRY, "odometry"),
    alertsTable("robot_alerts"),
    { id: "odom", match: ODOMETRY, time: { field: "/header.stamp" }, fields: ODOM_FIELDS },
  ];
  return {
    sources: [{ id: "robots", kind: "forward", config: { listen: address, shared_key } }],
    fleet: { robots: robots.map(({ id, model, color }) => ({ id, model, color })) },
    rules: DEFAULT_RULES.map((rule) => ({ ...rule, config: RULE_KEYS[rule.kind] ?? {} })),
    datasets,
    captures: [
      { id: "incident", config: { topics: ["/**"], alerts: ["*"], before: "8s", after: "2s" } },
    ],
    destinations: [
      { id: "demo", kind: "sqlite", inputs: [...datasets.map(({ id }) => id), "/**"] },
    ],
  };
}

/** The server gets one scan a second, and a fetch brings them all. */
function robotKeys(robot: Fleet["robots"][number], link: DemoLink): object {
  const { id } = robot;
  const whole = ["odom", "map", "tf", "camera/compressed"].map((name) => `/${id}/${name}`);
  const inputs = [...whole, { topic: `/${id}/scan`, max_rate_hz: 1 }, "/dc/measurement/**"];
  const config = { ...link, allow_fetch: ["/**"], batch_interval: "100ms", health_interval: "2s" };
  return {
    origin: id,
    plugins: [simulatedRobot(robot)],
    shipper: { commit_interval: "200ms" },
    sources: [{ id: "robot", kind: "simulated_robot" }],
    history: { max_size: "64MiB", max_age: "1d" },
    destinations: [{ id: "uplink", kind: "forward", inputs, config }],
  };
}

/** `address` is a free one on loopback. */
export async function demoConfigs(
  fleet: Fleet,
  address: string,
  dataDir: string,
): Promise<{ server: Config; robots: Config[] }> {
  const link = { address, shared_key: randomBytes(16).toString("hex") };
  const server = await parseConfigObject(serverKeys(fleet, link), { dataDir });
  const robots = fleet.robots.map((robot) =>
    parseConfigObject(robotKeys(robot, link), {
      dataDir: join(server.shipper.data_dir, ROBOTS_FOLDER, robot.id),
    }),
  );
  return { server, robots: await Promise.all(robots) };
}
