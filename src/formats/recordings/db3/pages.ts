/**
 * The pages of a SQLite file (https://www.sqlite.org/fileformat2.html).
 *
 * Bags are read without SQLite, which cannot do two things that they need. It creates files
 * beside a bag in WAL mode, and so cannot open one in a read-only folder. And it finds rows only
 * through the upper pages of their tree, which are written late and lost with the end of a file.
 */

import { dataViewOf } from "../../../support/bytes.js";
import type { InputFile } from "../input-file.js";
import { DamageError, SECTOR_BYTES } from "../recording.js";

export const SQLITE_MAGIC: Buffer = Buffer.from("SQLite format 3\0");
export const FILE_HEADER_BYTES = 100;

const WAL_HEADER_BYTES = 32;
const WAL_FRAME_HEADER_BYTES = 24;
const WAL_MAGIC = 0x377f0682;

export interface Pages {
  /** The bytes of a page that hold content. */
  readonly usable: number;
  /** How many pages there are to read, a partial last page included. */
  readonly count: number;
  /** Where the file's content ends, if that is before the end that its header states. */
  readonly cutOffset: number | undefined;
  offsetOf(page: number): number;
  /** Shorter than `usable` where the file is cut. */
  read(page: number): Promise<Buffer>;
}

type WalSum = readonly [number, number];

function addToSum([first, second]: WalSum, bytes: Buffer, isBigEndian: boolean): WalSum {
  const view = dataViewOf(bytes);
  for (let at = 0; at < bytes.length; at += 8) {
    first = (first + view.getUint32(at, !isBigEndian) + second) >>> 0;
    second = (second + view.getUint32(at + 4, !isBigEndian) + first) >>> 0;
  }
  return [first, second];
}

interface WalIndex {
  /** Where the latest committed copy of a page is. */
  readonly offsets: Map<number, number>;
  pageCount: number;
}

/** A recorder that was killed leaves its latest transactions in the write-ahead log. */
async function readWalIndex(wal: InputFile | undefined, pageSize: number): Promise<WalIndex> {
  const walIndex: WalIndex = { offsets: new Map(), pageCount: 0 };
  if (!wal || wal.size < WAL_HEADER_BYTES) return walIndex;
  const header = await wal.read(0, WAL_HEADER_BYTES);
  if ((header.readUInt32BE(0) & ~1) !== WAL_MAGIC) return walIndex;
  const isBigEndian = (header.readUInt32BE(0) & 1) === 1;
  const frameBytes = WAL_FRAME_HEADER_BYTES + pageSize;
  const uncommitted = new Map<number, number>();
  let sum = addToSum([0, 0], header.subarray(0, 24), isBigEndian);
  for (let at = WAL_HEADER_BYTES; at + frameBytes <= wal.size; at += frameBytes) {
    const frame = await wal.read(at, frameBytes);
    sum = addToSum(sum, frame.subarray(0, 8), isBigEndian);
    sum = addToSum(sum, frame.subarray(WAL_FRAME_HEADER_BYTES), isBigEndian);
    const isCurrent = frame.subarray(8, 16).equals(header.subarray(16, 24));
    if (!isCurrent || sum[0] !== frame.readUInt32BE(16) || sum[1] !== frame.readUInt32BE(20)) break;
    uncommitted.set(frame.readUInt32BE(0), at + WAL_FRAME_HEADER_BYTES);
    if (frame.readUInt32BE(4) === 0) continue;
    for (const [page, offset] of uncommitted) walIndex.offsets.set(page, offset);
    uncommitted.clear();
    walIndex.pageCount = frame.readUInt32BE(4);
  }
  return walIndex;
}

/** A power cut leaves a file short, or with zeros in place of its last sectors. */
async function findCut(
  file: InputFile,
  header: Buffer,
  pageSize: number,
): Promise<number | undefined> {
  const statedSize = header.readUInt32BE(28) * pageSize;
  const written = Math.ceil((await file.zerosStart()) / SECTOR_BYTES) * SECTOR_BYTES;
  // An intact file can end in zeros too: the last two pages of a long row, or free pages.
  const freePages = header.readUInt32BE(36);
  if (Math.min(statedSize, file.size) - written >= (2 + freePages) * pageSize) return written;
  return statedSize > file.size ? file.size : undefined;
}

export async function openPages(file: InputFile, wal: InputFile | undefined): Promise<Pages> {
  const header = await file.read(0, FILE_HEADER_BYTES);
  const pageSize = header.readUInt16BE(16) === 1 ? 65536 : header.readUInt16BE(16);
  const usable = pageSize - header.readUInt8(20);
  if (usable < 480 || (pageSize & (pageSize - 1)) !== 0) {
    throw new DamageError("its page size is impossible");
  }
  const { offsets, pageCount } = await readWalIndex(wal, pageSize);
  const cutOffset = pageCount === 0 ? await findCut(file, header, pageSize) : undefined;
  const end = cutOffset ?? file.size;
  const stored = Math.ceil(end / pageSize);
  const count = Math.max(stored, Math.min(pageCount, stored + offsets.size));
  const offsetOf = (page: number): number => (page - 1) * pageSize;
  return {
    usable,
    count,
    cutOffset,
    offsetOf,
    async read(page: number): Promise<Buffer> {
      const offset = offsets.get(page);
      if (wal && offset !== undefined) return wal.read(offset, usable);
      if (page < 1 || page > count) throw new DamageError("it points outside the file");
      return file.read(offsetOf(page), Math.min(usable, end - offsetOf(page)));
    },
  };
}
