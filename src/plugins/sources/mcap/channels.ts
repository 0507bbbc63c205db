import { qosOfProfiles } from "../../../formats/recordings/qos-profiles.js";
import type { RecordedChannel, RecordedMessage } from "../../../formats/recordings/recording.js";
import { QOS_ATTRIBUTE, qosAttributeOf } from "../../../record/qos.js";
import type { Channel, RawRecord } from "../../../record/record.js";
import { schemaId } from "../../../record/schema-id.js";

const MESSAGE_ATTRS: readonly string[] = ["mcap.sequence", "mcap.log_time", "mcap.publish_time"];

export function channelOf(recorded: RecordedChannel, idPrefix?: string): Channel {
  const { id, topic, recordedTopic, encoding, schema } = recorded;
  const qos = qosAttributeOf(qosOfProfiles(recorded.qosProfiles));
  const attrs = {
    topic,
    "mcap.topic": recordedTopic,
    "mcap.channel_id": String(id),
    "mcap.message_encoding": encoding,
    ...(schema && {
      "mcap.schema_name": schema.name,
      "mcap.schema_encoding": schema.encoding,
      "mcap.schema_hash": schemaId(schema),
    }),
    ...(qos && { [QOS_ATTRIBUTE]: qos }),
  };
  return { topic, encoding, schema, idPrefix, attrs, attrNames: MESSAGE_ATTRS };
}

export function recordOf(message: RecordedMessage, channel: Channel): RawRecord {
  const { time, payload, serial, sequence, publishTime } = message;
  const logTime = String(time);
  const attrValues = [
    String(sequence),
    logTime,
    publishTime === time ? logTime : String(publishTime),
  ];
  return { channel, time, payload, serial, attrValues };
}
