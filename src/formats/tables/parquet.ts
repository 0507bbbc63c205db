/** Writes a table as Parquet with zstd, holding one row group in memory, compressed. */
import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import { serializeTCompactProtocol } from "hyparquet-writer/src/thrift.js";
import { dataViewOf } from "../../support/bytes.js";
import { loadZstd, ZSTD_LEVEL, type Zstd } from "../zstd.js";
import type { CellType, OpenTable, Row, Sink, TableColumn, TableWriter } from "./columns.js";
import { PageBuilder } from "./parquet-page.js";

type Footer = Parameters<typeof writeMetadata>[1];
type SchemaElement = Footer["schema"][number];
type RowGroup = Footer["row_groups"][number];

const MAGIC: Buffer = Buffer.from("PAR1");

/** The open pages of all columns end together, at this size before compression. */
const PAGES_BYTES: number = 2 * 1024 * 1024;

/** A reader works on a row group at a time. The first limit is after compression. */
const GROUP_BYTES: number = 8 * 1024 * 1024;
const GROUP_RAW_BYTES: number = 128 * 1024 * 1024;

const [DATA_PAGE, PLAIN, RLE] = [0, 0, 3];

const TEXT = { type: "BYTE_ARRAY", converted_type: "UTF8" } as const;

const ELEMENTS: Readonly<Record<CellType, Omit<SchemaElement, "name">>> = {
  bool: { type: "BOOLEAN" },
  i8: { type: "INT32", converted_type: "INT_8" },
  i16: { type: "INT32", converted_type: "INT_16" },
  i32: { type: "INT32" },
  i64: { type: "INT64" },
  u8: { type: "INT32", converted_type: "UINT_8" },
  u16: { type: "INT32", converted_type: "UINT_16" },
  u32: { type: "INT32", converted_type: "UINT_32" },
  u64: { type: "INT64", converted_type: "UINT_64" },
  f32: { type: "FLOAT" },
  f64: { type: "DOUBLE" },
  str: TEXT,
  json: TEXT,
  bytes: { type: "BYTE_ARRAY" },
  // Without a zone, since readers whose zoned timestamps are in microseconds would round it.
  ts: { type: "INT64", logical_type: { type: "TIMESTAMP", isAdjustedToUTC: false, unit: "NANOS" } },
  duration: { type: "INT64" },
};

/** From the column's top to its values, with the two levels of each standard list. */
function elementsOf({ name, type, paths }: TableColumn): SchemaElement[] {
  const nameAt = (depth: number): string => (depth === 0 ? name : "element");
  const lists = paths.slice(1).flatMap((_, depth): SchemaElement[] => [
    { name: nameAt(depth), repetition_type: "OPTIONAL", converted_type: "LIST", num_children: 1 },
    { name: "list", repetition_type: "REPEATED", num_children: 1 },
  ]);
  const leaf = { name: nameAt(paths.length - 1), ...ELEMENTS[type] };
  return [...lists, { ...leaf, repetition_type: "OPTIONAL" }];
}

/** One column's part of the open row group. */
class ColumnChunk {
  readonly page: PageBuilder;
  readonly elements: readonly SchemaElement[];
  readonly #path: string[];
  readonly #isTime: boolean;
  #parts: Uint8Array[] = [];
  #count = 0;
  /** Of a column of times, by which a reader skips row groups. */
  #range: { min_value: bigint; max_value: bigint } | undefined;
  bytes = 0;
  rawBytes = 0;

  constructor(column: TableColumn) {
    this.page = new PageBuilder(column);
    this.elements = elementsOf(column);
    this.#path = this.elements.map(({ name }) => name);
    this.#isTime = column.type === "ts" && column.paths.length === 1;
  }

