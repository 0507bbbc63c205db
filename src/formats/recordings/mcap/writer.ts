/** Writes Records as an indexed MCAP file of the profile `ros2`, a chunk in memory at a time. */
import { McapRecordBuilder } from "@mcap/core";
import { parseQosAttribute, QOS_ATTRIBUTE, type Qos } from "../../../record/qos.js";
import type { Channel, RawRecord, Schema } from "../../../record/record.js";
import { schemaId } from "../../../record/schema-id.js";
import { profilesOf } from "../qos-profiles.js";
import { ChunkBuilder, INDEX_ENTRY_BYTES } from "./chunk-builder.js";
import { FileIndex } from "./file-index.js";
import { MESSAGE_HEAD_BYTES } from "./records.js";
import { type RosContent, rosChannelOf, rosContentOf } from "./ros-form.js";

const CHUNK_BYTES: number = 768 * 1024;

/** Channels and schemas are numbered in 16 bits. */
export const CHANNELS_MAX = 0xffff;

/** For a latched topic whose publishers are not known. One player stands in for all of them. */
const UNKNOWN_DEPTH = 1000;

interface McapOutput {
  /** Called in order. The bytes are reused once it resolves. */
  write(position: number, bytes: Uint8Array): Promise<void>;
}

export interface McapMessage extends RawRecord {
  /** In place of the Record's time, which is then its publish time if it has no other. */
  readonly logTime?: bigint;
}

/** What the Records of one channel share. */
interface ChannelFacts {
  /** The log has a channel for each run and each recording, where the file needs one. */
  readonly key: string;
  /** Places in `attrValues`, or -1. */
  readonly sequenceAt: number;
  readonly publishTimeAt: number;
}

function factsOf({ topic, origin, schema, attrs, attrNames = [] }: Channel): ChannelFacts {
  const placeOf = (...names: string[]): number => attrNames.findIndex((one) => names.includes(one));
  return {
    key: JSON.stringify([topic, origin, schema && schemaId(schema), attrs?.[QOS_ATTRIBUTE]]),
    sequenceAt: placeOf("mcap.sequence", "ros2.seq"),
    publishTimeAt: placeOf("mcap.publish_time", "ros2.source_time"),
  };
}

function wholeAttribute({ attrValues }: RawRecord, place: number): bigint | undefined {
  const text = place < 0 ? undefined : attrValues?.[place];
  return text && /^\d{1,19}$/.test(text) ? BigInt(text) : undefined;
}

function unsigned(time: bigint): bigint {
  return time < 0n ? 0n : time;
}

/** What the Record takes in a file, before compression. */
export function messageBytes(record: RawRecord): number {
  return rosContentOf(record).data.length + MESSAGE_HEAD_BYTES + INDEX_ENTRY_BYTES;
}

/** At most what a channel and its schema take. Both are in a chunk, and again in the summary. */
export function channelBytes({ topic, schema }: Channel): number {
  return 2 * (2 * Buffer.byteLength(topic) + Buffer.byteLength(schema?.text ?? "") + 1280);
}

export class RecordWriter {
  #written = 0;
  readonly #output: McapOutput;
  readonly #chunk: ChunkBuilder;
  readonly #index = new FileIndex();
  readonly #isLatched: (topic: string) => boolean;
  readonly #schemaIds = new Map<string, number>();
  readonly #channelIds = new Map<string, number>();
  readonly #facts = new WeakMap<Channel, ChannelFacts>();

  private constructor(
    output: McapOutput,
    chunk: ChunkBuilder,
    isLatched: (topic: string) => boolean,
  ) {
    this.#output = output;
    this.#chunk = chunk;
    this.#isLatched = isLatched;
  }

  /** `isLatched` names the topics that are latched although their channels do not say so. */
  static async start(
    output: McapOutput,
    isLatched: (topic: string) => boolean = () => false,
  ): Promise<RecordWriter> {
    const writer = new RecordWriter(output, await ChunkBuilder.create(), isLatched);
    const opening = new McapRecordBuilder();
    opening.writeMagic();
    opening.writeHeader({ profile: "ros2", library: "dc-engine" });
    await writer.#write(opening.buffer);
    return writer;
  }

