import { RECORD_BYTES_MAX } from "../../record/record.js";
import { bufferOf, dataViewOf } from "../../support/bytes.js";
import { BadRecordError } from "../../support/errors.js";
import type { JsonText } from "../json/text.js";
import {
  bytesMinOf,
  type Field,
  isByteArray,
  itemDecodedBytes,
  type Struct,
  structsOf,
} from "../msg/message-type.js";
import { badValue, DECODED_BYTES_MAX, TOO_LARGE_DECODED, ValueFault } from "../payload-value.js";

/** The representation and two option bytes. Alignment is counted from after them. */
const HEADER_BYTES = 4;

export const PADDING_BYTES_MAX = 3;

/** Up to this size, copying a message is quicker than making views of it. */
const SCRATCH_BYTES = 4096;

const SHORT_STRING_BYTES = 48;

/**
 * A place in one CDR message, with the reads that need a check.
 *
 * Compiled decoders read numbers through `view` unchecked, so they may see bytes that an earlier
 * message left in the scratch buffer. Such a result is never returned: `at` only grows, and
 * `finish` checks it.
 */
export class CdrCursor {
  readonly bytes: Buffer;
  readonly view: DataView;
  at = 0;
  end = 0;
  littleEndian = true;
  /** The bytes of one UTF-16 unit of a wstring, which differs between middlewares. */
  wideBytes = 4;
  decodedBytes = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.view = dataViewOf(bytes);
  }

  /** Valid until the next call, since small messages share one cursor. */
  static over(message: Uint8Array, wideBytes: number): CdrCursor {
    const end = message.length;
    const cursor = end <= SCRATCH_BYTES ? scratch : new CdrCursor(bufferOf(message));
    if (cursor === scratch) cursor.bytes.set(message);
    const representation = end < HEADER_BYTES ? -1 : cursor.view.getUint16(0);
    if (representation !== 0 && representation !== 1) throw headerFault(representation);
    cursor.at = HEADER_BYTES;
    cursor.end = end;
    cursor.littleEndian = representation === 1;
    cursor.wideBytes = wideBytes;
    cursor.decodedBytes = 0;
    return cursor;
  }

  finish(): void {
    const left = this.end - this.at;
    if (left >= 0 && this.#isAligning()) return;
    if (left > 0 && this.bytes.subarray(this.at, this.end).every((byte) => byte === 0)) return;
    throw new ValueFault(
      `${left} bytes follow the last field, so it was written with another definition`,
    );
  }

  /** Whether the bytes left only fill the last four. Writers leave anything in those. */
  #isAligning(): boolean {
    return this.at === this.end || (this.end - this.at <= PADDING_BYTES_MAX && this.end % 4 === 0);
  }

  /** Aligns to a primitive and steps over it. Gives its offset. */
  take(size: number): number {
    const start = ((this.at - HEADER_BYTES + size - 1) & -size) + HEADER_BYTES;
    if (start + size > this.end) throw new ValueFault("the message ends too early");
    this.at = start + size;
    return start;
  }

  /** The count that starts a sequence or a string. A `bound` of 0 means no bound. */
  count(bound: number): number {
    const count = this.view.getUint32(this.take(4), this.littleEndian);
    if (bound > 0 && count > bound) throw overBound(count, bound);
    return count;
  }

  /** Call this before anything is allocated for `count` items. */
  admit(count: number, itemBytesMin: number, itemDecodedBytes: number): void {
    const left = this.end - this.at;
    if (count * itemBytesMin > left) {
      throw new ValueFault(`a length of ${count} does not fit in the ${left} bytes left`);
    }
    this.decodedBytes += count * itemDecodedBytes;
    if (this.decodedBytes > DECODED_BYTES_MAX) throw new ValueFault(TOO_LARGE_DECODED);
  }

  /** Steps over a string. Gives the offset of its text, which ends at `textEnd`. */
  skipString(bound: number): number {
    const size = this.count(0);
    this.admit(size, 1, 0);
    const start = this.at;
    this.at += size;
    if (bound > 0 && size > bound + 1) this.#checkCharacters(start, bound);
    return start;
  }

  /** Some writers leave out the terminator. The text then keeps its last character. */
  textEnd(start: number): number {
    return this.at > start && this.bytes[this.at - 1] === 0 ? this.at - 1 : this.at;
  }

  /** Invalid UTF-8 becomes U+FFFD. */
  string(bound: number): string {
    const start = this.skipString(bound);
    const end = this.textEnd(start);
    if (end - start > SHORT_STRING_BYTES) return this.bytes.toString("utf8", start, end);
    return shortString(this.bytes, start, end);
  }

  wstring(bound: number): string {
    const count = this.count(bound);
    const { view, wideBytes, littleEndian } = this;
    this.admit(count, wideBytes, 0);
    const units = Buffer.allocUnsafe(2 * count);
    for (let index = 0; index < count; index++) {
      const at = this.take(wideBytes);
      const unit =
        wideBytes === 4 ? view.getUint32(at, littleEndian) : view.getUint16(at, littleEndian);
      // Zeros are what the wide form looks like when it is read as the narrow one.
      const isUnit = wideBytes === 4 ? unit <= 0xffff : unit !== 0;
      if (!isUnit) throw new ValueFault(`${unit} is not a UTF-16 unit`);
      units.writeUInt16LE(unit, 2 * index);
    }
    return utf16.decode(units);
  }

  /** A copy, which neither changes with the message nor keeps a larger buffer alive. */
  byteArray(count: number): Uint8Array {
    this.at += count;
    return new Uint8Array(this.bytes.subarray(this.at - count, this.at));
  }

  /** rclpy counts a string's bound in characters and rclcpp in bytes; the laxer count holds. */
  #checkCharacters(start: number, bound: number): void {
    const end = this.textEnd(start);
    let characters = 0;
    for (let at = start; at < end; at++) {
      if (((this.bytes[at] as number) & 0xc0) !== 0x80) characters++;
    }
    if (characters > bound) throw overBound(characters, bound);
  }
}

