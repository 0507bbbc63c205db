import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createEngine, defineDestination } from "../../src/index.js";
import { Hop } from "../../src/plugins/destinations/forward/hop.js";
import { rawSource, settled } from "../destinations/engine.js";
import { noise, range, until } from "../support/basics.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import {
  accepting,
  hex,
  linesOf,
  makeCertificates,
  robotConfig,
  runProcess,
  serverSetup,
  startLogged,
  startProxy,
  startServer,
} from "./support.js";

const emitAll = (engine, values, rest = {}) =>
  Promise.all(values.map((n) => engine.emit("/n", { n, ...rest })));
const numbersIn = (lines) => lines.map(({ data }) => data.n);
const lastError = async (engine) => (await engine.status()).destinations.out.last_error;

test("a Record keeps its id, origin, topic, time, attributes and schema", async () => {
  const server = await startServer();
  const proxy = await startProxy(server.port);
  const schema = { name: "demo/msg/Tick", encoding: "ros2msg", text: "int32 tick_count" };
  const channel = {
    topic: "/a.b/c",
    encoding: "cdr",
    schema,
    idPrefix: "bag",
    attrs: { k: "v" },
    attrNames: ["own"],
  };
  const records = range(5000).map((n) => ({
    channel,
    serial: 2 ** 40 + n,
    time: -5n,
    payload: n === 1 ? hex("00") : hex("00010000 07000000"),
    attrValues: [n === 0 ? "é" : null],
  }));
  const { engine } = await startLogged(
    robotConfig({ address: proxy.address, compression: "none" }, rawSource(records)),
  );
  await engine.finished();
  const [first, second] = await server.stored(4999);
  expect(first).toEqual({
    id: `bag-${2 ** 40}`,
    origin: "r17",
    topic: "/a.b/c",
    time: -5,
    attrs: { k: "v", own: "é" },
    data: { tick_count: 7 },
  });
  expect(second.attrs).toEqual({ k: "v" });
  expect(Buffer.concat(proxy.sent).toString().split("tick_count")).toHaveLength(2);
  // What cannot be decoded is the server's to park, where it can be retried.
  expect(await settled(engine)).toMatchObject({ delivered: 5000, dead: 0 });
  expect(await settled(server.engine)).toMatchObject({ delivered: 4999, dead: 1 });
});

test("a Record past the server's frame size is parked alone", async () => {
  const { address, stored } = await startServer({ max_frame_size: "8KiB" });
  const { engine } = await startLogged(robotConfig({ address, compression: "gzip" }));
  const sizes = [6000, 9000, 6000, ...Array(300).fill(50)];
  await Promise.all(sizes.map((size, n) => engine.emit("/n", { n, pad: "x".repeat(size) })));
  expect(await settled(engine)).toMatchObject({ delivered: 302, dead: 1 });
  expect(numbersIn(await stored(302))).toEqual(range(303).toSpliced(1, 1));
});