  /** The bytes that have been written, and those that wait for compression. */
  get bytes(): number {
    return this.#written + this.#chunk.length;
  }

  get channels(): number {
    return this.#channelIds.size;
  }

  async add(message: McapMessage): Promise<void> {
    const { channel } = message;
    let facts = this.#facts.get(channel);
    if (!facts) {
      facts = factsOf(channel);
      this.#facts.set(channel, facts);
    }
    const content = rosContentOf(message);
    const { encoding, wrapper, data } = content;
    const key = wrapper ? `${facts.key}${wrapper.schema.name} ${encoding}` : facts.key;
    this.#chunk.addMessage({
      channelId: this.#channelIds.get(key) ?? this.#register(key, channel, content),
      sequence: Number(BigInt.asUintN(32, wholeAttribute(message, facts.sequenceAt) ?? 0n)),
      logTime: unsigned(message.logTime ?? message.time),
      publishTime: wholeAttribute(message, facts.publishTimeAt) ?? unsigned(message.time),
      data,
    });
    if (this.#chunk.length >= CHUNK_BYTES) await this.flush();
  }

  /** Writes the messages that wait, as a chunk. */
  async flush(): Promise<void> {
    if (this.#chunk.length === 0) return;
    const { pieces, index, counts } = this.#chunk.finish(this.#written);
    for (const piece of pieces) await this.#write(piece);
    this.#index.addChunk(index, counts);
  }

  /** Writes the metadata and the indexes, and resolves to the file's size. */
  async end(metadata: Readonly<Record<string, string>> = {}): Promise<number> {
    await this.flush();
    await this.#write(this.#index.ending(this.#written, metadata));
    return this.#written;
  }

  async #write(bytes: Uint8Array): Promise<void> {
    await this.#output.write(this.#written, bytes);
    this.#written += bytes.length;
  }

  /** tf2 accepts only a latched `/tf_static`, to which each publisher adds its own transforms. */
  #qosOf({ topic, attrs }: Channel): Qos {
    const qos = parseQosAttribute(attrs?.[QOS_ATTRIBUTE]);
    const isUnknown = qos.durability === "volatile" && this.#isLatched(topic);
    if (!isUnknown && !topic.endsWith("/tf_static")) return qos;
    return { ...qos, durability: "transient_local", depth: UNKNOWN_DEPTH };
  }

  #register(key: string, channel: Channel, content: RosContent): number {
    if (this.channels >= CHANNELS_MAX) {
      throw new Error(`an MCAP file has at most ${CHANNELS_MAX} channels; take fewer topics`);
    }
    const { topic, schema, metadata } = rosChannelOf(channel, content);
    metadata.set("offered_qos_profiles", profilesOf(this.#qosOf(channel)));
    if (channel.origin !== undefined) metadata.set("origin", channel.origin);
    if (schema.typeHash) metadata.set("topic_type_hash", schema.typeHash);
    const definitions = new McapRecordBuilder();
    const schemaId = this.#schemaIdOf(schema, definitions);
    const record = { id: this.channels, topic, schemaId, messageEncoding: "cdr", metadata };
    definitions.writeChannel(record);
    this.#chunk.addDefinition(definitions.buffer);
    this.#index.channels.push(record);
    this.#channelIds.set(key, record.id);
    return record.id;
  }

  #schemaIdOf(schema: Schema, definitions: McapRecordBuilder): number {
    const known = this.#schemaIds.get(schemaId(schema));
    if (known !== undefined) return known;
    const { name, text } = schema;
    const encoding = text === null ? "" : schema.encoding;
    const record = { id: this.#schemaIds.size + 1, name, encoding, data: Buffer.from(text ?? "") };
    definitions.writeSchema(record);
    this.#index.schemas.push(record);
    this.#schemaIds.set(schemaId(schema), record.id);
    return record.id;
  }
}
