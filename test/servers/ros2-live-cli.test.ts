import { writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, it } from "vitest";
import { until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { hasRecordings, recordings, scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { textMessage, textMessages, writeMcap } from "../support/recordings.js";
import {
  available,
  contentsOf,
  DRIVE_DB3,
  DRIVE_MCAP,
  recordingPath,
} from "../support/sample-recordings.js";
import { newDomain, ownNetwork, shared, startPeer, startRouter } from "./zenoh-rig.js";

const HUSKY = join(recordings, "husky-parking-lot.mcap");
const HUSKY_MESSAGES = 16_806;

function select(dataDir, sql) {
  const database = new Database(join(dataDir, "dc.sqlite"), { readonly: true });
  try {
    return database.prepare(sql).raw().all();
  } finally {
    database.close();
  }
}

/** A pipeline of one ros2_live Source, whose topics all go to SQLite. */
function pipeline(endpoint, config = {}, rest = {}) {
  const [dir, domain] = [scratch(), newDomain()];
  const [file, dataDir] = [join(dir, "pipeline.yaml"), join(dir, "data")];
  const reconnect = { min_backoff: "50ms", max_backoff: "200ms" };
  const settings = {
    shipper: { data_dir: dataDir },
    ros: { endpoint, domain },
    sources: [
      {
        id: "robot",
        kind: "ros2_live",
        config: { topics: [{ name: "/**" }], reconnect, ...config },
      },
    ],
    destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }],
    ...rest,
  };
  writeFileSync(file, JSON.stringify(settings));
  const start = () => {
    const run = startCli(["run", file]);
    const subscribed = (times = 1) =>
      until(() => expect(run.output.stderr.split("subscribed at").length).toBeGreaterThan(times));
    const stop = async () => {
      run.child.kill("SIGINT");
      expect(await run.ended).toMatchObject({ code: 0, stdout: "" });
    };
    return { ...run, subscribed, stop };
  };
  const ledger = async () =>
    JSON.parse((await cli(["status", "--json", "--data-dir", dataDir])).stdout).sources.robot;
  const stored = () => select(dataDir, "SELECT count(*) FROM records")[0][0];
  const accountsFor = (published) =>
    until(async () => {
      const { gaps, overflow } = await ledger();
      expect(stored() + gaps + overflow).toBe(published);
    });
  return { domain, dataDir, start, ledger, stored, accountsFor };
}

/** What `replay` or a live run stored, in each topic's order. */
const valuesIn = (dataDir) =>
  select(
    dataDir,
    "SELECT topic, data FROM _dc_ordered WHERE topic NOT LIKE '/dc/%' ORDER BY topic, time, rowid",
  );

async function replayed(path) {
  const dataDir = scratch();
  expect(await cli(["replay", path, "--data-dir", dataDir])).toMatchObject({ code: 0 });
  return valuesIn(dataDir);
}

const chatter = (count) =>
  writeMcap(join(scratch(), "chat.mcap"), textMessages(count, { topics: ["/a", "/b/c"] }));

describe.each(["tcp", "ws"])("over %s", (transport) => {
  const endpoint = shared[transport];

  it.each(available([DRIVE_MCAP, "husky-parking-lot.mcap"]))(
    "%s lands with the values that replay gives",
    async (name) => {
      const [path, total] = [await recordingPath(name), contentsOf(name).message_count];
      const live = pipeline(endpoint, { queue: { max_messages: total } });
      const run = live.start();
      await startPeer()("play", { domain: live.domain, path, rate: 4000 });
      await until(() => expect(live.stored()).toBe(total));
      await run.stop();
      expect(valuesIn(live.dataDir)).toEqual(await replayed(path));
    },
  );

  it("stored + gaps + overflow is what was published, with the router killed midway", async () => {
    const network = await ownNetwork(transport);
    const [live, peer] = [pipeline(network.endpoint), startPeer(network.router.endpoint)];
    const [path, total] = hasRecordings ? [HUSKY, HUSKY_MESSAGES] : [await chatter(16_000), 16_000];
    const play = (range) => peer("play", { domain: live.domain, path, rate: 3000, ...range });
    const run = live.start();
    const playing = play({ last: 9000 });
    await until(() => expect(live.stored()).toBeGreaterThan(100));
    await network.router.kill();
    await playing;
    await play({ first: 9000, last: 10_000, wait: false });
    await startRouter(network.router.endpoint);
    await play({ first: 10_000 });
    await live.accountsFor(total);
    await run.stop();
    expect((await live.ledger()).gaps).toBeGreaterThanOrEqual(1000);
  });

  it("topics lists types, publishers and QoS, and nothing else on standard output", async () => {
    const [domain, peer] = [newDomain(), startPeer()];
    await peer("advertise", { domain, topic: "/go/_action/status" });
    await peer("advertise", { domain, topic: "/map", depth: 1 });
    await peer("advertise", {
      domain,
      topic: "/imu",
      type: "sensor_msgs/msg/Imu",
      qos: "2::,5:,:,:,,",
    });
    const topics = (...args) =>
      cli(["topics", "--endpoint", endpoint, "--domain", `${domain}`, ...args]);
    await until(async () =>
      expect(jsonLines((await topics("--json", "--all")).stdout)).toHaveLength(3),
    );
    const qos = {
      reliability: "best_effort",
      durability: "volatile",
      history: "keep_last",
      depth: 5,
    };
    expect(jsonLines((await topics("--json")).stdout)).toMatchObject([
      { topic: "/imu", type: "sensor_msgs/msg/Imu", publishers: [{ node: "/robot/talker", qos }] },
      { topic: "/map", subscribers: [] },
    ]);
    const { code, stdout, stderr } = await topics();
    expect([code, stderr]).toEqual([0, ""]);
    expect(stdout).toMatch(
      /^\/map +std_msgs\/msg\/String +1 +0 +reliable transient_local depth=1 +\/robot\/talker$/m,
    );
  });

  it("play feeds a pipeline the values that replay gives", async () => {
    const [live, path] = [pipeline(endpoint), await chatter(2000)];
    const run = live.start();
    await run.subscribed();
    const played = await cli([
      "play",
      path,
      "--endpoint",
      endpoint,
      "--domain",
      `${live.domain}`,
      "--pace",
      "max",
      "--json",
    ]);
    expect(played).toMatchObject({ code: 0, stdout: '{"published":2000}\n' });
    await until(() => expect(live.stored()).toBe(2000));
    await run.stop();
    expect(valuesIn(live.dataDir)).toEqual(await replayed(path));
  });
});

