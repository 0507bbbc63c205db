/** What happens around the engines in each minute of the soak. The seed moves each step within its minute. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { startNode } from "../servers/dds-rig.js";
import { LINK_PORT, ROBOT } from "./configs.js";

const ROUTES = [
  ...["/metrics", "/ready", "/api/fleet", "/api/alerts", "/api/topics", "/api/dead-letters"],
  ...["/api/topic?topic=/odom", "/api/series?topic=/odom&field=twist.twist.linear.x"],
];
const STREAMS = "streams=fleet,alerts,pipeline,topics,inspector,tail&topic=/odom";

/** A node with a new name publishes for a while. Every other one is killed, and so says no goodbye. */
async function visit({ robotHost }, minute) {
  const node = startNode(robotHost, "jazzy", { name: `visitor_${minute}` });
  const topic = `/visitor/topic_${minute % 3}`;
  await node("advertise", { topic });
  await node("await_reader", { topic });
  await node("count", { topics: [topic], times: 100, hz: 10 });
  node.child.kill(minute % 2 ? "SIGKILL" : "SIGINT");
  node.child.stdin.end();
}

/** A reset, or in every third minute a silence that outlasts the link's timeout. */
async function breakLink({ robotHost }, minute) {
  const [verdict, ms] = minute % 3 === 2 ? ["drop", 15_000] : ["reject with tcp reset", 3000];
  robotHost.shell(`nft 'add table ip t; add chain ip t out { type filter hook output priority 0; }
    add rule ip t out tcp dport ${LINK_PORT} ${verdict}'`);
  await sleep(ms);
  robotHost.shell("nft flush ruleset");
}

async function fetchWindow({ server }) {
  const [start, end] = [15_000, 5000].map((agoMs) => new Date(Date.now() - agoMs).toISOString());
  await server.ask("/api/fetches", { robot_id: ROBOT, start, end });
}

async function exportWindow({ robot }) {
  await robot.command("export", "last.mcap", "--last", "10s", "--force");
}

async function browse(engine) {
  const following = engine.follow(STREAMS, 20);
  for (const route of ROUTES) await engine.ask(route);
  const { alerts } = await engine.ask("/api/alerts");
  if (alerts.length > 0) expect(await engine.ask(`/api/alerts/${alerts[0].id}`)).toBeTruthy();
  await following;
}

const STEPS = [
  ...[visit, breakLink, fetchWindow, exportWindow],
  ({ robot }) => browse(robot),
  ({ server }) => browse(server),
];

export function oneMinute(world, minute, dice) {
  const steps = STEPS.map((step) => sleep(dice.int(0, 35_000)).then(() => step(world, minute)));
  return Promise.all([...steps, sleep(60_000)]);
}
