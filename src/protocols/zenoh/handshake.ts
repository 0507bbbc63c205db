import { closedByRouter } from "./batch-decoder.js";
import { Extension, Flag, ID_MASK, PROTOCOL_VERSION, Transport } from "./codes.js";
import { blob, headed, type Parts, varint } from "./encode.js";
import { idBytes } from "./identity.js";
import { malformed, type Reader } from "./reader.js";

/** How long the router keeps our tokens after we fall silent. It outlasts a slow disk. */
const LEASE_SECONDS = 30;
const CLIENT_WITH_16_BYTE_ID = 0xf2;
const COUNTERS_OF_32_BITS = 0x0a;
const BATCH_BYTES_MIN = 256;

/** With its two bytes of length. */
export const BATCH_BYTES_MAX = 0xffff;

export function initSyn(sessionId: string): Parts {
  const sizes = [COUNTERS_OF_32_BITS, BATCH_BYTES_MAX & 0xff, BATCH_BYTES_MAX >> 8];
  return headed(
    Transport.init | Flag.sizes,
    [PROTOCOL_VERSION, CLIENT_WITH_16_BYTE_ID, idBytes(sessionId), ...sizes],
    // Without it, a router whose queue for us has overflowed once never sends a sample again.
    [Extension.offerQos],
    // Makes the router mark the first fragment of a message, and one that it gives up.
    [Extension.patchLevel, 1],
  );
}

export function expectAck(reader: Reader, kind: number): number {
  const header = reader.byte();
  if ((header & ID_MASK) === Transport.close) throw closedByRouter(reader);
  if ((header & ID_MASK) === kind && header & Flag.acknowledges) return header;
  throw new Error("the answer is not the handshake of Zenoh 1.x");
}

interface Terms {
  readonly batchBytes: number;
  /** Routers before Zenoh 1.1 do not. */
  readonly marksFirstFragments: boolean;
  /** Our answer. The first frame after it has the number 0. */
  readonly openSyn: Parts;
}

export function answerInitAck(reader: Reader): Terms {
  const header = expectAck(reader, Transport.init);
  const version = reader.byte();
  if (version !== PROTOCOL_VERSION) {
    throw new Error(
      `it speaks protocol version ${version}, not the ${PROTOCOL_VERSION} of Zenoh 1.x`,
    );
  }
  reader.skip((reader.byte() >> 4) + 1);
  const batchBytes = header & Flag.sizes ? reader.bytes(3).readUInt16LE(1) : BATCH_BYTES_MAX;
  if (batchBytes < BATCH_BYTES_MIN) throw malformed(`a batch size of ${batchBytes} bytes`);
  const cookie = blob(reader.blob());
  const openSyn = [Transport.open | Flag.leaseInSeconds, ...varint(LEASE_SECONDS), 0, ...cookie];
  reader.extensions(header);
  const patchLevel = reader.extension(Extension.patchLevel)?.number() ?? 0;
  return { batchBytes, marksFirstFragments: patchLevel > 0, openSyn };
}
