import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { Writable } from "node:stream";
import { expect, test } from "vitest";
import { systemRuntime } from "../../src/actors/runtime.js";
import { BacklogAges } from "../../src/console/pipeline/backlog-age.js";
import { FileBacklogs } from "../../src/console/pipeline/file-backlogs.js";
import { Rate } from "../../src/console/rate.js";
import { sendEvents } from "../../src/console/routes.js";
import { BadRecordError } from "../../src/index.js";
import { nameOf, stampNow } from "../../src/storage/intents/intent.js";
import { IntentQueue } from "../../src/storage/intents/queue.js";
import { withBacklogAges } from "../../src/storage/ledger/backlog-age.js";
import { systemClock } from "../../src/support/clock.js";
import { SILENT_LOG } from "../../src/support/logger.js";
import { padding, range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, emitEach, memoryStore, started } from "../support/rig.js";
import { clientOf, SQLITE, withConsole } from "./support.js";

const nodeIn = (pipeline, id) => pipeline.nodes.find((node) => node.id === id);

test("the graph joins Measurements, Groups, Rules, the Shipper and Destinations, with rates", async () => {
  const { events } = await withConsole({
    measurements: ["a", "b"].map((id) => ({
      id,
      kind: "uptime",
      config: { polling_interval: "20ms" },
    })),
    groups: [{ id: "both", config: { inputs: ["/dc/measurement/a", "/dc/measurement/b"] } }],
    rules: [{ id: "stuck", kind: "stuck_robot" }],
    destinations: [SQLITE],
  });
  const seen = await events("streams=pipeline");
  await until(() =>
    expect(nodeIn(seen.of("pipeline").at(-1), "destination:local").rate).toBeGreaterThan(0),
  );
  const pipeline = seen.of("pipeline").at(-1);
  expect(seen.all[0].about).toMatchObject({ mode: "live" });
  expect(nodeIn(pipeline, "measurement:a")).toMatchObject({ kind: "uptime", health: "ok" });
  expect(nodeIn(pipeline, "rule:stuck")).toMatchObject({ kind: "stuck_robot", health: "ok" });
  expect(pipeline.edges.map(({ from, to }) => `${from} > ${to}`)).toEqual(
    expect.arrayContaining([
      "measurement:a > group:both",
      "measurement:b > group:both",
      "group:both > shipper:shipper",
      "rule:stuck > source:dc_alerts",
      "shipper:shipper > destination:local",
    ]),
  );
  for (const { from, to } of pipeline.edges) {
    expect([nodeIn(pipeline, from), nodeIn(pipeline, to)]).not.toContain(undefined);
  }
  expect(pipeline.uploads).toBeNull();
});

test("backpressure begins at the Destination that is down, and reaches the Sources", async () => {
  const [away, fine] = [memoryStore("away"), memoryStore("fine")];
  away.down = true;
  const keys = configFor(scratch(), [fine, away], { shipper: { max_size: "1MiB" } });
  const { engine, get, ask } = await withConsole(keys);
  const emitting = emitEach(engine, range(30), { pad: 60_000 });
  await until(async () => {
    const pipeline = await get("/api/pipeline");
    expect(pipeline.backpressure.map(({ node }) => node)).toEqual([
      "destination:away",
      "shipper:shipper",
    ]);
    expect(nodeIn(pipeline, "destination:away")).toMatchObject({
      health: "down",
      error: "it is down",
    });
    expect(nodeIn(pipeline, "destination:away").backlog_age_ms).toBeGreaterThan(0);
    expect(nodeIn(pipeline, "destination:fine")).toMatchObject({
      health: "ok",
      backlog_age_ms: null,
    });
    expect(nodeIn(pipeline, "source:emit").health).toBe("slow");
  });
  const metrics = (await ask("/metrics")).text;
  expect(metrics).toContain('dc_destination_up{destination="away"} 0');
  expect(metrics).toContain('dc_lane_blocked{lane="default"} 1');
  away.down = false;
  await emitting;
  await until(async () => expect((await get("/api/pipeline")).backpressure).toEqual([]));
});

