/** Which nodes each endpoint reaches, on two test hosts, and what is said of those that it cannot. */
import { createSocket } from "node:dgram";
import { expect, test } from "vitest";
import { until } from "../support/basics.js";
import { jsonLines } from "../support/cli.js";
import { cliIn, newHost, startEngine, startIn, startNode, twoHosts } from "./dds-rig.js";

async function latching(host, kind, topic, env = {}) {
  const node = startNode(host, kind, { env });
  await node("advertise", { topic, latched: true });
  await node("publish", { topic, values: { data: topic } });
  return node;
}

const hasRows = (engine, ...topics) =>
  until(() =>
    expect(topics.map((topic) => engine.rows(topic).length)).toEqual(topics.map(() => 1)),
  );

async function topicsIn(host, args = [], env = {}) {
  const { stdout } = await cliIn(host, ["topics", "--json", ...args], { env });
  return jsonLines(stdout)
    .map(({ topic }) => topic)
    .filter((topic) => !/rosout|parameter_events/.test(topic));
}

test("with no endpoint, nothing leaves the computer, and a neighbour's topics are not stored", async () => {
  const [robot, neighbour] = await twoHosts();
  const sent = () => robot.shell("nft list counter ip watch sent").match(/packets (\d+)/)[1];
  robot.shell(`nft 'add table ip watch; add counter ip watch sent
    add chain ip watch out { type filter hook output priority 0; }; add rule ip watch out oif link0 counter name sent'`);
  const engine = await startEngine(robot);
  await latching(robot, "jazzy", "/quiet", { ROS_AUTOMATIC_DISCOVERY_RANGE: "LOCALHOST" });
  await hasRows(engine, "/quiet");
  expect(sent()).toBe("0");

  // Default nodes send multicast themselves. Our datagrams are those with the vendor id 0.
  neighbour.shell(`nft 'add table ip watch; add counter ip watch got
    add chain ip watch in { type filter hook prerouting priority 0; }
    add rule ip watch in iif link0 meta l4proto udp @th,112,16 0 counter name got'`);

  await Promise.all([
    latching(neighbour, "jazzy", "/theirs"),
    latching(robot, "jazzy", "/fast"),
    latching(robot, "cyclone", "/cyclone"),
  ]);
  await hasRows(engine, "/fast", "/cyclone");
  expect(await topicsIn(robot)).toEqual(["/cyclone", "/fast", "/quiet"]);
  expect(engine.rows("/theirs")).toEqual([]);
  expect(neighbour.shell("nft list counter ip watch got")).toContain("packets 0 ");
  expect(await topicsIn(robot, ["--endpoint", "dds"])).toEqual([
    "/cyclone",
    "/fast",
    "/quiet",
    "/theirs",
  ]);
});

test("the endpoint dds finds both vendors over a cable that is plugged in later, and a second one", async () => {
  const here = await newHost();
  const [first, second] = [await newHost(here), await newHost(here)];
  const env = { ROS_DOMAIN_ID: "7" };
  const engine = await startEngine(here, { endpoint: "dds" }, { env });
  here.link(first);
  const node = await latching(first, "jazzy", "/fast", env);
  await hasRows(engine, "/fast");
  await node("advertise", { topic: "/image", type: "sensor_msgs/msg/Image" });
  await node("await_reader", { topic: "/image" });
  await node("count", { topics: ["/image"], times: 1, hz: 1, size: 1_000_000 });
  await hasRows(engine, "/image");
  here.link(second);
  await latching(second, "cyclone", "/cyclone", env);
  await hasRows(engine, "/cyclone");
});

test("the endpoint dds keeps to the discovery range, and reaches static peers", async () => {
  const [here, there] = await twoHosts();
  await latching(there, "jazzy", "/theirs");
  const topics = (env) => topicsIn(here, ["--endpoint", "dds"], env);
  expect(await topics({ ROS_LOCALHOST_ONLY: "1" })).toEqual([]);
  expect(await topics({ ROS_AUTOMATIC_DISCOVERY_RANGE: "LOCALHOST" })).toEqual([]);
  expect(
    await topics({ ROS_AUTOMATIC_DISCOVERY_RANGE: "LOCALHOST", ROS_STATIC_PEERS: "10.77.0.2" }),
  ).toEqual(["/theirs"]);
  const off = await cliIn(here, ["topics", "--endpoint", "dds"], {
    env: { ROS_AUTOMATIC_DISCOVERY_RANGE: "OFF" },
  });
  expect(off).toMatchObject({ code: 1, stderr: expect.stringContaining("is OFF") });
});

