/**
 * How any Record fits the profile `ros2`, where each channel is CDR with a ROS type and a ROS name.
 * JSON is wrapped in a `std_msgs/msg/String`, and other bytes in a `std_msgs/msg/UInt8MultiArray`.
 * The channel's metadata keeps what was replaced, so that our reader gives the Record back.
 */
import { isUtf8 } from "node:buffer";
import type { Channel, RawRecord, Schema } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import { isReduced } from "../../cdr/reduce.js";
import { SECTION_RULE } from "../../msg/syntax.js";
import { codecFor } from "../../payload.js";

const Key = {
  topic: "dc-engine.topic",
  encoding: "dc-engine.encoding",
  schemaName: "dc-engine.schema_name",
  schemaEncoding: "dc-engine.schema_encoding",
  schemaText: "dc-engine.schema_text",
} as const;

/** A message type that carries a payload. Its CDR is `head`, a 32-bit length, the payload, `tail`. */
export interface Wrapper {
  readonly schema: Schema;
  readonly head: Buffer;
  readonly tail: Buffer;
}

const LITTLE_ENDIAN_CDR: readonly number[] = [0, 1, 0, 0];

const TEXT: Wrapper = {
  schema: { name: "std_msgs/msg/String", encoding: "ros2msg", text: "string data\n" },
  head: Buffer.from(LITTLE_ENDIAN_CDR),
  tail: Buffer.alloc(1),
};

const BYTES: Wrapper = {
  schema: {
    name: "std_msgs/msg/UInt8MultiArray",
    encoding: "ros2msg",
    text: [
      "MultiArrayLayout layout\nuint8[] data",
      "MSG: std_msgs/MultiArrayLayout\nMultiArrayDimension[] dim\nuint32 data_offset",
      "MSG: std_msgs/MultiArrayDimension\nstring label\nuint32 size\nuint32 stride\n",
    ].join(`\n${SECTION_RULE}\n`),
  },
  // The layout has no dimension, and no offset.
  head: Buffer.from([...LITTLE_ENDIAN_CDR, ...Buffer.alloc(8)]),
  tail: Buffer.alloc(0),
};

/** A message's bytes in the file. `encoding` is that of the payload, inside any wrapper. */
export interface RosContent {
  readonly encoding: string;
  readonly wrapper?: Wrapper;
  readonly data: Uint8Array;
}

/** A type whose definition is missing stays as it is, as in rosbag2: a player may have the type. */
function isRosMessage({ encoding, schema }: Channel): boolean {
  if (encoding !== "cdr" || !schema) return false;
  return schema.text === null || schema.encoding === "ros2msg" || schema.encoding === "ros2idl";
}

function wrap(wrapper: Wrapper, encoding: string, payload: Uint8Array): RosContent {
  const { head, tail } = wrapper;
  const data = Buffer.allocUnsafe(head.length + 4 + payload.length + tail.length);
  data.set(head);
  data.writeUInt32LE(payload.length + tail.length, head.length);
  data.set(payload, head.length + 4);
  data.set(tail, data.length - tail.length);
  return { encoding, wrapper, data };
}

/** MessagePack becomes JSON, which people can read. What does not decode keeps its bytes. */
export function rosContentOf({ channel, payload }: RawRecord): RosContent {
  const { encoding } = channel;
  if (isRosMessage(channel)) return { encoding, data: payload };
  if (encoding === "msgpack") {
    try {
      return wrap(TEXT, "json", Buffer.from(codecFor(channel).json(payload)));
    } catch (error) {
      if (!(error instanceof BadRecordError)) throw error;
    }
  }
  const isText = encoding === "json" && isUtf8(payload) && !payload.includes(0);
  return wrap(isText ? TEXT : BYTES, encoding, payload);
}

/** `ros2 bag play` stops at a name that ROS does not allow, such as `/dc/measurement/cpu-load`. */
function rosTopicOf(topic: string): string {
  const parts = topic.split("/").filter(Boolean);
  const allowed = parts.map((part) => part.replace(/\W/g, "_").replace(/^\d/, "_$&"));
  return `/${allowed.join("/") || "_"}`;
}

/** A player takes a type's fields from its name, and would misread a message that lacks some. */
function playableSchema(schema: Schema): Schema {
  return isReduced(schema) ? { ...schema, name: `${schema.name}Reduced` } : schema;
}

interface RosChannel {
  readonly topic: string;
  readonly schema: Schema;
  readonly metadata: Map<string, string>;
}

export function rosChannelOf(channel: Channel, { encoding, wrapper }: RosContent): RosChannel {
  const { schema } = channel;
  const topic = rosTopicOf(channel.topic);
  const metadata = new Map<string, string>();
  if (topic !== channel.topic) metadata.set(Key.topic, channel.topic);
  if (!wrapper) return { topic, schema: playableSchema(schema as Schema), metadata };
  metadata.set(Key.encoding, encoding);
  if (schema) metadata.set(Key.schemaName, schema.name).set(Key.schemaEncoding, schema.encoding);
  if (schema?.text) metadata.set(Key.schemaText, schema.text);
  return { topic, schema: wrapper.schema, metadata };
}

/** Undefined unless the topic had to be renamed. */
export function originalTopicOf(metadata: ReadonlyMap<string, string>): string | undefined {
  return metadata.get(Key.topic);
}

interface Unwrapping {
  readonly encoding: string;
  readonly schema: Schema | undefined;
  unwrap(data: Uint8Array): Uint8Array | undefined;
}

/** Undefined unless the channel, whose type is given, has wrapped payloads. */
export function unwrappingOf(
  type: string | undefined,
  metadata: ReadonlyMap<string, string>,
): Unwrapping | undefined {
  const wrapper = [TEXT, BYTES].find(({ schema }) => schema.name === type);
  const [encoding, name] = [metadata.get(Key.encoding), metadata.get(Key.schemaName)];
  if (!wrapper || encoding === undefined) return undefined;
  const definition = {
    encoding: metadata.get(Key.schemaEncoding) ?? "",
    text: metadata.get(Key.schemaText) ?? "",
  };
  const { head, tail } = wrapper;
  const start = head.length + 4;
  return {
    encoding,
    schema: name === undefined ? undefined : { name, ...definition },
    unwrap(data: Uint8Array): Uint8Array | undefined {
      if (data.length < start || head.compare(data, 0, head.length) !== 0) return undefined;
      const length = new DataView(data.buffer, data.byteOffset).getUint32(head.length, true);
      if (length < tail.length || start + length > data.length) return undefined;
      return data.subarray(start, start + length - tail.length);
    },
  };
}
