import { answerPeer } from "../../../src/actors/requests.js";
import { packValue } from "../../../src/formats/msgpack/index.js";
import { forwardSourceConfig } from "../../../src/plugins/sources/forward/config.js";
import { RobotSession } from "../../../src/plugins/sources/forward/robot-session.js";
import { LinkSession } from "../../../src/protocols/forward/link-session.js";
import { BodyWriter, PackedRecords } from "../../../src/protocols/forward/raw-records.js";
import { BadRecordError, ConfigError } from "../../../src/support/errors.js";
import { checkClear, refused, type Target } from "../target.js";
import { damaged, receive } from "./forward.js";
import { packMutated } from "./payloads.js";

const clock = { monotonicMs: () => 0, setTimeout() {}, clearTimeout() {} };
const time = "2024-05-01T12:00:00.000000Z";

const wireOf = (send, broken) => ({ heartbeatMs: 1, timeoutMs: 1, send, broken, drop() {} });

/** Gives the bytes to a session, and says whether it took them and answered without an error. */
async function feed(random, bytes, sessionWith) {
  const answers = [];
  const session = sessionWith((side, request) => {
    answers.push(answerPeer({ [side]: async () => true }, request));
    return answers.at(-1);
  });
  let fault;
  const broken = (error) => {
    fault = error;
  };
  session.attach(
    wireOf(() => undefined, broken),
    [],
  );
  const isWhole = receive(random, Buffer.from(bytes), (packet) => session.receive(packet));
  const failures = (await Promise.allSettled(answers)).flatMap(({ reason }) => reason ?? []);
  for (const error of failures) if (error instanceof ConfigError) checkClear(error.message);
  for (const error of [
    fault ?? [],
    failures.filter((one) => !(one instanceof ConfigError)),
  ].flat()) {
    refused(error, error instanceof BadRecordError ? BadRecordError : Error);
  }
  return isWhole && !fault && failures.length === 0;
}

/** Damaged packets as they were sent, or whole packets with a damaged message or none. */
function inputOf(random, calls, packets) {
  if (random.oneIn(3)) return damaged(random, packets);
  const [stream, request] = random.pick(calls);
  const message = packMutated(random, [1, request]);
  if (random.oneIn(6))
    return packMutated(
      random,
      random.pick([
        [stream, message],
        [16 + stream, 0],
      ]),
    );
  return packValue([stream, message]);
}

function packetsOf(side, calls) {
  const packets = [];
  const session = new LinkSession({ side, clock, compresses: true, called() {} });
  session.attach(
    wireOf((packet) => packets.push(packet)),
    [],
  );
  const names = ["control", "alerts", "records", "files"];
  for (const [stream, request] of calls) void session.call(names[stream], request);
  session.flush();
  return Buffer.concat(packets);
}

/** What a robot sends. */
export const linkServer: Target = () => {
  const channel = { topic: "/dc/alerts", encoding: "json", origin: "r1", idPrefix: "alert-1" };
  const records = [1, 2, 3].map((serial) => ({
    channel,
    serial,
    time: 5n,
    payload: Buffer.alloc(90),
  }));
  const body = new BodyWriter().write(new PackedRecords(records), 0, 4096).bytes;
  const report = {
    ...{ version: "1", uptime_s: 1, interval_s: 5, backlog: { records: 1, age_s: 1 } },
    ...{ losses: { gaps: 1 }, disk_free_bytes: 1, history: { start: time, end: time } },
    ...{ clock_offset_s: 0.5, pose: { x: 1, y: 1, yaw: 1, speed: 1, age_s: 1 }, alerts: [] },
  };
  const alert = {
    ...{ id: 1, robot_id: "r1", alert_type: "t", severity: "high", pos_x: 1.5, pos_y: null },
    ...{ status: "resolved", created_at: time, acknowledged_at: null, resolved_at: time },
    ...{ recovered_at: time, message: "m" },
  };
  const calls = [
    [0, { method: "health", report, time_ms: 1 }],
    [0, { method: "joinAlerts", alerts: [alert] }],
    [1, ["hop", 0, body, "alert-1"]],
    [2, ["hop", 7, body, null]],
  ];
  const packets = packetsOf("robot", calls);
  const deps = { config: forwardSourceConfig.parse({}), clock, hasSpace: () => true, arrived() {} };
  return (random) =>
    feed(random, inputOf(random, calls, packets), (answer) => {
      const host = { open: () => ({ answer: (request) => answer("server", request) }) };
      return new RobotSession("id", { origin: "r1", engine: "e" }, "r1", { ...deps, host }).session;
    });
};

/** What a server sends. */
export const linkRobot: Target = () => {
  const key = "0123456789abcdef";
  const calls = [
    [0, { method: "changeAlert", id: 1, created_at: time, action: "resolve" }],
    [
      0,
      { method: "prepareFetch", key, start: time, end: "1714564860000000000", topics: ["/odom"] },
    ],
    [3, { method: "readFetch", key, offset: 0, length: 4096 }],
    [0, { method: "endFetch", key }],
  ];
  const packets = packetsOf("server", calls);
  return (random) =>
    feed(random, inputOf(random, calls, packets), (answer) => {
      const called = (call) => answer("robot", call.request).then(call.answer, call.fail);
      return new LinkSession({ side: "robot", clock, called });
    });
};
