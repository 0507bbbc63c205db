/** Writes recordings for tests with the MCAP project's writer and with SQLite itself. */
import { writeFileSync } from "node:fs";
import zstd from "@foxglove/wasm-zstd";
import { McapWriter, type McapWriterOptions } from "@mcap/core";
import Database from "better-sqlite3";
import { packValue } from "../../src/formats/msgpack/index.js";
import { RecordWriter } from "../../src/formats/recordings/mcap/writer.js";

export interface TestMessage {
  topic: string;
  /** The log time in nanoseconds. */
  time: bigint;
  payload: Uint8Array;
  /** By default `std_msgs/msg/String`. A topic's first message settles it. */
  type?: string;
  /** The type's `ros2msg` text. Without it, only String has a definition in the recording. */
  definition?: string;
  /** That of `definition`, by default `ros2msg`. A `protobuf` definition is given in base64. */
  language?: string;
  /** By default `cdr`. */
  encoding?: string;
  sequence?: number;
  publishTime?: bigint;
  /** Of the channel. */
  metadata?: Map<string, string>;
}

const STRING = "std_msgs/msg/String";

/** The encoding and the text, with what rosbag2 writes for a type that it cannot find. */
function definitionOf({ type = STRING, definition, language = "ros2msg" }: TestMessage) {
  const text = definition ?? (type === STRING ? "string data" : undefined);
  return text === undefined ? ["unknown", ""] : [language, text];
}

/** A `std_msgs/msg/String`. */
export function textMessage(topic: string, time: bigint | number, text: string): TestMessage {
  const bytes = Buffer.from(`${text}\0`);
  const head = Buffer.from([0, 1, 0, 0, 0, 0, 0, 0]);
  head.writeUInt32LE(bytes.length, 4);
  return { topic, time: BigInt(time), payload: Buffer.concat([head, bytes]) };
}

/** Strings "message 0", "message 1", … that take turns on the topics. */
export function textMessages(count: number, { topics = ["/a"], start = 1000n, step = 10n } = {}) {
  return Array.from({ length: count }, (_, index) =>
    textMessage(topics[index % topics.length], start + BigInt(index) * step, `message ${index}`),
  );
}

/** One LZ4 frame of one block. No dependency compresses LZ4. */
export function lz4Frame(data: Uint8Array) {
  const input = Buffer.from(data);
  const block: number[] = [];
  const extend = (length: number) => {
    for (let rest = length - 15; rest >= 0; rest -= 255) block.push(Math.min(rest, 255));
  };
  const seen = new Map<number, number>();
  let anchor = 0;
  const literals = (end: number, matchLength: number) => {
    block.push((Math.min(end - anchor, 15) << 4) | Math.min(matchLength, 15));
    extend(end - anchor);
    for (const byte of input.subarray(anchor, end)) block.push(byte);
  };
  for (let at = 0; at < input.length - 12; at++) {
    const from = seen.get(input.readUInt32LE(at));
    seen.set(input.readUInt32LE(at), at);
    if (from === undefined || at - from > 0xffff) continue;
    let length = 4;
    while (at + length < input.length - 5 && input[from + length] === input[at + length]) length++;
    literals(at, length - 4);
    block.push((at - from) & 0xff, (at - from) >> 8);
    extend(length - 4);
    anchor = at + length;
    at = anchor - 1;
  }
  literals(input.length, 0);
  const head = Buffer.from("04224d18607073", "hex");
  const size = Buffer.alloc(4);
  size.writeUInt32LE(block.length);
  return Buffer.concat([head, size, Buffer.from(block), Buffer.alloc(4)]);
}

export interface McapOptions extends Omit<McapWriterOptions, "writable"> {
  compression?: "none" | "zstd" | "lz4";
  /** False leaves out the whole summary section. */
  summary?: boolean;
}

export async function mcapBytes(messages: Iterable<TestMessage>, options: McapOptions = {}) {
  const { compression = "none", summary = true, ...rest } = options;
  await zstd.isLoaded;
  const compress = { none: undefined, zstd: zstd.compress, lz4: lz4Frame }[compression];
  // The package's TempBuffer copies all that it has at each write.
  const pieces: Buffer[] = [];
  let position = 0n;
  const writable = {
    position: () => position,
    async write(bytes: Uint8Array) {
      pieces.push(Buffer.from(bytes));
      position += BigInt(bytes.length);
    },
  };
  const writer = new McapWriter({
    writable,
    compressChunk: compress && ((data) => ({ compression, compressedData: compress(data) })),
    useStatistics: summary,
    useSummaryOffsets: summary,
    useChunkIndex: summary,
    repeatSchemas: summary,
    repeatChannels: summary,
    ...rest,
  });
  await writer.start({ profile: "ros2", library: "dc-engine tests" });
  const channels = new Map<string, number>();
  for (const message of messages) {
    const { topic, time, type = STRING, encoding = "cdr", metadata = new Map() } = message;
    let channelId = channels.get(topic);
    if (channelId === undefined) {
      const [language, text] = definitionOf(message);
      const schema = {
        name: type,
        encoding: language,
        data: Buffer.from(text, language === "protobuf" ? "base64" : "utf8"),
      };
      const schemaId = await writer.registerSchema(schema);
      const channel = { topic, schemaId, messageEncoding: encoding, metadata };
      channelId = await writer.registerChannel(channel);
      channels.set(topic, channelId);
    }
    const { sequence = 0, publishTime = time, payload: data } = message;
    await writer.addMessage({ channelId, sequence, logTime: time, publishTime, data });
  }
  await writer.end();
  return Buffer.concat(pieces);
}

