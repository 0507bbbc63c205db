import type { FieldType, ScalarType } from "../../record/dataset.js";

export const SCALAR_TYPES: readonly ScalarType[] = [
  "bool",
  "i8",
  "i16",
  "i32",
  "i64",
  "u8",
  "u16",
  "u32",
  "u64",
  "f32",
  "f64",
  "str",
  "bytes",
  "ts",
];

export const LIST_DEPTH_MAX = 3;

interface TypeParts {
  readonly scalar: ScalarType;
  /** How many lists are around the scalar. */
  readonly depth: number;
}

export function partsOf(type: FieldType): TypeParts {
  const names = type.replaceAll(">", "").split("<");
  return { scalar: names.at(-1) as ScalarType, depth: names.length - 1 };
}

export function typeOf({ scalar, depth }: TypeParts): FieldType {
  return `${"list<".repeat(depth)}${scalar}${">".repeat(depth)}` as FieldType;
}

export function isFieldType(text: string): text is FieldType {
  const parts = partsOf(text as FieldType);
  return (
    SCALAR_TYPES.includes(parts.scalar) && parts.depth <= LIST_DEPTH_MAX && typeOf(parts) === text
  );
}

export function isInteger(scalar: ScalarType): boolean {
  return /^[iu]\d/.test(scalar);
}

export function isFloat(scalar: ScalarType): boolean {
  return scalar === "f32" || scalar === "f64";
}

/** A number, or a list of them. */
export function isNumeric(type: FieldType): boolean {
  const { scalar } = partsOf(type);
  return isInteger(scalar) || isFloat(scalar);
}
