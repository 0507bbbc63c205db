import { randomBytes } from "node:crypto";
import { cpSync } from "node:fs";
import { createServer, request } from "node:http";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { s3Destination } from "../../src/plugins/destinations/s3/destination.js";
import { Bucket } from "../../src/protocols/s3/bucket.js";
import { RemoteObject, spanOf } from "../../src/protocols/s3/objects.js";
import { systemClock } from "../../src/support/clock.js";
import { destinationContract } from "../destinations/contract.js";
import { deadReasons, rawSource, settled } from "../destinations/engine.js";
import { records } from "../destinations/support.js";
import { range } from "../support/basics.js";
import { engineProcess, pipeline, serve, services, watch } from "./delivery-rig.js";
import { accessKeyId, endpoint, newBucket, secretAccessKey } from "./s3-rig.js";

/** An HTTP proxy before MinIO. Its `onPut` and `onList` may answer, or call `forward`. */
async function gate() {
  const server = createServer((incoming, response) => {
    const { method, url, headers } = incoming;
    const send = (answered) => request(new URL(url, endpoint), { method, headers }, answered);
    const answer = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    const forward = (answered = answer, body = incoming) =>
      body.pipe(send(answered).on("error", () => response.destroy()));
    (method === "PUT" ? proxy.onPut : proxy.onList)({ incoming, response, forward, answer, send });
  });
  const served = await serve(server);
  const pass = ({ forward }) => forward();
  const proxy = {
    ...served,
    endpoint: `http://${served.address}`,
    pass,
    onPut: pass,
    onList: pass,
  };
  return proxy;
}

async function behindGate(config = {}) {
  const [bucket, proxy] = [await newBucket(), await gate()];
  const settings = pipeline("s3", { ...bucket.config, endpoint: proxy.endpoint, ...config });
  return { bucket, proxy, settings };
}

const refuse = (response, status, code, message = "") =>
  response
    .writeHead(status)
    .end(`<Error><Code>${code}</Code><Message>${message}</Message></Error>`);

const incompressible = (bytes) => randomBytes(bytes).toString("base64");

destinationContract({
  kind: "s3",
  exactlyOnce: true,
  async setUp() {
    const { config, records } = await newBucket();
    return {
      config,
      read: async (wanted) => (await records()).filter(({ dataset }) => dataset === wanted),
      async outage() {
        onTestFinished(() => services("start", "s3"));
        await services("kill", "s3");
        return () => services("start", "s3");
      },
    };
  },
});

