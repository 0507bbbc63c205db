import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import zstd from "@foxglove/wasm-zstd";
import { McapIndexedReader } from "@mcap/core";
import { expect } from "vitest";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { systemClock } from "../../src/support/clock.js";
import { padding, until } from "../support/basics.js";
import { textMessage } from "../support/recordings.js";
import { configFor, memoryStore } from "../support/rig.js";

export const EPOCH = 1_500_000_000_000_000_000n;

/** So many seconds into the tests' Record time. */
export const at = (seconds) => EPOCH + BigInt(Math.round(seconds * 1000)) * 1_000_000n;

/** Reads a file through its indexes, with the MCAP project's reader, and checks its CRCs. */
export async function readMcap(source) {
  const bytes = typeof source === "string" ? readFileSync(source) : source;
  await zstd.isLoaded;
  const reader = await McapIndexedReader.Initialize({
    readable: {
      size: async () => BigInt(bytes.length),
      read: async (offset, size) => bytes.subarray(Number(offset), Number(offset + size)),
    },
    decompressHandlers: { zstd: (data, size) => zstd.decompress(data, Number(size)) },
  });
  const messages = [];
  for await (const message of reader.readMessages({ validateCrcs: true })) {
    const { topic, messageEncoding, schemaId, metadata } = reader.channelsById.get(
      message.channelId,
    );
    const schema = reader.schemasById.get(schemaId);
    messages.push({
      ...{ topic, time: message.logTime, publishTime: message.publishTime },
      ...{ sequence: message.sequence, payload: Buffer.from(message.data) },
      ...{ encoding: messageEncoding, origin: metadata.get("origin"), metadata },
      type: schema?.name,
      definition: schema && Buffer.from(schema.data).toString(),
    });
  }
  return Object.assign(messages, { reader });
}

/** What must not change between a recording and its capture, as lines that compare quickly. */
export function essence(messages) {
  const line = ({ time, topic, publishTime = time, sequence = 0, payload }) =>
    [time, topic, publishTime, sequence, Buffer.from(payload).toString("base64")].join(" ");
  return messages.map(line).sort();
}

export const within = (messages, { start, end }) =>
  messages.filter(({ time }) => time >= start && time <= end);

/** The JSON in a `std_msgs/msg/String`. */
export const valueIn = ({ payload }) => JSON.parse(payload.subarray(8, -1));

export const numbersIn = (messages) => messages.map((message) => valueIn(message).n);

/** `/scan` at 20 Hz and `/chatter` at 5 Hz, with `/state` saying "fault" in the given seconds. */
export function drive(seconds, faults = []) {
  const messages = [];
  for (let tick = 0; tick < seconds * 20; tick++) {
    const time = at(tick / 20);
    const scan = textMessage("/scan", time, `scan ${tick} ${"x".repeat(200)}`);
    messages.push({ ...scan, sequence: tick, publishTime: time - 7n });
    if (tick % 4 === 0) messages.push(textMessage("/chatter", time, `chatter ${tick}`));
    const state = faults.includes(tick / 20) ? "fault" : "fine";
    if (tick % 20 === 0) messages.push(textMessage("/state", time, state));
  }
  return messages;
}

export function staticTransform(time, child, x = 1) {
  const type = "tf2_msgs/msg/TFMessage";
  const schema = openDefinitions([]).schemaFor(type);
  const header = { stamp: { sec: Number(time / 1_000_000_000n), nanosec: 0 }, frame_id: "base" };
  const transform = { translation: { x, y: 0, z: 0 }, rotation: { x: 0, y: 0, z: 0, w: 1 } };
  const payload = encoderFor(schema)({
    transforms: [{ header, child_frame_id: child, transform }],
  });
  return { topic: "/tf_static", time, type, definition: schema.text, payload };
}

export const FAULT = {
  conditions: [
    { id: "fault", kind: "compare", config: { key: "data", comparison: "match", regex: "fault" } },
  ],
  trigger: { conditions: [{ id: "fault", topic: "/state" }] },
};

export const bag = (path, config) => ({
  id: "bag",
  kind: "mcap",
  config: { paths: [path], ...config },
});

/** One capture, `box`, whose Records go to the store in `reports`. */
export function boxed(dir, capture, rest = {}) {
  const store = memoryStore();
  const base = configFor(dir, [store], { origin: "r1", ...rest });
  const config = {
    ...base,
    captures: [{ id: "box", config: capture }, ...(rest.captures ?? [])],
    destinations: [
      { id: "memory", kind: "memory", inputs: ["/dc/captures"] },
      ...(rest.destinations ?? []),
    ],
  };
  // A Record may be delivered again after a crash.
  const reports = () => [...new Map(store.records.map(({ id, data }) => [id, data])).values()];
  const reported = async (count = 1) => {
    await until(() => expect(reports().length).toBeGreaterThanOrEqual(count));
    return reports()[count - 1];
  };
  return { config, store, reports, reported };
}

export const filesIn = (dir, capture = "box") => readdirSync(join(dir, "captures", capture)).sort();

export const fileOf = (report) => readMcap(report.local_paths.mcap);

/** Emits `{ n }` at each of these seconds. */
export function emitAt(engine, seconds, { topic = "/a", pad = 0, origin } = {}) {
  const data = (n) => ({ n, pad: padding(pad) });
  return Promise.all(seconds.map((n) => engine.emit(topic, data(n), { time: at(n), origin })));
}

/** The system's clock, with every wait so many times shorter. */
export const hurried = (factor) => ({
  ...systemClock,
  monotonicMs: () => systemClock.monotonicMs() * factor,
  setTimeout: (callback, ms) => systemClock.setTimeout(callback, ms / factor),
});

export const alert = (engine, origin, seconds, more = {}) => {
  const data = {
    alert_id: 7,
    robot_id: origin,
    alert_type: "stuck_robot",
    status: "open",
    ...more,
  };
  return engine.emit("/dc/alerts", data, { origin, time: at(seconds) });
};
