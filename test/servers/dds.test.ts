/** The engine and the CLI beside real nodes on DDS, all on one test host. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { range, until } from "../support/basics.js";
import { jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessage, textMessages, writeMcap } from "../support/recordings.js";
import {
  available,
  DRIVE_MCAP,
  driveWithout,
  recordingPath,
} from "../support/sample-recordings.js";
import {
  cliIn,
  newHost,
  pathOf,
  readersOf,
  startCliIn,
  startEngine,
  startIn,
  startNode,
} from "./dds-rig.js";

const IMAGE = "sensor_msgs/msg/Image";
const MEGABYTE = 1_000_000;
const pattern = (size) => Buffer.from(range(size).map((index) => index % 251)).toString("base64");
const numbersIn = (rows) => rows.map(({ data }) => Number(data.data));
const textsIn = (payloads) =>
  payloads.map((one) => Buffer.from(one, "base64").toString("utf8", 8).split("\0")[0]);

async function advertised(node, topics) {
  for (const [topic, options] of Object.entries(topics))
    await node("advertise", { topic, ...options });
  for (const topic of Object.keys(topics)) await node("await_reader", { topic });
}

describe.each(["jazzy", "kilted", "cyclone"])("beside %s", (kind) => {
  test("every QoS is read, with large messages, and a latched one is stored once across a restart", async () => {
    const host = await newHost();
    const node = startNode(host, kind);
    await node("advertise", { topic: "/map", latched: true, depth: 2 });
    await node("count", { topics: ["/map"], times: 3, hz: 1000 });
    const engine = await startEngine(host);
    await advertised(node, {
      "/a": { depth: 100 },
      "/b": { best_effort: true },
      "/image": { type: IMAGE },
    });
    await node("count", { topics: ["/a", "/b"], times: 200, hz: 400 });
    await node("count", { topics: ["/image"], times: 3, hz: 10, size: MEGABYTE });
    await until(() =>
      expect(engine.rows("/image").map(({ data }) => data.height)).toEqual([1, 2, 3]),
    );
    expect(engine.rows("/image")[2].data.data === pattern(MEGABYTE)).toBe(true);
    expect(numbersIn(engine.rows("/a"))).toEqual(range(200, 1));
    expect(numbersIn(engine.rows("/b"))).toEqual(range(200, 1));
    expect(engine.rows("/b")[4].attrs).toMatchObject({
      "ros2.seq": "5",
      "ros2.gid": expect.stringMatching(/^[0-9a-f]{32}$/),
      "ros2.qos": "best_effort",
      "ros2.type_hash": expect.stringMatching(
        kind === "cyclone" ? /NotSupported/ : /^RIHS01_df668c74/,
      ),
    });
    const sourceMs = Number(engine.rows("/a")[0].attrs["ros2.source_time"]) / 1e6;
    expect(Math.abs(Date.now() - sourceMs)).toBeLessThan(60_000);
    const latched = { "ros2.late_join": "true", "ros2.qos": "transient_local depth=2" };
    expect(engine.rows("/map")).toMatchObject(
      [2, 3].map((n) => ({ data: { data: `${n}` }, attrs: latched })),
    );

    engine.child.kill("SIGINT");
    await engine.ended;
    await node("count", { topics: ["/a"], times: 7, hz: 1000 });
    const again = await startEngine(host, {}, { dir: engine.dir });
    await node("await_reader", { topic: "/a" });
    await node("count", { topics: ["/a", "/map"], times: 1, hz: 1 });
    await until(() => expect(numbersIn(again.rows("/map"))).toEqual([2, 3, 4]));
    await until(async () =>
      expect((await again.status()).sources.robot).toMatchObject({ gaps: 7, dead: 0, overflow: 0 }),
    );
  });

  test("with 5 % of datagrams dropped, stored + gaps is what was published", async () => {
    const host = await newHost();
    const node = startNode(host, kind);
    const topics = {
      "/deep": { depth: 1000 },
      "/shallow": { depth: 1 },
      "/lossy": { best_effort: true },
    };
    const names = Object.keys(topics);
    const engine = await startEngine(host, {
      topics: [...names, "/image"].map((name) => ({ name })),
    });
    await advertised(node, { ...topics, "/image": { type: IMAGE } });
    // A loss shows only between two messages that arrive.
    await node("count", { topics: names, times: 1, hz: 1 });
    await until(() => expect(names.map((name) => engine.rows(name).length)).toEqual([1, 1, 1]));
    host.dropDatagrams(5);
    await node("count", { topics: names, times: 598, hz: 300 });
    await node("count", { topics: ["/image"], times: 4, hz: 10, size: MEGABYTE });
    await until(() => expect(engine.rows("/image")).toHaveLength(4));
    host.dropDatagrams(0);
    await node("count", { topics: names, times: 1, hz: 1 });
    await until(() =>
      expect(names.map((name) => numbersIn(engine.rows(name)).at(-1))).toEqual([600, 600, 600]),
    );
    expect(numbersIn(engine.rows("/deep"))).toEqual(range(600, 1));
    expect(engine.rows("/image").every(({ data }) => data.data === pattern(MEGABYTE))).toBe(true);
    const { gaps } = (await engine.status()).sources.robot;
    expect(gaps).toBeGreaterThan(5);
    expect(names.reduce((sum, name) => sum + engine.rows(name).length, gaps)).toBe(3 * 600);
  });

  test("a node hears play, and services work in both directions", async () => {
    const host = await newHost();
    const node = startNode(host, kind);
    const large = textMessage("/a", 5000, "x".repeat(300_000));
    const messages = [...textMessages(400), large, textMessage("/tf_static", 1, "latched")];
    const path = await writeMcap(
      join(scratch(), "run.mcap"),
      messages.sort((a, b) => Number(a.time - b.time)),
    );
    await node("subscribe", { topic: "/a" });
    expect(await cliIn(host, ["play", path, "--pace", "max"])).toMatchObject({ code: 0 });
    const texts = [...range(400).map((n) => `message ${n}`), "x".repeat(300_000)];
    await until(async () =>
      expect(textsIn(await node("received", { topic: "/a" })).join() === texts.join()).toBe(true),
    );

    const slow = await writeMcap(join(scratch(), "slow.mcap"), [
      messages[0],
      textMessage("/a", 10n ** 12n, "later"),
    ]);
    await node("subscribe", { topic: "/tf_static" });
    startCliIn(host, ["play", slow]);
    await until(async () =>
      expect(await node("received", { topic: "/tf_static" })).toHaveLength(1),
    );
    await node("subscribe", { topic: "/tf_static", latched: true });
    await until(async () =>
      expect(textsIn(await node("received", { topic: "/tf_static" }))).toEqual(["latched"]),
    );

    await startEngine(host, {}, { ros: {} });
    expect(await node("call", { service: "/dc_bridge/ready" })).toEqual({
      success: true,
      message: "ready",
    });
    await node("serve", { service: "/ping" });
    expect(await cliIn(host, ["ready", "--service", "/ping", "--timeout", "0"])).toMatchObject({
      code: 0,
    });
  });
});

describe.each([
  ["jazzy", { times: 7000, hz: 1400 }],
  ["jazzy", { times: 20_000, hz: 5000 }],
  ["cyclone", { times: 1000, hz: 500, size: 10_000 }],
])("a keep_all publisher on %s, %o,", (kind, load) => {
  test("is not held up by a frozen engine, which then counts what it missed", async () => {
    const host = await newHost();
    const node = startNode(host, kind);
    const engine = await startEngine(host, { topics: [{ name: "/all" }] });
    await advertised(node, { "/all": { keep_all: true } });
    await node("count", { ...load, topics: ["/all"], times: load.hz });
    await until(() => expect(engine.rows("/all").length).toBeGreaterThan(0));
    engine.child.kill("SIGSTOP");
    // Fast DDS fails a call after 100 ms, which would end the node. Cyclone waits for the lease.
    expect(await node("count", { ...load, topics: ["/all"] })).toBeLessThan(1);
    engine.child.kill("SIGCONT");
    let published = load.hz + load.times;
    await until(async () => {
      await node("count", { topics: ["/all"], times: 1, hz: 1 });
      published++;
      expect(numbersIn(engine.rows("/all")).at(-1)).toBeGreaterThan(load.hz + load.times);
    });
    await until(async () => {
      const { received, gaps } = (await engine.status()).sources.robot;
      expect(received + gaps).toBe(published - numbersIn(engine.rows("/all"))[0] + 1);
    });
  });
});

test("publishers of one topic with different QoS are each read whole, also beside a latched keep_all one", async () => {
  const host = await newHost();
  const [reliable, sensor, latched] = ["jazzy", "kilted", "cyclone"].map((kind) =>
    startNode(host, kind, { name: kind }),
  );
  const send = (node, data) => node("publish", { topic: "/mixed", values: { data } });
  await latched("advertise", { topic: "/mixed", latched: true, keep_all: true });
  for (const data of ["old 1", "old 2"]) await send(latched, data);
  const engine = await startEngine(host, { topics: [{ name: "/mixed" }] });
  await advertised(reliable, { "/mixed": {} });
  await advertised(sensor, { "/mixed": { best_effort: true } });
  await until(async () =>
    expect(await reliable("subscribers", { topic: "/mixed" })).toMatchObject([
      { reliability: "BEST_EFFORT" },
    ]),
  );
  await Promise.all([send(reliable, "reliable"), send(sensor, "sensor"), send(latched, "new")]);
  const stored = () =>
    engine
      .rows("/mixed")
      .map(({ data }) => data.data)
      .sort();
  await until(() => expect(stored()).toEqual(["new", "old 1", "old 2", "reliable", "sensor"]));
});

test("fleet drive reaches a node, and a Measurement on the graph reaches another engine", async () => {
  const host = await newHost();
  const node = startNode(host);
  await node("subscribe", { topic: "/tb1/cmd_vel", type: "geometry_msgs/msg/Twist" });
  const env = {
    KAFKA_BOOTSTRAP: "127.0.0.1:1",
    QUESTDB_HOST: "127.0.0.1",
    PG_HOST: "127.0.0.1",
    PG_PASSWORD: "unused",
  };
  startCliIn(host, ["fleet", "drive", pathOf("../../config/fleet.yaml")], { env });
  await until(async () =>
    expect(await node("received", { topic: "/tb1/cmd_vel" })).not.toEqual([]),
  );
  await startEngine(
    host,
    {},
    { measurements: [{ id: "uptime", kind: "uptime", config: { publish_on_graph: true } }] },
  );
  const other = await startEngine(host, { topics: [{ name: "/dc/**" }] });
  await until(() =>
    expect(other.rows("/dc/measurement/uptime")[0].data).toMatchObject({ group_key: "uptime" }),
  );
});

test("a keep_all publisher is not held up by a full log", async () => {
  const host = await newHost();
  const node = startNode(host);
  const source = { topics: [{ name: "/all" }], queue: { max_messages: 100 } };
  const engine = await startEngine(host, source, {
    shipper: { data_dir: "data", min_free: "1000TiB" },
  });
  await advertised(node, { "/all": { keep_all: true } });
  expect(await node("count", { topics: ["/all"], times: 6000, hz: 1800, size: 1000 })).toBeLessThan(
    1,
  );
  expect((await engine.status()).sources.robot.overflow).toBeGreaterThan(1000);
});

test.each(["jazzy", "kilted"])(
  "types that we do not bundle come from a node on %s, and it sees our node",
  async (kind) => {
    const host = await newHost();
    const node = startNode(host, kind);
    const engine = await startEngine(host, {
      topics: [{ name: "/**" }, { name: "/**/_action/*" }],
    });
    await advertised(node, {
      "/nested": { type: "test_msgs/msg/Nested" },
      "/bounded": { type: "test_msgs/msg/Strings" },
    });
    await node("publish", {
      topic: "/nested",
      values: { basic_types_value: { int32_value: -7, float64_value: 0.25 } },
    });
    await node("publish", { topic: "/bounded", values: { bounded_string_value: "grüß" } });
    await node("act", { action: "/fibonacci" });
    await until(() => {
      expect(engine.rows("/nested")[0].data.basic_types_value).toMatchObject({
        int32_value: -7,
        float64_value: 0.25,
      });
      expect(engine.rows("/bounded")[0].data.bounded_string_value).toBe("grüß");
      expect(engine.rows("/fibonacci/_action/feedback")[0].data.feedback).toEqual({
        sequence: [1, 1, 2],
      });
      expect(engine.rows("/fibonacci/_action/status").at(-1).data.status_list).toMatchObject([
        { status: 4 },
      ]);
    });
    expect((await engine.status()).sources.robot).toMatchObject({ dead: 0, gaps: 0 });
    expect(await node("subscribers", { topic: "/nested" })).toEqual([
      { node: "dc_engine_robot", reliability: "RELIABLE" },
    ]);
    engine.child.kill("SIGINT");
    await engine.ended;
    await until(async () => expect(await node("nodes")).toEqual(["/talker"]));
    expect(node.output.stderr).toBe("");
  },
);

test("messages that were parked while their node did not answer are retried unasked", async () => {
  const host = await newHost();
  const node = startNode(host);
  const engine = await startEngine(host);
  await advertised(node, { "/nested": { type: "test_msgs/msg/Nested" } });
  await node("set_spinning", { spins: false });
  await node("publish", { topic: "/nested", values: { basic_types_value: { int32_value: 1 } } });
  await until(async () =>
    expect((await engine.status()).sources.robot.causes.dead).toEqual({ type_hash: 1 }),
  );
  await node("set_spinning", { spins: true });
  await until(() =>
    expect(engine.rows("/nested")).toMatchObject([
      { data: { basic_types_value: { int32_value: 1 } } },
    ]),
  );
  expect((await engine.status()).sources.robot.dead).toBe(0);
});

test("a node without type hashes is read with Humble's definitions, and gets Humble's form of our node", async () => {
  const host = await newHost();
  const node = startNode(host, "cyclone", { name: "sonar" });
  const engine = await startEngine(host);
  await advertised(node, { "/range": { type: "sensor_msgs/msg/Range" } });
  await node("join_graph");
  await node("publish", { topic: "/range", values: { range: 1.5 } });
  await until(() =>
    expect(engine.rows("/range")[0].data).toMatchObject({ max_range: 9, range: 1.5 }),
  );
  await until(async () => expect(await node("nodes")).toContain("/dc_engine_robot"));
  const [topic] = jsonLines((await cliIn(host, ["topics", "--json"])).stdout);
  expect(topic).toMatchObject({ topic: "/range", publishers: [{ node: "/sonar" }] });
});

test("run, export and play latch a topic again", async () => {
  const host = await newHost();
  const node = startNode(host);
  const pending = [
    { id: "away", kind: "forward", inputs: ["/**"], config: { address: "127.0.0.1:1" } },
  ];
  const destinations = [{ id: "local", kind: "sqlite", inputs: ["/**"] }, ...pending];
  const engine = await startEngine(host, { topics: [{ name: "/map" }] }, { destinations });
  await advertised(node, { "/map": { latched: true, depth: 1 } });
  await node("publish", { topic: "/map", values: { data: "the map" } });
  await until(() => expect(engine.rows("/map")).toHaveLength(1));
  const path = join(engine.dir, "out.mcap");
  expect(await cliIn(host, ["export", path, "--data-dir", engine.dataDir])).toMatchObject({
    code: 0,
  });
  const other = await newHost();
  const listener = startNode(other);
  await listener("subscribe", { topic: "/map", latched: true });
  await cliIn(other, ["play", path]);
  await until(async () =>
    expect(textsIn(await listener("received", { topic: "/map" }))).toEqual(["the map"]),
  );
});

test("tshark finds nothing malformed in what we send", async () => {
  const host = await newHost();
  const dir = scratch();
  const capture = startIn(host, "dumpcap", [
    "-q",
    "-i",
    "lo",
    "-f",
    "udp",
    "-w",
    join(dir, "all.pcapng"),
  ]);
  await until(() => expect(capture.output.stderr).toContain("File:"));
  const node = startNode(host);
  const engine = await startEngine(host, {}, { ros: {} });
  await advertised(node, {
    "/image": { type: IMAGE },
    "/nested": { type: "test_msgs/msg/Nested" },
  });
  await node("publish", { topic: "/nested", values: {} });
  await node("call", { service: "/dc_bridge/ready" });
  await node("subscribe", { topic: "/a" });
  host.dropDatagrams(20);
  await node("count", { topics: ["/image"], times: 2, hz: 10, size: MEGABYTE });
  await until(() => expect(engine.rows("/image")).toHaveLength(2));
  host.dropDatagrams(0);
  await cliIn(host, [
    "play",
    await writeMcap(join(dir, "a.mcap"), [textMessage("/a", 1, "x".repeat(200_000))]),
  ]);
  engine.child.kill("SIGINT");
  await engine.ended;
  capture.child.kill("SIGINT");
  await capture.ended;
  const fields = [
    "-T",
    "fields",
    "-e",
    "rtps.sm.id",
    "-e",
    "_ws.malformed",
    "-e",
    "_ws.expert.message",
  ];
  const filter = ["-Y", "rtps.guidPrefix.src[0:2] == 00:00 && !icmp"];
  const { stdout } = await startIn(host, "tshark", [
    "-r",
    join(dir, "all.pcapng"),
    ...filter,
    ...fields,
  ]).ended;
  const packets = stdout
    .trimEnd()
    .split("\n")
    .map((line) => line.split("\t"));
  const kinds = new Set(packets.flatMap(([ids]) => ids.split(",")));
  expect([...kinds].sort()).toEqual([
    "0x06",
    "0x07",
    "0x08",
    "0x09",
    "0x0e",
    "0x12",
    "0x15",
    "0x16",
  ]);
  expect(packets.filter(([, malformed, expert]) => malformed || expert)).toEqual([]);
});

test.each(available([DRIVE_MCAP, "husky-parking-lot.mcap"]))(
  "the starter stores %s from a node with no settings",
  async (name) => {
    const [host, dir] = [await newHost(), scratch()];
    // The node has no tf2_msgs, and has a /rosout of its own.
    const path = await (name === DRIVE_MCAP ? driveWithout(/tf|rosout/) : recordingPath(name));
    await cliIn(host, ["init"], { cwd: dir });
    const config = parse(readFileSync(join(dir, "dc-engine.yaml"), "utf8"));
    config.sources[0].config.topics = [{ name: "/**" }];
    config.destinations = [{ id: "local", kind: "sqlite", inputs: ["odom", "/**"] }];
    writeFileSync(join(dir, "dc-engine.yaml"), stringify(config));
    startCliIn(host, ["run"], { cwd: dir });
    const counts = await startNode(host)("play", { path, hz: 2500 });
    const { rows } = readersOf(host, join(dir, "dc-data"));
    await until(() =>
      expect(Object.keys(counts).map((topic) => rows(topic).length)).toEqual(Object.values(counts)),
    );
    const expected = jsonLines((await cliIn(host, ["cat", path])).stdout);
    for (const topic of Object.keys(counts)) {
      const recorded = expected.filter((line) => line.topic === topic).map(({ data }) => data);
      expect(JSON.stringify(rows(topic).map(({ data }) => data)) === JSON.stringify(recorded)).toBe(
        true,
      );
    }
  },
);
