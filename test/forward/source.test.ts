import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { EventTime, FluentClient } from "@fluent-org/logger";
import { describe, expect, onTestFinished, test } from "vitest";
import { createEngine, defineDestination } from "../../src/index.js";
import { deadReasons } from "../destinations/engine.js";
import { padding, range, until } from "../support/basics.js";
import { cli } from "../support/cli.js";
import {
  accepting,
  array,
  dial,
  eventTime,
  hex,
  linesOf,
  makeCertificates,
  pack,
  runProcess,
  serverSetup,
  startLogged,
  startServer,
} from "./support.js";

const TIME = eventTime(1_700_000_000, 123_456_789);
const NANOS = 1_700_000_000_123_456_789n;
const entry = (record) => array(TIME, pack(record));
const message = (record, chunk) => pack(["t", 1, record, ...(chunk ? [{ chunk }] : [])]);

function fluentClient(port, options = {}) {
  const socket = { host: "127.0.0.1", port, disableReconnect: true, ...options.socket };
  const client = new FluentClient("app", {
    ack: { ackTimeout: 30_000 },
    disableAutoconnect: true,
    ...options,
    socket,
  });
  // After a refused handshake, its shutdown never resolves.
  onTestFinished(() => void client.shutdown().catch(() => {}));
  return client;
}

describe("Fluent's own client", () => {
  test.each(["Message", "Forward", "PackedForward", "CompressedPackedForward"])(
    "is acknowledged in %s mode",
    async (eventMode) => {
      const { port, stored } = await startServer();
      const client = fluentClient(port, { eventMode, flushInterval: 10 });
      await client.connect();
      const time = new EventTime(1_700_000_000, 123_456_789);
      await Promise.all(range(200).map((n) => client.emit("cpu.load", { n, tag: "x" }, time)));
      expect(await stored(200)).toMatchObject(
        range(200).map((n) => ({
          origin: "server",
          topic: "/app/cpu/load",
          time: NANOS,
          data: { n, tag: "x" },
        })),
      );
    },
  );

  test("logs in over TLS, and its host name becomes the origin unless a rule says better", async () => {
    const { ca_file, server } = makeCertificates();
    const login = { username: "ann", password: "pw" };
    const options = { tls: server, shared_key: "k3y", users: [login], origins: { b: "r2" } };
    const { port, stored } = await startServer(options);
    for (const clientHostname of ["a", "b"]) {
      const security = { clientHostname, sharedKey: "k3y", ...login };
      const client = fluentClient(port, {
        security,
        socket: { tls: { ca: readFileSync(ca_file) } },
      });
      await client.connect();
      await client.emit({ n: 1 });
    }
    expect((await stored(2)).map(({ origin }) => origin)).toEqual(["a", "r2"]);
  });

  test("is refused with a wrong key", async () => {
    const { port, warned, warnings } = await startServer({ shared_key: "k3y" });
    const client = fluentClient(port, { security: { clientHostname: "a", sharedKey: "guess" } });
    const refused = new Promise((resolve) => client.socketOn("error", resolve));
    await client.connect();
    expect(String(await refused)).toMatch(/shared key does not match/);
    await warned(/shared key does not match/);
    expect(warnings.join()).not.toContain("k3y");
  });
});

test("takes a DC Bridge's frames a byte at a time, between heartbeats", async () => {
  const { port, stored } = await startServer({ origins: { "127.0.0.1": "r9" } });
  const client = await dial(port);
  const record = { big: 2n ** 64n - 1n, time: 5, topic: "/other" };
  const frame = array(pack("dc.measurement.cpu"), array(entry(record)), pack({ chunk: "c1" }));
  for (const byte of Buffer.concat([hex("c0"), frame, hex("c0")])) {
    await new Promise((resolve) =>
      client.socket.write(Buffer.of(byte), () => setImmediate(resolve)),
    );
  }
  await client.acked("c1");
  expect(await stored(1)).toMatchObject([
    { origin: "r9", topic: "/dc/measurement/cpu", time: NANOS, data: record },
  ]);
});

