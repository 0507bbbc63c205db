/** Writes Records as an indexed MCAP file of the profile `ros2`, a chunk in memory at a time. */
import zstd from "@foxglove/wasm-zstd";
import { McapWriter } from "@mcap/core";
import type { Channel, RawRecord, Schema } from "../../../record/record.js";
import { schemaId } from "../../../record/schema-id.js";
import { BadRecordError } from "../../../support/errors.js";
import { codecFor } from "../../payload.js";

const CHUNK_BYTES: number = 768 * 1024;

/** The fastest, since compression holds up the engine's one thread. */
const ZSTD_LEVEL = 1;

/** Channels and schemas are numbered in 16 bits. */
const CHANNELS_MAX = 0xffff;

/** A message's head and its place in the index. */
const MESSAGE_OVERHEAD_BYTES = 47;

/** Reliable and transient local, in rosbag2's YAML. One player stands in for many publishers. */
const LATCHED_QOS = `- history: 1
  depth: 1000
  reliability: 1
  durability: 1
  deadline: {sec: 9223372036, nsec: 854775807}
  lifespan: {sec: 9223372036, nsec: 854775807}
  liveliness: 1
  liveliness_lease_duration: {sec: 9223372036, nsec: 854775807}
  avoid_ros_namespace_conventions: false`;

interface McapOutput {
  /** Called in order. The bytes are reused once it resolves. */
  write(position: number, bytes: Uint8Array): Promise<void>;
}

export interface McapMessage extends RawRecord {
  /** In place of the Record's time, which is then its publish time if it has no other. */
  readonly logTime?: bigint;
}

function wholeAttribute(record: RawRecord, names: readonly string[]): bigint | undefined {
  const index = record.channel.attrNames?.findIndex((name) => names.includes(name)) ?? -1;
  const text = record.attrValues?.[index] ?? "";
  return /^\d{1,19}$/.test(text) ? BigInt(text) : undefined;
}

/** MCAP's tools read JSON, and not MessagePack. What does not decode keeps its bytes. */
function contentOf({ channel, payload }: RawRecord): { encoding: string; data: Uint8Array } {
  if (channel.encoding !== "msgpack") return { encoding: channel.encoding, data: payload };
  try {
    return { encoding: "json", data: Buffer.from(codecFor(channel).json(payload)) };
  } catch (error) {
    if (error instanceof BadRecordError) return { encoding: channel.encoding, data: payload };
    throw error;
  }
}

function unsigned(time: bigint): bigint {
  return time < 0n ? 0n : time;
}

/** What the Record takes in a file, before compression. */
export function messageBytes(record: RawRecord): number {
  return contentOf(record).data.length + MESSAGE_OVERHEAD_BYTES;
}

/** At most what a channel and its schema take. Both are in a chunk, and again in the summary. */
export function channelBytes({ topic, schema }: Channel): number {
  return 2 * (Buffer.byteLength(topic) + Buffer.byteLength(schema?.text ?? "") + 768);
}

export class RecordWriter {
  #bytes = 0;
  readonly #writer: McapWriter;
  readonly #isLatched: (topic: string) => boolean;
  readonly #schemaIds = new Map<string, number>();
  readonly #channelIds = new Map<string, number>();
  readonly #channelKeys = new WeakMap<Channel, string>();

  private constructor(output: McapOutput, isLatched: (topic: string) => boolean) {
    this.#isLatched = isLatched;
    this.#writer = new McapWriter({
      writable: {
        position: () => BigInt(this.#bytes),
        write: async (bytes) => {
          await output.write(this.#bytes, bytes);
          this.#bytes += bytes.length;
        },
      },
      chunkSize: CHUNK_BYTES,
      compressChunk(data) {
        const compressedData = zstd.compress(data, ZSTD_LEVEL);
        return compressedData.length < data.length
          ? { compression: "zstd", compressedData }
          : { compression: "", compressedData: data };
      },
    });
  }

  static async start(
    output: McapOutput,
    isLatched: (topic: string) => boolean,
  ): Promise<RecordWriter> {
    await zstd.isLoaded;
    const writer = new RecordWriter(output, isLatched);
    await writer.#writer.start({ profile: "ros2", library: "dc-engine" });
    return writer;
  }

  async add(message: McapMessage): Promise<void> {
    const { encoding, data } = contentOf(message);
    const sequence = wholeAttribute(message, ["mcap.sequence", "ros2.seq"]) ?? 0n;
    const published = wholeAttribute(message, ["mcap.publish_time", "ros2.source_time"]);
    const key = `${this.#keyOf(message.channel)}${encoding}`;
    await this.#writer.addMessage({
      channelId:
        this.#channelIds.get(key) ?? (await this.#register(key, message.channel, encoding)),
      sequence: Number(BigInt.asUintN(32, sequence)),
      logTime: unsigned(message.logTime ?? message.time),
      publishTime: published ?? unsigned(message.time),
      data,
    });
  }

  /** Writes the metadata and the indexes, and resolves to the file's size. */
  async end(metadata: Readonly<Record<string, string>>): Promise<number> {
    const entries = new Map(Object.entries(metadata));
    if (entries.size > 0) await this.#writer.addMetadata({ name: "dc-engine", metadata: entries });
    await this.#writer.end();
    return this.#bytes;
  }

  /** The log has a channel for each run and each recording, where the file needs one. */
  #keyOf(channel: Channel): string {
    let key = this.#channelKeys.get(channel);
    if (key === undefined) {
      const { topic, origin, schema } = channel;
      key = JSON.stringify([topic, origin, schema && schemaId(schema)]);
      this.#channelKeys.set(channel, key);
    }
    return key;
  }

  async #register(key: string, channel: Channel, messageEncoding: string): Promise<number> {
    const { topic, origin, schema } = channel;
    if (this.#channelIds.size >= CHANNELS_MAX) {
      throw new Error(`an MCAP file has at most ${CHANNELS_MAX} channels; take fewer topics`);
    }
    const metadata = new Map<string, string>();
    if (origin !== undefined) metadata.set("origin", origin);
    if (schema?.typeHash) metadata.set("topic_type_hash", schema.typeHash);
    if (this.#isLatched(topic)) metadata.set("offered_qos_profiles", LATCHED_QOS);
    const schemaId = schema ? await this.#schemaIdOf(schema) : 0;
    const id = await this.#writer.registerChannel({ topic, schemaId, messageEncoding, metadata });
    this.#channelIds.set(key, id);
    return id;
  }

  async #schemaIdOf(schema: Schema): Promise<number> {
    const { name, text } = schema;
    const encoding = text === null ? "" : schema.encoding;
    const id =
      this.#schemaIds.get(schemaId(schema)) ??
      (await this.#writer.registerSchema({ name, encoding, data: Buffer.from(text ?? "") }));
    this.#schemaIds.set(schemaId(schema), id);
    return id;
  }
}
