/**
 * A sender's payloads mostly have the same keys in the same order. A template holds everything of
 * such a payload except its values. The keys of the next payload are then compared with the
 * template, and their JSON is copied from it, which is faster than checking each key.
 */
import { pieceOf } from "../json/text.js";
import { MsgpackCursor } from "./cursor.js";

export interface PayloadTemplate {
  /**
   * A segment is the bytes before a value. It is stored as its size in MessagePack, its size in
   * JSON and the value's depth, followed by the 32-bit words of both forms. The last segment has
   * the closing braces, and no value follows it.
   */
  readonly segments: Int32Array;
}

export const SEGMENT_HEAD_WORDS = 3;

/** In place of the last segment's depth. */
export const NO_VALUE = -1;

/** Larger payloads are mostly values, and their templates would take too much memory. */
const PAYLOAD_BYTES_MAX = 8192;

const TEMPLATES_MAX = 256;

/** A template costs as much as ten payloads, so a sender of ever new keys must seldom cause one. */
const MISSES_PER_TEMPLATE = 64;

/** The payload must be complete, with no repeated key and no key that is a number. */
function templateOf(payload: Buffer): PayloadTemplate | undefined {
  const cursor = new MsgpackCursor(payload);
  const segments: number[] = [];
  let [segmentStart, json, isAscii] = [0, "", true];
  const addSegment = (end: number, depth: number): void => {
    const [packed, text] = [pieceOf(payload.subarray(segmentStart, end)), pieceOf(json)];
    segments.push(packed.size, text.size, depth, ...packed.words, ...text.words);
    isAscii &&= text.isAscii;
  };
  const walk = (depth: number): void => {
    const start = cursor.at;
    const count = cursor.kind === "map" ? cursor.enter("map") : 0;
    for (let index = 0; index < count; index++) {
      json += `${index === 0 ? "{" : ","}${JSON.stringify(cursor.text())}:`;
      walk(depth + 1);
    }
    if (count > 0) {
      json += "}";
      return;
    }
    addSegment(start, depth);
    cursor.at = start;
    cursor.skip();
    [segmentStart, json] = [cursor.at, ""];
  };
  walk(0);
  addSegment(segmentStart, NO_VALUE);
  // Segments are copied straight into the bytes of `JsonText`, which then assumes ASCII.
  return isAscii ? { segments: Int32Array.from(segments) } : undefined;
}

/** The templates in use, by the first bytes of their payloads. */
export class PayloadTemplates {
  readonly #byStart = new Map<number, PayloadTemplate | undefined>();
  #misses = 0;

  candidateFor(view: DataView, start: number, end: number): PayloadTemplate | undefined {
    const size = end - start;
    if (size < 4 || size > PAYLOAD_BYTES_MAX) return undefined;
    return this.#byStart.get(view.getInt32(start) >> 1);
  }

  /** Counts a valid payload that matched no template, and now and then makes a template of one. */
  recordMiss(bytes: Buffer, start: number, end: number): void {
    const size = end - start;
    if (size < 4 || size > PAYLOAD_BYTES_MAX || ++this.#misses < MISSES_PER_TEMPLATE) return;
    this.#misses = 0;
    if (this.#byStart.size >= TEMPLATES_MAX) this.#byStart.clear();
    this.#byStart.set(bytes.readInt32BE(start) >> 1, templateOf(bytes.subarray(start, end)));
  }
}

/** Whether `size` bytes from `at` equal the words from `first`. It may read three bytes further. */
export function startsWith(
  view: DataView,
  at: number,
  words: Int32Array,
  first: number,
  size: number,
): boolean {
  const whole = size >> 2;
  for (let index = 0; index < whole; index++) {
    if (view.getInt32(at + 4 * index, true) !== words[first + index]) return false;
  }
  const mask = (1 << (8 * (size & 3))) - 1;
  return mask === 0 || (view.getInt32(at + 4 * whole, true) & mask) === words[first + whole];
}
