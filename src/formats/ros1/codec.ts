import type { Schema } from "../../record/record.js";
import { cdrCodec } from "../cdr/codec.js";
import type { Codec } from "../codec.js";
import { messageTypeOf } from "../msg/message-type.js";
import { ros2SchemaOf } from "./schema.js";
import { cdrConverter } from "./to-cdr.js";

/** Gives the values of the type's ROS 2 form. Throws `BadRecordError` for an unusable schema. */
export function ros1Codec(schema: Schema): Codec {
  const ros2 = ros2SchemaOf(schema);
  const toCdr = cdrConverter(messageTypeOf(ros2));
  const cdr = cdrCodec(ros2);
  return {
    ...cdr,
    decode: (bytes) => cdr.decode(toCdr(bytes)),
    json: (bytes) => cdr.json(toCdr(bytes)),
    writeJson: (bytes, out) => cdr.writeJson(toCdr(bytes), out),
    select(paths) {
      const select = cdr.select(paths);
      return (bytes) => select(toCdr(bytes));
    },
  };
}
