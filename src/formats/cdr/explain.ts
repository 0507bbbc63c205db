import type { BadRecordError } from "../../support/errors.js";
import {
  bytesMinOf,
  type Field,
  isByteArray,
  itemDecodedBytes,
  type Struct,
} from "../msg/message-type.js";
import { badValue, ValueFault } from "../payload-value.js";
import { CdrCursor } from "./cursor.js";

/**
 * Walks a message that a compiled decoder gave up on, and names the field and the byte at fault.
 * The decoders thus keep no track of where they are. `error` is what the decoder threw.
 */
export function explain(root: Struct, message: Uint8Array, error: unknown): BadRecordError {
  let cursor: CdrCursor | undefined;
  let fault = error;
  try {
    cursor = CdrCursor.over(message, 4);
    walkStruct(cursor, root);
    cursor.finish();
  } catch (found) {
    fault = found;
  }
  const bad = badValue(`cannot decode ${root.name}`, fault);
  bad.message += ` (byte ${cursor?.at ?? 0} of ${message.length})`;
  return bad;
}

function walkStruct(cursor: CdrCursor, { fields }: Struct): void {
  if (fields.length === 0) cursor.take(1);
  for (const field of fields) {
    try {
      if (field.array) walkArray(cursor, field, field.array);
      else walkItem(cursor, field);
    } catch (error) {
      throw ValueFault.within(field.name, error);
    }
  }
}

function walkArray(cursor: CdrCursor, field: Field, array: NonNullable<Field["array"]>): void {
  const count = array.kind === "fixed" ? array.length : cursor.count(array.length);
  cursor.admit(count, bytesMinOf(field.type), itemDecodedBytes(field));
  if (isByteArray(field)) {
    cursor.at += count;
    return;
  }
  for (let index = 0; index < count; index++) {
    try {
      walkItem(cursor, field);
    } catch (error) {
      throw ValueFault.within(index, error);
    }
  }
}

function walkItem(cursor: CdrCursor, { type, stringBound }: Field): void {
  if (typeof type !== "string") walkStruct(cursor, type);
  else if (type === "string") cursor.skipString(stringBound);
  else if (type === "wstring") cursor.wstring(stringBound);
  else cursor.take(bytesMinOf(type));
}
