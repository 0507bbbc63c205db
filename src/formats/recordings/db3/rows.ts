/** The cells of a SQLite b-tree page, and the values of a row. */
import { withoutTrailingZeros } from "../input-file.js";
import { DamageError, SECTOR_BYTES } from "../recording.js";
import { FILE_HEADER_BYTES, type Pages } from "./pages.js";

export const PageType = { indexInner: 2, tableInner: 5, indexLeaf: 10, tableLeaf: 13 } as const;

export interface TreePage {
  readonly bytes: Buffer;
  readonly type: number;
  /** Where each cell starts, in the order of their keys. */
  readonly cells: readonly number[];
  /** Of an inner page: the child behind all its cells. */
  readonly lastChild: number;
}

export async function readTreePage(pages: Pages, page: number): Promise<TreePage> {
  const bytes = await pages.read(page);
  const start = page === 1 ? FILE_HEADER_BYTES : 0;
  const type = bytes.readUInt8(start);
  const isInner = type === PageType.tableInner || type === PageType.indexInner;
  if (!isInner && type !== PageType.tableLeaf && type !== PageType.indexLeaf) {
    throw new DamageError("it is no page of a table");
  }
  const cells: number[] = [];
  const first = start + (isInner ? 12 : 8);
  const end = first + 2 * bytes.readUInt16BE(start + 3);
  for (let at = first; at < end; at += 2) cells.push(bytes.readUInt16BE(at));
  // With too low a count, whole branches would go missing unnoticed. Content starts with a cell.
  const slack = Math.min(...cells) - bytes.readUInt16BE(start + 5) - bytes.readUInt8(start + 7);
  if (type === PageType.tableInner && page !== 1 && slack > 0) {
    throw new DamageError("it has more cells than it states");
  }
  // No cell is all zeros, so one that is shows that the last sectors were never written.
  const { length } = withoutTrailingZeros(bytes);
  const isTorn = cells.some((at) => at >= length);
  const written = isTorn
    ? bytes.subarray(0, Math.ceil(length / SECTOR_BYTES) * SECTOR_BYTES)
    : bytes;
  return { bytes: written, type, cells, lastChild: isInner ? bytes.readUInt32BE(start + 8) : 0 };
}

export class VarintReader {
  readonly #bytes: Buffer;
  at: number;

  constructor(bytes: Buffer, at: number) {
    this.#bytes = bytes;
    this.at = at;
  }

  next(): number {
    // A varint can have nine bytes, but seven are enough for any length or row id of a bag.
    for (let value = 0, count = 0; count < 7; count++) {
      const byte = this.#bytes.readUInt8(this.at++);
      value = value * 128 + (byte & 0x7f);
      if (byte < 0x80) return value;
    }
    throw new DamageError("a number in it is too large");
  }
}

export interface Cell {
  readonly rowId: number;
  /** The bytes of the whole row. */
  readonly size: number;
  /** The part of the row that is on the page. */
  readonly local: Buffer;
  /** The page with the next part. */
  readonly overflow: number;
}

export function leafCell({ usable }: Pages, bytes: Buffer, at: number): Cell {
  const reader = new VarintReader(bytes, at);
  const [size, rowId] = [reader.next(), reader.next()];
  const localMax = usable - 35;
  const localMin = Math.floor(((usable - 12) * 32) / 255) - 23;
  const spill = localMin + ((size - localMin) % (usable - 4));
  const end = reader.at + (size <= localMax ? size : spill <= localMax ? spill : localMin);
  if (end > bytes.length) throw new DamageError("a row runs past its page");
  const overflow = size > localMax ? bytes.readUInt32BE(end) : 0;
  return { rowId, size, local: bytes.subarray(reader.at, end), overflow };
}

/** The whole row, from the chain of pages that it runs on to. */
export async function wholeRow(pages: Pages, { size, local, overflow }: Cell): Promise<Buffer> {
  if (size === local.length) return local;
  if (size > pages.count * pages.usable) throw new DamageError("a row is longer than the file");
  const parts = [local];
  const visited = new Set<number>();
  for (let page = overflow, missing = size - local.length; missing > 0; ) {
    const bytes = await pages.read(page);
    const length = Math.min(missing, pages.usable - 4);
    if (visited.has(page) || bytes.length < 4 + length) throw new DamageError("a row breaks off");
    visited.add(page);
    parts.push(bytes.subarray(4, 4 + length));
    missing -= length;
    page = bytes.readUInt32BE(0);
  }
  return Buffer.concat(parts);
}

/** Text is left as bytes. A float, which bags do not have, is null. */
export type Value = bigint | Buffer | null;

/** The bytes of a value, for the types below 12. */
const FIXED_BYTES: readonly number[] = [0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0];

/** The values of a row of `size` bytes. Those that lie past the given bytes come out cut. */
export function rowValues(row: Buffer, size: number): Value[] {
  const types = new VarintReader(row, 0);
  const headerEnd = types.next();
  const values: Value[] = [];
  let at = headerEnd;
  while (types.at < headerEnd) {
    const type = types.next();
    const length = FIXED_BYTES[type] ?? Math.floor((type - 12) / 2);
    if (type >= 12) values.push(row.subarray(at, at + length));
    else if (type === 8 || type === 9) values.push(BigInt(type - 8));
    else if (type === 6) values.push(row.readBigInt64BE(at));
    else values.push(type >= 1 && type <= 5 ? BigInt(row.readIntBE(at, length)) : null);
    at += length;
  }
  if (at !== size || size === 0) throw new DamageError("a row is not the size that it states");
  return values;
}
