/**
 * A lane is a folder of segments, each named by the offset in the lane at which it starts.
 *
 * - Only the segment that this process made last is written to. So nothing ever follows a torn
 *   tail, or a write whose fsync failed, in the same file.
 * - A segment's entry in the folder is durable before its first byte is written.
 * - A segment ends where its file ends, or where the next starts if that is sooner.
 * - A write counts only if its file is still in the folder afterwards.
 * - Any segment can be freed, so there may be holes between them.
 */
import { join } from "node:path";
import { type Counts, countOf } from "../../record/ledger.js";
import { codeOf } from "../../support/errors.js";
import { type Disk, type DiskFile, makeDirDurably, unlessMissing, withFile } from "../disk.js";
import { SegmentChannels } from "./channels.js";
import { type Extent, readPastBadSectors, type SegmentFile, scanSegment } from "./scan.js";

export interface Segment extends SegmentFile {
  end: number;
  /** How many Records the lane had for each Destination before this segment. */
  before: Counts;
}

/** Oldest first. Others keep things in a folder called `log` too, and those have none. */
export async function segmentNames(disk: Disk, laneDir: string): Promise<string[]> {
  const names = await disk.list(laneDir).catch((error) => {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return [];
    throw error;
  });
  return names.filter((name) => /^\d{16}\.log$/.test(name)).sort();
}

/** The segment that is being written. */
interface ActiveSegment {
  readonly segment: Segment;
  readonly file: DiskFile;
  readonly inode: bigint | undefined;
  readonly channels: SegmentChannels;
}

export class Lane {
  readonly id: string;
  readonly segments: Segment[] = [];
  /** Where the next block goes. All that lies before it is durable. */
  end = 0;
  /** How many Records it has ever had for each Destination. */
  routed: Counts = {};
  readonly #disk: Disk;
  readonly #dir: string;
  #active: ActiveSegment | undefined;
  /** A segment that may still have a failed commit past that length. */
  #abandoned: { readonly file: DiskFile; readonly length: number } | undefined;

  constructor(disk: Disk, dataDir: string, id: string) {
    this.id = id;
    this.#disk = disk;
    this.#dir = join(dataDir, "log", id);
  }

  get bytes(): number {
    return this.segments.reduce((bytes, { start, end }) => bytes + end - start, 0);
  }

  get activeSegment(): Segment | undefined {
    return this.#active?.segment;
  }

  /** The counts at the end of the segment with this index. */
  after(index: number): Counts {
    return this.segments[index + 1]?.before ?? this.routed;
  }

  /** Whether that segment has Records for the Destination past the first `consumed`. */
  holds(index: number, destination: string, consumed: number): boolean {
    const before = countOf(this.segments[index]?.before ?? {}, destination);
    return countOf(this.after(index), destination) > Math.max(before, consumed);
  }

  async findSegments(): Promise<void> {
    for (const name of await segmentNames(this.#disk, this.#dir)) {
      const path = join(this.#dir, name);
      const start = Number.parseInt(name, 10);
      const size = await unlessMissing(withFile(this.#disk.open(path, "r"), (file) => file.size()));
      const previous = this.segments.at(-1);
      if (previous) previous.end = Math.min(previous.end, start);
      this.segments.push({ path, start, end: start + (size ?? 0), before: {} });
    }
  }

  /** Call it once `routed` is known. A segment with no intact header holds nothing. */
  async countSegments(known: (segment: Segment) => Counts | undefined): Promise<void> {
    for (const [index, segment] of [...this.segments.entries()].reverse()) {
      const before = known(segment);
      segment.before = before ?? this.after(index);
      if (before) continue;
      for await (const block of scanSegment(this.#disk, segment)) {
        segment.before = block.header.before;
        break;
      }
    }
  }

  /**
   * After `kill -9`, the last commit's blocks may be in the page cache alone. If their fsync had
   * failed, the kernel counts them as clean and no other writes them, so they are written again.
   */
  async makeDurable(segments: readonly Segment[], lastBlocks: readonly Extent[]): Promise<void> {
    for (const { path, start, end } of segments) {
      await withFile(this.#disk.open(path, "r+"), async (file) => {
        for (const block of lastBlocks) {
          if (block.start < start || block.end > end) continue;
          const at = block.start - start;
          await file.write(at, await readPastBadSectors(file, at, block.end - block.start));
        }
        await file.truncate(end - start);
        await file.sync();
      });
    }
  }

  /** The channels of the segment that so many more bytes go into. New ones start a new segment. */
  channelsFor(bytes: number, segmentBytes: number): SegmentChannels {
    const active = this.#active;
    const fits = active && this.end - active.segment.start + bytes <= segmentBytes;
    return fits && !active.channels.isFull ? active.channels : new SegmentChannels();
  }

  /** Makes the pieces durable at `end`. They count as written only after `advance`. */
  async write(pieces: readonly Uint8Array[], channels: SegmentChannels): Promise<void> {
    if (this.#active && this.#active.channels !== channels) await this.seal();
    const { segment, file, inode } = this.#active ?? (await this.#startSegment(channels));
    let position = this.end - segment.start;
    for (const piece of pieces) {
      await file.write(position, piece);
      position += piece.length;
    }
    await file.sync();
    // A file that was deleted still takes writes and fsyncs, and nobody can read them.
    if (inode === undefined || this.#disk.stat(segment.path)?.ino !== inode) {
      throw new Error(`${segment.path} was deleted or moved, with the Records that waited in it`);
    }
  }

  advance(bytes: number): void {
    this.end += bytes;
    if (this.#active) this.#active.segment.end = this.end;
  }

  /** After a failed commit. Should the cut fail too, `cutAbandoned` is still to be done. */
  async abandon(): Promise<void> {
    const active = this.#active;
    this.#active = undefined;
    if (active) this.#abandoned = { file: active.file, length: this.end - active.segment.start };
    await this.cutAbandoned().catch(() => undefined);
  }

  /** Resolves when no failed commit is left in the lane, even after a power cut. */
  async cutAbandoned(): Promise<void> {
    if (!this.#abandoned) return;
    const { file, length } = this.#abandoned;
    await file.truncate(length);
    await file.sync();
    this.#abandoned = undefined;
    await file.close();
  }

  async close(): Promise<void> {
    const file = this.#abandoned?.file;
    this.#abandoned = undefined;
    await Promise.all([this.seal(), file?.close()]);
  }

  /** The next write starts a new segment. */
  async seal(): Promise<void> {
    const file = this.#active?.file;
    this.#active = undefined;
    await file?.close();
  }

  /** An empty one may have been replaced since it was chosen, and its file is then another's. */
  async free(segment: Segment): Promise<void> {
    if (!this.segments.includes(segment)) return;
    if (segment === this.activeSegment) await this.seal();
    await this.#disk.remove(segment.path);
    const index = this.segments.indexOf(segment);
    if (index >= 0) this.segments.splice(index, 1);
  }

  async #startSegment(channels: SegmentChannels): Promise<ActiveSegment> {
    await makeDirDurably(this.#disk, this.#dir);
    const path = join(this.#dir, `${String(this.end).padStart(16, "0")}.log`);
    const segment: Segment = { path, start: this.end, end: this.end, before: this.routed };
    const file = await this.#disk.open(path, "w");
    // A failed commit or a crash can leave an empty segment of this name.
    if (this.segments.at(-1)?.path === path) this.segments.pop();
    this.segments.push(segment);
    this.#active = { segment, file, channels, inode: this.#disk.stat(path)?.ino };
    await this.#disk.syncDir(this.#dir);
    return this.#active;
  }
}
