import type { Schema } from "../../record/record.js";
import type { Codec } from "../codec.js";
import { jsonStringOf } from "../json/text.js";
import { fieldPathsOf, typeAt } from "../msg/field-paths.js";
import { messageTypeOf } from "../msg/message-type.js";
import { compileDecode, compileJson, compileSelect } from "./compile.js";
import { PADDING_BYTES_MAX, readerOf } from "./cursor.js";

/** Throws `BadRecordError` for a schema that cannot be used. Each reader is compiled on first use. */
export function cdrCodec(schema: Schema): Codec {
  const root = messageTypeOf(schema);
  const decode = readerOf(root, () => compileDecode(root));
  const writeJson = readerOf(root, () => compileJson(root));
  return {
    decode: (bytes) => decode(bytes),
    json: (bytes) => jsonStringOf(writeJson, bytes),
    writeJson,
    select(paths): (bytes: Uint8Array) => unknown[] {
      // A path that the type does not have is reported now.
      const select = compileSelect(root, paths);
      return readerOf(root, () => select);
    },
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
  return readerOf(root, () => (cursor) => {
    skip(cursor);
    return cursor.end - cursor.at > PADDING_BYTES_MAX ? "padded" : "exact";
  });
}