describe("objects", () => {
  test("are partitioned by origin, topic and date, with a Dataset's rows apart", async () => {
    const bucket = await newBucket();
    const datasets = [
      { id: "counts", match: { topic: "/a/b" }, fields: [{ id: 1000, name: "n", type: "i32" }] },
    ];
    const config = pipeline("s3", { ...bucket.config, key_prefix: "fleet" }, { datasets });
    config.destinations[0].inputs.push("counts");
    const { engine } = await watch(config);
    const midnight = 1_700_006_400_000_000_000n;
    await engine.emit("/a/b", { n: 0 }, { time: midnight - 1n });
    await engine.emit("/c", { n: 1 }, { time: midnight });
    await engine.stop();
    const objects = await bucket.objects();
    expect(objects.map(({ key }) => key.replace(/\d{8}T\d{9}Z-[0-9a-f]{32}/, "NAME"))).toEqual([
      "fleet/datasets/counts/origin=r17/topic=%2Fa%2Fb/date=2023-11-14/NAME.jsonl.gz",
      "fleet/records/origin=r17/topic=%2Fa%2Fb/date=2023-11-14/NAME.jsonl.gz",
      "fleet/records/origin=r17/topic=%2Fc/date=2023-11-15/NAME.jsonl.gz",
    ]);
    expect(objects[0].metadata).toEqual({ "dc-format": "1" });
  });

  test("are stored for any origin and topic, under the longest prefix", async () => {
    const bucket = await newBucket();
    const names = ["../..", "a/b//c", "%2F ?#+&\\", "\u0000\n", "🤖".repeat(60), "x".repeat(250)];
    const records = names.map((name, n) => ({
      channel: { origin: name, topic: `/${name.repeat(4)}`, encoding: "json" },
      time: -1n,
      payload: Buffer.from(`{"n":${n}}`),
    }));
    const config = { ...bucket.config, key_prefix: `${"é".repeat(127)}p` };
    const { engine } = await watch(pipeline("s3", config, rawSource(records)));
    await engine.finished();
    expect(await bucket.sorted()).toEqual(range(names.length));
    for (const { key } of await bucket.objects()) expect(key.split("/")).toHaveLength(6);
  });

  test("wait for the batch's size, when its age is far off", async () => {
    const bucket = await newBucket();
    const batch = { max_size: "64KiB", max_age: "1h" };
    const { engine, emit } = await watch(pipeline("s3", { ...bucket.config, batch }));
    for (const n of range(10)) await emit([n]);
    expect(await bucket.objects()).toEqual([]);
    await engine.emit("/n", { n: 10, text: "x".repeat(65_536) });
    await settled(engine);
    expect((await bucket.objects()).map(({ lines }) => lines.length)).toEqual([11]);
  });

  test("follow the Destination's format", async () => {
    const bucket = await newBucket();
    const { engine } = await watch(pipeline("s3", { ...bucket.config, format: "flat" }));
    await engine.emit("/a/b", { n: 1 }, { time: 5n });
    await engine.stop();
    expect((await bucket.objects())[0].lines).toEqual(['{"n":1,"tag":"a.b","date":5}']);
  });

  test("go a few at a time, with Content-MD5 and no other checksum", async () => {
    const { proxy, settings } = await behindGate({ batch: { max_age: "1h" } });
    const [held, headers] = [[], []];
    proxy.onPut = (put) => {
      if (headers.push(put.incoming.headers) === 1) put.forward();
      else held.push(put);
    };
    const { engine, emit } = await watch(settings);
    await Promise.all(range(9).map((n) => emit([n], `/t${n}`)));
    const stopped = engine.stop();
    for (const _ of range(2)) {
      await vi.waitFor(() => expect(held).toHaveLength(4), 10_000);
      for (const put of held.splice(0)) put.forward();
    }
    await stopped;
    expect(headers).toHaveLength(9);
    for (const sent of headers) {
      expect(Object.keys(sent).filter((name) => /md5|checksum/.test(name))).toEqual([
        "content-md5",
      ]);
    }
  });
});

