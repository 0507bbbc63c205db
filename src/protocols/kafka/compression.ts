import { createRequire } from "node:module";
import { gunzipSync } from "node:zlib";
import { decompressZstd } from "../../formats/recordings/mcap/compression.js";
import { decodeLz4Start } from "../../formats/recordings/mcap/cut-frames.js";
import { RECORD_BYTES_MAX } from "../../record/record.js";
import { KafkaCursor } from "./cursor.js";

/**
 * A batch that inflates past this size is refused, so that a small batch cannot fill the memory.
 */
const INFLATED_BYTES_MAX = RECORD_BYTES_MAX;

/** The Java client frames its Snappy blocks, and librdkafka sends a bare one. */
const SNAPPY_FRAME: Buffer = Buffer.from("\x82SNAPPY\0", "latin1");

function unsnappyBlock(block: Buffer, bytesMax: number): Buffer {
  const snappy: { uncompress(block: Buffer, sizeMax: number): Buffer } = createRequire(
    import.meta.url,
  )("snappyjs");
  try {
    return snappy.uncompress(block, bytesMax);
  } catch {
    throw new Error(`its Snappy data is damaged, or inflates past ${INFLATED_BYTES_MAX} bytes`);
  }
}

function unsnappy(data: Buffer): Buffer {
  if (!data.subarray(0, 8).equals(SNAPPY_FRAME)) return unsnappyBlock(data, INFLATED_BYTES_MAX);
  const cursor = new KafkaCursor(data.subarray(16));
  const blocks: Buffer[] = [];
  for (let bytesMax = INFLATED_BYTES_MAX; cursor.at < cursor.bytes.length; ) {
    const block = unsnappyBlock(cursor.take(cursor.int32()), bytesMax);
    blocks.push(block);
    bytesMax -= block.length;
  }
  return Buffer.concat(blocks);
}

/** An LZ4 or zstd frame need not state its size, so the buffer grows until the frame fits. */
async function withGrowingBuffer(
  data: Buffer,
  inflate: (data: Buffer, bytesMax: number) => Promise<Buffer | undefined> | Buffer,
): Promise<Buffer> {
  for (let wanted = 8 * data.length + 1024; ; wanted *= 4) {
    const bytesMax = Math.min(wanted, INFLATED_BYTES_MAX);
    const bytes = await inflate(data, bytesMax);
    if (bytes && bytes.length < bytesMax) return bytes;
    if (bytesMax < wanted)
      throw new Error(`it does not inflate within ${INFLATED_BYTES_MAX} bytes`);
  }
}

/** `codec` is the number in a compressed batch's attributes. */
export function inflate(codec: number, data: Buffer): Promise<Buffer> | Buffer {
  if (codec === 1) return gunzipSync(data, { maxOutputLength: INFLATED_BYTES_MAX });
  if (codec === 2) return unsnappy(data);
  if (codec === 3) return withGrowingBuffer(data, decodeLz4Start);
  if (codec === 4) return withGrowingBuffer(data, decompressZstd);
  throw new Error(`its compression, number ${codec}, is unknown`);
}
