/** Builds the index of a file that `RecordWriter` has flushed but not ended. */
import { crc32 } from "node:zlib";
import type { McapTypes } from "@mcap/core";
import type { InputFile } from "../input-file.js";
import { DamageError } from "../recording.js";
import { metadataOf } from "./catalog.js";
import { CHUNK_HEAD_BYTES, type ChunkHead, parseChunkHead } from "./chunk.js";
import { INDEX_ENTRY_BYTES, INDEX_HEAD_BYTES } from "./chunk-builder.js";
import { decompress } from "./compression.js";
import { FileIndex } from "./file-index.js";
import {
  CHUNK_BYTES_MAX,
  Fields,
  FRAME_BYTES,
  MCAP_MAGIC,
  Opcode,
  recordLength,
} from "./records.js";

/** The first bytes and the length of the record at the offset, which must be whole. */
async function recordAt(file: InputFile, offset: number): Promise<[Buffer, number]> {
  const head = await file.read(offset, CHUNK_HEAD_BYTES);
  const length = recordLength(head, 0);
  if (offset + length > file.size) throw new DamageError(`it breaks off at offset ${offset}`);
  return [head, length];
}

async function addDefinitions(
  file: InputFile,
  offset: number,
  { compression, crc, size, dataOffset, dataLength }: ChunkHead,
  index: FileIndex,
): Promise<void> {
  const data = await file.read(offset + dataOffset, dataLength);
  const records = await decompress(compression, data, size);
  if (crc32(records) !== crc) throw new DamageError(`the chunk at offset ${offset} is damaged`);
  for (let at = 0; at < records.length; at += recordLength(records, at)) {
    if (records[at] !== Opcode.schema && records[at] !== Opcode.channel) continue;
    const fields = new Fields(records.subarray(at, at + recordLength(records, at)));
    const id = fields.u16();
    if (records[at] === Opcode.schema) {
      const names = { name: fields.text(), encoding: fields.text() };
      index.schemas.push({ id, ...names, data: Buffer.from(fields.bytes()) });
    } else {
      const names = {
        schemaId: fields.u16(),
        topic: fields.text(),
        messageEncoding: fields.text(),
      };
      index.channels.push({ id, ...names, metadata: metadataOf(fields) });
    }
  }
}

/** Adds the chunk at the offset, and returns where its message indexes end. */
async function addChunk(file: InputFile, offset: number, index: FileIndex): Promise<number> {
  const [bytes, chunkLength] = await recordAt(file, offset);
  const head = bytes[0] === Opcode.chunk ? parseChunkHead(bytes) : undefined;
  if (!head || Math.max(head.size, head.dataLength) > CHUNK_BYTES_MAX) {
    throw new DamageError(`there is no chunk at offset ${offset}`);
  }
  const counts = new Map<number, number>();
  const messageIndexOffsets = new Map<number, bigint>();
  let end = offset + chunkLength;
  while (end < file.size) {
    const [record, length] = await recordAt(file, end);
    if (record[0] !== Opcode.messageIndex || length < INDEX_HEAD_BYTES) break;
    const id = record.readUInt16LE(FRAME_BYTES);
    counts.set(id, Math.floor((length - INDEX_HEAD_BYTES) / INDEX_ENTRY_BYTES));
    messageIndexOffsets.set(id, BigInt(end));
    end += length;
  }
  // The writer numbers channels in turn, and defines each in the chunk of its first message.
  if ([...counts.keys()].some((id) => id >= index.channels.length)) {
    await addDefinitions(file, offset, head, index);
  }
  const fields = new Fields(bytes);
  const chunk: McapTypes.ChunkIndex = {
    messageStartTime: fields.time(),
    messageEndTime: fields.time(),
    chunkStartOffset: BigInt(offset),
    chunkLength: BigInt(chunkLength),
    messageIndexOffsets,
    messageIndexLength: BigInt(end - offset - chunkLength),
    compression: head.compression,
    compressedSize: BigInt(head.dataLength),
    uncompressedSize: BigInt(head.size),
  };
  index.addChunk(chunk, counts);
  return end;
}

/** Reads little more than the chunks' heads. Throws `DamageError` unless the file ends with a chunk. */
export async function reindex(file: InputFile): Promise<FileIndex> {
  const index = new FileIndex();
  const [, headerLength] = await recordAt(file, MCAP_MAGIC.length);
  let offset = MCAP_MAGIC.length + headerLength;
  while (offset < file.size) offset = await addChunk(file, offset, index);
  return index;
}
