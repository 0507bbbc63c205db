/**
 * A recording that is compressed with zstd as a whole. Readers jump about in a file, so it is
 * unpacked into a temporary one. That has no name once it is open, so not even a kill leaves it behind.
 */
import { randomUUID } from "node:crypto";
import { closeSync, existsSync, openSync, readSync } from "node:fs";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { codeOf, messageOf } from "../../support/errors.js";
import { InputFile } from "./input-file.js";
import { RefusedFileError } from "./recording.js";

const PIECE_BYTES: number = 128 * 1024;

/** The library goes on for ever after an error, and gives empty pieces. An intact frame gives a few. */
const EMPTY_PIECES_MAX = 16;

/** What recognising a copy reads of every file. It is kept, so that nothing is unpacked for it. */
const EDGE_BYTES = 4096;

/** A file is closed between being opened and being read. The last one is kept for this long. */
const IDLE_MS = 30_000;

interface Unpacked {
  readonly handle: FileHandle;
  readonly size: number;
  readonly fault: string | undefined;
  readonly isCut: boolean;
}

/** `/tmp` is often held in memory, and `/var/tmp` is not. */
async function openTemporary(): Promise<FileHandle> {
  const create = async (dir: string): Promise<FileHandle> => {
    const path = join(dir, `dc-engine-${randomUUID()}`);
    const handle = await open(path, "wx+", 0o600);
    await unlink(path);
    return handle;
  };
  if (process.env.TMPDIR || !existsSync("/var/tmp")) return create(tmpdir());
  return create("/var/tmp").catch(() => create(tmpdir()));
}

async function unpackInto(
  handle: FileHandle,
  packed: InputFile,
  signal?: AbortSignal,
): Promise<Unpacked> {
  const decoder = new (await import("zstddec/stream")).ZSTDDecoder();
  await decoder.init();
  const descriptor = openSync(packed.path, "r");
  let [offset, size, emptyPieces, isCut] = [0, 0, 0, false];
  function* input(): Generator<Uint8Array> {
    const piece = Buffer.alloc(PIECE_BYTES);
    for (; offset < packed.size; offset += PIECE_BYTES) {
      emptyPieces = 0;
      yield piece.subarray(
        0,
        readSync(descriptor, piece, 0, Math.min(PIECE_BYTES, packed.size - offset), offset),
      );
    }
    // Only a frame without its end makes the library throw after this.
    isCut = true;
  }
  try {
    for (const piece of decoder.decodeStreaming(input())) {
      signal?.throwIfAborted();
      emptyPieces = piece.length === 0 ? emptyPieces + 1 : 0;
      if (emptyPieces > EMPTY_PIECES_MAX) {
        const fault = `its zstd data is damaged at or after offset ${offset}, or needs more than 128 MiB to decompress; the first ${size} bytes are read`;
        return { handle, size, fault, isCut: false };
      }
      await handle.writeFile(piece);
      size += piece.length;
    }
    return { handle, size, fault: undefined, isCut: false };
  } catch (error) {
    if (!isCut || codeOf(error) !== undefined || signal?.aborted) throw error;
    const fault = `its zstd data is cut short at offset ${packed.size}; the first ${size} bytes are read`;
    return { handle, size, fault, isCut };
  } finally {
    closeSync(descriptor);
  }
}

async function unpack(packed: InputFile, signal?: AbortSignal): Promise<Unpacked> {
  let handle: FileHandle | undefined;
  try {
    handle = await openTemporary();
    return await unpackInto(handle, packed, signal);
  } catch (error) {
    await handle?.close();
    if (signal?.aborted || codeOf(error) === undefined) throw error;
    throw new RefusedFileError(
      `${packed.path} cannot be unpacked: ${messageOf(error)}; set TMPDIR to a folder with room for it`,
    );
  }
}

/** Only one closed file keeps its place on the disk, however many a recording is split into. */
let idle: { file: UnpackedFile; handle: FileHandle; timer: NodeJS.Timeout } | undefined;

function takeIdle(): FileHandle | undefined {
  const handle = idle?.handle;
  clearTimeout(idle?.timer);
  idle = undefined;
  return handle;
}

/** A compressed file, whose size, offsets and fingerprint are those of its content. */
export class UnpackedFile extends InputFile {
  /** Why the content ends early, if it does. */
  readonly fault: string | undefined;
  readonly isCut: boolean;
  readonly #packed: InputFile;
  #edges: readonly (readonly [offset: number, bytes: Buffer])[] = [];

  private constructor(packed: InputFile, { size, fault, isCut }: Unpacked) {
    super(packed.path, size);
    this.fault = fault;
    this.isCut = isCut;
    this.#packed = packed;
  }

  static async of(packed: InputFile): Promise<UnpackedFile> {
    await takeIdle()?.close();
    const unpacked = await unpack(packed);
    const file = new UnpackedFile(packed, unpacked);
    await file.release(unpacked.handle);
    const edges: [number, Buffer][] = [];
    for (const offset of [0, Math.max(0, file.size - EDGE_BYTES)]) {
      edges.push([offset, Buffer.from(await file.read(offset, EDGE_BYTES))]);
    }
    file.#edges = edges;
    return file;
  }

  override async read(offset: number, length: number): Promise<Buffer> {
    for (const [start, bytes] of this.#edges) {
      const from = offset - start;
      if (from >= 0 && from + length <= bytes.length) return bytes.subarray(from, from + length);
    }
    return super.read(offset, length);
  }

  protected override async acquire(): Promise<FileHandle> {
    if (idle?.file === this) return takeIdle() as FileHandle;
    await takeIdle()?.close();
    return (await unpack(this.#packed, this.signal)).handle;
  }

  protected override async release(handle: FileHandle): Promise<void> {
    const earlier = takeIdle();
    // Nothing is lost with a temporary file that fails to close.
    const timer = setTimeout(
      () =>
        takeIdle()
          ?.close()
          .catch(() => undefined),
      IDLE_MS,
    ).unref();
    idle = { file: this, handle, timer };
    await earlier?.close();
  }
}
