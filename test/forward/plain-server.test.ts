import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { FluentServer } from "@fluent-org/logger";
import { UnpackrStream } from "msgpackr";
import { expect, onTestFinished, test } from "vitest";
import { rawSource, settled } from "../destinations/engine.js";
import { range, until } from "../support/basics.js";
import { makeCertificates, pack, robotConfig, startLogged } from "./support.js";

const time = 1_700_000_000_123_456_789n;

/** The server that comes with Fluent's own client. */
async function fluentServer(options = {}) {
  const server = new FluentServer({ listenOptions: { host: "127.0.0.1", port: 0 }, ...options });
  const entries = [];
  server.on("entry", (tag, at, record) => entries.push([tag, at.epoch, at.nano, record]));
  await server.listen();
  onTestFinished(() => server.close());
  return { entries, address: `127.0.0.1:${server.port}` };
}

/** Keeps the frames, and acknowledges those that `answers` accepts. */
async function scriptedServer(answers) {
  const [frames, sockets] = [[], []];
  const server = createServer((socket) => {
    const connection = sockets.push(socket.on("error", () => {}));
    socket
      .pipe(new UnpackrStream({ useRecords: false }))
      .on("data", ([tag, entries, { chunk }]) => {
        const frame = { connection, tag, records: entries.map(([, record]) => record) };
        if (entries.length > 0) frames.push(frame);
        if (answers(frame)) socket.write(pack({ ack: chunk }));
      });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close());
  return { frames, sockets, address: `127.0.0.1:${server.address().port}` };
}

const jsonRecords = (payloads, topicOf = () => "/t") =>
  rawSource(
    payloads.map((text, n) => ({
      channel: { topic: topicOf(n), encoding: "json" },
      time,
      payload: Buffer.from(text),
    })),
  );

async function deliver(config) {
  const running = await startLogged(config);
  await running.engine.finished();
  return { ...running, ledger: await settled(running.engine) };
}

test.each(["none", "gzip"])(
  "Fluent's server reads maps, with compression %s",
  async (compression) => {
    const { address, entries } = await fluentServer();
    const payloads = [
      '{"x":1.5,"tag":"a"}',
      "[1]",
      "{torn",
      '{"n":123456789012345678901234567890}',
    ];
    const { ledger } = await deliver(
      robotConfig(
        { address, compression },
        jsonRecords(payloads, () => "/dc/cpu"),
      ),
    );
    const records = [
      { x: 1.5, tag: "a" },
      { message: [1] },
      { n: "123456789012345678901234567890" },
    ];
    expect(entries).toEqual(
      records.map((record) => ["dc.cpu", 1_700_000_000, 123_456_789, record]),
    );
    expect(ledger).toMatchObject({ delivered: 3, causes: { dead: { undecodable: 1 } } });
  },
);

test("logs in to Fluent's server over TLS", async () => {
  const { ca_file, server } = makeCertificates();
  const { address, entries } = await fluentServer({
    tlsOptions: { cert: readFileSync(server.cert_file), key: readFileSync(server.key_file) },
    security: {
      serverHostname: "ingest",
      sharedKey: "k",
      authorize: true,
      userDict: { ann: "pw" },
    },
  });
  const options = { address, tls: { ca_file }, shared_key: "k", username: "ann", password: "pw" };
  await deliver(robotConfig(options, jsonRecords(['{"n":1}'])));
  expect(entries).toHaveLength(1);
});

test("the flat format adds the time, and keeps fields from posing as the Tag", async () => {
  const { address, entries } = await fluentServer();
  const options = { address, format: "flat", time_format: "iso8601" };
  await deliver(robotConfig(options, jsonRecords(['{"x":1,"tag":"a","date":2}'])));
  expect(entries[0][3]).toEqual({
    x: 1,
    _tag: "a",
    _date: 2,
    date: "2023-11-14T22:13:20.123456789",
  });
});

test("a row goes under its Dataset's id, and a time before 1970 is parked", async () => {
  const { address, entries } = await fluentServer();
  const fields = [{ id: 1000, name: "at.x", type: "f64" }];
  const config = robotConfig(
    { address },
    { datasets: [{ id: "poses", match: { topic: "/p" }, fields }] },
  );
  config.destinations[0].inputs = ["poses"];
  const { engine } = await startLogged(config);
  await engine.emit("/p", { at: { x: 1.5 } }, { time: -1n });
  await engine.emit("/p", { at: { x: 2.5, y: 1 } }, { time });
  expect(await settled(engine)).toMatchObject({ delivered: 1, dead: 1 });
  expect(entries).toEqual([["poses", 1_700_000_000, 123_456_789, { "at.x": 2.5 }]]);
});

test("keeps to its window, and after a silence resends only what was not acknowledged", async () => {
  const { address, frames } = await scriptedServer(
    ({ connection, tag }) => connection > 1 || ["dc-engine.hello", "t0"].includes(tag),
  );
  const source = jsonRecords(range(6).map(String), (n) => `/t${n}`);
  const { warnings } = await deliver(robotConfig({ address, window: 2, timeout: "1s" }, source));
  expect(frames.map(({ connection, tag }) => `${connection}:${tag}`).join(" ")).toBe(
    "1:t0 1:t1 1:t2 2:t1 2:t2 2:t3 2:t4 2:t5",
  );
  expect(warnings).toEqual([expect.stringMatching(/timed out after 1000 ms without an ack/)]);
});

test("waits longer for each resend to a server that stays silent", async () => {
  const { address } = await scriptedServer(() => false);
  const { engine } = await startLogged(robotConfig({ address, timeout: "100ms" }));
  await engine.emit("/t", {});
  await until(async () => {
    const { last_error, pending } = (await engine.status()).destinations.out;
    expect([last_error, pending]).toEqual([expect.stringContaining("after 800 ms"), 1]);
  });
});

test("delivers to a server that ignores the hello, and reconnects quietly when idle", async () => {
  const { address, frames, sockets } = await scriptedServer(({ records }) => records.length > 0);
  const { engine, warnings } = await startLogged(robotConfig({ address }));
  await engine.emit("/t", { n: 0 });
  await settled(engine);
  await once(sockets[0].end(), "close");
  await engine.emit("/t", { n: 1 });
  await settled(engine);
  expect([frames.map(({ records }) => records), warnings]).toEqual([[[{ n: 0 }], [{ n: 1 }]], []]);
});

test("an idle robot connects again when its hello was never answered, as a dc-engine may be waiting for it", async () => {
  const { address, sockets } = await scriptedServer(() => false);
  const { engine } = await startLogged(robotConfig({ address }));
  await until(async () =>
    expect(Object.values((await engine.status()).destinations)[0].connection).toBe("connected"),
  );
  sockets[0].destroy();
  await until(() => expect(sockets.length).toBeGreaterThan(1));
});
