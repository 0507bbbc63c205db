import { cutShort } from "../../actors/inspector/presentable.js";
import { codecFor } from "../../formats/payload.js";
import { millisOf } from "../../record/record.js";
import { idOf, type RoutedRecord } from "../../record/routed.js";
import { messageOf } from "../../support/errors.js";
import type { TailRecord } from "../api.js";

/** Decoding runs on the engine's thread, so an image or a point cloud shows only its size. */
export const DECODED_BYTES_MAX: number = 256 * 1024;

const SHOWN_CHARACTERS_MAX = 4096;

/** A Record that the console keeps, from the engine or from the store. */
export interface Sample {
  readonly id: string;
  readonly origin: string;
  readonly topic: string;
  readonly timeMs: number;
  readonly bytes: number;
  /** Both throw when the payload cannot be read. */
  json(): string;
  data(): unknown;
}

export function tooLarge(bytes: number): never {
  throw new Error(`${bytes} bytes, too many to show`);
}

/** The payload is copied, since it may be a view that keeps a whole chunk of a recording alive. */
export function sampleOf(record: RoutedRecord, bytesMax: number): Sample {
  const { channel } = record;
  const bytes = record.payload.length;
  const payload = bytes <= bytesMax ? new Uint8Array(record.payload) : undefined;
  return {
    id: idOf(record),
    origin: channel.origin,
    topic: channel.topic,
    timeMs: millisOf(record.time),
    bytes: payload ? bytes : 0,
    json: () => codecFor(channel).json(payload ?? tooLarge(bytes)),
    data: () => codecFor(channel).decode(payload ?? tooLarge(bytes)),
  };
}

/** Undefined for a payload that cannot be read. */
export function dataOf(sample: Sample): unknown {
  try {
    return sample.data();
  } catch {
    return undefined;
  }
}

export function shown(sample: Sample, charactersMax: number = SHOWN_CHARACTERS_MAX): TailRecord {
  const about = { id: sample.id, origin: sample.origin, topic: sample.topic };
  try {
    const json = sample.json();
    const data = cutShort(json, charactersMax);
    return { ...about, time_ms: sample.timeMs, data, truncated: json.length > charactersMax };
  } catch (error) {
    return { ...about, time_ms: sample.timeMs, data: messageOf(error), truncated: true };
  }
}
