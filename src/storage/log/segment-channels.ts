/**
 * A segment numbers its channels, and a block names its channels by those numbers.
 *
 * The first two blocks that use a channel define it in their headers. Later blocks define it again
 * at growing distances, a dozen times at most, so that damage to a definition costs no other block.
 */
import type { RoutedChannel } from "../../record/routed.js";
import { BadRecordError } from "../../support/errors.js";
import type { Disk } from "../disk.js";
import type { BlockHeader } from "./block.js";
import { decodeBody } from "./body.js";
import { type ChannelReader, channelText } from "./channel-text.js";
import { type ChannelFilter, sharesOf, type UnpackedBody, unpackBody } from "./packed-body.js";
import { type Block, RECORDS_ONLY, type SegmentFile, scanSegment } from "./scan.js";

/** Each definition lies this many times as far from the first as the one before. */
const DISTANCE_GROWTH = 3;

/** Writers and readers keep a segment's channels in memory, so a new segment starts at this many. */
const CHANNELS_MAX = 16_384;

/** About as many segments as are read at one time. */
const CACHED_SEGMENTS_MAX = 32;

/** The channels of the segment that is being written. */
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

interface Definitions {
  readonly texts: Map<number, string>;
  /** Those that have been used, since a look-up by text compares the whole text. */
  readonly channels: (RoutedChannel | undefined)[];
  /** The blocks before this offset have been searched. */
  searchedTo: number;
}

function learn({ texts, channels }: Definitions, { defines }: BlockHeader): void {
  for (const [id, text] of Object.entries(defines ?? {})) {
    texts.set(Number(id), text);
    if (channels[Number(id)]) channels[Number(id)] = undefined;
  }
}

/** Gives the Records of a block of any format. */
export class BlockReader {
  readonly #disk: Disk;
  readonly #channels: ChannelReader;
  /** By path, the least recently used first. */
  readonly #segments = new Map<string, Definitions>();

  constructor(disk: Disk, channels: ChannelReader) {
    this.#disk = disk;
    this.#channels = channels;
  }

  /** Undefined when the block is torn or damaged. Call it before the scan goes on. */
  async read(
    segment: SegmentFile,
    block: Block,
    isWanted?: ChannelFilter,
  ): Promise<UnpackedBody | undefined> {
    const body = await block.body();
    if (!body) return undefined;
    if (block.header.channels) {
      const channels = await this.#channelsOf(segment, block.header);
      return channels && unpackBody(body, channels, isWanted);
    }
    const all = await decodeBody(body, this.#channels);
    const records = isWanted ? all?.filter(({ channel }) => isWanted(channel)) : all;
    return records && { records, shares: sharesOf(records), bytes: body.length };
  }

  async #channelsOf(
    segment: SegmentFile,
    header: BlockHeader,
  ): Promise<RoutedChannel[] | undefined> {
    const definitions = this.#definitionsOf(segment);
    learn(definitions, header);
    const channels: RoutedChannel[] = [];
    try {
      for (const id of header.channels ?? []) {
        let channel = definitions.channels[id];
        if (!channel) {
          const text = definitions.texts.get(id) ?? (await this.#search(segment, definitions, id));
          if (text === undefined) return undefined;
          channel = this.#channels.known(text) ?? (await this.#channels.read(text));
          definitions.channels[id] = channel;
        }
        channels.push(channel);
      }
    } catch (error) {
      if (error instanceof BadRecordError) return undefined;
      throw error;
    }
    return channels;
  }

  #definitionsOf({ path, start }: SegmentFile): Definitions {
    const segments = this.#segments;
    const definitions = segments.get(path) ?? {
      texts: new Map(),
      channels: [],
      searchedTo: start,
    };
    segments.delete(path);
    segments.set(path, definitions);
    if (segments.size > CACHED_SEGMENTS_MAX)
      segments.delete(segments.keys().next().value as string);
    return definitions;
  }

  async #search(
    segment: SegmentFile,
    definitions: Definitions,
    id: number,
  ): Promise<string | undefined> {
    const blocks = scanSegment(this.#disk, segment, definitions.searchedTo, RECORDS_ONLY);
    for await (const { header, end } of blocks) {
      learn(definitions, header);
      definitions.searchedTo = Math.max(definitions.searchedTo, end);
      if (definitions.texts.has(id)) break;
    }
    return definitions.texts.get(id);
  }
}
