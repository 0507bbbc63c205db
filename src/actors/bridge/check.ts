/** Checks what a Source yields, and turns values into bytes. A bad Record costs no other. */
import { packValue } from "../../formats/msgpack/index.js";
import type { DeadRecord, NewRecord, SourceBatch } from "../../plugins/api/source.js";
import { type Channel, type RawRecord, RECORD_BYTES_MAX, topicFault } from "../../record/record.js";
import type { Clock } from "../../support/clock.js";
import { BadRecordError, messageOf } from "../../support/errors.js";

/** Topics and attribute names are the user's to choose, so the cache starts afresh at this size. */
const CHANNELS_MAX = 4096;

const ATTRIBUTE_CHARACTERS_MAX: number = 64 * 1024;

/** So much of an invalid Record is kept in its dead letter. */
const INVALID_BYTES_MAX: number = 1024 * 1024;

export interface CheckedBatch extends Pick<SourceBatch, "positions"> {
  readonly given: SourceBatch;
  readonly records: readonly RawRecord[];
  /** The Records that the Source has parked, and those that are `invalid`. */
  readonly dead: readonly DeadRecord[];
}

/** Why the log cannot take the Record, or undefined when it can. */
function recordFault({ channel, time, payload, serial }: RawRecord): string | undefined {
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

  /** What can be kept of a Record that the log cannot take. */
  invalid(given: Partial<NewRecord & RawRecord> | undefined, error: unknown): DeadRecord {
    const topic = String(given?.channel?.topic ?? given?.topic).slice(0, 1024);
    const bytes = given?.payload instanceof Uint8Array ? given.payload : new Uint8Array();
    const channel = { topic, encoding: "unknown" };
    const payload = bytes.slice(0, INVALID_BYTES_MAX);
    const record = { channel, time: this.#clock.wallNs(), payload };
    return { record, cause: "invalid", reason: messageOf(error) };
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

function checkRecord(given: NewRecord | RawRecord, packer: ValuePacker): RawRecord {
  if (!("channel" in given)) return packer.pack(given);
  const fault = recordFault(given);
  if (fault) throw new BadRecordError(fault);
  return given;
}

/** Throws when the batch's own counts or positions are wrong, which fails the Source. */
export function checkBatch(given: SourceBatch, packer: ValuePacker): CheckedBatch {
  const { filtered, overflow = 0, gaps = 0, faults } = given;
  const counts = [overflow, gaps, ...Object.values(filtered ?? {}), ...Object.values(faults ?? {})];
  if (!counts.every((count) => Number.isSafeInteger(count) && count >= 0)) {
    throw new TypeError("a batch's counts are whole numbers, from 0");
  }
  // The copy cannot change while it waits, and is known to be JSON.
  const positions = given.positions && JSON.parse(JSON.stringify(given.positions));
  const records: RawRecord[] = [];
  const dead: DeadRecord[] = [];
  for (const record of given.records) {
    try {
      records.push(checkRecord(record, packer));
    } catch (error) {
      dead.push(packer.invalid(record, error));
    }
  }
  for (const letter of given.dead ?? []) {
    try {
      dead.push({ ...letter, record: checkRecord(letter.record, packer) });
    } catch (error) {
      dead.push(packer.invalid(letter.record, error));
    }
  }
  return { given, records, dead, positions };
}
