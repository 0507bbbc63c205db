import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { defineSource } from "../../src/index.js";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { builtInRules } from "../../src/plugins/rules/built-in.js";
import { Notifier } from "../../src/support/notifier.js";
import { range } from "../support/basics.js";

export const START_S = 1_700_000_000;

/** Samples `{ t, … }` from one second up to another; `pose` gives the rest for each time. */
export function during(from, to, pose = {}, rate = 10) {
  return range(Math.round((to - from) * rate)).map((n) => {
    const t = Number((from + n / rate).toFixed(4));
    return { t, ...(typeof pose === "function" ? pose(t) : pose) };
  });
}

/** Along x, passing `x` at the time `from`. */
export const driving =
  (speed = 0.5, from = 0, x = 0) =>
  (t) => ({ x: x + speed * (t - from), speed });

export function readingOf({ t, stamp = t, ...rest }) {
  const [timeMs, stampMs] = [t, stamp].map((seconds) => (START_S + seconds) * 1000);
  const still = { x: 0, y: 0, z: 0, yaw: 0, speed: 0, turnRate: 0 };
  return { robot: "r1", frame: "odom", timeMs, stampMs, ...still, data: rest, ...rest };
}

/** What one instance of a Rule makes of the samples, such as `["open 10", "resolve 12.5"]`. */
export async function edgesOf(kind, samples, { config = {}, inherited, warn } = {}) {
  const definition = await builtInRules[kind]();
  const rule = definition.create(definition.config.parse(config), { id: kind, log: { warn } });
  const edges = [];
  let now;
  const turn = (isOpen, word, agoMs = 0) => {
    if (alert.isOpen !== isOpen) edges.push(`${word} ${Number((now - agoMs / 1000).toFixed(2))}`);
    alert.isOpen = isOpen;
  };
  const alert = {
    isOpen: inherited !== undefined,
    position: inherited,
    open: (_, agoMs) => turn(true, "open", agoMs),
    resolve: (agoMs) => turn(false, "resolve", agoMs),
  };
  for (const sample of samples) {
    const before = now;
    now = sample.t;
    if (before !== undefined) rule.silence?.((now - before) * 1000, alert);
    rule.read(readingOf(sample), alert);
  }
  return edges;
}

export const nanos = (t) => BigInt(START_S) * 10n ** 9n + BigInt(Math.round(t * 1e6)) * 1000n;

export function odometryOf({
  t,
  stamp = t,
  x = 0,
  y = 0,
  z = 0,
  yaw = 0,
  speed = 0,
  frame = "odom",
  pose = {},
}) {
  const time = nanos(stamp);
  const orientation = { x: 0, y: 0, z: Math.sin(yaw / 2), w: Math.cos(yaw / 2) };
  return {
    header: {
      stamp: { sec: Number(time / 10n ** 9n), nanosec: Number(time % 10n ** 9n) },
      frame_id: frame,
    },
    pose: { pose: { position: { x, y, z }, orientation }, ...pose },
    twist: { twist: { linear: { x: speed, y: 0, z: 0 }, angular: { x: 0, y: 0, z: 0 } } },
  };
}

const definitions = await openDefinitions([]);

/** Messages for `writeMcap`. */
export async function messagesOf(topic, type, samples, toValue) {
  const schema = await definitions.schemaFor(type);
  const encode = encoderFor(schema);
  return samples.map((sample) => {
    const payload = encode(toValue(sample));
    return { topic, type, definition: schema.text, time: nanos(sample.t), payload };
  });
}

export const odometryMessages = (topic, samples) =>
  messagesOf(topic, "nav_msgs/msg/Odometry", samples, odometryOf);

export const twist = (x, z = 0) => ({ linear: { x, y: 0, z: 0 }, angular: { x: 0, y: 0, z } });

/** A GoalStatusArray. Each goal is `[number, status]`. */
export const goalStatuses = (...goals) => ({
  status_list: goals.map(([n, status]) => ({
    goal_info: { goal_id: { uuid: Array(16).fill(n) } },
    status,
  })),
});

/** Records of one topic, each with the data that `toData` makes of its sample. */
export const recordsOf = (topic, samples, toData) =>
  samples.map((sample) => ({ topic, time: nanos(sample.t), data: toData(sample) }));

export const inOrder = (...lists) => lists.flat().sort((a, b) => Number(a.time - b.time));

/** Records for `emit` or a Source. */
export const odometryRecords = (topic, samples, extras = {}) =>
  samples.map((sample) => ({ topic, data: odometryOf(sample), time: nanos(sample.t), ...extras }));

export const emitAll = (engine, records) =>
  Promise.all(records.map(({ topic, data, ...options }) => engine.emit(topic, data, options)));

/** A Source that gives what `send` is given. That resolves when the batch is on disk. */
export function handFed(traits = {}, kind = "hand") {
  const [queue, wakeup] = [[], new Notifier()];
  async function* read(signal) {
    while (!signal.aborted) {
      if (queue.length > 0) yield queue.shift();
      else await wakeup.wait(signal);
    }
  }
  const send = (batch) =>
    new Promise((acknowledge) => {
      queue.push({ records: [], ...batch, acknowledge });
      wakeup.notify();
    });
  const plugin = defineSource({ kind, create: () => ({ ...traits, read }) });
  return { send, plugin, entry: { id: kind, kind } };
}

/** Works on the store as an operator's command does. */
export async function visit(dataDir, work) {
  const store = await openFleetStore({ dataDir });
  return work(store).finally(() => store.close());
}

export const secondsOf = (iso) => iso && Number((Date.parse(iso) / 1000 - START_S).toFixed(2));

/** `[robot, type, opened, resolved]` of each Alert, the oldest first. */
export async function alertsIn(dir) {
  return (await visit(dir, (store) => store.alerts()))
    .reverse()
    .map((one) => [
      one.robot_id,
      one.alert_type,
      ...[one.created_at, one.resolved_at].map(secondsOf),
    ]);
}
