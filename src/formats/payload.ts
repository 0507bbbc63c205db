import type { Channel } from "../record/record.js";
import { schemaId } from "../record/schema-id.js";
import { BadRecordError } from "../support/errors.js";
import { cdrCodec } from "./cdr/codec.js";
import type { Codec } from "./codec.js";
import { jsonLine, parseJson } from "./json/json.js";
import type { JsonWriter } from "./json/text.js";
import type { PathType } from "./msg/field-paths.js";
import { msgpackToJson, unpackValue, writeMsgpackJson } from "./msgpack/index.js";
import { type Path, quoted, valueAt } from "./payload-value.js";

export type { Codec, Path, PathType };

/** A robot has some tens of types. Past this limit, the least recently used codec is dropped. */
const CODECS_MAX = 512;

/** By schema id, the most recently used last. A string says why there is no codec. */
const cdrCodecs = new Map<string, Codec | string>();

/** Spares each Record the bookkeeping of `cdrCodecs`, for as long as its schema is in use. */
const bySchema = new WeakMap<object, Codec | string>();

const utf8 = new TextDecoder("utf-8", { fatal: true });

const jsonCodec: Codec = untypedCodec(
  (bytes) => parseJson(jsonTextOf(bytes)),
  (bytes) => jsonLine(jsonTextOf(bytes)),
  (bytes, out) => out.json(jsonLine(jsonTextOf(bytes))),
);

const msgpackCodec: Codec = untypedCodec(unpackValue, msgpackToJson, writeMsgpackJson);

/** Throws `BadRecordError` when the encoding or the schema cannot be used. Both are cached. */
export function codecFor({ encoding, schema }: Pick<Channel, "encoding" | "schema">): Codec {
  if (encoding === "json") return jsonCodec;
  if (encoding === "msgpack") return msgpackCodec;
  if (encoding !== "cdr") {
    throw new BadRecordError(
      `the message encoding ${quoted(encoding)} is not supported, only cdr, json and msgpack are`,
    );
  }
  if (!schema) throw new BadRecordError("a CDR message cannot be decoded without a schema");
  let codec = bySchema.get(schema);
  if (codec === undefined) {
    codec = sharedCodec(schema);
    bySchema.set(schema, codec);
  }
  if (typeof codec === "string") throw new BadRecordError(codec);
  return codec;
}

function sharedCodec(schema: NonNullable<Channel["schema"]>): Codec | string {
  const id = schemaId(schema);
  let codec = cdrCodecs.get(id);
  try {
    codec ??= cdrCodec(schema);
  } catch (error) {
    if (!(error instanceof BadRecordError)) throw error;
    codec = error.message;
  }
  cdrCodecs.delete(id);
  cdrCodecs.set(id, codec);
  if (cdrCodecs.size > CODECS_MAX) cdrCodecs.delete(cdrCodecs.keys().next().value as string);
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
