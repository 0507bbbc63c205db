/** One table on its way into a file, which gets its name only when it is complete. */
import { closeSync, fsyncSync, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { extname } from "node:path";
import { deserialize, serialize } from "node:v8";
import {
  columnsOf,
  type Leaf,
  type OpenTable,
  type OwnColumn,
  type Row,
  type TableWriter,
} from "./columns.js";
import { ColumnInference } from "./infer.js";

/** Bytes go to a file, and rows to a spool, in pieces of about this size. */
const PIECE_BYTES: number = 256 * 1024;

/** Of a decoded row in memory, beside its payload's own size. */
const ROW_OVERHEAD_BYTES = 256;

/** The writer that the path's ending asks for, if it is that of a table. */
export async function tableFormatOf(path: string): Promise<OpenTable | undefined> {
  const ending = extname(path).toLowerCase();
  if (ending === ".parquet") return (await import("./parquet.js")).loadParquet();
  if (ending !== ".csv") return undefined;
  const { CsvWriter } = await import("./csv.js");
  return (columns, sink) => new CsvWriter(columns, sink);
}

function withFile(path: string, flags: string, work: (file: number) => void): void {
  const file = openSync(path, flags);
  try {
    work(file);
  } finally {
    closeSync(file);
  }
}

/** The file is open only during a write, since there may be more topics than file descriptors. */
class AppendedFile {
  readonly path: string;
  #pieces: Uint8Array[] = [];
  #pendingBytes = 0;
  bytes = 0;

  constructor(path: string) {
    this.path = path;
    writeFileSync(path, "", { flag: "wx" });
  }

  append(bytes: Uint8Array): void {
    this.#pieces.push(bytes);
    this.#pendingBytes += bytes.length;
    this.bytes += bytes.length;
    if (this.#pendingBytes >= PIECE_BYTES) this.flush();
  }

  flush({ syncs = false } = {}): void {
    withFile(this.path, "a", (file) => {
      for (const piece of this.#pieces) writeFileSync(file, piece);
      if (syncs) fsyncSync(file);
    });
    [this.#pieces, this.#pendingBytes] = [[], 0];
  }
}

/** Keeps rows on disk until all have been seen. */
class RowSpool {
  readonly file: AppendedFile;
  readonly #sizes: number[] = [];
  #rows: Row[] = [];
  heldBytes = 0;

  constructor(path: string) {
    this.file = new AppendedFile(path);
  }

  add(row: Row, bytes: number): void {
    this.#rows.push(row);
    this.heldBytes += bytes + ROW_OVERHEAD_BYTES;
    if (this.heldBytes >= PIECE_BYTES) this.flush();
  }

  flush(): void {
    const piece = serialize(this.#rows);
    this.#sizes.push(piece.length);
    this.file.append(piece);
    this.file.flush();
    [this.#rows, this.heldBytes] = [[], 0];
  }

  *pieces(): Generator<readonly Row[]> {
    let position = 0;
    for (const size of this.#sizes) {
      const piece = Buffer.allocUnsafeSlow(size);
      withFile(this.file.path, "r", (file) => readSync(file, piece, 0, size, position));
      position += size;
      yield deserialize(piece);
    }
    yield this.#rows;
  }
}

export interface TableLayout {
  readonly own: readonly OwnColumn[];
  /** The payload's columns, or what finds them. The rows then wait on disk until the end. */
  readonly fields: readonly Leaf[] | ColumnInference;
}

export class TableFile {
  rows = 0;
  readonly #file: AppendedFile;
  readonly #open: (leaves: readonly Leaf[]) => TableWriter;
  readonly #inferring:
    | { readonly inference: ColumnInference; readonly spool: RowSpool }
    | undefined;
  #writer: TableWriter | undefined;

  /** `path` is the temporary name. The caller renames the file after `end`, and calls `discard`. */
  constructor(path: string, format: OpenTable, { own, fields }: TableLayout) {
    this.#file = new AppendedFile(path);
    this.#open = (leaves) => format(columnsOf(own, leaves), (bytes) => this.#file.append(bytes));
    if (fields instanceof ColumnInference) {
      this.#inferring = { inference: fields, spool: new RowSpool(`${path}.rows`) };
    } else this.#writer = this.#open(fields);
  }

  get path(): string {
    return this.#file.path;
  }

  get bytes(): number {
    return this.#file.bytes;
  }

  get heldBytes(): number {
    return (this.#writer ?? this.#inferring?.spool)?.heldBytes ?? 0;
  }

  /** The row has the own values and then the payload, whose size was about `bytes`. */
  add(row: Row, bytes: number): void {
    this.rows++;
    this.#writer?.add(row);
    this.#inferring?.inference.add(row.at(-1));
    this.#inferring?.spool.add(row, bytes);
  }

  flush(): void {
    (this.#writer ?? this.#inferring?.spool)?.flush();
    this.#file.flush();
  }

  /** Resolves once the file is durable. */
  async end(signal?: AbortSignal): Promise<void> {
    const writer = this.#writer ?? this.#open(this.#inferring?.inference.leaves() ?? []);
    for (const rows of this.#inferring?.spool.pieces() ?? []) {
      for (const row of rows) writer.add(row);
      await new Promise(setImmediate);
      signal?.throwIfAborted();
    }
    writer.end();
    this.#file.flush({ syncs: true });
  }

  /** Removes whatever still has a temporary name. */
  discard(): void {
    for (const path of [this.path, `${this.path}.rows`]) rmSync(path, { force: true });
  }
}
