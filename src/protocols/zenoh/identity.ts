import { randomBytes } from "node:crypto";

/** 32 hex digits. Zenoh refuses an id that is written with a leading zero. */
export function newSessionId(): string {
  return `1${randomBytes(16).toString("hex").slice(1)}`;
}

/** On the wire, an id is little-endian. */
export function idBytes(id: string): Buffer {
  return Buffer.from(id, "hex").reverse();
}

/** Zenoh's time: seconds since 1970 in the high 32 bits, and a binary fraction in the low. */
export function ntp64(timeNs: bigint): bigint {
  return BigInt.asUintN(64, (timeNs << 32n) / 1_000_000_000n);
}
