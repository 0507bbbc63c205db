import {
  DEFAULT_PRIORITY,
  Extension,
  Flag,
  FRAME_NUMBERS,
  ID_MASK,
  Network,
  Transport,
} from "./codes.js";
import { malformed, Reader } from "./reader.js";

const CLOSE_REASONS: readonly string[] = [
  "no reason given",
  "unsupported",
  "invalid",
  "too many sessions",
  "too many links",
  "our lease expired",
  "we read too slowly",
];

/** Reads the rest of a Close message. */
export function closedByRouter(reader: Reader): Error {
  const reason = reader.byte();
  return new Error(`the router closed the session (${CLOSE_REASONS[reason] ?? reason})`);
}

/** The fragments of one network message. Past the cap only its first bytes are kept. */
interface Chain {
  pieces: Buffer[];
  bytes: number;
  cut: boolean;
  nextNumber: number;
}

/** Tiny fragments cost more in objects than in bytes. */
const PIECES_MAX = 100_000;

export type OnMessage = (reader: Reader, cut: boolean) => void;

/** Finds the network messages in the transport messages of an open session. */
export class BatchDecoder {
  /** The handshake tells. Without marks, a fragment that continues nothing is a first one. */
  marksFirstFragments = true;
  readonly #onMessage: OnMessage;
  readonly #messageBytesMax: number;
  /** By priority and reliability, since the router interleaves those. */
  readonly #chains = new Map<number, Chain>();

  constructor(onMessage: OnMessage, messageBytesMax: number) {
    this.#onMessage = onMessage;
    this.#messageBytesMax = messageBytesMax;
  }

  decode(reader: Reader): void {
    while (reader.remaining > 0) {
      const header = reader.byte();
      const kind = header & ID_MASK;
      if (kind === Transport.close) throw closedByRouter(reader);
      if (kind === Transport.init || kind === Transport.open || kind > Transport.fragment) {
        throw malformed(`the unexpected transport message 0x${kind.toString(16)}`);
      }
      const number = kind === Transport.keepAlive ? 0 : reader.number();
      reader.extensions(header);
      if (kind === Transport.oam) reader.skipBody(header);
      if (kind === Transport.fragment) this.#fragment(reader, header, number);
      if (kind !== Transport.frame) continue;
      while (reader.remaining > 0 && (reader.peek() & ID_MASK) >= Network.interest) {
        this.#onMessage(reader, false);
      }
    }
  }

  #fragment(reader: Reader, header: number, number: number): void {
    const priority = reader.extension(Extension.priority)?.number() ?? DEFAULT_PRIORITY;
    const channel = (priority % 8) | (header & Flag.reliable);
    const first = this.marksFirstFragments
      ? reader.extension(Extension.firstFragment) !== undefined
      : this.#chains.get(channel)?.nextNumber !== number;
    const dropped = reader.extension(Extension.dropFragments) !== undefined;
    const piece = reader.bytes(reader.remaining);
    const fresh: Chain = { pieces: [], bytes: 0, cut: false, nextNumber: number };
    const chain = first ? fresh : this.#chains.get(channel);
    this.#chains.delete(channel);
    // A congested router gives a message up halfway. The publisher's numbers will show the loss.
    if (dropped || chain?.nextNumber !== number) return;
    chain.nextNumber = (number + 1) % FRAME_NUMBERS;
    if (!chain.cut) this.#append(chain, piece);
    if (header & Flag.more) this.#chains.set(channel, chain);
    else this.#onMessage(new Reader(Buffer.concat(chain.pieces)), chain.cut);
  }

  #append(chain: Chain, piece: Buffer): void {
    if (chain.pieces.length >= PIECES_MAX) throw malformed("a message has too many fragments");
    chain.bytes += piece.length;
    chain.cut = chain.bytes > this.#messageBytesMax;
    if (!chain.cut) chain.pieces.push(Buffer.from(piece));
    // The key and the attachment come first, and let the sample be counted.
    else chain.pieces = chain.pieces.slice(0, 4);
  }
}
