/** What rmw_zenoh attaches to each sample, request and reply. */
import type { Stamp } from "../transport.js";

export const GID_BYTES = 16;
const GID_LENGTH_AT = 16;
const GID_AT = 17;
const ATTACHMENT_BYTES: number = GID_AT + GID_BYTES;

/** Most samples have the same publisher as the sample before, so the id's text is reused. */
const last = { bytes: Buffer.alloc(GID_BYTES), gid: "00".repeat(GID_BYTES) };

function gidIn(bytes: Buffer, at: number): string {
  let same = 0;
  while (same < GID_BYTES && bytes[at + same] === last.bytes[same]) same++;
  if (same < GID_BYTES) {
    bytes.copy(last.bytes, 0, at);
    last.gid = last.bytes.toString("hex");
  }
  return last.gid;
}

/** Up to rmw_zenoh 0.2.3, each value follows its name. */
const LABELLED = { bytes: 77, sequenceAt: 16, timeAt: 41, gidAt: 61 };
const PLAIN = { bytes: ATTACHMENT_BYTES, sequenceAt: 0, timeAt: 8, gidAt: GID_AT };

/** Undefined for anything but those two forms. */
export function parseAttachment(bytes: Buffer | undefined): Stamp | undefined {
  const {
    bytes: length,
    sequenceAt,
    timeAt,
    gidAt,
  } = bytes?.length === LABELLED.bytes ? LABELLED : PLAIN;
  if (bytes?.length !== length || bytes[gidAt - 1] !== GID_BYTES) return undefined;
  const sequence = bytes.readUInt32LE(sequenceAt + 4) * 2 ** 32 + bytes.readUInt32LE(sequenceAt);
  if (!Number.isSafeInteger(sequence)) return undefined;
  return { sequence, sourceTime: bytes.readBigInt64LE(timeAt), gid: gidIn(bytes, gidAt) };
}

/** A reply repeats its request's attachment, in the same form, with a new time. */
export function replyAttachmentOf(request: Buffer, time: bigint): Buffer {
  const bytes = Buffer.from(request);
  bytes.writeBigInt64LE(time, (bytes.length === LABELLED.bytes ? LABELLED : PLAIN).timeAt);
  return bytes;
}

export function attachmentOf({ sequence, sourceTime, gid }: Stamp): Buffer {
  const bytes = Buffer.alloc(ATTACHMENT_BYTES);
  bytes.writeBigInt64LE(BigInt(sequence), 0);
  bytes.writeBigInt64LE(sourceTime, 8);
  bytes[GID_LENGTH_AT] = GID_BYTES;
  bytes.write(gid, GID_AT, "hex");
  return bytes;
}
