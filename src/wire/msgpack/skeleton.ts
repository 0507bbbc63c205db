/**
 * A sender's payloads mostly have the same keys in the same order. A skeleton is all of such a
 * payload but its values, so the next one needs only a comparison where it had keys to check.
 */
import { type Piece, pieceOf } from "../cdr/json-text.js";
import { Cursor } from "./cursor.js";

/** What lies before a value, in both forms. */
export interface Bone {
  readonly packed: Piece;
  readonly json: Piece;
  /** Of the value. */
  readonly depth: number;
}

export interface Skeleton {
  readonly bones: readonly Bone[];
  /** The braces after the last value. */
  readonly closing: Piece;
}

/** Larger payloads are mostly values, and would make a skeleton's memory count. */
const PAYLOAD_BYTES_MAX = 8192;

const SKELETONS_MAX = 256;

/** Making one costs some ten payloads, which senders of ever new shapes must not cause each time. */
const MISSES_BEFORE_LEARNING = 64;

/** The payload must be a whole one, whose keys are all different and none a number. */
function skeletonOf(payload: Buffer): Skeleton {
  const cursor = new Cursor(payload);
  const bones: Bone[] = [];
  let [boneStart, json] = [0, ""];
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
    bones.push({ packed: pieceOf(payload.subarray(boneStart, start)), json: pieceOf(json), depth });
    cursor.at = start;
    cursor.skip();
    [boneStart, json] = [cursor.at, ""];
  };
  walk(0);
  return { bones, closing: pieceOf(json) };
}

/** The skeletons in use, by the first bytes of their payloads. */
export class Skeletons {
  readonly #byStart = new Map<number, Skeleton>();
  #misses = 0;

  likelyFor(view: DataView, start: number, end: number): Skeleton | undefined {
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

/** Whether the bytes from `at` are the piece. Three bytes past it must be there to read. */
export function startsWith(view: DataView, at: number, { words, size }: Piece): boolean {
  const whole = size >> 2;
  for (let index = 0; index < whole; index++) {
    if (view.getInt32(at + 4 * index, true) !== words[index]) return false;
  }
  if (whole === words.length) return true;
  return (view.getInt32(at + 4 * whole, true) & ((1 << (8 * (size & 3))) - 1)) === words[whole];
}
