import type { JsonWriter } from "./json/text.js";
import type { PathType } from "./msg/field-paths.js";
import type { Path } from "./payload-value.js";

/** Reads the payloads of one encoding and schema. Every fault is a `BadRecordError`. */
export interface Codec {
  /** In CDR, 64-bit integers are bigints, `uint8[]` is a Uint8Array, and other arrays are plain. */
  decode(bytes: Uint8Array): unknown;
  /** The payload as one line of JSON. */
  json(bytes: Uint8Array): string;
  readonly writeJson: JsonWriter;
  /**
   * Makes a reader that gives one value for each path, or undefined where there is none. A step of
   * digits indexes an array, and a name maps over it. This compiles code, so keep the reader.
   */
  select(paths: readonly Path[]): (bytes: Uint8Array) => unknown[];
  /** Only where a schema gives the types. Undefined for a path that the type lacks. */
  typeAt?(path: Path): PathType | undefined;
  /** Only where a schema gives the types: the dotted path of each field. */
  fieldPaths?(): string[];
}
