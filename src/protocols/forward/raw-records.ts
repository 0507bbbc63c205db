/**
 * The body of a frame between dc-engines: MessagePack values, one after another.
 *
 *   nil                                            forgets the schemas and channels so far
 *   {schema: {name, encoding, text, typeHash}}     the connection's next schema
 *   {channel: {topic, encoding, origin, …}}        its next channel, with a schema by number
 *   [channel, serial, time, attributes, payload]   a Record
 */
import { z } from "zod";
import { MsgpackCursor, type Packer, packValue, packWith } from "../../formats/msgpack/index.js";
import type { Channel, RawRecord, Schema } from "../../record/record.js";
import { type RoutedChannel, type RoutedRecord, weightOf } from "../../record/routed.js";
import { schemaId } from "../../record/schema-id.js";

/** With more definitions than this in force, a sender must forget them before it adds one. */
const DEFINED_BYTES_MAX: number = 2 * 1024 * 1024;

/** About what a definition takes in memory beyond its text, so that tiny ones are bounded too. */
const DEFINITION_BYTES = 256;

/** The reader makes objects of all these Records at once. */
const BODY_RECORDS_MAX = 4096;

/** Each Record may bring a nil, a schema and a channel. */
const BODY_VALUES_MAX: number = 4 * BODY_RECORDS_MAX;

/** A Record's array, and its channel's number. */
const ROW_HEAD_BYTES = 6;

/** Rows are packed into buffers of about this size. */
const CHUNK_BYTES: number = 128 * 1024;

interface Body {
  readonly bytes: Buffer;
  readonly count: number;
}

const definitionSchema = z.union([
  z.object({
    schema: z.object({
      name: z.string(),
      encoding: z.string(),
      text: z.string().nullable(),
      typeHash: z.string().optional(),
    }),
  }),
  z.object({
    channel: z.object({
      topic: z.string(),
      encoding: z.string(),
      origin: z.string().max(1024),
      idPrefix: z.string().max(1024),
      schema: z.int().optional(),
      // Pairs, since an object would lose a key named `__proto__`.
      attrs: z.array(z.tuple([z.string(), z.string()])).optional(),
      attrNames: z.array(z.string()).optional(),
    }),
  }),
]);

const definitionSizes = new WeakMap<Channel, number>();

function definitionBytesOf(channel: Channel): number {
  let bytes = definitionSizes.get(channel);
  if (bytes === undefined) {
    const { schema, topic, encoding, origin, idPrefix, attrs = {}, attrNames } = channel;
    const parts = [schema, topic, encoding, origin, idPrefix, Object.entries(attrs), attrNames];
    bytes = packValue(parts).length + DEFINITION_BYTES;
    definitionSizes.set(channel, bytes);
  }
  return bytes;
}

function rowBytesOf({ payload, attrValues }: RawRecord): number {
  let bytes = payload.length + 40;
  if (attrValues) for (const value of attrValues) bytes += 3 * (value?.length ?? 0) + 5;
  return bytes;
}

/** The most that a body with only this Record takes. */
export function bodyBytesOf(record: RawRecord): number {
  return rowBytesOf(record) + definitionBytesOf(record.channel);
}

/**
 * Records that wait to be sent, packed but for their channels' numbers, which only the writer knows.
 * As objects, those of a large batch would outlive the young generation, which doubles the CPU time.
 */
export class PackedRecords {
  readonly channels: RoutedChannel[] = [];
  readonly serials: number[] = [];
  /** About their size in the log. */
  weight = 0;
  /** For each Record: the buffer that has its row, and where the row ends. */
  readonly #chunks: ArrayBufferView[] = [];
  readonly #ends: number[] = [];

  constructor(records: readonly RoutedRecord[] = []) {
    this.add(records);
  }

  get count(): number {
    return this.channels.length;
  }

  add(records: readonly RoutedRecord[]): void {
    for (let next = 0; next < records.length; ) {
      const { buffer, byteOffset, byteLength } = packWith((packer) => {
        do this.#pack(records[next++] as RoutedRecord, packer);
        while (next < records.length && fitsChunk(records[next] as RoutedRecord, packer));
      });
      // Reading these from a Buffer is a call into the runtime.
      const chunk = { buffer, byteOffset, byteLength };
      while (this.#chunks.length < this.count) this.#chunks.push(chunk);
    }
  }

  rowAt(index: number): Uint8Array {
    const chunk = this.#chunks[index] as ArrayBufferView;
    const start =
      index > 0 && this.#chunks[index - 1] === chunk ? (this.#ends[index - 1] as number) : 0;
    return new Uint8Array(
      chunk.buffer,
      chunk.byteOffset + start,
      (this.#ends[index] as number) - start,
    );
  }

  #pack(record: RoutedRecord, packer: Packer): void {
    packer.value(record.serial);
    packer.value(record.time);
    packer.value(record.attrValues);
    packer.value(record.payload);
    this.#ends.push(packer.length);
    this.channels.push(record.channel);
    this.serials.push(record.serial);
    this.weight += weightOf(record);
  }
}

function fitsChunk(record: RawRecord, packer: Packer): boolean {
  return packer.length + rowBytesOf(record) <= CHUNK_BYTES;
}

/** Each connection has one writer. All bodies of a writer must be sent, in order. */
export class BodyWriter {
  readonly #schemas = new Map<string, number>();
  readonly #channels = new Map<RoutedChannel, number>();
  #definedBytes = 0;

