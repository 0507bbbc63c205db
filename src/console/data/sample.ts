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
  /** The message type, where that is known. */
  readonly type?: string | undefined;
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
    type: channel.schema?.name,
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

/** A Sample as it passes between threads. */
export type SampleCopy = Pick<Sample, "type"> & { readonly record: TailRecord };

export function copyOf(sample: Sample, charactersMax: number): SampleCopy {
  return { type: sample.type, record: shown(sample, charactersMax) };
}

export function sampleOfCopy({ type, record }: SampleCopy): Sample {
  const { id, origin, topic, time_ms: timeMs, data, truncated } = record;
  const json = (): string => {
    if (truncated) throw new Error(data);
    return data;
  };
  return { id, origin, topic, timeMs, type, bytes: 0, json, data: () => JSON.parse(json()) };
}

/** Goes by the fields of `Image`, `CompressedImage` and `LaserScan`, since a store keeps no types. */
export function shapeOf(data: unknown): "image" | "scan" | undefined {
  const message = Object(data) as Record<string, unknown>;
  const has = (...names: string[]): boolean => names.every((name) => name in message);
  if (Array.isArray(message.ranges) && has("angle_min", "angle_increment")) return "scan";
  const isCompressed = has("header", "format") || /jpe?g|png/i.test(String(message.format));
  return message.data && (has("encoding", "width", "height") || isCompressed) ? "image" : undefined;
}