/** Returns the path. */
export async function writeMcap(path: string, messages: Iterable<TestMessage>, options = {}) {
  writeFileSync(path, await mcapBytes(messages, options));
  return path;
}

export interface Db3Options {
  /** Adds the `message_definitions` table that bags have had since Iron. */
  definitions?: boolean;
  pageSize?: number;
  wal?: boolean;
}

/** A rosbag2 database that is still open, as while it is being recorded. */
export function recordDb3(path: string, options: Db3Options = {}) {
  const database = new Database(path);
  database.pragma(`page_size = ${options.pageSize ?? 4096}`);
  database.pragma(`journal_mode = ${options.wal ? "WAL" : "MEMORY"}`);
  database.pragma("synchronous = OFF");
  database.exec(`
    CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,
      serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL);
    CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL,
      timestamp INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE INDEX timestamp_idx ON messages (timestamp ASC);`);
  if (options.definitions) {
    database.exec(`CREATE TABLE message_definitions(id INTEGER PRIMARY KEY,
      topic_type TEXT NOT NULL, encoding TEXT NOT NULL, encoded_message_definition TEXT NOT NULL,
      type_description_hash TEXT NOT NULL)`);
  }
  const topics = new Map<string, number>();
  const topicId = (message: TestMessage) => {
    const { topic, type = STRING, encoding = "cdr", metadata } = message;
    if (!topics.has(topic)) {
      topics.set(topic, topics.size + 1);
      database
        .prepare("INSERT INTO topics VALUES (NULL, ?, ?, ?, ?)")
        .run(topic, type, encoding, metadata?.get("offered_qos_profiles") ?? "");
      if (options.definitions) {
        database
          .prepare("INSERT INTO message_definitions VALUES (NULL, ?, ?, ?, '')")
          .run(type, ...definitionOf(message));
      }
    }
    return topics.get(topic);
  };
  const insert = database.prepare("INSERT INTO messages VALUES (NULL, ?, ?, ?)");
  const add = database.transaction((messages: Iterable<TestMessage>) => {
    for (const message of messages) insert.run(topicId(message), message.time, message.payload);
  });
  return { database, add };
}

/** Returns the path. */
export function writeDb3(path: string, messages: Iterable<TestMessage>, options: Db3Options = {}) {
  const { database, add } = recordDb3(path, options);
  add(messages);
  database.close();
  return path;
}

export function db3Bytes(messages: Iterable<TestMessage>, options: Db3Options = {}) {
  const { database, add } = recordDb3(":memory:", options);
  add(messages);
  const bytes = database.serialize();
  database.close();
  return bytes;
}

/** Writes the Records with our own writer. */
export async function writeRecords(path: string, records) {
  const pieces: Buffer[] = [];
  const write = async (_, bytes) => void pieces.push(Buffer.from(bytes));
  const writer = await RecordWriter.start({ write });
  for (const record of records) await writer.add(record);
  await writer.end();
  writeFileSync(path, Buffer.concat(pieces));
  return path;
}

/** A `std_msgs/msg/String` whose text is its time. */
export function rosRecord(topic: string, time: bigint | number, attrs?) {
  const schema = { name: "std_msgs/msg/String", encoding: "ros2msg", text: "string data" };
  const { payload } = textMessage(topic, time, String(time));
  return { channel: { topic, encoding: "cdr", schema, attrs }, time: BigInt(time), payload };
}

/** One Record of each form that the profile `ros2` does not allow, and then a ROS message. */
export const ODD_RECORDS = [
  ...[
    ["/dc/measurement/cpu-load", "msgpack", packValue({ n: 2n ** 64n - 1n })],
    ["/7th/jü", "json", '{"ü": 1}', { name: "Thing", encoding: "jsonschema", text: "{}" }],
    ["/torn", "json", "{\0"],
    ["/torn", "msgpack", [0xc1]],
    ["/proto", "protobuf", [8, 1], { name: "a.B", encoding: "protobuf", text: "x" }],
    ["/untyped", "cdr", [0, 1, 0, 0, 7]],
  ].map(([topic, encoding, bytes, schema], n) => {
    return { channel: { topic, encoding, schema }, time: BigInt(n), payload: Buffer.from(bytes) };
  }),
  rosRecord("/chatter", 9),
];