test("a server that does not answer a connect or a write is down, and one that is behind is slow", async () => {
  let [aheadMs, answer, finishWrite] = [0, undefined, undefined];
  const answered = new Promise((resolve) => {
    answer = resolve;
  });
  const written = new Promise((resolve) => {
    finishWrite = resolve;
  });
  const clock = { ...systemClock, monotonicMs: () => systemClock.monotonicMs() + aheadMs };
  const store = memoryStore("far", { connect: () => answered });
  store.before = () => written;
  const engine = await started(configFor(scratch(), [store], { console: { listen: 0 } }), {
    clock,
  });
  const { get } = clientOf(engine.consoleUrl);
  const blames = (...reasons) =>
    until(async () => {
      const { backpressure } = await get("/api/pipeline");
      expect(backpressure).toEqual(reasons.map((reason) => ({ node: "destination:far", reason })));
    });
  await emitEach(engine, [1]);
  await blames();
  aheadMs += 20_000;
  const silent = expect.stringMatching(/^far has had no answer from its server for \d+ s$/);
  await blames(silent);
  answer();
  await blames("far delivers more slowly than Records come");
  await until(async () => {
    aheadMs += 1000;
    const node = nodeIn(await get("/api/pipeline"), "destination:far");
    expect(node).toMatchObject({ state: "no answer", health: "down" });
  });
  await blames(silent);
  finishWrite();
  await blames();
});

test("a backlog's age is its oldest Record's, whether it came before or while it was watched", async () => {
  let aheadMs = 0;
  const clock = { ...systemClock, monotonicMs: () => systemClock.monotonicMs() + aheadMs };
  const [dir, store] = [scratch(), memoryStore()];
  store.down = true;
  const engine = await started(configFor(dir, [store]), { clock });
  await emitEach(engine, [1]);
  aheadMs += 3_600_000;
  await emitEach(engine, [2]);
  const runtime = await systemRuntime(SILENT_LOG);
  const onDisk = await new BacklogAges(dir, { ...runtime, clock }).of(await engine.status());
  expect(Math.floor(onDisk.get("memory") / 600_000)).toBe(6);

  let nowMs = 0;
  const ages = new BacklogAges(scratch(), { ...runtime, clock: { monotonicMs: () => nowMs } });
  const ageWith = async (routed, pending) => {
    nowMs += 1000;
    return (await ages.of({ destinations: { d: { routed, pending } } })).get("d");
  };
  const steps = [
    [5, 0],
    [8, 3],
    [9, 4],
    [9, 4],
    [9, 1],
    [9, 0],
  ];
  const found = [];
  for (const [routed, pending] of steps) found.push(await ageWith(routed, pending));
  expect(found).toEqual([undefined, 0, 1000, 2000, 2000, undefined]);
});

test("a File waits only for the Destinations that lack it, and a long queue is sampled", async () => {
  const [dir, runtime] = [scratch(), await systemRuntime(SILENT_LOG)];
  const queue = new IntentQueue(runtime.disk, dir);
  await queue.makeFolders();
  const add = (order, ...destinations) => {
    const targets = destinations.map((destination) => ({ destination }));
    const intent = {
      ...{ version: 1, queued: stampNow(runtime), about: [] },
      record: { id: `r-${order}`, topic: "/a", origin: "r" },
      files: [{ label: "a", path: `/${order}`, place: `/${order}`, targets }],
    };
    const name = nameOf({ intent, bytes: 1 }, order);
    writeFileSync(join(queue.queueDir, name), JSON.stringify(intent));
    return name;
  };
  const counts = async () => {
    const { files, byDestination } = await new FileBacklogs(dir, runtime).get();
    return [files, ...["a", "b"].map((id) => byDestination.get(id).files)].map(Math.round);
  };
  add(1, "a", "b");
  const targets = [{ outcome: "uploaded" }, {}];
  await queue.saveProgress(add(2, "a", "b"), {
    version: 1,
    targets,
    complete: false,
    deleting: [],
  });
  add(3, "b");
  expect(await counts()).toEqual([3, 1, 3]);
  for (const order of range(1997, 4)) add(order, "a");
  expect(await counts()).toEqual([2000, 1998, 4]);
});

test("a rate follows the last few seconds", () => {
  const rate = new Rate();
  expect(rate.sample(0, 500)).toBeNull();
  expect(range(10, 1).map((s) => rate.sample(s * 1000, 500 + 30 * s))).toEqual(Array(10).fill(30));
  expect(
    range(6, 11)
      .map((s) => rate.sample(s * 1000, 800))
      .at(-1),
  ).toBe(0);
});

