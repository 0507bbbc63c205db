/** What a Record becomes in Kafka. */
import { z } from "zod";
import { stringifyJson } from "../../../formats/json/json.js";
import { readingOf } from "../../../formats/json/reading.js";
import { PATH_TEXT, type Path, quoted, stepsOf, valueAt } from "../../../formats/payload-value.js";
import { RecordView } from "../../../formats/record-view.js";
import type { DcRecord } from "../../../record/record.js";
import { tagOf } from "../../../record/shape.js";
import { BadRecordError } from "../../../support/errors.js";
import type { Logger } from "../../../support/logger.js";
import { size } from "../../api/options.js";
import { kafkaTopic, topicNameFault } from "./keys.js";
import type { Outgoing } from "./producer.js";

/** At most what a message takes beyond its texts: lengths, offsets and the headers' names. */
const FRAMING_BYTES = 64;

/** No correctly configured broker refuses so small a message for its size. */
export const PLAUSIBLE_LIMIT_BYTES = 1024;

export const messageKeys = z.strictObject({
  topic: kafkaTopic
    .optional()
    .describe("The Kafka topic of every Record. By default, each Record's Tag."),
  key: z
    .string()
    .regex(PATH_TEXT, "a path reads like robot_id or /header/frame_id")
    .optional()
    .describe("The path in the payload of the message's key. By default, the key is the origin."),
  value: z
    .enum(["record", "payload", "reading"])
    .default("record")
    .describe("The whole Record as JSON, its payload alone, or a fleet's reading of its Odometry."),
  stamp: z.boolean().default(true).describe("Whether a `reading` has the header stamp."),
  max_message_size: size
    .refine((bytes) => bytes >= PLAUSIBLE_LIMIT_BYTES, "max_message_size is at least 1KiB")
    .prefault("1MiB")
    .describe("A larger message is parked. Match it to the broker's `message.max.bytes`."),
});

export interface Message extends Outgoing {
  readonly record: DcRecord;
}

export class MessageMaker {
  readonly #config: z.output<typeof messageKeys>;
  readonly #log: Logger;
  /** The steps to the key, and its name in a Dataset's row or a flattened payload. */
  readonly #keyPaths: readonly [Path, Path] | undefined;
  #warnedOfKey = false;

  constructor(config: z.output<typeof messageKeys>, log: Logger) {
    this.#config = config;
    this.#log = log;
    const steps = config.key === undefined ? undefined : stepsOf(config.key);
    this.#keyPaths = steps && [steps, [steps.join(".")]];
  }

  /** Throws `BadRecordError` for a Record that no broker would take. */
  make(record: DcRecord): Message {
    const topic = this.#config.topic ?? this.#topicOf(record);
    const value = this.#valueOf(record);
    const key = this.#keyOf(record);
    const headers: Record<string, string> = {
      id: record.id,
      origin: record.origin,
      topic: record.topic,
    };
    if (record.dataset !== undefined) headers.dataset = record.dataset;
    let bytes = FRAMING_BYTES;
    for (const text of [key, value, ...Object.values(headers)]) bytes += Buffer.byteLength(text);
    const limit = this.#config.max_message_size;
    if (bytes <= limit) return { record, topic, key, value, headers, bytes };
    throw new BadRecordError(`its message has ${bytes} bytes, and max_message_size is ${limit}`);
  }

  #valueOf(record: DcRecord): string {
    const { value, stamp } = this.#config;
    if (value === "reading") return readingOf(RecordView.rawOf(record), stamp);
    return value === "record" ? record.json() : record.dataJson();
  }

  #topicOf(record: DcRecord): string {
    const name = tagOf(record.topic).replace(/[^\w.-]/gu, "_");
    const fault = topicNameFault(name);
    if (fault) throw new BadRecordError(`its Tag ${quoted(name)} is not a Kafka topic: ${fault}`);
    return name;
  }

  #keyOf(record: DcRecord): string {
    if (!this.#keyPaths) return record.origin;
    const [nested, flat] = this.#keyPaths;
    const found = valueAt(record.data, nested) ?? valueAt(record.data, flat);
    if (typeof found === "string") return found;
    if (found !== undefined && found !== null) return stringifyJson(found);
    if (!this.#warnedOfKey) {
      const message = `a Record has no ${this.#config.key}; all such are keyed by their origin`;
      this.#log.warn({ topic: record.topic }, message);
    }
    this.#warnedOfKey = true;
    return record.origin;
  }
}
