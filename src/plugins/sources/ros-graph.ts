/** The Source that the engine adds for inputs that only the ROS graph can supply. */

import { parseJson, stringifyJson } from "../../formats/json/json.js";
import { codecFor } from "../../formats/payload.js";
import { STRING_STAMPED, type StringStamped, stampOf } from "../../protocols/ros/string-stamped.js";
import { type Channel, GROUP_KEY_ATTRIBUTE, type RawRecord } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import type { DeadRecord, Source, SourceBatch, SourceDefinition } from "../api/source.js";
import { isObject } from "../measurements/json-sample.js";
import { ActionResults } from "./action-results.js";
import type { Ros2LiveConfig, Ros2LiveInput } from "./ros2-live/config.js";
import { type Ros2Live, ros2LiveSource } from "./ros2-live/source.js";

/** The text is kept as it came where it can be, so that `5.0` does not become `5`. */
function payloadOf({ data, incident_id }: StringStamped): string {
  let value: unknown;
  let json = data;
  try {
    value = parseJson(data);
  } catch {
    json = JSON.stringify(data);
  }
  if (!isObject(value)) json = `{"message":${json}}`;
  if (!incident_id) return json;
  if (isObject(value) && ("incident_id" in value || Object.keys(value).length === 0)) {
    return stringifyJson({ ...value, incident_id });
  }
  return `${json.trimEnd().slice(0, -1)},"incident_id":${JSON.stringify(incident_id)}}`;
}

const jsonChannels = new WeakMap<Channel, Channel>();

function jsonChannelOf(channel: Channel): Channel {
  const { topic, attrs, attrNames = [] } = channel;
  const json = jsonChannels.get(channel) ?? {
    topic,
    attrs,
    encoding: "json",
    attrNames: [GROUP_KEY_ATTRIBUTE, ...attrNames],
  };
  jsonChannels.set(channel, json);
  return json;
}

function unwrap(record: RawRecord): RawRecord {
  const { channel, time, payload, attrValues = [] } = record;
  const message = codecFor(channel).decode(payload) as StringStamped;
  return {
    channel: jsonChannelOf(channel),
    time: stampOf(message) || time,
    payload: Buffer.from(payloadOf(message)),
    attrValues: [message.group_key.slice(0, 255) || null, ...attrValues],
  };
}

/** A StringStamped gives way to the JSON that it carries. Any other message stays as it is. */
function unwrapped(batch: SourceBatch): SourceBatch {
  const dead: DeadRecord[] = [...(batch.dead ?? [])];
  const records = (batch.records as readonly RawRecord[]).flatMap((record) => {
    try {
      return record.channel.schema?.name === STRING_STAMPED ? unwrap(record) : record;
    } catch (error) {
      dead.push({ record, cause: "undecodable", reason: messageOf(error) });
      return [];
    }
  });
  return { ...batch, records, dead };
}

export const rosGraphSource: SourceDefinition<"ros2_live", Ros2LiveConfig, Ros2LiveInput> = {
  ...ros2LiveSource,
  async create(config, context): Promise<Source> {
    const source = await ros2LiveSource.create(config, context);
    const read = source.read.bind(source);
    const results = new ActionResults(
      config.topics.map(({ name }) => name),
      config.msg_dirs,
      context,
    );
    source.read = async function* (signal: AbortSignal): AsyncIterable<SourceBatch> {
      for await (const batch of read(signal)) {
        const records = await results.addTo(
          batch.records as RawRecord[],
          (source as Ros2Live).transport,
        );
        yield unwrapped({ ...batch, records });
      }
    };
    return source;
  },
};

/** For the topics that the Rules look for. A robot need not have any, and no other part gets them. */
export const rulesGraphSource: SourceDefinition<"ros2_live", Ros2LiveConfig, Ros2LiveInput> = {
  ...ros2LiveSource,
  topics: () => [],
  async create(config, context): Promise<Source> {
    const source = await ros2LiveSource.create(config, context);
    source.warnings = (): string[] => [];
    return source;
  },
};
