/** Drives a plugin through its interface, as the engine does. */
import { resolve } from "node:path";
import { z } from "zod";
import { encoderFor } from "../../../src/formats/cdr/encoder.js";
import { stringifyJson } from "../../../src/formats/json/json.js";
import { openDefinitions } from "../../../src/formats/msg/definitions.js";
import { RecordView } from "../../../src/formats/record-view.js";
import { builtInConditions } from "../../../src/plugins/conditions/built-in.js";
import { builtInMeasurements } from "../../../src/plugins/measurements/built-in.js";
import { systemClock } from "../../../src/support/clock.js";
import { replay } from "../../recordings/support.js";
import { recordingPath } from "../../support/sample-recordings.js";

export const ns = (seconds) => BigInt(Math.round(seconds * 1e9));

const view = ({ channel, time, payload }) =>
  new RecordView({
    channel: { idPrefix: "t", ...channel, origin: "r1" },
    time,
    payload,
    serial: 0,
  });

const definitions = openDefinitions([]);

/** Makes CDR Records of a bundled type, or of the given definition. */
export function publisher(topic, name, text?) {
  const schema = text ? { name, encoding: "ros2msg", text } : definitions.schemaFor(name);
  const [channel, encode] = [{ topic, encoding: "cdr", schema }, encoderFor(schema)];
  return (value, seconds = 0) => view({ channel, time: ns(seconds), payload: encode(value) });
}

export function jsonRecord(topic, value, seconds = 0) {
  const payload = Buffer.from(stringifyJson(value));
  return view({ channel: { topic, encoding: "json" }, time: ns(seconds), payload });
}

export async function recorded(file, topics) {
  const { records } = await replay(await recordingPath(file));
  return records.filter(({ channel }) => topics.includes(channel.topic)).map(view);
}

async function open(load, keys, { folder = "/", clock = systemClock } = {}) {
  const definition = await load();
  const config = definition.config.parse(keys);
  const [warnings, time] = [[], { now: 0n }];
  const plugin = await definition.create(config, {
    id: "tested",
    clock,
    log: { warn: (_, message) => warnings.push(message) },
    resolvePath: (path) => resolve(folder, path),
    now: () => time.now,
    files: { folder, minFreeBytes: 0 },
  });
  return { definition, plugin, warnings, time, inputs: definition.inputs?.(config) };
}

export async function condition(kind, keys = {}, options = {}) {
  const { plugin, warnings, inputs } = await open(builtInConditions[kind], keys, options);
  return { ...plugin, warnings, inputs };
}

/** Every sample is checked against the plugin's own schema. */
export async function measurement(kind, keys = {}, options = {}) {
  const opened = await open(builtInMeasurements[kind], keys, options);
  const { definition, plugin, time } = opened;
  const schema = z.fromJSONSchema(definition.sampleSchema);
  const checked = (sample) => {
    if (sample !== undefined) schema.parse(sample);
    return sample;
  };
  const published = [];
  return {
    ...opened,
    published,
    receive(...records) {
      for (const record of records) {
        time.now = record.time;
        plugin.receive(record, (sample) => published.push(checked(sample)));
      }
    },
    async sample(seconds?, signal = new AbortController().signal) {
      if (seconds !== undefined) time.now = ns(seconds);
      return checked(await plugin.sample(signal));
    },
  };
}

/** Such as `max: max must be above min`; undefined when the keys are accepted. */
export async function refusal(kind, keys) {
  const { config } = await (builtInMeasurements[kind] ?? builtInConditions[kind])();
  const issues = config.safeParse(keys).error?.issues;
  return issues?.map(({ path, message }) => `${path.join(".")}: ${message}`).join("\n");
}