test("a static peer beyond our subnets is given the address that leads to it, as over a VPN", async () => {
  const here = await newHost();
  const [sensor, there] = [await newHost(here), await newHost(here)];
  here.link(sensor);
  const cable = here.link(there);
  here.shell(`ip route add 10.88.0.2 dev ${cable}`);
  there.shell(`ip addr flush dev ${cable}; ip addr add 10.88.0.2/32 dev ${cable}
    ip route add 10.77.1.1 dev ${cable}`);
  await latching(there, "jazzy", "/theirs");
  const env = { ROS_AUTOMATIC_DISCOVERY_RANGE: "LOCALHOST", ROS_STATIC_PEERS: "10.88.0.2" };
  expect(await topicsIn(here, ["--endpoint", "dds"], env)).toEqual(["/theirs"]);
});

test("nodes behind a Discovery Server are read and served, also after the server restarts", async () => {
  const [robot, laptop] = await twoHosts();
  const startServer = () => startIn(robot, "fast-discovery-server", ["-i", "0", "-p", "11811"]);
  const env = { ROS_DISCOVERY_SERVER: "10.77.0.1:11811" };
  const server = startServer();
  const node = await latching(robot, "jazzy", "/first", env);
  const [local, remote] = await Promise.all([
    startEngine(robot),
    startEngine(laptop, { endpoint: "dds" }, { env, ros: { endpoint: "dds" } }),
  ]);
  await Promise.all([hasRows(local, "/first"), hasRows(remote, "/first")]);
  expect(await node("call", { service: "/dc_bridge/ready" })).toMatchObject({ success: true });
  server.child.kill("SIGKILL");
  await server.ended;
  startServer();
  await latching(robot, "jazzy", "/second", env);
  await Promise.all([hasRows(local, "/second"), hasRows(remote, "/second")]);
});

test.each([
  [{ ROS_DOMAIN_ID: "12" }, "There are nodes in domain 12: try --domain 12"],
  [{ FASTDDS_BUILTIN_TRANSPORTS: "SHM" }, "offer only shared memory"],
  [{ FASTDDS_BUILTIN_TRANSPORTS: "LARGE_DATA" }, "offer only TCP"],
])("topics and status say why a node with %o is not seen", async (env, cause) => {
  const [host] = await twoHosts();
  await latching(host, "jazzy", "/unseen", env);
  expect((await cliIn(host, ["topics"])).stderr).toContain(cause);
  const engine = await startEngine(host);
  await until(async () =>
    expect((await cliIn(host, ["status", "--data-dir", engine.dataDir])).stdout).toContain(cause),
  );
});

test("topics says how to reach the nodes of another computer", async () => {
  const [here, there] = await twoHosts();
  await latching(there, "jazzy", "/theirs");
  expect((await cliIn(here, ["topics"])).stderr).toMatch(/another computer.*use the endpoint dds/);
});

test("status names a best-effort topic whose messages overflow the socket's buffer", async () => {
  const socket = createSocket("udp4");
  await new Promise((resolve) => socket.bind(0, "127.0.0.1", resolve));
  socket.setRecvBufferSize(64 * 2 ** 20);
  const size = Math.min(socket.getRecvBufferSize() / 2, 60_000_000);
  socket.close();
  const host = await newHost();
  const node = startNode(host);
  const engine = await startEngine(host);
  await node("advertise", { topic: "/camera", type: "sensor_msgs/msg/Image", best_effort: true });
  await node("await_reader", { topic: "/camera" });
  engine.child.kill("SIGSTOP");
  await node("count", { topics: ["/camera"], times: 4, hz: 1000, size });
  engine.child.kill("SIGCONT");
  await until(async () => {
    await node("count", { topics: ["/camera"], times: 1, hz: 1, size: 10 });
    expect((await engine.status()).sources.robot.warnings.join()).toMatch(
      /\/camera is best effort.*rmem_max=/,
    );
  });
});
