import { describe, expect, it, onTestFinished } from "vitest";
import { codecFor } from "../../src/formats/payload.js";
import { ros2LiveSource } from "../../src/plugins/sources/ros2-live/source.js";
import { attributesOf } from "../../src/record/record.js";
import { schemaId } from "../../src/record/schema-id.js";
import { systemClock } from "../../src/support/clock.js";
import { sourceContext, Totals, writeMsg } from "../ros2-live/support.js";
import { until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { newDomain, sessionAt, shared, startPeer } from "./zenoh-rig.js";

const STRING = "std_msgs/msg/String";
const STRING_HASH = "RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18";
const OTHER_HASH = `RIHS01_${"ab".repeat(32)}`;

const dataOf = (record) => codecFor(record.channel).decode(record.payload);
const textsOf = (totals, topic?) =>
  totals.records
    .filter(({ channel }) => !topic || channel.topic === topic)
    .map((record) => dataOf(record).data.trim());
const numbers = (first, last) =>
  Array.from({ length: last - first + 1 }, (_, at) => String(first + at));

/** The Source's checks, which are 5 s apart, come this many times as often. */
const hurriedClock = (factor) => ({
  ...systemClock,
  monotonicMs: () => factor * systemClock.monotonicMs(),
  setTimeout: (run, delayMs) => setTimeout(run, delayMs === 5000 ? delayMs / factor : delayMs),
});

describe.each(["tcp", "ws"])("the ros2_live Source over %s", (transport) => {
  /** A peer, and `connect`, which starts the Source anew on the same totals. */
  function setUp(config, overrides = {}) {
    const [domain, peer, totals] = [newDomain(), startPeer(), new Totals()];
    const ros = { endpoint: shared[transport], givenDomain: domain };
    const context = sourceContext({ ros, positions: () => totals.positions, ...overrides });
    const connect = async ({ reading = true } = {}) => {
      const source = await ros2LiveSource.create(ros2LiveSource.config.parse(config), context);
      const stopping = new AbortController();
      await source.configure();
      await source.connect(stopping.signal);
      let done;
      const read = () => {
        done ??= (async () => {
          for await (const batch of source.read(stopping.signal)) totals.commit(batch);
        })();
        return done;
      };
      const stop = () => {
        stopping.abort();
        return read();
      };
      onTestFinished(stop);
      if (reading) read();
      return { read, stop };
    };
    const advertise = async (topic, options = {}) => {
      const handle = await peer("advertise", { domain, topic, ...options });
      const send = (more = {}) => peer("send", { ...handle, ...more });
      const sendMatched = (more = {}) => peer("matched", handle).then(() => send(more));
      return { ...handle, handle, send, sendMatched };
    };
    const logged = (level) =>
      context.lines.filter((line) => line.level === level).map(({ message }) => message);
    return { domain, peer, totals, context, connect, advertise, logged };
  }

  it("keeps a topic's samples with their attributes, and not those of its sub-topics", async () => {
    const { totals, connect, advertise } = setUp({ topics: [{ name: "/chat", type: STRING }] });
    await connect();
    const [chat, sub] = [await advertise("/chat"), await advertise("/chat/raw")];
    await sub.send();
    const before = systemClock.wallNs();
    await chat.sendMatched({ skip: 6 });
    await chat.send({ skip: 3 });
    await until(() => expect(textsOf(totals)).toEqual(["7", "11"]));
    const [first, second] = totals.records;
    expect(attributesOf(first)).toEqual({
      topic: "/chat",
      "ros2.type": STRING,
      "ros2.type_hash": STRING_HASH,
      "ros2.seq": "7",
      "ros2.gid": chat.gid,
      "ros2.source_time": expect.stringMatching(/^\d{19}$/),
      "mcap.schema_hash": schemaId(first.channel.schema),
    });
    expect(first.time).toBeGreaterThan(before);
    expect(attributesOf(second)["ros2.dropped"]).toBe("3");
    expect(totals.gaps).toBe(3);
  });

  it("receives from the SDK's publisher, which counts from 0, without a configured type", async () => {
    const { totals, connect, peer, domain } = setUp({ topics: [{ name: "/chat" }] });
    await connect();
    await peer("sdk_publish", { domain, topic: "/chat", texts: ["one", "два", "three"] });
    await until(() => expect(textsOf(totals)).toEqual(["one", "два", "three"]));
    expect(totals.gaps).toBe(0);
  });

  it("keeps samples without an attachment, and counts the gaps of those with the labelled one", async () => {
    const { totals, connect, advertise } = setUp({ topics: [{ name: "/chat" }] });
    await connect();
    for (const attachment of ["none", "labelled"]) {
      const publisher = await advertise("/chat", { attachment });
      await publisher.sendMatched();
      await publisher.send({ skip: 5 });
    }
    await until(() => expect(textsOf(totals)).toEqual(["1", "7", "1", "7"]));
    expect(totals.records.map((record) => attributesOf(record)["ros2.seq"])).toEqual([
      undefined,
      undefined,
      "1",
      "7",
    ]);
    expect(totals.gaps).toBe(5);
  });

  it("shows in the graph as a node that subscribes to what is configured or discovered", async () => {
    const topics = [{ name: "/typed", type: STRING }, { name: "/found/*" }];
    const { connect, advertise, peer, domain } = setUp({ topics });
    await connect();
    await advertise("/found/it");
    const subscribers = [
      { node_name: "dc_engine_robot", topic_type: STRING, type_hash: STRING_HASH },
    ];
    for (const topic of ["/typed", "/found/it"]) {
      await until(async () =>
        expect(await peer("sdk_topic", { domain, topic })).toMatchObject({ subscribers }),
      );
    }
    expect(
      await peer("tokens", { key: `@ros2_lv/${domain}/*/*/*/NN/%/%/dc_engine_robot` }),
    ).toHaveLength(1);
  });

  it("stores a topic once under overlapping entries, and leaves hidden topics out of a glob", async () => {
    const topics = [{ name: "/**" }, { name: "/a/c*t" }, { name: "/a/b", max_size: 20 }];
    const { totals, connect, advertise } = setUp({ topics });
    await connect();
    await (await advertise("/go/_action/status")).sendMatched();
    await (await advertise("/a/b")).sendMatched({ padding: 100 });
    await (await advertise("/a/cat", { tokens: false })).sendMatched({ count: 2 });
    await until(() => expect(textsOf(totals, "/a/cat")).toEqual(["1", "2"]));
    expect([totals.received, totals.filtered]).toEqual([3, { max_size: 1 }]);
  });

  it("does not even subscribe to what a glob excludes", async () => {
    const { totals, connect, advertise, peer } = setUp({
      topics: [{ name: "/**", exclude: ["/camera/**"] }],
    });
    const early = await advertise("/early");
    await connect();
    const [camera, late] = [await advertise("/camera/image"), await advertise("/late")];
    await early.sendMatched();
    await late.sendMatched();
    await peer("matched", { ...camera.handle, present: false });
    await (await advertise("/camera_info", { tokens: false })).sendMatched();
    await until(() =>
      expect(totals.records.map(({ channel }) => channel.topic)).toEqual([
        "/early",
        "/late",
        "/camera_info",
      ]),
    );
  });

  it("stops a heavy topic that a regular expression excludes, though it has no token", async () => {
    const { totals, connect, advertise, peer } = setUp({
      topics: [{ name: "/**", exclude_regex: ["raw$"] }],
    });
    await connect();
    const [heavy, light] = [
      await advertise("/raw", { tokens: false }),
      await advertise("/raw/info", { tokens: false }),
    ];
    await heavy.sendMatched({ padding: 100_000 });
    await peer("matched", { ...heavy.handle, present: false });
    await light.sendMatched();
    await until(() =>
      expect(totals.records.map(({ channel }) => channel.topic)).toEqual(["/raw/info"]),
    );
  });

  it("fetches the latched samples of rmw_zenoh before 0.2.3, whose token leaves the durability empty", async () => {
    const { totals, connect, advertise, peer } = setUp({ topics: [{ name: "/map" }] });
    const map = await advertise("/map", { qos: "::,1:,:,:,,", attachment: "labelled" });
    await advertise("/parameter_events", { qos: ":2:,1000:,:,:,," });
    await peer("cache_as_before", map.handle);
    await connect();
    await until(() => expect(textsOf(totals)).toEqual(["cached"]));
    expect(attributesOf(totals.records[0])).toMatchObject({
      "ros2.qos": "transient_local depth=1",
    });
  });

  it("asks the publisher's node for a type that it does not have, and stores the first message", async () => {
    const [type, definition] = [
      "acme/msg/Level",
      "int8 level  # in percent\nstd_msgs/Bool[<=2] flags",
    ];
    const { totals, connect, advertise, peer, domain } = setUp({ topics: [{ name: "/level" }] });
    await connect();
    const hash = await peer("hash_of", { type, definition });
    await peer("describe", { domain, type, definition });
    await (await advertise("/level", { type, hash })).sendMatched({
      payload: "00010000fb0000000100000001",
    });
    await until(() =>
      expect(totals.records.map(dataOf)).toEqual([{ level: -5, flags: [{ data: true }] }]),
    );
    expect(totals.records[0].channel.schema).toMatchObject({
      typeHash: hash,
      text: expect.stringContaining("in percent"),
    });
  });

  it("reads Humble's messages with the definition that fits, and parks those that fit none", async () => {
    const { totals, connect, advertise, logged } = setUp({ topics: [{ name: "/*" }] });
    await connect();
    const humble = `00010000${"00".repeat(8)}01000000${"00".repeat(16)}0000c03f`;
    for (const [topic, payload] of [
      ["/humble", humble],
      ["/newer", `${humble}00000040`],
      ["/odd", humble + "01".repeat(8)],
    ]) {
      const options = { type: "sensor_msgs/msg/Range", hash: "TypeHashNotSupported" };
      await (await advertise(topic, options)).sendMatched({ payload });
    }
    await until(() => expect(totals.dead).toHaveLength(1));
    expect(totals.records.map(dataOf).map(({ range, variance }) => [range, variance])).toEqual([
      [1.5, undefined],
      [1.5, 2],
    ]);
    expect(logged("error")).toEqual([
      expect.stringMatching(/odd.*no type hash.*fits no definition.*msg_dirs/),
    ]);
  });

  it("counts what max_rate_hz leaves out as filtered, and never as a gap", async () => {
    const { totals, connect, advertise } = setUp({
      topics: [{ name: "/chat", max_rate_hz: 0.001 }],
    });
    await connect();
    await (await advertise("/chat")).sendMatched({ count: 50 });
    await until(() => expect(totals.filtered).toEqual({ max_rate_hz: 49 }));
    expect([textsOf(totals), totals.gaps]).toEqual([["1"], 0]);
  });

  it.each([
    ["configured", { transient_local: true }, { tokens: false }],
    ["recognised", {}, {}],
  ])("fetches a %s latched topic once, across restarts", async (_, entry, options) => {
    const { totals, connect, advertise, domain } = setUp({ topics: [{ name: "/map", ...entry }] });
    const map = await advertise("/map", { depth: 3, ...options });
    await map.send({ count: 5 });
    await cacheIsReachable(domain);
    const first = await connect();
    await until(() => expect(textsOf(totals)).toEqual(["3", "4", "5"]));
    await map.sendMatched();
    await until(() => expect(textsOf(totals)).toEqual(numbers(3, 6)));
    expect(totals.records.map((record) => attributesOf(record)["ros2.late_join"])).toEqual([
      "true",
      "true",
      "true",
      undefined,
    ]);
    await first.stop();
    await map.send({ count: 5 });
    const second = await connect();
    await until(() => expect(textsOf(totals)).toEqual([...numbers(3, 6), ...numbers(9, 11)]));
    await second.stop();
    await connect();
    await map.sendMatched();
    await until(() => expect(textsOf(totals)).toEqual([...numbers(3, 6), ...numbers(9, 12)]));
    expect(totals.gaps).toBe(2);
  });

  it("fetches from latched publishers that appear later, and from the others no second time", async () => {
    const { totals, connect, advertise } = setUp({ topics: [{ name: "/**", exclude: ["/x"] }] });
    await connect();
    for (const [at, attachment] of ["none", "plain", "plain"].entries()) {
      await (await advertise("/tf_static", { depth: 1, attachment })).send({ padding: at });
      await until(() => expect(totals.records).toHaveLength(at + 1));
    }
    await (await advertise("/end")).sendMatched();
    await until(() => expect(textsOf(totals, "/end")).toEqual(["1"]));
    expect(textsOf(totals, "/tf_static")).toEqual(["1", "1", "1"]);
  });

  it("joins a busy latched topic without a gap or a copy", async () => {
    const { totals, connect, advertise } = setUp({ topics: [{ name: "/busy" }] });
    const busy = await advertise("/busy", { depth: 2000 });
    await busy.send({ count: 100 });
    await Promise.all([busy.send({ count: 1400, rate: 2000 }), connect()]);
    await until(() => expect(textsOf(totals)).toEqual(numbers(1, 1500)));
    expect(totals.gaps).toBe(0);
  });

  it("fetches nothing with transient_local: false", async () => {
    const { totals, connect, advertise } = setUp({
      topics: [{ name: "/map", transient_local: false }],
    });
    const map = await advertise("/map", { depth: 5 });
    await map.send();
    await connect();
    await map.sendMatched();
    await until(() => expect(textsOf(totals)).toEqual(["2"]));
  });

  it("parks samples of another hash, with one message that names both and the remedy", async () => {
    const { totals, connect, advertise, logged } = setUp({
      topics: [{ name: "/chat", type: STRING }],
    });
    await connect();
    await (await advertise("/chat", { hash: OTHER_HASH })).sendMatched({ count: 3 });
    await until(() => expect(totals.dead).toHaveLength(3));
    const schema = { name: STRING, encoding: "ros2msg", text: null, typeHash: OTHER_HASH };
    expect(totals.dead[0]).toMatchObject({ cause: "type_hash", record: { channel: { schema } } });
    expect(logged("error")).toEqual([
      expect.stringMatching(`${OTHER_HASH}.*${STRING_HASH}.*msg_dirs.*verify_hash`),
    ]);
    expect(totals.records).toEqual([]);
  });

  it("decodes by name with verify_hash: false", async () => {
    const { totals, connect, advertise } = setUp({
      verify_hash: false,
      topics: [{ name: "/chat" }],
    });
    await connect();
    await (await advertise("/chat", { hash: OTHER_HASH })).sendMatched();
    await until(() => expect(textsOf(totals)).toEqual(["1"]));
  });

  it("reads msg_dirs again for a new hash, and keeps the old version too", async () => {
    const [dir, type] = [scratch(), "acme/msg/Level"];
    const clock = hurriedClock(20);
    const { totals, connect, advertise, peer } = setUp(
      { msg_dirs: [dir], topics: [{ name: "/level", type }] },
      { clock },
    );
    const version = async (definition) =>
      advertise("/level", { type, hash: await peer("hash_of", { type, definition }) });
    writeMsg(dir, type, "uint8 old");
    await connect();
    writeMsg(dir, type, "int8 updated");
    const publishers = [
      await version("int8 updated"),
      await version("uint8 old"),
      await version("bool newest"),
    ];
    const payload = "00010000ff";
    for (const publisher of publishers) await publisher.sendMatched({ payload });
    await until(() => expect(totals.dead).toHaveLength(1));
    writeMsg(dir, type, "bool newest");
    await until(async () => {
      await publishers[2].send({ payload: "0001000001" });
      expect(totals.records.map(dataOf).slice(0, 3)).toEqual([
        { updated: -1 },
        { old: 255 },
        { newest: true },
      ]);
    });
  });

  it("counts what a full queue drops as overflow, apart from gaps", async () => {
    const config = { topics: [{ name: "/chat" }], queue: { max_messages: 100 } };
    const { totals, connect, advertise, logged } = setUp(config);
    const source = await connect({ reading: false });
    const chat = await advertise("/chat");
    await chat.sendMatched({ count: 10_100 });
    await chat.send({ skip: 7 });
    await until(() => expect(logged("warn")).toHaveLength(3));
    source.read();
    await until(() =>
      expect([textsOf(totals), totals.overflow, totals.gaps]).toEqual([numbers(1, 100), 10_001, 7]),
    );
    expect(logged("warn")).toEqual([
      expect.stringContaining(" 1 overflow"),
      expect.stringContaining(" 10000 overflow"),
      expect.stringContaining("gap on /chat: 7 "),
    ]);
  });

  it("frees the state of a publisher that has left the graph, and keeps a quiet one's", async () => {
    const clock = hurriedClock(1000);
    const { totals, connect, advertise, peer } = setUp({ topics: [{ name: "/*" }] }, { clock });
    await connect();
    const [quiet, gone] = [await advertise("/quiet"), await advertise("/gone")];
    await quiet.sendMatched();
    await gone.sendMatched();
    await until(() => expect(Object.keys(totals.positions)).toHaveLength(2));
    await peer("withdraw", gone.handle);
    await until(() => expect(Object.keys(totals.positions)).toEqual([`v1 ${quiet.gid} /quiet`]));
  });
});

/** A cache without a token shows only by answering. */
async function cacheIsReachable(domain) {
  const session = await sessionAt(shared.tcp);
  await until(async () => {
    let replies = 0;
    await session.query(
      { key: `${domain}/map/*/*/@adv/**`, parameters: "_anyke" },
      5000,
      () => replies++,
    );
    expect(replies).toBeGreaterThan(0);
  });
}
