import { expect, test } from "vitest";
import { scratch } from "../support/files.js";
import { ledger, started } from "../support/rig.js";

const POSE = { position: { x: 0, y: 0, z: 0 }, orientation: { x: 0, y: 0, z: 0, w: 1 } };
const stuck = (config) => ({ rules: [{ id: "stuck", kind: "stuck_robot", config }] });
const low = { id: "low", kind: "threshold", config: { topic: "/battery", field: "n", below: 0 } };
const moves = { id: "moves", kind: "moving", config: { odom_topic: "/wheels" } };
const big = { id: "big", kind: "compare", config: { key: "n", comparison: "gt", value: 5 } };
const capture = (config) => ({ captures: [{ id: "box", config: { topics: ["/a"], ...config } }] });

async function countsOf(topic, config) {
  const engine = await started({ shipper: { data_dir: scratch() }, ...config });
  await engine.emit(topic, { n: 1, pose: { pose: POSE } });
  await engine.emit("/unread", { n: 1 });
  const { accepted, causes } = (await ledger(engine)).emit;
  return { accepted, ...causes.filtered };
}

test.each([
  ["a Rule, as odometry", "/tb1/odom", stuck()],
  ["a Rule, by its topic", "/battery", { rules: [low] }],
  ["a Rule, in a robot's namespace", "/tb1/battery", { rules: [low] }],
  ["a Rule's Condition", "/wheels", { ...stuck({ if_all: ["moves"] }), conditions: [moves] }],
  ["a capture's flush trigger", "/dc/flush", capture()],
  ["a capture's Alert trigger", "/dc/alerts", capture({ alerts: ["*"] })],
  [
    "a capture's Condition",
    "/estop",
    { ...capture({ conditions: [{ id: "big", topic: "/estop" }] }), conditions: [big] },
  ],
  ["a Group", "/x", { groups: [{ id: "both", config: { inputs: ["/x", "/y"] } }] }],
  [
    "a Measurement's Condition",
    "/wheels",
    {
      conditions: [moves],
      measurements: [{ id: "up", kind: "uptime", config: { if_all_conditions: ["moves"] } }],
    },
  ],
])("a Record is accepted when it is read only by %s", async (_, topic, config) => {
  expect(await countsOf(topic, config)).toEqual({ accepted: 1, unrouted: 1 });
});

test("a Record is unrouted when the Rules do not listen to its Source", async () => {
  const config = { ...stuck(), fleet: { rule_sources: [], heartbeat_sources: [] } };
  expect(await countsOf("/tb1/odom", config)).toEqual({ accepted: 0, unrouted: 2 });
});
