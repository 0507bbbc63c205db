/** How the log stores channels: each as a text, which a segment numbers and its blocks name by number. */
import type { Schema } from "../../record/record.js";
import { type RoutedChannel, routedChannel } from "../../record/routed.js";
import { schemaId } from "../../record/schema-id.js";
import { BadRecordError } from "../../support/errors.js";
import type { SchemaStore } from "../schemas.js";
import { isText, listOf, objectOf, optional, parseShaped, type Shape } from "../shape.js";
import type { BlockHeader } from "./block.js";

/** Topics, recordings and restarts each add channels, so the cache starts afresh at this size. */
const CACHED_CHANNELS_MAX = 4096;

type StoredChannel = Omit<RoutedChannel, "schema"> & {
  readonly schema?: { readonly id: string; readonly name: string; readonly encoding: string };
};

const isStoredChannel: Shape = objectOf({
  topic: isText,
  routes: listOf(objectOf({ destination: isText, datasets: listOf(isText) })),
  schema: optional(objectOf({ id: (id) => typeof id === "string" && /^[0-9a-f]{64}$/.test(id) })),
});

const texts = new WeakMap<RoutedChannel, string>();

/** A channel as blocks and dead letters keep it: JSON, which names its schema by id. */
export function channelText(channel: RoutedChannel): string {
  let text = texts.get(channel);
  if (text === undefined) {
    const { topic, encoding, origin, idPrefix, attrs, attrNames, lane, routes, schema } = channel;
    const stored: StoredChannel = {
      topic,
      encoding,
      origin,
      idPrefix,
      attrs,
      attrNames,
      lane,
      routes,
      kept: channel.kept || undefined,
      schema: schema && { id: schemaId(schema), name: schema.name, encoding: schema.encoding },
    };
    text = JSON.stringify(stored);
    texts.set(channel, text);
  }
  return text;
}

/** Gives one object for one text, since decoders and row plans are cached by channel. */
export class ChannelReader {
  readonly #schemas: SchemaStore;
  readonly #channels = new Map<string, RoutedChannel>();

  constructor(schemas: SchemaStore) {
    this.#schemas = schemas;
  }

  /** Without the wait, for one that has been read before. */
  known(text: string): RoutedChannel | undefined {
    return this.#channels.get(text);
  }

  /** Throws `BadRecordError` for a text that is no channel. */
  async read(text: string): Promise<RoutedChannel> {
    const known = this.known(text);
    if (known) return known;
    const stored = parseShaped<StoredChannel>(text, isStoredChannel);
    if (!stored) throw new BadRecordError("its stored channel is damaged");
    const schema = stored.schema && (await this.#schemaOf(stored.schema));
    const channel = routedChannel({ ...stored, schema });
    if (this.#channels.size >= CACHED_CHANNELS_MAX) this.#channels.clear();
    this.#channels.set(text, channel);
    return channel;
  }

  /** A lost schema is one without a definition: its Records are parked, and can be retried. */
  async #schemaOf({ id, name, encoding }: NonNullable<StoredChannel["schema"]>): Promise<Schema> {
    return (await this.#schemas.get(id)) ?? { name, encoding, text: null };
  }
}

/** Each definition lies this many times as far from the first as the one before. */
const DISTANCE_GROWTH = 3;

/** Writers and readers keep a segment's channels in memory, so a new segment starts at this many. */
const CHANNELS_MAX = 16_384;

/**
 * The channels of the segment that is being written.
 *
 * The first two blocks that use a channel define it in their headers. Later blocks define it again
 * at growing distances, a dozen times at most, so that damage to a definition costs no other block.
 */
export class SegmentChannels {
  readonly #known = new Map<string, { id: number; firstAt: number; dueAt: number }>();

  get isFull(): boolean {
    return this.#known.size >= CHANNELS_MAX;
  }

  /** The header's part for a block that is written at this offset. */
  name(used: readonly RoutedChannel[], offset: number): Pick<BlockHeader, "channels" | "defines"> {
    let defines: Record<number, string> | undefined;
    const channels = used.map((channel) => {
      const text = channelText(channel);
      let entry = this.#known.get(text);
      if (!entry) {
        entry = { id: this.#known.size, firstAt: offset, dueAt: offset };
        this.#known.set(text, entry);
      }
      if (offset >= entry.dueAt) {
        defines ??= {};
        defines[entry.id] = text;
        entry.dueAt = entry.firstAt + DISTANCE_GROWTH * (offset - entry.firstAt);
      }
      return entry.id;
    });
    return { channels, defines };
  }
}
