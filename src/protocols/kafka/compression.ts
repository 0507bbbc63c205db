import { createRequire } from "node:module";
import { gunzipSync } from "node:zlib";
import { decompressZstd } from "../../formats/recordings/mcap/compression.js";
import { decodeLz4Start } from "../../formats/recordings/mcap/cut-frames.js";
import { RECORD_BYTES_MAX } from "../../record/record.js";
import { KafkaCursor } from "./cursor.js";

/** Past this a batch is refused, so that a small one cannot fill the memory. */
const INFLATED_BYTES_MAX = RECORD_BYTES_MAX;

/** The Java client frames its Snappy blocks, and librdkafka sends a bare one. */
const SNAPPY_FRAME: Buffer = Buffer.from("\x82SNAPPY\0", "latin1");

function unsnappyBlock(block: Buffer, room: number): Buffer {
  const snappy: { uncompress(block: Buffer, sizeMax: number): Buffer } = createRequire(
    import.meta.url,
  )("snappyjs");
  try {
    return snappy.uncompress(block, room);
  } catch {
    throw new Error(`its Snappy data is damaged, or inflates past ${INFLATED_BYTES_MAX} bytes`);
  }
}

function unsnappy(data: Buffer): Buffer {
  if (!data.subarray(0, 8).equals(SNAPPY_FRAME)) return unsnappyBlock(data, INFLATED_BYTES_MAX);
  const cursor = new KafkaCursor(data.subarray(16));
  const blocks: Buffer[] = [];
  for (let room = INFLATED_BYTES_MAX; cursor.at < cursor.bytes.length; ) {
    const block = unsnappyBlock(cursor.take(cursor.int32()), room);
    blocks.push(block);
    room -= block.length;
  }
  return Buffer.concat(blocks);
}

/** Neither an LZ4 nor a zstd frame need state its size, so the room grows until it fits. */
async function withRoom(
  data: Buffer,
  inflate: (data: Buffer, room: number) => Promise<Buffer | undefined> | Buffer,
): Promise<Buffer> {
  for (let wanted = 8 * data.length + 1024; ; wanted *= 4) {
    const room = Math.min(wanted, INFLATED_BYTES_MAX);
    const bytes = await inflate(data, room);
    if (bytes && bytes.length < room) return bytes;
    if (room < wanted) throw new Error(`it does not inflate within ${INFLATED_BYTES_MAX} bytes`);
  }
}

/** `codec` is the number in a compressed batch's attributes. */
export function inflate(codec: number, data: Buffer): Promise<Buffer> | Buffer {
  if (codec === 1) return gunzipSync(data, { maxOutputLength: INFLATED_BYTES_MAX });
  if (codec === 2) return unsnappy(data);
  if (codec === 3) return withRoom(data, decodeLz4Start);
  if (codec === 4) return withRoom(data, decompressZstd);
  throw new Error(`its compression, number ${codec}, is unknown`);
}
