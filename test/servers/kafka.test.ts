import { createHook } from "node:async_hooks";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { kafkaDestination } from "../../src/plugins/destinations/kafka/destination.js";
import { systemClock } from "../../src/support/clock.js";
import { destinationContract } from "../destinations/contract.js";
import { deadReasons, settled } from "../destinations/engine.js";
import { records } from "../destinations/support.js";
import { range } from "../support/basics.js";
import {
  brokerRelay,
  certificate,
  engineProcess,
  pipeline,
  serve,
  services,
  storedRecord,
  watch,
} from "./delivery-rig.js";
import {
  brokers,
  kafka,
  messagesOf,
  newTopic,
  password,
  saslBrokers,
  setLimit,
  unique,
  username,
  using,
} from "./kafka-rig.js";

const numbersIn = async (topic) =>
  (await messagesOf(topic)).map(({ value }) => JSON.parse(value).data.n);

async function behindRelay(config = {}, broker = brokers, tls = undefined) {
  const [topic, relay] = [await newTopic(), await brokerRelay(broker, tls)];
  return {
    topic,
    relay,
    settings: pipeline("kafka", { brokers: relay.address, topic, ...config }),
  };
}

/** The plugin without an engine, connected. */
async function connected(config) {
  const context = { clock: systemClock, log: { debug() {} } };
  const destination = await kafkaDestination.create(kafkaDestination.config.parse(config), context);
  const { signal } = new AbortController();
  onTestFinished(() => destination.close());
  await destination.connect(signal);
  return async (batch) => {
    let bytes = 0;
    await destination.write({ records: batch, signal, sent: (count) => (bytes += count) });
    return bytes;
  };
}

destinationContract({
  kind: "kafka",
  exactlyOnce: false,
  async setUp() {
    const topic = await newTopic();
    return {
      config: { brokers, topic },
      read: async (wanted) =>
        (await messagesOf(topic))
          .map(({ value }) => storedRecord(value))
          .filter(({ dataset }) => dataset === wanted),
      async outage() {
        onTestFinished(() => services("start", "kafka"));
        await services("kill", "kafka");
        return () => services("start", "kafka");
      },
    };
  },
});

describe("messages", () => {
  test("go to a new topic named after the Tag, keyed by origin, with headers", async () => {
    const name = unique();
    const { engine, emit, warnings } = await watch(pipeline("kafka", { brokers }));
    await emit([0], `/${name}/café au lait`);
    await settled(engine);
    const [{ key, value, headers }, ...others] = await messagesOf(`${name}.caf__au_lait`);
    const { id, topic } = JSON.parse(value);
    expect([key, headers, others]).toEqual(["r17", { id, origin: "r17", topic }, []]);
    expect(warnings()).toEqual([]);
  });

  test("keep their order within the partition of their key", async () => {
    const topic = await newTopic({ numPartitions: 4 });
    const config = { brokers, topic, key: "/robot/id", value: "payload", compression: "gzip" };
    const { engine } = await watch(pipeline("kafka", config));
    const payload = (n) => ({ n, robot: { id: `tb${n % 10}` }, text: "x".repeat(300) });
    await Promise.all(range(3000).map((n) => engine.emit("/n", payload(n))));
    await settled(engine);
    const messages = await messagesOf(topic);
    for (const robot of range(10)) {
      const own = messages.filter(({ key }) => key === `tb${robot}`);
      expect(new Set(own.map(({ partition }) => partition)).size).toBe(1);
      expect(own.map(({ value }) => value)).toEqual(
        range(300).map((at) => JSON.stringify(payload(at * 10 + robot))),
      );
    }
    expect(new Set(messages.map(({ partition }) => partition)).size).toBeGreaterThan(1);
  });

  test("ask for all replicas, and count the bytes that the wire carried", async () => {
    const { topic, relay } = await behindRelay();
    const batch = records(0, 100, (n) => ({ n, text: "x".repeat(200) }));
    const counts = [];
    for (const compression of ["none", "gzip"]) {
      const write = await connected({ brokers: relay.address, topic, compression, client_id: "c" });
      await write(batch);
      const pieces = [];
      relay.onRequest = (bytes) => pieces.push(bytes);
      counts.push(await write(batch));
      const request = Buffer.concat(pieces);
      expect(counts.at(-1)).toBe(request.length);
      // Produce is API 0. Its acks follow the header, the client's id and a null transaction id.
      expect([request.readInt16BE(4), request.readInt16BE(17)]).toEqual([0, -1]);
    }
    expect(counts[1]).toBeLessThan(counts[0] / 5);
  });

  test("come in smaller requests for a topic with a low limit", async () => {
    const topic = await newTopic({ limit: 8192 });
    const { engine, emit, warnings } = await watch(pipeline("kafka", { brokers, topic }));
    await emit(range(1000));
    await settled(engine);
    expect([await numbersIn(topic), warnings()]).toEqual([range(1000), []]);
  });
});

