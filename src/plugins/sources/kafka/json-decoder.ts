import { stringifyJson } from "../../../formats/json/json.js";
import { codecFor } from "../../../formats/payload.js";
import type { KafkaMessage } from "../../../protocols/kafka/batches.js";
import { type Channel, type RawRecord, topicFault } from "../../../record/record.js";
import type { Clock } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import { nanosecondsOf } from "../../datasets/timestamp.js";
import { type Decoder, KafkaChannels, type Part, timeOf } from "./decoder.js";

const json = codecFor({ encoding: "json" });

interface JsonSettings {
  readonly value: "payload" | "record";
  /** The Records' topic if the configuration gives one, and the fallback topic. */
  readonly topic: string | undefined;
  readonly fallbackTopic: string;
}

interface Content {
  readonly topic?: unknown;
  readonly origin?: unknown;
  readonly time: bigint;
  readonly attrs?: Readonly<Record<string, string>>;
  readonly payload: Uint8Array;
}

function unwrap(value: unknown, fallbackTime: bigint): Content {
  const { topic, origin, time, attrs = {}, data } = (value ?? {}) as Record<string, unknown>;
  if (data === undefined) throw new Error('it is not a Record: it has no "data"');
  const ns = time === undefined || time === null ? fallbackTime : nanosecondsOf(time, "ns");
  if (ns === undefined || BigInt.asIntN(64, ns) !== ns) {
    throw new Error('"time" is neither nanoseconds nor RFC 3339 text');
  }
  const isText = (member: unknown): boolean => typeof member === "string";
  if (typeof attrs !== "object" || !Object.values(attrs ?? {}).every(isText)) {
    throw new Error('"attrs" is not an object of texts');
  }
  const payload = Buffer.from(stringifyJson(data));
  return { topic, origin, time: ns, attrs: (attrs ?? {}) as Content["attrs"], payload };
}

/** Makes a Record of each JSON message. */
export class JsonDecoder implements Decoder {
  readonly withLabels = true;
  readonly #settings: JsonSettings;
  readonly #clock: Clock;
  readonly #channels = new KafkaChannels();

  constructor(settings: JsonSettings, clock: Clock) {
    this.#settings = settings;
    this.#clock = clock;
  }

  decode(parts: readonly Part[]): void {
    const nowNs = this.#clock.wallNs();
    for (const part of parts) {
      const { messages, records, malformed, filtered } = part;
      for (const message of messages) {
        try {
          if (message.value) records.push(this.#recordOf(part, message, nowNs));
          else filtered.tombstone = (filtered.tombstone ?? 0) + 1;
        } catch (error) {
          malformed.push({ message, reason: messageOf(error) });
        }
      }
    }
  }

  /** A key need not be a robot's id, so only a robot's own messages show its partition. */
  homeOf(): undefined {
    return undefined;
  }

  #contentOf(message: KafkaMessage, nowNs: bigint): Content {
    if (message.fault) throw new Error(message.fault);
    const [payload, time] = [message.value as Uint8Array, timeOf(message, nowNs)];
    const value = json.decode(payload);
    if (this.#settings.value === "record") return unwrap(value, time);
    const { key, headers } = message.labels ?? {};
    const attrs = typeof key === "string" ? { "kafka.key": key } : undefined;
    return { origin: headers?.get("origin"), time, attrs, payload };
  }

  #recordOf(part: Part, message: KafkaMessage, nowNs: bigint): RawRecord {
    const { time, attrs = {}, payload, ...content } = this.#contentOf(message, nowNs);
    const topic = this.#settings.topic ?? content.topic ?? this.#settings.fallbackTopic;
    const attrNames = Object.keys(attrs);
    const key = JSON.stringify([topic, String(content.origin), attrNames]);
    const known = this.#channels.of(part);
    const channel = known.get(key) ?? channelOf(part, topic, content.origin, attrNames);
    known.set(key, channel);
    const attrValues = attrNames.length > 0 ? Object.values(attrs) : undefined;
    return { channel, time, payload, serial: message.offset, attrValues };
  }
}

function channelOf({ idPrefix }: Part, topic: unknown, given: unknown, names: string[]): Channel {
  const fault = typeof topic === "string" ? topicFault(topic) : '"topic" is not text';
  if (fault) throw new Error(fault);
  const origin = given || undefined;
  if (origin !== undefined && (typeof origin !== "string" || origin.length > 255)) {
    throw new Error("an origin is text of at most 255 characters");
  }
  const attrNames = names.length > 0 ? names : undefined;
  return { topic: topic as string, encoding: "json", origin, idPrefix, attrNames };
}
