/**
 * A sender's payloads mostly have the same keys in the same order. A skeleton is all of such a
 * payload but its values, so the next one needs only a comparison where it had keys to check.
 */
import { pieceOf } from "../json/text.js";
import { MsgpackCursor } from "./cursor.js";

export interface PayloadTemplate {
  /**
   * A bone is what lies before a value. It is here as its size when packed, its size as JSON and the
   * value's depth, then the words of both forms. The last has the closing braces, and no value.
   */
  readonly segments: Int32Array;
}

export const BONE_HEAD_WORDS = 3;

/** In place of the last bone's depth. */
export const NO_VALUE = -1;

/** Larger payloads are mostly values, and would make a skeleton's memory count. */
const PAYLOAD_BYTES_MAX = 8192;

const SKELETONS_MAX = 256;

/** Making one costs some ten payloads, which senders of ever new shapes must not cause each time. */
const MISSES_BEFORE_LEARNING = 64;

/** The payload must be a whole one, whose keys are all different and none a number. */
function skeletonOf(payload: Buffer): PayloadTemplate | undefined {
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
  // Bones are copied past `JsonText`, which has to know of any other text.
  return isAscii ? { segments: Int32Array.from(segments) } : undefined;
}

/** The skeletons in use, by the first bytes of their payloads. */
export class PayloadTemplates {
  readonly #byStart = new Map<number, PayloadTemplate | undefined>();
  #misses = 0;

  likelyFor(view: DataView, start: number, end: number): PayloadTemplate | undefined {
    const size = end - start;
    if (size < 4 || size > PAYLOAD_BYTES_MAX) return undefined;
    return this.#byStart.get(view.getInt32(start) >> 1);
  }

  /** For a payload that has been checked, and fitted none. */
  missed(bytes: Buffer, start: number, end: number): void {
    const size = end - start;
    if (size < 4 || size > PAYLOAD_BYTES_MAX || ++this.#misses < MISSES_BEFORE_LEARNING) return;
    this.#misses = 0;
    if (this.#byStart.size >= SKELETONS_MAX) this.#byStart.clear();
    this.#byStart.set(bytes.readInt32BE(start) >> 1, skeletonOf(bytes.subarray(start, end)));
  }
}

/** Whether `size` bytes from `at` are the words from `first`. Three more must be there to read. */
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
