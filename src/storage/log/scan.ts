/** Reads a segment: finds its intact blocks, and gives their Records. */
import { crc32 } from "node:zlib";
import type { RoutedChannel } from "../../record/routed.js";
import { BadRecordError, codeOf } from "../../support/errors.js";
import { type Disk, type DiskFile, unlessMissing } from "../disk.js";
import { type BlockHeader, PREFIX_BYTES, parseHeader, parsePrefix, SYNC_MARKER } from "./block.js";
import { decodeBody } from "./body.js";
import type { ChannelReader } from "./channels.js";
import { type ChannelFilter, sharesOf, type UnpackedBody, unpackBody } from "./packed-body.js";

/**
 * One read takes about this many blocks, within the two sizes. Nothing else runs until they are
 * parsed, and a hundred small ones would hold up an `emit` for longer than its fsync does.
 */
const WINDOW_BLOCKS = 12;
const WINDOW_BYTES_MIN: number = 8 * 1024;
const WINDOW_BYTES_MAX: number = 256 * 1024;

const SEARCH_BYTES: number = 64 * 1024;
const SECTOR_BYTES = 4096;

/** About as many segments as are read at one time. */
const CACHED_SEGMENTS_MAX = 32;

/** Offsets count from the start of the lane. */
export interface Extent {
  readonly start: number;
  readonly end: number;
}

export interface SegmentFile extends Extent {
  readonly path: string;
}

interface Block extends Extent {
  readonly header: BlockHeader;
  /** Undefined when it is torn or damaged. Call it before the scan goes on. */
  body(): Promise<Buffer | undefined>;
}

/** A bad sector reads as zeros, so that it costs its block and not the segment. */
export async function readPastBadSectors(
  file: DiskFile,
  at: number,
  length: number,
  isRetry = false,
): Promise<Buffer> {
  try {
    return await file.read(at, length);
  } catch (error) {
    if (codeOf(error) !== "EIO") throw error;
    // A card or a cable can fail once, and Records are not given up for that.
    if (length <= SECTOR_BYTES) {
      return isRetry ? Buffer.alloc(length) : readPastBadSectors(file, at, length, true);
    }
    const half = Math.floor(length / 2);
    const first = await readPastBadSectors(file, at, half);
    return Buffer.concat([first, await readPastBadSectors(file, at + half, length - half)]);
  }
}

class ReadBuffer {
  readonly #file: DiskFile;
  readonly #segment: Extent;
  #start = 0;
  #blockBytes = 0;
  #bytes: Buffer = Buffer.alloc(0);

  constructor(file: DiskFile, segment: Extent) {
    this.#file = file;
    this.#segment = segment;
  }

  /** Never reads or allocates past the segment's end, whatever length a damaged block claims. */
  async read(start: number, length: number): Promise<Buffer> {
    const left = Math.max(0, this.#segment.end - start);
    const end = start + Math.min(length, left);
    if (start < this.#start || end > this.#start + this.#bytes.length) {
      // After a block that is larger than the window, what is read ahead would be read again.
      const blocks = this.#blockBytes > WINDOW_BYTES_MAX ? 0 : WINDOW_BLOCKS;
      const ahead = Math.min(blocks * this.#blockBytes, WINDOW_BYTES_MAX);
      const size = Math.min(Math.max(length, ahead, WINDOW_BYTES_MIN), left);
      this.#bytes = await readPastBadSectors(this.#file, start - this.#segment.start, size);
      this.#start = start;
    }
    return this.#bytes.subarray(start - this.#start, end - this.#start);
  }

  async blockAt(start: number, skipsOrigins: boolean): Promise<Block | undefined> {
    const prefix = parsePrefix(await this.read(start, PREFIX_BYTES), start);
    if (!prefix) return undefined;
    const bodyStart = start + PREFIX_BYTES + prefix.headerBytes;
    const header = parseHeader(await this.read(start, bodyStart - start), skipsOrigins);
    if (!header) return undefined;
    this.#blockBytes = bodyStart - start + prefix.bodyBytes;
    const body = async (): Promise<Buffer | undefined> => {
      const bytes = await this.read(bodyStart, prefix.bodyBytes);
      return bytes.length === prefix.bodyBytes && crc32(bytes) === prefix.bodyCrc
        ? bytes
        : undefined;
    };
    return { start, end: Math.min(bodyStart + prefix.bodyBytes, this.#segment.end), header, body };
  }

  /** The next place after `offset` where a block may start. */
  async nextCandidate(offset: number): Promise<number> {
    const bytes = await this.read(offset + 1, SEARCH_BYTES);
    for (let at = bytes.indexOf(SYNC_MARKER); at >= 0; at = bytes.indexOf(SYNC_MARKER, at + 1)) {
      const start = offset + 1 + at;
      if (at + PREFIX_BYTES > bytes.length || parsePrefix(bytes.subarray(at), start)) return start;
    }
    if (bytes.length < PREFIX_BYTES) return this.#segment.end;
    return offset + 1 + bytes.length - SYNC_MARKER.length;
  }
}

/** For a reader of Records: each header's `commit.origins` may come empty. */
export const RECORDS_ONLY = { skipsOrigins: true } as const;

/** The blocks whose headers are intact. A segment that was freed meanwhile has none. */
export async function* scanSegment(
  disk: Disk,
  { path, start, end }: SegmentFile,
  from: number = start,
  { skipsOrigins = false } = {},
): AsyncGenerator<Block> {
  const file = from < end ? await unlessMissing(disk.open(path, "r")) : undefined;
  if (!file) return;
  try {
    const window = new ReadBuffer(file, { start, end });
    for (let offset = Math.max(from, start); offset < end; ) {
      const block = await window.blockAt(offset, skipsOrigins);
      if (block) yield block;
      offset = block?.end ?? (await window.nextCandidate(offset));
    }
  } finally {
    await file.close();
  }
}

interface Definitions {
  readonly texts: Map<number, string>;
  /** The channels that have been used, since a look-up by text compares the whole text. */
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
