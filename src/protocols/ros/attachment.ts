/** What rmw_zenoh attaches to each sample, request and reply. */
interface Stamp {
  /** Counts a publisher's samples, or a client's requests. */
  readonly sequence: number;
  /** The sender's clock, in nanoseconds since 1970. */
  readonly sourceTime: bigint;
  /** 32 lowercase hex digits. */
  readonly gid: string;
}

export const GID_BYTES = 16;
const GID_LENGTH_AT = 16;
const GID_AT = 17;
const ATTACHMENT_BYTES: number = GID_AT + GID_BYTES;

/** Most samples have the same publisher as the sample before, so the id's text is reused. */
const last = { bytes: Buffer.alloc(GID_BYTES), gid: "00".repeat(GID_BYTES) };

function gidIn(bytes: Buffer): string {
  let same = 0;
  while (same < GID_BYTES && bytes[GID_AT + same] === last.bytes[same]) same++;
  if (same < GID_BYTES) {
    bytes.copy(last.bytes, 0, GID_AT);
    last.gid = last.bytes.toString("hex");
  }
  return last.gid;
}

/** Undefined for anything but the 33 bytes, such as the labelled form of early Jazzy. */
export function parseAttachment(bytes: Buffer | undefined): Stamp | undefined {
  if (bytes?.length !== ATTACHMENT_BYTES || bytes[GID_LENGTH_AT] !== GID_BYTES) return undefined;
  const sequence = bytes.readUInt32LE(4) * 2 ** 32 + bytes.readUInt32LE(0);
  if (!Number.isSafeInteger(sequence)) return undefined;
  return { sequence, sourceTime: bytes.readBigInt64LE(8), gid: gidIn(bytes) };
}

export function attachmentOf({ sequence, sourceTime, gid }: Stamp): Buffer {
  const bytes = Buffer.alloc(ATTACHMENT_BYTES);
  bytes.writeBigInt64LE(BigInt(sequence), 0);
  bytes.writeBigInt64LE(sourceTime, 8);
  bytes[GID_LENGTH_AT] = GID_BYTES;
  bytes.write(gid, GID_AT, "hex");
  return bytes;
}
