/**
 * The index by time and topic: a summary of each segment, in the file `index`.
 *
 *   a line a summary: line feed | CRC-32 of the JSON, as 8 hex digits | JSON
 *
 * A later line replaces an earlier one of its segment. The file only saves time, so its lines are
 * not synced: whatever it lacks of a segment is read from the segment.
 */
import { join, relative } from "node:path";
import { crc32 } from "node:zlib";
import { Mutex } from "../../support/mutex.js";
import { type Disk, readIfPresent, replaceDurably, withFile } from "../disk.js";
import { isCount, isText, objectOf, parseShaped, type Shape } from "../shape.js";
import type { WrittenBlock } from "./commit.js";
import { type BlockReader, RECORDS_ONLY, type SegmentFile, scanSegment } from "./scan.js";
import { isStoredSummary, SegmentSummary, type StoredSummary } from "./segment-summary.js";

/** A segment that is being written gets a new line after this much, which bounds what is read of it. */
const UNSAVED_BYTES_MAX: number = 16 * 1024 * 1024;
const UNSAVED_MS_MAX = 60_000;

/** The file is written anew when it is this much larger than one and a half times what counts. */
const SLACK_BYTES: number = 32 * 1024;

interface Line {
  /** The segment's path in the data folder. */
  readonly file: string;
  readonly start: number;
  readonly summary: StoredSummary;
}

const isLine: Shape = objectOf({ file: isText, start: isCount, summary: isStoredSummary });

function checksumOf(json: string): string {
  return crc32(json).toString(16).padStart(8, "0");
}

interface Entry {
  readonly summary: SegmentSummary;
  /** What the file has of it. */
  saved?: { readonly end: number; readonly ageMs: number; readonly bytes: number };
}

export class LogIndex {
  readonly #disk: Disk;
  readonly #dir: string;
  readonly #blocks: BlockReader;
  readonly #scans = new Mutex();
  /** By the segment's path. */
  readonly #entries = new Map<string, Entry>();
  #fileBytes = 0;

  constructor(disk: Disk, dir: string, blocks: BlockReader) {
    this.#disk = disk;
    this.#dir = dir;
    this.#blocks = blocks;
  }

  get #path(): string {
    return join(this.#dir, "index");
  }

  async load(): Promise<this> {
    const bytes = await readIfPresent(this.#disk, this.#path).catch(() => undefined);
    const lines = new Map<string, Line & { bytes: number }>();
    for (const text of bytes?.toString().split("\n") ?? []) {
      const json = text.slice(8);
      const line = text.startsWith(checksumOf(json)) && parseShaped<Line>(json, isLine);
      if (line) lines.set(line.file, { ...line, bytes: text.length });
    }
    for (const { file, start, summary: stored, bytes } of lines.values()) {
      const summary = SegmentSummary.restore(start, stored);
      const saved = { end: summary.end, ageMs: summary.agesMs[1], bytes };
      this.#entries.set(join(this.#dir, file), { summary, saved });
    }
    this.#fileBytes = bytes?.length ?? 0;
    return this;
  }

  /** What is known of the segment, which may be its beginning only. */
  of({ path, end }: SegmentFile): SegmentSummary | undefined {
    const summary = this.#entries.get(path)?.summary;
    return summary && summary.end <= end ? summary : undefined;
  }

  /** Undefined unless all of the segment is known. */
  wholeOf(segment: SegmentFile): SegmentSummary | undefined {
    const summary = this.of(segment);
    return summary?.end === segment.end ? summary : undefined;
  }

  #own(segment: SegmentFile): SegmentSummary {
    const known = this.of(segment);
    if (known) return known;
    const summary = new SegmentSummary(segment.start);
    this.#entries.set(segment.path, { summary });
    return summary;
  }

