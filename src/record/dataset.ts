export type ScalarType =
  | "bool"
  | "i8"
  | "i16"
  | "i32"
  | "i64"
  | "u8"
  | "u16"
  | "u32"
  | "u64"
  | "f32"
  | "f64"
  | "str"
  | "bytes"
  | "ts";

export type FieldType = ScalarType | `list<${string}>`;

export interface DatasetField {
  /** Stays the same when the field is renamed. */
  readonly id: number;
  readonly name: string;
  readonly type: FieldType;
  readonly required: boolean;
  /** Of a number as it is stored: `convert_to`, or else `unit`. */
  readonly unit?: string;
  /** The number differs from the payload's, as `convert_to` has scaled it. */
  readonly converted?: boolean;
}

/**
 * What a Destination needs to lay out a Dataset. In a row's `data`, `i64`, `u64` and `ts`
 * (nanoseconds) are bigints, `bytes` is a Uint8Array, and a missing field is null.
 */
export interface DatasetLayout {
  readonly id: string;
  readonly fields: readonly DatasetField[];
}