describe("exactly once", () => {
  test("holds when the process is killed among its uploads, while more Records arrive", async () => {
    const { bucket, proxy, settings } = await behindGate();
    const points = [
      { put: 1, stored: true },
      { put: 1, stored: false },
      { put: 3, stored: true },
      { put: 7, stored: true },
    ];
    for (const [round, point] of points.entries()) {
      const { child, output, ended } = engineProcess(
        settings,
        `const emit = (_, at) => engine.emit("/t" + (at % 6), { n: ${round * 30} + at });
         await Promise.all(Array.from({ length: 30 }, emit));
         console.log("emitted");
         setInterval(() => {}, 1000);`,
      );
      let puts = 0;
      proxy.onPut = async ({ forward }) => {
        const number = ++puts;
        await vi.waitFor(() => expect(output.stdout).toContain("emitted"), 20_000);
        if (number !== point.put) forward();
        else if (point.stored) forward(() => child.kill("SIGKILL"));
        else child.kill("SIGKILL");
      };
      expect(await ended).toMatchObject({ signal: "SIGKILL", stderr: "" });
    }
    proxy.onPut = proxy.pass;
    const { engine } = await watch(settings);
    await settled(engine);
    expect(await bucket.sorted()).toEqual(range(120));
  });

  test("loses nothing when a cloned folder and a second Destination share the bucket", async () => {
    const { bucket, proxy, settings } = await behindGate({ batch: { max_age: "1h" } });
    proxy.down();
    const original = await watch(settings);
    await original.emit([0]);
    await original.engine.stop();
    const clone = pipeline("s3", bucket.config);
    cpSync(settings.shipper.data_dir, clone.shipper.data_dir, { recursive: true });
    clone.destinations.push({ ...clone.destinations[0], id: "twin" });
    await proxy.up();
    for (const [n, config] of [settings, clone].entries()) {
      const { engine, emit } = await watch(config);
      await emit([n + 1]);
      await engine.stop();
    }
    expect(await bucket.sorted()).toEqual([0, 0, 1, 2, 2]);
  });

  test("keeps a stored object when its batch comes again without its last Records", async () => {
    const bucket = await newBucket();
    const config = s3Destination.config.parse(bucket.config);
    let remembered: unknown;
    const remember = async (note) => {
      remembered = note;
    };
    const attempt = async (batch) => {
      const destination = await s3Destination.create(config, { clock: systemClock, log: console });
      onTestFinished(() => destination.close());
      const { signal } = new AbortController();
      await destination.connect(signal);
      await destination.write({ records: batch, signal, remembered, remember, sent() {} });
    };
    await attempt(records(0, 9));
    await attempt(records(0, 9));
    expect(await bucket.sorted()).toEqual(range(9));
    await attempt(records(0, 5));
    expect([...new Set(await bucket.sorted())]).toEqual(range(9));
  });

  test("gets through a batch on a link that fails every other upload", async () => {
    const { bucket, proxy, settings } = await behindGate();
    let puts = 0;
    proxy.onPut = ({ forward, response }) =>
      puts++ % 2 === 0 ? forward() : forward(() => response.destroy());
    const { engine, emit } = await watch(settings);
    await Promise.all(range(8).map((n) => emit([n], `/t${n}`)));
    await settled(engine);
    expect(await bucket.sorted()).toEqual(range(8));
  });
});

