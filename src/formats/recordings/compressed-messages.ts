/** rosbag2's `compression_mode: message`, in which each payload is a zstd frame. */
import { RECORD_BYTES_MAX } from "../../record/record.js";
import { bufferOf } from "../../support/bytes.js";
import type { Zstd } from "../zstd.js";
import { TOO_LARGE } from "./recording.js";

/** Goes by content, so a file needs no `metadata.yaml`. No CDR starts like a zstd frame. */
export function isCompressed(bytes: Uint8Array): boolean {
  return bytes[0] === 0x28 && bytes[1] === 0xb5 && bytes[2] === 0x2f && bytes[3] === 0xfd;
}

/** The size in the frame's header (RFC 8878), which rosbag2 always writes. */
function statedSize(frame: Buffer): number | undefined {
  const descriptor = frame[4] ?? 0;
  const singleSegment = (descriptor >> 5) & 1;
  const bytes = descriptor >> 6 === 0 ? singleSegment : 1 << (descriptor >> 6);
  const at = 6 - singleSegment + ((1 << (descriptor & 3)) >> 1);
  if (bytes === 0 || at + bytes > frame.length) return undefined;
  if (bytes === 8) return Number(frame.readBigUInt64LE(at));
  return frame.readUIntLE(at, bytes) + (bytes === 2 ? 256 : 0);
}

/** The payload, or why there is none. */
export function unpackMessage(zstd: Zstd, payload: Uint8Array): Uint8Array | string {
  const frame = bufferOf(payload);
  const size = statedSize(frame) ?? RECORD_BYTES_MAX;
  if (size > RECORD_BYTES_MAX) return `it is ${TOO_LARGE}`;
  try {
    return zstd.decompress(frame, size);
  } catch {
    return "its zstd data does not decompress";
  }
}
