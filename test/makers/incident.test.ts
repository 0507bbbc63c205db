import { EventEmitter, on } from "node:events";
import { cpSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { IncidentBuffer } from "../../src/actors/measurements/incident-buffer.js";
import { LiveTimeline } from "../../src/actors/measurements/timeline.js";
import { samplingKeys } from "../../src/config/measurement.js";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { defineSource } from "../../src/index.js";
import { flushEventDefinition } from "../../src/protocols/ros/flush-event.js";
import { condition, manualClock, running } from "../collection/support.js";
import { loaded, node, params } from "../dc/support.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { ledger } from "../support/rig.js";
import { filesIn, image, START, tape } from "./support.js";

/** `sample()` holds the clock's time. `out` gets `[that time, incident, time of publishing]`. */
function buffering(keys) {
  const clock = manualClock();
  const [out, lost, discarded] = [[], [], []];
  const outbox = {
    publish: ({ ms, incident_id }) => out.push([ms, incident_id, clock.monotonicMs()]),
    filter: (cause) => lost.push(cause),
    fault: (cause) => lost.push(cause),
    save() {},
    overflow: () => lost.push("overflow"),
  };
  const settings = samplingKeys.parse({ buffer_duration_sec: 2, ...keys });
  const buffer = new IncidentBuffer(settings, outbox, new LiveTimeline(clock), { clock });
  const sample = (pad?) => {
    const ms = clock.monotonicMs();
    buffer.hold({ ms, pad }, { time: 0n }, () => discarded.push(ms));
  };
  const run = (seconds) => {
    for (const _ of range(seconds)) {
      clock.advance(1000);
      sample();
    }
  };
  return { buffer, clock, out, lost, discarded, sample, run };
}

it("releases its window, passes the post-roll, and is armed again after the cooldown", () => {
  const { buffer, run, out, lost, discarded } = buffering({
    ...{ post_roll_duration_sec: 1.5, cooldown_sec: 2 },
  });
  run(5);
  expect([out, discarded]).toEqual([[], [1000, 2000]]);
  buffer.flush("a");
  run(1);
  buffer.flush("in the post-roll");
  run(2);
  buffer.flush("in the cooldown");
  run(1);
  buffer.flush("b");
  expect(out.map(([ms, id]) => `${id}${ms / 1000}`).join()).toBe("a3,a4,a5,a6,b7,b8,b9");
  expect(lost).toEqual(["no_incident", "no_incident", "flush_ignored", "flush_ignored"]);
});

it("without post-roll and cooldown, each flush takes what came since the last", () => {
  const { buffer, run, out } = buffering({});
  for (const id of ["a", "b"]) {
    run(1);
    buffer.flush(id);
  }
  expect(out).toEqual([
    [1000, "a", 1000],
    [2000, "b", 2000],
  ]);
});

it("keeps to max_flush_rate_hz, in order, with the post-roll counted from the release's end", () => {
  const { buffer, run, out } = buffering({ max_flush_rate_hz: 1.25, post_roll_duration_sec: 1 });
  run(3);
  buffer.flush("a");
  run(5);
  expect(out.map(([ms, , at]) => [ms, at])).toEqual(
    range(5).map((n) => [1000 + n * 1000, 3000 + n * 800]),
  );
});

it("a stop publishes the rest of an incident, drops the window, and leaves no timer", () => {
  const { buffer, run, out, discarded, clock } = buffering({ max_flush_rate_hz: 0.1 });
  run(3);
  buffer.flush("a");
  run(1);
  buffer.stop();
  expect([out.map(([ms]) => ms), discarded]).toEqual([[1000, 2000, 3000], [4000]]);
  expect(clock.timers.size).toBe(0);
});

it("samples age out when no more come, whatever the wall clock does", () => {
  const { run, clock, discarded } = buffering({});
  run(1);
  clock.wallNs = () => START;
  run(1);
  expect(discarded).toEqual([]);
  clock.advance(10_000);
  expect([discarded, clock.timers.size]).toEqual([[1000, 2000], 0]);
});

it("a full buffer gives up its oldest, and counts them", () => {
  const { buffer, sample, clock, out, lost, discarded } = buffering({});
  for (const _ of range(5)) {
    sample(new Uint8Array(5 * 2 ** 20));
    clock.advance(1);
  }
  buffer.flush("a");
  expect([out.map(([ms]) => ms), discarded]).toEqual([
    [2, 3, 4],
    [0, 1],
  ]);
  expect(lost).toEqual(["overflow", "overflow"]);
});

it("live, one flush releases each Measurement under one id, past its Conditions", async () => {
  const config = { buffer_duration_sec: 600 };
  const engine = await running({
    plugins: [condition("never", () => false)],
    conditions: [{ id: "never", kind: "never" }],
    measurements: [
      { id: "one", kind: "relay", config: { ...config, if_all: ["never"] } },
      { id: "two", kind: "relay", config: { ...config, nested: true } },
    ],
  });
  await engine.emit("/in", { n: 1 });
  await engine.emit("/dc/flush", {});
  await engine.emit("/in", { n: 2 });
  await until(() => expect([...engine.dataOf("one"), ...engine.dataOf("two")]).toHaveLength(2));
  const [{ id: incident_id }] = engine.on("/dc/flush");
  expect(engine.dataOf("one")).toEqual([{ n: 1, incident_id }]);
  expect(engine.dataOf("two")).toEqual([{ two: { n: 1 }, incident_id }]);
  expect(engine.on("/dc/measurement/one")[0].time).toBe(engine.on("/in")[0].time);
  expect(engine.logged).toContainEqual(expect.stringContaining('"one" have no effect'));
  await engine.stop();
  expect((await ledger(engine)).one).toMatchObject({ received: 2, accepted: 1, filtered: 1 });
});

it("in a replay, only the incident's images stay on disk", async () => {
  const frames = range(10).map((n) => [n * 1000, "/cam", image(), "sensor_msgs/msg/Image"]);
  frames.splice(6, 0, [5500, "/dc/flush", { incident_id: "bump" }, flushEventDefinition()]);
  const config = { buffer_duration_sec: 2, post_roll_duration_sec: 2, max_flush_rate_hz: 0.1 };
  const engine = await running({
    ...tape(frames),
    measurements: [{ id: "cam", kind: "camera", config: { cam_topic: "/cam", ...config } }],
  });
  await engine.finished();
  const records = engine.on("/dc/measurement/cam");
  expect(
    records.map(({ time, data }) => `${data.incident_id}${(time - START) / 10n ** 9n}`),
  ).toEqual(["bump4", "bump5", "bump6", "bump7"]);
  await engine.stop();
  expect(filesIn(join(engine.dir, "files"))).toEqual(
    records.map(({ data }) => data.local_paths.raw),
  );
  expect((await ledger(engine)).cam).toMatchObject({ received: 10, accepted: 4, filtered: 6 });
});

it("after a crash, the samples that were held are counted and their Files removed", async () => {
  const schema = openDefinitions([]).schemaFor("sensor_msgs/msg/Image");
  const channel = { topic: "/cam", encoding: "cdr", schema };
  const frames = new EventEmitter();
  async function* read(signal) {
    for await (const _ of on(frames, "frame", { signal })) {
      yield { records: [{ channel, time: START, payload: encoderFor(schema)(image()) }] };
    }
  }
  const config = { cam_topic: "/cam", polling_interval: "10ms", buffer_duration_sec: 600 };
  const keys = {
    plugins: [defineSource({ kind: "frames", create: () => ({ read }) })],
    sources: [{ id: "frames", kind: "frames" }],
    measurements: [{ id: "cam", kind: "camera", config }],
  };
  const engine = await running(keys);
  const [{ dir }, crashed] = [engine, scratch()];
  const saved = () =>
    readdirSync(dir)
      .filter((name) => /^state\.\d$/.test(name))
      .map((name) => readFileSync(join(dir, name), "latin1"));
  const take = async (n) => {
    await until(() => expect(frames.emit("frame")).toBe(true));
    await until(() => expect(saved().join().includes(`held/${n}`)).toBe(true));
  };
  await take(0);
  await engine.emit("/dc/flush", {});
  await until(() => expect(engine.dataOf("cam")).toHaveLength(1));
  for (const n of [1, 2]) await take(n);
  cpSync(dir, crashed, { recursive: true, filter: (path) => !statSync(path).isSocket() });
  await engine.stop();
  rmSync(dir, { recursive: true });
  cpSync(crashed, dir, { recursive: true });
  expect(filesIn(join(dir, "files"))).toHaveLength(3);

  for (const _ of range(2)) {
    const next = await running(keys, dir);
    await next.stop();
    const causes = { filtered: { lost_in_crash: 2 } };
    expect((await ledger(next)).cam).toMatchObject({ received: 3, accepted: 1, causes });
    expect(filesIn(join(dir, "files"))).toEqual([engine.dataOf("cam")[0].local_paths.raw]);
  }
});

const TRIGGER = node({
  condition_plugins: ["moving"],
  moving: { plugin: "dc_conditions/Moving", count_limit: 1, count_hysteresis: 1 },
  trigger: { plugin: "dc_triggers/EdgeTrigger", if_none_conditions: ["moving"] },
});

it("DC's EdgeTrigger flushes each time its Conditions come to hold", async () => {
  const server = { condition_plugins: ["moving"], moving: { plugin: "dc_conditions/Moving" } };
  const up = { plugin: "dc_measurements/Speed", buffer_duration_sec: 1.0 };
  const { raw, warnings, sources } = await loaded(
    params({ up, server, trigger_broadcast_node: TRIGGER }),
  );
  expect(warnings).toEqual([]);
  expect(sources[0].config.topics.map(({ name }) => name)).toEqual(["/odom", "/dc/flush"]);
  const speeds = [1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0];
  const odometry = (x) => ({ twist: { twist: { linear: { x } } } });
  const engine = await running({
    ...tape(speeds.map((x, n) => [n * 1000, "/odom", odometry(x), "nav_msgs/msg/Odometry"])),
    measurements: raw.input.measurements,
    conditions: raw.input.conditions,
  });
  await engine.finished();
  const ids = engine.on("/dc/flush").map(({ data }) => data.incident_id);
  expect(ids).toEqual([expect.stringMatching(/^[\da-f-]{36}$/), expect.any(String)]);
  expect([...new Set(engine.dataOf("up").map((data) => data.incident_id))]).toEqual(ids);
});