const scratch: CdrCursor = new CdrCursor(Buffer.alloc(SCRATCH_BYTES));
const utf16 = new TextDecoder("utf-16le", { ignoreBOM: true });

/** Frame ids and joint names repeat in every message, and comparing is quicker than decoding. */
const recentStrings: string[] = new Array(1024).fill("");

function shortString(bytes: Buffer, start: number, end: number): string {
  let hash = 0;
  let allBits = 0;
  for (let at = start; at < end; at++) {
    const byte = bytes[at] as number;
    hash = (Math.imul(hash, 31) + byte) | 0;
    allBits |= byte;
  }
  if (allBits >= 0x80) return bytes.toString("utf8", start, end);
  const slot = hash & (recentStrings.length - 1);
  const recent = recentStrings[slot] as string;
  let same = recent.length === end - start;
  for (let at = start; same && at < end; at++) same = recent.charCodeAt(at - start) === bytes[at];
  if (same) return recent;
  const text = bytes.toString("latin1", start, end);
  recentStrings[slot] = text;
  return text;
}

export function overBound(length: number, bound: number): ValueFault {
  return new ValueFault(`a length of ${length} is over the bound of ${bound}`);
}

function headerFault(representation: number): ValueFault {
  if (representation < 0) return new ValueFault("it is shorter than a CDR header");
  const header = `its header 0x${representation.toString(16).padStart(4, "0")}`;
  if (representation <= 3) {
    return new ValueFault(`${header} marks a parameter list (PL_CDR); only plain CDR is read`);
  }
  if (representation >= 6 && representation <= 0x0b) {
    return new ValueFault(`${header} marks XCDR2; only plain CDR (XCDR1) is read`);
  }
  return new ValueFault(`${header} is not that of CDR`);
}

type Compiled<T> = (cursor: CdrCursor, out: JsonText) => T;

/** Runs compiled code on whole messages. `compile` is called when the first one is read. */
export function readerOf<T>(
  root: Struct,
  compile: () => Compiled<T>,
): (bytes: Uint8Array, out?: JsonText) => T {
  const hasWstring = [...structsOf(root)].some(({ fields }) =>
    fields.some(({ type }) => type === "wstring"),
  );
  let compiled: Compiled<T> | undefined;
  const read = (bytes: Uint8Array, wideBytes: number, out?: JsonText): T => {
    compiled ??= compile();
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

/**
 * Walks a message that a compiled decoder refused, and names the field and the byte at fault.
 * So the decoders need not track their position. `error` is what the decoder threw.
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