describe("an outage", () => {
  const faults = {
    "silent after accepting": [({ incoming }) => incoming.resume(), /no answer within 0.5 s/],
    "silent after storing": [({ forward }) => forward((reply) => reply.resume()), /no answer/],
    "slow to answer": [
      ({ response }) => {
        const drip = setInterval(() => response.write(" "), 20);
        response.on("close", () => clearInterval(drip));
      },
      /no answer/,
    ],
    overloaded: [({ response }) => refuse(response, 503, "SlowDown"), /HTTP 503 SlowDown/],
    "read-only": [({ response }) => refuse(response, 403, "AccessDenied"), /needs s3:PutObject/],
    "not S3": [({ response }) => response.writeHead(502).end("<html><hr>"), /502.*not S3's/],
    "refusing every size": [({ response }) => response.writeHead(413).end(), /HTTP 413/],
    "in another region": [
      ({ response }) =>
        refuse(response.setHeader("x-amz-bucket-region", "eu-west-3"), 301, "PermanentRedirect"),
      /region is eu-west-3/,
    ],
    "quoting the keys": [
      ({ response }) => refuse(response, 400, "Odd", `${accessKeyId} ${secretAccessKey}`),
      /Odd: \*\*\* \*\*\*/,
    ],
    "given damaged bytes": [
      async ({ incoming, send, answer }) =>
        send(answer).end(Buffer.concat(await incoming.toArray()).reverse()),
      /BadDigest/,
    ],
  };

  test.each(Object.keys(faults))("is a server that is %s", async (name) => {
    const { bucket, proxy, settings } = await behindGate({ timeout: "500ms" });
    proxy.onPut = faults[name][0];
    const { engine, emit, outage, told } = await watch(settings);
    await emit(range(5));
    expect(await outage(faults[name][1])).toMatchObject({ pending: 5, dead: 0 });
    expect(await told()).not.toContain(secretAccessKey);
    proxy.onPut = proxy.pass;
    await settled(engine);
    expect(await bucket.sorted()).toEqual(range(5));
  });

  test("is a missing bucket, until it is made", async () => {
    const bucket = await newBucket({ exists: false });
    const { engine, emit, outage } = await watch(pipeline("s3", bucket.config));
    await outage(/the bucket dc-.* does not exist/);
    await emit([0]);
    await bucket.create();
    await settled(engine);
    expect(await bucket.sorted()).toEqual([0]);
  });

  test.each(["access_key_id", "secret_access_key"])("is a refused %s, kept secret", async (key) => {
    const { config } = await newBucket();
    const { emit, outage, told } = await watch(pipeline("s3", { ...config, [key]: "hunter2-x" }));
    await emit([0]);
    expect(await outage(`check ${key}`)).toMatchObject({ pending: 1, dead: 0 });
    expect(await told()).not.toMatch(new RegExp(`hunter2|${secretAccessKey}|Signature=`));
  });

  test("is a skewed clock, until requests are signed with the server's time", async () => {
    const bucket = await newBucket();
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - 86_400_000, shouldAdvanceTime: true });
    onTestFinished(() => vi.useRealTimers());
    const { engine, emit, warnings } = await watch(pipeline("s3", bucket.config));
    await emit([0]);
    expect(await settled(engine)).toMatchObject({ delivered: 1 });
    expect(warnings()).toEqual([expect.stringContaining("clock is too far from the server's")]);
  });

  test("is not a key that may write but not list", async () => {
    const { proxy, settings } = await behindGate();
    proxy.onList = ({ response }) => refuse(response, 403, "AccessDenied");
    const { engine, emit, warnings } = await watch(settings);
    await emit([0]);
    expect(await settled(engine)).toMatchObject({ delivered: 1 });
    expect(warnings()).toEqual([]);
  });

  test("does not keep a stopped engine's process alive, or write to its standard error", async () => {
    const { proxy, settings } = await behindGate({ timeout: "1h" });
    proxy.onPut = () => {};
    const script = `await engine.emit("/n", { n: 0 }); await engine.stop();`;
    const { ended } = engineProcess({ ...settings, shutdown_timeout: "500ms" }, script);
    expect(await ended).toMatchObject({ code: 0, stderr: "" });
  });
});

test("an upload's timeout starts afresh as its pieces leave, and they are counted", async () => {
  const { config } = await newBucket();
  const clock = { setTimeout: vi.fn(), clearTimeout() {} };
  const bucket = new Bucket({ ...config, timeout: 1 }, { clock, log: { debug() {} } });
  onTestFinished(() => bucket.disconnect());
  const body = range(100).map(() => randomBytes(16_384));
  const sent = vi.fn();
  await new RemoteObject(bucket, "k", new AbortController().signal).put(spanOf(body, sent), "x/y");
  expect(clock.setTimeout).toHaveBeenCalledTimes(101);
  expect(sent.mock.calls).toEqual(body.map(() => [16_384]));
});

test("a Record too large for the server is parked alone, and the rest arrive once", async () => {
  const { bucket, proxy, settings } = await behindGate({ batch: { max_age: "1h" } });
  proxy.onPut = ({ incoming, response, forward }) =>
    incoming.headers["content-length"] > 200_000 ? response.writeHead(413).end() : forward();
  const { engine } = await watch(settings);
  const text = (n) => incompressible(n === 7 ? 2_000_000 : 50_000);
  await Promise.all(range(20).map((n) => engine.emit(`/t${n % 2}`, { n, text: text(n) })));
  await engine.stop();
  expect(await bucket.sorted()).toEqual(range(20).filter((n) => n !== 7));
  expect(await deadReasons(settings)).toContain("as too large");
});