describe("run", () => {
  it("waits for a router that is not up yet, and stops at once meanwhile", async () => {
    const endpoint = `tcp/127.0.0.1:${await freePort()}`;
    const live = pipeline(endpoint);
    const waiting = async () => {
      const run = live.start();
      await until(() => expect(run.output.stderr).toContain(`no Zenoh router at ${endpoint}`));
      return run;
    };
    await (await waiting()).stop();
    await waiting();
    await startRouter(endpoint);
    await startPeer(endpoint)("sdk_publish", {
      domain: live.domain,
      topic: "/chat",
      texts: ["hi"],
    });
    await until(() => expect(valuesIn(live.dataDir)).toEqual([["/chat", '{"data":"hi"}']]));
  });

  it("counts what a kill -9 and the time down cost, and stores a latched sample once", async () => {
    const [live, peer] = [pipeline(shared.tcp), startPeer()];
    const map = await peer("advertise", { domain: live.domain, topic: "/map", depth: 1 });
    const chat = await peer("advertise", { domain: live.domain, topic: "/chat" });
    await peer("send", map);
    for (let life = 0, before = 0; life < 3; life++, before = live.stored()) {
      const run = live.start();
      await run.subscribed();
      await peer("matched", chat);
      const sending = peer("send", { ...chat, count: 2000, rate: 1500 });
      await until(() => expect(live.stored()).toBeGreaterThan(before + 1));
      run.child.kill("SIGKILL");
      await sending;
      await peer("matched", { ...chat, present: false });
    }
    await live.start().subscribed();
    await peer("matched", chat);
    await live.accountsFor((await peer("send", chat)) + 1);
    expect(select(live.dataDir, "SELECT count(*) FROM records WHERE topic = '/map'")).toEqual([
      [1],
    ]);
  });

  it("receives again after it was too slow for a flood, and the books balance", async () => {
    const [live, peer] = [pipeline(shared.tcp), startPeer()];
    const run = live.start();
    const chat = await peer("advertise", { domain: live.domain, topic: "/chat", blocking: false });
    await peer("matched", chat);
    await peer("send", chat);
    await until(() => expect(live.stored()).toBe(1));
    run.child.kill("SIGSTOP");
    await peer("send", { ...chat, count: 20_000, padding: 2000 });
    run.child.kill("SIGCONT");
    await until(async () => {
      await peer("send", chat);
      expect((await live.ledger()).gaps).toBeGreaterThan(0);
    });
    await live.accountsFor(await peer("send", chat));
  });

  it("fills a Dataset's table, in a file without destinations", async () => {
    const topics = [{ name: "/chat", type: "std_msgs/msg/String" }];
    const time = { attr: "ros2.source_time", unit: "ns" };
    const fields = [{ id: 1000, name: "data", type: "str", required: true }];
    const datasets = [
      { id: "chat", match: { source: "robot", topic: "/chat" }, decode: "ros2", time, fields },
    ];
    const live = pipeline(
      shared.tcp,
      { topics, msg_dirs: ["absent"] },
      { datasets, destinations: undefined },
    );
    live.start();
    await startPeer()("sdk_publish", { domain: live.domain, topic: "/chat", texts: ["a", "b"] });
    await until(() =>
      expect(select(live.dataDir, "SELECT data FROM chat ORDER BY 1")).toEqual([["a"], ["b"]]),
    );
  });

  it("lists a sample of an unknown hash among the dead letters", async () => {
    const [live, peer, hash] = [pipeline(shared.tcp), startPeer(), `RIHS01_${"ab".repeat(32)}`];
    const run = live.start();
    const chat = await peer("advertise", { domain: live.domain, topic: "/chat", hash });
    await peer("matched", chat);
    await peer("send", chat);
    await until(async () =>
      expect(await live.ledger()).toMatchObject({ received: 1, accepted: 0, dead: 1 }),
    );
    await run.stop();
    expect(
      (await cli(["dead-letters", "list", "--json", "--data-dir", live.dataDir])).stdout,
    ).toContain(hash);
  });
});