  endPage(zstd: Zstd): void {
    const { count, parts } = this.page.drain();
    if (count === 0) return;
    if (this.#isTime) this.#widenRange(parts.at(-1) as Buffer);
    const body = joined(parts);
    const compressed = zstd.compress(body, ZSTD_LEVEL);
    const header = new ByteWriter(32);
    serializeTCompactProtocol(header, {
      field_1: DATA_PAGE,
      field_2: body.length,
      field_3: compressed.length,
      field_5: { field_1: count, field_2: PLAIN, field_3: RLE, field_4: RLE },
    });
    this.#parts.push(header.getBytes(), compressed);
    this.#count += count;
    this.bytes += header.offset + compressed.length;
    this.rawBytes += header.offset + body.length;
  }

  /** Gives the footer's entry, and starts afresh. */
  write(sink: Sink, offset: number): RowGroup["columns"][number] {
    for (const part of this.#parts) sink(part);
    const meta_data = {
      type: this.elements.at(-1)?.type ?? "BYTE_ARRAY",
      encodings: ["PLAIN" as const, "RLE" as const],
      path_in_schema: this.#path,
      codec: "ZSTD" as const,
      num_values: BigInt(this.#count),
      total_uncompressed_size: BigInt(this.rawBytes),
      total_compressed_size: BigInt(this.bytes),
      data_page_offset: BigInt(offset),
      statistics: this.#range,
    };
    [this.#parts, this.#count, this.#range, this.bytes, this.rawBytes] = [[], 0, undefined, 0, 0];
    return { file_offset: 0n, meta_data };
  }

  #widenRange(values: Buffer): void {
    const view = dataViewOf(values);
    for (let at = 0; at < values.length; at += 8) {
      const time = view.getBigInt64(at, true);
      this.#range ??= { min_value: time, max_value: time };
      if (time < this.#range.min_value) this.#range.min_value = time;
      if (time > this.#range.max_value) this.#range.max_value = time;
    }
  }
}

let scratch: Buffer | undefined;

/** Valid until the next call. A new buffer for each page would wait long for the collector. */
function joined(parts: readonly Buffer[]): Buffer {
  scratch ??= Buffer.allocUnsafeSlow(2 * PAGES_BYTES);
  if (parts.reduce((sum, { length }) => sum + length, 0) > scratch.length) {
    return Buffer.concat(parts);
  }
  let length = 0;
  for (const part of parts) length += part.copy(scratch, length);
  return scratch.subarray(0, length);
}

class ParquetWriter implements TableWriter {
  readonly #chunks: readonly ColumnChunk[];
  readonly #pages: readonly PageBuilder[];
  readonly #groups: RowGroup[] = [];
  readonly #sink: Sink;
  readonly #zstd: Zstd;
  readonly #metadata: Readonly<Record<string, string>>;
  #offset: number = MAGIC.length;
  #rows = 0;

  constructor(zstd: Zstd, ...[columns, sink, metadata = {}]: Parameters<OpenTable>) {
    this.#chunks = columns.map((column) => new ColumnChunk(column));
    this.#pages = this.#chunks.map(({ page }) => page);
    this.#sink = sink;
    this.#zstd = zstd;
    this.#metadata = metadata;
    sink(MAGIC);
  }

  get heldBytes(): number {
    return this.#sum(({ bytes, page }) => bytes + page.heldBytes);
  }

  add(row: Row): void {
    let pagesBytes = 0;
    for (const page of this.#pages) pagesBytes += page.add(row);
    this.#rows++;
    if (pagesBytes < PAGES_BYTES) return;
    for (const chunk of this.#chunks) chunk.endPage(this.#zstd);
    const isFull =
      this.#sum(({ bytes }) => bytes) >= GROUP_BYTES ||
      this.#sum(({ rawBytes }) => rawBytes) >= GROUP_RAW_BYTES;
    if (isFull) this.#endGroup();
  }

  flush(): void {
    for (const chunk of this.#chunks) {
      chunk.endPage(this.#zstd);
      chunk.page.release();
    }
    this.#endGroup();
  }

  end(): void {
    this.flush();
    const root = { name: "schema", num_children: this.#chunks.length };
    const pairs = Object.entries(this.#metadata).map(([key, value]) => ({ key, value }));
    const footer = new ByteWriter();
    writeMetadata(footer, {
      version: 1,
      created_by: "dc-engine",
      schema: [root, ...this.#chunks.flatMap(({ elements }) => elements)],
      num_rows: this.#groups.reduce((sum, { num_rows }) => sum + num_rows, 0n),
      row_groups: this.#groups,
      key_value_metadata: pairs.length > 0 ? pairs : undefined,
      metadata_length: 0,
    });
    this.#sink(footer.getBytes());
    this.#sink(MAGIC);
  }

  #endGroup(): void {
    if (this.#rows === 0) return;
    const total_byte_size = BigInt(this.#sum(({ rawBytes }) => rawBytes));
    const columns = this.#chunks.map((chunk) => {
      const offset = this.#offset;
      this.#offset += chunk.bytes;
      return chunk.write(this.#sink, offset);
    });
    this.#groups.push({ columns, total_byte_size, num_rows: BigInt(this.#rows) });
    this.#rows = 0;
  }

  #sum(of: (chunk: ColumnChunk) => number): number {
    return this.#chunks.reduce((sum, chunk) => sum + of(chunk), 0);
  }
}

export async function loadParquet(): Promise<OpenTable> {
  const zstd = await loadZstd();
  return (...given) => new ParquetWriter(zstd, ...given);
}
