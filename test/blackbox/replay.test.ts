import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { textMessage, writeMcap } from "../support/recordings.js";
import { ledger, started } from "../support/rig.js";
import {
  at,
  bag,
  boxed,
  drive,
  essence,
  FAULT,
  fileOf,
  filesIn,
  staticTransform,
  within,
} from "./support.js";

async function replay(messages, capture, rest = {}, dir = scratch()) {
  const path = await writeMcap(join(scratch(), "run.mcap"), messages, { chunkSize: 20_000 });
  const keys = {
    topics: ["/scan", "/chatter"],
    before: 10,
    after: 5,
    ...FAULT.trigger,
    ...capture,
  };
  const box = boxed(dir, keys, { conditions: FAULT.conditions, sources: [bag(path)], ...rest });
  const engine = await started(box.config);
  await engine.finished();
  return { ...box, engine, dir };
}

const captured = (messages) => messages.filter(({ topic }) => topic !== "/state");

test.each(["log", "memory"])(
  "a replay at full speed gives exactly the messages of each window, kept in %s",
  async (keep) => {
    const messages = drive(200, [60, 61, 62, 150]);
    const { reports, engine } = await replay(messages, { keep });
    expect(reports().map(({ time }) => time)).toEqual([at(60), at(150)]);
    for (const report of reports()) {
      const file = await fileOf(report);
      expect(essence(file)).toEqual(essence(within(captured(messages), report)));
      expect(report).toMatchObject({
        ...{ capture: "box", trigger: "condition", reason: "fault", truncated: [], left_out: 0 },
        ...{ start: report.time - 10_000_000_000n, end: report.time + 5_000_000_000n },
        ...{ first_time: report.start, last_time: report.end, messages: 377, latched: 0 },
        topics: [
          { topic: "/chatter", messages: 76 },
          { topic: "/scan", messages: 301 },
        ],
      });
      expect(file[0]).toMatchObject({ type: "std_msgs/msg/String", definition: "string data" });
      expect(file[0]).toMatchObject({ encoding: "cdr", origin: "r1" });
      expect(file.reader.header.profile).toBe("ros2");
    }
    const counts = await ledger(engine);
    expect(counts.bag).toMatchObject({ accepted: 5200, filtered: 0 });
    expect(counts.captures).toMatchObject({ received: 2, accepted: 2 });
    expect(counts.captures.origins.r1.accepted).toBe(2);
    if (keep === "memory") expect(counts.lanes.captures.bytes).toBeLessThan(300_000);
  },
);

test("the end of a recording closes a window, while other Sources go on", async () => {
  const messages = drive(20, [18]);
  const path = await writeMcap(join(scratch(), "run.mcap"), messages);
  const live = { id: "in", kind: "forward", config: { listen: `127.0.0.1:${await freePort()}` } };
  const keys = { topics: ["/scan"], before: 1, after: "1h", ...FAULT.trigger };
  const box = boxed(scratch(), keys, { conditions: FAULT.conditions, sources: [bag(path), live] });
  await started(box.config);
  expect(await box.reported()).toMatchObject({ first_time: at(17), last_time: at(19.95) });
});

test("a window waits for the slower of two recordings", async () => {
  const slow = drive(30).filter(({ topic }) => topic === "/chatter");
  const fast = drive(30, [20]).filter(({ topic }) => topic !== "/chatter");
  const [one, two] = [join(scratch(), "1.mcap"), join(scratch(), "2.mcap")];
  await writeMcap(one, fast);
  await writeMcap(two, slow);
  const sources = [bag(one), { ...bag(two, { pace: 60 }), id: "slow" }];
  const [report] = (await replay([], {}, { sources })).reports();
  expect(essence(await fileOf(report))).toEqual(
    essence(within(captured([...fast, ...slow]), report)),
  );
});

test("a topic that a Destination takes too is in the File once, and delivered once", async () => {
  const messages = drive(40, [20]);
  const destinations = [{ id: "db", kind: "sqlite", inputs: ["/chatter"] }];
  const { reports, engine } = await replay(messages, { keep: "memory" }, { destinations });
  const file = await fileOf(reports()[0]);
  expect(essence(file)).toEqual(essence(within(captured(messages), reports()[0])));
  expect((await ledger(engine)).db).toMatchObject({ routed: 200, delivered: 200 });
});

test("triggers within the cooldown are counted, and windows may overlap", async () => {
  const messages = drive(60, [20, 22, 24, 26]);
  const { reports, engine } = await replay(messages, { cooldown: 3, keep: "memory" });
  expect(reports().map(({ time }) => time)).toEqual([at(20), at(24)]);
  for (const report of reports()) {
    expect(essence(await fileOf(report))).toEqual(essence(within(captured(messages), report)));
  }
  expect((await ledger(engine)).captures.causes.filtered).toEqual({ cooldown: 2 });
});

test("a Record on /dc/flush in a recording triggers at its own time", async () => {
  const messages = [...drive(40), textMessage("/dc/flush", at(25.5), "now")];
  const [report] = (await replay(messages, {})).reports();
  expect(report).toMatchObject({ trigger: "flush", time: at(25.5), messages: 376 });
});

