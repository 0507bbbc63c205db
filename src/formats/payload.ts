import type { Channel, Schema } from "../record/record.js";
import { schemaId } from "../record/schema-id.js";
import { BadRecordError } from "../support/errors.js";
import { cdrCodec } from "./cdr/codec.js";
import type { Codec } from "./codec.js";
import { lenientJsonLine, parseLenientJson } from "./json/non-finite.js";
import type { JsonWriter } from "./json/text.js";
import type { PathType } from "./msg/field-paths.js";
import { msgpackToJson, unpackValue, writeMsgpackJson } from "./msgpack/index.js";
import { type Path, quoted, valueAt } from "./payload-value.js";
import { protobufCodec } from "./protobuf/codec.js";
import { ros1Codec } from "./ros1/codec.js";

export type { Codec, Path, PathType };

/** A robot has some tens of types. Past this limit, the least recently used codec is dropped. */
const CODECS_MAX = 512;

/** By schema id, the most recently used last. A string says why there is no codec. */
const typedCodecs = new Map<string, Codec | string>();

/** Spares each Record the bookkeeping of `typedCodecs`, for as long as its schema is in use. */
const bySchema = new WeakMap<object, { encoding: string; codec: Codec | string }>();

/** The message encodings that need a schema. */
const CODEC_MAKERS: ReadonlyMap<string, (schema: Schema) => Codec> = new Map([
  ["cdr", cdrCodec],
  ["ros1", ros1Codec],
  ["protobuf", protobufCodec],
]);

const utf8 = new TextDecoder("utf-8", { fatal: true });

const jsonCodec: Codec = untypedCodec(
  (bytes) => parseLenientJson(jsonTextOf(bytes)),
  (bytes) => lenientJsonLine(jsonTextOf(bytes)),
  (bytes, out) => out.json(lenientJsonLine(jsonTextOf(bytes))),
);

const msgpackCodec: Codec = untypedCodec(unpackValue, msgpackToJson, writeMsgpackJson);

/** Throws `BadRecordError` when the encoding or the schema cannot be used. Both are cached. */
export function codecFor({ encoding, schema }: Pick<Channel, "encoding" | "schema">): Codec {
  if (encoding === "json") return jsonCodec;
  if (encoding === "msgpack") return msgpackCodec;
  let known = schema && bySchema.get(schema);
  if (known?.encoding !== encoding) {
    known = { encoding, codec: sharedCodec(encoding, schema) };
    bySchema.set(schema as Schema, known);
  }
  if (typeof known.codec === "string") throw new BadRecordError(known.codec);
  return known.codec;
}

function sharedCodec(encoding: string, schema: Schema | undefined): Codec | string {
  const makeCodec = CODEC_MAKERS.get(encoding);
  if (!makeCodec) {
    throw new BadRecordError(
      `the message encoding ${quoted(encoding)} is not supported, only cdr, ros1, protobuf, json and msgpack are`,
    );
  }
  if (!schema) {
    const name = encoding === "cdr" ? "CDR" : encoding;
    throw new BadRecordError(`a ${name} message cannot be decoded without a schema`);
  }
  const id = `${encoding} ${schemaId(schema)}`;
  let codec = typedCodecs.get(id);
  try {
    codec ??= makeCodec(schema);
  } catch (error) {
    if (!(error instanceof BadRecordError)) throw error;
    codec = error.message;
  }
  typedCodecs.delete(id);
  typedCodecs.set(id, codec);
  if (typedCodecs.size > CODECS_MAX) typedCodecs.delete(typedCodecs.keys().next().value as string);
  return codec;
}

function untypedCodec(decode: Codec["decode"], json: Codec["json"], writeJson: JsonWriter): Codec {
  return {
    decode,
    json,
    writeJson,
    select: (paths) => (bytes) => {
      const value = decode(bytes);
      return paths.map((path) => valueAt(value, path));
    },
  };
}

function jsonTextOf(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new BadRecordError("cannot read the JSON: it is not UTF-8");
  }
}
