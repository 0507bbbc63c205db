/** Three robots with real ROS 2 nodes and their server, each a host of its own. */
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { readMcap } from "../blackbox/support.js";
import { jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { cliIn, newHost, readersOf, startCliIn, startNode } from "./dds-rig.js";

/** The fetched window. `DC_TEST_WINDOW_S=60` makes it a minute. */
const WINDOW_S = Number(process.env.DC_TEST_WINDOW_S ?? 4);
const TOPICS = { "/odom": "nav_msgs/msg/Odometry", "/scan": "std_msgs/msg/String" };
const rules = [{ id: "stuck_robot", kind: "stuck_robot", config: { after: "3s" } }];

const until = (check) => vi.waitFor(check, { timeout: 40_000 + 2000 * WINDOW_S, interval: 250 });

/** `restart` kills the engine with SIGKILL. */
function startEngine(host, dir, config) {
  const shipper = { data_dir: "data", retry: { max_backoff: "1s" } };
  writeFileSync(join(dir, "config.yaml"), JSON.stringify({ shipper, rules, ...config }));
  const start = () => startCliIn(host, ["run", "config.yaml"], { cwd: dir });
  const engine = {
    run: start(),
    async restart() {
      engine.run.child.kill("SIGKILL");
      await engine.run.ended;
      engine.run = start();
    },
  };
  return engine;
}

/** Drives at that speed behind a link of 64 kbit/s. The node keeps the bytes that it publishes. */
async function startRobot(server, index, token, speed) {
  const host = await newHost(server);
  host.shell(`tc qdisc add dev ${server.link(host)} root tbf rate 64kbit burst 2kb latency 2s`);
  const config = { address: `10.77.${index}.1:24224`, token, allow_fetch: ["/**"] };
  const engine = startEngine(host, scratch(), {
    history: {},
    sources: [{ id: "ros", kind: "ros2_live", config: { topics: [{ name: "/**" }] } }],
    destinations: [
      { id: "up", kind: "forward", inputs: [{ topic: "/odom", max_rate_hz: 2 }], config },
    ],
  });
  const node = startNode(host);
  for (const [topic, type] of Object.entries(TOPICS)) await node("advertise", { topic, type });
  for (const topic of Object.keys(TOPICS)) await node("await_reader", { topic });
  for (const [topic, type] of Object.entries(TOPICS)) await node("subscribe", { topic, type });
  let isDriving = true;
  const driving = (async () => {
    for (const beganMs = Date.now(); isDriving; await delay(100)) {
      const [x, linear] = [(speed * (Date.now() - beganMs)) / 1000, { x: speed }];
      const values = { pose: { pose: { position: { x } } }, twist: { twist: { linear } } };
      await node("publish", { topic: "/odom", values });
      // With its NUL it fills whole words, so the wire adds no padding to what the node hears.
      const data = randomBytes(Math.max(200, 4000 / WINDOW_S))
        .toString("base64")
        .slice(1);
      await node("publish", { topic: "/scan", values: { data } });
    }
  })();
  const halt = () => {
    isDriving = false;
    return driving;
  };
  onTestFinished(halt);
  const filter = (verdict) =>
    host.shell(`nft flush ruleset; nft 'add table ip t; add chain ip t out { type filter hook output priority 0; }
      add rule ip t out tcp dport 24224 ${verdict}'`);
  return { engine, node, halt, filter };
}

test("a fleet on bad links reports, a window arrives through kills of both ends, and a revoked robot is cut off", {
  timeout: 120_000 + 4000 * WINDOW_S,
}, async () => {
  const [host, dir] = [await newHost(), scratch()];
  const command = async (...args) =>
    jsonLines((await cliIn(host, [...args, "--json", "--data-dir", join(dir, "data")])).stdout);
  const tokens = [];
  for (const name of ["r1", "r2", "r3"]) tokens.push((await command("enroll", name))[0].token);
  const server = startEngine(host, dir, {
    sources: [{ id: "in", kind: "forward", config: { listen: "0.0.0.0:24224", tokens: true } }],
    destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }],
  });
  const starting = [];
  for (const [index, token] of tokens.entries()) {
    starting.push(startRobot(host, index, token, index === 1 ? 0 : 0.5));
    // The cables are numbered in the order in which they are laid.
    await until(() => expect(host.shell("ip link")).toContain(`link${index}`));
  }
  const [r1, r2, r3] = await Promise.all(starting);
  const { rows, status } = readersOf(host, join(dir, "data"));
  const accepted = async (robot) => (await status()).sources.in.origins[robot]?.accepted ?? 0;
  await until(async () => expect(await accepted("r1")).toBeGreaterThan(0));

  r1.filter("drop");
  r2.filter("reject with tcp reset");
  const start = new Date();
  const end = new Date(start.getTime() + 1000 * WINDOW_S);
  const out = join(dir, "out.mcap");
  await command(
    "fetch",
    "r1",
    out,
    "--start",
    start.toISOString(),
    "--end",
    end.toISOString(),
    "--no-wait",
  );
  await until(() => expect(r2.engine.run.output.stderr).toMatch(/cannot deliver/));
  r2.filter("accept");
  await until(() => expect(Date.now()).toBeGreaterThan(end.getTime() + 1000));
  await r1.halt();
  r1.filter("accept");
  const progress = async () => (await command("fetches"))[0];
  await until(async () => expect((await progress()).received_bytes).toBeGreaterThan(0));
  r1.filter("drop");
  expect((await progress()).finished_at).toBeNull();
  await Promise.all([server.restart(), r1.engine.restart()]);
  r1.filter("accept");
  await until(async () =>
    expect(await progress()).toMatchObject({ state: "done", contents: { missing: [] } }),
  );
  const messages = await readMcap(out);
  for (const topic of Object.keys(TOPICS)) {
    const own = messages.filter((message) => message.topic === topic);
    const fetched = own.map(({ payload }) => payload.toString("base64"));
    const published = await r1.node("received", { topic });
    const first = published.indexOf(fetched[0]);
    expect(fetched).toEqual(published.slice(first, first + fetched.length));
    expect(Number(own.at(-1).time - own[0].time) / 1e9).toBeGreaterThan(WINDOW_S - 1);
  }

  await until(async () =>
    expect(await command("robots")).toMatchObject(
      [[], [{ type: "stuck_robot" }], []].map((alerts, index) => {
        return { robot_id: `r${index + 1}`, online: true, health: { alerts, history: {} } };
      }),
    ),
  );
  expect(await command("alerts")).toMatchObject([{ robot_id: "r2", status: "open" }]);
  expect(rows("/dc/alerts")).toHaveLength(1);

  await command("revoke", "r3");
  await until(() => expect(server.run.output.stderr).toMatch(/cut off r3/));
  const before = { r2: await accepted("r2"), r3: await accepted("r3") };
  await until(async () => expect(await accepted("r2")).toBeGreaterThan(before.r2));
  expect(await accepted("r3")).toBe(before.r3);
  expect(r3.engine.run.output.stderr + server.run.output.stderr).toMatch(/token of r3 is revoked/);
});
