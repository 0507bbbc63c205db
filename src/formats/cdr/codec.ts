import { RECORD_BYTES_MAX, type Schema } from "../../record/record.js";
import { BadRecordError } from "../../support/errors.js";
import type { Codec } from "../codec.js";
import { type JsonText, type JsonWriter, jsonStringOf } from "../json/text.js";
import { fieldPathsOf, typeAt } from "../msg/field-paths.js";
import { messageTypeOf, type Struct, structsOf } from "../msg/message-type.js";
import { compileDecode, compileJson, compileSelect } from "./compile.js";
import { CdrCursor, explain, PADDING_BYTES_MAX } from "./cursor.js";

type Reader<T> = (bytes: Uint8Array, out?: JsonText) => T;

/** Throws `BadRecordError` for a schema that cannot be used. Each reader is compiled on first use. */
export function cdrCodec(schema: Schema): Codec {
  const root = messageTypeOf(schema);
  let decode: Reader<unknown> | undefined;
  let json: Reader<void> | undefined;
  const writeJson: JsonWriter = (bytes, out) => {
    json ??= readerOf(root, compileJson(root));
    json(bytes, out);
  };
  return {
    decode(bytes: Uint8Array): unknown {
      decode ??= readerOf(root, compileDecode(root));
      return decode(bytes);
    },
    json: (bytes) => jsonStringOf(writeJson, bytes),
    writeJson,
    select: (paths) => readerOf(root, compileSelect(root, paths)),
    typeAt: (path) => typeAt(root, path),
    fieldPaths: () => fieldPathsOf(root),
  };
}

/** `padded` has more zeros after the last field than alignment needs. They could be further fields. */
export type Fit = "exact" | "padded";

/** Tells how a payload fits a schema. Both this and its result throw `BadRecordError`. */
export function fitTester(schema: Schema): (bytes: Uint8Array) => Fit {
  const root = messageTypeOf(schema);
  const skip = compileSelect(root, []);
  return readerOf(root, (cursor) => {
    skip(cursor);
    return cursor.end - cursor.at > PADDING_BYTES_MAX ? "padded" : "exact";
  });
}

function readerOf<T>(root: Struct, compiled: (cursor: CdrCursor, out: JsonText) => T): Reader<T> {
  const hasWstring = [...structsOf(root)].some(({ fields }) =>
    fields.some(({ type }) => type === "wstring"),
  );
  const read = (bytes: Uint8Array, wideBytes: number, out?: JsonText): T => {
    const written = out?.length ?? 0;
    if (bytes.length > RECORD_BYTES_MAX) {
      throw new BadRecordError(`a Record holds at most ${RECORD_BYTES_MAX / 2 ** 20} MiB`);
    }
    try {
      const cursor = CdrCursor.over(bytes, wideBytes);
      const result = compiled(cursor, out as JsonText);
      cursor.finish();
      return result;
    } catch (error) {
      if (out) out.length = written;
      // Nothing in a message says which width its wstrings have.
      if (hasWstring && wideBytes === 4) return read(bytes, 2, out);
      throw explain(root, bytes, error);
    }
  };
  return (bytes, out) => read(bytes, 4, out);
}