test("a command during a replay goes by the recording's time", async () => {
  const messages = drive(200);
  const path = await writeMcap(join(scratch(), "run.mcap"), messages);
  const keys = { topics: ["/scan", "/chatter"], before: 2, after: 2 };
  const box = boxed(scratch(), keys, { sources: [bag(path, { pace: 20 })] });
  const engine = await started(box.config);
  const [{ time, path: promised }] = await engine.capture();
  expect(time).toBeLessThan(at(200));
  const report = await box.reported();
  expect(report.local_paths.mcap).toBe(promised);
  expect(essence(await fileOf(report))).toEqual(essence(within(captured(messages), report)));
});

test("max_size keeps what is nearest to the trigger, and says what it left out", async () => {
  const messages = drive(200, [100]);
  const [report] = (
    await replay(messages, { before: 90, after: 90, max_size: "100KiB" })
  ).reports();
  const file = await fileOf(report);
  const kept = { start: report.first_time, end: report.last_time };
  expect(essence(file)).toEqual(essence(within(captured(messages), kept)));
  expect(at(100) - kept.start).toBe(kept.end - at(100));
  const raw = file.reduce((bytes, { payload }) => bytes + payload.length + 47, 0);
  expect(raw).toBeGreaterThan(85_000);
  expect(raw).toBeLessThan(102_400);
  expect(report).toMatchObject({ truncated: ["max_size"], left_out: 4502 - file.length });
});

test("a ring that is too small loses only the start of a window, and says so", async () => {
  const messages = drive(400, [300]);
  const keys = { keep: "memory", memory_size: "64KiB", before: 200, after: 90 };
  const [report] = (await replay(messages, keys)).reports();
  expect(report).toMatchObject({ truncated: ["memory_size"], last_time: at(390) });
  expect(report.first_time).toBeGreaterThan(at(200));
  const rest = { start: report.first_time + 1n, end: report.end };
  expect(essence(within(await fileOf(report), rest))).toEqual(
    essence(within(captured(messages), rest)),
  );
});

test("the hold yields to a full lane, and only a window that lost by it says so", async () => {
  const messages = drive(200, [190]);
  const captures = [
    { id: "short", config: { topics: ["/scan"], before: 2, after: 1, ...FAULT.trigger } },
  ];
  const rest = { captures, shipper: { max_size: "16KiB" } };
  const { reports, engine } = await replay(messages, { before: 150 }, rest);
  const byCapture = Object.fromEntries(reports().map((report) => [report.capture, report]));
  expect(byCapture.short).toMatchObject({ truncated: [], messages: 61 });
  expect(byCapture.box).toMatchObject({ truncated: ["evicted"], last_time: at(195) });
  expect((await ledger(engine)).lanes.captures.bytes).toBeLessThanOrEqual(20 * 1024);
});

test("folder_size removes the oldest Files, and the next Record names them", async () => {
  const noise = () => Buffer.from(crypto.getRandomValues(new Uint8Array(6000))).toString("base64");
  const messages = drive(100, [20, 50, 80]).map((message) =>
    message.topic === "/chatter" ? textMessage("/chatter", message.time, noise()) : message,
  );
  const keys = { topics: ["/chatter"], before: 1, after: 1, folder_size: "150KiB" };
  const { reports, dir } = await replay(messages, keys);
  const [first, ...others] = reports();
  expect(reports().map(({ displaced }) => displaced)).toEqual([[], [], [first.id]]);
  expect(filesIn(dir)).toEqual(others.map(({ id }) => `${id}.mcap`));
});

test("static transforms open every File, as they were then, even after a restart", async () => {
  const transforms = [
    staticTransform(at(0), "laser"),
    staticTransform(at(1), "imu"),
    staticTransform(at(2), "laser", 2),
    staticTransform(at(3), "imu"),
    staticTransform(at(52), "laser", 3),
    staticTransform(at(58), "laser", 4),
  ];
  const [, imu, laser, , moved, last] = transforms;
  const { reports, engine, dir } = await replay([...transforms, ...drive(60, [50])], {});
  const latchedIn = async (report) =>
    (await fileOf(report)).filter(({ topic }) => topic === "/tf_static");
  const opening = (message, time) => ({ ...message, publishTime: message.time, time });
  const found = await latchedIn(reports()[0]);
  expect(essence(found)).toEqual(essence([opening(imu, at(40)), opening(laser, at(40)), moved]));
  expect(found[0].metadata.get("offered_qos_profiles")).toContain("durability: 1");
  expect(reports()[0].latched).toBe(2);
  await engine.stop();

  const later = boxed(dir, { topics: ["/scan", "/tf_static"], before: 1, after: 0 });
  const next = await started(later.config);
  await next.capture("box", { time: at(9000) });
  await until(() => expect(later.reports()).toHaveLength(1));
  const expected = [opening(imu, at(8999)), opening(last, at(8999))];
  expect(essence(await latchedIn(later.reports()[0]))).toEqual(essence(expected));
});