describe("a Record is parked alone", () => {
  test("when it is too large for us or for the broker, and no other repeats", async () => {
    const topic = await newTopic({ limit: 50_000 });
    const settings = pipeline("kafka", { brokers, topic });
    const { engine } = await watch(settings);
    const sizes = { 10: 60_000, 11: 60_000, 40: 1_000_000, 77: 60_000 };
    const text = (n) => randomBytes(sizes[n] ?? 10).toString("base64");
    await Promise.all(range(100).map((n) => engine.emit("/n", { n, text: text(n) })));
    expect(await settled(engine)).toMatchObject({ delivered: 96, dead: 4 });
    await engine.stop();
    expect(await numbersIn(topic)).toEqual(range(100).filter((n) => !(n in sizes)));
    const reasons = await deadReasons(settings);
    expect(reasons).toContain("max_message_size is 1048576");
    expect(reasons).toContain("MESSAGE_TOO_LARGE");
  });

  test("when its Tag is too long, or collides with another topic", async () => {
    const name = unique();
    const topic = await newTopic({ topic: `${name}.a` });
    const settings = pipeline("kafka", { brokers });
    const { engine, emit } = await watch(settings);
    const topics = [`/${name}/a`, `/${name}_a`, `/${name}/a`, `/${"x".repeat(250)}`, `/${name}/a`];
    await Promise.all(topics.map((each, n) => emit([n], each)));
    expect(await settled(engine)).toMatchObject({ delivered: 3, dead: 2 });
    await emit(range(500), `/${name}_a`);
    expect(await settled(engine)).toMatchObject({ delivered: 3, dead: 502 });
    await engine.stop();
    expect(await numbersIn(topic)).toEqual([0, 2, 4]);
    expect(await deadReasons(settings)).toContain("differs from another only in");
  });
});

