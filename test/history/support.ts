import { join } from "node:path";
import { expect } from "vitest";
import { exportLog } from "../../src/actors/black-box/export.js";
import { askEngine } from "../../src/actors/requests.js";
import { systemRuntime } from "../../src/actors/runtime.js";
import { defineSource } from "../../src/index.js";
import { DataFolder } from "../../src/storage/data-folder.js";
import { LogContents } from "../../src/storage/history/contents.js";
import { SILENT_LOG } from "../../src/support/logger.js";
import { Notifier } from "../../src/support/notifier.js";
import { at, readMcap } from "../blackbox/support.js";
import { noise, range } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, started } from "../support/rig.js";

export const runtime = await systemRuntime(SILENT_LOG);

const schema = { name: "test/msg/Blob", encoding: "ros2msg", text: "uint8[] data" };
const channels = new Map();

/** A message of that many bytes that do not compress. */
export function blob(topic, time, bytes, attrs?) {
  if (!channels.has(topic)) channels.set(topic, { topic, encoding: "cdr", schema, attrs });
  const payload = Buffer.concat([Buffer.from([0, 1, 0, 0, 0, 0, 0, 0]), noise(bytes)]);
  payload.writeUInt32LE(bytes, 4);
  return { channel: channels.get(topic), time, payload };
}

/** One second of a robot: five images and ten poses. */
export const second = (n) =>
  range(10).flatMap((tick) => [
    blob("/odom", at(n + tick / 10), 40),
    ...(tick % 2 === 0 ? [blob("/camera", at(n + tick / 10), 20_000)] : []),
  ]);

/** An engine with a live Source. `give` resolves once its Records are on disk. */
export async function robot(dir, history, { stores = [], machine, ...rest } = {}) {
  const [batches, arrived] = [[], new Notifier()];
  async function* read(signal) {
    while (!signal.aborted) {
      await arrived.until(() => batches.length > 0, signal);
      while (batches.length > 0) yield batches.shift();
    }
  }
  const plugins = [defineSource({ kind: "ros", create: () => ({ read, live: true }) })];
  const keys = { history, plugins, sources: [{ id: "ros", kind: "ros" }], ...rest };
  const engine = await started(configFor(dir, stores, keys), machine);
  const give = (records, more = {}) =>
    new Promise((acknowledge) => {
      batches.push({ records, acknowledge, ...more });
      arrived.notify();
    });
  const drive = async (seconds) => {
    const all = seconds.map(second);
    for (const records of all) await give(records);
    return all.flat();
  };
  const ask = async (name, args = {}) => (await askEngine(dir, name, args)).result;
  const change = (changed) => engine.reload(configFor(dir, stores, { ...keys, ...changed }));
  return Object.assign(engine, { give, drive, ask, change });
}

/** The history's topics, by name. */
export async function topicsIn(dir, machine = {}) {
  const contents = await LogContents.read(await DataFolder.read(dir, { ...runtime, ...machine }));
  return Object.fromEntries(contents.history().topics.map((one) => [one.topic, one]));
}

export async function exported(dir, options = {}, machine = {}) {
  const path = join(scratch(), "out.mcap");
  const report = await exportLog({ ...runtime, ...machine }, dir, { path, ...options });
  return { ...report, file: await readMcap(path) };
}

export function expectSame(file, records) {
  const line = (topic, { time, payload }) => `${time} ${topic} ${payload.toString("base64")}`;
  const lines = file.map((message) => line(message.topic, message)).sort();
  const wanted = records.map((record) => line(record.channel.topic, record)).sort();
  expect(lines.length).toBe(wanted.length);
  expect(lines.findIndex((one, index) => one !== wanted[index])).toBe(-1);
}

export const between = (records, start, end) =>
  records.filter(({ time }) => time >= start && time <= end);