  /** As many of the Records from `first` on as fit in the size, and at least one. */
  write(records: PackedRecords, first: number, bytesMax: number): Body {
    const end = Math.min(records.count, first + BODY_RECORDS_MAX);
    let next = first;
    const bytes = packWith((packer) => {
      for (; next < end; next++) {
        const [channel, row] = [records.channels[next] as RoutedChannel, records.rowAt(next)];
        const known = this.#channels.get(channel);
        const definitionBytes = known === undefined ? definitionBytesOf(channel) : 0;
        const size = ROW_HEAD_BYTES + row.length + definitionBytes;
        if (next > first && packer.length + size > bytesMax) break;
        const number = known ?? this.#define(channel, packer);
        packer.arrayOf(5);
        packer.value(number);
        packer.raw(row);
      }
    });
    return { bytes, count: next - first };
  }

  #define(channel: RoutedChannel, packer: Packer): number {
    if (this.#definedBytes > DEFINED_BYTES_MAX) {
      packer.value(null);
      this.#schemas.clear();
      this.#channels.clear();
      this.#definedBytes = 0;
    }
    const add = (definition: object): void => {
      const before = packer.length;
      packer.value(definition);
      this.#definedBytes += packer.length - before + DEFINITION_BYTES;
    };
    const { topic, encoding, origin, idPrefix, attrNames } = channel;
    const id = channel.schema && schemaId(channel.schema);
    if (id !== undefined && !this.#schemas.has(id)) {
      this.#schemas.set(id, this.#schemas.size);
      add({ schema: channel.schema });
    }
    const schema = id && this.#schemas.get(id);
    const attrs = channel.attrs && Object.entries(channel.attrs);
    add({ channel: { topic, encoding, origin, idPrefix, schema, attrs, attrNames } });
    this.#channels.set(channel, this.#channels.size);
    return this.#channels.size - 1;
  }
}

/** The other end of a `BodyWriter`. */
export class BodyReader {
  #schemas: Schema[] = [];
  #channels: Channel[] = [];
  #definedBytes = 0;
  #lastWasSchema = false;
  readonly #admit: (channel: Channel) => Channel;

  /** `admit` gives the channel that Records get, for each one that the sender defines. */
  constructor(admit: (channel: Channel) => Channel = (channel) => channel) {
    this.#admit = admit;
  }

  /** The body's values must be whole. The payloads are views of it. */
  read(body: Buffer): RawRecord[] {
    const cursor = new MsgpackCursor(body);
    const records: RawRecord[] = [];
    for (let values = 1; !cursor.done; values++) {
      if (values > BODY_VALUES_MAX) throw new Error(`it has more than ${BODY_VALUES_MAX} values`);
      if (cursor.kind === "array") records.push(this.#record(cursor));
      else this.#define(cursor);
    }
    return records;
  }

  #record(cursor: MsgpackCursor): RawRecord {
    const channel = cursor.enter("array") === 5 && this.#channels[Number(cursor.number())];
    if (!channel) throw new Error("a Record names no known channel");
    const serial = Number(cursor.number());
    const given = cursor.number();
    if (typeof given === "number" && !Number.isInteger(given)) {
      throw new Error(`${given} is not a time in nanoseconds`);
    }
    const time = typeof given === "number" ? BigInt(given) : given;
    const attrValues = cursor.kind === "array" ? attributesAt(cursor, channel) : void cursor.skip();
    const size = cursor.enter("bytes");
    return { channel, time, payload: cursor.raw(cursor.at + size), serial, attrValues };
  }

  #define(cursor: MsgpackCursor): void {
    const start = cursor.at;
    const value = cursor.value();
    if (value === null) {
      [this.#schemas, this.#channels, this.#definedBytes] = [[], [], 0];
      return;
    }
    const { data } = definitionSchema.safeParse(value);
    if (!data) throw new Error(`byte ${start} of its body starts no schema, channel or Record`);
    // The writer forgets before a schema and its channel, and never between them.
    const followsSchema = "channel" in data && this.#lastWasSchema;
    if (this.#definedBytes > DEFINED_BYTES_MAX && !followsSchema) {
      throw new Error(`its definitions pass ${DEFINED_BYTES_MAX} bytes`);
    }
    this.#definedBytes += cursor.at - start + DEFINITION_BYTES;
    this.#lastWasSchema = "schema" in data;
    if ("schema" in data) this.#schemas.push(data.schema);
    else {
      const { schema: number, attrs, ...names } = data.channel;
      const schema = number === undefined ? undefined : this.#schemas[number];
      if (number !== undefined && !schema) throw new Error("a channel names no known schema");
      const channel = { ...names, schema, attrs: attrs && Object.fromEntries(attrs) };
      this.#channels.push(this.#admit(channel));
    }
  }
}

function attributesAt(cursor: MsgpackCursor, { attrNames = [] }: Channel): (string | null)[] {
  const values: (string | null)[] = [];
  for (let left = cursor.enter("array"); left > 0; left--) {
    const value = cursor.kind === "bytes" ? cursor.text() : void cursor.skip();
    if (values.length < attrNames.length) values.push(value ?? null);
  }
  return values;
}