describe("an outage", () => {
  const faults = {
    down: (relay) => {
      relay.down();
      return [/ECONNREFUSED/, relay.up];
    },
    "silent after accepting": (relay) => {
      relay.onRequest = () => false;
      return [/the broker .*no answer within 0.5 s/, () => (relay.onRequest = () => true)];
    },
    "too slow with its acknowledgements": (relay) => {
      relay.onRequest = (bytes) => {
        relay.onAnswer = () => bytes.readInt16BE(4) !== 0;
        return true;
      };
      const recover = () => Object.assign(relay, { onRequest: () => true, onAnswer: () => true });
      return [/the topic .*no answer/, recover];
    },
  };

  test.each(Object.keys(faults))("is a broker that is %s", async (name) => {
    const { topic, relay, settings } = await behindRelay({ timeout: "500ms" });
    const { engine, emit, outage } = await watch(settings);
    await emit([0]);
    await settled(engine);
    const [cause, recover] = faults[name](relay);
    await emit(range(5, 1));
    expect(await outage(cause)).toMatchObject({ pending: 5, dead: 0 });
    await recover();
    await settled(engine);
    expect([...new Set(await numbersIn(topic))]).toEqual(range(6));
  });

  test("is a topic whose limit lets nothing in", async () => {
    const topic = await newTopic({ limit: 20 });
    const { engine, emit, outage } = await watch(pipeline("kafka", { brokers, topic }));
    await emit(range(5));
    expect(await outage(/raise max.message.bytes/)).toMatchObject({ pending: 5, dead: 0 });
    await setLimit(topic, 100_000);
    expect(await settled(engine)).toMatchObject({ delivered: 5 });
  });

  test("is a fixed topic that the broker refuses", async () => {
    const topic = (await newTopic({ topic: `${unique()}.a` })).replace(".", "_");
    const { emit, outage } = await watch(pipeline("kafka", { brokers, topic }));
    await emit([0]);
    expect(await outage(/INVALID_TOPIC/)).toMatchObject({ pending: 1, dead: 0 });
  });

  test.each(["00000000", "ffffffff00", "fffffffc", "485454502f312e31"])(
    "is another kind of server, which answers %s",
    async (hex) => {
      const { address } = await serve(createServer((socket) => socket.write(hex, "hex")));
      const { outage } = await watch(pipeline("kafka", { brokers: address, timeout: "300ms" }));
      await outage(/not Kafka's|no answer/);
    },
  );

  test("is not a first broker that is silent, or an idle connection that was closed", async () => {
    const silent = await serve(createServer());
    const { topic, relay } = await behindRelay();
    const config = { brokers: [silent.address, relay.address], topic, timeout: "2s" };
    const { engine, emit, warnings, lines } = await watch(pipeline("kafka", config));
    await emit([0]);
    await settled(engine);
    const seen = lines.length;
    for (const socket of relay.sockets) socket.end();
    await vi.waitFor(() => expect(relay.sockets.size).toBe(0));
    await emit([1]);
    await settled(engine);
    expect([await numbersIn(topic), warnings()]).toEqual([[0, 1], []]);
    expect(lines.slice(0, seen)).toContainEqual(expect.stringMatching(/^debug kafkajs: /));
  });

  test.each(["connecting", "writing"])("lets the process end quietly while %s", async (when) => {
    const { relay, settings } = await behindRelay({ timeout: "1h" });
    relay.onRequest = (bytes) => when === "writing" && bytes.readInt16BE(4) !== 0;
    const script = `await engine.emit("/n", { n: 0 }); await engine.stop();`;
    const { ended } = engineProcess({ ...settings, shutdown_timeout: "500ms" }, script);
    expect(await ended).toMatchObject({ code: 0, stdout: "", stderr: "" });
  });
});

describe("security", () => {
  test.each(["PLAIN", "scram-sha-256", "scram-sha-512"])("logs in with %s", async (mechanism) => {
    const topic = await newTopic();
    const login = (word) =>
      watch(
        pipeline("kafka", {
          brokers: saslBrokers,
          topic,
          sasl: { mechanism, username, password: word },
        }),
      );
    const [right, wrong] = [await login(password), await login("hunter2-x")];
    await Promise.all([right.emit([0]), wrong.emit([1])]);
    expect(await settled(right.engine)).toMatchObject({ delivered: 1 });
    expect(await wrong.outage(/Authentication failed/)).toMatchObject({ pending: 1, dead: 0 });
    expect((await right.told()) + (await wrong.told())).not.toMatch(
      new RegExp(`hunter2|${password}`),
    );
  });

  test("a missing or needless login is an outage that says so", async () => {
    const topic = await newTopic();
    const missing = await watch(pipeline("kafka", { brokers: saslBrokers, topic }));
    await missing.emit([0]);
    await missing.outage(/check tls and sasl/);
    const needless = await watch(pipeline("kafka", { brokers, sasl: { username, password } }));
    await needless.outage(/takes no SASL login/);
  });

  test("TLS verifies the broker, and shows the client's certificate", async () => {
    const [server, client] = [await certificate(), await certificate()];
    const [cert, key, ca] = [server.cert, server.key, client.cert].map((at) => readFileSync(at));
    const mutual = { cert, key, ca, requestCert: true };
    const tls = { ca_file: server.cert, cert_file: client.cert, key_file: client.key };
    const config = { tls, sasl: { username, password } };
    const { topic, relay, settings } = await behindRelay(config, saslBrokers, mutual);
    const { engine, emit } = await watch(settings);
    await emit([0]);
    await settled(engine);
    expect(await numbersIn(topic)).toEqual([0]);
    const withTls = (tls) => watch(pipeline("kafka", { brokers: relay.address, tls }));
    await (await withTls(true)).outage(/self.signed certificate/);
    await expect(withTls({ ca_file: `${server.cert}.gone` })).rejects.toThrow(/ca_file/);
  });
});

test("an idle connection runs no timer, which an untouched client of kafkajs does", async () => {
  async function timersRun() {
    const timers = new Set();
    let count = 0;
    const hook = createHook({
      init: (id, type) => type === "Timeout" && /kafkajs/.test(new Error().stack) && timers.add(id),
      before: (id) => timers.has(id) && count++,
    }).enable();
    onTestFinished(() => hook.disable());
    return async () => {
      count = 0;
      // That nothing happens can only be seen by waiting.
      await delay(300);
      return count;
    };
  }
  const topic = await newTopic();
  const idle = await timersRun();
  const write = await connected({ brokers, topic });
  await write(records(0, 3));
  expect(await idle()).toBe(0);
  expect(await using(kafka.admin(), idle)).toBeGreaterThan(0);
});