describe("topics", () => {
  it("logs in to a router that asks for it, and otherwise says what is missing or wrong", async () => {
    const logins = join(scratch(), "logins.txt");
    writeFileSync(logins, "robot:se;cret\n");
    const { endpoint } = await startRouter(undefined, logins);
    const topics = (password) => {
      const setting = `transport/auth/usrpwd/user="robot";transport/auth/usrpwd/password="${password}"`;
      return cli(["topics", "--endpoint", endpoint], {
        env: { ZENOH_CONFIG_OVERRIDE: password ? setting : "" },
      });
    };
    expect(await topics("")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/asks for a login.*ZENOH_CONFIG_OVERRIDE/),
    });
    const wrong = await topics("guess");
    expect(wrong).toMatchObject({ code: 1, stderr: expect.stringContaining("refused the login") });
    expect(wrong.stderr).not.toContain("guess");
    expect(await topics("se;cret")).toMatchObject({ code: 0 });
  });

  it("says why it may have found nothing", async () => {
    const { endpoint } = await startRouter();
    const empty = await cli(["topics", "--endpoint", endpoint]);
    expect(empty).toMatchObject({
      code: 0,
      stdout: "",
      stderr: expect.stringMatching(/No other domain.*DDS/s),
    });
    await startPeer(endpoint)("advertise", { domain: 7, topic: "/chat" });
    await until(async () =>
      expect((await cli(["topics", "--endpoint", endpoint])).stderr).toContain("--domain 7"),
    );
  });
});

describe("play", () => {
  const play = (path, domain, ...args) => [
    "play",
    path,
    "--endpoint",
    shared.tcp,
    "--domain",
    `${domain}`,
    ...args,
  ];

  it("keeps the recording's pace, and names what ROS cannot carry", async () => {
    const [domain, peer] = [newDomain(), startPeer()];
    const json = { topic: "/json", time: 1n, payload: Buffer.from("{}"), encoding: "json" };
    const messages = [json, textMessage("/chat", 1, "first"), textMessage("/chat", 4e9, "second")];
    await peer("subscribe", { key: `${domain}/**` });
    const played = await cli(
      play(await writeMcap(join(scratch(), "a.mcap"), messages), domain, "--pace", "10"),
    );
    expect(played).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("/json is not played"),
    });
    await until(async () => expect(await peer("received")).toHaveLength(2));
    const [first, second] = (await peer("received")).map(({ attachment }) =>
      Buffer.from(attachment, "hex").readBigInt64LE(8),
    );
    expect(second - first).toBeGreaterThan(300_000_000n);
  });

  it.each(
    available([DRIVE_MCAP, DRIVE_DB3, "turtlebot3-walker-sim.mcap", "turtlebot3-roomba-sim.db3"]),
  )("keeps the latched topics of %s latched", async (name) => {
    const domain = newDomain();
    startCli(play(await recordingPath(name), domain));
    await until(async () => {
      const { stdout } = await cli([
        "topics",
        "--endpoint",
        shared.tcp,
        "--domain",
        `${domain}`,
        "--json",
      ]);
      const durabilities = Object.fromEntries(
        jsonLines(stdout).map(({ topic, publishers }) => [topic, publishers[0].qos.durability]),
      );
      expect(durabilities).toMatchObject({ "/rosout": "transient_local", "/odom": "volatile" });
    });
  });

  it("loops until the router is lost, and then fails", async () => {
    const router = await startRouter();
    const peer = startPeer(router.endpoint);
    await peer("subscribe", { key: "0/a/*/*" });
    const path = await writeMcap(join(scratch(), "a.mcap"), textMessages(2, { step: 20_000_000n }));
    const { ended } = startCli(["play", path, "--endpoint", router.endpoint, "--loop"]);
    await until(async () => expect((await peer("received")).length).toBeGreaterThan(4));
    await router.kill();
    expect(await ended).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("lost the connection"),
    });
  });
});