  /** Takes over an earlier index's summary of the segment, where that goes further than the file's. */
  async adopt(earlier: LogIndex, segment: SegmentFile): Promise<void> {
    const summary = earlier.of(segment);
    if (!summary?.moments || summary.end <= (this.of(segment)?.end ?? segment.start)) return;
    const [{ boot, monotonicMs }] = summary.moments;
    // After a crash, a segment that was cut back to nothing is written anew under its name.
    for await (const { header } of scanSegment(this.#disk, segment, segment.start, RECORDS_ONLY)) {
      const isSame = header.commit.boot === boot && header.commit.monotonicMs === monotonicMs;
      if (isSame) this.#entries.set(segment.path, { summary });
      return;
    }
  }

  /** Reads what the index lacks of the segment. */
  async complete(given: SegmentFile): Promise<SegmentSummary> {
    const read = async (): Promise<SegmentSummary> => {
      const segment = { ...given };
      const summary = this.#own(segment);
      for await (const block of scanSegment(this.#disk, segment, summary.end, RECORDS_ONLY)) {
        const body = await this.#blocks.read(segment, block);
        if (body) summary.add({ ...block, shares: body.shares });
      }
      summary.end = Math.max(summary.end, segment.end);
      return summary;
    };
    return this.wholeOf(given) ?? this.#scans.runExclusive(read);
  }

  /** Enters blocks that have just been committed to the segment. */
  add(segment: SegmentFile, blocks: readonly WrittenBlock[]): void {
    // An earlier segment of this name was cut back to nothing.
    if (blocks[0]?.start === segment.start) this.#entries.delete(segment.path);
    const summary = this.#own(segment);
    for (const block of blocks) if (block.start === summary.end) summary.add(block);
  }

  /** `segments` are all that the log has, and `open` those that still grow. Calls must not overlap. */
  async save(segments: readonly SegmentFile[], open: ReadonlySet<SegmentFile>): Promise<void> {
    const paths = new Set(segments.map(({ path }) => path));
    for (const path of this.#entries.keys()) if (!paths.has(path)) this.#entries.delete(path);
    const due = segments.filter((segment) => this.#isDue(segment, open.has(segment)));
    if (due.length === 0) return;
    const liveBytes = [...this.#entries.values()].reduce(
      (sum, e) => sum + (e.saved?.bytes ?? 0),
      0,
    );
    const isAnew = this.#fileBytes > 1.5 * liveBytes + SLACK_BYTES || !this.#disk.stat(this.#path);
    const lines = (isAnew ? segments : due).flatMap((segment) => this.#lineOf(segment));
    const bytes = Buffer.from(lines.map(({ text }) => text).join(""));
    // Without the whole file, a start would have to read the whole log. So that one is synced.
    if (isAnew) await replaceDurably(this.#disk, this.#path, bytes);
    else {
      await withFile(this.#disk.open(this.#path, "r+"), (file) =>
        file.write(this.#fileBytes, bytes),
      );
    }
    this.#fileBytes = bytes.length + (isAnew ? 0 : this.#fileBytes);
    for (const { entry, saved } of lines) entry.saved = saved;
  }

  #isDue({ path, start }: SegmentFile, isOpen: boolean): boolean {
    const { summary, saved } = this.#entries.get(path) ?? {};
    if (!summary?.moments || summary.end === saved?.end) return false;
    const [firstMs, lastMs] = summary.agesMs;
    const isBehind =
      summary.end - (saved?.end ?? start) >= UNSAVED_BYTES_MAX ||
      lastMs - (saved?.ageMs ?? firstMs) >= UNSAVED_MS_MAX;
    return isBehind || !isOpen;
  }

  #lineOf({
    path,
    start,
  }: SegmentFile): { text: string; entry: Entry; saved: Entry["saved"] } | [] {
    const entry = this.#entries.get(path);
    const summary = entry?.summary.stored();
    if (!entry || !summary) return [];
    const json = JSON.stringify({ file: relative(this.#dir, path), start, summary } satisfies Line);
    const saved = { end: summary.end, ageMs: summary.moments[1].ageMs, bytes: json.length };
    return { text: `\n${checksumOf(json)}${json}`, entry, saved };
  }
}
