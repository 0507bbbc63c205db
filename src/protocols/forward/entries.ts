import { MsgpackCursor } from "../../formats/msgpack/index.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import type { Frame } from "./frame.js";

const NS_PER_SECOND = 1_000_000_000n;

/** An entry's head: an array of two, and extension type 0 of eight bytes. */
const ENTRY_HEAD = [0x92, 0xd7, 0x00];

export interface Entry {
  /** Undefined when the sender leaves it to the receiver's clock. */
  readonly time?: bigint;
  /** The record as it came; for a faulty entry, all of the entry. */
  readonly payload: Uint8Array;
  readonly metadata?: Uint8Array;
  readonly fault?: string;
}

/** Fluent Bit brackets a group of entries with these two times. They carry no data. */
const [GROUP_START, GROUP_END] = [-NS_PER_SECOND, -2n * NS_PER_SECOND];

export function isGroupMarker(time: bigint | undefined): boolean {
  return time === GROUP_START || time === GROUP_END;
}

/** Most entries share their second with the one before. */
const last = { seconds: 0, ns: 0n };

function eventTimeAt(source: Buffer, at: number): bigint {
  const seconds = source.readUInt32BE(at);
  if (seconds >= 0xfffffffe) return BigInt(seconds | 0) * NS_PER_SECOND;
  if (seconds !== last.seconds)
    Object.assign(last, { seconds, ns: BigInt(seconds) * NS_PER_SECOND });
  return last.ns + BigInt(source.readUInt32BE(at + 4));
}

function readTime(cursor: MsgpackCursor): bigint | undefined {
  const { source, at, kind } = cursor;
  if (kind === "number") {
    const seconds = Number(cursor.number());
    if (!(Math.abs(seconds) < 9_223_372_036)) throw new Error(`${seconds} seconds is not a time`);
    const whole = Math.floor(seconds);
    // Today's seconds leave a double no digit below a microsecond.
    const nanos = Math.round((seconds - whole) * 1e6) * 1000;
    return seconds === 0 ? undefined : BigInt(whole) * NS_PER_SECOND + BigInt(nanos);
  }
  cursor.skip();
  if (kind === "nil") return undefined;
  if (source[at] === 0xd7 && source[at + 1] === 0) return eventTimeAt(source, at + 2);
  const isLongForm = source[at] === 0xc7 && source[at + 1] === 8 && source[at + 2] === 0;
  if (isLongForm) return eventTimeAt(source, at + 3);
  throw new Error("its time is neither seconds nor an EventTime");
}

function readEntry(cursor: MsgpackCursor, frame: Frame, end: number): Entry {
  if (!frame.isMessage) cursor.enter("array");
  const hasMetadata = cursor.kind === "array";
  if (hasMetadata && cursor.enter("array") !== 2) throw new Error("it has no [time, metadata]");
  const time = readTime(cursor);
  const metadata = hasMetadata ? cursor.raw() : frame.metadata;
  return { time, metadata, payload: cursor.raw(end) };
}

/**
 * Yields one entry at a time, since a frame of tiny entries would take far more memory as objects.
 */
export function* entriesOf(frame: Frame): Generator<Entry> {
  const cursor = new MsgpackCursor(frame.entries);
  for (const end of frame.ends) {
    const start = cursor.at;
    let entry: Entry;
    try {
      entry = readEntry(cursor, frame, end);
    } catch (error) {
      cursor.at = start;
      const first = cursor.raw();
      entry = { payload: frame.isMessage ? cursor.raw() : first, fault: messageOf(error) };
    }
    yield entry;
  }
}

/** `[EventTime, record]`. Throws `BadRecordError`. */
export function writeEntry(time: bigint, record: Uint8Array): Buffer {
  const seconds = time / NS_PER_SECOND;
  if (time < 0n || seconds >= 0xfffffffen) {
    throw new BadRecordError(`an EventTime lies between 1970 and 2106, and ${time} ns does not`);
  }
  const entry = Buffer.allocUnsafe(11 + record.length);
  entry.set(ENTRY_HEAD);
  entry.writeUInt32BE(Number(seconds), 3);
  entry.writeUInt32BE(Number(time % NS_PER_SECOND), 7);
  entry.set(record, 11);
  return entry;
}
