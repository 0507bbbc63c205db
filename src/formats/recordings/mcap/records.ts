/**
 * The records of an MCAP file (https://mcap.dev/spec): an opcode, a 64-bit length and a body.
 * The readers of `@mcap/core` stop at the first fault, so these parse one record at a time.
 */
import { crc32 } from "node:zlib";
import type { InputFile } from "../input-file.js";
import { DamageError } from "../recording.js";

export const MCAP_MAGIC: Buffer = Buffer.from("\x89MCAP0\r\n", "latin1");

export const Opcode = {
  header: 0x01,
  footer: 0x02,
  schema: 0x03,
  channel: 0x04,
  message: 0x05,
  chunk: 0x06,
  messageIndex: 0x07,
  chunkIndex: 0x08,
  attachment: 0x09,
  statistics: 0x0b,
  metadataIndex: 0x0d,
  dataEnd: 0x0f,
} as const;

/** The opcode and the length. */
export const FRAME_BYTES = 9;

/** A message record without its payload. */
export const MESSAGE_HEAD_BYTES: number = FRAME_BYTES + 22;

/** A chunk is held in memory whole. Recorders write chunks of under 1 MiB and one large message. */
export const CHUNK_BYTES_MAX: number = 256 * 1024 * 1024;

/** No definition of a type is anywhere near this long. */
export const DEFINITION_BYTES_MAX: number = 16 * 1024 * 1024;

/** Rounded past 2^53, which is longer than any file. */
export function readLength(bytes: Buffer, at: number): number {
  return bytes.readUInt32LE(at) + bytes.readUInt32LE(at + 4) * 2 ** 32;
}

/** The length of the whole record that starts at `at`; Infinity when its frame is cut. */
export function recordLength(bytes: Buffer, at: number): number {
  if (at + FRAME_BYTES > bytes.length) return Number.POSITIVE_INFINITY;
  return FRAME_BYTES + readLength(bytes, at + 1);
}

/**
 * Whether the record that ends at `end` runs into zeros. No record starts with a zero, so the
 * bytes there were never written, and the record's own last ones may not have been either.
 */
export function endsInUnwritten(bytes: Buffer, end: number): boolean {
  return bytes[end] === 0 && bytes[end - 1] === 0;
}

export async function crcOfRange(file: InputFile, start: number, end: number): Promise<number> {
  let crc = 0;
  for await (const piece of file.pieces(start, end)) crc = crc32(piece, crc);
  return crc;
}

/** Reads the fields of one record in turn. */
export class Fields {
  readonly #record: Buffer;
  at: number = FRAME_BYTES;

  constructor(record: Buffer) {
    this.#record = record;
  }

  #take(length: number): Buffer {
    if (length > this.#record.length - this.at) {
      throw new DamageError("a field is longer than its record");
    }
    this.at += length;
    return this.#record.subarray(this.at - length, this.at);
  }

  skip(length: number): this {
    this.#take(length);
    return this;
  }

  u16(): number {
    return this.#take(2).readUInt16LE();
  }

  u32(): number {
    return this.#take(4).readUInt32LE();
  }

  length(): number {
    return readLength(this.#take(8), 0);
  }

  time(): bigint {
    return this.#take(8).readBigUInt64LE();
  }

  bytes(): Buffer {
    return this.#take(this.u32());
  }

  text(): string {
    return this.bytes().toString();
  }
}