describe("with TLS, a key and a login", () => {
  const login = { username: "ann", password: "s3cret-word" };
  const key = { shared_key: "s3cret-key" };

  test("each wrong setting is an outage that names its cause, and no secret", async () => {
    const { ca_file, server: own, client, stranger } = makeCertificates();
    const server = await startServer({ tls: { ...own, ca_file }, ...key, users: [login] });
    const tls = { ca_file, ...client };
    const right = { address: server.address, tls, ...key, ...login };
    const { shipper } = robotConfig({});
    const wrong = [
      [{ ...right, shared_key: "other" }, /shared key does not match/],
      [{ ...right, password: "other" }, /password does not match/],
      [{ address: server.address, tls, ...key }, /asks for a login/],
      [{ address: server.address, tls }, /set shared_key/],
      [{ ...right, tls: true }, /certificate/],
      [{ ...right, tls: { ...tls, server_name: "other.test" } }, /altnames/],
      [{ ...right, tls: { ca_file } }, /certificate required|closed|ECONNRESET/],
      [{ ...right, tls: { ca_file, ...stranger } }, /closed|ECONNRESET/],
    ];
    for (const [n, [options, cause]] of wrong.entries()) {
      const { engine, warnings } = await startLogged(robotConfig(options, { shipper }));
      await emitAll(engine, [n]);
      await until(async () => expect(await lastError(engine)).toMatch(cause));
      await engine.stop();
      expect([...warnings, ...server.warnings].join()).not.toContain("s3cret");
    }
    expect((await server.counts()).received).toBe(0);
    await startLogged(
      robotConfig({ ...right, tls: { ...tls, server_name: "ingest.test" } }, { shipper }),
    );
    expect(numbersIn(await server.stored(wrong.length))).toEqual(range(wrong.length));
  });

  test("nothing is sent to a server that has no key", async () => {
    const { address, counts } = await startServer();
    const { engine, warned } = await startLogged(
      robotConfig({ address, ...key, timeout: "300ms" }),
    );
    await emitAll(engine, [0]);
    await warned(/handshake/);
    expect((await counts()).received).toBe(0);
  });

  test("a login without a key is refused", async () => {
    await expect(createEngine(robotConfig(login))).rejects.toThrow(/needs a shared_key/);
  });
});

describe("when acknowledgements are lost", () => {
  /** A robot that has stopped with ten Records stored at the server, and unacknowledged. */
  async function strand() {
    const server = await startServer();
    const proxy = await startProxy(server.port);
    const config = robotConfig({ address: proxy.address }, { shutdown_timeout: "200ms" });
    const { engine } = await startLogged(config);
    await emitAll(engine, [0]);
    await settled(engine);
    proxy.down = false;
    await emitAll(engine, range(11).slice(1));
    await server.stored(2);
    await engine.stop();
    proxy.down = true;
    return { server, config };
  }

  test("a restart of both ends makes no duplicate", async () => {
    const { server, config } = await strand();
    await server.engine.stop();
    const restarted = await startLogged(server.config);
    const { engine } = await startLogged(config);
    await emitAll(engine, [11]);
    expect(numbersIn(await server.stored(12))).toEqual(range(12));
    expect((await restarted.engine.status()).sources.in).toMatchObject({ accepted: 12 });
  });

  test("two clones of the disk lose none of their own Records", async () => {
    const { server, config } = await strand();
    const clone = { ...config, shipper: { data_dir: join(scratch(), "data") } };
    cpSync(config.shipper.data_dir, clone.shipper.data_dir, { recursive: true });
    for (const [n, robot] of [config, clone].entries()) {
      const { engine } = await startLogged(robot);
      await settled(engine);
      await emitAll(engine, [100 + n]);
      await settled(engine);
    }
    await settled(server.engine);
    expect([...new Set(numbersIn(linesOf(server.path)))]).toEqual([...range(11), 100, 101]);
  });

  test("a batch whose Records have changed never reuses its numbers", async () => {
    const hop = new Hop();
    const batch = { remember: async (note) => void Object.assign(batch, { remembered: note }) };
    const records = (...serials) => ({ serials, channels: serials.map(() => ({ idPrefix: "p" })) });
    const first = await hop.begin(batch, records(1, 2));
    expect(await new Hop().begin(batch, records(1, 2))).toEqual(first);
    const changed = await hop.begin(batch, records(1, 3));
    expect(changed.hop).not.toBe(first.hop);
    hop.acknowledged(changed, 2);
    expect(await hop.begin(batch, records(4))).toEqual({ hop: changed.hop, first: 2 });
  });
});

