/**
 * Divides an MCAP file into spans. Chunks that the summary lists are taken from it unread; all
 * between them is walked record by record, which is the whole file when there is no summary.
 */
import { RECORD_BYTES_MAX } from "../../../record/record.js";
import type { InputFile } from "../input-file.js";
import {
  cutShort,
  damageOf,
  type Report,
  SECTOR_BYTES,
  SPAN_BYTES,
  TOO_LARGE,
  widen,
} from "../recording.js";
import type { Catalog } from "./catalog.js";
import {
  CHUNK_HEAD_BYTES,
  type ChunkHead,
  type Extent,
  type McapSpan,
  parseChunkHead,
  readExtent,
  serialsFor,
} from "./chunk.js";
import {
  CHUNK_BYTES_MAX,
  crcOfRange,
  DEFINITION_BYTES_MAX,
  endsInUnwritten,
  FRAME_BYTES,
  MCAP_MAGIC,
  MESSAGE_HEAD_BYTES,
  Opcode,
  recordLength,
} from "./records.js";
import type { Summary } from "./summary.js";

/** Behind damaged bytes, the next record is searched for in steps of this size. */
const STEP_BYTES: number = 32 * 1024;

/** Whether the bytes start with a chunk's two lengths in agreement, whatever their opcode. */
function isChunkShaped(bytes: Buffer): boolean {
  const head = parseChunkHead(bytes);
  if (!head || head.dataLength === 0) return false;
  return head.dataOffset + head.dataLength === recordLength(bytes, 0);
}

/** Whether a record of a kind that the format defines starts here, and ends by `end`. */
async function startsRecord(file: InputFile, at: number, end: number): Promise<boolean> {
  if (at === end) return true;
  const frame = await file.read(at, FRAME_BYTES);
  const opcode = frame[0] ?? 0;
  return opcode >= Opcode.header && opcode <= Opcode.dataEnd && at + recordLength(frame, 0) <= end;
}

/** A schema and a channel are both their ids and three fields that state their lengths. */
async function isDefinitionShaped(file: InputFile, start: number, next: number): Promise<boolean> {
  let at = start + FRAME_BYTES + ((await file.read(start, 1))[0] === Opcode.schema ? 2 : 4);
  for (let field = 0; field < 3; field++) {
    if (at + 4 > next) return false;
    const length = (await file.read(at, 4)).readUInt32LE();
    if (field === 0 && length === 0) return false;
    at += 4 + length;
  }
  return at === next;
}

/**
 * The first offset in `[start, stop)` with a chunk, a definition, or a message on a known channel
 * that another record follows. Records end by `end`.
 */
async function findRecord(
  file: InputFile,
  catalog: Catalog,
  range: { readonly start: number; readonly stop: number; readonly end: number },
): Promise<number | undefined> {
  const { start, stop, end } = range;
  for (let base = start; base < stop; base += STEP_BYTES) {
    const bytes = await file.read(base, STEP_BYTES + CHUNK_HEAD_BYTES);
    for (let at = 0; at < Math.min(STEP_BYTES, stop - base); at++) {
      const opcode = bytes[at] ?? 0;
      if (opcode < Opcode.schema || opcode > Opcode.chunk) continue;
      const offset = base + at;
      if (opcode === Opcode.chunk && isChunkShaped(bytes.subarray(at))) return offset;
      const next = offset + recordLength(bytes, at);
      if (opcode === Opcode.chunk || next > end) continue;
      const isFound =
        opcode === Opcode.message
          ? next - offset >= MESSAGE_HEAD_BYTES &&
            catalog.isComplete(bytes.readUInt16LE(at + FRAME_BYTES)) &&
            (await startsRecord(file, next, end))
          : await isDefinitionShaped(file, offset, next);
      if (isFound) return offset;
    }
  }
  return undefined;
}

/** What a step returns in place of the next offset when no records follow. */
const END: number = Number.POSITIVE_INFINITY;

type GrowingSpan = { -readonly [Key in keyof McapSpan]: McapSpan[Key] };

interface Scanned {
  readonly spans: readonly McapSpan[];
  readonly cutSerial: number | undefined;
}

class Scan {
  readonly spans: McapSpan[] = [];
  readonly #file: InputFile;
  readonly #summary: Summary;
  readonly #onFault: Report;
  #faults = 0;
  #serial = 0;
  /** The messages that the scan has read, which excludes those of indexed chunks. */
  #count = 0;
  /** The span that the latest messages outside chunks are in. */
  #loose: GrowingSpan | undefined;
  #cutOffset: number | undefined;

