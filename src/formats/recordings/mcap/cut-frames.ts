/** Gets at the start of a compressed frame whose end is missing, which the libraries refuse. */

const ZSTD_MAGIC = 0xfd2fb528;
const LZ4_MAGIC = 0x184d2204;

/** No content size, no checksum, and a window of 128 MiB. */
const ZSTD_OPEN_HEADER: Buffer = Buffer.from("28b52ffd0088", "hex");
const ZSTD_RAW_BLOCK = 0;
const ZSTD_RUN_BLOCK = 1;

/** A valid frame made of the whole blocks (RFC 8878). A cut block is of use only if it is raw. */
export function closeZstdFrame(data: Buffer): Buffer | undefined {
  if (data.length < 6 || data.readUInt32LE(0) !== ZSTD_MAGIC) return undefined;
  const descriptor = data.readUInt8(4);
  const singleSegment = (descriptor >> 5) & 1;
  const sizeBytes = descriptor >> 6 === 0 ? singleSegment : 1 << (descriptor >> 6);
  const first = 6 - singleSegment + ((1 << (descriptor & 3)) >> 1) + sizeBytes;
  let at = first;
  let rest: Buffer = Buffer.alloc(0);
  while (at + 3 <= data.length) {
    const head = data.readUIntLE(at, 3);
    const type = (head >> 1) & 3;
    const end = at + 3 + (type === ZSTD_RUN_BLOCK ? 1 : head >> 3);
    if (end > data.length) {
      if (type === ZSTD_RAW_BLOCK) rest = data.subarray(at + 3);
      break;
    }
    if (head & 1) return Buffer.concat([ZSTD_OPEN_HEADER, data.subarray(first, end)]);
    at = end;
  }
  const lastHead = Buffer.alloc(3);
  lastHead.writeUIntLE((rest.length << 3) | 1, 0, 3);
  return Buffer.concat([ZSTD_OPEN_HEADER, data.subarray(first, at), lastHead, rest]);
}

/** Appends what the block holds to `out` at `start`, and returns the new end. */
function decodeLz4Block(block: Buffer, out: Buffer, start: number): number {
  let at = 0;
  let end = start;
  const lengthFrom = (nibble: number): number => {
    let length = nibble;
    for (let more = nibble === 15; more && at < block.length; at++) {
      length += block.readUInt8(at);
      more = block[at] === 255;
    }
    return length;
  };
  while (at < block.length) {
    const token = block.readUInt8(at++);
    const literals = lengthFrom(token >> 4);
    end += block.copy(out, end, at, at + literals);
    at += literals;
    if (at + 2 > block.length) break;
    const distance = block.readUInt16LE(at);
    at += 2;
    if (distance === 0 || distance > end) break;
    const stop = Math.min(out.length, end + lengthFrom(token & 15) + 4);
    for (; end < stop; end++) out[end] = out[end - distance] ?? 0;
  }
  return end;
}

/** Decodes an LZ4 frame up to its last byte, since a whole chunk is often one block. */
export function decodeLz4Start(data: Buffer, sizeMax: number): Buffer {
  if (data.length < 7 || data.readUInt32LE(0) !== LZ4_MAGIC) return Buffer.alloc(0);
  const flags = data.readUInt8(4);
  const checksumBytes = flags & 0x10 ? 4 : 0;
  // One byte of LZ4 stands for at most 255.
  const out = Buffer.alloc(Math.min(sizeMax, data.length * 255));
  let end = 0;
  for (let at = 7 + (flags & 0x08 ? 8 : 0) + (flags & 0x01 ? 4 : 0); at + 4 < data.length; ) {
    const head = data.readUInt32LE(at);
    if (head === 0) break;
    const block = data.subarray(at + 4, at + 4 + (head & 0x7fffffff));
    end = head >>> 31 ? end + block.copy(out, end) : decodeLz4Block(block, out, end);
    at += 4 + block.length + checksumBytes;
  }
  return out.subarray(0, end);
}
