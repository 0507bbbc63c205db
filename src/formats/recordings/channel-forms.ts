/** Gives each channel of a file the form in which the engine takes it: ROS 2's, with a fitting schema. */
import type { Schema } from "../../record/record.js";
import { BadRecordError } from "../../support/errors.js";
import { messageTypeOf } from "../msg/message-type.js";
import { cdrConverter, seqReader } from "../ros1/to-cdr.js";
import type { Contents, Layout, RecordedChannel, RecordedMessage, Report } from "./recording.js";
import type { RecordedSchemas } from "./schemas.js";

/** A message that cannot be converted keeps its bytes and its ROS 1 channel, whose decoder says why. */
function asRos2(channel: RecordedChannel, schema: Schema): RecordedChannel {
  const type = messageTypeOf(schema);
  const [toCdr, seqOf] = [cdrConverter(type), seqReader(type)];
  const convert = (message: RecordedMessage): RecordedMessage => {
    const { recording, time, due, serial, publishTime, payload } = message;
    try {
      const sequence = message.sequence || (seqOf?.(payload) ?? 0);
      return {
        recording,
        channel: converted,
        time,
        due,
        serial,
        sequence,
        publishTime,
        payload: toCdr(payload),
      };
    } catch (error) {
      if (error instanceof BadRecordError) return { ...message, channel };
      throw error;
    }
  };
  const converted: RecordedChannel = { ...channel, encoding: "cdr", schema, convert };
  return converted;
}

/** `fitted` has the schemas that replace those of some channels, by channel id. */
export function withChannelForms(
  contents: Contents,
  schemas: RecordedSchemas,
  fitted: ReadonlyMap<number, Schema>,
): Contents {
  const forms = new Map<number, RecordedChannel>();
  const formOf = (channel: RecordedChannel): RecordedChannel => {
    let form = forms.get(channel.id);
    if (form) return form;
    const { id, encoding, schema } = channel;
    const ros2 = encoding === "ros1" && schema ? schemas.ros2FormOf(schema) : undefined;
    form = ros2 ? asRos2(channel, ros2) : { ...channel, schema: fitted.get(id) ?? schema };
    forms.set(id, form);
    return form;
  };
  return {
    ...contents,
    channels: contents.channels.map(formOf),
    async layOut(report: Report): Promise<Layout> {
      const layout = await contents.layOut(report);
      return {
        ...layout,
        channel(id: number): RecordedChannel | undefined {
          const known = forms.get(id);
          const channel = known ?? layout.channel(id);
          return known ?? (channel && formOf(channel));
        },
      };
    },
  };
}