  constructor(file: InputFile, summary: Summary, report: Report) {
    this.#file = file;
    this.#summary = summary;
    this.#onFault = report;
  }

  readonly #report: Report = (fault) => {
    this.#faults++;
    this.#onFault(fault);
  };

  async run(): Promise<Scanned> {
    const { chunks, isClosed, statistics, writtenEnd } = this.#summary;
    let offset = MCAP_MAGIC.length;
    for (const { next, ...chunk } of chunks) {
      await this.#walk(offset, chunk.offset);
      this.spans.push({ ...chunk, kind: "chunk", firstSerial: this.#serial });
      this.#serial += serialsFor(chunk.size);
      offset = next;
    }
    await this.#walk(offset, this.#file.size);
    const missing = chunks.length === 0 && statistics ? statistics.messageCount - this.#count : 0;
    if (missing > 0 && this.#faults === 0) {
      this.#report(`${missing} of the messages that its summary counts were not found`);
    }
    if (isClosed) return { spans: this.spans, cutSerial: undefined };
    const cutSerial = this.#faults === 0 ? this.#serial : undefined;
    const torn = this.#cutOffset === undefined ? "" : `, in the record at ${this.#cutOffset}`;
    const { size } = this.#file;
    const isFilled = size - writtenEnd >= SECTOR_BYTES;
    this.#report(
      isFilled ? cutShort(writtenEnd, `${torn}, and only zeros follow`) : cutShort(size, torn),
    );
    return { spans: this.spans, cutSerial };
  }

  async #walk(start: number, end: number): Promise<void> {
    for (let offset = start; offset < end; ) offset = await this.#step(offset, end);
  }

  /** Takes the record at the offset, and returns where the next one starts. */
  async #step(offset: number, end: number): Promise<number> {
    const head = await this.#file.read(offset, Math.min(CHUNK_HEAD_BYTES, end - offset));
    const opcode = head[0] ?? 0;
    const next = offset + recordLength(head, 0);
    if (opcode === Opcode.chunk || (opcode !== Opcode.message && isChunkShaped(head))) {
      const chunk = parseChunkHead(head);
      return chunk ? this.#chunk(offset, next, end, chunk) : this.#skipDamage(offset, end);
    }
    // An attachment can be another recording, whose records must not be taken for this one's.
    const isLast = opcode === Opcode.attachment && !this.#summary.isClosed;
    if (next > end && isLast) return this.#cut(offset);
    if (next > end || opcode === 0) return this.#skipDamage(offset, end);
    if (!(await this.#endsAt(offset, next, end, opcode))) return this.#skipDamage(offset, end);
    if (opcode === Opcode.message) return this.#message(offset, next, end, head);
    if (opcode === Opcode.schema || opcode === Opcode.channel) await this.#define(offset, next);
    if (opcode === Opcode.footer && next + MCAP_MAGIC.length >= this.#summary.writtenEnd)
      return END;
    if (opcode !== Opcode.dataEnd || next - offset !== FRAME_BYTES + 4) return next;
    await this.#checkData(offset, head.readUInt32LE(FRAME_BYTES));
    return END;
  }

  /** Whether the record's length can be trusted, and all of it was written. */
  async #endsAt(offset: number, next: number, end: number, opcode: number): Promise<boolean> {
    if (opcode === Opcode.attachment || (await startsRecord(this.#file, next, end))) return true;
    const isTorn = endsInUnwritten(await this.#file.read(next - 1, 2), 1);
    if (isTorn && (opcode === Opcode.message || next >= this.#summary.writtenEnd)) return false;
    // A damaged length may span the records behind this one.
    const range = { start: offset + 1, stop: next, end };
    return (await findRecord(this.#file, this.#summary.catalog, range)) === undefined;
  }

  async #define(offset: number, next: number): Promise<void> {
    const length = Math.min(next - offset, DEFINITION_BYTES_MAX + 1);
    try {
      this.#summary.catalog.add(await this.#file.read(offset, length));
    } catch (error) {
      this.#report(`the definition at offset ${offset} cannot be read: ${damageOf(error)}`);
    }
  }

  /** Messages outside chunks have no checksum but that of the whole data section. */
  async #checkData(offset: number, crc: number): Promise<void> {
    const isNeeded = this.#loose && this.#faults === 0 && this.#summary.isClosed;
    if (!isNeeded || crc === 0 || crc === (await crcOfRange(this.#file, 0, offset))) return;
    this.#report(`the checksum of all before offset ${offset} is wrong: a message may be damaged`);
  }

  async #message(offset: number, next: number, end: number, head: Buffer): Promise<number> {
    if (next - offset < MESSAGE_HEAD_BYTES) return this.#skipDamage(offset, end);
    const firstSerial = this.#serial++;
    this.#count++;
    if (next - offset - MESSAGE_HEAD_BYTES > RECORD_BYTES_MAX) {
      this.#report(`the message at offset ${offset} is ${TOO_LARGE}`);
      return next;
    }
    const time = head.readBigUInt64LE(FRAME_BYTES + 6);
    let span = this.#loose;
    if (!span || span.offset + span.length !== offset || span.length >= SPAN_BYTES) {
      const times = { startTime: time, endTime: time };
      span = this.#loose = { kind: "loose", offset, length: 0, size: 0, firstSerial, ...times };
      this.spans.push(span);
    }
    span.length = span.size = next - span.offset;
    widen(span, time);
    return next;
  }

  async #chunk(offset: number, next: number, end: number, head: ChunkHead): Promise<number> {
    const dataEnd = offset + head.dataOffset + head.dataLength;
    const { isClosed, writtenEnd } = this.#summary;
    const extent = { offset, length: dataEnd - offset, size: head.size, firstSerial: this.#serial };
    if (!isClosed && Math.min(next, dataEnd) > writtenEnd) {
      // Zeros can be a chunk's own last bytes. Its checksum tells, or that nothing follows them.
      const mayBeWhole = dataEnd === end || (dataEnd < end && head.crc !== 0);
      if (mayBeWhole && (await this.#takeIfWhole({ ...extent, kind: "chunk" }))) return END;
      // A writer that fills in the header last leaves no size.
      const size = Math.min(head.size || CHUNK_BYTES_MAX, CHUNK_BYTES_MAX);
      const length = Math.min(dataEnd, end) - offset;
      this.#serial += await this.#take({ ...extent, kind: "torn", length, size });
      return this.#cut(offset);
    }
    if (dataEnd > end)
      return next <= end ? this.#skipTo(offset, next) : this.#skipDamage(offset, end);
    await this.#take({ ...extent, kind: "chunk" });
    this.#serial += serialsFor(head.size);
    const isFramed = next === dataEnd || !(await startsRecord(this.#file, dataEnd, end));
    return isFramed && next >= dataEnd && next <= end ? next : dataEnd;
  }

  async #takeIfWhole(extent: Extent): Promise<boolean> {
    let isWhole = true;
    await readExtent(this.#file, extent, () => {
      isWhole = false;
    });
    if (isWhole) this.#serial += await this.#take(extent);
    return isWhole;
  }

  /** Reads a chunk for its definitions and its true range of times. Returns its message count. */
  async #take(extent: Extent): Promise<number> {
    const messages = await readExtent(this.#file, extent, this.#report, this.#summary.catalog);
    const [first] = messages;
    if (!first) return 0;
    const times = { startTime: first.time, endTime: first.time };
    const channelIds = new Set<number>();
    for (const { time, channelId } of messages) {
      widen(times, time);
      channelIds.add(channelId);
    }
    this.spans.push({ ...extent, ...times, channelIds: [...channelIds] });
    this.#count += messages.length;
    return messages.length;
  }

  async #skipDamage(offset: number, end: number): Promise<number> {
    const { catalog, isClosed, writtenEnd } = this.#summary;
    const range = { start: offset + 1, stop: Math.min(end, writtenEnd), end };
    const found = await findRecord(this.#file, catalog, range);
    return found === undefined && !isClosed
      ? this.#cut(offset)
      : this.#skipTo(offset, found ?? end);
  }

  #skipTo(offset: number, next: number): number {
    this.#report(`the ${next - offset} bytes at offset ${offset} are damaged`);
    return next;
  }

  #cut(offset: number): number {
    if (offset < this.#summary.writtenEnd) this.#cutOffset = offset;
    return END;
  }
}

/** Definitions that are met on the way go into the summary's catalog. */
export function scanSpans(file: InputFile, summary: Summary, report: Report): Promise<Scanned> {
  return new Scan(file, summary, report).run();
}