test("dead letters show with their reasons, count in the Ledger, and can be retried", async () => {
  const store = memoryStore();
  store.before = ({ records }) => {
    if (records.some(({ data }) => data.n % 2)) throw new BadRecordError("<b>odd</b>");
  };
  const { engine, get, post, ask } = await withConsole(configFor(scratch(), [store]));
  await emitEach(engine, range(4));
  await until(async () => expect((await engine.status()).destinations.memory.dead).toBe(2));
  const { total, letters, places } = await get("/api/dead-letters");
  expect([total, places]).toEqual([2, [{ role: "destination", from: "memory", count: 2 }]]);
  expect(nodeIn(await get("/api/pipeline"), "destination:memory")).toMatchObject({
    health: "lossy",
    parked: 2,
  });
  expect(letters).toMatchObject([
    { from: "memory", topic: "/a", reason: "<b>odd</b>", preview: '{"n":3,"pad":""}' },
    { preview: '{"n":1,"pad":""}' },
  ]);
  expect((await get("/api/pipeline")).losses).toEqual([
    { node: "destination:memory", fate: "dead", cause: letters[0].cause, count: 2 },
  ]);

  const { text, headers } = await ask("/metrics");
  expect(headers["content-type"]).toMatch(/^text\/plain; version=0.0.4/);
  expect(text).toContain("# TYPE dc_source_received_total counter");
  expect(text).toContain('dc_source_received_total{source="emit"} 4');
  expect(text).toContain('dc_destination_dead{destination="memory"} 2');
  expect(text.split("\n").filter((line) => !/^(# \w+ )?dc_|^$/.test(line))).toEqual([]);

  store.before = () => {};
  const reply = await post("/api/dead-letters/retry", { ids: [letters[1].id] });
  expect(reply.json).toEqual({ requeued: 1, left: {} });
  await until(() => expect(store.values()).toEqual([0, 2, 1]));
  expect((await get("/api/dead-letters")).total).toBe(1);
});

test("a client that reads nothing is sent one update, and no more are made until it reads", async () => {
  let [made, take] = [0, undefined];
  const response = new Writable({
    highWaterMark: 1024,
    write: (_chunk, _encoding, done) => {
      take = done;
    },
  });
  response.writeHead = () => {};
  const clock = { ...systemClock, setTimeout: (callback) => setTimeout(callback, 1) };
  const stream = {
    name: "topics",
    everyMs: () => 0,
    next: () => ({ n: made++, pad: padding(5000) }),
  };
  const sending = sendEvents(response, { about: {}, streams: [stream], clock, mask: String });
  for (const _ of range(20)) await new Promise((resolve) => setTimeout(resolve, 1));
  expect(made).toBe(1);
  expect(response.writableLength).toBeLessThan(6000);
  await until(() => {
    const done = take;
    take = undefined;
    done?.();
    expect(made).toBeGreaterThan(1);
  });
  response.destroy();
  await sending;
});

test("event streams are limited, and a stop does not wait for them", async () => {
  const { engine, url, ask } = await withConsole({ destinations: [SQLITE] });
  const open = () => get(new URL("/api/events?streams=pipeline", url), { agent: false });
  const responses = await Promise.all(
    range(32).map(async () => (await once(open(), "response"))[0]),
  );
  for (const response of responses) response.on("error", () => {});
  expect((await ask("/api/events")).status).toBe(503);
  expect((await ask("/ready")).status).toBe(200);
  await engine.stop();
  await expect(ask("/health")).rejects.toThrow(/ECONNREFUSED/);
});

test("a backlog's age is read from the log, for status", async () => {
  const [dir, away] = [scratch(), memoryStore("away")];
  away.down = true;
  const engine = await started(configFor(dir, [memoryStore("fine"), away]));
  await emitEach(engine, range(3));
  await until(async () => expect((await engine.status()).destinations.fine.pending).toBe(0));
  const runtime = await systemRuntime(SILENT_LOG);
  const clock = { ...systemClock, monotonicMs: () => systemClock.monotonicMs() + 3_600_000 };
  const { destinations } = await withBacklogAges(await engine.status(), dir, { ...runtime, clock });
  expect(destinations.fine).not.toHaveProperty("oldest_age_s");
  expect(Math.round(destinations.away.oldest_age_s / 600)).toBe(6);
  away.down = false;
});
