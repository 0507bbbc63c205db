/** Reads the summary at the end of an MCAP file: its definitions and the index of its chunks. */
import type { InputFile } from "../input-file.js";
import { DamageError, damageOf, type Report, type ResolveSchema } from "../recording.js";
import { Catalog } from "./catalog.js";
import {
  crcOfRange,
  DEFINITION_BYTES_MAX,
  Fields,
  FRAME_BYTES,
  MCAP_MAGIC,
  Opcode,
  recordLength,
} from "./records.js";

const FOOTER_BYTES: number = FRAME_BYTES + 20;

interface IndexedChunk {
  readonly startTime: bigint;
  readonly endTime: bigint;
  readonly offset: number;
  readonly length: number;
  readonly size: number;
  /** Where the message indexes behind the chunk end. */
  readonly next: number;
  readonly channelIds: readonly number[] | undefined;
}

interface Statistics {
  readonly messageCount: number;
  readonly channelCount: number;
  readonly startTime: bigint;
}

export interface Summary {
  /** Whether the writer finished the file. */
  readonly isClosed: boolean;
  /** Where the zeros at the end of the file begin. */
  readonly writtenEnd: number;
  readonly catalog: Catalog;
  /** In the order of the file. */
  readonly chunks: IndexedChunk[];
  statistics?: Statistics;
}

function parseChunkIndex(fields: Fields): IndexedChunk {
  const [startTime, endTime] = [fields.time(), fields.time()];
  const [offset, length] = [fields.length(), fields.length()];
  const entries = fields.bytes();
  const next = offset + length + fields.length();
  fields.bytes();
  const size = fields.skip(8).length();
  const ids = Array.from({ length: entries.length / 10 }, (_, at) => entries.readUInt16LE(at * 10));
  const channelIds = ids.length > 0 ? ids : undefined;
  return { startTime, endTime, offset, length, size, next, channelIds };
}

function parseStatistics(fields: Fields): Statistics {
  const messageCount = fields.length();
  const channelCount = fields.skip(2).u32();
  return { messageCount, channelCount, startTime: fields.skip(12).time() };
}

function checkIndex(chunks: IndexedChunk[], dataEnd: number): void {
  chunks.sort((left, right) => left.offset - right.offset);
  let free = MCAP_MAGIC.length;
  for (const { offset, length, next, startTime, endTime } of chunks) {
    if (offset < free || length < FRAME_BYTES || next > dataEnd || startTime > endTime) {
      throw new DamageError("its index of chunks contradicts itself");
    }
    free = next;
  }
}

async function readSection(file: InputFile, footerOffset: number, into: Summary): Promise<void> {
  const footer = await file.read(footerOffset, FOOTER_BYTES);
  if (footer[0] !== Opcode.footer) throw new DamageError("there is no footer");
  const fields = new Fields(footer);
  const start = fields.length();
  const crc = fields.skip(8).u32();
  if (start === 0) return;
  if (start > footerOffset) throw new DamageError("the footer points outside the file");
  if (crc !== 0 && crc !== (await crcOfRange(file, start, footerOffset + FOOTER_BYTES - 4))) {
    throw new DamageError("its checksum is wrong");
  }
  for (let at = start; at < footerOffset; ) {
    const length = recordLength(await file.read(at, FRAME_BYTES), 0);
    if (length > Math.min(footerOffset - at, DEFINITION_BYTES_MAX)) {
      throw new DamageError(`the record at offset ${at} is too long`);
    }
    const record = await file.read(at, length);
    if (record[0] === Opcode.chunkIndex) into.chunks.push(parseChunkIndex(new Fields(record)));
    else if (record[0] === Opcode.statistics) into.statistics = parseStatistics(new Fields(record));
    else into.catalog.add(record);
    at += length;
  }
  checkIndex(into.chunks, start);
}

/** A summary that is missing or damaged comes back empty, and the file is scanned instead. */
export async function readSummary(
  file: InputFile,
  resolve: ResolveSchema,
  report: Report,
): Promise<Summary> {
  const writtenEnd = await file.zerosStart();
  const magicOffset = writtenEnd - MCAP_MAGIC.length;
  const footerOffset = magicOffset - FOOTER_BYTES;
  const isClosed =
    footerOffset >= MCAP_MAGIC.length &&
    MCAP_MAGIC.equals(await file.read(magicOffset, MCAP_MAGIC.length));
  const empty = (): Summary => ({
    isClosed,
    writtenEnd,
    catalog: new Catalog(resolve),
    chunks: [],
  });
  const summary = empty();
  try {
    if (isClosed) await readSection(file, footerOffset, summary);
    return summary;
  } catch (error) {
    const place = `the summary, which ends at offset ${writtenEnd},`;
    report(`${place} cannot be read: ${damageOf(error)}; the messages are read without it`);
    return empty();
  }
}
