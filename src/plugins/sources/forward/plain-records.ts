import { stringifyJson } from "../../../formats/json/json.js";
import { MsgpackCursor } from "../../../formats/msgpack/index.js";
import { type Entry, entriesOf, isGroupMarker } from "../../../protocols/forward/entries.js";
import type { Frame } from "../../../protocols/forward/frame.js";
import type { Channel, RawRecord } from "../../../record/record.js";
import { topicOfTag } from "../../../record/shape.js";
import { bufferOf } from "../../../support/bytes.js";
import type { Clock } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import type { Item } from "./arrivals.js";

/** Tags and metadata are the senders' to choose, so the cache starts afresh at this size. */
const CHANNELS_MAX = 4096;

const METADATA_BYTES_MAX: number = 16 * 1024;

/** Enough of an overlong Tag for the engine to refuse it as a topic. */
const TAG_LENGTH_KEPT = 2048;

function attributeText(value: unknown): string | null {
  return typeof value === "string" || value === null ? value : stringifyJson(value);
}

/** Makes Records of the entries of a sender that is no dc-engine. */
export class PlainRecords {
  readonly #clock: Clock;
  readonly #channels = new Map<string, Channel>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  *itemsOf(frame: Frame, origin: string | undefined): Generator<Item, void> {
    if (frame.signal) {
      yield "metrics_or_traces";
      return;
    }
    const tag = frame.tag.slice(0, TAG_LENGTH_KEPT);
    const channel = this.#channelFor(tag, origin);
    for (const entry of entriesOf(frame)) {
      const record = { channel, time: entry.time ?? this.#clock.wallNs(), payload: entry.payload };
      if (entry.fault) yield { record, cause: "invalid", reason: `bad entry: ${entry.fault}` };
      else if (isGroupMarker(entry.time)) yield "group_marker";
      else yield entry.metadata ? this.#withMetadata(record, tag, entry.metadata) : record;
    }
  }

  #withMetadata(record: RawRecord, tag: string, metadata: NonNullable<Entry["metadata"]>): Item {
    try {
      const cursor = new MsgpackCursor(bufferOf(metadata));
      if (metadata.length > METADATA_BYTES_MAX) throw new Error(`over ${METADATA_BYTES_MAX} bytes`);
      if (cursor.kind !== "map" && cursor.kind !== "nil") throw new Error("it is not a map");
      const values = cursor.value() ?? {};
      const names = Object.keys(values);
      if (names.length === 0) return record;
      const channel = this.#channelFor(tag, record.channel.origin, names);
      return { ...record, channel, attrValues: Object.values(values).map(attributeText) };
    } catch (error) {
      return { record, cause: "invalid", reason: `bad metadata: ${messageOf(error)}` };
    }
  }

  #channelFor(tag: string, origin: string | undefined, attrNames?: string[]): Channel {
    // The first character keeps the two kinds of key apart.
    const key = origin || attrNames ? JSON.stringify([tag, origin, attrNames]) : `.${tag}`;
    let channel = this.#channels.get(key);
    if (!channel) {
      channel = { topic: topicOfTag(tag), encoding: "msgpack", origin, attrNames };
      if (this.#channels.size >= CHANNELS_MAX) this.#channels.clear();
      this.#channels.set(key, channel);
    }
    return channel;
  }
}
