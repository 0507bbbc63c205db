import { packValue } from "../../formats/msgpack/index.js";
import type { NewRecord } from "../../plugins/api/source.js";
import { type Channel, type RawRecord, RECORD_BYTES_MAX } from "../../record/record.js";
import { topicFault } from "../../record/topic.js";
import type { Clock } from "../../support/clock.js";
import { BadRecordError } from "../../support/errors.js";

/** Topics and attribute names are the user's to choose, so the cache starts afresh at this size. */
const CHANNELS_MAX = 4096;

const ATTRIBUTE_CHARACTERS_MAX: number = 64 * 1024;

/** Why the log cannot take the Record, or undefined when it can. */
export function recordFault({ channel, time, payload, serial }: RawRecord): string | undefined {
  if (typeof time !== "bigint" || BigInt.asIntN(64, time) !== time) {
    return "a time is nanoseconds since 1970, as a bigint that fits 64 bits";
  }
  if (!(payload instanceof Uint8Array)) return "a payload is a Uint8Array";
  if (payload.length > RECORD_BYTES_MAX) return `a Record has at most ${RECORD_BYTES_MAX} bytes`;
  if (serial !== undefined && !Number.isSafeInteger(serial)) return "a serial is a whole number";
  return topicFault(channel.topic);
}

function attributeText([name, value]: [string, unknown]): string | null {
  if (value === undefined || value === null) return null;
  if (["string", "number", "bigint", "boolean"].includes(typeof value)) return String(value);
  throw new BadRecordError(`the attribute ${JSON.stringify(name)} is not text`);
}

/** Turns Records that are given as values into MessagePack. */
export class ValuePacker {
  readonly #clock: Clock;
  readonly #channels = new Map<string, Channel>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Throws `BadRecordError`. */
  pack({ topic, data, time, attrs, origin }: NewRecord): RawRecord {
    const given = attrs === undefined ? undefined : Object.entries(attrs);
    const attrValues = given?.map(attributeText);
    if (
      given &&
      JSON.stringify([Object.keys(attrs ?? {}), attrValues]).length > ATTRIBUTE_CHARACTERS_MAX
    ) {
      throw new BadRecordError(`attributes have at most ${ATTRIBUTE_CHARACTERS_MAX} characters`);
    }
    if (origin !== undefined && (typeof origin !== "string" || origin.length > 255)) {
      throw new BadRecordError("an origin is text of at most 255 characters");
    }
    const channel = this.#channelFor(
      topic,
      origin,
      given?.map(([name]) => name),
    );
    const record = {
      channel,
      time: time ?? this.#clock.wallNs(),
      payload: packValue(data),
      attrValues,
    };
    const fault = recordFault(record);
    if (fault) throw new BadRecordError(fault);
    return record;
  }

  #channelFor(topic: string, origin?: string, attrNames?: string[]): Channel {
    const fault = topicFault(topic);
    if (fault) throw new BadRecordError(fault);
    // A topic starts with "/", so the two kinds of key never meet.
    const key = origin || attrNames ? JSON.stringify([topic, origin, attrNames]) : topic;
    let channel = this.#channels.get(key);
    if (!channel) {
      channel = { topic, encoding: "msgpack", origin: origin || undefined, attrNames };
      if (this.#channels.size >= CHANNELS_MAX) this.#channels.clear();
      this.#channels.set(key, channel);
    }
    return channel;
  }
}
