import { CdrWriter } from "@foxglove/cdr";
import type { Schema } from "../../record/record.js";
import { defaultOf } from "../msg/default-value.js";
import { type Field, isByteArray, messageTypeOf, type Struct } from "../msg/message-type.js";
import { type ArrayShape, PRIMITIVE_BYTES, type Primitive } from "../msg/syntax.js";
import { badValue, plainOf, quoted, ValueFault } from "../payload-value.js";
import { overBound } from "./cursor.js";

/**
 * Writes values of the shape that `decode` gives as little-endian CDR. A missing field takes its
 * default, else zero. Throws `BadRecordError` for a bad schema or for a value that does not fit.
 */
export function encoderFor(schema: Schema): (value: unknown) => Uint8Array {
  const root = messageTypeOf(schema);
  return (value) => {
    const writer = new CdrWriter({ size: 64 + 2 * root.bytesMin });
    try {
      writeStruct(writer, root, value ?? {});
    } catch (error) {
      throw badValue(`cannot encode ${root.name}`, error);
    }
    return writer.data;
  };
}

function writeStruct(writer: CdrWriter, { name, fields }: Struct, value: unknown): void {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw new ValueFault("an object is needed");
  }
  const given = new Map(Object.entries(value));
  if (fields.length === 0) writer.uint8(0);
  for (const field of fields) {
    try {
      const item = given.get(field.name) ?? defaultOf(field);
      if (field.array) writeArray(writer, field, field.array, item);
      else writeItem(writer, field, item);
    } catch (error) {
      throw ValueFault.within(field.name, error);
    }
    given.delete(field.name);
  }
  const [unknown] = given.keys();
  if (unknown !== undefined) throw new ValueFault(`${name} has no field ${quoted(unknown)}`);
}

function writeArray(writer: CdrWriter, field: Field, array: ArrayShape, value: unknown): void {
  const items = plainOf(value ?? new Array(array.kind === "fixed" ? array.length : 0));
  if (!Array.isArray(items) && !(items instanceof Uint8Array)) {
    throw new ValueFault("an array is needed");
  }
  if (array.kind !== "fixed") writer.sequenceLength(bounded(items.length, array.length));
  else if (items.length !== array.length) {
    throw new ValueFault(`${array.length} items are needed, not ${items.length}`);
  }
  if (items instanceof Uint8Array && isByteArray(field)) {
    writer.uint8Array(items);
    return;
  }
  for (let index = 0; index < items.length; index++) {
    try {
      writeItem(writer, field, items[index]);
    } catch (error) {
      throw ValueFault.within(index, error);
    }
  }
}

function writeItem(writer: CdrWriter, { type, stringBound }: Field, value: unknown): void {
  if (typeof type !== "string") writeStruct(writer, type, value ?? {});
  else if (type === "string") writeString(writer, textOf(value ?? ""), stringBound);
  else if (type === "wstring") writeWstring(writer, textOf(value ?? ""), stringBound);
  else if (type === "float32" || type === "float64") writer[type](numberOf(value ?? 0));
  else if (type === "int64" || type === "uint64") writer[type](integerOf(value ?? 0, type));
  else if (type === "bool") writer.uint8(bitOf(value ?? false));
  else writer[type === "byte" ? "uint8" : type](Number(integerOf(value ?? 0, type)));
}

function writeString(writer: CdrWriter, text: string, bound: number): void {
  const bytes = Buffer.from(`${text}\0`);
  writer.sequenceLength(bounded(bytes.length - 1, bound) + 1);
  writer.uint8Array(bytes);
}

function writeWstring(writer: CdrWriter, text: string, bound: number): void {
  writer.sequenceLength(bounded(text.length, bound));
  for (let index = 0; index < text.length; index++) writer.uint32(text.charCodeAt(index));
}

function bounded(length: number, bound: number): number {
  if (bound > 0 && length > bound) throw overBound(length, bound);
  return length;
}

function textOf(value: unknown): string {
  if (typeof value !== "string") throw new ValueFault("a string is needed");
  return value;
}

function bitOf(value: unknown): number {
  if (typeof value !== "boolean") throw new ValueFault("true or false is needed");
  return Number(value);
}

function numberOf(value: unknown): number {
  if (typeof value !== "number" && typeof value !== "bigint") {
    throw new ValueFault("a number is needed");
  }
  return Number(value);
}

function integerOf(value: unknown, type: Primitive): bigint {
  if (!Number.isInteger(numberOf(value))) throw new ValueFault("an integer is needed");
  const integer = BigInt(value as number | bigint);
  const wrap = type.startsWith("int") ? BigInt.asIntN : BigInt.asUintN;
  if (wrap(8 * PRIMITIVE_BYTES[type], integer) !== integer) {
    throw new ValueFault(`${integer} is out of the range of ${type}`);
  }
  return integer;
}