test("reads what Fluent Bit sends: metadata, group markers, metrics and equal chunks", async () => {
  const { port, stored, counts } = await startServer();
  const client = await dial(port);
  const wide = (time, metadata, record) =>
    Buffer.concat([hex("dd00000002 dd00000002"), time, pack(metadata), pack(record)]);
  const entries = [
    wide(eventTime(0xffffffff, 0), { group: 1 }, {}),
    wide(TIME, { trace: "ab", otlp: { n: 1 } }, { n: 0 }),
    wide(Buffer.concat([hex("c708"), TIME.subarray(1)]), {}, { n: 1 }),
    wide(pack(-2), {}, {}),
  ];
  const frame = array(pack("t"), array(...entries), pack({ chunk: "same", fluent_signal: 0 }));
  client.send(frame, frame, pack(["t", pack({ cpu: 1 }), { chunk: "m", fluent_signal: 1 }]));
  client.send(pack(["t", 7, { n: 2 }, { metadata: { k: "v" } }]));
  const lines = await stored(5);
  const first = [NANOS, { trace: "ab", otlp: '{"n":1}' }, 0];
  const second = [NANOS, undefined, 1];
  expect(lines.map(({ time, attrs, data }) => [time, attrs, data.n])).toEqual([
    ...[first, second, first, second],
    [7e9, { k: "v" }, 2],
  ]);
  await until(() => expect(client.acks()).toEqual(["same", "same", "m"]));
  expect((await counts()).causes.filtered).toEqual({ group_marker: 4, metrics_or_traces: 1 });
});

test("reads packed text, several gzip members, binary keys and invalid UTF-8", async () => {
  const { port, stored } = await startServer();
  const client = await dial(port);
  const odd = array(pack(1.5), hex("81 c4016b a361ff62"));
  const members = Buffer.concat([gzipSync(entry({ n: 1 })), gzipSync(entry({ n: 2 }))]);
  client.send(array(hex("a274ff"), Buffer.concat([Buffer.of(0xa0 | odd.length), odd])));
  client.send(pack(["t", members, { compressed: "gzip" }]), pack(["t", 0, { n: 3 }, null]));
  const lines = await stored(4);
  expect(lines[0]).toMatchObject({ topic: "/t\ufffd", time: 1.5e9, data: { k: "a\ufffdb" } });
  expect(lines.slice(1).map(({ data }) => data.n)).toEqual([1, 2, 3]);
  expect(lines[3].time).toBeGreaterThan(NANOS);
});

test("reads JSON frames, and answers in JSON after the sender has closed its side", async () => {
  const { port, stored } = await startServer();
  const client = await dial(port);
  client.send(Buffer.from('["a.b", 1, {"s": "]\\"}", "n": 18446744073709551615}]\r\n ["c", [[2, '));
  await stored(1);
  client.socket.end('{"n": 123456789012345678901234567890}]], {"chunk": "j"}]\n');
  await client.closed;
  expect(String(client.bytes())).toBe('{"ack":"j"}');
  expect(await stored(2)).toMatchObject([
    { topic: "/a/b", data: { s: ']"}', n: 2n ** 64n - 1n } },
    { topic: "/c", time: 2e9, data: { n: "123456789012345678901234567890" } },
  ]);
});

test("answers a UDP heartbeat", async () => {
  const { port } = await startServer();
  const udp = createSocket("udp4").bind(0, "127.0.0.1");
  onTestFinished(() => udp.close());
  udp.send(Buffer.of(0), port, "127.0.0.1");
  expect((await once(udp, "message"))[0]).toEqual(Buffer.of(0));
});

test("parks a bad entry alone, and acknowledges its frame", async () => {
  const { port, stored, counts, engine, config } = await startServer();
  const client = await dial(port);
  const entries = [
    [1, { n: 0 }],
    ["noon", {}],
    [[1], {}],
    [1.7e12, {}],
    [[1, 2], {}],
    [2, { n: 1 }],
  ];
  client.send(pack(["t", entries, { chunk: "c" }]));
  await client.acked("c");
  expect((await stored(2)).map(({ data }) => data.n)).toEqual([0, 1]);
  expect(await counts()).toMatchObject({ received: 6, accepted: 2, dead: 4 });
  await engine.stop();
  expect(await deadReasons(config)).toContain("neither seconds nor an EventTime");
});