test("a server that pushes back causes no resend, and a resend waits for the original", async () => {
  const state = { open: false, taken: [] };
  const write = ({ records }) => {
    if (!state.open) throw new Error("closed");
    state.taken.push(...numbersIn(records));
  };
  const server = await startServer(
    {},
    {
      shipper: { max_size: "512KiB", retry: { min_backoff: "20ms", max_backoff: "20ms" } },
      plugins: [defineDestination({ kind: "gate", create: () => ({ write }) })],
      destinations: [{ id: "out", kind: "gate", inputs: ["/**"] }],
    },
  );
  const proxy = await startProxy(server.port);
  const { engine } = await startLogged(robotConfig({ address: proxy.address, timeout: "1s" }));
  await Promise.all(range(300).map((n) => engine.emit("/n", { n, pad: noise(4000) })));
  await server.warned(/cannot take Records/);
  const heartbeats = () => proxy.answered.filter((chunk) => chunk.at(-1) === 0xc0).length;
  await until(() => expect(heartbeats()).toBeGreaterThan(8));
  expect([proxy.connections, await lastError(engine)]).toEqual([1, undefined]);
  proxy.cut();
  const before = heartbeats();
  await until(() => expect(heartbeats()).toBeGreaterThan(before + 2));
  const { delivered } = (await engine.status()).destinations.out;
  expect(delivered).toBeLessThanOrEqual((await server.counts()).accepted);
  state.open = true;
  await Promise.all([settled(engine), until(() => expect(state.taken.at(-1)).toBe(299))]);
  expect(state.taken).toEqual(range(300));
});

test("a dc-engine that is slow to answer the hello still gets each Record whole, and once", async () => {
  const { config, port, stored } = await serverSetup();
  const { child } = runProcess(config);
  await accepting(port);
  child.kill("SIGSTOP");
  const proxy = await startProxy(port);
  const { engine } = await startLogged(robotConfig({ address: proxy.address }));
  await emitAll(engine, [0], { marker: 1 });
  await until(() => expect(Buffer.concat(proxy.sent).includes("marker")).toBe(true));
  child.kill("SIGCONT");
  await emitAll(engine, [1]);
  expect((await stored(2)).map(({ origin, data }) => [origin, data.n])).toEqual([
    ["r17", 0],
    ["r17", 1],
  ]);
});

test("every Record arrives once while each end is killed in turn", async () => {
  const count = 6000;
  const server = await serverSetup();
  const robot = robotConfig({ address: server.address, max_rate: "150KB" });
  const { engine } = await startLogged({ ...robot, shutdown_timeout: "100ms" });
  await emitAll(engine, range(count), { pad: "x".repeat(100) });
  await engine.stop();
  // A Source that never ends keeps the robot running.
  robot.sources = (await serverSetup()).config.sources;
  const configs = [server.config, robot];
  const running = configs.map(runProcess);
  for (const round of range(4)) {
    await server.holds(((round + 1) * count) / 6);
    const end = round % 2;
    running[end].child.kill("SIGKILL");
    await running[end].ended;
    running[end] = runProcess(configs[end]);
  }
  await until(async () => {
    const { stdout } = await cli(["status", "--json", "--data-dir", robot.shipper.data_dir]);
    expect(JSON.parse(stdout).destinations.out).toMatchObject({ delivered: count, pending: 0 });
  });
  expect(numbersIn(await server.stored(count))).toEqual(range(count));
}, 120_000);

test("a hundred robots that all reconnect at once are each counted, with no duplicate", async () => {
  const server = await startServer({ shared_key: "k" });
  const proxy = await startProxy(server.port);
  const config = { address: proxy.address, shared_key: "k" };
  const destinations = range(100).map((n) => ({
    id: `d${n}`,
    kind: "forward",
    inputs: [`/r${n}`],
    config,
  }));
  const { engine } = await startLogged(robotConfig({}, { destinations }));
  const emitRound = (n) =>
    Promise.all(
      range(100).map((robot) => engine.emit(`/r${robot}`, { n }, { origin: `r${robot}` })),
    );
  await emitRound(0);
  await engine.finished();
  proxy.down = false;
  await emitRound(1);
  await server.stored(200);
  proxy.down = true;
  proxy.cut();
  await emitRound(2);
  await engine.finished();
  expect(await settled(server.engine)).toMatchObject({ delivered: 300 });
  const status = await server.counts();
  expect(status.received).toBe(300);
  expect(Object.keys(status.origins).sort()).toEqual(
    range(100)
      .map((n) => `r${n}`)
      .sort(),
  );
  expect(server.warnings).toEqual([]);
}, 180_000);