test("what was acknowledged survives a kill", async () => {
  const { config, port, stored } = await serverSetup({}, { shipper: { commit_interval: "1h" } });
  const { child, ended } = runProcess(config);
  await accepting(port);
  const client = await dial(port);
  client.socket.once("data", () => child.kill("SIGKILL"));
  client.send(...range(20_000).map((n) => message({ n }, `c${n}`)));
  await Promise.all([ended, client.closed]);
  await startLogged(config);
  const kept = (await stored(Math.max(1, client.bytes().toString().split("ack").length - 1))).map(
    ({ data }) => data.n,
  );
  expect(kept).toEqual(range(kept.length));
});

describe("with a full lane", () => {
  async function startBlocked() {
    const state = { open: false, taken: [] };
    const write = ({ records }) => {
      if (!state.open) throw new Error("closed");
      state.taken.push(...records.map(({ data }) => data.n));
    };
    const server = await startServer(
      {},
      {
        shipper: { max_size: "2MiB", retry: { min_backoff: "20ms", max_backoff: "20ms" } },
        plugins: [defineDestination({ kind: "gate", create: () => ({ write }) })],
        destinations: [{ id: "out", kind: "gate", inputs: ["/**"] }],
      },
    );
    return { ...server, state };
  }
  const padded = (n) => ({ n, pad: padding(4000) });

  test("it stops acknowledging and reading, and then goes on", async () => {
    const { port, state, warned } = await startBlocked();
    const client = await dial(port);
    client.send(...range(4000).map((n) => message(padded(n), `c${n}`)));
    await warned(/cannot take Records/);
    expect(client.acks().length).toBeLessThan(650);
    expect(client.socket.writableLength).toBeGreaterThan(0);
    state.open = true;
    await until(() => expect(state.taken.length).toBe(4000));
    expect(state.taken).toEqual(range(4000));
    await client.acked("c3999");
  });

  test("a frame larger than the lane goes in by parts", async () => {
    const { port, state } = await startBlocked();
    state.open = true;
    const client = await dial(port);
    client.send(pack(["t", range(700).map((n) => [1, padded(n)]), { chunk: "c" }]));
    await client.acked("c");
    await until(() => expect(state.taken).toEqual(range(700)));
  });

  test("a stop acknowledges just what was stored", async () => {
    const { port, engine, warned, counts } = await startBlocked();
    const client = await dial(port);
    client.send(...range(700).map((n) => message(padded(n), `c${n}`)));
    await warned(/cannot take Records/);
    await Promise.all([engine.stop(), client.closed]);
    expect(await counts()).toMatchObject({ accepted: client.acks().length, overflow: 0 });
  });
});

test("a stop in mid-stream acknowledges all that it has stored", async () => {
  const { port, engine, path } = await startServer();
  const client = await dial(port);
  client.send(...range(20_000).map((n) => message({ n }, `c${n}`)));
  await once(client.socket, "data");
  await Promise.all([engine.stop(), client.closed]);
  expect(client.acks()).toEqual(linesOf(path).map(({ data }) => `c${data.n}`));
});

test("a port that is taken fails the start, and not validate", async () => {
  const { address } = await startServer();
  const { config, dir } = await serverSetup({ listen: address });
  await expect(startLogged(config)).rejects.toThrow(`cannot listen on ${address}`);
  writeFileSync(join(dir, "config.yaml"), JSON.stringify(config));
  expect((await cli(["validate", join(dir, "config.yaml")])).code).toBe(0);
});

test.each([
  [{ listen: "0.0.0.0:24224" }, /shared_key, or insecure: true/],
  [{ listen: "[::]:24224" }, /shared_key, or insecure: true/],
  [{ listen: "127.0.0.1:99999" }, /HOST:PORT/],
  [{ users: [{ username: "a", password: "b" }] }, /needs a shared_key/],
  [{ max_pending_size: "1MiB" }, /at least max_frame_size/],
])("refuses the configuration %j", async (options, fault) => {
  await expect(createEngine((await serverSetup(options)).config)).rejects.toThrow(fault);
});

test("names a certificate file that cannot be used", async () => {
  const { server, client } = makeCertificates();
  await expect(startServer({ tls: { ...server, key_file: "none.key" } })).rejects.toThrow(
    /key_file/,
  );
  const mixed = { ...server, key_file: client.key_file };
  await expect(startServer({ tls: mixed })).rejects.toThrow(/certificate and key/);
});
